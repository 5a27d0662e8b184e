#include "tools/kassay/session.hpp"

#include <fmt/format.h>
#include <omp.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "compare/base/error.hpp"
#include "compare/base/files.hpp"
#include "compare/base/text.hpp"
#include "kassay/version.hpp"
#include "tools/kassay/output.hpp"
#include "tools/kassay/provenance.hpp"

namespace kassay::cli {
namespace {

// Processes take turns on a GPU, so the suite runs fastest on the threads of one. The sanitizer
// spends its time on the host, and each of its processes holds a context.
constexpr int kGpuJobs = 1;
constexpr int kMostGpuThreads = 12;
constexpr int kMostSanitizerJobs = 8;

volatile std::sig_atomic_t interrupted = 0;

void on_interrupt(int signal) {
  interrupted = 1;
  std::signal(signal, SIG_DFL);
}

}  // namespace

Interrupts::Interrupts() {
  interrupted = 0;
  for (const int signal : {SIGINT, SIGTERM}) {
    sigaction(signal, nullptr, &earlier_[signal]);
    std::signal(signal, on_interrupt);
  }
}

Interrupts::~Interrupts() {
  for (const auto& [signal, action] : earlier_) sigaction(signal, &action, nullptr);
}

int incomplete(const char* reason) {
  fmt::print(standard_error, "kassay: {}\n", reason);
  return kIncomplete;
}

int Session::exit_code_of_whole(const Report& report) const {
  if (report.interrupted && report.count(Status::failed) == 0)
    return incomplete("interrupted before every case had run");
  return exit_code(report);
}

Session::Session(const Options& options) : options_(options) {
  for (const std::string& name : options.required) required_.push_back(parse_check(name));
  if (std::filesystem::is_directory(options.json))
    throw InputError(fmt::format("--json needs a file, and {} is a folder", options.json));
  candidates = select_candidates(options);
  device = choose_device(options, candidates);
  const std::size_t lacking = drop_ops_that_the_library_lacks(options, device.platform, candidates);
  if (lacking > 0)
    say(fmt::format("{} lacks {} of the ops, which are left out.\n", printable(options.library),
                    lacking));
}

void Session::say(const std::string& text) const {
  std::FILE* const stream = options_.json == "-" ? standard_error : standard_output;
  fmt::print(stream, "{}", text);
  std::fflush(stream);
}

Document Session::document(Report report) const {
  Environment& environment = report.environment = device.environment;
  environment.kassay = KASSAY_VERSION;
  environment.command = options_.command;
  environment.compiler = compilers_of(candidates);
  environment.commit =
      commit_of(options_.bindings.empty()
                    ? "."
                    : std::filesystem::absolute(options_.bindings.front()).parent_path());
  return {std::move(report)};
}

void Session::write_json(const Document& document) const {
  if (options_.json == "-") {
    fmt::print(standard_output, "{}", json_text(document));
  } else if (!options_.json.empty()) {
    write_file(options_.json, json_text(document));
  }
}

Report Session::judge(const std::function<Document(const CampaignOptions&)>& work) const {
  say(fmt::format("Running on {}.\n\n", device.announcement));
  const Document done = run(device.platform.is_gpu() ? kGpuJobs : omp_get_num_procs(), work);
  say(render(done.report));
  write_json(done);
  return done.report;
}

int exit_code_of(const Report& report, const std::vector<Check>& required) {
  if (report.count(Status::failed) > 0) return kFinding;
  const std::vector<std::string> gaps = report.gaps(required);
  for (const std::string& gap : gaps) fmt::print(standard_error, "kassay: {}\n", printable(gap));
  return gaps.empty() ? kPassed : kIncomplete;
}

std::string Session::selecting(const Candidate& candidate) const {
  std::string words;
  const auto add = [&](const char* option, const std::string& value) {
    words += fmt::format(" {}{}{}", option, value.starts_with('-') ? "=" : " ", shell_word(value));
  };
  for (const std::string& plugin : options_.plugins) add("--plugin", plugin);
  for (const std::string& binding : options_.bindings) add("--bind", binding);
  if (!options_.library.empty()) add("--library", options_.library);
  add("--candidate", candidate.name);
  if (device.environment.device != "cpu") add("--device", device.environment.device);
  return words;
}

CampaignOptions Session::campaign_options(int default_jobs, Progress& progress) const {
  const auto jobs = [&](int fallback) { return options_.jobs > 0 ? options_.jobs : fallback; };
  CampaignOptions campaign{
      .platform = device.platform,
      .jobs = jobs(default_jobs),

      .timeout = std::chrono::duration<double>(options_.timeout),
      .sanitizer_jobs = jobs(std::min(omp_get_num_procs(), kMostSanitizerJobs)),
      .required = required_,
      .findings = options_.findings,
      .progress = std::bind_front(&Progress::show, &progress),
      .interrupted = [] { return interrupted != 0; }};
  // A function may hold what does not survive a fork, such as a CUDA context.
  if (std::ranges::any_of(candidates, &Candidate::is_function)) campaign.jobs = 0;
  if (device.platform.is_gpu() && campaign.jobs == 1 && options_.jobs == 0)
    campaign.threads = std::min(omp_get_num_procs(), kMostGpuThreads);
  campaign.replay_command = [this](const Candidate& candidate, const std::filesystem::path& saved) {
    if (candidate.is_function())
      return fmt::format("kassay.check(..., cases=[{}])", nlohmann::json(saved.string()).dump());
    return fmt::format("{} replay {}{}{}", shell_word(options_.program), shell_word(saved.string()),
                       selecting(candidate), options_.sanitize ? " --sanitize" : "");
  };
  campaign.large_command = [this](const Candidate& candidate, DType dtype) {
    const int bits = options_.offset_bits;
    return fmt::format("{} check {} --large{} --dtype {} --seed {}{}", shell_word(options_.program),
                       candidate.contract->name,
                       bits == kOffsetBits ? "" : fmt::format(" --offset-bits {}", bits),
                       name_of(dtype), options_.seed, selecting(candidate));
  };
  if (!options_.sanitize) return campaign;
  // Found now, since a rebuild during a long run leaves that link dangling.
  const std::string program = std::filesystem::canonical("/proc/self/exe").string();
  campaign.sanitized_command = [this, program](const Candidate& candidate,
                                               const std::filesystem::path& list) {
    return fmt::format("{} run-listed {} --list {}{}", shell_word(program),
                       candidate.contract->name, shell_word(list.string()), selecting(candidate));
  };
  return campaign;
}

}  // namespace kassay::cli
