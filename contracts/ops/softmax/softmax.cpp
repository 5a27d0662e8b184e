// References: reference/softmax/cross_entropy.hpp, softmax.hpp
// Kernels: cuda/softmax/cross_entropy_backward.cu, softmax.cu
// Check: kassay check cross_entropy cross_entropy_backward softmax softmax_backward
#include "reference/softmax/softmax.hpp"

#include "contracts/contract/vocabulary.hpp"
#include "reference/softmax/cross_entropy.hpp"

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
struct ExponentialErrors {
  // `z` has a finite entry, and `p` is its softmax.
  ExponentialErrors(const Budget& b, const Row& z, const Row& p) {
    const Row gap = (z > -kInfinity).select(z.maxCoeff() - z, 0);
    shared = b.u * (b.c(z.size()) + 4 * (p * gap).sum() + 3 * std::abs(z.maxCoeff()));
    of_p = (z > -kInfinity).select(p * (shared + 4 * b.u * gap) + 4 * b.tiny, 0);
  }

  double shared;  // relative, of the denominator
  Row of_p;
};

void forward_budget(Budget& b) {
  for_each_row(b.truth["x"], [&](Index r) {
    const Row z = b.truth.real("scale") * live(b.truth, r);
    if ((z == -kInfinity).all()) return;
    const Row p = b.truth["y"].row(r).head(z.size());
    Row error = ExponentialErrors(b, z, p).of_p;
    // The unfused form stores each exp(z − max z), and then sums and divides those.
    if (b.stores_steps()) {
      const double top = p.maxCoeff();
      const Row stored =
          top * ((p + error) / top)
                    .unaryExpr([&](double e) { return b.step_error(std::min(e, 1 - 0x1p-53)); })
                    .min((p + error) / top);
      error += stored + (p + error) * stored.sum();
    }
    b.bounds["y"].row(r).head(z.size()) = error;
  });
}

template <class Real>
reference::Targets<Real> targets_of(const Values<Real>& v) {
  return {v["target"], v.integer("cols"), v.integer("ignore_index"), v.real("label_smoothing")};
}

// Smoothing sums the logits or their gaps, and its weights round at the size of each term.
double smoothing_error(const Budget& b, const Row& z, Index label) {
  const double smoothing = b.truth.real("label_smoothing");
  if (smoothing == 0 || !z.allFinite()) return 0;
  const double top = z.maxCoeff();
  const double size = z.abs().mean() + std::abs(top) + std::log(z.size());
  return smoothing * b.sum_error(z.size(), size) +
         4 * b.u * (smoothing * size + std::abs(z(label)) + std::abs(top));
}

// The denominator's relative error is the logarithm's absolute one. An approximate logarithm adds
// up to 2^-21, or 3 ulps; the logarithm and the two additions round at the size of the loss or
// less.
void cross_entropy_budget(Budget& b) {
  const auto targets = targets_of(b.truth);
  for_each_row(b.truth["logits"], [&](Index r) {
    const Row z = b.truth["logits"].row(r);
    if ((z == -kInfinity).all()) return;
    const ExponentialErrors errors(b, z, b.truth["probs"].row(r));
    b.bounds["probs"].row(r) = errors.of_p;
    if (!targets.counts(r)) return;
    b.bounds["loss"](r) = errors.shared + 8 * b.u * b.truth["loss"](r) + (b.fast ? 0x1p-21 : 0) +
                          smoothing_error(b, z, targets.label(r));
  });
}

// dloss·probs − dloss is as sound as dloss·(probs − 1).
void cross_entropy_backward_budget(Budget& b) {
  const auto targets = targets_of(b.truth);
  for_each_row(b.truth["probs"], [&](Index r) {
    if (!targets.counts(r)) return;
    const double upstream = std::abs(b.truth["dloss"](r));
    b.bounds["dlogits"].row(r) =
        2 * b.u * upstream * b.truth["probs"].row(r) + b.tiny * (1 + upstream);
    b.bounds["dlogits"](r, targets.label(r)) += 2 * b.u * upstream;
    if (targets.smoothing == 0) return;
    // The share rounds twice more, and the target's weight is a sum of three terms.
    const double share = targets.smoothing / static_cast<double>(targets.cols);
    b.bounds["dlogits"].row(r) += b.u * upstream * (5 * share + b.truth["probs"].row(r));
    b.bounds["dlogits"](r, targets.label(r)) += 4 * b.u * upstream;
  });
}

void poison_ignored_rows(Values<double>& v) {
  const auto targets = targets_of(v);
  for_each_row(v["probs"], [&](Index r) {
    if (!targets.counts(r)) v["probs"].row(r) = v["dloss"](r) = kNaN;
  });
}

