// Reference: reference/attention/gathered.hpp
// Kernels: cuda/attention/backward.cu, forward.cu
// Check: kassay check varlen_attention varlen_attention_backward
#include "contracts/ops/attention/gathered.hpp"

namespace kassay::ops {
namespace {

reference::Varlen varlen_of(const Values<double>& v) {
  const std::vector<Index> bounds = reference::ragged_bounds(v["q_offsets"], v.integer("queries"));
  return {v["q"],
          v["k"],
          v["v"],
          bounds,
          v.integer("cross") != 0 ? reference::ragged_bounds(v["k_offsets"], v.integer("keys"))
                                  : bounds,
          scoring_of(v, v.integer("causal") != 0),
          v.integer("start"),
          v.integer("top_left") != 0};
}

// As in a prefill after a cached prefix.
void give_each_query_a_key(Values<double>& v) {
  const auto spare = static_cast<double>(v.integer("keys") - v.integer("queries"));
  auto offsets = v["k_offsets"];
  if (v.integer("cross") == 0 || spare < 0) return;
  double extra = 0;
  for (Index item = 0; item < offsets.size(); ++item) {
    extra = std::clamp(offsets(item) - v["q_offsets"](item), extra, spare);
    offsets(item) = std::min(v["q_offsets"](item) + extra, info(DType::u32).largest);
  }
}

void arrange_sequences(Values<double>& v, Data data, Random& random) {
  sink_scores(v, "k", data);
  if (random.chance(0.5)) give_each_query_a_key(v);
  if (!thins_values(data, random)) return;
  const std::vector<Index> bounds = varlen_of(v).key_bounds;
  const Index heads = v.integer("kv_heads");
  for (std::size_t item = 0; item + 1 < bounds.size(); ++item) {
    const Index keys = bounds[item + 1] - bounds[item];
    for (Index key = 0; key < keys; ++key) {
      if (!keeps_value(key, keys, v.integer("window"), random))
        v["v"].middleRows((bounds[item] + key) * heads, heads) = 0;
    }
  }
}

void arrange_varlen_forward(Values<double>& v, Data data, Random& random) {
  sink_scores_within_f16(v, "k", data);
  arrange_sequences(v, data, random);
  if (data != Data::spikes) return;
  const double sunk = aim_queries(v["q"], v.real("scale"));
  for_each_row(v["k"],
               [&](Index key) { v["k"](key, 0) = (v["v"].row(key) == 0).all() ? sunk : 0; });
}

Sums sums_over_keys() {
  return {[](const Scope& settings) {
            const char* keys = std::get<Size>(settings.at("cross")) != 0 ? "keys" : "queries";
            if (std::get<Size>(settings.at(keys)) <= kLongContext) return std::vector<Sum>(1);
            return std::vector<Sum>{{.along = {keys}}};
          },
          [](const Values<double>& v, Size /*counted*/) { return most_terms(varlen_of(v)); }};
}

void varlen_backward_budget(Budget& b) {
  using View = reference::Matrix<double>;
  varlen_of(b.truth).backward(
      b.truth["y"], b.truth["lse"], b.truth["dy"], b.bounds["dq"], b.bounds["dk"], b.bounds["dv"],
      [&](const auto& op, View y, View lse, View dy, View dq, View dk, View dv) {
        bound_attention_gradients(b, op, {y, lse}, dy, {dq, dk, dv});
      });
  const Size queries = b.truth.integer("queries");
  b.summed_into("dq", b.truth.integer("cross") != 0 ? b.truth.integer("keys") : queries);
  for (const char* name : {"dk", "dv"}) b.summed_into(name, b.truth.integer("group") * queries);
}

constexpr const char* kOfTokens = "queries, heads, head_size";

OperandWords of_keys(const char* name, Operand::Role role = Operand::Role::input) {
  return OperandWords(name, role, "queries, kv_heads, head_size")
      .shaped_by("cross", {"keys, kv_heads, head_size"});
}

std::vector<Operand> varlen_operands(std::initializer_list<Operand> more) {
  std::vector<Operand> all{in("q", kOfTokens), of_keys("k"), of_keys("v"),
                           in("q_offsets", "batch + 1").offsets("queries"),
                           in("k_offsets", "batch + 1").offsets("keys").absent_means("0")};
  all.insert(all.end(), more);
  return all;
}

std::vector<Parameter> varlen_parameters(std::initializer_list<Parameter> more) {
  std::vector<Parameter> all{derived("heads", "kv_heads * group"),
                             presence_of("cross", {"k_offsets"}),
                             score_scale(),
                             flag("causal"),
                             integer("start", "0", "start >= 0", {"0", "0", "1", "5"}),
                             flag("top_left"),
                             window("queries / batch"),
                             softcap()};
  all.insert(all.end(), more);
  return all;
}

const std::vector<std::string> kRaggedCases{
    "batch=3 queries=400 cross=0 head_size=64 causal=1 window=0 softcap=0",
    "batch=4 queries=200 keys=420 cross=1 head_size=128 causal=1 softcap=0",
    "batch=3 queries=300 cross=0 head_size=32 causal=1 window=40",
    "batch=5 kv_heads=2 group=2 queries=90 keys=70 head_size=24",
    "batch=2 queries=70 keys=90 head_size=256 causal=0",
    "batch=40 queries=100 keys=300 head_size=8 values=outliers",
    "batch=36 kv_heads=4 queries=300 keys=400 head_size=40",
    "batch=9 kv_heads=2 queries=150 keys=260 head_size=16 values=sparse",
    // The contexts, windows, groups and batches of real models.
    "batch=1 queries=3 keys=4300 cross=1 head_size=8 window=0 top_left=0",
    "batch=1 queries=3 keys=2100 cross=1 head_size=8 window=1024 top_left=0",
    "batch=1 queries=330 keys=330 head_size=8 window=256",
    "batch=2 kv_heads=2 group=17 queries=9 keys=20 head_size=16",
    "batch=270 queries=300 keys=400 head_size=8"};

const Assumption keys_for_queries{
    "keys_for_queries", "no item has fewer keys than queries, where keys >= queries in all",
    give_each_query_a_key};

const Contract& varlen_attention = declare({
    .name = "varlen_attention",
    .family = "attention",
    .meaning =
        "`attention` for items of different lengths, one after the other. Item i has the queries "
        "from q_offsets[i] to before q_offsets[i + 1], and its keys likewise; without k_offsets, "
        "they lie as the queries do. For `causal` and `window`, an item's last query stands at its "
        "last key, as in FlashAttention, or with `top_left` its first at its first; `start` moves "
        "them further on. An offset counts as no less than any before it and no more than the "
        "total, and a query of no item sees no key.",
    .dimensions = {{.name = "batch", .least = 1, .costly = true, .outer = true},
                   kv_heads_dimension(),
                   group_dimension(),
                   {.name = "queries", .costly = true},
                   {.name = "keys", .costly = true, .mostly_above = "batch"},
                   head_size_dimension()},
    .operands =
        varlen_operands({out("y", kOfTokens), out("lse", "heads, queries").f32().optional()}),
    .parameters = varlen_parameters({}),
    .needs = {"head_size <= 256"},
    .domain = bounded_scores(),
    .arrange = arrange_varlen_forward,
    .independent = {{"batch"}, {"kv_heads"}},
    .reference = [](Values<double>& v) { attend(varlen_of(v), v["y"], v["lse"]); },
    .budget = {"That of `attention`, for each item.",
               [](Budget& b) { bound_heads(b, varlen_of(b.truth), b.truth["lse"]); }},
    .assumptions = {keys_for_queries},
    .chain = "max(head_size, 64) + max(keys, queries) / 4",
    .sums = sums_over_keys(),
    .flops = "4 * heads * queries * ceil_div(cross ? keys : queries, batch) * head_size",
    .workloads = {"batch=8 kv_heads=16 group=1 queries=8192 keys=0 head_size=64 lse"},
    .required_cases = kRaggedCases,
});

const Contract& varlen_attention_backward = declare({
    .name = "varlen_attention_backward",
    .forward = &varlen_attention,
    .meaning = "`attention_backward`, for each item.",
    .operands = varlen_operands({saved("y", kOfTokens), saved("lse", "heads, queries").f32(),
                                 in("dy", kOfTokens), gradient("dq", kOfTokens),
                                 of_keys("dk", Operand::Role::output).optional(),
                                 of_keys("dv", Operand::Role::output).optional()}),
    .parameters = varlen_parameters({accumulate()}),
    .domain = bounded_gradients(),
    .arrange = arrange_sequences,
    .reference =
        [](Values<double>& v) {
          varlen_of(v).backward(v["y"], v["lse"], v["dy"], v["dq"], v["dk"], v["dv"],
                                [](const auto& op, auto... tables) { op.backward(tables...); });
        },
    .budget = {"That of `attention_backward`, for each item.", varlen_backward_budget},
    .assumptions = {keys_for_queries},
    .chain = "max(head_size, 64) + max(keys, group * queries) / 4",
    .flops = "10 * heads * queries * ceil_div(cross ? keys : queries, batch) * head_size",
    .workloads = {"batch=8 kv_heads=16 group=1 queries=8192 keys=0 head_size=64"},
    .required_cases = kRaggedCases,
});

}  // namespace
}  // namespace kassay::ops
