// The results of a run. docs/formats.md describes the JSON.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "compare/base/dtype.hpp"
#include "compare/base/tensor.hpp"
#include "compare/checks/verdict.hpp"
#include "compare/report/activity.hpp"

namespace kassay {

enum class Status { passed, failed, expected, not_run };

struct Failure {
  std::string message;
  std::string source;
  std::string smallest_case;  // in words; empty when no case is at fault
  std::string inputs;         // its values, when they are few
  std::string case_file;
  std::string replay;  // a shell command
  Size cases = 0;      // that failed in this way

  Symptom symptom;
  std::set<Symptom> symptoms;  // all that its smallest case has
  int finding = 0;             // shared by the failures with one cause; counts from 1
  bool is_effect = false;      // of another failure in its finding
};

// One check, of one candidate in one dtype.
struct Result {
  std::string op;
  std::string candidate;
  DType dtype = DType::f32;
  Check check = Check::value;
  Status status = Status::not_run;
  Size cases = 0;         // on which the check came to a verdict
  Size failed_cases = 0;  // expected failures included
  std::optional<double> budget_used;
  std::string reason;             // why it did not run, or why its failure is expected
  std::vector<Failure> failures;  // one for each cause, the smallest case first
};

struct Environment {
  std::string device;  // "gpu", "emulator" or "cpu"
  std::string device_name;
  std::uint64_t seed = 0;
};

struct Report {
  Environment environment;
  std::vector<Result> results;       // those of a candidate, and within it of a dtype, are adjacent
  std::vector<Activity> activities;  // one for each candidate
  int findings = 0;
  bool interrupted = false;

  // Takes all the results of one candidate, and numbers their findings.
  void add(std::vector<Result> of_candidate);

  [[nodiscard]] Size count(Status status) const;
  // Why a run without a finding is still no pass; empty when it is one.
  [[nodiscard]] std::vector<std::string> gaps(const std::vector<Check>& required) const;
};

std::string name_of(Status status);
void to_json(nlohmann::ordered_json& json, const Report& report);
// Indented, and valid whatever bytes the strings hold.
std::string json_text(const nlohmann::ordered_json& json);

// The table, each finding in full, and the totals.
std::string render(const Report& report);

}  // namespace kassay
