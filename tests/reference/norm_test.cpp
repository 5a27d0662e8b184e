// The norm family's references, against values worked out from the formulas.
#include "tests/reference/expect.hpp"

namespace {

// mean(x²) of [1, 7] is 25, and so rstd is 1 / sqrt(25 + 39).
const Scope kRms = matrix(1, 2, {{"eps", 39.0}});

// Channel 0 holds 1, 7, 7, 1, whose variance is 9, and channel 1 is constant.
Scope image(Scope more = {}) {
  more.insert({{"batch", Size{2}}, {"channels", Size{2}}, {"pixels", Size{2}}, {"eps", 16.0}});
  return more;
}
const Numbers kImage{1, 7, 5, 5, 7, 1, 5, 5};

}  // namespace

BOOST_AUTO_TEST_CASE(rms_norm_does_not_centre) {
  expect("rms_norm", kRms, {{"x", {1, 7}}, {"gamma", {2, 4}}},
         {{"y", {0.25, 3.5}}, {"rstd", {0.125}}});
  expect("rms_norm_backward", kRms, {{"x", {1, 7}}, {"gamma", {2, 4}}, {"dy", {8, 0}}},
         {{"dx", {127.0 / 64, -7.0 / 64}}, {"dgamma", {1, 0}}});
}

BOOST_AUTO_TEST_CASE(add_rms_norm_normalises_the_sum) {
  expect("add_rms_norm", kRms, {{"x", {3, 4}}, {"update", {-2, 3}}},
         {{"residual", {1, 7}}, {"y", {0.125, 0.875}}, {"rstd", {0.125}}});
  expect("add_rms_norm", kRms, {{"x", {1, 7}}}, {{"residual", {1, 7}}, {"y", {0.125, 0.875}}});
}

BOOST_AUTO_TEST_CASE(layer_norm_has_the_same_gradient_from_its_output) {
  expect("layer_norm_backward_from_output", matrix(1, 2),
         {{"y", {-0.75, 0.75}}, {"rstd", {0.25}}, {"dy", {8, 0}}}, {{"dx", {0.4375, -0.4375}}});
}

BOOST_AUTO_TEST_CASE(batch_norm_spans_batch_and_pixels) {
  expect("batch_norm_stats", image(), {{"x", kImage}}, {{"mean", {4, 5}}, {"variance", {9, 0}}});
  expect(
      "batch_norm", image(),
      {{"x", kImage}, {"mean", {4, 1}}, {"variance", {9, 0}}, {"gamma", {5, 2}}, {"beta", {1, 0}}},
      {{"y", {-2, 4, 2, 2, 4, -2, 2, 2}}});
}

BOOST_AUTO_TEST_CASE(batch_norm_backward_goes_through_the_statistics_unless_frozen) {
  const ByName<Numbers> inputs{{"x", kImage},
                               {"mean", {4, 5}},
                               {"variance", {9, 0}},
                               {"gamma", {5, 4}},
                               {"dy", {100, 0, 0, 0, 0, 0, 0, 4}}};
  expect("batch_norm_backward", image(), inputs,
         {{"dx", {66, -16, -1, -1, -16, -34, -1, 3}}, {"dgamma", {-60, 0}}, {"dbeta", {100, 4}}});
  expect("batch_norm_backward", image({{"frozen", Size{1}}}), inputs,
         {{"dx", {100, 0, 0, 0, 0, 0, 0, 4}}, {"dgamma", {-60, 0}}, {"dbeta", {100, 4}}});
}
