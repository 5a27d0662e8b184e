// kassay._core: the bridge, for the package's own use.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <sys/prctl.h>

#include <algorithm>
#include <csignal>

#include "tools/oracle/bridge.hpp"

namespace {

namespace nb = nanobind;
namespace bridge = kassay::bridge;
namespace oracle = kassay::oracle;
using kassay::Plan;

using Doubles = nb::ndarray<const double, nb::c_contig, nb::device::cpu>;
using Names = std::vector<std::string>;

nb::object copy_of(const double* values, const bridge::Sizes& shape) {
  const std::vector<std::size_t> sizes(shape.begin(), shape.end());
  // NumPy takes no null pointer, which an empty tensor may have.
  static constexpr double kNothing = 0;
  const nb::ndarray<nb::numpy, const double> view(values != nullptr ? values : &kNothing,
                                                  sizes.size(), sizes.data());
  return nb::cast(view, nb::rv_policy::reference).attr("copy")();
}

template <class Bits>
nb::object bits_of(const nb::ndarray<nb::ro>& array) {
  const int device = array.device_type();
  if (device != nb::device::cpu::value && device != nb::device::cuda_host::value &&
      device != nb::device::cuda_managed::value)
    throw nb::value_error("a DLPack array is in memory that the host cannot read");
  const std::vector<std::size_t> sizes(array.shape_ptr(), array.shape_ptr() + array.ndim());
  static constexpr Bits kNothing = 0;
  const nb::ndarray<nb::numpy, const Bits> view(array.size() > 0 ? array.data() : &kNothing,
                                                sizes.size(), sizes.data(), {}, array.stride_ptr());
  return nb::cast(view, nb::rv_policy::reference).attr("copy")();
}

// For a DLPack array of a type that NumPy refuses: that type, and a copy as unsigned integers.
nb::object narrow_bits(nb::handle object) {
  using Code = nb::dlpack::dtype_code;
  nb::ndarray<nb::ro> array;
  const auto is = [&](Code code, std::uint8_t bits) {
    return array.dtype() == nb::dlpack::dtype{static_cast<std::uint8_t>(code), bits, 1};
  };
  if (!nb::try_cast(object, array, false)) return nb::none();
  if (is(Code::Bfloat, 16)) return nb::make_tuple("bf16", bits_of<std::uint16_t>(array));
  if (is(Code::Float8_E4M3FN, 8)) return nb::make_tuple("e4m3", bits_of<std::uint8_t>(array));
  if (is(Code::Float8_E5M2, 8)) return nb::make_tuple("e5m2", bits_of<std::uint8_t>(array));
  return nb::none();
}

// Operands by name, settings by name, and the storage type.
nb::tuple case_of(const oracle::Call& call) {
  nb::dict operands;
  for (const auto& [name, tensor] : call.tensors())
    operands[name.c_str()] = copy_of(tensor.data, tensor.shape);
  return nb::make_tuple(operands, call.settings(), call.dtype());
}

void store_all(nb::handle arrays, const oracle::Call& results) {
  for (const auto& [name, values] : nb::cast<bridge::Named<Doubles>>(arrays))
    std::copy_n(values.data(), std::min<std::int64_t>(values.size(), results[name].size()),
                results[name].data);
}

// `ask(question, arguments...)` answers each of the op's `questions`; _declaring.py has them. It is
// never released, since the catalogue outlives the interpreter.
void declare(oracle::Op op, kassay::Inferred inferred, nb::handle ask, const Names& questions) {
  ask.inc_ref();
  const auto has = [&](const char* name) { return std::ranges::count(questions, name) > 0; };
  const auto evaluation = [ask](const char* name) {
    return [ask, name](const oracle::Call& call) { store_all(ask(name, case_of(call)), call); };
  };
  const auto traced = [ask](const char* name) {
    return [ask, name](const oracle::Call& truth, const oracle::Call& bounds,
                       const kassay::Arithmetic& how) -> kassay::OutputTest {
      const nb::object reply =
          ask(name, case_of(truth),
              nb::make_tuple(how.u, how.fast, how.stores_steps, how.on_tensor_cores,
                             how.light_tailed, how.thorough, how.chain));
      store_all(reply[0], bounds);
      const nb::object test = reply[1];
      if (test.is_none()) return {};
      return
          [test](const oracle::Call& got) { return nb::cast<std::string>(test(case_of(got)[0])); };
    };
  };
  op.forward = evaluation("forward");
  if (has("backward")) op.backward = evaluation("backward");
  if (has("budget")) {
    op.budget = [ask](const oracle::Call& truth, const oracle::Call& bounds, double u) {
      store_all(ask("budget", case_of(truth), u), bounds);
    };
  }
  if (has("valid")) {
    op.valid = [ask](const oracle::Call& truth, const oracle::Call& got) {
      return nb::cast<std::string>(ask("valid", case_of(truth), case_of(got)[0]));
    };
  }
  if (has("defined_at")) {
    inferred.defined_at = [ask](const bridge::Named<double>& settings) {
      return nb::cast<bool>(ask("defined_at", settings));
    };
  }
  if (has("traced_budget")) {
    inferred.budget = traced("traced_budget");
    inferred.backward_budget = traced("traced_backward_budget");
  }
  bridge::declare(op, inferred);
}

nb::dict reference(const std::string& op, const bridge::Named<Doubles>& inputs,
                   const bridge::Settings& settings) {
  bridge::Named<oracle::Array> arrays;
  for (const auto& [name, array] : inputs)
    arrays[name] = {{array.shape_ptr(), array.shape_ptr() + array.ndim()},
                    {array.data(), array.data() + array.size()}};
  nb::dict outputs;
  for (const auto& [name, array] : oracle::reference(op, arrays, settings))
    outputs[name.c_str()] = copy_of(array.values.data(), array.shape);
  return outputs;
}

kassay::KeyValue key_value(nb::handle given) {
  using kassay::KeyValue;
  if (nb::isinstance<nb::bool_>(given)) return {nb::cast<bool>(given)};
  if (nb::isinstance<nb::str>(given) || nb::hasattr(given, "__fspath__"))
    return {nb::cast<std::string>(nb::str(given))};
  if (nb::hasattr(given, "keys")) {
    KeyValue::Table table;
    for (const nb::handle key : given)
      table.push_back({nb::cast<std::string>(nb::str(key)), key_value(given[key])});
    return {table};
  }
  if (nb::hasattr(given, "__iter__")) {
    KeyValue::List items;
    for (const nb::handle item : given) items.push_back(key_value(item));
    return {items};
  }
  if (nb::hasattr(given, "__index__")) return {nb::cast<std::int64_t>(nb::int_(given))};
  if (nb::hasattr(given, "__float__")) return {nb::cast<double>(nb::float_(given))};
  throw nb::value_error(nb::str("a key of a binding cannot be {!r}").format(given).c_str());
}

// `function(call)` gives a Complaint, or the values of the outputs that it returned on the host.
bridge::BoundFunction bind(nb::dict keys, const bridge::FunctionTraits& traits,
                           nb::object function) {
  const auto call = [function](const bridge::FunctionCall& given, const bridge::Store& store) {
    const nb::object reply = function(given);
    if (nb::isinstance<bridge::Complaint>(reply)) return nb::cast<bridge::Complaint>(reply);
    for (const auto& [name, values] : nb::cast<bridge::Named<Doubles>>(reply))
      store(name, {values.data(), values.size()});
    return bridge::Complaint();
  };
  return bridge::bind(std::get<kassay::KeyValue::Table>(key_value(keys).value), traits, call);
}

nb::dict values_of(const bridge::Sample& sample) {
  nb::dict arrays;
  for (const auto& [name, values] : sample.values) {
    if (const auto view = sample.call.operands.find(name); view != sample.call.operands.end())
      arrays[name.c_str()] = copy_of(values.data(), view->second.shape);
  }
  return arrays;
}

void add_functions(nb::module_& module) {
  using bridge::Complaint;
  using bridge::FunctionCall;
  nb::class_<FunctionCall>(module, "FunctionCall")
      .def_ro("operands", &FunctionCall::operands, nb::rv_policy::copy)
      .def_ro("settings", &FunctionCall::settings)
      .def_ro("dtype", &FunctionCall::dtype)
      .def_ro("turn", &FunctionCall::turn)
      .def_ro("stream", &FunctionCall::stream);
  nb::enum_<Complaint::Kind>(module, "ComplaintKind")
      .value("status", Complaint::Kind::status)
      .value("stream", Complaint::Kind::stream)
      .value("unwritten", Complaint::Kind::unwritten)
      .value("unsupported", Complaint::Kind::unsupported);
  nb::class_<Complaint>(module, "Complaint")
      .def(nb::init<Complaint::Kind, std::string, std::string>());
  nb::class_<bridge::FunctionTraits>(module, "FunctionTraits")
      .def(nb::init<bool, bool, bridge::Named<bridge::Sizes>, Names,
                    bridge::Named<bridge::Sizes>>());
  nb::class_<bridge::Sample>(module, "Sample")
      .def_ro("call", &bridge::Sample::call)
      .def_prop_ro("values", &values_of);
  nb::class_<bridge::BoundFunction>(module, "BoundFunction")
      .def("survey_sample", &bridge::survey_sample)
      .def("workload_sample", &bridge::workload_sample);
  module.def("bind", &bind);
  module.def("pause_clock", &bridge::pause_clock);
  module.def("emulator_variables", &bridge::emulator_variables);
  module.def("die_with_parent", [] { prctl(PR_SET_PDEATHSIG, SIGKILL); });
}

// Users' text may be any bytes.
template <std::string bridge::Judgement::* Field>
nb::object text_of(const bridge::Judgement& judgement) {
  return nb::bytes((judgement.*Field).data(), (judgement.*Field).size())
      .attr("decode")("utf-8", "replace");
}

void add_runs(nb::module_& module) {
  using bridge::Judgement;
  nb::enum_<Plan::Kind>(module, "Kind")
      .value("check", Plan::Kind::check)
      .value("fuzz", Plan::Kind::fuzz)
      .value("replay", Plan::Kind::replay)
      .value("mutate", Plan::Kind::mutate);
  nb::class_<Plan>(module, "Plan")
      .def(nb::init<>())
      .def_rw("kind", &Plan::kind)
      .def_rw("ops", &Plan::ops)
      .def_rw("bindings", &Plan::bindings)
      .def_rw("emulate", &Plan::emulate)
      .def_rw("seed", &Plan::seed)
      .def_rw("workloads", &Plan::workloads)
      .def_rw("fuzz_cases", &Plan::fuzz_cases)
      .def_rw("cases", &Plan::cases)
      .def_rw("findings", &Plan::findings)
      .def_rw("replay_call", &Plan::replay_call)
      .def_rw("sample", &Plan::sample)
      .def_rw("device", &Plan::device)
      .def_rw("jobs", &Plan::jobs)
      .def_rw("timeout", &Plan::timeout)
      .def("add", [](Plan& plan, const bridge::BoundFunction& function) {
        plan.functions.push_back(function.candidate);
      });
  nb::class_<Judgement>(module, "Judgement")
      .def_ro("passed", &Judgement::passed)
      .def_ro("interrupted", &Judgement::interrupted)
      .def_prop_ro("notes", &text_of<&Judgement::notes>)
      .def_prop_ro("tables", &text_of<&Judgement::tables>)
      .def_prop_ro("findings", &text_of<&Judgement::findings>)
      .def_prop_ro("summary", &text_of<&Judgement::summary>)
      .def_ro("json", &Judgement::json);
  module.def("judge", &bridge::judge);
  module.def("not_judged", &bridge::not_judged);
  module.def("merged", &bridge::merged);
}

}  // namespace

