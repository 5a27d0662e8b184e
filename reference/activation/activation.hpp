// Contract: contracts/ops/activation/activation.cpp
// Kernels: cuda/activation/gelu.cu, silu.cu
// Check: kassay check activation
#pragma once

#include <numbers>

#include "reference/elementary.hpp"
#include "reference/elementwise/gelu.hpp"

namespace kassay::reference {

// Each is x times a gate: a sigmoid, GELU's tanh form, or the normal distribution function.
enum class Activation { silu, gelu_tanh, gelu_erf };

template <class Real>
Real gate_of(Activation activation, Real x) {
  if (activation == Activation::silu) return logistic(x);
  if (activation == Activation::gelu_tanh) return logistic(2 * GeluArgument<Real>::value(x));
  return std::erfc(-x / std::numbers::sqrt2_v<Real>) / 2;
}

template <class Real>
Real activated(Activation activation, Real x) {
  return x * gate_of(activation, x);
}

template <class Real>
Real slope_of(Activation activation, Real x) {
  const Real gate = gate_of(activation, x);
  if (activation == Activation::gelu_erf)
    return gate + x * std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi_v<Real>);
  const Real inner = activation == Activation::silu ? 1 : 2 * GeluArgument<Real>::slope(x);
  return gate + x * gate * (1 - gate) * inner;
}

template <class Real>
void activate(Activation activation, Matrix<Real> x, Matrix<Real> y) {
  for_each_element(y, [=](Real x) { return activated(activation, x); }, x);
}

template <class Real>
void activate_backward(Activation activation, Matrix<Real> x, Matrix<Real> dy, Matrix<Real> dx) {
  for_each_element(dx, [=](Real x, Real dy) { return dy * slope_of(activation, x); }, x, dy);
}

template <class Real, class Rows>
void gated(Activation activation, const Rows& gate, const Rows& up, Matrix<Real> y) {
  for_each_element(
      y, [=](Real gate, Real up) { return activated(activation, gate) * up; }, gate, up);
}

template <class Real>
void gated_backward(Activation activation, Matrix<Real> gate, Matrix<Real> up, Matrix<Real> dy,
                    Matrix<Real> dgate, Matrix<Real> dup) {
  for_each_element(
      dgate, [=](Real gate, Real up, Real dy) { return dy * up * slope_of(activation, gate); },
      gate, up, dy);
  gated(activation, gate, dy, dup);
}

template <class Real>
void silu_and_mul(Matrix<Real> x, Matrix<Real> y) {
  gated(Activation::silu, x.leftCols(y.cols()), x.rightCols(y.cols()), y);
}

}  // namespace kassay::reference
