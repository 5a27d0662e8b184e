

#include "tests/reference/expect.hpp"

BOOST_AUTO_TEST_CASE(dots_along_rows_and_over_everything) {
  const ByName<Numbers> both{{"a", {1, 2, 3, 4, 5, 6}}, {"b", {1, 0, -1, 2, 2, 2}}};
  expect("row_dot", matrix(2, 3), both, {{"y", {-2, 30}}});
  expect("dot", matrix(2, 3), both, {{"y", {28}}});
  expect("dot", matrix(2, 3), {{"a", both.at("a")}}, {{"y", {21}}});
}

BOOST_AUTO_TEST_CASE(sum_axis_adds_the_middle_axis) {
  expect("sum_axis", {{"outer", Size{2}}, {"n", Size{3}}, {"inner", Size{2}}},
         {{"x", {1, 2, 3, 4, 5, 6, 10, 20, 30, 40, 50, 60}}}, {{"y", {9, 12, 90, 120}}});
}

BOOST_AUTO_TEST_CASE(normalising_leaves_zeros_alone) {
  expect("normalize_rows", matrix(2, 2), {{"x", {3, -4, 0, 0}}}, {{"y", {0.6, -0.8, 0, 0}}});
  expect("normalize_rows", matrix(1, 2, {{"eps", 10.0}}), {{"x", {3, 4}}}, {{"y", {0.3, 0.4}}});
  expect("normalize_frobenius", matrix(2, 2), {{"x", {1, 2, 2, -4}}},
         {{"y", {0.2, 0.4, 0.4, -0.8}}});
}
