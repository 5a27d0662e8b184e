#include "bench/benchmarks.hpp"

#include <fmt/format.h>
#include <omp.h>

#include <nlohmann/json.hpp>

#include "bench/timing.hpp"
#include "bench/workload.hpp"
#include "compare/base/error.hpp"
#include "compare/case/evaluate.hpp"
#include "compare/checks/judge.hpp"
#include "compare/checks/trial.hpp"
#include "compare/device/workers.hpp"
#include "fuzz/values.hpp"

namespace kassay {
namespace {

using nlohmann::json;

// The worker's side. There is one worker, so that nothing else runs while it times.
class Bencher {
 public:
  Bencher(const std::vector<Candidate>& candidates, const CampaignOptions& options)
      : candidates_(candidates), threads_(options.jobs), rig_(options.platform) {}

  json serve(const json& request, bool& retire) {
    omp_set_num_threads(threads_);
    if (!request.contains("candidate")) return timer().copy_bandwidth();
    const Candidate& candidate = candidates_.at(request.at("candidate"));
    if (!request.contains("recipe")) {
      rig_.load(candidate);
      return {};
    }
    const Case subject = realise(request.at("recipe"), candidate);
    json answer = json::object();
    if (request.at("kernel")) answer = time_kernel(candidate, subject);
    if (request.at("cpu") && !subject.contract->is_probed(subject.settings)) {
      with_baseline_type(*subject.contract, [&]<class Real>() {
        Values<Real> values = gather<Real>(*subject.contract, subject);
        const auto restore = [&] {
          for (const Operand& operand : subject.contract->operands) {
            if (operand.role == Operand::Role::updated)
              values.tensor(operand.name) = values.tensor(old_name(operand.name));
          }
        };
        answer["cpu"] = time_on_host([&] { subject.contract->reference(values); }, restore).seconds;
      });
    }
    retire = !rig_.usable();
    return answer;
  }

 private:
  const GpuTimer& timer() {
    if (!timer_) timer_.emplace(rig_.cuda());
    return *timer_;
  }

  json time_kernel(const Candidate& candidate, const Case& subject) {
    Trial trial(rig_.load(candidate), subject);
    judge_first_run(trial);
    for (const auto& [check, outcome] : trial.verdict.outcomes) {
      if (trial.verdict.failed(check))
        return {{"failed", true},
                {"note", fmt::format("FAIL {}: {}", name_of(check), outcome.message)}};
    }
    const Outcome& value = trial.verdict.outcomes.at(Check::value);
    if (value.kind != Outcome::Kind::passed) return {{"note", "unchecked: " + value.message}};
    if (!candidate.takes_stream())
      return {{"note", "it takes no stream, so events cannot time it"}};
    // A search that started from its own result would have nothing left to do.
    const Timing timing = timer().time(trial.stage.enqueue(), trial.stage.restorer());
    return {{"kernel", timing.seconds}, {"spread", timing.spread}};
  }

  const std::vector<Candidate>& candidates_;
  int threads_;
  Rig rig_;
  std::optional<GpuTimer> timer_;
};

struct Planned {
  std::size_t candidate = 0;
  bool on_gpu = false;
  Measurement measurement;
};

std::vector<Planned> plan(const std::vector<Candidate>& candidates,
                          const std::vector<std::string>& workloads, std::uint64_t seed,
                          bool has_gpu) {
  std::vector<Planned> planned;
  std::map<std::string, std::exception_ptr> misfits;
  std::set<std::string> fitting;
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    const Candidate& candidate = candidates[index];
    const bool on_gpu = has_gpu && !candidate.runs_on_host();
    for (const std::string& workload :
         workloads.empty() ? candidate.contract->workloads : workloads) {
      // The baseline is f32 whatever the storage, so without a kernel one dtype says it all.
      for (const DType dtype :
           std::span(candidate.dtypes).first(on_gpu ? candidate.dtypes.size() : 1)) {
        Recipe recipe;
        try {
          recipe = workload_recipe(workload, candidate, dtype, seed);
        } catch (const InputError&) {
          // A family holds ops of many shapes, and a workload needs to fit only one of them.
          misfits.try_emplace(workload, std::current_exception());
          continue;
        }
        fitting.insert(workload);
        // A binding may change what is run, and so make two workloads the same.
        const auto same = [&](const Planned& other) {
          return other.candidate == index && other.measurement.recipe == recipe;
        };
        if (std::ranges::any_of(planned, same)) continue;
        planned.push_back(
            {index,
             on_gpu,
             {.op = candidate.contract->name,
              .candidate = candidate.name,
              .dtype = dtype,
              .workload = candidate.is_bound() ? recipe.describe() : workload,
              .recipe = recipe,
              .bytes = least_bytes(recipe),
              .flops = as_real(candidate.contract->flops.evaluate(recipe.settings))}});
      }
    }
  }
  for (const auto& [workload, error] : misfits) {
    if (workloads.empty() || !fitting.contains(workload)) std::rethrow_exception(error);
  }
  return planned;
}

}  // namespace

Benchmarks run_benchmarks(const std::vector<Candidate>& candidates,
                          const std::vector<std::string>& workloads, std::uint64_t seed,
                          const CampaignOptions& options) {
  const bool has_gpu = options.platform.is_gpu();
  std::vector<Planned> planned = plan(candidates, workloads, seed, has_gpu);
  Bencher bencher(candidates, options);
  Workers worker(1, options.timeout,
                 [&](const json& request, bool& retire) { return bencher.serve(request, retire); });
  for (std::size_t index = 0; has_gpu && index < candidates.size(); ++index) {
    worker.ask({{"candidate", index}}, "while it was being loaded, " + candidates[index].name);
  }
  Benchmarks result{.cpu_threads = options.jobs};
  if (has_gpu)
    result.copy_bandwidth = worker.ask(json::object(), "the copy that measures bandwidth");

  std::map<std::string, double> baselines;
  for (auto& [candidate, on_gpu, measurement] : planned) {
    options.progress(result.measurements.size(), planned.size(),
                     measurement.op + " " + measurement.workload);
    measurement.note = candidates[candidate].objection(measurement.recipe).value_or("");
    double& baseline = baselines[measurement.op + " " + measurement.recipe.describe()];
    const json answer = !measurement.note.empty()
                            ? json::object()
                            : worker.ask_or({{"candidate", candidate},
                                             {"recipe", measurement.recipe},
                                             {"kernel", on_gpu},
                                             {"cpu", baseline == 0}},
                                            [](const Loss& loss) -> json {
                                              return {{"failed", true},
                                                      {"note", "FAIL status: it " + loss.message}};
                                            });
    measurement.cpu = baseline = answer.value("cpu", baseline);
    measurement.kernel = answer.value("kernel", 0.0);
    measurement.spread = answer.value("spread", 0.0);
    measurement.note = answer.value("note", measurement.note);
    measurement.failed = answer.value("failed", false);
    if (has_gpu) measurement.floor = measurement.bytes / result.copy_bandwidth;
    result.measurements.push_back(measurement);
  }
  return result;
}

}  // namespace kassay
