// Code of this process: someone's function, or the reference in f32, which is an honest
// implementation that every budget must accept.
#include "compare/candidate/launcher.hpp"
#include "compare/candidate/transfer.hpp"
#include "compare/case/evaluate.hpp"

namespace kassay {
namespace {

template <class Real>
void run(const Invocation& invocation) {
  Case given{*invocation.spec};
  for (const Operand* operand : given.present()) {
    if (given.has_values(*operand))
      given.tensors[operand->name] = read_tensor(invocation.operands.at(operand->name));
  }
  const Values<Real> results = evaluate<Real>(*given.contract, given);
  for (const Operand* operand : given.present()) {
    if (!operand->is_output()) continue;
    const Placement& placement = invocation.operands.at(operand->name);
    const TensorOf<Real>& result = results.tensor(operand->name);
    const Tensor* old = old_values(given, *operand);
    Tensor rounded(result.shape);
    for_each_index(rounded.size(), [&](Size index) {
      const Real value = result.values[index];
      rounded.values[index] = round_to(
          placement.type, old != nullptr ? static_cast<Real>(old->values[index]) + value : value);
    });
    write_tensor(rounded, placement);
  }
}

std::string run_baseline(const Invocation& invocation, void* /*stream*/) {
  with_baseline_type(*invocation.spec->contract, [&]<class Real>() { run<Real>(invocation); });
  return {};
}

class HostLauncher final : public Launcher {
 public:
  explicit HostLauncher(HostFunction function) : function_(std::move(function)) {}

  [[nodiscard]] std::size_t workspace_bytes(const Invocation& /*invocation*/) const override {
    return 0;
  }

  [[nodiscard]] Enqueue bind(const Invocation& invocation) const override {
    return [this, invocation](void* stream) { return function_(invocation, stream); };
  }

 private:
  HostFunction function_;
};

}  // namespace

std::unique_ptr<Launcher> make_host_launcher(const Candidate& candidate) {
  return std::make_unique<HostLauncher>(
      candidate.is_function() ? std::get<BoundCode>(candidate.code).function : run_baseline);
}

}  // namespace kassay
