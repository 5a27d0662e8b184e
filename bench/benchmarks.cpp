#include "bench/benchmarks.hpp"

#include <fmt/format.h>
#include <omp.h>

#include <nlohmann/json.hpp>

#include "bench/plan.hpp"
#include "bench/sampled.hpp"
#include "bench/timing.hpp"
#include "bench/workload.hpp"
#include "compare/case/evaluate.hpp"
#include "compare/checks/further_checks.hpp"
#include "compare/checks/judge.hpp"
#include "compare/workers/processes.hpp"
#include "report/report.hpp"

namespace kassay {
namespace {

using nlohmann::json;

// A call within both limits is also timed among many, as a step of decoding makes it.
constexpr double kSmallBytes = 32 << 20;
constexpr double kSmallSeconds = 500e-6;

std::optional<json> failure_in(const Verdict& verdict) {
  for (const auto& [check, outcome] : verdict.outcomes) {
    if (verdict.failed(check))
      return json{{"failed", true},
                  {"note", fmt::format("FAIL {}: {}", name_of(check), outcome.message)}};
  }
  return std::nullopt;
}

// The worker's side. There is one worker, so that nothing else runs while it times.
class Bencher {
 public:
  Bencher(const std::vector<Candidate>& candidates, const std::vector<Planned>& planned,
          const WorkerOptions& options)
      : candidates_(candidates),
        planned_(planned),
        threads_(options.jobs),
        context_(options.platform),
        sampler_(candidates, planned, options.jobs) {}

  json serve(const json& request, bool& retire) {
    omp_set_num_threads(threads_);
    if (!request.contains("candidate")) return timer().copy_bandwidth();
    const Candidate& candidate = candidates_.at(request.at("candidate"));
    if (!request.contains("place")) {
      context_.load(candidate);
      return {};
    }
    json answer = measure(request.at("place"), request.at("cpu"));
    retire = !context_.usable();
    return answer;
  }

 private:
  json measure(std::size_t place, bool with_baseline) {
    const auto& [index, on_gpu, measurement] = planned_.at(place);
    const Candidate& candidate = candidates_.at(index);
    if (const std::unique_ptr<SampledWorkload> sampled = sampler_.take(place)) {
      if (const std::optional<json> answer = time_sampled(candidate, *sampled)) return *answer;
    }
    const Case subject = workload_case(measurement.spec, candidate);
    json answer = json::object();
    if (on_gpu) {
      answer =
          time_kernel(candidate, subject, measurement.bytes <= kSmallBytes && !measurement.sweep);
    }
    if (with_baseline && !subject.contract->is_probed(subject.settings)) {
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
    return answer;
  }

  // None if a sample is wrong. The whole case then has the last word, and says where.
  std::optional<json> time_sampled(const Candidate& candidate, SampledWorkload& sampled) {
    const Verdict verdict = sampled.judge(context_.load(candidate), context_.cuda());
    if (verdict.failed(Check::value) && context_.usable()) return std::nullopt;
    if (const std::optional<json> failure = failure_in(verdict)) return failure;
    const Enqueue restore = [&](void* /*stream*/) {
      sampled.buffers().restore();
      return std::string();
    };
    const Timing timing = timer().time(sampled.buffers().enqueue(), restore, kSweepRepetitions);
    return json{{"kernel", timing.seconds}, {"spread", timing.spread}};
  }

  const GpuTimer& timer() {
    if (!timer_) timer_.emplace(context_.cuda());
    return *timer_;
  }

  json time_kernel(const Candidate& candidate, const Case& subject, bool is_small) {
    CaseRun case_run(context_.load(candidate), subject);
    if (judge_first_run(case_run) && is_small) check_graph_safe(case_run);
    if (const std::optional<json> failure = failure_in(case_run.verdict)) return *failure;
    const Outcome& value = case_run.verdict.outcomes.at(Check::value);
    if (value.kind != Outcome::Kind::passed)
      return {{"note", std::string(kUnchecked) + value.message}};
    if (!candidate.takes_stream())
      return {{"note", "it takes no stream, so events cannot time it"}};
    // A search that started from its own result would have nothing left to do.
    const Timing timing = timer().time(case_run.buffers.enqueue(), case_run.buffers.restorer());
    json answer{{"kernel", timing.seconds}, {"spread", timing.spread}};
    if (!is_small || timing.seconds > kSmallSeconds) return answer;
    answer["direct"] = timer().time_back_to_back(case_run.buffers.enqueue(), false);
    if (case_run.verdict.passed(Check::graph_safe))
      answer["graph"] = timer().time_back_to_back(case_run.buffers.enqueue(), true);
    return answer;
  }

  const std::vector<Candidate>& candidates_;
  const std::vector<Planned>& planned_;
  int threads_;
  WorkerContext context_;
  Sampler sampler_;
  std::optional<GpuTimer> timer_;
};

}  // namespace

Benchmarks run_benchmarks(const std::vector<Candidate>& candidates, const BenchOptions& bench,
                          const WorkerOptions& options) {
  const bool has_gpu = options.platform.is_gpu();
  std::vector<Planned> planned = plan_benchmarks(candidates, bench, has_gpu);
  Bencher bencher(candidates, planned, options);
  WorkerProcesses worker(1, options.timeout, [&](const json& request, bool& retire) {
    return bencher.serve(request, retire);
  });
  for (std::size_t index = 0; has_gpu && index < candidates.size(); ++index) {
    worker.ask({{"candidate", index}}, "while it was being loaded, " + candidates[index].name);
  }
  Benchmarks result{.cpu_threads = options.jobs};
  if (has_gpu)
    result.copy_bandwidth = worker.ask(json::object(), "the copy that measures bandwidth");

  std::map<std::string, double> baselines;
  for (auto& [candidate, on_gpu, measurement] : planned) {
    result.interrupted = options.interrupted();
    if (result.interrupted) break;
    options.progress(result.measurements.size(), planned.size(),
                     measurement.op + " " + measurement.workload);
    double& baseline = baselines[measurement.op + " " + measurement.spec.describe()];
    const json answer =
        !measurement.note.empty()
            ? json::object()
            : worker.ask_or(
                  {{"candidate", candidate},
                   {"place", result.measurements.size()},
                   {"cpu", baseline == 0 && !measurement.sweep}},
                  [](const WorkerFailure& failure) -> json {
                    if (failure.kind == WorkerFailure::Kind::stalled)
                      return {{"note", fmt::format("{}it {}", kUnchecked, failure.message)}};
                    return {{"failed", true}, {"note", "FAIL status: it " + failure.message}};
                  });
    measurement.cpu = baseline = answer.value("cpu", baseline);
    measurement.kernel = answer.value("kernel", 0.0);
    measurement.direct = answer.value("direct", 0.0);
    measurement.graph = answer.value("graph", 0.0);
    measurement.spread = answer.value("spread", 0.0);
    measurement.note = answer.value("note", measurement.note);
    measurement.failed = answer.value("failed", false);
    if (has_gpu) measurement.floor = measurement.bytes / result.copy_bandwidth;
    result.measurements.push_back(measurement);
  }
  return result;
}

}  // namespace kassay
