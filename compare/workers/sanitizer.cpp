#include "compare/workers/sanitizer.hpp"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <sstream>

#include "compare/checks/device_buffers.hpp"
#include "compare/support/files.hpp"
#include "compare/support/text.hpp"
#include "compare/values/values.hpp"

namespace kassay {
namespace {

using nlohmann::json;

constexpr std::uintmax_t kLargestFile = std::uintmax_t{1} << 28U;
constexpr int kCommandNotFound = 127;
// The sanitizer's lines start with this.
constexpr std::string_view kMark = "========= ";
// The process under the sanitizer says this last, so that one that died cannot count as clean.
constexpr const char* kRanToTheEnd = "kassay ran every listed case";
constexpr std::string_view kBegins = "kassay begins ";
// An instrumented case may take this many timeouts, so that a hang need not wait for the list's.
constexpr double kTimeoutsToACase = 4;

Outcome run_once(const SanitizerTool& tool, const std::string& listed_command,
                 std::span<const CaseRecord> cases, const WorkerOptions& options) {
  constexpr double kCasesToATimeout = 20;
  const ScratchFolder folder;
  const std::filesystem::path list = folder.path / "cases";
  const std::filesystem::path log = folder.path / "log";
  json entries = json::array();
  for (const CaseRecord& one : cases)
    entries.push_back({{"spec", one.spec}, {"file", one.file.string()}});
  std::string bytes;
  json::to_cbor({{"cases", entries}, {"seconds", kTimeoutsToACase * options.timeout.count()}},
                bytes);
  write_file(list, bytes);

  const double seconds =
      options.timeout.count() *
      (2 * kTimeoutsToACase + static_cast<double>(cases.size()) / kCasesToATimeout);
  const std::string command = fmt::format(
      "timeout {} compute-sanitizer --tool {} --print-limit 1 --show-backtrace no "
      "--report-api-errors no {} {} >{} 2>&1",
      seconds, tool.name, listed_command, shell_word(list.string()), shell_word(log.string()));
  const int status = std::system(command.c_str());
  if (WEXITSTATUS(status) == kCommandNotFound)
    return {Outcome::Kind::unsupported, "compute-sanitizer is not on the PATH"};
  return read_sanitizer_log(tool, read_file(log, kLargestFile));
}

// The outcomes of `cases`, up to the first on which the tool finds something.
std::vector<Outcome> run_sanitizer(const SanitizerTool& tool, const std::string& listed_command,
                                   std::span<const CaseRecord> cases,
                                   const WorkerOptions& options) {
  Outcome outcome = run_once(tool, listed_command, cases, options);
  if (outcome.kind == Outcome::Kind::unsupported) return {outcome};
  if (outcome.kind == Outcome::Kind::passed) return {cases.size(), outcome};

  // The log does not say which case it was, so bisect: the first is among [clean, end).
  std::size_t clean = 0;
  for (std::size_t end = cases.size(); end - clean > 1;) {
    const std::size_t middle = (clean + end) / 2;
    const Outcome of_half =
        run_once(tool, listed_command, cases.subspan(clean, middle - clean), options);
    if (of_half.kind == Outcome::Kind::failed) outcome = of_half;
    (of_half.kind == Outcome::Kind::failed ? end : clean) = middle;
  }
  std::vector<Outcome> outcomes(clean, {Outcome::Kind::passed});
  outcomes.push_back(outcome);
  return outcomes;
}

// One tool on one candidate's cases, the smallest first.
struct Pass {
  const Candidate* candidate;
  const SanitizerTool* tool;
  std::vector<Job*> jobs;
};

std::vector<Pass> plan_passes(std::vector<Job>& jobs, const std::vector<Candidate>& candidates) {
  std::vector<Pass> passes;
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    if (candidates[index].runs_on_host()) continue;
    std::vector<Job*> clean;
    for (Job& job : jobs) {
      if (job.candidate == index && job.verdict.passed(Check::status) &&
          !job.verdict.failed(Check::memory))
        clean.push_back(&job);
    }
    if (clean.empty()) continue;
    std::ranges::sort(clean, {}, [](const Job* job) { return job->about.rank(); });
    for (const SanitizerTool& tool : kSanitizerTools)
      passes.push_back({&candidates[index], &tool, clean});
  }
  return passes;
}

}  // namespace

