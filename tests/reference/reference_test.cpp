// The references, against values worked out from the formulas.
#include "tests/reference/expect.hpp"

BOOST_AUTO_TEST_CASE(gelu_is_the_tanh_form) {
  expect("gelu", matrix(1, 5), {{"x", {0, 1, -1, 100, -100}}},
         {{"y", {0, 0.8411919906, -0.1588080094, 100, 0}}});
  expect("gelu_backward", matrix(1, 3), {{"x", {0, 100, -100}}, {"dy", {4, 3, 2}}},
         {{"dx", {2, 3, 0}}});
}

BOOST_AUTO_TEST_CASE(add_broadcasts_each_shape) {
  expect("add", matrix(2, 3, {{"a_shape", Size{2}}, {"b_shape", Size{1}}}),
         {{"a", {10, 20}}, {"b", {1, 2, 3}}}, {{"y", {11, 12, 13, 21, 22, 23}}});
  expect("add", matrix(2, 2, {{"b_shape", Size{3}}}), {{"a", {1, 2, 3, 4}}, {"b", {5}}},
         {{"y", {6, 7, 8, 9}}});
}

BOOST_AUTO_TEST_CASE(sums) {
  expect("sum_squares", {{"n", Size{3}}}, {{"x", {1, -2, 3}}}, {{"y", {14}}});
  expect("sum_squares", {{"n", Size{0}}}, {{"x", {}}}, {{"y", {0}}});
  expect("sum_squares", {{"n", Size{200001}}}, {{"x", Numbers(200001, 2)}}, {{"y", {800004}}});
  expect("col_dot", matrix(2, 2), {{"a", {1, 2, 3, 4}}, {"b", {5, 6, 7, 8}}}, {{"y", {26, 44}}});
  expect("col_dot", matrix(2, 2), {{"a", {1, 2, 3, 4}}}, {{"y", {4, 6}}});
}

BOOST_AUTO_TEST_CASE(layer_norm_divides_the_variance_by_cols) {
  // The variance is 9, so rstd is 1 / sqrt(9 + 7).
  const Scope settings = matrix(1, 2, {{"eps", 7.0}});
  expect("layer_norm", settings, {{"x", {1, 7}}, {"gamma", {2, 4}}, {"beta", {1, 1}}},
         {{"y", {-0.5, 4}}, {"mean", {4}}, {"rstd", {0.25}}});
  expect("layer_norm_backward", settings, {{"x", {1, 7}}, {"dy", {8, 0}}},
         {{"dx", {0.4375, -0.4375}}, {"dgamma", {-6, 0}}, {"dbeta", {8, 0}}});
}

BOOST_AUTO_TEST_CASE(softmax_masks_and_gives_dead_rows_zeros) {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  expect("softmax", matrix(4, 2, {{"seg", Size{1}}, {"scale", 2.0}}),
         {{"x", {0, std::log(3) / 2, 5, nan, nan, nan, -kInfinity, -kInfinity}},
          {"key_len", {9, 1, 0, 2}}},
         {{"y", {0.25, 0.75, 1, 0, 0, 0, 0, 0}}});
  expect("softmax_backward", matrix(1, 2, {{"scale", 2.0}}), {{"y", {0.25, 0.75}}, {"dy", {4, 0}}},
         {{"dx", {1.5, -1.5}}});
}

BOOST_AUTO_TEST_CASE(convolution_stays_in_its_segment) {
  Scope settings{{"rows", Size{5}}, {"channels", Size{1}}, {"taps", Size{3}}, {"seg", Size{3}}};
  const Numbers x{1, 2, 3, 4, 5};
  expect("depthwise_conv1d", settings, {{"x", x}, {"w", {100, 10, 1}}},
         {{"y", {12, 123, 230, 45, 450}}});
  expect("depthwise_conv1d_backward", settings,
         {{"x", x}, {"w", {100, 10, 1}}, {"dy", {0, 0, 1, 2, 0}}},
         {{"dx", {0, 100, 10, 20, 2}}, {"dw", {2, 11, 10}}});
  settings["taps"] = Size{2};
  expect("depthwise_conv1d", settings, {{"x", x}, {"w", {10, 1}}}, {{"y", {12, 23, 30, 45, 50}}});
}
