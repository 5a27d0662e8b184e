// What became of planted faults. docs/mutation.md defines the terms, and docs/formats.md the JSON.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "compare/base/tensor.hpp"
#include "compare/contract/check.hpp"

namespace kassay {

// A check that fails on a case for the mutant, and not for the kernel as it is.
struct Catch {
  Check check = Check::value;
  std::string in_case;  // in words
};

// What one series of cases did to a mutant.
struct Trace {
  bool reached = false;  // the changed instruction ran
  bool changed = false;  // a result's bits differed
  std::optional<Catch> caught;
  bool finished = false;
};

enum class Fate { caught, survived, unreached, no_effect, undecided };

struct MutantResult {
  std::string op;
  std::string candidate;
  std::string kernel;
  std::string kind;
  std::string change;
  std::string source;
  Trace suite;
  Trace allclose;
  Trace longer;

  [[nodiscard]] Fate fate() const;
};

struct MutationReport {
  Size population = 0;
  bool has_longer_run = false;
  bool interrupted = false;
  std::vector<MutantResult> mutants;
};

void to_json(nlohmann::ordered_json& json, const MutationReport& report);
// The counts for each kind, the survivors by source line, and the scores.
std::string render(const MutationReport& report);

}  // namespace kassay
