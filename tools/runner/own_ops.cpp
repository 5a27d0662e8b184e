#include "tools/runner/own_ops.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <numeric>
#include <regex>

#include "compare/device/shared_library.hpp"
#include "contracts/contract/probes.hpp"
#include "contracts/contract/vocabulary.hpp"
#include "tools/runner/own_budgets.hpp"
#include "tools/runner/own_values.hpp"

namespace kassay {
namespace {

constexpr const char* kFamily = "own";

Operand operand_of(const oracle::Operand& given, Operand::Role role) {
  const bool is_input = role == Operand::Role::input;
  if ((given.logits && !is_input) || (is_input && (given.several_right || !given.over.empty())))
    throw InputError(given.name +
                     ": `logits` is for inputs, and `over` and `several_right` for outputs");
  ops::OperandWords words(given.name.c_str(), role, given.shape.c_str());
  if (given.within) {
    const auto [low, high] = *given.within;
    if (!(low < high) || !std::isfinite(high - low))
      throw InputError(given.name + " must be within two finite numbers, the lower first");
    words.within(low, high);
  }
  if (given.logits) words.logits();
  if (!given.indices_below.empty()) words.indices(given.indices_below.c_str());
  if (given.distinct) {
    if (given.indices_below.empty() || !is_input)
      throw InputError(given.name + ": `distinct` is for an input of indices");
    words.distinct_indices(given.indices_below.c_str());
  }
  if (!given.or_parameter.empty()) {
    if (given.indices_below.empty() || !is_input)
      throw InputError(given.name + ": `or_parameter` is for an input of indices");
    words.or_setting(given.or_parameter.c_str());
  }
  if (!given.lengths_up_to.empty()) words.lengths(given.lengths_up_to.c_str());
  if (!given.offsets_into.empty()) words.offsets(given.offsets_into.c_str());
  if (!given.dtype.empty()) words.stored_as(parse_dtype(given.dtype));
  if (given.optional) words.absent_means("0");
  if (!given.over.empty()) words.over({given.over.c_str()});
  Operand operand = words;
  if (operand.holds_integers() && holds_reals(operand))
    throw InputError(given.name + " holds positions or lengths, and cannot be " + given.dtype);
  if (is_input && !operand.holds_integers() && !holds_reals(operand) && operand.range &&
      std::ceil(operand.range->low) > operand.range->high)
    throw InputError(given.name + " holds whole numbers, and `within` has none");
  return operand;
}

Parameter parameter_of(const oracle::Parameter& given) {
  const std::vector<double> tried = given.tried.empty() ? std::vector{given.value} : given.tried;
  if (!given.is_integer)
    return {.name = given.name, .fallback = to_string(given.value), .tried = tried};
  const auto whole = [&](double value) -> Expression {
    if (value != std::trunc(value) || std::abs(value) > 0x1p53)
      throw InputError(fmt::format("{} is an integer, and cannot be {}", given.name, value));
    return to_string(static_cast<Size>(value));
  };
  Parameter parameter{
      .name = given.name, .kind = Parameter::Kind::integer, .fallback = whole(given.value)};
  std::ranges::transform(tried, std::back_inserter(parameter.tried_integers), whole);
  return parameter;
}

bool has_gradient(const Operand& operand, const Inferred& inferred) {
  return inferred.budget ? contains(inferred.differentiable, operand.name) : holds_reals(operand);
}

void validate_names(const Contract& contract, const oracle::Op& op, const Inferred& inferred) {
  static const std::regex word("[A-Za-z_][A-Za-z0-9_]{0,63}");
  std::vector<std::string> names = names_of(contract.operands);
  for (const Dimension& dimension : contract.dimensions) names.push_back(dimension.name);
  for (const Parameter& parameter : contract.parameters) names.push_back(parameter.name);
  for (const Operand& operand : contract.operands) {
    if (op.backward && has_gradient(operand, inferred)) names.push_back("d" + operand.name);
  }
  std::set<std::string> taken{"accumulate", "bf16",   "dtype",  "f16",  "f32",      "false",
                              "null",       "offset", "stream", "true", "workspace"};
  for (const std::string& name : names) {
    if (!taken.insert(name).second) throw InputError(fmt::format("the name '{}' is taken", name));
  }
  names.push_back(op.name);
  for (const std::string& name : names) {
    if (!std::regex_match(name, word))
      throw InputError(fmt::format("'{}' is not a name as C has them", name));
  }
  const std::vector<std::string> dimensions = names_of(contract.dimensions);
  if (!op.independent.empty() && !contains(dimensions, op.independent))
    throw InputError(unknown("dimension", op.independent, dimensions));
  std::vector<std::string> used;
  for (const Expression& need : contract.needs)
    std::ranges::copy(need.names(), std::back_inserter(used));
  for (const Operand& operand : contract.operands) {
    if (operand.longest) std::ranges::copy(operand.longest->names(), std::back_inserter(used));
    if (!operand.or_setting.empty() && contract.parameter(operand.or_setting) == nullptr)
      throw InputError(unknown("parameter", operand.or_setting, names_of(contract.parameters)));
    for (const std::string& name : operand.over) {
      const Operand* input = contract.operand(name);
      if (input == nullptr || !input->is_input() || input->optional || input->type != operand.type)
        throw InputError(fmt::format("{} can only be written over a required input of its own type",
                                     operand.name));
    }
  }
  for (const std::string& name : used) {
    if (!contains(dimensions, name) && contract.parameter(name) == nullptr)
      throw InputError(unknown("dimension", name, dimensions));
  }
}

// The suite draws sizes that meet these two kinds of need, and only drops those that miss any
// other.
void narrow_dimension(Contract& contract, const std::string& need) {
  static const std::regex form(R"( *(\w+) *(?:% *([1-9]\d{0,5}) *== *0|>(=?) *(\d{1,6})) *)");
  std::smatch match;
  if (!std::regex_match(need, match, form) || contract.parameter(match.str(1)) != nullptr) return;
  Dimension& dimension = *std::ranges::find(contract.dimensions, match.str(1), &Dimension::name);
  if (match[2].matched) {
    dimension.multiple_of = std::lcm<Size>(dimension.multiple_of, std::stoll(match[2]));
  } else {
    dimension.least = std::max<Size>(dimension.least, std::stoll(match[4]) + 1 - match.length(3));
  }
}

// Equal sizes, such that all dimensions together span about 2^24.
std::string default_workload(const Contract& contract) {
  std::vector<std::string> words;
  words.reserve(contract.dimensions.size());
  for (const Dimension& dimension : contract.dimensions)
    words.push_back(fmt::format("{}={}", dimension.name,
                                dimension.at_least(Size{1} << (24 / contract.dimensions.size()))));
  return fmt::to_string(fmt::join(words, " "));
}

void apply_inferred(Contract& contract, const Inferred& inferred) {
  for (const SizeRule& rule : inferred.sizes) {
    Dimension& dimension =
        *std::ranges::find(contract.dimensions, rule.dimension, &Dimension::name);
    dimension.least = std::max(dimension.least, rule.least);
    dimension.multiple_of = std::lcm(dimension.multiple_of, rule.multiple_of);
    dimension.tried_up_to = dimension.at_least(rule.tried_up_to);
    dimension.outer = rule.outer;
    dimension.costly = rule.is_sequence;
    dimension.groups = rule.groups;
  }
  if (!inferred.flops.empty()) contract.flops = inferred.flops;
  if (!inferred.defined_at) return;
  contract.defined_at = [test = inferred.defined_at](const Scope& settings) {
    std::map<std::string, double> numbers;
    for (const auto& [name, value] : settings) numbers[name] = as_real(value);
    return test(numbers);
  };
}

// Those that only the validity test judges.
std::vector<std::string> several_right(const oracle::Op& op) {
  std::vector<std::string> marked;
  std::vector<std::string> whole;
  for (const oracle::Operand& output : op.outputs) {
    if (output.several_right) marked.push_back(output.name);
    if (!holds_reals(operand_of(output, Operand::Role::output))) whole.push_back(output.name);
  }
  if (!marked.empty() && !op.valid)
    throw InputError(marked.front() + " has several right answers, so the op needs `valid`");
  return !marked.empty() ? marked : !whole.empty() ? whole : kassay::names_of(op.outputs);
}

Contract forward_of(const oracle::Op& op, const Inferred& inferred) {
  if (!op.forward || op.inputs.empty() || op.outputs.empty())
    throw InputError("it needs an input, an output and a forward");
  Contract contract{
      .name = op.name, .family = kFamily, .meaning = "An op of one's own.", .reference = [](auto&) {
      }};
  for (const oracle::Operand& input : op.inputs)
    contract.operands.push_back(operand_of(input, Operand::Role::input));
  for (const oracle::Operand& output : op.outputs)
    contract.operands.push_back(operand_of(output, Operand::Role::output));
  std::ranges::transform(op.parameters, std::back_inserter(contract.parameters), parameter_of);
  if (!op.dtypes.empty()) contract.dtypes.clear();
  std::ranges::transform(op.dtypes, std::back_inserter(contract.dtypes), parse_storage_type);
  for (const Operand& operand : contract.operands) {
    if (operand.optional) {
      Parameter& flag = contract.parameters.emplace_back(
          ops::presence_of(("has_" + operand.name).c_str(), {operand.name.c_str()}));
      flag.fallback = "1";
    }
    for (const Expression& axis : operand.shapes.front()) {
      for (const std::string& name : axis.names()) {
        const Parameter* parameter = contract.parameter(name);
        if (find_named(contract.dimensions, name) == nullptr &&
            (parameter == nullptr || parameter->kind != Parameter::Kind::integer))
          contract.dimensions.push_back({name});
      }
    }
  }
  if (contract.dimensions.empty()) throw InputError("its shapes name no dimension");
  contract.needs.assign(op.needs.begin(), op.needs.end());
  // An index needs something to point at.
  for (const Operand& operand : contract.operands) {
    if (operand.longest) contract.needs.emplace_back(operand.longest->text() + " >= 0");
    if (operand.content != Operand::Content::distinct_indices) continue;
    std::string count = "1";
    for (const Expression& axis : operand.shapes.front()) count += " * (" + axis.text() + ")";
    contract.needs.emplace_back(fmt::format("{} <= {} + 1", count, operand.longest->text()));
  }
  if (!op.independent.empty()) contract.independent = {{op.independent}};
  validate_names(contract, op, inferred);
  for (const std::string& need : op.needs) narrow_dimension(contract, need);
  // The most that a loop over every dimension can do, which keeps the suite's cases small enough.
  contract.flops = fmt::to_string(fmt::join(names_of(contract.dimensions), " * "));
  apply_inferred(contract, inferred);
  shape_values(contract);
  if (inferred.has_sums) put_spikes_along_longest(contract);
  contract.workloads =
      op.workloads.empty() ? std::vector{default_workload(contract)} : op.workloads;
  return contract;
}

// How autograd drives a function's backward. python/kassay/_worker/gradients.py does each.
Parameter ways_of_autograd(const Contract& forward, const Inferred& inferred) {
  Parameter ways{
      .name = kAutograd, .kind = Parameter::Kind::choice, .choices = {"plain", "summed"}};
  std::vector<std::string> apart;
  std::vector<std::string> unused;
  for (const Operand& operand : forward.operands) {
    if (!has_gradient(operand, inferred)) continue;
    if (operand.is_input()) apart.push_back(operand.name + "_apart");
    if (operand.is_output()) unused.push_back(operand.name + "_unused");
  }
  // Of two inputs, each is apart when the other is.
  if (apart.size() <= 2) apart.resize(apart.size() / 2);
  ways.choices.insert(ways.choices.end(), apart.begin(), apart.end());
  if (unused.size() > 1) ways.choices.insert(ways.choices.end(), unused.begin(), unused.end());
  return ways;
}

Contract backward_of(const Contract& forward, const Inferred& inferred) {
  Contract contract{.name = forward.name + "_backward",
                    .forward = &forward,
                    .meaning = "The gradients of " + forward.name + ".",
                    .dimensions = forward.dimensions,
                    .parameters = forward.parameters,
                    .reference = [](auto&) {},
                    .flops = forward.flops,
                    .workloads = forward.workloads};
  std::vector<Operand> gradients;
  for (const Operand& operand : forward.operands) {
    if (operand.is_input()) contract.operands.push_back(operand);
    if (!has_gradient(operand, inferred)) continue;
    Operand gradient{.name = "d" + operand.name,
                     .role = operand.is_input() ? Operand::Role::output : Operand::Role::input,
                     .shapes = operand.shapes,
                     .type = operand.type,
                     .optional = operand.optional || (operand.is_input() && !inferred.budget),
                     .when_absent = operand.when_absent};
    for (Parameter& parameter : contract.parameters) {
      if (contains(parameter.presence_of, operand.name))
        parameter.presence_of.push_back(gradient.name);
    }
    (operand.is_input() ? gradients : contract.operands).push_back(gradient);
  }
  contract.operands.insert(contract.operands.end(), gradients.begin(), gradients.end());
  contract.defined_at = forward.defined_at;
  shape_values(contract);
  if (inferred.budget) {
    contract.parameters.push_back(ways_of_autograd(forward, inferred));
    contract.gained = {kAutograd};
    arrange_for_autograd(contract);
  }
  if (inferred.has_sums) put_spikes_along_longest(contract);
  return contract;
}

}  // namespace

void declare_own(const oracle::Op& op, const Inferred& inferred) {
  try {
    const Contract& forward = declare_judged(forward_of(op, inferred), op.forward, op.budget,
                                             inferred.budget, op.valid, several_right(op));
    if (op.backward)
      declare_judged(backward_of(forward, inferred), op.backward, {}, inferred.backward_budget, {},
                     {});
  } catch (const InputError& error) {
    throw InputError(fmt::format("the op {}: {}", op.name, error.what()));
  }
}

void load_plugin(const std::filesystem::path& path) {
  const auto refusal = [&](std::string_view why) {
    return InputError(fmt::format("cannot use the plugin {}: {}", path.string(), why));
  };
  try {
    const SharedLibrary library(std::filesystem::absolute(path));
    const auto version = library.find<const char* (*)()>("kassay_plugin_version");
    const auto list = library.find<void (*)(std::vector<oracle::Op>*)>("kassay_plugin_ops");
    if (version == nullptr) throw InputError("it has no KASSAY_PLUGIN(...)");
    if (version() != std::string_view(KASSAY_PLUGIN_VERSION) || list == nullptr) {
      throw InputError(fmt::format("it was built for kassay {}, and this is {}: build it again",
                                   version(), KASSAY_PLUGIN_VERSION));
    }
    std::vector<oracle::Op> ops;
    list(&ops);
    for (const oracle::Op& op : ops) declare_own(op);
  } catch (const InputError& error) {
    throw refusal(error.what());
  }
}

}  // namespace kassay
