#include "reference/softmax/softmax.hpp"

#include "compare/contract/vocabulary.hpp"

namespace kassay::ops {
namespace {

using reference::Index;
using Row = reference::Array<double>;

// The entries of a row of x that its length leaves in.
auto live(const Values<double>& v, Index r) {
  const auto x = v["x"];
  return reference::Matrix<double>(v["x"].data() + r * x.cols(), 1,
                                   live_length(x, v["key_len"], v.integer("seg"), r));
}

void poison_masked(Values<double>& v) {
  auto x = v["x"];
  for_each_row(x, [&](Index r) { x.row(r).tail(x.cols() - live(v, r).size()) = kNaN; });
}

void revive_rows(Values<double>& v) {
  if (v.integer("cols") == 0) return;
  v["key_len"] = v["key_len"].max(1);
  for_each_row(v["x"], [&](Index r) {
    if ((live(v, r) == -kInfinity).all()) live(v, r).rightCols(1) = 0;
  });
}

// An exponent is off by 4u times its gap to the maximum, and the denominator by the weighted mean
// of that. Sound forms also round at the size of the maximum itself: scale·x in the numerator and
// in the denominator, and the log-sum-exp.
void forward_budget(Budget& b) {
  for_each_row(b.truth["x"], [&](Index r) {
    const Row z = b.truth.real("scale") * live(b.truth, r);
    if ((z == -kInfinity).all()) return;
    const Row p = b.truth["y"].row(r).head(z.size());
    const Row gap = (z > -kInfinity).select(z.maxCoeff() - z, 0);
    const double shared = b.c(z.size()) + 4 * (p * gap).sum() + 3 * std::abs(z.maxCoeff());
    b.bounds["y"].row(r).head(z.size()) =
        (z > -kInfinity).select(b.u * p * (shared + 4 * gap) + 4 * b.tiny, 0);
  });
}

void backward_budget(Budget& b) {
  const double scale = b.truth.real("scale");
  for_each_row(b.truth["y"], [&](Index r) {
    const Row y = b.truth["y"].row(r).abs();
    const Row dy = b.truth["dy"].row(r).abs();
    const double dot = (y * dy).sum();
    // A y that underflows is lost, in its own product and in the sum.
    const Row underflow = b.tiny * (1 + scale) * (2 + dy + dot + y * dy.sum());
    b.bounds["dx"].row(r) = scale * y * (4 * b.u * dy + b.sum_error(y.size(), dot)) + underflow;
  });
}

// Kernels take the maximum before they scale, and −∞ must stay the least entry.
const Parameter scale = real("scale", "1", "scale > 0", {0.125, 0.3, 3});

const Contract& softmax = declare({
    .name = "softmax",
    .family = "softmax",
    .meaning =
        "y = exp(z) / sum(exp(z)) in each row, with z = scale * x. Entries of -inf, and those "
        "from key_len on, give 0; so does a row with no other entry. One key_len serves `seg` "
        "rows, and one beyond cols counts as cols.",
    .dimensions = {{"rows"}, {"cols"}},
    .operands = {in("x", "rows, cols").logits(),
                 in("key_len", "ceil_div(rows, seg)").lengths("cols").absent_means("cols"),
                 out("y", "rows, cols").over({"x"})},
    .parameters = {segments_of("rows"), scale},
    .independent = {{"rows"}},
    .reference =
        [](auto& v) {
          reference::softmax(v["x"], v["key_len"], v.integer("seg"), v.real("scale"), v["y"]);
        },
    .budget =
        {"u y (c + 4 gap + 4 sum(y gap) + 3 |max z|), with gap = max z - z, over `cols` terms.",
         forward_budget},
    .poison_ignored = poison_masked,
    .assumptions = {{"live_rows", "every row has an entry that is neither masked nor -inf",
                     revive_rows}},
    .chain = "24 + cols / 4096",
    .flops = "5 * rows * cols",
    .workloads = {"rows=262144 cols=256", "rows=65536 cols=1024", "rows=2048 cols=32768",
                  "rows=65536 cols=1023"},
});

const Contract& softmax_backward = declare({
    .name = "softmax_backward",
    .forward = &softmax,
    .meaning = "dx = scale * y * (dy - sum(y dy)) in each row.",
    .operands = {saved("y", "rows, cols"), in("dy", "rows, cols"),
                 gradient("dx", "rows, cols").over({"dy"})},
    .parameters = {scale, accumulate()},
    .reference =
        [](auto& v) { reference::softmax_backward(v["y"], v["dy"], v.real("scale"), v["dx"]); },
    .budget = {"u scale y (4 |dy| + c sum |y dy|), over `cols` terms.", backward_budget},
    .chain = "24 + cols / 4096",
    .flops = "5 * rows * cols",
    .workloads = {"rows=65536 cols=1024 dx", "rows=65536 cols=1023 dx"},
});

}  // namespace
}  // namespace kassay::ops
