// Reference: reference/attention/attention.hpp
// Kernels: cuda/attention/backward.cu, forward.cu
// Check: kassay check attention attention_backward
#include "contracts/ops/attention/words.hpp"

namespace kassay::ops {
namespace {

void attention_budget(Budget& b) {
  bound_attention(b, attention_of(b.truth), {b.truth["y"], b.truth["lse"]},
                  {b.bounds["y"], b.bounds["lse"]});
}

void attention_backward_budget(Budget& b) {
  const auto op = attention_of(b.truth);
  bound_attention_gradients(b, op, {b.truth["y"], b.truth["lse"]}, b.truth["dy"],
                            {b.bounds["dq"], b.bounds["dk"], b.bounds["dv"]});
  b.summed_into("dq", op.keys);
  b.summed_into("dk", op.group * op.queries);
  b.summed_into("dv", op.group * op.queries);
}

void poison_unseen(Values<double>& v) {
  const auto op = attention_of(v);
  for (Index key_head = 0; key_head < op.key_len.size() * op.kv_heads; ++key_head) {
    const Index seen = op.seen_by(key_head / op.kv_heads, op.queries - 1);
    for (const char* name : {"k", "v"})
      v[name].middleRows(key_head * op.keys + seen, op.keys - seen) = kNaN;
  }
}

// A key whose value is no spike gets no weight: every query's first element is at least 1.
void arrange_scores(Values<double>& v, Data data, Random& /*random*/) {
  constexpr double kGap = 64;
  sink_scores(v, "k", data);
  if (data != Data::spikes) return;
  v["q"].col(0) = v["q"].col(0).abs().max(1);
  for_each_row(v["k"], [&](Index key) {
    if ((v["v"].row(key) == 0).all())
      v["k"](key, 0) = -kGap / std::clamp(v.real("scale"), 0x1p-8, 1.0);
  });
}

void arrange_forward(Values<double>& v, Data data, Random& random) {
  sink_scores_within_f16(v, "k", data);
  arrange_scores(v, data, random);
}

Size count_weights(const Values<double>& v, Size counted) {
  const auto op = attention_of(v);
  return std::max(counted * op.group, most_weights(op));
}

constexpr const char* kOfQueries = "batch, heads, queries, head_size";
constexpr const char* kOfKeys = "batch, kv_heads, keys, head_size";
const Operand key_len = in("key_len", "batch").lengths("keys").absent_means("keys");

void reach_every_window(Values<double>& v) {
  const Size window = v.integer("window");
  const Size least = window > 0 ? v.integer("start") + v.integer("queries") - window + 1 : 1;
  v["key_len"] = v["key_len"].max(std::min(std::max<Size>(least, 1), v.integer("keys")));
}

const Assumption live_rows{"live_rows", "every key_len is at least 1, and reaches each window",
                           reach_every_window};

std::vector<Parameter> parameters(std::initializer_list<Parameter> more) {
  std::vector<Parameter> all{
      derived("heads", "kv_heads * group"), score_scale(), flag("causal"),
      integer("start", "0", "start >= 0", {"1", "5", "max(keys - queries, 0)", "keys / 2"})};
  all.insert(all.end(), more);
  all.insert(all.end(), {window("keys"), softcap()});
  return all;
}

// `plain` are the settings under which results are written in whole vectors.
std::vector<std::string> required_cases(const std::string& plain) {
  std::vector<std::string> all{
      "queries=136 keys=200 head_size=64 causal=0" + plain,
      "queries=264 keys=264 head_size=64 causal=1 start=0",
      "queries=130 keys=161 head_size=24 causal=1 start=31 values=large",
      "queries=72 keys=136 head_size=128 group=2 causal=1 start=64" + plain,
      "queries=70 keys=67 head_size=256 causal=0" + plain,
      "queries=40 keys=50 head_size=16 causal=0" + plain,
      "batch=2 kv_heads=2 group=2 queries=40 keys=70 head_size=20", "batch=1025 queries=2 keys=2",
      // Twice as many tiles as a card has multiprocessors, for kernels whose blocks stay.
      "batch=34 kv_heads=8 queries=65 keys=66 head_size=40 causal=1 start=1",
      "queries=264 keys=330 head_size=128 causal=1 start=66 values=outliers" + plain,
      "queries=136 keys=136 head_size=200 group=2 causal=1 start=0",
      "queries=2 keys=4096 head_size=8 causal=0",
      "queries=1 keys=4096 head_size=8 causal=0 values=constant",
      "queries=4096 keys=2 head_size=8 values=positive"};
  for (const char* head_size : {"15", "63", "127", "255"})
    all.push_back(std::string("queries=33 keys=70 causal=1 start=36 head_size=") + head_size);
  for (std::string& settings : all) settings += " window=0 softcap=0";
  all.insert(all.end(), {"queries=264 keys=264 head_size=64 causal=1 start=0 window=100 softcap=0",
                         "queries=136 keys=200 head_size=128 causal=1 start=64 window=65 softcap=2",
                         "queries=70 keys=136 head_size=256 causal=1 start=66 window=40 softcap=2",
                         "queries=70 keys=150 head_size=16 causal=0 start=5 window=17",
                         "queries=3 keys=2100 head_size=8 causal=1 start=2097 window=1024",
                         "kv_heads=2 group=17 queries=3 keys=20 head_size=16",
                         "queries=72 keys=72 head_size=64 window=0 softcap=30 values=large"});
  return all;
}

// Steps of decoding, for which kernels have a path of their own.
std::vector<std::string> with_decoding(std::vector<std::string> all) {
  all.insert(all.end(), {"queries=1 keys=290 head_size=128 causal=0 window=0",
                         "queries=2 keys=300 head_size=64 causal=1 start=298 window=130 softcap=2",
                         "queries=2 keys=260 head_size=135 causal=1 start=200",
                         "batch=2 group=2 queries=2 keys=1100 head_size=12 causal=1 start=1098"});
  return all;
}

const Contract& attention = declare({
    .name = "attention",
    .family = "attention",
    .meaning =
        "y = softmax(z) v in each head, with z = scale * q k^T, and lse = log(sum(exp(z))) for "
        "each "
        "query. Head h of q goes with head h / group of k and v. A query sees the keys before its "
        "item's key_len, which counts as `keys` when it is larger. With `causal`, query i sees "
        "none "
        "after key start + i: start = 0 is PyTorch's is_causal, and start = keys - queries aligns "
        "the last query with the last key. A query that sees no key gets zeros, and an lse of "
        "-inf. "
        "A key that no query sees is ignored with its value, even if they hold NaN; a NaN that one "
        "query sees may reach the others of its head. With a `window`, query i sees no key before "
        "start + i + 1 - window, and those keys must still be finite. With a `softcap`, z becomes "
        "softcap * tanh(z / softcap).",
    .dimensions = {{.name = "batch", .costly = true, .outer = true},
                   kv_heads_dimension(),
                   group_dimension(),
                   {.name = "queries", .costly = true},
                   {.name = "keys", .costly = true},
                   head_size_dimension()},
    .operands = {in("q", kOfQueries), in("k", kOfKeys), in("v", kOfKeys), key_len,
                 out("y", kOfQueries), out("lse", "batch, heads, queries").f32().optional()},
    .parameters = parameters({}),
    .gained = {"window", "softcap"},
    .needs = {"head_size <= 256"},
    .domain = bounded_scores(),
    .arrange = arrange_forward,
    .independent = {{"batch"}, {"kv_heads"}},
    .reference = [](auto& v) { attention_of(v).forward(v["y"], v["lse"]); },
    .budget =
        {"A weight p is off by p (e + sum(p e) + 4 c u), over `keys` terms, where e = u ((c + "
         "12) scale sum |q k| + 8 (1 + |lse| + log keys)) over `head_size` terms; and it may "
         "be rounded to the storage type. Scores may not be. y is within those errors times "
         "|v|, and lse within sum(p e) + 4 c u. A cap adds 8u softcap to e, and with fast math "
         "2^-11 softcap.",
         attention_budget},
    .poison_ignored = poison_unseen,
    .assumptions = {live_rows},
    .chain = "max(head_size, 64) + keys / 4",
    .sums = sums({{{"keys"}, {"v"}}, {{"head_size"}, {"q"}}}, count_weights),
    .flops = "4 * batch * heads * queries * keys * head_size",
    .workloads = {"batch=8 kv_heads=16 group=1 queries=1024 keys=1024 head_size=64 lse",
                  "batch=1 kv_heads=8 group=4 queries=1 keys=2048 head_size=128"},
    .required_cases = with_decoding(required_cases("")),
});

const Contract& attention_backward = declare({
    .name = "attention_backward",
    .forward = &attention,
    .meaning =
        "With p = exp(z - lse) and dz = p * (dy v^T - sum(dy y)): dq = scale * dz k, dk = "
        "scale * dz^T q and dv = p^T dy, the last two summed over the heads of a group. A key "
        "that no query sees gets zeros. A softcap multiplies dz by 1 - (z / softcap)^2.",
    .operands = {in("q", kOfQueries), in("k", kOfKeys), in("v", kOfKeys), key_len,
                 saved("y", kOfQueries), saved("lse", "batch, heads, queries").f32(),
                 in("dy", kOfQueries), gradient("dq", kOfQueries), gradient("dk", kOfKeys),
                 gradient("dv", kOfKeys)},
    .parameters = parameters({accumulate()}),
    .gained = {"window", "softcap"},
    .domain = bounded_gradients(),
    .arrange = arrange_scores,
    .reference =
        [](auto& v) {
          attention_of(v).backward(v["y"], v["lse"], v["dy"], v["dq"], v["dk"], v["dv"]);
        },
    .budget =
        {"The forward's errors of p, and c u times the terms of each sum, carried through the "
         "formulas. p and dz may be rounded to the storage type, and sum(dy y) may come from "
         "the saved y or from p. Each head's share of dk and dv may be stored.",
         attention_backward_budget},
    .poison_ignored = poison_unseen,
    .assumptions = {live_rows},
    .chain = "max(head_size, 64) + max(keys, group * queries) / 4",
    .sums = sums(
        {{{"keys"}, {"v"}}, {{"head_size"}, {"q"}}, {{"queries"}, {"dy"}}, {{"head_size"}, {"dy"}}},
        count_weights),
    .flops = "10 * batch * heads * queries * keys * head_size",
    .workloads = {"batch=8 kv_heads=16 group=1 queries=1024 keys=1024 head_size=64"},
    .required_cases = required_cases(" accumulate=0"),
});

}  // namespace
}  // namespace kassay::ops
