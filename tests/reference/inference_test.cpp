// The references of the activation, quantize, matmul and select families, and of attention's other
// forms, against values worked out from the formulas.
#include <numbers>

#include "tests/reference/expect.hpp"

namespace {

Scope whole(const ByName<Size>& settings) { return {settings.begin(), settings.end()}; }

Scope with_ones(ByName<Size> settings, std::initializer_list<const char*> names) {
  for (const char* name : names) settings.try_emplace(name, 1);
  return whole(settings);
}

Scope one_head(const ByName<Size>& settings) {
  return with_ones(settings, {"batch", "kv_heads", "group", "queries", "head_size"});
}

const double kLogOf3 = std::log(3);
constexpr double kNormalAt1 = 0.8413447460685429;
constexpr double kDensityAt1 = 0.24197072451914337;

}  // namespace

BOOST_AUTO_TEST_CASE(gated_activations) {
  expect("gelu_erf", matrix(1, 2), {{"x", {1, -1}}}, {{"y", {kNormalAt1, kNormalAt1 - 1}}});
  expect("gelu_erf_backward", matrix(1, 1), {{"x", {1}}, {"dy", {2}}},
         {{"dx", {2 * (kNormalAt1 + kDensityAt1)}}});
  expect("swiglu", matrix(1, 1), {{"gate", {kLogOf3}}, {"up", {4}}}, {{"y", {3 * kLogOf3}}});
  expect("silu_and_mul", matrix(1, 2), {{"x", {kLogOf3, 0, 4, 5}}}, {{"y", {3 * kLogOf3, 0}}});
  expect("swiglu_backward", matrix(1, 1), {{"gate", {kLogOf3}}, {"up", {4}}, {"dy", {4}}},
         {{"dgate", {12 + 3 * kLogOf3}}, {"dup", {3 * kLogOf3}}});
  expect("geglu", matrix(1, 1), {{"gate", {1}}, {"up", {2}}}, {{"y", {2 * 0.8411919906082768}}});
  expect("geglu_backward", matrix(1, 1, whole({{"erf", 1}})),
         {{"gate", {1}}, {"up", {2}}, {"dy", {1}}},
         {{"dgate", {2 * (kNormalAt1 + kDensityAt1)}}, {"dup", {kNormalAt1}}});
}

BOOST_AUTO_TEST_CASE(quantize_rounds_ties_to_even_and_saturates) {
  expect("quantize", matrix(2, 3), {{"x", {896, 34, -38, 0, 0, 0}}},
         {{"q", {448, 16, -20, 0, 0, 0}}, {"scale", {2, 0}}});
  const ByName<Numbers> fixed{{"x", {1e6, -1e6, 4.5}}, {"scale", {1}}};
  expect("quantize", matrix(1, 3, whole({{"fixed_scale", 1}, {"format", 1}})), fixed,
         {{"q", {57344, -57344, 4}}});
  expect("quantize", matrix(1, 3, whole({{"fixed_scale", 1}, {"format", 2}})), fixed,
         {{"q", {127, -128, 4}}});
  expect("quantize", matrix(1, 1, whole({{"power_of_two", 1}})), {{"x", {1000}}, {"limit", {500}}},
         {{"q", {448}}, {"scale", {2}}});
  expect("dequantize", matrix(1, 9, whole({{"scaling", 2}, {"group_size", 8}})),
         {{"q", Numbers(9, 3)}, {"scale", {1, 2}}}, {{"y", {3, 3, 3, 3, 3, 3, 3, 3, 6}}});
}

BOOST_AUTO_TEST_CASE(matrix_products) {
  expect("matmul", whole({{"batch", 2}, {"m", 1}, {"n", 2}, {"k", 2}, {"trans_b", 1}}),
         {{"a", {1, 2, 1, 0}}, {"b", {1, 2, 3, 4, 5, 6, 7, 8}}, {"bias", {10, 20}}},
         {{"y", {15, 31, 15, 27}}});
  expect("grouped_matmul", whole({{"groups", 3}, {"m", 4}, {"n", 1}, {"k", 1}}),
         {{"a", {1, 2, 3, 4}}, {"b", {10, kNaN, 100}}, {"offsets", {0, 1, 1, 3}}},
         {{"y", {10, 200, 300, 0}}});
  expect("scaled_matmul", whole({{"m", 1}, {"n", 2}, {"k", 2}}),
         {{"a", {1, 2}}, {"b", {1, 2, 3, 4}}, {"a_scale", {2}}, {"b_scale", {1, 0.5}}},
         {{"y", {10, 11}}});
  // Row 1 of b has the code 9 in column 0, and column 1 has the zero 2 + 1.
  expect("matmul_int4", whole({{"m", 1}, {"n", 8}, {"k", 8}, {"has_zeros", 1}}),
         {{"a", {0, 1, 0, 0, 0, 0, 0, 0}},
          {"b", {0x97, 0, 0, 0, 0, 0, 0, -1}},
          {"scales", Numbers(8, 2)},
          {"zeros", {0x20}}},
         {{"y", {16, -6, -2, -2, -2, -2, -2, 28}}});
}

BOOST_AUTO_TEST_CASE(selection_along_rows) {
  expect("argmax", matrix(2, 3), {{"x", {1, 5, 5, kInfinity, 0, kNaN}}},
         {{"index", {1, 2}}, {"value", {5, kNaN}}});
  expect("top_k", matrix(1, 4, whole({{"k", 3}})), {{"x", {2, -kInfinity, 7, 2}}},
         {{"values", {7, 2, 2}}, {"indices", {2, 0, 3}}});
  expect("cumsum", matrix(1, 3), {{"x", {1, 2, 3}}}, {{"y", {1, 3, 6}}});
}

