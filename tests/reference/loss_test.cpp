

#include "tests/reference/expect.hpp"

BOOST_AUTO_TEST_CASE(masked_loss_ignores_what_is_masked) {
  const ByName<Numbers> inputs{{"x", {4, 1, kNaN, kNaN, -1, kNaN}},
                               {"target", {1, 1, 0, 0, 1, 0}},
                               {"weight", {2, 0, 1}},
                               {"col_limit", {9, 1}}};
  expect("masked_loss", matrix(3, 2, {{"seg", Size{2}}, {"scale", 0.5}}), inputs,
         {{"loss", {4}}, {"dx", {1, 0, 0, 0, -0.5, 0}}});
  expect("masked_loss", matrix(3, 2, {{"seg", Size{2}}, {"norm", Size{1}}}), inputs,
         {{"loss", {22}}, {"dx", {12, 0, 0, 0, -4, 0}}});
}

BOOST_AUTO_TEST_CASE(bce_is_finite_at_any_logit) {
  expect("bce_with_logits", {{"n", Size{4}}},
         {{"x", {0, 1e4, -1e4, 1e4}}, {"target", {1, 1, 1, 0.5}}},
         {{"loss", {(std::log(2.0) + 1.5e4) / 4}}, {"dx", {-0.125, 0, -0.25, 0.125}}});
}

BOOST_AUTO_TEST_CASE(cross_entropy_at_gaps_dead_rows_and_ignored_targets) {
  expect("cross_entropy", matrix(5, 2),
         {{"logits", {0, std::log(3.0), 1e4, -1e4, -kInfinity, -kInfinity, 1, 1, -kInfinity, 0}},
          {"target", {0, 1, 0, 2, 0}}},
         {{"loss", {std::log(4.0), 2e4, 0, 0, kInfinity}},
          {"probs", {0.25, 0.75, 1, 0, 0, 0, 0.5, 0.5, 0, 1}}});
  expect(
      "cross_entropy_backward", matrix(3, 2),
      {{"probs", {0.25, 0.75, 0.25, 0.75, 0.5, 0.5}}, {"target", {0, 1, 7}}, {"dloss", {0, 4, 1}}},
      {{"dlogits", {0, 0, 1, -1, 0, 0}}});
}
