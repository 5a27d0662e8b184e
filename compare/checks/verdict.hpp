// What the checks said about one case.
#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "compare/contract/check.hpp"

namespace kassay {

struct Outcome {
  // A later kind outweighs an earlier one. `unsupported`: a tool could not look at the code.
  enum class Kind { not_run, passed, unsupported, failed };

  Kind kind = Kind::not_run;
  std::string message;  // what failed, or why it did not run
  std::string source;   // the kernel's "file:line", when known
};

struct Verdict {
  // A check that does not apply to the case has no entry.
  std::map<Check, Outcome> outcomes;
  double budget_used = 0;

  void pass(Check check) { note(check, {Outcome::Kind::passed}); }
  void fail(Check check, const std::string& message, const std::string& source = {}) {
    note(check, {Outcome::Kind::failed, message, source});
  }
  void skip(Check check, const std::string& reason) {
    note(check, {Outcome::Kind::not_run, reason});
  }
  // Passes when there is no complaint.
  void settle(Check check, const std::string& complaint) {
    complaint.empty() ? pass(check) : fail(check, complaint);
  }

  [[nodiscard]] bool is(Check check, Outcome::Kind kind) const {
    return outcomes.contains(check) && outcomes.at(check).kind == kind;
  }
  [[nodiscard]] bool passed(Check check) const { return is(check, Outcome::Kind::passed); }
  [[nodiscard]] bool failed(Check check) const { return is(check, Outcome::Kind::failed); }

  void note(Check check, const Outcome& outcome) {
    Outcome& kept = outcomes.try_emplace(check, outcome).first->second;
    if (outcome.kind > kept.kind) kept = outcome;
  }
};

void to_json(nlohmann::json& json, const Outcome& outcome);
void from_json(const nlohmann::json& json, Outcome& outcome);
void to_json(nlohmann::json& json, const Verdict& verdict);
void from_json(const nlohmann::json& json, Verdict& verdict);

}  // namespace kassay