Outcome read_sanitizer_log(const SanitizerTool& tool, const std::string& log) {
  // A finding is a heading and then indented lines, the first of which reads "at KERNEL in
  // FILE:LINE"; complaints about the run itself have no such lines.
  constexpr int kMostLines = 4;
  std::string finding;
  std::string source;
  std::string overflow;  // of its own tables, after which it may miss faults and invent others
  std::string last_case;
  int lines_kept = 0;
  bool counted_none = false;
  std::istringstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(kBegins)) last_case = " " + line.substr(kBegins.size());
    if (line == kRanToTheEnd) last_case.clear();
    if (!line.starts_with(kMark) || line.ends_with("COMPUTE-SANITIZER")) continue;
    line.erase(0, kMark.size());
    const bool indented = line.starts_with(' ');
    line.erase(0, line.find_first_not_of(' '));
    if (line.find("SUMMARY: ") != std::string::npos) {
      counted_none = line.find("SUMMARY: 0 ") != std::string::npos;
    } else if (line.starts_with("Warning: Detected overflow")) {
      overflow = line;
    } else if (lines_kept < kMostLines && !line.empty() && (indented || lines_kept == 0)) {
      finding += (lines_kept++ == 0 ? "" : ", ") + line;
      const std::size_t in = line.rfind(" in ");
      if (source.empty() && in != std::string::npos && line.find(':', in) != std::string::npos) {
        source = line.substr(in + 4, line.find(" [", in) - in - 4);
      }
    }
  }
  const std::string name = fmt::format("compute-sanitizer's {}", tool.name);
  if (!overflow.empty()) return {Outcome::Kind::unsupported, fmt::format("{}: {}", name, overflow)};
  if (lines_kept > 1)
    return {Outcome::Kind::failed, fmt::format("{}: {}", name, finding), source, kSanitizerCause};
  if (counted_none && !finding.starts_with("Warning: ") &&
      log.find(kRanToTheEnd) != std::string::npos)
    return {Outcome::Kind::passed};
  return {Outcome::Kind::unsupported, fmt::format("{} did not finish{}{}{}", name, last_case,
                                                  finding.empty() ? "" : ": ", finding)};
}

void sanitize(std::vector<Job>& jobs, const std::vector<Candidate>& candidates,
              const SanitizerOptions& sanitizer, const WorkerOptions& options) {
  const std::vector<Pass> passes = plan_passes(jobs, candidates);
  // The sanitizer has a time limit of its own, which grows with the list.
  WorkerProcesses workers(
      sanitizer.jobs, std::chrono::hours(24), [&](const json& request, bool&) -> json {
        const Pass& pass = passes.at(request);
        std::vector<CaseRecord> cases(pass.jobs.size());
        std::ranges::transform(pass.jobs, cases.begin(), &Job::about);
        return run_sanitizer(*pass.tool, sanitizer.commands.at(pass.candidate - candidates.data()),
                             cases, options);
      });
  std::size_t next = 0;
  workers.run([&]() -> std::optional<WorkerProcesses::Request> {
    if (next == passes.size() || options.interrupted()) return std::nullopt;
    const Pass& pass = passes[next];
    options.progress(next, passes.size(),
                     fmt::format("{} {}", pass.tool->name, pass.candidate->contract->name));
    const auto note = [&pass](const json& outcomes) {
      for (std::size_t index = 0; index < outcomes.size(); ++index)
        pass.jobs[index]->verdict.note(pass.tool->check, outcomes[index].get<Outcome>());
    };
    return WorkerProcesses::Request{
        next++, note, [note](const WorkerFailure& failure) {
          note(std::vector<Outcome>{
              {Outcome::Kind::unsupported, "a sanitizer's worker " + failure.message}});
        }};
  });
}

std::string run_on_fresh_memory(const LoadedCandidate& loaded, const CaseRecord& one) {
  const Case subject = case_of(one.spec, one.file, loaded.candidate);
  return DeviceBuffers(loaded, subject, 0).run_on_fresh_memory();
}

void run_listed_cases(const Candidate& candidate, const std::filesystem::path& list) {
  const json request = json::from_cbor(read_file(list, kLargestFile));
  WorkerContext context(Platform{});
  const LoadedCandidate loaded = context.load(candidate);
  for (const json& entry : request.at("cases")) {
    const CaseRecord one{entry.at("spec"), entry.at("file").get<std::string>()};
    fmt::print("{}{}\n", kBegins, one.spec.describe());
    std::fflush(stdout);
    alarm(static_cast<unsigned>(
        std::clamp(std::ceil(request.at("seconds").get<double>()), 1.0, 1e9)));
    if (const std::string error = run_on_fresh_memory(loaded, one); !error.empty()) {
      fmt::print("{}{}\n", kMark, error);
      return;
    }
  }
  fmt::print("{}\n", kRanToTheEnd);
}

}  // namespace kassay
