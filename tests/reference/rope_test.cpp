// The rope family's references, against values worked out from the formulas.
#include <cmath>

#include "tests/reference/expect.hpp"

namespace {

Scope sizes(const ByName<Size>& whole, Scope more = {}) {
  more.insert(whole.begin(), whole.end());
  return more;
}

// Both heads to normalise have an rstd of 1/8, and the last row of the tables is a quarter turn.
ByName<Numbers> token(ByName<Numbers> more) {
  more.insert({{"qkv", {1, 7, 7, -1, 3, 4}},
               {"q_gamma", {8, 16}},
               {"k_cache", {9, 9, 9, 9}},
               {"v_cache", {6, 6, 6, 6}}});
  return more;
}

}  // namespace

BOOST_AUTO_TEST_CASE(rope_pairs_the_halves_of_a_head) {
  // The frequencies are 1 and 1/100.
  expect("rope", sizes({{"rows", 1}, {"heads", 2}, {"head_size", 4}, {"start", 1000000}}),
         {{"x", {1, 0, 0, 1, 0, 0, 2, 0}}},
         {{"y",
           {0.9367521275, 0.3056143889, -0.3499935022, -0.9521553683, 0.6999870043, 0, 1.8735042551,
            0}}});
}

BOOST_AUTO_TEST_CASE(rope_counts_positions_within_a_segment) {
  const Scope settings = sizes({{"rows", 3}, {"heads", 1}, {"head_size", 2}, {"seg", 2}});
  expect("rope", settings, {{"x", {1, 0, 1, 0, 1, 0}}},
         {{"y", {1, 0, std::cos(1), std::sin(1), 1, 0}}});
  expect("rope_backward", settings, {{"dy", {1, 0, 1, 0, 1, 0}}},
         {{"dx", {1, 0, std::cos(1), -std::sin(1), 1, 0}}});
}

BOOST_AUTO_TEST_CASE(rope_indexes_its_tables_by_position) {
  expect("rope", sizes({{"rows", 2}, {"heads", 1}, {"head_size", 2}, {"start", 1}, {"tables", 1}}),
         {{"x", {1, 2, 5, 10}}, {"cos", {kNaN, 0, 0.6}}, {"sin", {kNaN, 1, 0.8}}},
         {{"y", {-2, 1, -5, 10}}});
}

BOOST_AUTO_TEST_CASE(a_decode_step_writes_one_row_or_none) {
  const auto step = [](Size table_rows, const ByName<Numbers>& inputs,
                       const ByName<Numbers>& outputs) {
    expect("qk_norm_rope_cache",
           sizes({{"heads", 1},
                  {"kv_heads", 1},
                  {"head_size", 2},
                  {"capacity", 2},
                  {"table_rows", table_rows}},
                 {{"eps", 39.0}}),
           token(inputs), outputs);
  };
  step(2, {{"position", {1}}, {"cos", {1, 0}}, {"sin", {0, 1}}},
       {{"q", {-14, 1}}, {"k_cache", {9, 9, 0.125, 0.875}}, {"v_cache", {6, 6, 3, 4}}});
  const ByName<Numbers> untouched{
      {"q", {kNaN, kNaN}}, {"k_cache", {9, 9, 9, 9}}, {"v_cache", {6, 6, 6, 6}}};
  step(1, {{"position", {1}}, {"cos", {1}}, {"sin", {0}}}, untouched);
  step(3, {{"position", {2}}, {"cos", {1, 1, 1}}, {"sin", {0, 0, 0}}}, untouched);
}

BOOST_AUTO_TEST_CASE(a_prefill_leaves_the_prefix_alone) {
  expect("qkv_norm_rope",
         sizes({{"rows", 1}, {"heads", 1}, {"kv_heads", 1}, {"head_size", 2}, {"prefix", 1}},
               {{"eps", 39.0}}),
         token({{"cos", {0}}, {"sin", {1}}}),
         {{"q", {-14, 1}}, {"k_cache", {9, 9, 0.125, 0.875}}, {"v_cache", {6, 6, 3, 4}}});
}