NB_MODULE(_core, module) {
  nb::set_leak_warnings(false);
  module.attr("version") = KASSAY_VERSION;
  nb::class_<bridge::View>(module, "View")
      .def(nb::init<std::uintptr_t, std::string, bridge::Sizes, bridge::Sizes>())
      .def_ro("address", &bridge::View::address)
      .def_ro("dtype", &bridge::View::dtype)
      .def_ro("shape", &bridge::View::shape)
      .def_ro("strides", &bridge::View::strides)
      .def_ro("transposed", &bridge::View::transposed);
  nb::class_<bridge::TypeInfo>(module, "TypeInfo")
      .def_ro("in_arrays", &bridge::TypeInfo::in_arrays)
      .def_ro("in_safetensors", &bridge::TypeInfo::in_safetensors)
      .def_ro("bytes", &bridge::TypeInfo::bytes);
  nb::class_<bridge::OperandInfo>(module, "OperandInfo")
      .def_ro("name", &bridge::OperandInfo::name)
      .def_ro("is_input", &bridge::OperandInfo::is_input)
      .def_ro("is_output", &bridge::OperandInfo::is_output)
      .def_ro("optional", &bridge::OperandInfo::optional)
      .def_ro("holds_integers", &bridge::OperandInfo::holds_integers)
      .def_ro("axes", &bridge::OperandInfo::axes);
  nb::class_<bridge::OpInfo>(module, "OpInfo")
      .def_ro("meaning", &bridge::OpInfo::meaning)
      .def_ro("operands", &bridge::OpInfo::operands)
      .def_ro("settings", &bridge::OpInfo::settings)
      .def_ro("dtypes", &bridge::OpInfo::dtypes);
  nb::class_<oracle::Operand>(module, "Operand")
      .def(nb::init<std::string, std::string, std::optional<std::pair<double, double>>, std::string,
                    std::string, std::string, std::string, bool, std::string, bool, bool,
                    std::string, bool>());
  nb::class_<oracle::Parameter>(module, "Parameter")
      .def(nb::init<std::string, double, std::vector<double>, bool>());
  nb::class_<oracle::Op>(module, "Op")
      .def(nb::init<std::string, std::vector<oracle::Operand>, std::vector<oracle::Operand>,
                    std::vector<oracle::Parameter>, std::string, Names>())
      .def_rw("dtypes", &oracle::Op::dtypes);
  nb::class_<kassay::SizeRule>(module, "SizeRule")
      .def(nb::init<std::string, std::int64_t, std::int64_t, std::int64_t, bool, bool,
                    std::string>());
  nb::class_<kassay::Inferred>(module, "Inferred")
      .def(nb::init<std::vector<kassay::SizeRule>, std::string>())
      .def_rw("differentiable", &kassay::Inferred::differentiable)
      .def_rw("has_sums", &kassay::Inferred::has_sums);

  module.def("narrow_bits", &narrow_bits);
  module.def("op_names", &bridge::op_names);
  module.def("op_info", &bridge::op_info);
  module.def("declare", &declare);
  module.def("plan", &bridge::plan);
  module.def("launch", &bridge::launch, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg());
  module.def("reference", &reference);
  module.def("types", &bridge::types);
  module.def("evaluate", &bridge::evaluate);
  module.def("names_in", &bridge::names_in);
  add_functions(module);
  add_runs(module);
}
