#include "compare/report/report.hpp"

#include <fmt/format.h>

#include "compare/report/findings.hpp"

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

std::vector<std::string> Report::gaps(const std::vector<Check>& required) const {
  std::vector<std::string> found;
  for (const Result& result : results) {
    const bool needed = result.check == Check::value && result.cases == 0;
    const bool asked =
        std::ranges::count(required, result.check) > 0 && result.status == Status::not_run;
    if (needed || asked) {
      found.push_back(fmt::format("{} did not run for {}: {}", name_of(result.check), label(result),
                                  result.reason));
    }
  }
  for (const Check check : required) {
    if (std::ranges::count(results, check, &Result::check) == 0) {
      found.push_back(name_of(check) + " is required, and applies to nothing that was selected");
    }
  }
  const auto lacks_large = [](const Activity& one) { return one.large && one.large->cases == 0; };
  if (!activities.empty() && std::ranges::all_of(activities, lacks_large))
    found.push_back("no large case ran: " + activities.front().large->obstacle);
  return found;
}

std::string label(const Result& result) {
  return fmt::format("{} ({}, {})", result.op, result.candidate, name_of(result.dtype));
}

std::string totals(const Report& report) {
  std::string text = fmt::format("{} passed, {} failed, {} expected, {} not run",
                                 report.count(Status::passed), report.count(Status::failed),
                                 report.count(Status::expected), report.count(Status::not_run));
  if (report.findings > 0)
    text += fmt::format("; {} finding{}", report.findings, report.findings > 1 ? "s" : "");
  return report.interrupted ? text + "; interrupted" : text;
}

}  // namespace kassay
