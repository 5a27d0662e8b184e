// Reference: reference/linalg/gemm.hpp
// Kernel: cuda/linalg/gemm.cu
// Check: kassay check gemm
#include "reference/linalg/gemm.hpp"

#include <fmt/format.h>

#include "contracts/ops/linalg/measures.hpp"
#include "contracts/types/random.hpp"

namespace kassay::ops {
namespace {

// A large product is judged on one row of each band, which meets every tile of any usual kernel.
constexpr Index kBand = 64;

constexpr auto kGemm = [](auto& v) {
  reference::gemm(v["a"], v["b"], v["e"], v["c"],
                  {v.real("alpha"), v.real("beta"), v.integer("trans_a") != 0,
                   v.integer("trans_b") != 0, v.integer("lower") != 0});
};

bool is_whole(double value) { return value == std::trunc(value); }

// Some rows of op(a), as rows.
Dense rows_of_a(const Values<double>& v, const std::vector<Index>& rows) {
  const View a = v["a"];
  if (v.integer("trans_a") != 0) return a(Eigen::all, rows).transpose();
  return a(rows, Eigen::all);
}

Dense bounds_of_rows(const Budget& b, const std::vector<Index>& rows) {
  const Values<double>& v = b.truth;
  const double alpha = std::abs(v.real("alpha"));
  const double beta = std::abs(v.real("beta"));
  const bool whole = is_whole(alpha) && is_whole(beta) &&
                     std::ranges::all_of(std::array{"a", "b", "e", "old c"}, [&](const char* name) {
                       return std::ranges::all_of(v.tensor(name).values, is_whole);
                     });
  const auto aligned = [&](double input) { return b.aligned(input); };
  Dense bounds = times(rows_of_a(v, rows).unaryExpr(aligned), v["b"].unaryExpr(aligned).matrix(),
                       false, v.integer("trans_b") != 0);
  const View e = v["e"];
  const View old = v.old("c");
  const Size k = v.integer("k");
  const bool lower = v.integer("lower") != 0;
  for (Index i = 0; i < bounds.rows(); ++i) {
    for (Index j = 0; j < bounds.cols(); ++j) {
      const double factor = std::abs(e(rows[i], j));
      const double magnitude =
          alpha * factor * bounds(i, j) + (beta != 0 ? beta * std::abs(old(rows[i], j)) : 0);
      const bool exact = (lower && j > rows[i]) || (whole && magnitude * b.u <= 1);
      // What the sum loses to underflow is then scaled up.
      bounds(i, j) = exact ? 0
                           : b.sum_error(k, magnitude) + (1 + alpha) * factor * b.sum_error(k, 0) +
                                 alpha * b.sum_error(k, 0);
    }
  }
  return bounds;
}

void judge_sampled_rows(Budget& b) {
  const Values<double>& v = b.truth;
  const Index m = v.integer("m");
  Random random(m);
  std::vector<Index> rows((m + kBand - 1) / kBand);
  for (Index first = 0; Index & row : rows) {
    row = std::min(first + random.between(0, kBand - 1), m - 1);
    first += kBand;
  }
  reference::Array<double> a = rows_of_a(v, rows);
  reference::Array<double> e = v["e"](rows, Eigen::all);
  reference::Array<double> want = v.old("c")(rows, Eigen::all);
  const auto view = [](auto& array) { return View(array.data(), array.rows(), array.cols()); };
  reference::gemm<double>(
      view(a), v["b"], view(e), view(want),
      {v.real("alpha"), v.real("beta"), false, v.integer("trans_b") != 0, false});
  for (Index i = 0; i < want.rows() && v.integer("lower") != 0; ++i) {
    const Index above = std::max<Index>(want.cols() - rows[i] - 1, 0);
    want.row(i).tail(above) = v.old("c").row(rows[i]).tail(above);
  }
  b.judge_together({"c"}, [rows, want, bounds = bounds_of_rows(b, rows)](Criteria& criteria) {
    const View got = criteria.got["c"];
    for (Index i = 0; i < want.rows(); ++i) {
      const std::string what = fmt::format("an error in row {} of c", rows[i]);
      for (Index j = 0; j < want.cols(); ++j)
        criteria.at_most(what, std::abs(got(rows[i], j) - want(i, j)), bounds(i, j));
    }
  });
}

void gemm_budget(Budget& b) {
  if (b.probed) return judge_sampled_rows(b);
  std::vector<Index> rows(b.truth.integer("m"));
  for (Index next = 0; Index & row : rows) row = next++;
  b.bounds["c"] = bounds_of_rows(b, rows).array();
}

void poison_unread(Values<double>& v) {
  View c = v.old("c");
  for (Index i = 0; i < c.rows() && v.real("beta") == 0; ++i)
    c.row(i).head(std::min(i + 1, c.cols())) = kNaN;
}

const Contract& gemm = declare({
    .name = "gemm",
    .family = "linalg",
    .meaning =
        "c = alpha * (op(a) op(b)) * e + beta * c, where op transposes if its flag is set, and e "
        "multiplies element by element. With beta 0, old values of c do not matter. With lower, c "
        "stays as it is above its diagonal. Row strides give sub-matrix views. Our kernel adds "
        "the terms in order of k, in f32 FMA; where k is above 1024, it may add up fixed pieces "
        "of k. In cortiq-engine's linalg.rs: gemm_v, gemm and mm.",
    .dtypes = {DType::f32},
    .dimensions = {{"m"}, {"n"}, {"k"}},
    .operands = {in("a", "m, k").shaped_by("trans_a", {"k, m"}),
                 in("b", "k, n").shaped_by("trans_b", {"n, k"}), in("e", "m, n").absent_means("1"),
                 updated("c", "m, n").read_when("beta != 0 || lower")},
    .parameters = {real("alpha", "1", "1", {-1, 0.5, 2, -0.3, 0}),
                   real("beta", "0", "1", {1, 1, -1.5, 2, 0.25}), flag("trans_a"), flag("trans_b"),
                   flag("lower")},
    .independent = {{.dimension = "m", .movable = "!lower"}},
    .reference = kGemm,
    .probed = "1.0 * m * n * k > 2147483648",
    .budget =
        {"c u (|alpha| |e| sum |a b| + |beta c|), over k terms. Exact on small integers. Past "
         "2^31 products, one row in 64 is judged.",
         gemm_budget},
    .poison_ignored = poison_unread,
    .sums = sums({{{"k"}, {"a"}}}),
    .flops = "2 * m * n * k",
    .workloads = {"m=4096 n=4096 k=4096", "m=17408 n=1064 k=5120",
                  "m=2152 n=2152 k=22528 trans_a=1", "m=5120 n=5120 k=17408 trans_b=1"},
    .required_cases = {"m=64 n=64 k=64", "m=130 n=257 k=150 values=integers",
                       "m=200 n=136 k=300 lower=1", "m=70 n=66 k=4500 lower=0",
                       "m=40 n=64 k=4100 lower=1 values=integers",
                       "m=600 n=604 k=72 trans_a=0 trans_b=1 lower=0 beta=1",
                       "m=604 n=600 k=67 trans_a=1 trans_b=0 lower=1 values=integers",
                       "m=581 n=583 k=35 trans_a=1 trans_b=0 lower=0",
                       "m=1160 n=1164 k=44 trans_a=0 trans_b=0 lower=0 beta=1",
                       "m=1164 n=1157 k=37 trans_a=1 trans_b=1 lower=1 values=integers",
                       "m=1156 n=1160 k=33 trans_a=1 trans_b=0 lower=0",
                       "m=1157 n=1159 k=48 trans_a=0 trans_b=1 lower=1",
                       "m=1157 n=1159 k=33 trans_a=0 trans_b=0 lower=1",
                       "m=1159 n=1157 k=33 trans_a=1 trans_b=0 lower=1",
                       "m=1153 n=1153 k=33 trans_a=1 trans_b=1 lower=1",
                       "m=1793 n=1791 k=111 trans_a=0 trans_b=0 lower=1 beta=1",
                       "m=320 n=300 k=150 trans_a=1 trans_b=1 lower=0",
                       "m=2000 n=20 k=1100 trans_a=0 trans_b=1 lower=0"},
});

}  // namespace
}  // namespace kassay::ops
