#include "tests/reference/expect.hpp"

BOOST_AUTO_TEST_CASE(masks_repeat_over_the_axes_that_they_lack) {
  Scope settings{{"batch", Size{2}}, {"heads", Size{1}}, {"queries", Size{2}}, {"keys", Size{2}}};
  const Numbers mask{1, 0, -2, 1};
  expect("mask_causal", settings, {{"mask", mask}}, {{"y", {0, -1e9, 0, 0, 0, -1e9, 0, 0}}});
  settings["fill"] = -7.0;
  expect("mask_padding", settings, {{"mask", mask}}, {{"y", {0, -7, 0, -7, 0, 0, 0, 0}}});
}
