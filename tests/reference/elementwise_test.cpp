// The references of the elementwise family, against values worked out from the formulas.
#include "tests/reference/expect.hpp"

BOOST_AUTO_TEST_SUITE(elementwise)

BOOST_AUTO_TEST_CASE(smooth_activations_saturate) {
  expect("sigmoid", matrix(1, 4), {{"x", {0, 1, -10000, kInfinity}}},
         {{"y", {0.5, 0.73105857863, 0, 1}}});
  expect("sigmoid_backward", matrix(1, 3), {{"x", {0, 1, 10000}}, {"dy", {4, 2, 1}}},
         {{"dx", {1, 0.393223866483, 0}}});
  expect("sigmoid_backward_from_output", matrix(1, 1), {{"y", {0.25}}, {"dy", {16}}},
         {{"dx", {3}}});
  expect("tanh", matrix(1, 3), {{"x", {1, 100, -kInfinity}}}, {{"y", {0.761594155956, 1, -1}}});
  expect("tanh_backward", matrix(1, 2), {{"x", {0, 1}}, {"dy", {3, 2}}},
         {{"dx", {3, 0.839948683228}}});
  expect("tanh_backward_from_output", matrix(1, 1), {{"y", {0.5}}, {"dy", {4}}}, {{"dx", {3}}});
  expect("silu", matrix(1, 3), {{"x", {2, -10000, 10000}}}, {{"y", {1.76159415596, 0, 10000}}});
  expect("silu_backward", matrix(1, 2), {{"x", {0, 2}}, {"dy", {4, 1}}},
         {{"dx", {2, 1.09078424878}}});
  expect("softplus", matrix(1, 4), {{"x", {0, -3, 10000, -kInfinity}}},
         {{"y", {0.69314718056, 0.0485873515737, 10000, 0}}});
  expect("softplus_backward", matrix(1, 2), {{"x", {0, 10000}}, {"dy", {4, 3}}}, {{"dx", {2, 3}}});
}

BOOST_AUTO_TEST_CASE(rectifiers_take_the_left_slope_at_zero) {
  expect("relu", matrix(1, 4), {{"x", {-2, 0, 3, -kInfinity}}}, {{"y", {0, 0, 3, 0}}});
  expect("relu_backward", matrix(1, 3), {{"x", {-2, 0, 3}}, {"dy", {5, 6, 7}}},
         {{"dx", {0, 0, 7}}});
  expect("leaky_relu", matrix(1, 2, {{"slope", 0.25}}), {{"x", {-2, 3}}}, {{"y", {-0.5, 3}}});
  expect("leaky_relu_backward", matrix(1, 3, {{"slope", 0.25}}),
         {{"x", {-2, 0, 3}}, {"dy", {4, 8, 7}}}, {{"dx", {1, 2, 7}}});
}

BOOST_AUTO_TEST_CASE(exp_log_and_sqrt) {
  expect("exp", matrix(1, 4), {{"x", {0, 2, -kInfinity, kNaN}}},
         {{"y", {1, 7.38905609893, 0, kNaN}}});
  expect("exp", matrix(1, 2, {{"limit", 1.0}}), {{"x", {0, 2}}}, {{"y", {1, 2.71828182846}}});
  expect("exp_backward", matrix(1, 2, {{"limit", 1.0}}), {{"x", {-1, 2}}, {"dy", {2, 2}}},
         {{"dx", {0.735758882343, 0}}});
  expect("log", matrix(1, 3, {{"eps", 1.0}}), {{"x", {1, -1, -2}}},
         {{"y", {0.69314718056, -kInfinity, kNaN}}});
  expect("log_backward", matrix(1, 1, {{"eps", 1.0}}), {{"x", {3}}, {"dy", {2}}}, {{"dx", {0.5}}});
  expect("sqrt", matrix(1, 3), {{"x", {9, 0, -1}}}, {{"y", {3, 0, kNaN}}});
  expect("sqrt_backward", matrix(1, 2), {{"x", {4, 0}}, {"dy", {2, 1}}},
         {{"dx", {0.5, kInfinity}}});
}

