#include "tests/reference/expect.hpp"

namespace {

Scope order(Size n, Scope more = {}) {
  more["n"] = n;
  return more;
}

// With l = [2 0 0; 1 3 0; -1 2 1], and NaN wherever nothing may be read.
const Numbers kGram{4, kNaN, kNaN, 2, 10, kNaN, -2, 5, 6};
const Numbers kFactor{2, kNaN, kNaN, 1, 3, kNaN, -1, 2, 1};

}  // namespace

BOOST_AUTO_TEST_CASE(gemm_transposes_scales_and_keeps_the_upper_triangle) {
  Scope settings{{"m", Size{2}}, {"n", Size{2}}, {"k", Size{3}}};
  const Numbers a{1, 2, 3, 4, 5, 6};
  expect("gemm", settings, {{"a", a}, {"b", a}, {"c", Numbers(4, kNaN)}},
         {{"c", {22, 28, 49, 64}}});
  settings.insert({{"trans_a", Size{1}}, {"trans_b", Size{1}}, {"alpha", 0.5}, {"beta", -1.0}});
  const ByName<Numbers> inputs{{"a", a}, {"b", a}, {"e", {1, 2, 0, -1}}, {"c", {1, 2, 3, 4}}};
  expect("gemm", settings, inputs, {{"c", {10, 47, -3, -36}}});
  settings["lower"] = Size{1};
  expect("gemm", settings, inputs, {{"c", {10, 2, -3, -36}}});
}

BOOST_AUTO_TEST_CASE(cholesky_names_the_pivot_that_fails) {
  expect("cholesky", order(3), {{"a", kGram}},
         {{"l", {2, 0, 0, 1, 3, 0, -1, 2, 1}}, {"status", {0}}});
  expect("cholesky", order(2), {{"a", {1, 0, 2, 4}}}, {{"status", {2}}});
  expect("cholesky", order(2), {{"a", {1, 0, kNaN, 4}}}, {{"status", {2}}});
  expect("cholesky", order(2), {{"a", {kInfinity, 0, 0, 4}}}, {{"status", {1}}});
}

BOOST_AUTO_TEST_CASE(solves_with_a_factor) {
  expect("cholesky_solve", order(3), {{"l", kFactor}, {"b", {2, 37, 26}}},
         {{"x", {1, 2, 3}}, {"status", {0}}});
  expect("triangular_inverse", order(3), {{"l", kFactor}},
         {{"x", {0.5, 0, 0, -1.0 / 6, 1.0 / 3, 0, 5.0 / 6, -2.0 / 3, 1}}, {"status", {0}}});
  expect("triangular_inverse", order(2), {{"l", {1, 0, 1, 0}}}, {{"status", {2}}});
}

BOOST_AUTO_TEST_CASE(spd_solve_raises_its_ridge_or_gives_up) {
  expect("spd_solve", order(3, {{"relative_ridge", 0.0}}), {{"a", kGram}, {"b", {2, 37, 26}}},
         {{"x", {1, 2, 3}}, {"ridge", {0}}, {"status", {0}}});
  // The eigenvalues are 3 and -1, so a ridge of 1/32 fails and the next succeeds.
  const Scope settings = order(2, {{"relative_ridge", 1.0 / 32}});
  expect("spd_solve", settings, {{"a", {1, 0, 2, 1}}, {"b", {6.125, 6.125}}},
         {{"x", {1, 1}}, {"ridge", {3.125}}, {"status", {0}}});
  expect("spd_solve", settings, {{"a", {1, 0, 1000, 1}}, {"b", {1, 1}}},
         {{"x", {0, 0}}, {"ridge", {312.5}}, {"status", {2}}});
}

BOOST_AUTO_TEST_CASE(scalings_reverse_the_order) {
  const ByName<Numbers> inputs{{"a", {1, 2, 3, 4}}, {"d", {1, 2}}, {"perm", {0, 1}}};
  expect("equilibrate", order(2, {{"ridge", 4.0}}), inputs, {{"f", {5, 1, 1.5, 2}}});
  expect("equilibrate", order(2, {{"permuted", Size{1}}}), inputs, {{"f", {1, 1.5, 1, 1}}});
  expect("inverse_factor", order(2), {{"x", {1, kNaN, 3, 4}}, {"d", {1, 2}}},
         {{"u", {4, 1.5, 0, 0.5}}});
}

BOOST_AUTO_TEST_CASE(singular_pairs_keep_their_old_values) {
  expect("solve_2x2", order(3, {{"coupled", Size{1}}}),
         {{"a00", {2, 1, 0}},
          {"a01", {1, 2, 0}},
          {"a11", {3, 4, 0}},
          {"b0", {4, 1, 1}},
          {"b1", {7, 1, 1}},
          {"x0", {9, 8, 7}},
          {"x1", {6, 5, 4}}},
         {{"x0", {1, 8, 7}}, {"x1", {2, 5, 4}}});
  expect("solve_2x2", order(2), {{"a00", {4, 0}}, {"b0", {2, 2}}, {"x0", {9, 8}}},
         {{"x0", {0.5, 8}}});
}

BOOST_AUTO_TEST_CASE(reflectors_and_eigenvalues) {
  // The reflector takes (3, 4) to (-5, 0).
  expect("tridiagonalize", order(3), {{"a", {1, 3, 4, 3, 2, 0, 4, 0, 2}}},
         {{"d", {1, 2, 2}}, {"e", {-5, 0}}, {"tau", {1.6, 0}}});
  expect("eigh_top", order(3, {{"top", Size{2}}}), {{"a", {2, 1, 0, 1, 2, 0, 0, 0, -7}}},
         {{"values", {3, 1}}});
}

BOOST_AUTO_TEST_CASE(a_flip_can_make_an_earlier_one_worthwhile) {
  // The first sweep flips only the second sign, and the next one the first.
  expect("flip_output_signs", {{"rows", Size{1}}, {"rank", Size{2}}},
         {{"b", {0, -1.5}},
          {"q", {2, -1, -1, 2}},
          {"row_scale", {1}},
          {"col_scale", {1, 2}},
          {"s", {1, 1}},
          {"qs", {1, 1}}},
         {{"s", {-1, -1}}, {"qs", {-1, -1}}, {"flips", {2}}});
}

BOOST_AUTO_TEST_CASE(a_column_hands_its_error_on) {
  // With k = I the best signs are the target's, and the scale is its mean magnitude.
  const ByName<Numbers> inputs{{"k", {1, 0, 0, 1}},
                               {"ks", {1, 1, 1, 1}},
                               {"u", {2, 4, kNaN, 1}},
                               {"b", {3, -1, 0, -2}},
                               {"s", {1, 1, 1, 1}}};
  expect("search_input_signs", order(2, {{"rank", Size{2}}}), inputs,
         {{"s", {1, -1, -1, -1}}, {"g", {2, 3}}, {"e", {0.5, 0.5, 1, -1}}, {"flips", {1}}});
  expect("search_input_signs", order(2, {{"rank", Size{2}}, {"end", Size{1}}}), inputs,
         {{"s", {1, -1, 1, 1}}, {"b", {3, -1, -2, -4}}});
}
