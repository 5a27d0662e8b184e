#include "bench/plan.hpp"

#include <nlohmann/json.hpp>

#include "bench/sweep.hpp"
#include "bench/workload.hpp"
#include "contracts/types/error.hpp"

namespace kassay {
namespace {

Measurement untimed(const Candidate& candidate, const CaseSpec& spec, const std::string& workload) {
  return {.op = candidate.contract->name,
          .candidate = candidate.name,
          .dtype = spec.dtype,
          .workload = workload,
          .spec = spec,
          .bytes = least_bytes(spec),
          .flops = as_real(candidate.contract->flops.evaluate(spec.settings)),
          .note = candidate.unsupported_reason(spec).value_or("")};
}

class PlannedList {
 public:
  // The entry's place, which is an earlier one's if that has the same candidate and case.
  std::size_t add(Planned entry) {
    const auto [found, is_new] = places_.try_emplace(
        {entry.candidate, nlohmann::json(entry.measurement.spec).dump()}, all.size());
    if (is_new) all.push_back(std::move(entry));
    return found->second;
  }

  std::vector<Planned> all;

 private:
  std::map<std::pair<std::size_t, std::string>, std::size_t> places_;
};

// The op's first kernel, which is ours where that is selected.
std::size_t subject_of(const std::vector<Candidate>& candidates, const Contract* contract) {
  const auto is_its_kernel = [&](const Candidate& candidate) {
    return candidate.contract == contract && !candidate.runs_on_host();
  };
  return std::ranges::find_if(candidates, is_its_kernel) - candidates.begin();
}

// A peer's case, with the subject's own types for the operands that a binding converts.
Measurement on_case_of_peer(const Candidate& subject, CaseSpec spec) {
  for (const Operand* operand : spec.present()) {
    DType& type = spec.slots.at(operand->name).type;
    type = subject.type_of(*operand, spec, type);
  }
  return untimed(subject, spec, spec.describe());
}

// A sweep starts from the first of the op's workloads that the candidate takes.
std::vector<std::string> workloads_of(const Candidate& candidate, const BenchOptions& options) {
  if (!options.workloads.empty()) return options.workloads;
  if (!options.sweeps) return candidate.contract->workloads;
  for (const std::string& workload : candidate.contract->workloads) {
    try {
      workload_spec(workload, candidate, candidate.dtypes.front(), options.seed);
      return {workload};
    } catch (const InputError&) {
      if (!candidate.is_bound()) throw;
    }
  }
  return {};
}

}  // namespace

std::vector<Planned> plan_benchmarks(const std::vector<Candidate>& candidates,
                                     const BenchOptions& options, bool has_gpu) {
  PlannedList planned;
  std::map<std::string, std::exception_ptr> misfits;
  std::set<std::string> fitting;
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    const Candidate& candidate = candidates[index];
    const bool on_gpu = has_gpu && !candidate.runs_on_host();
    const std::size_t subject = subject_of(candidates, candidate.contract);
    const auto add = [&](const SweepPoint& point) {
      Measurement measurement = untimed(
          candidate, point.spec, candidate.is_bound() ? point.spec.describe() : point.workload);
      measurement.sweep = point.place;
      if (options.has_peers && on_gpu && index != subject) {
        if (!measurement.note.empty()) return;
        Measurement beside = on_case_of_peer(candidates[subject], point.spec);
        beside.sweep = point.place;
        if (beside.note.empty())
          measurement.peer_of = planned.add({subject, on_gpu, std::move(beside)});
      }
      planned.add({index, on_gpu, std::move(measurement)});
    };
    for (const std::string& workload : workloads_of(candidate, options)) {
      // The baseline is f32 whatever the storage, so without a kernel one dtype says it all.
      for (const DType dtype :
           std::span(candidate.dtypes).first(on_gpu ? candidate.dtypes.size() : 1)) {
        CaseSpec spec;
        try {
          spec = workload_spec(workload, candidate, dtype, options.seed);
        } catch (const InputError&) {
          // A binding need not take every workload of its op.
          if (options.workloads.empty() && candidate.is_bound()) continue;
          // A family holds ops of many shapes, and a workload needs to fit only one of them.
          misfits.try_emplace(workload, std::current_exception());
          continue;
        }
        fitting.insert(workload);
        if (options.sweeps) {
          for (const SweepPoint& point : sweep_around(workload, candidate, dtype, options.seed))
            add(point);
        } else {
          add({workload, spec});
        }
      }
    }
  }
  for (const auto& [workload, error] : misfits) {
    if (options.workloads.empty() || !fitting.contains(workload)) std::rethrow_exception(error);
  }
  return planned.all;
}

}  // namespace kassay
