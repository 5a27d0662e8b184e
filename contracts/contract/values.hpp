// The tensors and numbers of one case, by name, as a reference sees them.
#pragma once

#include <limits>
#include <string_view>

#include "contracts/types/expression.hpp"
#include "contracts/types/tensor.hpp"

namespace kassay {

namespace reference {
template <class Real>
struct Matrix;
}

// Under which Values holds what an updated operand was before the call.
inline std::string old_name(const std::string& operand) { return "old " + operand; }

template <class Real>
class Values {
 public:
  explicit Values(Scope scope) : scope_(std::move(scope)) {}
  Values(Values&&) noexcept = default;
  Values(const Values&) = delete;

  // Every operand is there, even an absent one: the harness stands in for those.
  reference::Matrix<Real> operator[](const std::string& name) const {
    TensorOf<Real>& found = tensor(name);
    return {found.values.data(), row_count(found.shape), found.shape.back()};
  }
  // What an updated operand held before the call. Under its own name it starts as a copy of that.
  [[nodiscard]] reference::Matrix<Real> old(const std::string& name) const {
    return (*this)[old_name(name)];
  }

  // A dimension, or a parameter that is a whole number.
  [[nodiscard]] Size integer(const std::string& name) const {
    return std::get<Size>(scope_.at(name));
  }
  // A real parameter, as the f32 that a kernel computes with.
  [[nodiscard]] Real real(const std::string& name) const {
    const double value = as_real(scope_.at(name));
    return static_cast<Real>(is_exact_ ? value : static_cast<float>(value));
  }
  void keep_parameters_exact() { is_exact_ = true; }
  // Whether inputs may be arranged to be that large. In f16 arithmetic, products soon overflow.
  [[nodiscard]] bool may_reach(double magnitude) const { return magnitude <= largest_input_; }
  void limit_inputs(double largest) { largest_input_ = largest; }

  [[nodiscard]] const Scope& scope() const { return scope_; }
  [[nodiscard]] TensorOf<Real>& tensor(const std::string& name) const { return *tensors_.at(name); }
  // Of an input in f64: the case has it, so an edit to it counts.
  [[nodiscard]] bool is_given(const std::string& name) const { return !owned_.contains(name); }
  void own(const std::string& name, TensorOf<Real> tensor) {
    tensors_[name] = &(owned_[name] = std::move(tensor));
  }
  // The tensor must outlive this.
  void borrow(const std::string& name, TensorOf<Real>& tensor) { tensors_[name] = &tensor; }

 private:
  Scope scope_;
  bool is_exact_ = false;
  double largest_input_ = std::numeric_limits<double>::infinity();
  ByName<TensorOf<Real>*> tensors_;
  ByName<TensorOf<Real>> owned_;
};

}  // namespace kassay
