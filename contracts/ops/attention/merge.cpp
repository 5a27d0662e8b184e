// Reference: reference/attention/merge.hpp
// Kernel: cuda/attention/merge.cu
// Check: kassay check merge_attention
#include "reference/attention/merge.hpp"

#include "contracts/ops/attention/words.hpp"

namespace kassay::ops {
namespace {

template <class Real>
reference::MergeAttention<Real> merge_of(const Values<Real>& v) {
  return {v["a"],
          v["a_lse"],
          v["b"],
          v["b_lse"],
          v.integer("heads"),
          v.integer("heads_first") != 0,
          v.integer("base2") != 0};
}

// An exponent may be taken from the new log-sum-exp, and round at its size. One weight may be taken
// as 1 less the other. The unfused form stores the weights and both products.
void merge_budget(Budget& b) {
  const auto op = merge_of(b.truth);
  auto y = b.bounds["y"];
  auto lse = b.bounds["lse"];
  for_each_row(y, [&](Index row) {
    const auto w = op.weights_of(row);
    if (w.lse == -kInfinity) return;
    const double of_lse = b.u * (16 + 4 * std::abs(w.lse)) + (b.fast ? 0x1p-21 : 0);
    const auto error = [&](double weight, double value) {
      const double size = std::abs(value);
      return (weight * of_lse + 8 * b.u + b.step_error(weight)) * size +
             b.step_error(weight * size);
    };
    lse(w.place) = of_lse;
    for (Index c = 0; c < y.cols(); ++c)
      y(row, c) = error(w.a, op.a(row, c)) + error(w.b, op.b(row, c)) + 4 * b.tiny;
  });
  b.shares_steps();
}

OperandWords log_sums(const char* name, Operand::Role role) {
  return OperandWords(name, role, "tokens, heads")
      .shaped_by("heads_first", {"heads, tokens"})
      .f32();
}

constexpr const char* kOfParts = "tokens, heads, head_size";

const Contract& merge_attention = declare({
    .name = "merge_attention",
    .family = "attention",
    .meaning =
        "Joins attention over two sets of keys: lse = log(exp(a_lse) + exp(b_lse)), and y = a "
        "exp(a_lse - lse) + b exp(b_lse - lse). Where both are -inf, so is lse, and y is zeros. "
        "With `base2`, as in FlashInfer, logarithms and powers are to base 2. vLLM has "
        "`heads_first`.",
    .dimensions = {{"tokens"},
                   {.name = "heads", .tried_up_to = 129, .outer = true},
                   {.name = "head_size", .least = 1, .tried_up_to = 576}},
    .operands = {in("a", kOfParts), log_sums("a_lse", Operand::Role::input).logits(),
                 in("b", kOfParts), log_sums("b_lse", Operand::Role::input).logits(),
                 out("y", kOfParts).over({"a", "b"}),
                 log_sums("lse", Operand::Role::output).optional().over({"a_lse", "b_lse"})},
    .parameters = {flag("heads_first"), flag("base2")},
    .independent = {{"tokens"}, {"heads"}},
    .reference = [](auto& v) { merge_of(v).run(v["y"], v["lse"]); },
    .budget = {"lse is within e = u (16 + 4 |lse|), and a weight w within w e + 8u. Weights and "
               "products may be stored.",
               merge_budget},
    .assumptions = {{"live_rows", "a_lse and b_lse are never both -inf",
                     [](Values<double>& v) {
                       v["a_lse"] =
                           (v["a_lse"].max(v["b_lse"]) == -kInfinity).select(0, v["a_lse"]);
                     }}},
    .flops = "3 * tokens * heads * head_size",
    .workloads = {"tokens=8192 heads=32 head_size=128 lse"},
    .required_cases = {"tokens=130 heads=8 head_size=128",
                       "tokens=33 heads=12 head_size=64 values=masked"},
});

}  // namespace
}  // namespace kassay::ops
