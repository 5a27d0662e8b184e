// Reference: reference/activation/activation.hpp
// Kernels: cuda/activation/gelu.cu, silu.cu
// Check: kassay check activation
#include "reference/activation/activation.hpp"

#include "contracts/ops/inexact.hpp"

namespace kassay::ops {
namespace {

using reference::Activation;
using reference::for_each_element;

// Absolute, since 1 + tanh and 1 + erf cancel. tanh.approx is good to 2^-11, which is more than the
// two forms differ by; erf has no such instruction, and fast math changes only its exponential.
double gelu_gate_error(const Budget& b, Activation activation) {
  return 8 * b.u + (!b.fast ? 0 : activation == Activation::gelu_tanh ? 0x1p-11 : 0x1p-20);
}

// The gate may be stored before it multiplies x.
double activation_error(const Budget& b, Activation activation, double x) {
  if (activation == Activation::silu) return (Inexact(x, b) * logistic(Inexact(x, b))).error();
  const double of_storing = std::isfinite(x) ? b.step_error(gate_of(activation, x)) : 0;
  return (gelu_gate_error(b, activation) + of_storing) * std::abs(x) + b.tiny;
}

double slope_error(const Budget& b, Activation activation, double x) {
  if (activation == Activation::silu) {
    const Inexact s = logistic(Inexact(x, b));
    return (s * (1 + Inexact(x, b) * (1 - s))).error();
  }
  // 1 − tanh² cancels too. The density's own errors are relative, and x·φ(x) is below 1/4.
  const double inner = reference::GeluArgument<double>::slope(x);
  return gelu_gate_error(b, activation) *
         (activation == Activation::gelu_erf ? 2 : 1 + std::abs(x * inner));
}

// Of a step that the unfused form stores, where it may also overflow.
double with_storing(const Budget& b, double value, double error) {
  const double most = std::abs(value) + error;
  if (b.stores_steps() && most > info(b.storage()).largest) return kInfinity;
  return error + b.step_error(most);
}

template <class Rows>
void bound_gated(const Budget& b, Activation activation, const Rows& gate, const Rows& up,
                 reference::Matrix<double> bounds) {
  const auto bound = [&](double gate, double up) {
    const double value = activated(activation, gate);
    const double error = with_storing(b, value, activation_error(b, activation, gate));
    return (error + 2 * b.u * std::abs(value)) * std::abs(up) + 2 * b.tiny;
  };
  for_each_element(bounds, bound, gate, up);
}

// The unfused form stores dy·up, and then takes the activation's backward.
void bound_gated_backward(Budget& b, Activation activation) {
  const auto bound = [&](double gate, double up, double dy) {
    const double upstream = std::abs(dy * up);
    const double of_upstream = with_storing(b, upstream, 4 * b.u * upstream + b.tiny);
    const double error = slope_error(b, activation, gate);
    // An underflow of any partial product is scaled by the other factors.
    return upstream * error + of_upstream * (std::abs(slope_of(activation, gate)) + error) +
           4 * b.tiny * (1 + std::abs(up) + std::abs(dy));
  };
  for_each_element(b.bounds["dgate"], bound, b.truth["gate"], b.truth["up"], b.truth["dy"]);
  bound_gated(b, activation, b.truth["gate"], b.truth["dy"], b.bounds["dup"]);
}

using Form = Activation (*)(const Scope&);

Activation silu_form(const Scope& /*settings*/) { return Activation::silu; }
Activation gelu_form(const Scope& settings) {
  return as_real(settings.at("erf")) != 0 ? Activation::gelu_erf : Activation::gelu_tanh;
}
Activation other_gelu_form(const Scope& settings) {
  return as_real(settings.at("erf")) != 0 ? Activation::gelu_tanh : Activation::gelu_erf;
}

auto gated_in(Form form) {
  return [=](auto& v) { gated(form(v.scope()), v["gate"], v["up"], v["y"]); };
}
auto gated_backward_in(Form form) {
  return [=](auto& v) {
    gated_backward(form(v.scope()), v["gate"], v["up"], v["dy"], v["dgate"], v["dup"]);
  };
}

constexpr const char* kMatrix = "rows, cols";
constexpr const char* kGatedBudget =
    "The activation's own error times |up|, and 2u |y|. The activation may be stored.";

const Contract& declare_gated(const char* name, const char* meaning, Form form,
                              std::vector<Parameter> parameters,
                              std::optional<Lookalike> lookalike) {
  return declare({
      .name = name,
      .family = "activation",
      .meaning = meaning,
      .dimensions = {{"rows"}, {"cols"}},
      .operands = {in("gate", kMatrix), in("up", kMatrix), out("y", kMatrix).over({"gate", "up"})},
      .parameters = std::move(parameters),
      .independent = {{"rows"}, {"cols"}},
      .reference = gated_in(form),
      .budget = {kGatedBudget,
                 [=](Budget& b) {
                   bound_gated(b, form(b.truth.scope()), b.truth["gate"], b.truth["up"],
                               b.bounds["y"]);
                 }},
      .lookalike = std::move(lookalike),
      .flops = "10 * rows * cols",
      .workloads = {"rows=2048 cols=14336"},
  });
}

const Contract& declare_gated_backward(const Contract& forward, Form form,
                                       std::optional<Lookalike> lookalike) {
  std::vector<Parameter> parameters = forward.parameters;
  parameters.push_back(accumulate());
  return declare({
      .name = forward.name + "_backward",
      .forward = &forward,
      .meaning = "dgate = dy * up * f'(gate) and dup = dy * f(gate), f being the activation.",
      .operands = {in("gate", kMatrix), in("up", kMatrix), in("dy", kMatrix),
                   gradient("dgate", kMatrix).over({"gate"}),
                   gradient("dup", kMatrix).over({"up"})},
      .parameters = std::move(parameters),
      .reference = gated_backward_in(form),
      .budget = {"The errors of f and f', times their factors. f and dy * up may be stored.",
                 [=](Budget& b) { bound_gated_backward(b, form(b.truth.scope())); }},
      .lookalike = std::move(lookalike),
      .flops = "20 * rows * cols",
      .workloads = {"rows=2048 cols=14336"},
  });
}

constexpr const char* kOtherGelu =
    "the other form of GELU: `erf` chooses it, and tanh is the default";

const Contract& swiglu = declare_gated(
    "swiglu", "y = silu(gate) * up, with silu(x) = x * sigmoid(x).", silu_form, {}, {});
const Contract& swiglu_backward = declare_gated_backward(swiglu, silu_form, {});

const Contract& geglu =
    declare_gated("geglu", "y = gelu(gate) * up, or with `erf`, gelu_erf(gate) * up.", gelu_form,
                  {flag("erf")}, Lookalike{kOtherGelu, gated_in(other_gelu_form)});
const Contract& geglu_backward = declare_gated_backward(
    geglu, gelu_form, Lookalike{kOtherGelu, gated_backward_in(other_gelu_form)});

const Contract& silu_and_mul = declare({
    .name = "silu_and_mul",
    .family = "activation",
    .meaning =
        "`swiglu` from one tensor: the left half of x is the gate, and the right half is up.",
    .dimensions = {{"rows"}, {"cols"}},
    .operands = {in("x", "rows, 2 * cols"), out("y", kMatrix)},
    .independent = {{"rows"}},
    .reference = [](auto& v) { reference::silu_and_mul(v["x"], v["y"]); },
    .budget = {kGatedBudget,
               [](Budget& b) {
                 const auto x = b.truth["x"];
                 const Size cols = b.truth.integer("cols");
                 bound_gated(b, Activation::silu, x.leftCols(cols), x.rightCols(cols),
                             b.bounds["y"]);
               }},
    .flops = "5 * rows * cols",
    .workloads = {"rows=2048 cols=14336"},
});

constexpr const char* kTanhForm = "the tanh form of GELU, which is the op `gelu`";

void gelu_erf_budget(Budget& b) {
  const auto bound = [&](double x) {
    return x == -kInfinity ? kInfinity : activation_error(b, Activation::gelu_erf, x);
  };
  for_each_element(b.bounds["y"], bound, b.truth["x"]);
}

void gelu_erf_backward_budget(Budget& b) {
  const auto bound = [&](double x, double dy) {
    return std::isinf(x) ? kInfinity
                         : slope_error(b, Activation::gelu_erf, x) * std::abs(dy) + 4 * b.tiny;
  };
  for_each_element(b.bounds["dx"], bound, b.truth["x"], b.truth["dy"]);
}

const Contract& gelu_erf = declare({
    .name = "gelu_erf",
    .family = "activation",
    .meaning = "y = x/2 * (1 + erf(x / sqrt(2))), the exact GELU. At -inf it is unspecified.",
    .dimensions = {{"rows"}, {"cols"}},
    .operands = {in("x", kMatrix).any_value(), out("y", kMatrix).over({"x"})},
    .independent = {{"rows"}, {"cols"}},
    .reference = [](auto& v) { activate(Activation::gelu_erf, v["x"], v["y"]); },
    .budget = {"8u |x|. Fast math adds 2^-20 |x|. The gate y / x may be stored.", gelu_erf_budget},
    .lookalike = {{kTanhForm, [](auto& v) { activate(Activation::gelu_tanh, v["x"], v["y"]); }}},
    .flops = "9 * rows * cols",
    .workloads = {"rows=65536 cols=1024"},
});

const Contract& gelu_erf_backward = declare({
    .name = "gelu_erf_backward",
    .forward = &gelu_erf,
    .meaning = "dx = dy * gelu_erf'(x). At an infinite x it is unspecified.",
    .operands = {in("x", kMatrix).any_value(), in("dy", kMatrix),
                 gradient("dx", kMatrix).over({"x", "dy"})},
    .parameters = {accumulate()},
    .reference = [](auto& v) { activate_backward(Activation::gelu_erf, v["x"], v["dy"], v["dx"]); },
    .budget = {"16u |dy|. Fast math adds 2^-19 |dy|.", gelu_erf_backward_budget},
    .lookalike = {{kTanhForm,
                   [](auto& v) {
                     activate_backward(Activation::gelu_tanh, v["x"], v["dy"], v["dx"]);
                   }}},
    .flops = "18 * rows * cols",
    .workloads = {"rows=65536 cols=1024 dx"},
});

}  // namespace
}  // namespace kassay::ops
