#include "compare/checks/hints.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compare/case/case_file.hpp"
#include "compare/case/evaluate.hpp"
#include "compare/checks/bias.hpp"
#include "compare/checks/judge.hpp"
#include "compare/checks/parts.hpp"

namespace kassay {
namespace {

constexpr Size kVectorBytes = 16;
constexpr const char* kTruncates =
    "results are cut short toward zero as they are stored: round them to nearest";

bool meets(const Expectation& expectation, const Run& run) {
  return expectation.compare(run).message.empty();
}

// Whether every element is right, or is what cutting a right one short would store.
bool is_truncated(CaseRun& case_run) {
  bool any = false;
  for (const auto& [name, stored] : case_run.first.outputs) {
    const Wanted& wanted = case_run.expectation().of(name);
    for (Size index = 0; index < wanted.values.size(); ++index) {
      const double got = stored.value(index);
      if (wanted.used(index, got) <= 1) continue;
      const double outward = got + std::copysign(spacing(stored.type, std::abs(got)), got);
      if (!is_narrow(stored.type) || wanted.used(index, round_to(stored.type, outward)) > 1)
        return false;
      any = true;
    }
  }
  return any;
}

// Roundings do not grow with the length of a sum as their bound does, and a lost term must not hide
// in that bound. So this takes the budget of the shortest sum.
bool is_explained_by(Hint::Kind key, CaseRun& case_run) {
  const Candidate& strict = case_run.loaded.candidate;
  Candidate loose = relaxed(strict, key, case_run.subject.dtype);
  if (loose.fast_math == strict.fast_math && loose.compute == strict.compute) return false;
  if (key == Hint::Kind::compute) loose.chain = "1";
  // Such a kernel is given no subnormals.
  return (key != Hint::Kind::steps && case_run.subject.data == Data::subnormal) ||
         meets(Expectation(case_run.subject, loose.precision(case_run.subject)), case_run.first);
}

// None if the case holds to the assumption already.
std::optional<Case> imposed(const Assumption& assumption, const Case& subject) {
  // The values are views of this copy, and editing them changes it.
  Case edited = subject;
  Values<double> values = gather<double>(*edited.contract, edited);
  assumption.impose(values);
  for (auto& [name, tensor] : edited.tensors) round_each(edited.slots.at(name).type, tensor.values);
  if (encode_case(edited) == encode_case(subject)) return std::nullopt;
  return edited;
}

Hint hint_for(const Assumption& assumption) {
  return {Hint::Kind::assume,
          fmt::format(R"(if the kernel may assume that {}, set assume = ["{}"])", assumption.words,
                      assumption.name)};
}

void add_arithmetic_hints(CaseRun& case_run, std::vector<Hint>& hints) {
  const Case& subject = case_run.subject;
  // Where every element is in budget, no wider budget explains it.
  if (meets(case_run.expectation(), case_run.first)) {
    const Outcome& value = case_run.verdict.outcomes.at(Check::value);
    if (value.cause == kBiased && value.message.find("too near zero") != std::string::npos)
      hints.push_back({Hint::Kind::diagnosis, kTruncates});
    return;
  }
  if (const auto& lookalike = subject.contract->lookalike;
      lookalike &&
      meets({subject, case_run.loaded.candidate.precision(subject), true}, case_run.first))
    hints.push_back({Hint::Kind::diagnosis, "the kernel computes " + lookalike->words});
  if (is_truncated(case_run)) hints.push_back({Hint::Kind::diagnosis, kTruncates});
  if (is_explained_by(Hint::Kind::steps, case_run)) {
    hints.push_back(
        {Hint::Kind::steps,
         R"(storing a step in the half type, or tensor cores, would explain it; if that is meant, leave out compute = "f32")"});
    return;
  }
  if (is_explained_by(Hint::Kind::math, case_run)) {
    hints.push_back(
        {Hint::Kind::math,
         R"(approximate intrinsics would explain it; if they are meant, set math = "fast")"});
  }
  // TF32 is met only in products of matrices, whose work has three sizes.
  const bool is_f32 = subject.dtype == DType::f32;
  if ((!is_f32 || subject.contract->flops.names().size() >= 3) &&
      is_explained_by(Hint::Kind::compute, case_run)) {
    hints.push_back(
        {Hint::Kind::compute,
         fmt::format(R"(arithmetic in {0} would explain it; if that is meant, set compute = "{0}")",
                     is_f32 ? "tf32" : name_of(subject.dtype))});
  }
}

}  // namespace

Candidate relaxed(Candidate candidate, Hint::Kind key, DType dtype) {
  if (key == Hint::Kind::math) candidate.fast_math = true;
  if (key == Hint::Kind::steps && candidate.compute == Compute::f32)
    candidate.compute = Compute::unstated;
  if (key == Hint::Kind::compute)
    candidate.compute = dtype == DType::f32   ? Compute::tf32
                        : dtype == DType::f16 ? Compute::f16
                                              : Compute::bf16;
  return candidate;
}

std::vector<Hint> hints_from_layout(const Candidate& candidate, const CaseSpec& spec,
                                    const Outcome& failure) {
  std::vector<Hint> hints;
  if (!candidate.is_bound()) return hints;
  std::vector<std::string> conditions;
  bool is_empty = false;
  for (const Dimension& dimension : spec.contract->dimensions) {
    if (dimension.least == 0) conditions.push_back(dimension.name + " > 0");
    is_empty = is_empty || spec.integer(dimension.name) == 0;
  }
  if (is_empty) {
    hints.push_back(
        {Hint::Kind::where,
         fmt::format(
             R"(only empty cases fail; if the kernel does not take those, set where = "{}")",
             fmt::join(conditions, " && "))});
  }
  if (candidate.is_function() && (failure.cause == cause_of(emulator::Fault::write_to_input) ||
                                  failure.message.starts_with("wrote to the input"))) {
    hints.push_back({Hint::Kind::diagnosis,
                     "if the function is meant to overwrite that input, list it in `clobbers`"});
  }
  if (candidate.is_function() &&
      failure.message.find("went to the default stream") != std::string::npos) {
    hints.push_back({Hint::Kind::diagnosis,
                     "launch on at::cuda::getCurrentCUDAStream(); if the default stream is meant, "
                     "pass default_stream=True"});
  }
  const bool is_displaced = std::ranges::any_of(spec.slots, [](const auto& entry) {
    const Slot& slot = entry.second;
    return (slot.offset | slot.padding) * static_cast<Size>(info(slot.type).bytes) % kVectorBytes !=
           0;
  });
  if (failure.cause == cause_of(emulator::Fault::misaligned) ||
      failure.message.find("cudaErrorMisalignedAddress") != std::string::npos) {
    hints.push_back(
        {Hint::Kind::where,
         fmt::format(
             R"(if the kernel needs aligned vectors, set align = 16, and for its rows a condition such as where = "{} % {} == 0")",
             spec.contract->dimensions.back().name, kVectorBytes / info(spec.dtype).bytes)});
  } else if (is_displaced) {
    hints.push_back(
        {Hint::Kind::align,
         "only cases with an operand off alignment fail; if the kernel needs it, set align = 16"});
  }
  return hints;
}

std::vector<Hint> hints_from_inputs(const Candidate& candidate, const Case& subject) {
  std::vector<Hint> hints;
  for (const Assumption& assumption : subject.contract->assumptions) {
    if (candidate.is_bound() && imposed(assumption, subject)) hints.push_back(hint_for(assumption));
  }
  return hints;
}

std::vector<Hint> hints_from_values(CaseRun& case_run) {
  std::vector<Hint> hints;
  const std::set<Symptom> symptoms = case_run.verdict.symptoms();
  if (!case_run.loaded.candidate.is_bound() || symptoms.empty() ||
      case_run.subject.work() > kLargestWholeWork)
    return hints;
  const auto still_fails = [&](const Case& edited) {
    if (!case_run.loaded.device.usable()) return false;
    CaseRun again(case_run.loaded, edited);
    judge_first_run(again);
    return std::ranges::includes(again.verdict.symptoms(), symptoms, std::less());
  };
  for (const Assumption& assumption : case_run.subject.contract->assumptions) {
    const std::optional<Case> edited = imposed(assumption, case_run.subject);
    if (edited && !still_fails(*edited)) hints.push_back(hint_for(assumption));
  }
  if (case_run.verdict.failed(Check::value)) add_arithmetic_hints(case_run, hints);
  return hints;
}

}  // namespace kassay
