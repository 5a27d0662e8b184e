// Reference: reference/norm/batch_norm.hpp
// Kernel: cuda/norm/batch_norm.cu
// Check: kassay check batch_norm batch_norm_backward batch_norm_stats
#include "reference/norm/batch_norm.hpp"

#include "contracts/ops/norm/normalised.hpp"

namespace kassay::ops {
namespace {

using reference::Index;
using Row = Normalised::Row;

auto channel_of(const Values<double>& v, const char* operand, Index c) {
  return reference::channel(v[operand], v.integer("channels"), c);
}

// Running updates and merged partial results centre on means that are each off by up to the mean's
// error d. That moves a squared deviation e² by 2 e d + d².
void stats_budget(Budget& b) {
  for_each_channel(b.truth["mean"], [&](Index c) {
    const auto x = channel_of(b.truth, "x", c);
    const double variance = b.truth["variance"](c);
    const double magnitude = x.abs().sum() / x.size();
    const double running = running_error(b, x.size());
    const double d =
        b.input_sum_error(x.size(), magnitude) + running * magnitude + merging_error(b, x);
    const double error = b.sum_error(x.size(), variance) + 2 * running * variance +
                         d * (2 * std::sqrt(variance) + d);
    b.bounds["mean"](c) = x.size() == 0 ? kInfinity : d;
    b.bounds["variance"](c) = x.size() == 0 ? kInfinity : error;
  });
}

// rstd takes an addition, a root and a division. Folding the mean into one scale and one shift for
// the channel is sound, and rounds at the size of the mean.
Normalised normalised_channel(const Budget& b, Index c) {
  const double mean = b.truth["mean"](c);
  const double rstd = 1 / std::sqrt(b.truth["variance"](c) + b.truth.real("eps"));
  const double rho = 6 * b.u + b.tiny * rstd * rstd;
  const Row z = ((channel_of(b.truth, "x", c) - mean) * rstd).abs();
  return {rstd, rho, z,
          (rho + 2 * b.u) * z + 4 * b.u * std::abs(mean) * rstd + b.tiny * (1 + rstd)};
}

void batch_norm_forward_budget(Budget& b) {
  for_each_channel(b.truth["mean"], [&](Index c) {
    const Normalised n = normalised_channel(b, c);
    const auto all = [&](const char* name) {
      return Row::Constant(n.z.rows(), n.z.cols(), std::abs(b.truth[name](c)));
    };
    // gamma may meet rstd or x − mean first, and underflow.
    channel_of(b.bounds, "y", c) =
        n.scaled_error(b, all("gamma"), all("beta")) + b.tiny * (n.z / n.rstd + n.rstd);
  });
}

void batch_norm_backward_budget(Budget& b) {
  const Size terms = b.truth.integer("batch") * b.truth.integer("pixels");
  for_each_channel(b.truth["mean"], [&](Index c) {
    const Normalised n = normalised_channel(b, c);
    const Row dy = channel_of(b.truth, "dy", c).abs();
    const double gamma = std::abs(b.truth["gamma"](c));
    // The sum of dy·(x − mean) may underflow before rstd scales it.
    b.bounds["dgamma"](c) =
        terms == 0 ? 0 : n.term_error(b, dy, terms).sum() + n.rstd * b.sum_error(terms, 0);
    b.bounds["dbeta"](c) = b.c(terms) * b.u * dy.sum();
    const Row error = b.truth.integer("frozen") != 0 ? Row(n.rstd * ((n.rho + 4 * b.u) * dy))
                                                     : n.gradient_error(b, dy, true);
    // The three factors meet in any order, and a product of two may underflow.
    const double largest = terms == 0 ? 0 : dy.maxCoeff();
    channel_of(b.bounds, "dx", c) =
        gamma * error + b.tiny * (1 + gamma + n.rstd + largest * (2 + n.z));
  });
  b.summed_into("dgamma", terms);
  b.summed_into("dbeta", terms);
}

constexpr const char* kImage = "batch, channels, pixels";
// A pack of eight, a thread's four packs twice, a tree over 256 threads, and another over the
// tiles.
constexpr const char* kChain = "32 + batch * pixels / 262144";
const std::vector<Dimension> dimensions{
    {.name = "batch", .outer = true}, {.name = "channels", .outer = true}, {"pixels"}};
const Parameter batch_norm_eps = norm_eps("1e-5", 1e-3);

const Contract& batch_norm_stats = declare({
    .name = "batch_norm_stats",
    .family = "norm",
    .meaning =
        "The mean and variance of each channel, over its batch * pixels values, which is also "
        "what the variance divides by. x is NCHW with H and W as one axis. With no values, "
        "both are unspecified.",
    .dimensions = dimensions,
    .operands = {in("x", kImage), out("mean", "channels").f32(), out("variance", "channels").f32()},
    .arrange = pair_spikes,
    .independent = {{"channels"}},
    .reference = [](auto& v) { reference::batch_norm_stats(v["x"], v["mean"], v["variance"]); },
    .budget =
        {"mean within d = c u mean|x|, over batch * pixels terms; variance within c u variance "
         "+ 2 d sqrt(variance) + d^2.",
         stats_budget},
    .chain = kChain,
    .sums = sums({{{"batch", "pixels"}, {"x"}}}, count_if_paired),
    .flops = "4 * batch * channels * pixels",
    .workloads = {"batch=64 channels=64 pixels=12544", "batch=128 channels=128 pixels=3025"},
});

const Contract& batch_norm = declare({
    .name = "batch_norm",
    .family = "norm",
    .meaning = "y = (x - mean) / sqrt(variance + eps) * gamma + beta, with one of each for a "
               "channel. x is NCHW with H and W as one axis. mean and variance are "
               "batch_norm_stats's in training, and running ones in inference.",
    .dimensions = dimensions,
    .operands = {in("x", kImage), in("mean", "channels").f32(),
                 in("variance", "channels").f32().within(0, kInfinity),
                 in("gamma", "channels").absent_means("1"),
                 in("beta", "channels").absent_means("0"), out("y", kImage).over({"x"})},
    .parameters = {batch_norm_eps},
    .independent = {{"batch"}, {"channels"}},
    .reference =
        [](auto& v) {
          reference::batch_norm(v["x"], v["mean"], v["variance"], v["gamma"], v["beta"],
                                v.real("eps"), v["y"]);
        },
    .budget = {"u (10 |x - mean| + 4 |mean|) |gamma| / sqrt(variance + eps) + 2u |beta|. The value "
               "may be stored before gamma scales it, and before beta is added.",
               batch_norm_forward_budget},
    .flops = "3 * batch * channels * pixels",
    .workloads = {"batch=64 channels=64 pixels=12544 gamma beta",
                  "batch=128 channels=128 pixels=3025 gamma beta"},
});

// What the backward differentiates: batch_norm together with where its statistics come from.
const Contract layer{
    .name = "batch_norm",
    .family = "norm",
    .dimensions = dimensions,
    .operands = {in("x", kImage), in("running_mean", "channels").f32().absent_means("0"),
                 in("running_variance", "channels").f32().within(0, kInfinity).absent_means("1"),
                 in("gamma", "channels").absent_means("1"),
                 in("beta", "channels").absent_means("0"), out("y", kImage),
                 out("mean", "channels").f32(), out("variance", "channels").f32()},
    .independent = {{"channels"}},
    .reference =
        [](auto& v) {
          if (v.integer("frozen") != 0) {
            v["mean"] = v["running_mean"];
            v["variance"] = v["running_variance"];
          } else {
            reference::batch_norm_stats(v["x"], v["mean"], v["variance"]);
          }
          reference::batch_norm(v["x"], v["mean"], v["variance"], v["gamma"], v["beta"],
                                v.real("eps"), v["y"]);
        },
};

// dx needs the channel's sums first, unless the statistics are frozen.
constexpr const char* kTwice = "(2 - frozen) * batch * channels * pixels";

const Contract& batch_norm_backward = declare({
    .name = "batch_norm_backward",
    .forward = &layer,
    .meaning =
        "The gradients of batch_norm_stats followed by batch_norm. With rstd = 1 / "
        "sqrt(variance + eps) and z = (x - mean) * rstd: dx = gamma * rstd * (dy - mean(dy) "
        "- z * mean(dy z)) in each channel; dgamma and dbeta are its sums of dy z and of dy. "
        "`frozen` takes mean and variance as constants, so that dx = gamma * rstd * dy.",
    .operands = {in("x", kImage).traffic(kTwice), saved("mean", "channels").f32(),
                 saved("variance", "channels").f32(), in("gamma", "channels").absent_means("1"),
                 in("dy", kImage).traffic(kTwice), gradient("dx", kImage).over({"dy"}),
                 gradient("dgamma", "channels").f32(), gradient("dbeta", "channels").f32()},
    .parameters = {batch_norm_eps, flag("frozen"), accumulate()},
    .reference =
        [](auto& v) {
          reference::batch_norm_backward(v["x"], v["mean"], v["variance"], v["gamma"], v["dy"],
                                         v.real("eps"), v.integer("frozen") != 0, v["dx"],
                                         v["dgamma"], v["dbeta"]);
        },
    .budget =
        {"The forward's bound on z, carried through each formula, plus c u times the absolute "
         "terms of each sum.",
         batch_norm_backward_budget},
    .chain = kChain,
    .sums = sums({{{"batch", "pixels"}, {"dy"}}}),
    .flops = "11 * batch * channels * pixels",
    .workloads = {"batch=32 channels=64 pixels=12544 gamma dx dgamma dbeta"},
});

}  // namespace
}  // namespace kassay::ops
