#include "fuzz/shrink/shrink_values.hpp"

#include <cmath>

#include "compare/checks/expectation.hpp"
#include "compare/values/values.hpp"

namespace kassay {
namespace {

constexpr double kLargestSmallInteger = 3;
constexpr double kMostTries = 150;
// In elements judged, so that a large case gets few tries.
constexpr double kMostEffort = 1e6;

// As opposed to those that derive_inputs() sets.
bool has_free_values(const Case& subject, const Operand& operand) {
  return subject.tensors.contains(operand.name) && operand.role != Operand::Role::saved &&
         subject.slots.at(operand.name).over.empty();
}

// Adding zero makes −0 plain.
double small(double whole) {
  return std::clamp(whole, -kLargestSmallInteger, kLargestSmallInteger) + 0.0;
}

// Each gives a plainer value or the same one, so the search never goes back.
constexpr std::array<double (*)(double), 5> kWays{
    [](double) { return 0.0; },
    [](double value) { return value == 0 ? value : 1; },
    [](double value) { return small(std::round(value)); },
    [](double value) { return small(std::copysign(std::ceil(std::abs(value)), value)); },
    [](double value) { return std::round(value) + 0.0; },
};

bool is_evidence(const Case& subject, const Candidate& candidate) {
  return Expectation(subject, candidate.precision(subject)).is_evidence();
}

// Normal and offset data have tighter budgets, which hold only for roundings that are random.
// Edited data must not be taken for them.
Data kind_after_editing(const Case& subject) {
  const auto is_small_integer = [](double value) {
    return value == std::round(value) && std::abs(value) <= kLargestSmallInteger;
  };
  const bool all_small = std::ranges::all_of(subject.tensors, [&](const auto& entry) {
    const Operand& operand = *find_named(subject.contract->case_operands, entry.first);
    return !has_free_values(subject, operand) || operand.holds_integers() ||
           std::ranges::all_of(entry.second.values, is_small_integer);
  });
  if (all_small) return Data::integers;
  return subject.data == Data::normal || subject.data == Data::offset ? Data::sparse : subject.data;
}

}  // namespace

ValueShrinker::ValueShrinker(const Candidate& candidate, Check check, Case failing)
    : candidate_(candidate),
      check_(check),
      failing_(std::move(failing)),
      is_evidence_(is_evidence(failing_, candidate)),
      tries_left_(
          std::min(kMostEffort / static_cast<double>(failing_.work() + 1) + 2, kMostTries)) {
  for (const Operand& operand : failing_.contract->case_operands) {
    if (has_free_values(failing_, operand))
      edits_.push_back({operand.name, 0, failing_.tensors.at(operand.name).size()});
  }
}

// Every way is tried on a run before its halves get their turn.
ValueShrinker::Edit ValueShrinker::next_edit() {
  Edit edit = edits_.front();
  if (++edits_.front().way < kWays.size()) return edit;
  edits_.pop_front();
  const auto run =
      std::span(failing_.tensors.at(edit.operand).values).subspan(edit.first, edit.count);
  if (edit.count > 1 && std::ranges::any_of(run, [](double value) { return value != 0; })) {
    const Size half = edit.count / 2;
    edits_.push_back({edit.operand, edit.first, half});
    edits_.push_back({edit.operand, edit.first + half, edit.count - half});
  }
  return edit;
}

std::optional<Case> ValueShrinker::edited(const Edit& edit) const {
  const auto run_of = [&](auto& subject) {
    return std::span(subject.tensors.at(edit.operand).values).subspan(edit.first, edit.count);
  };
  // An earlier way that gives the same values has been tried.
  const auto agree = [&](auto other) {
    return std::ranges::equal(run_of(failing_), run_of(failing_), {}, kWays.at(edit.way), other);
  };
  if (agree(std::identity()) || std::ranges::any_of(std::span(kWays).first(edit.way), agree))
    return std::nullopt;

  Case result = failing_;
  std::ranges::transform(run_of(failing_), run_of(result).begin(), kWays.at(edit.way));
  result.data = kind_after_editing(result);
  if (unsupported_saved(result, candidate_) || candidate_.expects(check_, result))
    return std::nullopt;
  derive_inputs(result);
  if (is_evidence_ && !is_evidence(result, candidate_)) return std::nullopt;
  return result;
}

std::optional<Case> ValueShrinker::propose() {
  while (!edits_.empty() && tries_left_ > 0) {
    // One that the domain rules out costs time too, though less.
    std::optional<Case> proposal = edited(next_edit());
    tries_left_ -= proposal ? 1 : 0.125;
    if (proposal) return proposal;
  }
  return std::nullopt;
}

}  // namespace kassay
