#include "reference/norm/layer_norm.hpp"

#include "compare/contract/vocabulary.hpp"

namespace kassay::ops {
namespace {

using reference::Index;
using Row = reference::Array<double>;

// A row's z = (x − mean)·rstd, and how far off a sound algorithm may compute it.
struct Normalised {
  Normalised(const Budget& b, Index r) {
    const auto x = b.truth["x"];
    const double rstd = b.truth["rstd"](r);
    const double magnitude = x.row(r).abs().sum() / x.cols();
    mean_error = b.sum_error(x.cols(), magnitude);
    // The mean's error shifts every z by δ, and enters the variance squared. Running updates of the
    // variance (Welford's) also round at the size of the mean: the term in 4K.
    const double delta = mean_error * rstd;
    rho = (b.c(x.cols()) + 4 * magnitude * rstd) * b.u + delta * delta / 2;
    z = ((x.row(r) - b.truth["mean"](r)) * rstd).abs();
    z_error = delta + z * rho + b.tiny;
  }

  double mean_error;
  double rho;  // relative, of rstd
  Row z;       // absolute values
  Row z_error;
};

void forward_budget(Budget& b) {
  const Row gamma = b.truth["gamma"].abs();
  const Row beta = b.truth["beta"].abs();
  for_each_row(b.truth["x"], [&](Index r) {
    const Normalised n(b, r);
    b.bounds["y"].row(r) = gamma * n.z_error + 2 * (b.u * (gamma * n.z + beta) + b.tiny);
    // An empty row has no statistics.
    b.bounds["mean"](r) = gamma.size() == 0 ? kInfinity : n.mean_error;
    b.bounds["rstd"](r) = gamma.size() == 0 ? kInfinity : n.rho * b.truth["rstd"](r);
  });
}

// Every factor of dx = rstd·(g − mean(g) − z·mean(g·z)) brings its own error.
void backward_budget(Budget& b) {
  const auto dy = b.truth["dy"];
  const Index rows = dy.rows();
  const Index cols = dy.cols();
  for_each_row(dy, [&](Index r) {
    const Normalised n(b, r);
    const Row g = (dy.row(r) * b.truth["gamma"]).abs();
    const double mean_g = g.sum() / cols;
    const double mean_gz = (g * n.z).sum() / cols;
    const double mean_gz_error =
        b.sum_error(cols, mean_gz) + ((g + b.tiny) * n.z_error).sum() / cols;
    b.bounds["dx"].row(r) = b.truth["rstd"](r) * ((n.rho + 4 * b.u) * (g + mean_g + n.z * mean_gz) +
                                                  b.sum_error(cols, mean_g) + n.z_error * mean_gz +
                                                  (n.z + n.z_error) * mean_gz_error) +
                            b.tiny;
  });
  const double summing = b.c(rows) * b.u;
  sum_terms(b.bounds["dgamma"], rows, [&](Row& sum, Index r) {
    const Normalised n(b, r);
    sum += dy.row(r).abs() * (summing * n.z + n.z_error) + b.tiny * (2 + n.z);
  });
  b.summed_into("dgamma", rows);
  b.sum_of_products("dbeta", rows);
}

// Without eps, a constant row has no finite rstd.
const Parameter eps = real("eps", "1e-5", "eps > 0", {1e-6, 1e-12, 0.1});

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
    .parameters = {eps},
    .independent = {{"rows"}},
    .reference =
        [](auto& v) {
          reference::layer_norm(v["x"], v["gamma"], v["beta"], v.real("eps"), v["y"], v["mean"],
                                v["rstd"]);
        },
    .budget = {"With K = mean|x| * rstd, d = c u K and p = (c + 4K) u + d^2/2 over `cols` terms: z "
               "within d + |z| p, which gamma scales; mean within c u mean|x|; rstd within p rstd.",
               forward_budget},
    .chain = "24 + cols / 2048",  // 512 threads add a pack of four each at a time, then a tree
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
    .parameters = {eps, accumulate()},
    .reference =
        [](auto& v) {
          reference::layer_norm_backward(v["x"], v["gamma"], v["mean"], v["rstd"], v["dy"], v["dx"],
                                         v["dgamma"], v["dbeta"]);
        },
    .budget =
        {"The forward's bounds on z and rstd, carried through each formula, plus c u times the "
         "absolute terms of each sum.",
         backward_budget},
    .chain = "320 + cols / 2048 + rows / 128",
    .flops = "14 * rows * cols",
    .workloads = {"rows=65536 cols=1024 gamma mean rstd dx dgamma dbeta",
                  "rows=8192 cols=8192 gamma mean rstd dx dgamma dbeta",
                  "rows=65536 cols=1023 gamma mean rstd dx dgamma dbeta"},
});

}  // namespace
}  // namespace kassay::ops