void revive_logits(Values<double>& v) {
  auto logits = v["logits"];
  for_each_row(logits, [&](Index r) {
    if ((logits.row(r) == -kInfinity).all()) logits(r, logits.cols() - 1) = 0;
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

// Logits count by their weights, since a small scale brings the neutral ones back.
Sums sums_of_exponentials(const char* logits, const char* weights) {
  return sums(
      {{{"cols"}, {logits}, kNeutralLogit}}, [=](const Values<double>& v, Size /*counted*/) {
        constexpr double kNothing = 0x1p-64;
        return v[weights].size() == 0 ? 0 : (v[weights] > kNothing).rowwise().count().maxCoeff();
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
        {"u y (c + 4 gap + 4 sum(y gap) + 3 |max z|), with gap = max z - z, over `cols` terms. "
         "Each exp(-gap) may be stored.",
         forward_budget},
    .poison_ignored = poison_masked,
    .assumptions = {{"live_rows", "every row has an entry that is neither masked nor -inf",
                     revive_rows}},
    .chain = "24 + cols / 4096",
    .sums = sums_of_exponentials("x", "y"),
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
    .sums = sums({{{"cols"}, {"x"}, kNeutralLogit}, {{"cols"}, {"dy"}}}),
    .flops = "5 * rows * cols",
    .workloads = {"rows=65536 cols=1024 dx", "rows=65536 cols=1023 dx"},
});

// Smoothing sums every logit.
Sums sums_of_cross_entropy() {
  Sums all = sums_of_exponentials("logits", "probs");
  all.recount = [weighty = all.recount](const Values<double>& v, Size counted) {
    return v.real("label_smoothing") != 0 ? v.integer("cols") : weighty(v, counted);
  };
  return all;
}

const Operand target = in("target", "rows").indices("cols").or_setting("ignore_index");
const Parameter ignore_index = integer("ignore_index", "cols", "1", {"0", "cols - 1", "-100"});
const Parameter label_smoothing =
    real("label_smoothing", "0", "label_smoothing >= 0 && label_smoothing < 1", {0.1, 0.75});

const Contract& cross_entropy = declare({
    .name = "cross_entropy",
    .family = "softmax",
    .meaning =
        "probs = softmax(logits) in each row, and loss = -log(probs[target]), finite at any gap "
        "between logits and +inf when the target's is -inf. With label_smoothing s, loss is 1 - s "
        "times that plus s times the mean of -log(probs). A target that is ignore_index, or from "
        "cols on, gives a loss of 0, and a row of -inf alone gives zeros.",
    .dimensions = {{"rows"}, {.name = "cols", .least = 1}},
    .operands = {in("logits", "rows, cols").logits(), target, out("loss", "rows").f32(),
                 out("probs", "rows, cols").optional().over({"logits"})},
    .parameters = {ignore_index, label_smoothing},
    .gained = {"ignore_index", "label_smoothing"},
    .independent = {{"rows"}},
    .reference =
        [](auto& v) {
          reference::cross_entropy(v["logits"], targets_of(v), v["loss"], v["probs"]);
        },
    .budget = {"probs as softmax. loss within u (c + 4 sum(probs gap) + 3 |max logit| + 8 loss), "
               "with gap = max logit - logit, over `cols` terms. Fast math adds 2^-21. Smoothing "
               "adds its share of c u mean|logit|.",
               cross_entropy_budget},
    .assumptions = {{"live_rows", "every row has an entry that is not -inf", revive_logits}},
    .chain = "24 + cols / 4096",
    .sums = sums_of_cross_entropy(),
    .flops = "5 * rows * cols",
    .workloads = {"rows=2048 cols=32768 probs", "rows=2048 cols=50257",
                  "rows=1024 cols=50257 probs"},
});

const Contract& cross_entropy_backward = declare({
    .name = "cross_entropy_backward",
    .forward = &cross_entropy,
    .meaning = "dlogits[r, c] = dloss[r] * (probs[r, c] - s / cols - (1 - s if c is target[r], "
               "else 0)), with s the label_smoothing. A row whose target is ignore_index, or from "
               "cols on, gets zeros.",
    .operands = {saved("probs", "rows, cols"), target, in("dloss", "rows").f32(),
                 gradient("dlogits", "rows, cols").over({"probs"})},
    .parameters = {accumulate(), ignore_index, label_smoothing},
    .gained = {"ignore_index", "label_smoothing"},
    .reference =
        [](auto& v) {
          reference::cross_entropy_backward(v["probs"], targets_of(v), v["dloss"], v["dlogits"]);
        },
    .budget = {"2u |dloss| probs, and 2u |dloss| more at the target. Smoothing adds a few u of "
               "each term.",
               cross_entropy_backward_budget},
    .poison_ignored = poison_ignored_rows,
    .flops = "2 * rows * cols",
    .workloads = {"rows=2048 cols=32768 dlogits", "rows=1024 cols=50257 dlogits"},
});

}  // namespace
}  // namespace kassay::ops
