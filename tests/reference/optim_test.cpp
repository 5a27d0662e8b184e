// The references of the optim family, against values worked out from the formulas.
#include "tests/reference/expect.hpp"

BOOST_AUTO_TEST_SUITE(optim)

BOOST_AUTO_TEST_CASE(adam_adds_decay_to_the_gradient_and_adamw_does_not) {
  const Scope settings{{"n", Size{1}},       {"lr", 0.5},          {"beta1", 0.75},
                       {"beta2", 0.5},       {"eps", 1.0},         {"weight_decay", 0.25},
                       {"correction1", 0.5}, {"correction2", 0.25}};
  // G = 2 + 8 / 4, and the step is 0.5 * 8 / (6 + 1).
  expect("adam", settings, {{"g", {2}}, {"p", {8}}, {"m", {4}}, {"v", {2}}},
         {{"p", {7.42857142857}}, {"m", {4}}, {"v", {9}}});
  // G = 8 / 4, p decays to 7, and the step is 0.5 * 7 / (4 + 1).
  expect("adamw", settings,
         {{"g", {8}}, {"grad_scale", {0.25}}, {"p", {8}}, {"m", {4}}, {"v", {4}}},
         {{"p", {6.3}}, {"m", {3.5}}, {"v", {4}}});
}

BOOST_AUTO_TEST_CASE(clipping_never_scales_up) {
  expect("clip_scale", {{"n", Size{4}}, {"max_norm", 2.0}},
         {{"sum_squares", {0, 1, 64, kInfinity}}}, {{"scale", {1, 1, 0.25, 0}}});
}

BOOST_AUTO_TEST_CASE(decay_weighs_the_old_average) {
  expect("ema", {{"n", Size{1}}, {"decay", 0.75}}, {{"p", {8}}, {"average", {4}}},
         {{"average", {5}}});
}

BOOST_AUTO_TEST_SUITE_END()
