#include "compare/report/report.hpp"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "compare/report/findings.hpp"

namespace kassay {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormat = 1;
constexpr std::array kStatuses{Status::passed, Status::failed, Status::expected, Status::not_run};

void put_unless_empty(Json& json, const char* key, const std::string& text) {
  if (!text.empty()) json[key] = text;
}

Json json_of(const Failure& failure) {
  Json json{{"message", failure.message}, {"finding", failure.finding}};
  put_unless_empty(json, "source", failure.source);
  put_unless_empty(json, "case", failure.smallest_case);
  put_unless_empty(json, "inputs", failure.inputs);
  put_unless_empty(json, "case_file", failure.case_file);
  put_unless_empty(json, "replay", failure.replay);
  return json;
}

Json json_of(const Result& result) {
  Json json{{"op", result.op},
            {"candidate", result.candidate},
            {"dtype", name_of(result.dtype)},
            {"check", name_of(result.check)},
            {"status", name_of(result.status)},
            {"cases", result.cases},
            {"failed_cases", result.failed_cases}};
  // JSON has no infinity, and a reader should still be able to compare.
  if (result.budget_used)
    json["budget_used"] = std::min(*result.budget_used, std::numeric_limits<double>::max());
  put_unless_empty(json, "reason", result.reason);
  for (const Failure& failure : result.failures) {
    if (json.contains("failure")) {
      json["other_failures"].push_back(json_of(failure));
    } else {
      json["failure"] = json_of(failure);
    }
  }
  return json;
}

}  // namespace

std::string name_of(Status status) {
  constexpr std::array kNames{"passed", "failed", "expected", "not_run"};
  return kNames.at(static_cast<std::size_t>(status));
}

void Report::add(std::vector<Result> of_candidate) {
  findings = number_findings(of_candidate, findings);
  std::ranges::move(of_candidate, std::back_inserter(results));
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
      found.push_back(fmt::format("{} did not run for {} ({}, {}): {}", name_of(result.check),
                                  result.op, result.candidate, name_of(result.dtype),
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

void to_json(Json& json, const Report& report) {
  json = {{"format", kFormat},
          {"environment",
           {{"kassay", KASSAY_VERSION},
            {"device", report.environment.device},
            {"device_name", report.environment.device_name},
            {"seed", report.environment.seed}}}};
  for (const Status status : kStatuses) json["summary"][name_of(status)] = report.count(status);
  json["results"] = Json::array();
  for (const Result& result : report.results) json["results"].push_back(json_of(result));
  if (!report.activities.empty()) json["coverage"] = report.activities;
  if (report.interrupted) json["interrupted"] = true;
}

std::string json_text(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace kassay
