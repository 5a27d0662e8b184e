#include "compare/case/evaluate.hpp"

namespace kassay {

template <class Real>
Values<Real> gather(const Contract& contract, const Case& subject) {
  Scope scope = subject.settings;
  scope["dtype"] = static_cast<Size>(subject.dtype);
  Values<Real> values(std::move(scope));
  const auto take = [&](const std::string& name, const Tensor& given) {
    if constexpr (std::is_same_v<Real, double>) {
      // Only the contract's editing functions write to inputs, and they are given a copy.
      values.borrow(name, const_cast<Tensor&>(given));
    } else {
      TensorOf<Real> narrowed(given.shape);
      for_each_index(given.size(), [&](Size index) {
        narrowed.values[index] = static_cast<Real>(given.values[index]);
      });
      values.own(name, std::move(narrowed));
    }
  };
  std::optional<Values<Real>> forward;
  for (const Operand& operand : contract.operands) {
    const std::string& name = operand.name;
    const Shape shape = operand.shape(subject.settings);
    if (operand.role == Operand::Role::updated) {
      if (subject.tensors.contains(name)) {
        take(old_name(name), subject.tensors.at(name));
      } else {
        values.own(old_name(name), TensorOf<Real>(shape, 0));
      }
      values.own(name, values.tensor(old_name(name)));
    } else if (operand.is_output()) {
      values.own(name, TensorOf<Real>(shape));
    } else if (subject.tensors.contains(name)) {
      take(name, subject.tensors.at(name));
    } else if (operand.role == Operand::Role::saved) {
      if (!forward) forward.emplace(evaluate<Real>(*contract.forward, subject));
      values.own(name, std::move(forward->tensor(name)));
    } else {
      const double filler = as_real(operand.when_absent.value().evaluate(subject.settings));
      values.own(name, TensorOf<Real>(shape, static_cast<Real>(filler)));
    }
  }
  return values;
}

template <class Real>
Values<Real> evaluate(const Contract& contract, const Case& subject) {
  Values<Real> values = gather<Real>(contract, subject);
  contract.reference(values);
  return values;
}

template Values<float> gather(const Contract&, const Case&);
template Values<double> gather(const Contract&, const Case&);
template Values<float> evaluate(const Contract&, const Case&);
template Values<double> evaluate(const Contract&, const Case&);

const Tensor* old_values(const Case& subject, const Operand& output) {
  if (!subject.accumulates()) return nullptr;
  const std::string& over = subject.slots.at(output.name).over;
  return &subject.tensors.at(over.empty() ? output.name : over);
}

}  // namespace kassay
