// A function of the calling program as a candidate.
#include "bench/workload.hpp"
#include "compare/candidate/binding.hpp"
#include "compare/candidate/transfer.hpp"
#include "compare/device/cuda_device.hpp"
#include "compare/device/watchdog.hpp"
#include "compare/values/values.hpp"
#include "fuzz/generate/compact_suite.hpp"
#include "tools/oracle/bridge.hpp"
#include "tools/oracle/library.hpp"

namespace kassay {
namespace {

bridge::Named<bridge::Setting> settings_of(const CaseSpec& spec) {
  bridge::Named<bridge::Setting> settings;
  for (const auto& [name, value] : spec.settings) {
    const Parameter* parameter = find_named(spec.contract->case_parameters, name);
    switch (parameter != nullptr ? parameter->kind : Parameter::Kind::integer) {
      case Parameter::Kind::real:
        settings[name] = double{static_cast<float>(as_real(value))};
        break;
      case Parameter::Kind::flag: settings[name] = spec.integer(name) != 0; break;
      case Parameter::Kind::choice:
        settings[name] = parameter->choices.at(spec.integer(name));
        break;
      default: settings[name] = spec.integer(name);
    }
  }
  return settings;
}

bridge::FunctionCall call_of(const CaseSpec& spec) {
  bridge::FunctionCall call{{}, settings_of(spec), name_of(spec.dtype), spec.seed % (2 * kTurns)};
  for (const Operand* operand : spec.present()) {
    const std::string& name = operand->name;
    const Slot& slot = spec.slots.at(name);
    call.operands[name] = {0, name_of(slot.type), spec.shape(name), spec.strides(name),
                           slot.transposed};
  }
  return call;
}

std::string call(const bridge::Function& function, const Invocation& invocation, void* stream) {
  bridge::FunctionCall given = call_of(*invocation.spec);
  given.stream = reinterpret_cast<std::uintptr_t>(stream);
  std::erase_if(given.operands,
                [&](const auto& entry) { return !invocation.operands.contains(entry.first); });
  for (auto& [name, view] : given.operands)
    view.address = reinterpret_cast<std::uintptr_t>(invocation.operands.at(name).data);
  const auto [kind, message, source] = function(given, [&](const std::string& output,
                                                           std::span<const double> values) {
    const Placement& place = invocation.operands.at(output);
    Tensor rounded(place.shape);
    if (values.size() != rounded.values.size())
      throw std::invalid_argument(output + " has the wrong size");
    std::ranges::transform(values, rounded.values.begin(), std::bind_front(round_to, place.type));
    write_tensor(rounded, place);
  });
  using Kind = bridge::Complaint::Kind;
  if (kind == Kind::status) return message;
  CudaDevice::report({kind == Kind::stream      ? emulator::Fault::wrong_stream
                      : kind == Kind::unwritten ? emulator::Fault::unwritten_value
                                                : emulator::Fault::unsupported,
                      message, source});
  return {};
}

bridge::Sample sample_of(const Case& subject) {
  bridge::Sample sample{call_of(subject)};
  for (const auto& [name, tensor] : subject.tensors)
    sample.values[name].assign(tensor.values.begin(), tensor.values.end());
  return sample;
}

}  // namespace

bridge::BoundFunction bridge::bind(const KeyValue::Table& keys, const FunctionTraits& traits,
                                   const Function& function) {
  Candidate candidate = refusing(
      [&] { return bind_function(keys, std::bind_front(call, function), traits.is_on_device); });
  candidate.transposed.insert(traits.transposed.begin(), traits.transposed.end());
  ByName<Axes>& told = candidate.told_strides;
  for (const auto& [name, axes] : traits.padded) {
    for (const std::int64_t axis : axes) told[name] |= axis < 0 ? Candidate::kRows : axis_bit(axis);
  }
  candidate.settle_strides();
  candidate.out_of_scope = traits.scope;
  candidate.is_emulated_function = traits.is_emulated;
  return {std::make_shared<const Candidate>(std::move(candidate))};
}

std::optional<bridge::Sample> bridge::survey_sample(const BoundFunction& function,
                                                    const std::string& dtype, std::size_t index) {
  const OneThread one_thread;
  return refusing([&]() -> std::optional<Sample> {
    const std::vector<CaseSpec> specs = survey_cases(*function.candidate, parse_dtype(dtype));
    if (index >= specs.size()) return std::nullopt;
    return sample_of(draw_values(specs[index], *function.candidate));
  });
}

std::optional<bridge::Sample> bridge::workload_sample(const BoundFunction& function,
                                                      const std::string& dtype,
                                                      const std::string& workload) {
  const OneThread one_thread;
  return refusing([&]() -> std::optional<Sample> {
    const Candidate& candidate = *function.candidate;
    const CaseSpec spec = workload_spec(workload, candidate, parse_dtype(dtype), 0);
    if (candidate.unsupported_reason(spec)) return std::nullopt;
    return sample_of(workload_case(spec, candidate));
  });
}

void bridge::pause_clock(bool begins) { Watchdog::pause(begins); }

}  // namespace kassay
