#include "fuzz/generate/draw.hpp"

#include "compare/checks/judge.hpp"

namespace kassay {
namespace {

constexpr int kAttempts = 12;
// How large it may grow for one dimension to exceed another.
constexpr Size kMostRaisedWork = 1'200'000;

constexpr std::array<Size, 26> kSizes{1,  2,  2,  3,  3,  4,  5,  7,  8,   8,   9,   12,  16,
                                      17, 24, 31, 32, 33, 40, 64, 72, 100, 128, 136, 256, 260};

Number draw_parameter(const Parameter& parameter, const Scope& sizes, Random& random) {
  const Number fallback = parameter.fallback.evaluate(sizes);
  switch (parameter.kind) {
    case Parameter::Kind::real:
      return random.chance(0.5) ? fallback : Number(random.pick(parameter.tried));
    case Parameter::Kind::flag: return Size{random.chance(0.4) ? 1 : 0};
    case Parameter::Kind::choice:
      return random.chance(0.4) ? fallback
                                : Number(random.between(0, std::ssize(parameter.choices) - 1));
    case Parameter::Kind::integer:
      return random.chance(0.4) ? fallback : random.pick(parameter.tried_integers).evaluate(sizes);
    case Parameter::Kind::derived: return fallback;
    case Parameter::Kind::segment: break;
  }
  // Shorter than a stencil, on and beside tile edges, one item with a short last, and too long.
  const Size all = std::get<Size>(fallback);
  const Size length = random.pick(std::array<Size, 11>{1, 2, 3, 5, 7, 8, 9, 16, 17, 32, 33});
  return random.pick(std::array{length < all ? length : (all + 1) / 2, length < all ? length : 1,
                                all / 2 + 1, all, length, all + 3});
}

void draw_presence(const Candidate& candidate, const CaseConstraints& constraints, CaseSpec& spec,
                   Random& random) {
  const DType second =
      constraints.second_type.value_or(random.branch("second type").pick(kUsualTypes));
  const Operand* last_open_output = nullptr;
  for (const Operand& operand : spec.contract->case_operands) {
    const auto forced = candidate.presence.find(operand.name);
    const Parameter* flag = spec.contract->presence_flag(operand.name);
    double chance = 0.65;
    if (constraints.busy)
      chance = operand.is_output() ? 0.85 : operand.holds_integers() ? 0.3 : 0.7;
    if (constraints.bare && !operand.is_output()) chance = 0;
    if (constraints.second_type && operand.second_type) chance = 1;
    if (constraints.presence.contains(operand.name))
      chance = constraints.presence.at(operand.name) ? 1 : 0;
    const bool drawn = flag != nullptr ? spec.integer(flag->name) != 0 : random.chance(chance);
    const bool is_open = operand.optional && forced == candidate.presence.end();
    if (is_open && operand.is_output()) last_open_output = &operand;
    if (!operand.optional || (is_open ? drawn : forced->second)) {
      spec.slots[operand.name].type = candidate.type_of(operand, spec, second);
    }
  }
  if (last_open_output != nullptr && std::ranges::none_of(spec.present(), &Operand::is_output)) {
    spec.slots[last_open_output->name].type = candidate.type_of(*last_open_output, spec, second);
  }
}

// Most cases keep every operand aligned, since tuned kernels have their fast path there.
void draw_layouts(const Candidate& candidate, const CaseConstraints& constraints, CaseSpec& spec,
                  Random& random) {
  constexpr Size kVectorBytes = 16;
  const double mode = constraints.aligned ? 0 : random.uniform();
  for (const Operand* operand : spec.present()) {
    Slot& slot = spec.slots.at(operand->name);
    Size unit = candidate.least_displacement(slot.type);
    if (mode < 0.7) unit = std::max(unit, kVectorBytes / static_cast<Size>(info(slot.type).bytes));
    const auto displacement = [&] {
      return mode >= 0.5 && random.chance(0.5) ? unit * random.between(1, 7) : 0;
    };
    slot.offset = displacement();
    if (candidate.strided.contains(operand->name) && spec.shape(operand->name).size() > 1) {
      // A kernel may have a path for inner axes that are packed.
      Random own = random.branch(operand->name);
      const Size padding = displacement();
      candidate.pad(spec, operand->name, padding, static_cast<Axes>(own.bits()));
      if (slot.padding == 0) candidate.pad(spec, operand->name, padding);
    }
    if (const auto axes = candidate.transposed.find(operand->name);
        axes != candidate.transposed.end() && mode >= 0.5 && slot.padding == 0 &&
        random.chance(0.5))
      slot.transposed = random.pick(axes->second);

    std::string over;
    if (candidate.inplace) {
      if (candidate.inplace->contains(operand->name)) over = candidate.inplace->at(operand->name);
    } else if (!operand->over.empty() && random.chance(0.25)) {
      over = random.pick(operand->over);
      if (!spec.has(over) || spec.slots.at(over).type != slot.type ||
          spec.shape(over) != spec.shape(operand->name))
        over.clear();
    }
    if (!over.empty()) slot.lie_over(over, spec.slots.at(over));
  }
}

// Everything but the sizes, which `spec` has.
CaseSpec complete(const Candidate& candidate, const CaseConstraints& constraints, CaseSpec spec,
                  Random random) {
  for (const Parameter& parameter : spec.contract->case_parameters) {
    Number value = draw_parameter(parameter, spec.settings, random);
    if (constraints.busy && parameter.kind == Parameter::Kind::segment && random.chance(0.6))
      value = parameter.fallback.evaluate(spec.settings);
    // Autograd's other ways level or drop a gradient, which blunts a case for other faults.
    if (spec.contract->is_traced && contains(spec.contract->gained, parameter.name) &&
        random.branch(parameter.name).chance(0.75))
      value = parameter.fallback.evaluate(spec.settings);
    if (constraints.parameters.contains(parameter.name))
      value = constraints.parameters.at(parameter.name).evaluate(spec.settings);
    if (candidate.defaulted.contains(parameter.name))
      value = parameter.fallback.evaluate(spec.settings);
    if (candidate.fixed.contains(parameter.name)) value = candidate.fixed.at(parameter.name);
    spec.settings[parameter.name] = value;
  }
  draw_presence(candidate, constraints, spec, random);
  draw_layouts(candidate, constraints, spec, random);
  return spec;
}

// Distinct indices need as many positions as they have entries, which a long run of them would
// never get by chance.
void make_room_for_distinct_indices(const Candidate& candidate, const CaseConstraints& constraints,
                                    Scope& sizes) {
  for (const Operand& operand : candidate.contract->operands) {
    if (operand.content != Operand::Content::distinct_indices) continue;
    for (const std::string& name : operand.longest->names()) {
      if (!sizes.contains(name) || candidate.fixed.contains(name) ||
          constraints.sizes.contains(name))
        continue;
      sizes[name] = std::max(std::get<Size>(sizes[name]), element_count(operand.shape(sizes)));
    }
  }
}

void fill_groups(const Contract& contract, Scope& sizes) {
  for (const Dimension& dimension : contract.dimensions) {
    if (dimension.groups.empty()) continue;
    const Size groups = std::max<Size>(std::get<Size>(sizes.at(dimension.groups)), 1);
    Size& size = std::get<Size>(sizes.at(dimension.name));
    size = (size + groups - 1) / groups * groups;
  }
}

Scope draw_sizes(const Candidate& candidate, const CaseConstraints& constraints, Random& random) {
  Scope sizes;
  std::vector<const Dimension*> open;
  for (const Dimension& dimension : candidate.contract->dimensions) {
    const Size any = std::max(random.pick(kSizes), constraints.least_size);
    const Size drawn = dimension.costly && dimension.outer ? 1 + any % 3 : any;
    const auto is_other = [&](Size size) {
      return candidate.any_size && dimension.is_other_size(size);
    };
    if (candidate.fixed.contains(dimension.name)) {
      sizes[dimension.name] = candidate.fixed.at(dimension.name);
    } else if (constraints.sizes.contains(dimension.name)) {
      const Size wanted = constraints.sizes.at(dimension.name);
      sizes[dimension.name] = is_other(wanted) ? wanted : dimension.at_least(wanted);
    } else if (is_other(drawn) && random.chance(0.3)) {
      sizes[dimension.name] = drawn;
      open.push_back(&dimension);
    } else {
      // A size that is small by nature mostly stays so.
      const bool small =
          dimension.tried_up_to && (drawn > *dimension.tried_up_to || random.chance(0.7));
      sizes[dimension.name] =
          dimension.at_least(small ? 1 + drawn % std::min<Size>(*dimension.tried_up_to, 9) : drawn);
      open.push_back(&dimension);
    }
  }
  const auto size = [&](const Dimension* dimension) -> Size& {
    return std::get<Size>(sizes.at(dimension->name));
  };
  const auto work = [&] {
    CaseSpec plain{.contract = candidate.contract, .settings = sizes};
    for (const Parameter& parameter : candidate.contract->case_parameters) {
      plain.settings[parameter.name] = parameter.fallback.evaluate(plain.settings);
    }
    return plain.work();
  };
  while (!open.empty() && work() > constraints.most_work) {
    const auto largest = std::ranges::max_element(open, {}, size);
    const Size halved = (*largest)->at_least((size(*largest) + 1) / 2);
    if (halved == std::exchange(size(*largest), halved)) open.erase(largest);
  }
  for (const Dimension& dimension : candidate.contract->dimensions) {
    const bool is_open =
        !candidate.fixed.contains(dimension.name) && !constraints.sizes.contains(dimension.name);
    if (constraints.aligned && is_open && !dimension.tried_up_to &&
        size(&dimension) > kVectorElements)
      size(&dimension) = dimension.at_least(size(&dimension) / kVectorElements * kVectorElements);
    if (is_open && !dimension.mostly_above.empty() && random.chance(0.85)) {
      const Size drawn = size(&dimension);
      size(&dimension) =
          dimension.at_least(drawn + std::get<Size>(sizes.at(dimension.mostly_above)));
      if (work() > kMostRaisedWork) size(&dimension) = drawn;
    }
  }
  make_room_for_distinct_indices(candidate, constraints, sizes);
  fill_groups(*candidate.contract, sizes);
  return sizes;
}

// Sizes that a condition might want in place of `size`, the nearest first.
std::vector<Size> neighbours(Size size, const Expression& where) {
  std::vector<Size> sizes{size - 1, size + 1};
  for (Size power = 2; power <= 4096; power *= 2)
    sizes.insert(sizes.end(), {power, (size + power - 1) / power * power});
  for (const Size literal : where.integer_literals()) {
    if (literal > kMostForcedWork) continue;
    sizes.insert(sizes.end(), {literal - 1, literal, literal + 1});
    if (literal > 0) sizes.push_back((size + literal - 1) / literal * literal);
  }
  std::erase_if(sizes, [](Size other) { return other < 1; });
  std::ranges::sort(sizes, {},
                    [&](Size other) { return std::pair(std::abs(other - size), other); });
  sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());
  return sizes;
}

// Moves the dimensions in `movable` until the candidate accepts the case, as few as will do.
std::optional<CaseSpec> fit(const Candidate& candidate, const CaseConstraints& constraints,
                            CaseSpec sized, const std::vector<std::string>& movable,
                            const Random& random) {
  const auto attempt = [&](const CaseSpec& sizes) -> std::optional<CaseSpec> {
    CaseSpec spec = complete(candidate, constraints, sizes, random);
    if (spec.flaw() || spec.work() > constraints.most_forced_work ||
        candidate.unsupported_reason(spec))
      return std::nullopt;
    return spec;
  };
  if (auto spec = attempt(sized)) return spec;
  const auto sweep = [&](CaseSpec sizes, const std::string& name) -> std::optional<CaseSpec> {
    for (const Size size : neighbours(sizes.integer(name), candidate.where)) {
      sizes.settings[name] = size;
      if (auto spec = attempt(sizes)) return spec;
    }
    return std::nullopt;
  };
  for (const std::string& name : movable) {
    if (auto spec = sweep(sized, name)) return spec;
  }
  // Several are wrong: guess at all but the last.
  if (movable.size() < 2) return std::nullopt;
  Random guesses = random.branch("guess");
  for (const std::string& name : std::span(movable).first(movable.size() - 1)) {
    sized.settings[name] = guesses.pick(neighbours(sized.integer(name), candidate.where));
  }
  return sweep(sized, movable.back());
}

}  // namespace

