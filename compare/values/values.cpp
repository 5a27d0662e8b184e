#include "compare/values/values.hpp"

#include <fmt/format.h>

#include <limits>

#include "compare/case/case_file.hpp"
#include "compare/case/evaluate.hpp"
#include "compare/values/integers.hpp"
#include "compare/values/items.hpp"
#include "compare/values/spiked.hpp"
#include "contracts/types/random.hpp"

namespace kassay {
namespace {

// Up to here no sound f32 algorithm overflows on a product of a few values, or on a sum of those.
// In f16 arithmetic, whose range ends at 65504, that holds only for small ones.
constexpr double kLargestValue = 1e4;
constexpr double kLargestValueInF16 = 8;

// Fills a run of values, each with what `one` draws.
struct Draw {
  template <class One>
  Draw(One one)
      : fill([one](Random random, std::span<double> run) {
          for (double& value : run) value = one(random);
        }) {}

  std::function<void(Random, std::span<double>)> fill;
};

// `setup` decides what the whole tensor shares, such as its scale.
Draw distribution(Data data, DType type, Size size, Random& setup) {
  const auto scaled = [](double scale) { return [=](Random& r) { return scale * r.normal(); }; };
  const auto sign = [](Random& r) { return r.chance(0.5) ? 1.0 : -1.0; };
  switch (data) {
    case Data::normal:
    case Data::masked:
    case Data::spikes:
    case Data::special: return scaled(1);
    // Their sums are exact, and they are full of ties and zeros.
    case Data::integers: return [](Random& r) { return static_cast<double>(r.between(-3, 3)); };
    case Data::small: return scaled(setup.pick(std::array{1e-2, 1e-3, 1e-4, 1e-6}));
    case Data::large: return scaled(setup.pick(std::array{10.0, 100.0, 3000.0}));
    case Data::subnormal: return scaled(info(type).least_normal / 4);
    // In f32, a long row's variance from raw squares is within its budget at a mean of 100.
    case Data::offset:
      return [mean = sign(setup) * (setup.chance(0.5) && type != DType::f32 ? 100 : 1000)](
                 Random& r) { return mean + r.normal(); };
    case Data::constant: return [value = 3 * setup.normal()](Random&) { return value; };
    case Data::positive: return [](Random& r) { return std::abs(r.normal()); };
    case Data::negative:
      return [top = setup.chance(0.5) ? 0.0 : -200.0](Random& r) {
        return top - std::abs(r.normal());
      };
    case Data::outliers:
      return [rate = std::max(1.0 / 64, 1.0 / static_cast<double>(size + 1))](Random& r) {
        const double scale = r.chance(rate) ? 1000 : 1;
        return scale * r.normal();
      };
    case Data::wide:
      return [=](Random& r) {
        const double magnitude = std::pow(10, 10 * r.uniform() - 6);
        return sign(r) * magnitude;
      };
    case Data::sparse: return [=](Random& r) { return r.chance(0.7) ? sign(r) * 0.0 : r.normal(); };
  }
  return scaled(1);
}

// The rows take turns at −∞ everywhere, in a long prefix, and here and there. They also take turns
// at each end of the domain, where a finite mask such as −10^4 puts them.
void mask_logits(Tensor& logits, DType type, double largest, Random& random) {
  const std::array<double, 4> shifts{0, -0.99 * largest, 0, 0.99 * largest};
  const Size cols = logits.shape.back();
  const std::array<Size, 5> prefixes{cols, 0, cols - 1, 0, cols / 2};
  const Size first = random.between(0, std::ssize(prefixes) - 1);
  for (Size row = 0; row < row_count(logits.shape); ++row) {
    const Size prefix = prefixes.at((first + row) % prefixes.size());
    const double rate = prefix == 0 ? 0.4 : 0;
    for (Size col = 0; col < cols; ++col) {
      double& logit = logits.values[row * cols + col];
      logit = col < prefix || random.chance(rate)
                  ? -std::numeric_limits<double>::infinity()
                  : round_to(type, std::clamp(logit + shifts.at((first + row) % shifts.size()),
                                              -largest, largest));
    }
  }
}

// Beside NaN and the infinities: both zeros, ties for bf16 and f16, and the edge of f16's range.
void plant_specials(Tensor& tensor, DType type, Random& random) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr std::array kSpecials{std::numeric_limits<double>::quiet_NaN(),
                                 kInfinity,
                                 kInfinity,
                                 0.0,
                                 1 + 0x1p-8,
                                 1 + 0x3p-8,
                                 1 + 0x1p-11,
                                 1 + 0x3p-11,
                                 65519.0,
                                 65520.0};
  const double rate = random.pick(std::array{0.5, 0.05});
  for (double& value : tensor.values) {
    if (random.chance(rate)) value = round_to(type, std::copysign(random.pick(kSpecials), value));
  }
  // A whole window or row of one value is too rare to leave to chance. Half of the tensor goes to
  // those, in planes where it has enough of them.
  constexpr std::array kRuns{-kInfinity, kInfinity, kSpecials.front(), -0.0};
  constexpr Size kParts = 2 * std::ssize(kRuns);
  if (tensor.size() < kParts * kParts) return;
  Size unit = tensor.size();
  for (const Size size : tensor.shape) {
    if (tensor.size() / unit < kParts) unit /= size;
  }
  const Size run = tensor.size() / unit / kParts * unit;
  for (Size part = 0; part < std::ssize(kRuns); ++part)
    std::fill_n(tensor.values.begin() + 2 * part * run, run, round_to(type, kRuns.at(part)));
}

// A value below the range is mirrored, and one above it wraps round, so that few pile up at its
// ends. The period is an eighth too long, so that some do land on the upper one.
double into(const Interval& range, double value) {
  if (value < range.low) value = 2 * range.low - value;
  if (value > range.high && std::isfinite(range.low))
    value = range.low + std::fmod(value - range.low, (range.high - range.low) * 1.125);
  return std::clamp(value, range.low, range.high);
}

Tensor draw_reals(const Shape& shape, Data data, DType type, double largest,
                  const std::optional<Interval>& range, Random random) {
  Tensor tensor(shape);
  const Draw draw = distribution(data, type, tensor.size(), random);
  // Quantised integers fill their range, and three deviations reach its end.
  const double gain = is_integer(type) && data != Data::integers ? info(type).largest / 3 : 1;
  in_parallel(tensor.size(), [&](Size first, Size count) {
    const std::span<double> run = std::span(tensor.values).subspan(first, count);
    draw.fill(random.branch(first), run);
    for (double& value : run) value = std::min(std::max(gain * value, -largest), largest);
    if (range) {
      for (double& value : run) value = into(*range, value);
    }
    round_each(type, run);
  });
  return tensor;
}

// Powers of two round nothing, so results are exact and ties are ties.
Tensor draw_scales(const Shape& shape, Data data, DType type, Random random) {
  Tensor tensor(shape);
  const bool exact = data == Data::integers || random.chance(0.25);
  for (double& value : tensor.values) {
    const double exponent = 6 * random.uniform() - 5;
    value = round_to(type, std::exp2(exact ? std::round(exponent) : exponent));
  }
  return tensor;
}

Tensor draw_packed(const Shape& shape, DType type, const Random& random) {
  Tensor tensor(shape);
  in_parallel(tensor.size(), [&](Size first, Size count) {
    Random own = random.branch(first);
    for (double& value : std::span(tensor.values).subspan(first, count))
      value = round_to(type, static_cast<double>(own.bits() >> (64 - 8 * info(type).bytes)));
  });
  return tensor;
}

void clear_rows(Tensor& tensor, Random random) {
  const Size cols = tensor.shape.back();
  for (Size row = 0; row < row_count(tensor.shape); ++row) {
    if (random.chance(0.25)) std::fill_n(tensor.values.begin() + row * cols, cols, 0.0);
  }
}

void round_tensor(DType type, Tensor& tensor) {
  in_parallel(tensor.size(), [&](Size first, Size count) {
    round_each(type, std::span(tensor.values).subspan(first, count));
  });
}

// A precondition, with the op whose operands it speaks of.
struct Condition {
  const Contract* contract;
  const Assumption* assumption;
};

void edit_inputs(const Contract& contract, Case& subject,
                 const std::function<void(Values<double>&)>& edit) {
  Values<double> values = gather<double>(contract, subject);
  edit(values);
  for (auto& [name, tensor] : subject.tensors) round_tensor(subject.slots.at(name).type, tensor);
}

void impose(const Condition& condition, Case& subject) {
  edit_inputs(*condition.contract, subject, condition.assumption->impose);
}

// The domains of the op's forward and of the op, and what the candidate assumes.
std::vector<Condition> conditions_on(const Candidate& candidate) {
  const Contract* contract = candidate.contract;
  std::vector<Condition> conditions;
  for (const Contract* op : {contract->forward, contract}) {
    if (op != nullptr && op->domain) conditions.push_back({op, &*op->domain});
  }
  for (const std::string& name : candidate.assume)
    conditions.push_back({contract, find_named(contract->assumptions, name)});
  return conditions;
}

std::optional<std::string> unsupported_values(const Case& subject, const Operand& operand,
                                              const Candidate& candidate) {
  const auto& values = subject.tensors.at(operand.name).values;
  const DType type = subject.slots.at(operand.name).type;
  Interval range{-std::numeric_limits<double>::infinity(), std::numeric_limits<double>::infinity()};
  if (operand.range)
    range = {round_to(type, operand.range->low), round_to(type, operand.range->high)};
  const double longest = operand.longest ? as_real(operand.longest->evaluate(subject.settings)) : 0;
  const bool checks_range = !candidate.is_bound() ||
                            contains(candidate.claims, Check::index_safe) ||
                            candidate.contract->operand(operand.name) == nullptr;
  if (operand.holds_integers()) {
    range = {checks_range || operand.may_be_none ? operand.least_integer() : 0,
             checks_range ? info(DType::u32).largest : longest};
    if (operand.content == Operand::Content::offsets && !checks_range &&
        !are_in_order(values, static_cast<Size>(longest)))
      return fmt::format("{} does not rise from 0 to {}", operand.name, longest);
  }
  if (subject.data != Data::special || !operand.any_value) {
    const std::optional<double> extra = subject.contract->extra_index(operand, subject.settings);
    const auto outside = [&](double value) {
      return (value < range.low || value > range.high) && value != extra;
    };
    if (const auto stray = std::ranges::find_if(values, outside); stray != values.end()) {
      return fmt::format("{}{} is {}, which is out of range{}", operand.name,
                         position(subject.shape(operand.name), stray - values.begin()), *stray,
                         operand.holds_integers() && !checks_range
                             ? "; if the kernel takes that, claim index_safe"
                             : "");
    }
  }
  if (operand.content != Operand::Content::distinct_indices) return std::nullopt;
  std::set<double> seen;
  const auto repeats = [&](double index) { return index <= longest && !seen.insert(index).second; };
  if (std::ranges::any_of(values, repeats)) return operand.name + " has duplicates";
  return std::nullopt;
}

}  // namespace