BOOST_AUTO_TEST_CASE(binary_ops_keep_their_order) {
  expect("sub", matrix(1, 2), {{"a", {5, kInfinity}}, {"b", {2, kInfinity}}}, {{"y", {3, kNaN}}});
  expect("div", matrix(1, 3), {{"a", {1, -1, 0}}, {"b", {4, 0, 0}}},
         {{"y", {0.25, -kInfinity, kNaN}}});
  expect("mul", matrix(2, 2, {{"b_shape", Size{2}}}), {{"a", {1, 2, 3, 4}}, {"b", {10, 100}}},
         {{"y", {10, 20, 300, 400}}});
}

BOOST_AUTO_TEST_CASE(powers_are_those_of_c) {
  expect("pow", matrix(1, 7),
         {{"a", {-2, -2, -2, 0, kNaN, 1, -1}}, {"b", {3, 2, 0.5, -1, 0, kNaN, kInfinity}}},
         {{"y", {-8, 4, kNaN, kInfinity, 1, 1, 1}}});
  expect("pow_scalar", matrix(1, 2, {{"value", -3.0}}), {{"x", {-2, 4}}},
         {{"y", {-0.125, 0.015625}}});
}

BOOST_AUTO_TEST_CASE(scalar_ops) {
  expect("neg", matrix(1, 2), {{"x", {1, -2}}}, {{"y", {-1, 2}}});
  expect("scale", matrix(1, 2, {{"value", 3.0}}), {{"x", {1, -2}}}, {{"y", {3, -6}}});
  expect("add_scalar", matrix(1, 2, {{"value", 3.0}}), {{"x", {1, -2}}}, {{"y", {4, 1}}});
  expect("cast", matrix(1, 2), {{"x", {1.5, kNaN}}}, {{"y", {1.5, kNaN}}});
  expect("fill", matrix(1, 2, {{"value", 2.5}}), {}, {{"y", {2.5, 2.5}}});
}

BOOST_AUTO_TEST_CASE(a_beta_of_zero_leaves_y_unread) {
  expect("axpby", matrix(1, 1, {{"alpha", 2.0}, {"beta", 3.0}}), {{"x", {1}}, {"y", {10}}},
         {{"y", {32}}});
  expect("axpby", matrix(1, 1, {{"alpha", 2.0}, {"beta", 0.0}}), {{"x", {1}}, {"y", {kNaN}}},
         {{"y", {2}}});
  expect("scale_rows_cols", matrix(2, 2, {{"alpha", 2.0}}),
         {{"x", {1, 2, 3, -4}},
          {"row_scale", {1, 10}},
          {"col_scale", {1, 3}},
          {"y", {kNaN, kNaN, kNaN, kNaN}}},
         {{"y", {2, 12, 60, -240}}});
}

BOOST_AUTO_TEST_CASE(the_lower_mask_spares_the_old_values) {
  expect("scale_rows_cols", matrix(2, 2, {{"beta", 1.0}, {"sign", Size{1}}, {"lower", Size{1}}}),
         {{"x", {0, kNaN, -3, 4}}, {"y", {10, 20, 30, 40}}}, {{"y", {11, 20, 29, 41}}});
  expect("scale_rows_cols", matrix(1, 2, {{"abs", Size{1}}}), {{"x", {-3, 4}}}, {{"y", {3, 4}}});
}

BOOST_AUTO_TEST_CASE(decode_steps_round_in_order) {
  // 2^24 + 1 is a tie in f32, which goes to 2^24.
  expect("add_row_position", matrix(2, 1),
         {{"x", {16777216, 5}}, {"row", {1}}, {"position", {-16777216, 2}}}, {{"y", {0, 8}}});
  // In bf16, 257 goes to 256, 3 * 87 to 260, and 1000 - 3 to 996.
  expect("ode_step_bf16", matrix(1, 3, {{"step", 3.0}}),
         {{"state", {0, 300, 1000}}, {"velocity", {257, 87, 1}}}, {{"y", {-768, 40, 996}}});
  expect("increment", {{"n", Size{2}}, {"amount", Size{3}}}, {{"values", {16777216, 4294967295}}},
         {{"values", {16777219, 2}}});
}

BOOST_AUTO_TEST_CASE(noise_counts_elements_row_after_row) {
  expect("randn", matrix(2, 2, {{"seed", Size{7}}}), {},
         {{"y", {-1.76144966517, 2.32102225684, -0.992890300147, -1.63280631567}}});
}

BOOST_AUTO_TEST_SUITE_END()