Size largest_operand(const CaseSpec& spec) {
  Size most = 0;
  for (const Operand* operand : spec.present())
    most = std::max(most, element_count(spec.shape(operand->name)));
  return most;
}

CaseConstraints with_every_option(const Contract& contract, CaseConstraints constraints, bool on) {
  for (const Operand& operand : contract.case_operands)
    constraints.presence[operand.name] = on || operand.is_output();
  for (const Parameter& parameter : contract.case_parameters) {
    if (parameter.kind == Parameter::Kind::flag)
      constraints.parameters.emplace(parameter.name, on ? "1" : "0");
  }
  return constraints;
}

std::optional<CaseSpec> draw_spec(const Candidate& candidate, DType dtype,
                                  const CaseConstraints& constraints, Random random) {
  std::vector<std::string> movable;
  for (const Dimension& dimension : candidate.contract->dimensions) {
    // A stride follows the sizes, so a condition on one may need any of them to move.
    const bool matters = std::ranges::any_of(candidate.where.names(), [&](const std::string& name) {
      return name == dimension.name || name.find('.') != std::string::npos;
    });
    if (matters && !candidate.fixed.contains(dimension.name)) movable.push_back(dimension.name);
  }
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    CaseSpec sized{.contract = candidate.contract,
                   .dtype = dtype,
                   .settings = draw_sizes(candidate, constraints, random)};
    // Plain data finds most faults of shape, and integers find a term missing from a long sum.
    const Data any = random.pick(data_kinds(candidate));
    sized.data = constraints.data.value_or(random.pick(
        std::array{Data::normal, Data::normal, constraints.busy ? any : Data::integers, any}));
    sized.seed = random.bits() >> 32U;
    if (auto spec = fit(candidate, constraints, sized, movable, random.branch("rest"))) return spec;
  }
  return std::nullopt;
}

}  // namespace kassay
