#include "fuzz/values.hpp"

#include <limits>

#include "compare/base/random.hpp"
#include "compare/case/case_file.hpp"
#include "compare/case/evaluate.hpp"
#include "fuzz/draw.hpp"

namespace kassay {
namespace {

// Up to here no sound f32 algorithm overflows on a product of a few values, or on a sum of those.
// In f16 arithmetic, whose range ends at 65504, that holds only for small ones.
constexpr double kLargestValue = 1e4;
constexpr double kLargestValueInF16 = 8;

using Draw = std::function<double(Random&)>;

// `setup` decides what the whole tensor shares, such as its scale.
Draw distribution(Data data, DType type, Size size, Random& setup) {
  const auto scaled = [](double scale) { return [=](Random& r) { return scale * r.normal(); }; };
  const auto sign = [](Random& r) { return r.chance(0.5) ? 1.0 : -1.0; };
  switch (data) {
    case Data::normal:
    case Data::masked: return scaled(1);
    // Their sums are exact, and they are full of ties and zeros.
    case Data::integers: return [](Random& r) { return static_cast<double>(r.between(-3, 3)); };
    case Data::small: return scaled(setup.pick(std::array{1e-2, 1e-3, 1e-4, 1e-6}));
    case Data::large: return scaled(setup.pick(std::array{10.0, 100.0, 3000.0}));
    case Data::subnormal: return scaled(info(type).least_normal / 4);
    case Data::offset:
      return [mean = sign(setup) * (setup.chance(0.5) ? 100 : 1000)](Random& r) {
        return mean + r.normal();
      };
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

// Each row gets −∞ in a long prefix, here and there, or everywhere.
void mask_logits(Tensor& logits, Random& random) {
  const Size cols = logits.shape.back();
  for (Size row = 0; row < row_count(logits.shape); ++row) {
    const Size prefix = random.pick(std::array<Size, 5>{0, 0, cols / 2, cols - 1, cols});
    const double rate = prefix == 0 ? 0.4 : 0;
    for (Size col = 0; col < cols; ++col) {
      if (col < prefix || random.chance(rate))
        logits.values[row * cols + col] = -std::numeric_limits<double>::infinity();
    }
  }
}

Tensor draw_reals(const Shape& shape, Data data, DType type, double largest, Random random) {
  Tensor tensor(shape);
  const Draw draw = distribution(data, type, tensor.size(), random);
  in_parallel(tensor.size(), [&](Size first, Size count) {
    Random own = random.branch(first);
    for (double& value : std::span(tensor.values).subspan(first, count)) {
      value = round_to(type, std::clamp(draw(own), -largest, largest));
    }
  });
  return tensor;
}

Tensor draw_lengths(const Shape& shape, Size longest, DType type, bool beyond, Random random) {
  Tensor tensor(shape);
  for (double& value : tensor.values) {
    const Size any = random.between(0, longest);
    const Size excess =
        beyond ? random.pick(std::array<Size, 2>{longest + 1, 0xffffffff}) : longest;
    const std::array<Size, 8> lengths{
        0,     std::min<Size>(1, longest), std::max<Size>(longest - 1, 0), longest, any, any, any,
        excess};
    value = round_to(type, static_cast<double>(random.pick(lengths)));
  }
  return tensor;
}

void impose(const std::string& assumption, Case& subject) {
  Values<double> values = gather<double>(*subject.contract, subject);
  find_named(subject.contract->assumptions, assumption)->impose(values);
}

}  // namespace

Case realise(const Recipe& recipe, const Candidate& candidate) {
  const Contract& contract = *recipe.contract;
  const double largest = candidate.compute == Compute::f16 ? kLargestValueInF16 : kLargestValue;
  // The forward's first input always has the recipe's kind of data, and the others half the time.
  const std::string& leading =
      (contract.forward != nullptr ? contract.forward : &contract)->operands.front().name;
  Case result{recipe};
  for (const Operand& operand : contract.case_operands) {
    if (!recipe.has_values(operand) || operand.role == Operand::Role::saved) continue;
    Random random = Random(recipe.seed).branch(operand.name);
    const Shape shape = recipe.shape(operand.name);
    const DType type = recipe.slots.at(operand.name).type;
    Tensor& tensor = result.tensors[operand.name];
    if (operand.content == Operand::Content::lengths) {
      tensor = draw_lengths(shape, operand.longest->integer(recipe.settings), type,
                            !candidate.is_bound(), random);
      continue;
    }
    const bool follows =
        operand.name == leading || recipe.data == Data::integers || random.chance(0.5);
    tensor = draw_reals(shape, follows ? recipe.data : Data::normal, type, largest, random);
    if (recipe.data == Data::masked && operand.content == Operand::Content::logits)
      mask_logits(tensor, random);
  }

  for (const std::string& name : candidate.assume) impose(name, result);

  std::optional<Values<double>> forward;
  for (const Operand* operand : recipe.present()) {
    if (operand->role != Operand::Role::saved) continue;
    if (!forward) forward.emplace(evaluate<double>(*contract.forward, result));
    Tensor& saved = result.tensors[operand->name] = std::move(forward->tensor(operand->name));
    const DType type = recipe.slots.at(operand->name).type;
    for_each_index(saved.size(),
                   [&](Size index) { saved.values[index] = round_to(type, saved.values[index]); });
  }
  return result;
}

std::optional<std::string> objection_to_saved(const Case& subject, const Candidate& candidate) {
  if (auto objection = candidate.objection(subject)) return objection;
  if (!contains(data_kinds(candidate), subject.data))
    return "it does not take " + name_of(subject.data) + " values";
  for (const Operand& operand : subject.contract->case_operands) {
    if (operand.content != Operand::Content::lengths || !subject.has(operand.name)) continue;
    const bool checks_range =
        !candidate.is_bound() || candidate.contract->operand(operand.name) == nullptr;
    const double most = checks_range ? info(DType::u32).largest
                                     : as_real(operand.longest->evaluate(subject.settings));
    if (!std::ranges::all_of(subject.tensors.at(operand.name).values,
                             [&](double length) { return length >= 0 && length <= most; })) {
      return operand.name + " is out of range";
    }
  }
  for (const std::string& name : candidate.assume) {
    Case edited = subject;
    impose(name, edited);
    if (encode_case(edited) != encode_case(subject)) return "it assumes " + name;
  }
  return std::nullopt;
}

Case case_of(const Recipe& recipe, const std::filesystem::path& file, const Candidate& candidate) {
  return file.empty() ? realise(recipe, candidate) : load_case(file);
}

}  // namespace kassay
