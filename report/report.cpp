#include "report/report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/conclusion.hpp"
#include "report/findings.hpp"

namespace kassay {

std::string name_of(Status status) {
  constexpr std::array kNames{"passed", "failed", "expected", "not_run"};
  return kNames.at(static_cast<std::size_t>(status));
}

void Report::add(std::vector<Result> of_candidate) {
  findings = number_findings(of_candidate, findings);
  std::ranges::move(of_candidate, std::back_inserter(results));
}

void Report::add_all(std::vector<Result> of_candidates) {
  for (auto first = of_candidates.begin(); first != of_candidates.end();) {
    const auto end = std::find_if(first, of_candidates.end(), [&](const Result& result) {
      return result.op != first->op || result.candidate != first->candidate;
    });
    add({std::make_move_iterator(first), std::make_move_iterator(end)});
    first = end;
  }
}

Size Report::count(Status status) const {
  return std::ranges::count(results, status, &Result::status);
}

void Excuse::add(const Excuse& other) {
  const Size all = cases + other.cases;
  if (cases == 0 || other.found_in < found_in) *this = other;
  cases = all;
}

std::string Gap::sentence() const {
  return fmt::format("not judged: {}, since {}.{}{}", what, why, remedy.empty() ? "" : " ", remedy);
}

std::string Timed::label() const {
  return fmt::format("{} ({}, {}) {}", op, candidate, dtype, workload);
}

std::string label(const Result& result) {
  return fmt::format("{} ({}, {})", result.op, result.candidate, name_of(result.dtype));
}

std::vector<std::string> excuses_in_words(const Result& result) {
  std::vector<std::string> lines;
  lines.reserve(result.excuses.size());
  for (const Excuse& excuse : result.excuses) {
    lines.push_back(fmt::format("{}; excused on {} of {} cases, as: {}", excuse.reason,
                                excuse.cases, result.cases, excuse.message));
  }
  if (lines.empty() && result.status == Status::expected) lines.push_back(result.reason);
  return lines;
}

std::string totals(const Report& report) {
  std::string text = fmt::format("{} passed, {} failed, {} expected, {} not run",
                                 report.count(Status::passed), report.count(Status::failed),
                                 report.count(Status::expected), report.count(Status::not_run));
  if (const auto timings = report.timings(); report.results.empty() && !timings.empty()) {
    text = fmt::format("{} benchmark{}, {} failed", timings.size(), timings.size() > 1 ? "s" : "",
                       std::ranges::count_if(timings, &Timed::failed));
  }
  if (report.program) text = (report.results.empty() ? "" : text + "; ") + report.program->totals();
  for (const auto& [count, noun] : {std::pair<Size, const char*>(report.findings, "finding"),
                                    {std::ssize(conclude(report).gaps), "gap"}}) {
    if (count > 0) text += fmt::format("; {} {}{}", count, noun, count > 1 ? "s" : "");
  }
  return report.interrupted ? text + "; interrupted" : text;
}

}  // namespace kassay
