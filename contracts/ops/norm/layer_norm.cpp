// Reference: reference/norm/layer_norm.hpp
// Kernels: cuda/norm/backward.cu, backward_from_output.cu, layer_norm.cu
// Check: kassay check layer_norm layer_norm_backward layer_norm_backward_from_output
#include "reference/norm/layer_norm.hpp"

#include "contracts/ops/norm/normalised.hpp"

namespace kassay::ops {
namespace {

using reference::Index;
using Row = Normalised::Row;

struct RowMean {
  double magnitude = 0;
  double error = 0;
};

RowMean row_mean(const Budget& b, Index r) {
  const auto x = b.truth["x"];
  const double magnitude = x.row(r).abs().sum() / x.cols();
  return {magnitude, b.input_sum_error(x.cols(), magnitude) +
                         running_error(b, x.cols()) * magnitude + merging_error(b, x.row(r))};
}

// A row's z = (x − mean)·rstd.
Normalised normalised(const Budget& b, Index r, const RowMean& mean) {
  const auto x = b.truth["x"];
  Normalised n{.rstd = b.truth["rstd"](r)};
  // The mean's error shifts every z by δ, and enters the variance squared. Running updates of the
  // variance (Welford's) also round at the size of the mean: the term in 4K.
  const double delta = mean.error * n.rstd;
  n.rho = (b.c(x.cols()) + 4 * mean.magnitude * n.rstd) * b.u + delta * delta / 2 +
          running_error(b, x.cols());
  n.z = ((x.row(r) - b.truth["mean"](r)) * n.rstd).abs();
  n.z_error = delta + n.z * n.rho + b.tiny;
  return n;
}

Normalised normalised(const Budget& b, Index r) { return normalised(b, r, row_mean(b, r)); }

void layer_norm_forward_budget(Budget& b) {
  const Row gamma = b.truth["gamma"].abs();
  const Row beta = b.truth["beta"].abs();
  auto y = b.bounds["y"];
  auto means = b.bounds["mean"];
  auto rstds = b.bounds["rstd"];
  for_each_row(y, [&](Index r) {
    const RowMean mean = row_mean(b, r);
    const Normalised n = normalised(b, r, mean);
    y.row(r) = n.scaled_error(b, gamma, beta);
    // An empty row has no statistics.
    means(r) = y.cols() == 0 ? kInfinity : mean.error;
    rstds(r) = y.cols() == 0 ? kInfinity : n.rho * n.rstd;
  });
}

void layer_norm_backward_budget(Budget& b) {
  const auto dy = b.truth["dy"];
  for_each_row(dy, [&](Index r) {
    b.bounds["dx"].row(r) =
        normalised(b, r).gradient_error(b, (dy.row(r) * b.truth["gamma"]).abs(), true);
  });
  sum_terms(b.bounds["dgamma"], dy.rows(), [&](Row& sum, Index r) {
    sum += normalised(b, r).term_error(b, dy.row(r).abs(), dy.rows());
  });
  b.summed_into("dgamma", dy.rows());
  b.sum_of_products("dbeta", dy.rows());
}

// z and rstd are given, so only the formula's own arithmetic rounds.
void from_output_budget(Budget& b) {
  const auto y = b.truth["y"];
  for_each_row(y, [&](Index r) {
    const Normalised given{b.truth["rstd"](r), 0, y.row(r).abs(), Row::Zero(1, y.cols())};
    b.bounds["dx"].row(r) = given.gradient_error(b, b.truth["dy"].row(r).abs(), true);
  });
}

const Parameter layer_norm_eps = norm_eps("1e-5", 1e-6);

const Contract& layer_norm = declare({
    .name = "layer_norm",
    .family = "norm",
    .meaning = "y = z * gamma + beta in each row, with z = (x - mean) * rstd and rstd = 1 / "
               "sqrt(variance + eps). The variance divides by cols. With no columns, mean and rstd "
               "are unspecified.",
    .dimensions = {{"rows"}, {"cols"}},
    .operands = {in("x", "rows, cols"), in("gamma", "cols").absent_means("1"),
                 in("beta", "cols").absent_means("0"), out("y", "rows, cols").over({"x"}),
                 out("mean", "rows").f32().optional(), out("rstd", "rows").f32().optional()},
    .parameters = {layer_norm_eps},
    .arrange = pair_spikes,
    .independent = {{"rows"}},
    .reference =
        [](auto& v) {
          reference::layer_norm(v["x"], v["gamma"], v["beta"], v.real("eps"), v["y"], v["mean"],
                                v["rstd"]);
        },
    .budget = {"With K = mean|x| * rstd, d = c u K and p = (c + 4K) u + d^2/2 over `cols` terms: z "
               "within d + |z| p, which gamma scales; mean within c u mean|x|; rstd within p rstd. "
               "z and z * gamma may be stored.",
               layer_norm_forward_budget},
    .chain = "24 + cols / 2048",  // 512 threads add a pack of four each at a time, then a tree
    .sums = sums({{{"cols"}, {"x"}}}, count_if_paired),
    .flops = "8 * rows * cols",
    .workloads = {"rows=262144 cols=256 gamma beta mean rstd",
                  "rows=65536 cols=1024 gamma beta mean rstd",
                  "rows=8192 cols=8192 gamma beta mean rstd",
                  "rows=65536 cols=1023 gamma beta mean rstd"},
});

const Contract& layer_norm_backward = declare({
    .name = "layer_norm_backward",
    .forward = &layer_norm,
    .meaning =
        "With g = dy * gamma: dx = rstd * (g - mean(g) - z * mean(g z)) in each row. dgamma "
        "and dbeta are the column sums of dy z and of dy. An absent mean or rstd is recomputed.",
    .operands = {in("x", "rows, cols"), in("gamma", "cols").absent_means("1"),
                 saved("mean", "rows").f32().optional(), saved("rstd", "rows").f32().optional(),
                 in("dy", "rows, cols"), gradient("dx", "rows, cols"),
                 gradient("dgamma", "cols").f32(), gradient("dbeta", "cols").f32()},
    .parameters = {layer_norm_eps, accumulate()},
    .arrange = pair_spikes,
    .reference =
        [](auto& v) {
          reference::layer_norm_backward(v["x"], v["gamma"], v["mean"], v["rstd"], v["dy"], v["dx"],
                                         v["dgamma"], v["dbeta"]);
        },
    .budget =
        {"The forward's bounds on z and rstd, carried through each formula, plus c u times the "
         "absolute terms of each sum. z, g and dy z may be stored.",
         layer_norm_backward_budget},
    .chain = "320 + cols / 2048 + rows / 128",
    .sums = sums({{{"cols"}, {"x", "dy"}}, {{"rows"}, {"dy"}}}, count_if_paired),
    .flops = "14 * rows * cols",
    .workloads = {"rows=65536 cols=1024 gamma mean rstd dx dgamma dbeta",
                  "rows=8192 cols=8192 gamma mean rstd dx dgamma dbeta",
                  "rows=65536 cols=1023 gamma mean rstd dx dgamma dbeta"},
});

const Contract& layer_norm_backward_from_output = declare({
    .name = "layer_norm_backward_from_output",
    .forward = &layer_norm,
    .without = {"gamma", "beta"},
    .meaning =
        "dx = rstd * (dy - mean(dy) - y * mean(dy y)) in each row, for the y of a layer_norm "
        "without gamma and beta.",
    .operands = {saved("y", "rows, cols"), saved("rstd", "rows").f32(), in("dy", "rows, cols"),
                 gradient("dx", "rows, cols").over({"dy"})},
    .parameters = {accumulate()},
    .reference =
        [](auto& v) {
          reference::layer_norm_backward_from_output(v["y"], v["rstd"], v["dy"], v["dx"]);
        },
    .budget = {"u rstd (4 |dy| + (c + 4) (mean|dy| + |y| mean|dy y|)), over `cols` terms.",
               from_output_budget},
    .chain = "24 + cols / 4096",
    .sums = sums({{{"cols"}, {"dy"}}}),
    .flops = "7 * rows * cols",
    .workloads = {"rows=65536 cols=1024 dx accumulate=1"},
});

}  // namespace
}  // namespace kassay::ops
