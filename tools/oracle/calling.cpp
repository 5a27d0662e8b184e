// An op's reference and kernel, called on someone's arrays.
#include "compare/candidate/launcher.hpp"
#include "compare/case/evaluate.hpp"
#include "compare/case/infer.hpp"
#include "compare/device/cuda_device.hpp"
#include "compare/values/assemble.hpp"
#include "contracts/types/error.hpp"
#include "tools/oracle/bridge.hpp"
#include "tools/oracle/library.hpp"
#include "tools/runner/own_ops.hpp"
#include "tools/runner/selection.hpp"

namespace kassay {
namespace {

using bridge::Named;
using bridge::View;

// The other optional outputs are absent; with no list, only those that have nothing to add to.
CaseSpec spec_for(const std::string& op, const Named<View>& given, const bridge::Settings& settings,
                  const std::optional<std::vector<std::string>>& outputs) {
  const Contract& contract = find_contract(op);
  Candidate candidate = cpu_candidate(contract);
  Scope known;
  for (const auto& [name, text] : settings) known[name] = parse_setting(contract, name, text);
  const bool accumulates = known.contains("accumulate") && as_real(known.at("accumulate")) != 0;
  for (const Operand& operand : contract.operands) {
    if (operand.is_input() || !operand.optional) continue;
    const bool wanted =
        given.contains(operand.name) || (outputs ? contains(*outputs, operand.name) : !accumulates);
    const Parameter* flag = contract.presence_flag(operand.name);
    if (flag == nullptr) candidate.presence[operand.name] = wanted;
    if (flag != nullptr && wanted) known[flag->name] = Size{1};
  }
  ByName<Shape> shapes;
  ByName<DType> types;
  for (const auto& [name, view] : given) {
    shapes[name] = view.shape.empty() ? Shape{1} : view.shape;
    types[name] = parse_dtype(view.dtype);
  }
  return assemble_spec(candidate, storage_type_of(contract, types), shapes, types, known);
}

Named<oracle::Array> evaluate_on(const std::string& op, const Named<oracle::Array>& inputs,
                                 const bridge::Settings& settings) {
  Named<View> given;
  for (const auto& [name, array] : inputs) given[name] = {0, "f64", array.shape};
  Case subject{spec_for(op, given, settings, std::nullopt)};
  for (const Operand& operand : subject.contract->case_operands) {
    if (!subject.has_values(operand)) continue;
    const std::vector<double>& values = inputs.at(operand.name).values;
    Tensor& tensor = subject.tensors[operand.name] = Tensor(subject.shape(operand.name));
    if (values.size() != tensor.values.size())
      throw InputError(operand.name + " has not as many values as its shape");
    const auto extra = subject.contract->extra_index(operand, subject.settings);
    const auto is_whole = [&](double value) {
      return value == operand.least_integer() || value == extra ||
             round_to(DType::u32, value) == value;
    };
    if (operand.holds_integers() && !std::ranges::all_of(values, is_whole))
      throw InputError(operand.name + " must hold whole numbers from " +
                       to_string(operand.least_integer()) + " to 2^32 - 1");
    std::ranges::copy(values, tensor.values.begin());
  }
  Values<double> values = gather<double>(*subject.contract, subject);
  values.keep_parameters_exact();
  subject.contract->reference(values);
  Named<oracle::Array> outputs;
  for (const Operand* operand : subject.present()) {
    if (!operand->is_output()) continue;
    Tensor& result = values.tensor(operand->name);
    if (const Tensor* old = old_values(subject, *operand))
      std::ranges::transform(result.values, old->values, result.values.begin(), std::plus());
    outputs[operand->name] = {result.shape, {result.values.begin(), result.values.end()}};
  }
  return outputs;
}

}  // namespace

Named<oracle::Array> oracle::reference(const std::string& op, const Named<Array>& inputs,
                                       const Named<std::string>& settings) {
  return refusing([&] { return evaluate_on(op, inputs, settings); });
}

Named<bridge::TypeInfo> bridge::types() {
  Named<TypeInfo> all;
  for (const DTypeInfo& row : kDTypes)
    all[std::string(row.name)] = {std::string(row.names.arrays), std::string(row.names.safetensors),
                                  row.bytes};
  return all;
}

std::vector<std::string> bridge::op_names() {
  std::vector<std::string> names;
  for (const Contract* contract : catalogue()) names.push_back(contract->name);
  return names;
}

bridge::OpInfo bridge::op_info(const std::string& op) {
  const Contract& contract = *refusing([&] { return &find_contract(op); });
  OpInfo info{contract.meaning, {}, names_of(contract.dimensions)};
  for (const Operand& operand : contract.operands)
    info.operands.push_back(
        {operand.name, operand.is_input(), operand.is_output(), operand.optional,
         operand.holds_integers(),
         std::ranges::min(operand.shapes, {}, &std::vector<Expression>::size).size()});
  for (const Parameter& parameter : contract.parameters) info.settings.push_back(parameter.name);
  for (const DType dtype : contract.dtypes) info.dtypes.push_back(name_of(dtype));
  return info;
}

void bridge::declare(const oracle::Op& op, const Inferred& inferred) {
  refusing([&] { declare_own(op, inferred); });
}

std::vector<std::string> bridge::names_in(const std::string& expressions) {
  std::vector<std::string> names;
  for (const Expression& one : refusing([&] { return Expression::list(expressions); }))
    std::ranges::copy(one.names(), std::back_inserter(names));
  return names;
}

bridge::Sizes bridge::evaluate(const std::string& expressions,
                               const Named<std::int64_t>& settings) {
  return refusing([&] {
    const Scope scope(settings.begin(), settings.end());
    Sizes values;
    for (const Expression& one : Expression::list(expressions))
      values.push_back(one.integer(scope));
    return values;
  });
}

Named<View> bridge::plan(const std::string& op, const Named<View>& given, const Settings& settings,
                         const std::vector<std::string>& outputs) {
  const CaseSpec spec = refusing([&] { return spec_for(op, given, settings, outputs); });
  Named<View> views;
  for (const auto& [name, slot] : spec.slots)
    views[name] = {0, name_of(slot.type), spec.shape(name), spec.strides(name)};
  return views;
}

std::size_t bridge::launch(const std::string& op, const Named<View>& operands,
                           const Settings& settings, std::optional<View> workspace,
                           std::uintptr_t stream) {
  return refusing([&] {
    static const std::filesystem::path library = own_kernels(installation());
    // Never destroyed, since the CUDA runtime may have gone by then.
    static CudaDevice& device = *CudaDevice::gpu().release();
    const CaseSpec spec = spec_for(op, operands, settings, std::vector<std::string>());
    Invocation invocation{&spec};
    for (const auto& [name, view] : operands)
      invocation.operands[name] = {std::bit_cast<std::byte*>(view.address), parse_dtype(view.dtype),
                                   view.shape, view.strides};
    const auto launcher = make_native_launcher(device, *spec.contract, {library});
    invocation.workspace_bytes = launcher->workspace_bytes(invocation);
    if (!workspace) return invocation.workspace_bytes;
    invocation.workspace = std::bit_cast<std::byte*>(workspace->address);
    if (const std::string error = launcher->bind(invocation)(std::bit_cast<void*>(stream));
        !error.empty())
      throw InputError(op + " " + error);
    return invocation.workspace_bytes;
  });
}

}  // namespace kassay
