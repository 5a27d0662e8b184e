// Runs cases on candidates in worker processes, shrinks and saves what fails, and reports.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>

#include "compare/candidate/rig.hpp"
#include "compare/report/report.hpp"

namespace kassay {

struct CampaignOptions {
  Platform platform;
  int jobs = 1;
  std::chrono::duration<double> timeout{60};  // for one case
  int sanitizer_jobs = 1;
  std::vector<Check> required;
  // Set to run the cases under compute-sanitizer too. Gives the shell command that calls
  // run_listed_cases() on the candidate and the list.
  std::function<std::string(const Candidate&, const std::filesystem::path& list)> sanitized_command;
  std::filesystem::path findings;  // the folder for failing cases
  std::function<std::string(const Candidate&, const std::filesystem::path& saved)> replay_command;
  std::function<void(std::size_t done, std::size_t total, const std::string& doing)> progress;
};

// When a fuzzing run ends: at the first of these.
struct FuzzLimits {
  std::optional<std::uint64_t> cases;  // for each candidate
  std::optional<std::chrono::duration<double>> time;
  std::function<bool()> interrupted;
};

// Each throws an InputError, before any case runs, for a candidate that cannot be loaded.
std::vector<Result> run_suite(const std::vector<Candidate>& candidates, std::uint64_t seed,
                              const CampaignOptions& options);
// First the saved cases that some candidate can take, then random ones.
std::vector<Result> run_fuzzing(const std::vector<Candidate>& candidates,
                                const std::vector<std::filesystem::path>& corpus,
                                std::uint64_t seed, const FuzzLimits& limits,
                                const CampaignOptions& options);
// Each candidate gets the cases of its op that it can take.
std::vector<Result> replay_cases(const std::vector<Candidate>& candidates,
                                 const std::vector<std::filesystem::path>& files,
                                 const CampaignOptions& options);

}  // namespace kassay
