// The attention family's references, against values worked out from the formulas.
#include "tests/reference/expect.hpp"

namespace {

Scope one_wide(const ByName<Size>& more) {
  Scope settings(more.begin(), more.end());
  for (const char* name : {"batch", "kv_heads", "group", "head_size"})
    settings.try_emplace(name, Size{1});
  return settings;
}

const double kLog3 = std::log(3);

}  // namespace

BOOST_AUTO_TEST_CASE(attention_weighs_values_by_scaled_scores) {
  // The default scale is 1/2, so the scores are 0 and log 3.
  expect(
      "attention", one_wide({{"queries", 1}, {"keys", 2}, {"head_size", 4}}),
      {{"q", {2, 0, 0, 0}}, {"k", {0, 1, 1, 1, kLog3, 0, 0, 0}}, {"v", {4, 0, 8, 1, 0, 4, 0, 1}}},
      {{"y", {1, 3, 2, 1}}, {"lse", {std::log(4)}}});
}

BOOST_AUTO_TEST_CASE(attention_masks_by_position_and_length) {
  const ByName<Numbers> inputs{{"q", {0, 0}}, {"k", {1, 1, 1}}, {"v", {6, 12, 0}}};
  expect("attention", one_wide({{"queries", 2}, {"keys", 3}, {"causal", 1}}), inputs,
         {{"y", {6, 9}}});
  expect("attention", one_wide({{"queries", 2}, {"keys", 3}, {"causal", 1}, {"start", 1}}), inputs,
         {{"y", {9, 6}}});
  expect("attention", one_wide({{"batch", 3}, {"queries", 1}, {"keys", 2}}),
         {{"q", {0, 0, 0}},
          {"k", {kNaN, kNaN, 1, kNaN, 1, 1}},
          {"v", {kNaN, kNaN, 5, kNaN, 1, 3}},
          {"key_len", {0, 1, 9}}},
         {{"y", {0, 5, 2}}, {"lse", {-kInfinity, 0, std::log(2)}}});
}

BOOST_AUTO_TEST_CASE(neighbouring_heads_share_keys) {
  expect("attention", one_wide({{"kv_heads", 2}, {"group", 2}, {"queries", 1}, {"keys", 1}}),
         {{"q", {1, 2, 3, 4}}, {"k", {1, 10}}, {"v", {5, 7}}},
         {{"y", {5, 5, 7, 7}}, {"lse", {1, 2, 30, 40}}});
}

BOOST_AUTO_TEST_CASE(attention_backward_sums_over_a_group) {
  // Both heads have p = (1/4, 3/4) and y = 1, so dz = dy (3/4, −3/4).
  expect("attention_backward", one_wide({{"group", 2}, {"queries", 1}, {"keys", 2}}),
         {{"q", {1, 1}},
          {"k", {0, kLog3}},
          {"v", {4, 0}},
          {"y", {1, 1}},
          {"lse", {std::log(4), std::log(4)}},
          {"dy", {4, 8}}},
         {{"dq", {-3 * kLog3, -6 * kLog3}}, {"dk", {9, -9}}, {"dv", {3, 9}}});
}
