#include "tools/runner/session.hpp"

#include <fmt/format.h>
#include <omp.h>

#include "compare/support/outputs.hpp"
#include "kassay/version.hpp"
#include "tools/runner/interrupts.hpp"
#include "tools/runner/provenance.hpp"
#include "tools/runner/selection.hpp"

namespace kassay {
namespace {

Paths saved_cases_in(const std::string& folder) {
  Paths files;
  if (folder.empty()) return files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() == ".safetensors") files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

Paths inputs_of(const Session& session) {
  const Plan& plan = session.plan;
  Paths inputs = session.corpus;
  for (const auto* files : {&plan.bindings, &plan.plugins, &plan.cases})
    inputs.insert(inputs.end(), files->begin(), files->end());
  for (const Candidate& candidate : session.candidates) {
    inputs.push_back(candidate.code_file());
    for (const KnownFailure& known : candidate.expect) inputs.push_back(known.saved_case);
  }
  return inputs;
}

void require_emulator(const Plan& plan, bool on_gpu) {
  if (on_gpu && plan.guided)
    throw InputError(
        "--guided follows PTX instructions, which a GPU does not show: use --device emulator");
  if (plan.kind != Plan::Kind::mutate) return;
  if (on_gpu)
    throw InputError("faults are planted in PTX as the emulator runs it: leave out --device gpu");
  if (contains(plan.candidates, "cpu"))
    throw InputError("the candidate cpu has no PTX to plant faults in");
}

void require_gpu(const Plan& plan, const DeviceChoice& device) {
  if (device.platform.is_gpu() || !plan.sanitize) return;
  throw InputError(
      fmt::format("--sanitize needs a GPU, and this would run on {}", device.announcement));
}

WorkerOptions workers_for(const Plan& plan, const Platform& platform) {
  constexpr int kMostGpuThreads = 12;
  // The code of our whole catalogue takes 150 MiB on the emulator, and the largest case about as
  // much. A GPU's worker keeps no code, and is slow to start.
  constexpr std::size_t kFuzzingWorkerBytes = std::size_t{192} << 20U;
  // On a GPU a call of the suite takes microseconds, unless it first compiles PTX.
  constexpr double kGpuSeconds = 25;
  constexpr double kSeconds = 60;

  // Each worker of a function imports its modules and loads its kernels.
  constexpr int kMostFunctionJobs = 4;

  const bool judges_on_gpu = platform.is_gpu() && plan.kind != Plan::Kind::bench;
  const double timeout = plan.timeout > 0 ? plan.timeout : judges_on_gpu ? kGpuSeconds : kSeconds;
  WorkerOptions workers{.platform = platform,
                        .jobs = plan.jobs > 0 ? plan.jobs : omp_get_num_procs(),
                        .timeout = std::chrono::duration<double>(timeout),
                        .interrupted = Interrupts::arrived};
  if (!plan.functions.empty()) {
    if (plan.jobs == 0) workers.jobs = std::min(workers.jobs, kMostFunctionJobs);
    return workers;
  }
  // Processes would wait for each other's contexts, so the threads of one are faster.
  if (judges_on_gpu && plan.jobs == 0)
    workers.threads = std::min(std::exchange(workers.jobs, 1), kMostGpuThreads);
  if (plan.kind == Plan::Kind::fuzz && !platform.is_gpu())
    workers.worker_memory.emplace(kFuzzingWorkerBytes);
  return workers;
}

std::string announcement_of(const Plan& plan, const DeviceChoice& device) {
  if (plan.kind != Plan::Kind::bench || device.platform.is_gpu()) return device.announcement;
  return fmt::format("the CPU; the emulator is never timed{}",
                     plan.peers.empty() ? "" : ", and peers need a GPU");
}

}  // namespace

Session::Session(Plan given, Observer told)
    : plan(std::move(given)), observer(std::move(told)), corpus(saved_cases_in(plan.corpus)) {
  require_emulator(plan, plan.device == "gpu");
  if (!plan.emulate.empty() && (plan.device == "gpu" || plan.kind == Plan::Kind::bench))
    throw InputError(
        "--emulate runs on the emulator, so it goes with neither --device gpu nor bench");
  if (contains(plan.emulate, "")) throw InputError("--emulate needs the name of a GPU");
  if (plan.kind == Plan::Kind::mutate || !plan.emulate.empty()) plan.device = "emulator";
  for (const std::string& name : plan.required) required.insert(parse_check(name));
  candidates = select_candidates(plan);
  for (const std::string& output : {plan.report_file, plan.resume})
    require_safe_output(output, inputs_of(*this));
  device = choose_device(plan, candidates);
  require_emulator(plan, device.platform.is_gpu());
  require_gpu(plan, device);
  const std::size_t lacking = drop_ops_that_the_library_lacks(plan, device.platform, candidates);
  workers = workers_for(plan, device.platform);
  workers.progress = observer.progress;
  // Python code may bring PyTorch into each worker, which no budget of memory allows for.
  if (!plan.functions.empty() || std::ranges::any_of(candidates, &Candidate::has_costly_cases))
    workers.worker_memory.reset();

  // Whoever gave a function knows better what it runs on.
  if (plan.functions.empty())
    observer.note(fmt::format("Running on {}.", announcement_of(plan, device)));
  if (lacking > 0)
    observer.note(
        fmt::format("{} lacks {} of the ops, which are left out.", plan.library, lacking));
  if (plan.kind == Plan::Kind::replay || !plan.bindings.empty() || !plan.functions.empty()) return;
  for (const std::string& note : notes_on_families(plan)) observer.note(note + ".");
}

Report Session::stamped(Report report) const {
  constexpr std::array kCommands{"check", "fuzz", "replay", "mutate", "bench"};
  Environment& environment = report.environment = device.environment;
  environment.kassay = KASSAY_VERSION;
  environment.command = kCommands.at(static_cast<std::size_t>(plan.kind));
  environment.compiler = compilers_of(candidates);
  environment.commit = commit_of(
      plan.bindings.empty() ? "." : std::filesystem::absolute(plan.bindings.front()).parent_path());
  return report;
}

}  // namespace kassay
