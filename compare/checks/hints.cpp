#include "compare/checks/hints.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compare/case/case_file.hpp"
#include "compare/case/evaluate.hpp"

namespace kassay {
namespace {

constexpr Size kVectorBytes = 16;

bool passes_as(Trial& trial, bool fast_math, Compute compute) {
  Candidate relaxed = trial.contender.candidate;
  if (std::tie(fast_math, compute) == std::tie(relaxed.fast_math, relaxed.compute)) return false;
  std::tie(relaxed.fast_math, relaxed.compute) = std::tie(fast_math, compute);
  // Such a kernel is given no subnormals.
  return trial.subject.data == Data::subnormal ||
         Expectation(trial.subject, relaxed.precision(trial.subject))
             .compare(trial.first)
             .message.empty();
}

bool breaks(const Case& subject, const Assumption& assumption) {
  // The values are views of this copy, and editing them changes it.
  Case edited{static_cast<const Recipe&>(subject), subject.tensors};
  Values<double> values = gather<double>(*edited.contract, edited);
  assumption.impose(values);
  return encode_case(edited) != encode_case(subject);
}

}  // namespace

std::vector<std::string> hints_from_layout(const Candidate& candidate, const Recipe& recipe,
                                           const Outcome& failure) {
  std::vector<std::string> hints;
  if (!candidate.is_bound()) return hints;
  std::vector<std::string> conditions;
  bool is_empty = false;
  for (const Dimension& dimension : recipe.contract->dimensions) {
    if (dimension.least == 0) conditions.push_back(dimension.name + " > 0");
    is_empty = is_empty || recipe.integer(dimension.name) == 0;
  }
  if (is_empty) {
    hints.push_back(
        fmt::format(R"(only empty cases fail; if the kernel does not take those, set where = "{}")",
                    fmt::join(conditions, " && ")));
  }
  const bool is_displaced = std::ranges::any_of(recipe.slots, [](const auto& entry) {
    const Slot& slot = entry.second;
    return (slot.offset | slot.padding) * static_cast<Size>(info(slot.type).bytes) % kVectorBytes !=
           0;
  });
  if (failure.cause == cause_of(emulator::Fault::misaligned) ||
      failure.message.find("cudaErrorMisalignedAddress") != std::string::npos) {
    hints.push_back(fmt::format(
        R"(if the kernel needs aligned vectors, set align = 16, and for its rows a condition such as where = "{} % {} == 0")",
        recipe.contract->dimensions.back().name, kVectorBytes / info(recipe.dtype).bytes));
  } else if (is_displaced) {
    hints.emplace_back(
        "only cases with an operand off alignment fail; if the kernel needs it, set align = 16");
  }
  return hints;
}

std::vector<std::string> hints_from_values(Trial& trial) {
  std::vector<std::string> hints;
  const Candidate& candidate = trial.contender.candidate;
  const Case& subject = trial.subject;
  if (!candidate.is_bound() || !trial.verdict.failed(Check::value)) return hints;
  for (const Assumption& assumption : subject.contract->assumptions) {
    if (!breaks(subject, assumption)) continue;
    hints.push_back(fmt::format(R"(if the kernel may assume that {}, set assume = ["{}"])",
                                assumption.words, assumption.name));
  }
  if (passes_as(trial, true, candidate.compute))
    hints.emplace_back(
        R"(approximate intrinsics would explain it; if they are meant, set math = "fast")");
  // TF32 is met only in products of matrices, whose work has three sizes.
  const bool multiplies = subject.contract->flops.names().size() >= 3;
  const auto [compute, name] =
      subject.dtype == DType::f32
          ? std::pair(Compute::tf32, std::string("tf32"))
          : std::pair(subject.dtype == DType::f16 ? Compute::f16 : Compute::bf16,
                      name_of(subject.dtype));
  if ((compute != Compute::tf32 || multiplies) && passes_as(trial, candidate.fast_math, compute)) {
    hints.push_back(fmt::format(
        R"(arithmetic in {0} would explain it; if that is meant, set compute = "{0}")", name));
  }
  return hints;
}

}  // namespace kassay
