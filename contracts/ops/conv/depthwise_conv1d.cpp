// Reference: reference/conv/depthwise_conv1d.hpp
// Kernel: cuda/conv/depthwise_conv1d.cu
// Check: kassay check depthwise_conv1d depthwise_conv1d_backward
#include "reference/conv/depthwise_conv1d.hpp"

#include "contracts/contract/vocabulary.hpp"

namespace kassay::ops {
namespace {

template <class Real>
reference::Taps taps_of(const Values<Real>& v) {
  return {v.integer("rows"), v.integer("seg"), v.integer("taps"), v.integer("causal") != 0};
}

// The sum may be stored before the bias is added.
void forward_budget(Budget& b) {
  const auto bias = b.truth["bias"];
  const bool has_bias = (bias != 0).any();
  b.sum_of_products("y", b.truth.integer("taps") + (has_bias ? 1 : 0));
  if (!has_bias || !b.stores_steps()) return;
  auto bounds = b.bounds["y"];
  reference::for_each_row(bounds, [&](Size r) {
    const reference::Array<double> sum = (b.truth["y"].row(r) - bias).abs() + bounds.row(r);
    bounds.row(r) += sum.unaryExpr([&](double size) { return b.step_error(size); });
  });
}

// Tens of taps, over several tiles of rows and of channels.
const std::vector<std::string> long_stencils{
    "rows=4200 channels=264 taps=7 seg=1400",        "rows=700 channels=136 taps=31 seg=300",
    "rows=520 channels=67 taps=17 seg=520 causal=1", "rows=200 channels=163 taps=17 seg=200",
    "rows=3100 channels=3 taps=7 seg=1400",          "rows=3100 channels=5 taps=31 seg=300",
    "rows=330 channels=64 taps=65 seg=150"};

const Contract& depthwise_conv1d = declare({
    .name = "depthwise_conv1d",
    .family = "conv",
    .meaning =
        "y[r, c] = bias[c] + the sum over taps j of x[r + j - pad, c] * w[j, c]. pad is (taps - 1) "
        "/ 2 rounded down, or taps - 1 when `causal`. Rows outside r's segment count as zero.",
    .dimensions = {{"rows"}, {"channels"}, {.name = "taps", .least = 1, .tried_up_to = 65}},
    .operands = {in("x", "rows, channels"), in("w", "taps, channels"), out("y", "rows, channels"),
                 in("bias", "channels").absent_means("0")},
    .parameters = {segments_of("rows"), flag("causal")},
    .gained = {"causal", "bias"},
    .independent = {{"rows", "seg"}, {"channels"}},
    .reference =
        [](auto& v) { reference::depthwise_conv1d(v["x"], v["w"], v["bias"], taps_of(v), v["y"]); },
    .budget = {"c u sum |x w|, over `taps` terms. Exact on small integers. The sum may be stored "
               "before the bias is added.",
               forward_budget},
    .flops = "2 * rows * channels * taps",
    .workloads = {"rows=131072 channels=512 taps=7 seg=2048",
                  "rows=131072 channels=511 taps=7 seg=2048"},
    .required_cases = long_stencils,
});

const Contract& depthwise_conv1d_backward = declare({
    .name = "depthwise_conv1d_backward",
    .forward = &depthwise_conv1d,
    .meaning =
        "dx[r, c] = the sum over j of dy[r - j + pad, c] * w[j, c], and dw[j, c] = the sum over "
        "r of dy[r, c] * x[r + j - pad, c], both within segments. dbias is the column sums of dy.",
    .operands = {in("x", "rows, channels").needed_for("dw"),
                 in("w", "taps, channels").needed_for("dx"), in("dy", "rows, channels"),
                 gradient("dx", "rows, channels"), gradient("dw", "taps, channels").f32(),
                 gradient("dbias", "channels").f32()},
    .parameters = {segments_of("rows"), accumulate(), flag("causal")},
    .gained = {"causal", "dbias"},
    .reference =
        [](auto& v) {
          reference::depthwise_conv1d_backward(v["x"], v["w"], v["dy"], taps_of(v), v["dx"],
                                               v["dw"], v["dbias"]);
        },
    .budget = {"c u times the absolute terms: `taps` of them for dx, `rows` for dw and dbias. "
               "Exact on small "
               "integers.",
               [](Budget& b) {
                 b.sum_of_products("dx", b.truth.integer("taps"));
                 b.sum_of_products("dw", b.truth.integer("rows"));
                 b.sum_of_products("dbias", b.truth.integer("rows"));
               }},
    .chain = "max(taps, 144 + rows / 4096)",
    .sums = sums({{{"rows"}, {"dy"}}}),
    .flops = "4 * rows * channels * taps",
    .workloads = {"rows=131072 channels=512 taps=7 seg=2048 dw",
                  "rows=131072 channels=512 taps=7 seg=2048 dx dw"},
    .required_cases = long_stencils,
});

}  // namespace
}  // namespace kassay::ops
