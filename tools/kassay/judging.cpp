// The commands that run candidates: check, fuzz, replay and bench.
#include <fmt/format.h>
#include <omp.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "bench/benchmarks.hpp"
#include "compare/base/error.hpp"
#include "compare/base/files.hpp"
#include "compare/base/text.hpp"
#include "compare/case/case_file.hpp"
#include "fuzz/campaign.hpp"
#include "fuzz/sanitizer.hpp"
#include "tools/kassay/progress.hpp"
#include "tools/kassay/selection.hpp"

namespace kassay::cli {
namespace {

// Processes take turns on a GPU, so the suite runs fastest in one. The sanitizer spends its time on
// the host, and each of its processes holds a context.
constexpr int kGpuJobs = 1;
constexpr int kMostSanitizerJobs = 8;

volatile std::sig_atomic_t interrupted = 0;

// The first Ctrl-C ends the run as its limit would, with the findings saved. A second one kills.
void on_interrupt(int /*signal*/) {
  interrupted = 1;
  std::signal(SIGINT, SIG_DFL);
}

std::vector<std::filesystem::path> saved_cases_in(const std::string& folder) {
  std::vector<std::filesystem::path> files;
  if (folder.empty()) return files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() == ".safetensors") files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

class Session {
 public:
  explicit Session(const Options& options) : options_(options) {
    for (const std::string& name : options.required) required_.push_back(parse_check(name));
    if (std::filesystem::is_directory(options.json))
      throw InputError(fmt::format("--json needs a file, and {} is a folder", options.json));
    candidates = select_candidates(options);
    device = choose_device(options, candidates);
  }

  // The text for people goes to standard error when standard output carries the JSON.
  void say(const std::string& text) const {
    std::FILE* const stream = options_.json == "-" ? stderr : stdout;
    fmt::print(stream, "{}", text);
    std::fflush(stream);
  }

  // Calls work(options), with progress showing.
  template <class Work>
  auto run(int default_jobs, Work work) const {
    Progress progress;
    return work(CampaignOptions{
        .platform = device.platform,
        .jobs = options_.jobs > 0 ? options_.jobs : default_jobs,
        .timeout = std::chrono::duration<double>(options_.timeout),
        .sanitizer_jobs =
            options_.jobs > 0 ? options_.jobs : std::min(omp_get_num_procs(), kMostSanitizerJobs),
        .required = required_,
        .sanitized_command = sanitized_command(),
        .findings = options_.findings,
        .replay_command =
            [this](const Candidate& candidate, const std::filesystem::path& saved) {
              return replay_command(candidate, saved);
            },
        .progress = [&](std::size_t done, std::size_t total,
                        const std::string& doing) { progress.show(done, total, doing); }});
  }

  template <class Work>
  int judge(Work work) const {
    say(fmt::format("Running on {}.\n\n", device.announcement));

    const Report report{device.environment,
                        run(device.platform.is_gpu() ? kGpuJobs : omp_get_num_procs(), work)};
    say(render(report));
    write_json(report);
    if (report.count(Status::failed) > 0) return kFinding;
    const std::vector<std::string> gaps = report.gaps(required_);
    for (const std::string& gap : gaps) fmt::print(stderr, "kassay: {}\n", printable(gap));
    return gaps.empty() ? kPassed : kIncomplete;
  }

  void write_json(const nlohmann::ordered_json& json) const {
    if (options_.json == "-") {
      fmt::print("{}", json_text(json));
    } else if (!options_.json.empty()) {
      write_file(options_.json, json_text(json));
    }
  }

  std::vector<Candidate> candidates;
  DeviceChoice device;

 private:
  // The options that select this candidate again.
  [[nodiscard]] std::string selecting(const Candidate& candidate) const {
    std::string words;
    const auto add = [&](const char* option, const std::string& value) {
      words +=
          fmt::format(" {}{}{}", option, value.starts_with('-') ? "=" : " ", shell_word(value));
    };
    for (const std::string& binding : options_.bindings) add("--bind", binding);
    if (!options_.library.empty()) add("--library", options_.library);
    add("--candidate", candidate.name);
    if (device.environment.device != "cpu") add("--device", device.environment.device);
    return words;
  }

  [[nodiscard]] std::string replay_command(const Candidate& candidate,
                                           const std::filesystem::path& saved) const {
    return fmt::format("{} replay {}{}{}", shell_word(options_.program), shell_word(saved.string()),
                       selecting(candidate), options_.sanitize ? " --sanitize" : "");
  }

  [[nodiscard]] decltype(CampaignOptions::sanitized_command) sanitized_command() const {
    if (!options_.sanitize) return {};
    return [this](const Candidate& candidate, const std::filesystem::path& list) {
      return fmt::format("{} run-listed {} --list {}{}",
                         shell_word(std::filesystem::canonical("/proc/self/exe").string()),
                         candidate.contract->name, shell_word(list.string()), selecting(candidate));
    };
  }

  const Options& options_;
  std::vector<Check> required_;
};

}  // namespace

int check(const Options& options) {
  const Session session(options);
  return session.judge([&](const CampaignOptions& campaign) {
    return run_suite(session.candidates, options.seed, campaign);
  });
}

int fuzz(const Options& options) {
  std::signal(SIGINT, on_interrupt);
  const Session session(options);
  FuzzLimits limits{.interrupted = [] { return interrupted != 0; }};
  if (options.fuzz_cases > 0) limits.cases = options.fuzz_cases;
  if (options.fuzz_seconds > 0) limits.time.emplace(options.fuzz_seconds);
  if (!limits.cases && !limits.time) limits.time = std::chrono::minutes(1);
  return session.judge([&](const CampaignOptions& campaign) {
    return run_fuzzing(session.candidates, saved_cases_in(options.corpus), options.seed, limits,
                       campaign);
  });
}

int replay(const Options& options) {
  Options narrowed = options;
  for (const std::string& file : options.cases)
    narrowed.ops.push_back(load_case(file).contract->name);
  const Session session(narrowed);
  return session.judge([&](const CampaignOptions& campaign) {
    return replay_cases(session.candidates, {options.cases.begin(), options.cases.end()}, campaign);
  });
}

int run_listed(const Options& options) {
  run_listed_cases(select_candidates(options).front(), options.cases.front());
  return kPassed;
}

int bench(const Options& options) {
  const Session session(options);
  const bool has_gpu = session.device.platform.is_gpu();
  session.say(has_gpu ? fmt::format("Running on {}.\n\n", session.device.announcement)
                      : "Running on the CPU; the emulator is never timed.\n\n");
  const Benchmarks benchmarks =
      session.run(omp_get_num_procs(), [&](const CampaignOptions& campaign) {
        return run_benchmarks(session.candidates, options.workloads, options.seed, campaign);
      });
  session.say(render(benchmarks));
  nlohmann::ordered_json json =
      Report{has_gpu ? session.device.environment : Environment{"cpu", "host", options.seed}};
  json["benchmarks"] = benchmarks;
  session.write_json(json);
  if (std::ranges::any_of(benchmarks.measurements, &Measurement::failed)) return kFinding;
  return std::ranges::any_of(benchmarks.measurements,
                             [](const Measurement& m) { return m.note.empty(); })
             ? kPassed
             : kIncomplete;
}

}  // namespace kassay::cli