bool draws_inputs_alike(const CaseSpec& spec) {
  return spec.data == Data::integers ||
         (spec.contract->is_traced && Random(spec.seed).branch("alike").chance(0.25));
}

Case draw_values(const CaseSpec& spec, const Candidate& candidate) {
  const Contract& contract = *spec.contract;
  const double largest = candidate.compute == Compute::f16 ? kLargestValueInF16 : kLargestValue;
  // The forward's first input always has the spec's kind of data, and the others half the time.
  const std::string& leading =
      (contract.forward != nullptr ? contract.forward : &contract)->operands.front().name;
  std::vector<std::string> spiked;
  if (spec.data == Data::spikes) spiked = spiked_inputs(spec);
  Case result{spec};
  for (const Operand& operand : contract.case_operands) {
    if (!spec.has_values(operand) || operand.role == Operand::Role::saved) continue;
    Random random = Random(spec.seed).branch(operand.name);
    const Shape shape = spec.shape(operand.name);
    const DType type = spec.slots.at(operand.name).type;
    Tensor& tensor = result.tensors[operand.name];
    if (operand.holds_integers()) {
      tensor = draw_integers(spec, operand, !candidate.is_bound(), random);
      continue;
    }
    if (operand.content == Operand::Content::scales || is_packed(type)) {
      tensor = is_packed(type) ? draw_packed(shape, type, random)
                               : draw_scales(shape, spec.data, type, random);
      continue;
    }
    if (contains(spiked, operand.name)) {
      tensor = Tensor(shape);
      continue;
    }
    const bool follows = operand.name == leading || draws_inputs_alike(spec) || random.chance(0.5);
    tensor =
        draw_reals(shape, follows ? spec.data : Data::normal, type, largest, operand.range, random);
    if (spec.data == Data::special && operand.any_value) plant_specials(tensor, type, random);
    if (spec.data == Data::masked && operand.content == Operand::Content::logits)
      mask_logits(tensor, type, largest, random);
    if (spec.data == Data::sparse && operand.zero_rows) clear_rows(tensor, random.branch("rows"));
  }

  if (spec.data == Data::spikes) plant_spikes(result);
  if (contract.arrange) {
    Random random = Random(spec.seed).branch("arrange");
    edit_inputs(contract, result, [&](Values<double>& values) {
      values.limit_inputs(largest);
      contract.arrange(values, spec.data, random);
    });
  }
  for (const Condition& condition : conditions_on(candidate)) impose(condition, result);
  derive_inputs(result);
  return result;
}

