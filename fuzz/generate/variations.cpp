#include "fuzz/generate/variations.hpp"

#include "compare/checks/judge.hpp"
#include "fuzz/generate/draw.hpp"

namespace kassay {
namespace {

// A path's variations stop once they have had this much work, and there are none past the next.
constexpr Size kEnoughWork = Size{1} << 18U;
constexpr Size kMostElements = Size{1} << 21U;

// They show a maximum that is not subtracted, a variance from raw squares, and a lost NaN. Only
// half of the offsets are large enough for every budget.
constexpr std::array kHardValues{Data::masked, Data::offset, Data::special, Data::large,
                                 Data::offset};

bool is_enumerated(const Parameter& parameter) {
  return parameter.kind == Parameter::Kind::flag || parameter.kind == Parameter::Kind::choice;
}

std::vector<Number> values_of(const Parameter& parameter, const Scope& settings) {
  if (parameter.kind == Parameter::Kind::flag) return {Size{0}, Size{1}};
  if (parameter.kind == Parameter::Kind::derived) return {};
  std::vector<Number> values{parameter.fallback.evaluate(settings)};
  if (parameter.kind == Parameter::Kind::segment)
    values.emplace_back(std::get<Size>(values.front()) / 2 + 1);
  for (Size choice = 0; choice < std::ssize(parameter.choices); ++choice)
    values.emplace_back(choice);
  values.insert(values.end(), parameter.tried.begin(), parameter.tried.end());
  for (const Expression& tried : parameter.tried_integers)
    values.push_back(tried.evaluate(settings));
  return values;
}

void set_presence(const Candidate& candidate, const Operand& operand, bool present,
                  CaseSpec& spec) {
  const DType type = candidate.type_of(operand, spec, spec.second_type());
  if (present) {
    spec.slots[operand.name].type = type;
  } else {
    spec.slots.erase(operand.name);
  }
}

}  // namespace

std::set<Variations::Option> Variations::options_of(const CaseSpec& spec) {
  std::set<Option> options;
  for (const Operand& operand : spec.contract->operands) {
    if (operand.optional) options.emplace(operand.name, spec.has(operand.name));
  }
  for (const Parameter& parameter : spec.contract->case_parameters) {
    const double value = as_real(spec.settings.at(parameter.name));
    options.emplace(parameter.name,
                    is_enumerated(parameter)
                        ? spec.integer(parameter.name)
                        : Size{value == as_real(parameter.fallback.evaluate(spec.settings))});
  }
  return options;
}

void Variations::know(const CaseSpec& spec, const std::string& path) {
  const auto is_empty = [&](const Dimension& one) { return spec.integer(one.name) == 0; };
  if (std::ranges::any_of(spec.contract->dimensions, is_empty)) return;
  Known& known = paths_.try_emplace(path, Known{spec}).first->second;
  if (spec.work() < known.smallest.work()) known.smallest = spec;
  known.options.merge(options_of(spec));
  known.values.insert(spec.data);
}

std::vector<CaseSpec> Variations::one_option_away(const CaseSpec& spec) const {
  const Contract& contract = *spec.contract;
  std::vector<CaseSpec> others;
  for (const Operand& operand : contract.operands) {
    if (operand.optional)
      set_presence(candidate_, operand, !spec.has(operand.name), others.emplace_back(spec));
  }
  for (const Parameter& parameter : contract.case_parameters) {
    for (const Number& value : values_of(parameter, spec.settings)) {
      CaseSpec& other = others.emplace_back(spec);
      other.settings[parameter.name] = value;
      candidate_.restore_defaults(other);
      for (const Operand& operand : contract.case_operands) {
        if (contains(parameter.presence_of, operand.name))
          set_presence(candidate_, operand, other.integer(parameter.name) != 0, other);
        if (operand.typed_by == parameter.name && other.has(operand.name))
          set_presence(candidate_, operand, true, other);
      }
    }
  }
  return others;
}

// As many as one case can have.
CaseSpec Variations::with_new_options(const std::string& path, const Known& known,
                                      const PathOf& path_of) const {
  const auto count_new = [&](const CaseSpec& spec) {
    return std::ranges::count_if(options_of(spec),
                                 [&](const Option& one) { return !known.options.contains(one); });
  };
  const Size most_work = std::max(2 * known.smallest.work(), kEveryCheckWork);
  for (CaseSpec spec = known.smallest;;) {
    const std::vector<CaseSpec> others = one_option_away(spec);
    const auto better =
        std::ranges::find_if(others, [&, have = count_new(spec)](const auto& other) {
          return count_new(other) > have && !other.flaw() && other.work() <= most_work &&
                 !candidate_.unsupported_reason(other) && path_of(other) == path;
        });
    if (better == others.end()) return spec;
    spec = *better;
  }
}

std::vector<CaseSpec> Variations::missing(const PathOf& path_of) const {
  const std::vector<Data> kinds = data_kinds(candidate_);
  std::vector<CaseSpec> specs;
  for (auto [path, known] : paths_) {
    if (largest_operand(known.smallest) > kMostElements) continue;
    Size work = 0;
    const auto add = [&](CaseSpec spec, Data data) {
      spec.data = data;
      spec.seed += specs.size();
      work += specs.emplace_back(std::move(spec)).work();
    };
    while (work < kEnoughWork) {
      const CaseSpec spec = with_new_options(path, known, path_of);
      if (spec == known.smallest) break;
      known.options.merge(options_of(spec));
      add(spec, Data::normal);
    }
    for (const Data data : kHardValues) {
      if (work + known.smallest.work() <= kEnoughWork && contains(kinds, data) &&
          !known.values.contains(data))
        add(known.smallest, data);
    }
  }
  return specs;
}

}  // namespace kassay
