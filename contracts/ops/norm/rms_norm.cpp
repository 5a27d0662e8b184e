// Reference: reference/norm/rms_norm.hpp
// Kernels: cuda/norm/add_rms_norm.cu, backward.cu, rms_norm.cu
// Check: kassay check add_rms_norm rms_norm rms_norm_backward
#include "contracts/contract/unfused.hpp"
#include "contracts/ops/norm/normalised.hpp"

namespace kassay::ops {
namespace {

using reference::Index;
using Row = Normalised::Row;

template <class Real>
reference::Array<Real> gain_of(const Values<Real>& v) {
  return reference::gain(v["gamma"], v.real("gamma_offset"));
}

Normalised row_of_x(const Budget& b, Index r) {
  const auto x = b.truth["x"];
  return by_rms(b, x.row(r), Row::Zero(1, x.cols()));
}

// The offset may be added to gamma or have a product of its own, so the two count apart.
Row size_of_gain(const Budget& b) {
  return b.truth["gamma"].abs() + std::abs(b.truth.real("gamma_offset"));
}

// With no gamma, every column has the same sum, and so the same error of storing it.
void note_shared_gain(Budget& b) {
  if (b.truth.real("gamma_offset") != 0 && (b.truth["gamma"] == 1).all()) b.shares_steps();
}

// The offset and the sum round. The sum may be stored, and so may the offset that it takes.
Row error_of_gain(const Budget& b) {
  const Row gain = size_of_gain(b);
  const double offset = b.truth.real("gamma_offset");
  const double of_offset = b.stores_steps() ? std::abs(round_to(b.storage(), offset) - offset) : 0;
  return 2 * b.u * gain + of_offset + step_errors(b, gain + of_offset);
}

void bound_row(Budget& b, Index r, const Normalised& n) {
  b.bounds["y"].row(r) = rms_scaled_error(b, n, size_of_gain(b));
  if (b.truth.real("gamma_offset") != 0)
    b.bounds["y"].row(r) += (n.z + n.z_error) * error_of_gain(b);
  // An empty row has no rstd.
  b.bounds["rstd"](r) = n.z.size() == 0 ? kInfinity : n.rho * n.rstd;
}

void rms_norm_forward_budget(Budget& b) {
  note_shared_gain(b);
  for_each_row(b.truth["x"], [&](Index r) { bound_row(b, r, row_of_x(b, r)); });
}

void rms_norm_backward_budget(Budget& b) {
  note_shared_gain(b);
  const auto dy = b.truth["dy"];
  for_each_row(dy, [&](Index r) {
    const Normalised n = row_of_x(b, r);
    b.bounds["dx"].row(r) = n.gradient_error(b, dy.row(r).abs() * size_of_gain(b), false);
    if (b.truth.real("gamma_offset") == 0 || dy.cols() == 0) return;
    const Row of_g = dy.row(r).abs() * error_of_gain(b);
    b.bounds["dx"].row(r) += n.rstd * (of_g + n.z * (of_g * n.z).mean());
  });
  sum_terms(b.bounds["dgamma"], dy.rows(), [&](Row& sum, Index r) {
    sum += row_of_x(b, r).term_error(b, dy.row(r).abs(), dy.rows());
  });
  b.summed_into("dgamma", dy.rows());
}

// The norm may see the sum as it is stored, or before that rounding.
void fused_budget(Budget& b) {
  note_shared_gain(b);
  b.single_addition("residual");
  for_each_row(b.truth["x"], [&](Index r) {
    const Row sum = b.truth["residual"].row(r);
    const auto update = b.truth["update"];
    Row error = b.bounds["residual"].row(r);
    for (Index c = 0; c < sum.size(); ++c) {
      if (update(r, c) != 0) error(c) += b.storing_error(std::abs(sum(c)) + error(c));
    }
    bound_row(b, r, by_rms(b, sum, error));
  });
}

void unfused(UnfusedCalls& calls) {
  Tensor sum = *calls.given("x");
  if (const auto update = calls.given("update"))
    sum = calls.call({"add", calls.same({"rows", "cols"}), {{"a", sum}, {"b", update}}}).at("y");
  const auto normed = calls.call({"rms_norm",
                                  calls.same({"rows", "cols", "eps", "gamma_offset"}),
                                  {{"x", sum}, {"gamma", calls.given("gamma")}}});
  calls.expect("residual", sum);
  for (const auto& [name, values] : normed) calls.expect(name, values);
}

const Parameter rms_norm_eps = norm_eps("1e-6", 1e-5);
const Parameter gamma_offset =
    real("gamma_offset", "0", "gamma_offset > -inf && gamma_offset < inf", {1, -0.3});
constexpr const char* kRowChain = "24 + cols / 2048";  // as layer_norm's

const Contract& rms_norm = declare({
    .name = "rms_norm",
    .family = "norm",
    .meaning = "y = x * rstd * (gamma + gamma_offset) in each row, with rstd = 1 / sqrt(mean(x^2) "
               "+ eps). Gemma has an offset of 1. With no columns, rstd is unspecified.",
    .dimensions = {{"rows"}, {"cols"}},
    .operands = {in("x", "rows, cols"), in("gamma", "cols").absent_means("1"),
                 out("y", "rows, cols").over({"x"}), out("rstd", "rows").f32().optional()},
    .parameters = {rms_norm_eps, gamma_offset},
    .gained = {"gamma_offset"},
    .independent = {{"rows"}},
    .reference =
        [](auto& v) { reference::rms_norm(v["x"], gain_of(v), v.real("eps"), v["y"], v["rstd"]); },
    .budget = {"rstd within c u rstd, over `cols` terms; y within (c + 2) u |y|. x * rstd may be "
               "stored before gamma scales it.",
               rms_norm_forward_budget},
    .chain = kRowChain,
    .sums = sums({{{"cols"}, {"x"}}}),
    .flops = "4 * rows * cols",
    .workloads = {"rows=16384 cols=4096 gamma rstd", "rows=65536 cols=1023 gamma rstd"},
});

const Contract& rms_norm_backward = declare({
    .name = "rms_norm_backward",
    .forward = &rms_norm,
    .meaning = "With z = x * rstd and g = dy * (gamma + gamma_offset): dx = rstd * (g - z * mean(g "
               "z)) in each row. "
               "dgamma is the column sums of dy z. An absent rstd is recomputed.",
    .operands = {in("x", "rows, cols"), in("gamma", "cols").absent_means("1"),
                 saved("rstd", "rows").f32().optional(), in("dy", "rows, cols"),
                 gradient("dx", "rows, cols"), gradient("dgamma", "cols").f32()},
    .parameters = {rms_norm_eps, accumulate(), gamma_offset},
    .gained = {"gamma_offset"},
    .reference =
        [](auto& v) {
          reference::rms_norm_backward(v["x"], gain_of(v), v["rstd"], v["dy"], v["dx"],
                                       v["dgamma"]);
        },
    .budget = {"The forward's bound on rstd, carried through each formula, plus c u times the "
               "absolute terms of each sum. z, g and dy z may be stored.",
               rms_norm_backward_budget},
    .chain = "320 + cols / 2048 + rows / 128",
    .sums = sums({{{"cols"}, {"x", "dy"}}, {{"rows"}, {"dy"}}}),
    .flops = "9 * rows * cols",
    .workloads = {"rows=16384 cols=4096 gamma rstd dx dgamma"},
});

const Contract& add_rms_norm = declare({
    .name = "add_rms_norm",
    .family = "norm",
    .meaning = "residual = x + update; y and rstd are rms_norm's of residual.",
    .dimensions = {{"rows"}, {"cols"}},
    .operands = {in("x", "rows, cols"), in("update", "rows, cols").absent_means("0"),
                 in("gamma", "cols").absent_means("1"), out("residual", "rows, cols").over({"x"}),
                 out("y", "rows, cols").over({"update"}), out("rstd", "rows").f32().optional()},
    .parameters = {rms_norm_eps, gamma_offset},
    .gained = {"gamma_offset"},
    .independent = {{"rows"}},
    .reference =
        [](auto& v) {
          reference::add_rms_norm(v["x"], v["update"], gain_of(v), v.real("eps"), v["residual"],
                                  v["y"], v["rstd"]);
        },
    .budget =
        {"add's for residual. rms_norm's for y and rstd, plus the effect of rounding residual "
         "to the storage type, which may come before the norm or not.",
         fused_budget},
    .equivalent = Equivalence{"add, then rms_norm.", {"add", "rms_norm"}, unfused},
    .chain = kRowChain,
    .sums = sums({{{"cols"}, {"x", "update"}}}),
    .flops = "5 * rows * cols",
    .workloads = {"rows=16384 cols=4096 update gamma", "rows=1 cols=4096 update gamma"},
});

}  // namespace
}  // namespace kassay::ops