void derive_inputs(Case& subject) {
  for (auto& [name, tensor] : subject.tensors) {
    const std::string& over = subject.slots.at(name).over;
    if (!over.empty()) tensor = subject.tensors.at(over);
  }
  std::optional<Values<double>> forward;
  for (const Operand* operand : subject.present()) {
    if (operand->role != Operand::Role::saved) continue;
    if (!forward) forward.emplace(evaluate<double>(*subject.contract->forward, subject));
    Tensor& saved = subject.tensors[operand->name] = std::move(forward->tensor(operand->name));
    round_tensor(subject.slots.at(operand->name).type, saved);
  }
}

std::optional<std::string> unsupported_saved(const Case& subject, const Candidate& candidate) {
  if (auto unsupported_reason = candidate.unsupported_reason(subject)) return unsupported_reason;
  if (subject.data != Data::spikes && !contains(data_kinds(candidate), subject.data))
    return "it does not take " + name_of(subject.data) + " values";
  for (const Operand& operand : subject.contract->case_operands) {
    if (!subject.has_values(operand) || operand.role == Operand::Role::saved) continue;
    if (auto unsupported_reason = unsupported_values(subject, operand, candidate))
      return unsupported_reason;
  }
  for (const Condition& condition : conditions_on(candidate)) {
    Case edited = subject;
    impose(condition, edited);
    if (encode_case(edited) == encode_case(subject)) continue;
    const Assumption& broken = *condition.assumption;
    return contains(candidate.assume, broken.name)
               ? "it assumes " + broken.name
               : fmt::format("the op's domain is \"{}\"", broken.words);
  }
  return std::nullopt;
}

Case case_of(const CaseSpec& spec, const std::filesystem::path& file, const Candidate& candidate) {
  return file.empty() ? draw_values(spec, candidate) : load_case(file);
}

}  // namespace kassay