BOOST_AUTO_TEST_CASE(sample_filters_and_then_draws_in_order_of_index) {
  const auto draws = [](double top_k, double top_p, Size joint, double uniform, double token) {
    expect("sample", matrix(1, 4, whole({{"has_uniform", 1}, {"from_probs", 1}, {"joint", joint}})),
           {{"x", {0.1, 0.4, 0.2, 0.3}},
            {"top_k", {top_k}},
            {"top_p", {top_p}},
            {"uniform", {uniform}}},
           {{"token", {token}}});
  };
  draws(4, 1, 0, 0.05, 0);
  draws(4, 0, 0, 0.99, 1);
  draws(4, 0.6, 0, 0.57, 1);
  draws(4, 0.6, 0, 0.58, 3);
  draws(2, 0.5, 0, 0.9, 1);
  draws(2, 0.5, 1, 0.9, 3);
}

BOOST_AUTO_TEST_CASE(experts_are_chosen_sorted_and_combined) {
  expect("moe_route", whole({{"rows", 1}, {"experts", 3}, {"k", 2}, {"renormalize", 1}}),
         {{"logits", {0, kLogOf3, 0.5}}, {"bias", {0.25, 0, 0}}},
         {{"weights", {0.75, 0.25}}, {"indices", {1, 0}}});
  // The one score is subnormal even in f64.
  Scope scaled = with_ones({}, {"rows", "experts", "k", "sigmoid", "renormalize"});
  scaled["scale"] = 2.5;
  expect("moe_route", scaled, {{"logits", {-709.5}}}, {{"weights", {2.5}}});
  expect("moe_permute", matrix(2, 1, whole({{"k", 2}, {"experts", 3}})),
         {{"x", {5, 7}}, {"indices", {2, 0, -1, 0}}},
         {{"y", {5, 7, 5, 7}},
          {"offsets", {0, 2, 2, 3}},
          {"places", {2, 0, -1, 1}},
          {"sources", {1, 3, 0, 2}}});
  expect("moe_combine", matrix(2, 1, whole({{"k", 2}, {"has_places", 1}})),
         {{"x", {1, 10, 100, kNaN}}, {"weights", {2, 3, 4, 5}}, {"places", {2, 0, -1, 1}}},
         {{"y", {203, 50}}});
}

BOOST_AUTO_TEST_CASE(a_window_counts_the_query_itself_and_a_cap_bends_scores) {
  expect("attention", one_head({{"queries", 3}, {"keys", 3}, {"causal", 1}, {"window", 2}}),
         {{"q", {0, 0, 0}}, {"k", {1, 1, 1}}, {"v", {2, 4, 8}}}, {{"y", {2, 3, 6}}});
  Scope capped = one_head({{"keys", 1}});
  capped["softcap"] = 2.0;
  expect("attention", capped, {{"q", {kLogOf3}}, {"k", {1}}, {"v", {1}}}, {{"lse", {1}}});
}

BOOST_AUTO_TEST_CASE(ragged_items_end_at_their_last_key) {
  const ByName<Numbers> inputs{{"q", {0, 0, 0}},
                               {"k", {1, 1, 1}},
                               {"v", {2, 4, 8}},
                               {"q_offsets", {0, 1, 3}},
                               {"k_offsets", {0, 2, 3}}};
  ByName<Size> settings{{"batch", 2}, {"queries", 3}, {"keys", 3}, {"cross", 1}, {"causal", 1}};
  expect("varlen_attention", one_head(settings), inputs,
         {{"y", {3, 0, 8}}, {"lse", {std::numbers::ln2, -kInfinity, 0}}});
  settings["top_left"] = 1;
  expect("varlen_attention", one_head(settings), inputs, {{"y", {2, 8, 8}}});
}

BOOST_AUTO_TEST_CASE(pages_are_written_and_read_through_their_table) {
  expect("paged_attention",
         one_head({{"page_size", 2}, {"max_pages", 2}, {"pages", 3}, {"has_lengths", 1}}),
         {{"q", {0}},
          {"k_cache", {1, kNaN, kNaN, kNaN, 1, 1}},
          {"v_cache", {9, kNaN, kNaN, kNaN, 1, 2}},
          {"block_table", {2, 0}},
          {"lengths", {3}},
          {"v_scale", {2}}},
         {{"y", {8}}, {"lse", {kLogOf3}}});
  expect("write_kv_cache",
         one_head({{"tokens", 2},
                   {"head_size", 4},
                   {"page_size", 2},
                   {"pages", 1},
                   {"cache_layout", 2},
                   {"key_pack", 2},
                   {"cache_format", 1}}),
         {{"k", {1, 2, 17, 900, 5, 5, 5, 5}},
          {"v", {2, 4, 6, 8, 5, 5, 5, 5}},
          {"slots", {1, -1}},
          {"v_scale", {2}},
          {"k_cache", Numbers(8, 7)},
          {"v_cache", Numbers(8, 7)}},
         {{"k_cache", {7, 7, 1, 2, 7, 7, 16, 448}}, {"v_cache", {7, 1, 7, 2, 7, 3, 7, 4}}});
}

BOOST_AUTO_TEST_CASE(partial_results_merge_by_their_log_sums) {
  expect("merge_attention", whole({{"tokens", 2}, {"heads", 1}, {"head_size", 1}, {"base2", 1}}),
         {{"a", {3, 1}}, {"a_lse", {1, -kInfinity}}, {"b", {6, 1}}, {"b_lse", {0, -kInfinity}}},
         {{"y", {4, 0}}, {"lse", {std::log2(3), -kInfinity}}});
}
