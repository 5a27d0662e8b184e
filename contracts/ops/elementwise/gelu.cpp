// Reference: reference/elementwise/gelu.hpp
// Kernel: cuda/elementwise/gelu.cu
// Check: kassay check gelu gelu_backward
#include "reference/elementwise/gelu.hpp"

#include <numbers>

#include "contracts/contract/vocabulary.hpp"

namespace kassay::ops {
namespace {

// The absolute error of tanh and the arithmetic around it. tanh.approx is good to 2^-11.
double tanh_error(const Budget& b) { return 8 * b.u + (b.fast ? 0x1p-11 : 0); }

void forward_budget(Budget& b) {
  // The gate y / x may be stored before it multiplies x.
  const auto bound = [&](double x, double y) {
    const double of_gate = x != 0 && std::isfinite(x) ? b.step_error(y / x) : 0;
    return (tanh_error(b) + of_gate) * std::abs(x) + b.tiny;
  };
  for_each_element(b.bounds["y"], bound, b.truth["x"], b.truth["y"]);
}

void backward_budget(Budget& b) {
  const auto bound = [&](double x, double dy) {
    const double amplification = 1 + std::abs(x * reference::GeluArgument<double>::slope(x));
    return (tanh_error(b) * std::abs(dy) + 4 * b.tiny) * amplification;
  };
  for_each_element(b.bounds["dx"], bound, b.truth["x"], b.truth["dy"]);
}

constexpr const char* kExactForm =
    "the erf form of GELU, and this op is the tanh form: see `gelu_erf`";

double normal_cdf(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }

void exact_forward(Values<double>& v) {
  for_each_element(v["y"], [](double x) { return x * normal_cdf(x); }, v["x"]);
}

void exact_backward(Values<double>& v) {
  const auto gradient = [](double x, double dy) {
    return dy * (normal_cdf(x) + x * std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi));
  };
  for_each_element(v["dx"], gradient, v["x"], v["dy"]);
}

const Contract& gelu = declare({
    .name = "gelu",
    .family = "elementwise",
    .meaning = "y = x/2 * (1 + tanh(w)), with w = sqrt(2/pi) * (x + 0.044715 x^3). At -inf it is "
               "unspecified.",
    .dimensions = {{"rows"}, {"cols"}},
    .operands = {in("x", "rows, cols").any_value(), out("y", "rows, cols").over({"x"})},
    .independent = {{"rows"}, {"cols"}},
    .reference = [](auto& v) { reference::gelu(v["x"], v["y"]); },
    .budget =
        {"8u |x|. Fast math adds 2^-11 |x| for an approximate tanh. The gate y / x may be stored.",
         forward_budget},
    .lookalike = {{kExactForm, exact_forward}},
    .flops = "9 * rows * cols",
    .workloads = {"rows=65536 cols=1024", "rows=65536 cols=1023 offset=1"},
});

const Contract& gelu_backward = declare({
    .name = "gelu_backward",
    .forward = &gelu,
    .meaning = "dx = dy * gelu'(x). At an infinite x it is unspecified.",
    .operands = {in("x", "rows, cols").any_value(), in("dy", "rows, cols"),
                 gradient("dx", "rows, cols").over({"x", "dy"})},
    .parameters = {accumulate()},
    .reference = [](auto& v) { reference::gelu_backward(v["x"], v["dy"], v["dx"]); },
    .budget = {"8u |dy| (1 + |x w'|). Fast math puts 8u + 2^-11 in place of 8u.", backward_budget},
    .lookalike = {{kExactForm, exact_backward}},
    .flops = "18 * rows * cols",
    .workloads = {"rows=65536 cols=1024 dx"},
});

}  // namespace
}  // namespace kassay::ops
