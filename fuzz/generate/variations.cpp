#include "fuzz/generate/variations.hpp"

#include "compare/checks/judge.hpp"
#include "fuzz/generate/draw.hpp"

namespace kassay {
namespace {

// Past the first, one case has both other options and hard values. Past the second, there is none.
constexpr Size kLargeElements = Size{1} << 18U;
constexpr Size kMostElements = Size{1} << 21U;
// Other options stop at either.
constexpr Size kEnoughWork = Size{1} << 19U;
constexpr Size kEnoughCases = 6;
// Those limits are for a launcher with this many paths or more. With fewer, each path has more.
constexpr Size kManyPaths = 32;
constexpr Size kLargestShare = 8;

// They show a maximum that is not subtracted, a variance from raw squares, and a lost NaN.
constexpr std::array kHardValues{Data::masked, Data::offset, Data::special, Data::large};

std::vector<Number> values_of(const Parameter& parameter, const Scope& settings) {
  if (parameter.kind == Parameter::Kind::flag) return {Size{0}, Size{1}};
  if (parameter.kind == Parameter::Kind::derived) return {};
  std::vector<Number> values{parameter.fallback.evaluate(settings)};
  if (parameter.kind == Parameter::Kind::segment)
    values.emplace_back((std::get<Size>(values.front()) + 1) / 2);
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

using Change = std::function<void(CaseSpec&)>;

// Each gives one option another state.
std::vector<Change> changes_of(const Candidate& candidate, const CaseSpec& base) {
  const Contract& contract = *base.contract;
  std::vector<Change> changes;
  for (const Parameter& parameter : contract.case_parameters) {
    for (const Number& value : values_of(parameter, base.settings)) {
      changes.emplace_back([&, value](CaseSpec& spec) {
        spec.settings[parameter.name] = value;
        candidate.restore_defaults(spec);
        for (const Operand& operand : contract.case_operands) {
          if (contains(parameter.presence_of, operand.name))
            set_presence(candidate, operand, spec.integer(parameter.name) != 0, spec);
          if (operand.typed_by == parameter.name && spec.has(operand.name))
            set_presence(candidate, operand, true, spec);
        }
      });
    }
  }
  // Whole vectors, and another number of them for each operand.
  Size padding = 0;
  for (const Operand& operand : contract.operands) {
    if (operand.optional) {
      changes.emplace_back(
          [&](CaseSpec& spec) { set_presence(candidate, operand, !spec.has(operand.name), spec); });
    }
    if (!candidate.strided.contains(operand.name)) continue;
    changes.emplace_back([&, padding = padding += kPeriod](CaseSpec& spec) {
      for (auto& [name, slot] : spec.slots) {
        if (name == operand.name || slot.over == operand.name)
          candidate.pad(spec, name, slot.padding + padding);
      }
    });
  }
  return changes;
}

// The states of the options in some cases, and which of them have met.
class Tried {
 public:
  void add(const CaseSpec& spec) {
    for_each_key(spec, [&](const Key& key) { keys_.insert(key); });
  }

  // How many states, and then how many pairs, a case would add.
  [[nodiscard]] std::array<int, 2> gain_from(const CaseSpec& spec) const {
    std::array<int, 2> gain{};
    for_each_key(spec, [&](const Key& key) {
      if (!keys_.contains(key)) ++gain.at(key.first == key.second ? 0 : 1);
    });
    return gain;
  }

 private:
  // Two states of two options, or one twice.
  using Key = std::pair<Size, Size>;

  // An operand is present or not, and padded or not. A flag or a choice has its value, and any
  // other parameter its default or not.
  template <class Visit>
  static void for_each_key(const CaseSpec& spec, Visit visit) {
    constexpr Size kMostStates = 1024;
    std::vector<Size> states;
    const auto note = [&](Size state) {
      states.push_back(std::ssize(states) * kMostStates + state);
    };
    for (const Parameter& parameter : spec.contract->case_parameters) {
      const double value = as_real(spec.settings.at(parameter.name));
      if (parameter.kind == Parameter::Kind::flag || parameter.kind == Parameter::Kind::choice) {
        note(spec.integer(parameter.name));
      } else if (parameter.kind != Parameter::Kind::derived) {
        note(value == as_real(parameter.fallback.evaluate(spec.settings)) ? 0 : 1);
      }
    }
    for (Size padded = 0; const Operand& operand : spec.contract->operands) {
      if (operand.optional) note(spec.has(operand.name) ? 1 : 0);
      --padded;
      if (spec.has(operand.name) && spec.slots.at(operand.name).padding > 0)
        visit({padded, padded});
    }
    for (std::size_t second = 0; second < states.size(); ++second) {
      for (std::size_t first = 0; first <= second; ++first) visit({states[first], states[second]});
    }
  }

  std::set<Key> keys_;
};

// Whether a case has as many of everything as the path's plural one, counting up to `enough`.
bool has_as_many(const CaseSpec& spec, const Path& path, Size enough) {
  return std::ranges::all_of(spec.contract->dimensions, [&](const Dimension& dimension) {
    return spec.integer(dimension.name) >= std::min(path.plural.integer(dimension.name), enough);
  });
}

// Changes one option after another, wherever that tries more.
CaseSpec with_new_options(const Path& path, const Tried& tried) {
  const Size most_work = std::max(2 * path.plural.work(), kEveryCheckWork);
  CaseSpec spec = path.plural;
  std::array gain = tried.gain_from(spec);
  for (const Change& change : changes_of(path.candidate, spec)) {
    CaseSpec other = spec;
    change(other);
    const std::array own = tried.gain_from(other);
    if (own <= gain || !path.is_taken_by(other) || other.work() > most_work) continue;
    spec = std::move(other);
    gain = own;
  }
  return spec;
}

std::vector<Data> lacking_values(const Path& path) {
  constexpr Size kManyRows = 9;
  std::vector<Data> lacking;
  for (const Data data : kHardValues) {
    const auto has_it = [&](const CaseSpec& spec) {
      return spec.data == data && has_as_many(spec, path, kManyRows);
    };
    if (contains(data_kinds(path.candidate), data) && std::ranges::none_of(path.cases, has_it))
      lacking.push_back(data);
  }
  return lacking;
}

}  // namespace

std::vector<CaseSpec> variations_of(const Path& path, Size paths) {
  const Size share = std::clamp<Size>(kManyPaths / paths, 1, kLargestShare);
  if (largest_operand(path.plural) > kMostElements) return {};
  Tried tried;
  bool has_plural_case = false;
  for (const CaseSpec& spec : path.cases) {
    if (!has_as_many(spec, path, 2)) continue;
    tried.add(spec);
    has_plural_case = true;
  }
  std::vector<CaseSpec> specs;
  for (Size work = 0; work < share * kEnoughWork && std::ssize(specs) < share * kEnoughCases;) {
    const CaseSpec spec = with_new_options(path, tried);
    if (std::exchange(has_plural_case, true) && tried.gain_from(spec) == std::array{0, 0}) break;
    tried.add(spec);
    work += specs.emplace_back(spec).work();
  }
  const std::vector<Data> lacking = lacking_values(path);
  if (largest_operand(path.plural) <= share * kLargeElements &&
      path.plural.work() <= share * kMostElements) {
    for (const Data data : lacking) specs.emplace_back(path.plural).data = data;
  } else if (!lacking.empty()) {
    (specs.empty() ? specs.emplace_back(path.plural) : specs.back()).data = lacking.front();
  }
  return specs;
}

}  // namespace kassay
