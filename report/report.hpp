// The results of a run. docs/formats.md describes the JSON.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compare/checks/verdict.hpp"
#include "compare/workers/case_record.hpp"
#include "contracts/types/dtype.hpp"
#include "contracts/types/tensor.hpp"
#include "report/coverage.hpp"
#include "report/program.hpp"
#include "report/sweeps.hpp"

namespace kassay {

enum class Status { passed, failed, expected, not_run };

inline constexpr std::array kStatuses{Status::passed, Status::failed, Status::expected,
                                      Status::not_run};

inline constexpr const char* kNoCaseApplied = "no case was of a kind that it applies to";

inline constexpr const char* kNotClaimed = "the candidate does not claim it";

struct Failure {
  std::string message;
  std::string source;
  std::string smallest_case;  // in words; empty when no case is at fault
  std::string inputs;         // its values, when they are few
  std::string case_file;
  std::string replay;  // a shell command, or a call in the language that gave the op
  bool replays_alone = true;
  Size cases = 0;  // that failed in this way
  Rank found_in;   // the first of those, which was then shrunk
  FailureMap map;
  std::vector<std::string> hints;  // preconditions that would excuse them all, the likeliest first

  Symptom symptom;
  std::set<Symptom> symptoms;  // all that its smallest case has
  int finding = 0;             // shared by the failures with one cause; counts from 1
  bool is_effect = false;      // of another failure in its finding
};

// The failures that one entry of `expect` covered.
struct Excuse {
  std::string reason;
  Size cases = 0;
  std::string message;  // of the smallest
  Rank found_in;

  void add(const Excuse& other);
};

// Cases that were drawn, and that a tool could not look at or that were dropped.
struct Refusal {
  Size cases = 0;  // 0 when the report does not say
  std::string reason;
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
  std::string reason;                // why it did not run, or why its failure is expected
  std::vector<Failure> failures;     // one for each cause, the smallest case first
  std::optional<Accuracy> accuracy;  // for `value`
  Evidence evidence;                 // the same
  std::vector<Excuse> excuses;
  std::optional<Refusal> refusal;

  // What a row of the table is about.
  [[nodiscard]] auto subject() const { return std::tie(op, candidate, dtype); }
};

struct Environment {
  std::string device;  // "gpu", "emulator" or "cpu"
  std::string device_name;
  std::uint64_t seed = 0;
  // Each is empty when it is not known.
  std::string kassay;
  std::string command;
  std::string driver;
  std::string compiler;  // of the candidates
  std::string commit;
};

// Something that was asked for, and not judged.
struct Gap {
  std::string what;
  std::string why;
  std::string remedy;

  bool operator==(const Gap&) const = default;
  [[nodiscard]] std::string sentence() const;
};

// What a reader needs of a benchmark's measurement. Times are in µs, and 0 when not measured.
struct Timed {
  std::string op;
  std::string candidate;
  std::string dtype;
  std::string workload;
  double kernel = 0;
  double floor = 0;
  double cpu = 0;
  double spread = 0;
  bool failed = false;
  std::string note;
  double direct = 0;
  double graph = 0;
  std::optional<std::size_t> peer_of;  // the place of the one that it is compared with
  std::optional<SweepPlace> sweep;

  [[nodiscard]] auto subject() const { return std::tie(op, candidate, dtype, workload); }
  // "softmax (kassay, f16) rows=8 cols=8"
  [[nodiscard]] std::string label() const;
};

// How the note of a benchmark starts when its kernel was not judged.
inline constexpr std::string_view kUnchecked = "unchecked: ";

struct Report {
  Environment environment;
  std::vector<Result> results;      // those of a candidate, and within it of a dtype, are adjacent
  std::vector<Coverage> coverages;  // one for each candidate
  int findings = 0;
  bool interrupted = false;
  std::set<Check> required;
  std::vector<Gap> recorded_gaps;  // that nothing else here shows
  bool lacks_shards = false;       // it was merged from part of a campaign
  // As `bench` and `mutate` write them; null when absent.
  nlohmann::ordered_json benchmarks;
  nlohmann::ordered_json mutation;
  std::optional<ProgramRun> program;  // from `run`

  // Takes all the results of one candidate, and numbers their findings.
  void add(std::vector<Result> of_candidate);
  // The same for any number of candidates, each with its results adjacent.
  void add_all(std::vector<Result> of_candidates);

  [[nodiscard]] Size count(Status status) const;
  [[nodiscard]] std::vector<Timed> timings() const;
};

std::string name_of(Status status);
// "softmax (kassay, f16)"
std::string label(const Result& result);
// For each entry of `expect` that applied: its reason, how often, and what really happened.
std::vector<std::string> excuses_in_words(const Result& result);
// "12 passed, 1 failed, 0 expected, 0 not run; 1 finding; 2 gaps"
std::string totals(const Report& report);

}  // namespace kassay
