#include "tests/reference/expect.hpp"

namespace {

const Numbers kNine{1, 2, 3, 4, 5, 6, 7, 8, 9};

Scope signal(Size rows, Size channels, Size taps, Scope more = {}) {
  more.insert({{"rows", rows}, {"channels", channels}, {"taps", taps}});
  return more;
}

// One plane. Settings that `square` names hold along both axes.
Scope plane(Size height, Size width, const ByName<Size>& square, Scope more = {}) {
  more.insert({{"batch", Size{1}}, {"channels", Size{1}}, {"height", height}, {"width", width}});
  for (const auto& [name, value] : square)
    more.insert({{name + "_h", value}, {name + "_w", value}});
  return more;
}

}  // namespace

BOOST_AUTO_TEST_CASE(im2col1d_pads_each_segment) {
  const Numbers x{1, 2, 3, 4, 5};
  const Scope same = signal(5, 1, 3, {{"seg", Size{3}}});
  const Numbers unfolded{0, 1, 2, 1, 2, 3, 2, 3, 0, 0, 4, 5, 4, 5, 0};
  expect("im2col1d", same, {{"x", x}}, {{"y", unfolded}});
  expect("col2im1d", same, {{"x", unfolded}}, {{"y", {2, 6, 6, 8, 10}}});
  expect("im2col1d", signal(2, 2, 2), {{"x", {1, 2, 3, 4}}}, {{"y", {1, 2, 3, 4, 3, 4, 0, 0}}});
}

BOOST_AUTO_TEST_CASE(im2col1d_takes_a_padding_and_a_length) {
  const Numbers x{1, 2, 3, 4, 5};
  const Scope valid =
      signal(5, 1, 2,
             {{"seg", Size{4}}, {"dilation", Size{2}}, {"padding", Size{0}}, {"growth", Size{-2}}});
  expect("im2col1d", valid, {{"x", x}}, {{"y", {1, 3, 2, 4}}});
  expect("col2im1d", valid, {{"x", {1, 3, 2, 4}}}, {{"y", {1, 2, 3, 4, 0}}});
  expect("im2col1d", signal(3, 1, 2, {{"seg", Size{2}}, {"padding", Size{1}}, {"growth", Size{1}}}),
         {{"x", {1, 2, 3}}}, {{"y", {0, 1, 1, 2, 2, 0, 0, 3, 3, 0}}});
}

BOOST_AUTO_TEST_CASE(im2col2d_has_a_row_for_each_tap) {
  const Numbers unfolded{1, 2, 4, 5, 2, 3, 5, 6, 4, 5, 7, 8, 5, 6, 8, 9};
  expect("im2col2d", plane(3, 3, {{"kernel", 2}}), {{"x", kNine}}, {{"y", unfolded}});
  expect("col2im2d", plane(3, 3, {{"kernel", 2}}), {{"x", unfolded}},
         {{"y", {1, 4, 3, 8, 20, 12, 7, 16, 9}}});
  expect("im2col2d", plane(3, 3, {{"kernel", 2}, {"stride", 2}, {"padding", 1}, {"dilation", 2}}),
         {{"x", kNine}}, {{"y", {0, 0, 0, 5, 0, 0, 5, 0, 0, 5, 0, 0, 5, 0, 0, 0}}});
  expect("im2col2d",
         plane(1, 3, {}, {{"channels", Size{2}}, {"kernel_h", Size{1}}, {"kernel_w", Size{2}}}),
         {{"x", {1, 2, 3, 4, 5, 6}}}, {{"y", {1, 2, 2, 3, 4, 5, 5, 6}}});
}

BOOST_AUTO_TEST_CASE(max_pool2d_takes_the_first_tie_and_the_last_nan) {
  const Scope settings = plane(2, 6, {{"kernel", 2}});
  const double low = -kInfinity;
  expect("max_pool2d", settings, {{"x", {1, 7, kNaN, 9, low, low, 7, 2, kNaN, 9, low, low}}},
         {{"y", {7, kNaN, low}}, {"indices", {1, 8, 4}}});
  expect("max_pool2d", plane(1, 1, {{"kernel", 2}, {"padding", 1}, {"dilation", 2}}), {{"x", {5}}},
         {{"y", {low}}});
}

BOOST_AUTO_TEST_CASE(max_pool2d_backward_adds_where_windows_overlap) {
  expect("max_pool2d_backward", plane(3, 3, {{"kernel", 2}, {"stride", 1}}),
         {{"x", {0, 0, 0, 0, 5, 0, 0, 0, 6}}, {"dy", {1, 2, 4, 8}}},
         {{"dx", {0, 0, 0, 0, 7, 0, 0, 0, 8}}});
}

BOOST_AUTO_TEST_CASE(ceil_mode_adds_a_window_only_if_it_starts_in_the_image) {
  const Scope up{{"ceil_mode", Size{1}}};
  expect("max_pool2d", plane(3, 3, {{"kernel", 2}}, up), {{"x", kNine}}, {{"y", {5, 6, 8, 9}}});
  expect("avg_pool2d", plane(3, 3, {{"kernel", 2}}, up), {{"x", kNine}}, {{"y", {3, 4.5, 7.5, 9}}});
  expect("max_pool2d", plane(3, 3, {{"kernel", 2}, {"padding", 1}}, up), {{"x", kNine}},
         {{"y", {1, 3, 7, 9}}});
}

BOOST_AUTO_TEST_CASE(avg_pool2d_counts_the_padding_by_default) {
  Scope settings = plane(3, 3, {{"kernel", 3}, {"stride", 2}, {"padding", 1}});
  expect("avg_pool2d", settings, {{"x", kNine}}, {{"y", {12. / 9, 16. / 9, 24. / 9, 28. / 9}}});
  settings["count_include_pad"] = Size{0};
  expect("avg_pool2d", settings, {{"x", kNine}}, {{"y", {3, 4, 6, 7}}});
  expect("avg_pool2d_backward", settings, {{"dy", {4, 8, 16, 32}}},
         {{"dx", {1, 3, 2, 5, 15, 10, 4, 12, 8}}});
}
