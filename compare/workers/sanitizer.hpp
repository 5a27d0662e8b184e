// `--sanitize`: cases run once more, in a process under NVIDIA's compute-sanitizer.
#pragma once

#include <array>

#include "compare/workers/worker_pool.hpp"

namespace kassay {

struct SanitizerTool {
  const char* name;
  Check check;  // that its findings belong to
};

inline constexpr std::array<SanitizerTool, 4> kSanitizerTools{{{"memcheck", Check::memory},
                                                               {"initcheck", Check::memory},
                                                               {"racecheck", Check::race},
                                                               {"synccheck", Check::race}}};

inline constexpr const char* kSanitizerCause = "sanitizer";

struct SanitizerOptions {
  int jobs = 1;
  // For each candidate: the shell command that calls run_listed_cases() on it, once the path of the
  // list is added as a last word.
  std::vector<std::string> commands;
};

// Adds to the verdicts. Each tool gets the jobs that ran to their end without a memory fault.
void sanitize(std::vector<Job>& jobs, const std::vector<Candidate>& candidates,
              const SanitizerOptions& sanitizer, const WorkerOptions& options);

// The first finding in a tool's output; passed when it ends by counting none.
Outcome read_sanitizer_log(const SanitizerTool& tool, const std::string& log);

// Runs the case once, each operand in an allocation of exactly its size. Returns the error that
// stopped it, or nothing.
std::string run_on_fresh_memory(const LoadedCandidate& loaded, const CaseRecord& one);

// The process under the sanitizer, which does that on the GPU for each case of the list. It ends
// at the first error, or when a case has had its time.
void run_listed_cases(const Candidate& candidate, const std::filesystem::path& list);

}  // namespace kassay
