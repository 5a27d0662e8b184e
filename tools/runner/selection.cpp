#include "tools/runner/selection.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include "compare/candidate/binding.hpp"
#include "compare/device/cuda_device.hpp"
#include "compare/workers/processes.hpp"
#include "contracts/types/error.hpp"
#include "fuzz/generate/reachable.hpp"
#include "tools/runner/devices.hpp"

namespace kassay {
namespace {

// An op's own name wins over a family of the same name, which "FAMILY/*" still reaches.
std::vector<const Contract*> ops_matching(const std::string& pattern) {
  std::vector<const Contract*> found;
  std::vector<std::string> names;
  for (const Contract* contract : catalogue()) {
    if (contract->name == pattern) return {contract};
    const auto matches = [&](const std::string& name) {
      return fnmatch(pattern.c_str(), name.c_str(), FNM_PATHNAME) == 0;
    };
    if (contract->family == pattern || matches(contract->name) ||
        matches(contract->family + "/" + contract->name)) {
      found.push_back(contract);
    }
    names.insert(names.end(), {contract->name, contract->family});
  }
  if (found.empty())
    throw InputError(unknown("op", pattern, names) + " (`kassay list` shows them all)");
  return found;
}

constexpr const char* kGainedMark = "kassay_takes_gained_fields";

void leave_out_gained(Candidate& candidate) {
  const Contract& contract = *candidate.contract;
  for (const std::string& field : contract.gained) {
    if (contract.operand(field) != nullptr) {
      candidate.presence[field] = false;
    } else {
      candidate.defaulted.insert(field);
    }
  }
  candidate.any_size = false;
  if (!contract.gained.empty()) {
    candidate.out_of_scope.push_back(
        fmt::format("{}, which this build of the library lacks", fmt::join(contract.gained, ", ")));
  }
}

bool has_own_kernels(const std::filesystem::path& installation) {
  return exists(installation / KASSAY_KERNELS);
}

std::vector<Candidate> all_candidates(const Plan& plan) {
  std::vector<Candidate> candidates;
  candidates.reserve(plan.functions.size());
  for (const auto& function : plan.functions) candidates.push_back(*function);
  const bool needs_native = (plan.bindings.empty() && candidates.empty()) ||
                            !plan.library.empty() || contains(plan.candidates, "kassay");
  const bool is_left_out = !plan.candidates.empty() && !contains(plan.candidates, "kassay");
  std::filesystem::path library = plan.library;
  if (library.empty() && ((needs_native && !is_left_out) ||
                          (!plan.peers.empty() && has_own_kernels(plan.installation))))
    library = own_kernels(plan.installation);
  for (const Contract* contract : catalogue()) {
    if (!library.empty() && (contract->has_kernel || !plan.library.empty()))
      candidates.push_back(native_candidate(*contract, library));
    if (contains(plan.candidates, "cpu")) candidates.push_back(cpu_candidate(*contract));
  }
  for (const std::string& binding : plan.bindings) {
    for (Candidate& candidate : load_binding(binding)) {
      // One symbol may be bound to one op several times; results and replays must tell them apart.
      const std::string name = candidate.name;
      const auto clashes = [&](const Candidate& other) {
        return other.contract == candidate.contract && other.name == candidate.name;
      };
      for (int copy = 2; std::ranges::any_of(candidates, clashes); ++copy)
        candidate.name = fmt::format("{}.{}", name, copy);
      candidates.push_back(std::move(candidate));
    }
  }
  return candidates;
}

bool has_any_of(const std::vector<Candidate>& candidates, const std::vector<const Contract*>& ops) {
  return std::ranges::any_of(candidates,
                             [&](const Candidate& one) { return contains(ops, one.contract); });
}

void keep_ops(std::vector<Candidate>& candidates, const std::vector<std::string>& patterns) {
  std::vector<const Contract*> wanted;
  for (const std::string& pattern : patterns) {
    const std::vector<const Contract*> ops = ops_matching(pattern);
    if (!has_any_of(candidates, ops)) {
      throw InputError(fmt::format("no selected kernel is bound to {}{}", pattern,
                                   ops.front()->has_kernel ? "" : ": give yours with --bind"));
    }
    wanted.insert(wanted.end(), ops.begin(), ops.end());
  }
  std::erase_if(candidates,
                [&](const Candidate& candidate) { return !contains(wanted, candidate.contract); });
}

void keep_dtypes(std::vector<Candidate>& candidates, const Plan& plan) {
  std::vector<DType> wanted(plan.dtypes.size());
  std::ranges::transform(plan.dtypes, wanted.begin(), parse_storage_type);
  for (const DType dtype : wanted) {
    if (std::ranges::any_of(candidates,
                            [&](const Candidate& one) { return contains(one.dtypes, dtype); }))
      continue;
    throw InputError(fmt::format(
        "no selected kernel takes {}: a binding lists its types in `dtypes`", name_of(dtype)));
  }
  for (Candidate& candidate : candidates)
    std::erase_if(candidate.dtypes, [&](DType dtype) { return !contains(wanted, dtype); });
  std::erase_if(candidates, [](const Candidate& candidate) { return candidate.dtypes.empty(); });

  for (const std::string& pattern : plan.ops) {
    if (has_any_of(candidates, ops_matching(pattern))) continue;
    throw InputError(
        fmt::format("{} was asked for, and takes no {}", pattern, fmt::join(plan.dtypes, " or ")));
  }
}

}  // namespace

std::filesystem::path own_kernels(const std::filesystem::path& installation) {
  if (has_own_kernels(installation)) return installation / KASSAY_KERNELS;
  throw InputError(
      "this kassay was built without its own kernels: give yours with --bind, or build it with "
      "-DKASSAY_BUILD_KERNELS=ON");
}

std::vector<Candidate> select_candidates(const Plan& plan) {
  std::vector<Candidate> candidates = all_candidates(plan);
  if (!plan.candidates.empty()) {
    std::set<std::string> known{"cpu", "kassay"};
    for (const Candidate& candidate : candidates) known.insert(candidate.name);
    for (const std::string& name : plan.candidates) {
      if (!known.contains(name))
        throw InputError(unknown("candidate", name, {known.begin(), known.end()}));
    }
    std::erase_if(candidates, [&](const Candidate& candidate) {
      return !contains(plan.candidates, candidate.name);
    });
  }
  if (!plan.ops.empty()) keep_ops(candidates, plan.ops);
  for (const Candidate& candidate : candidates) refuse_dead_keys(candidate);
  if (!plan.dtypes.empty()) keep_dtypes(candidates, plan);
  for (const std::string& name : plan.candidates) {
    if (std::ranges::count(candidates, name, &Candidate::name) == 0)
      throw InputError(
          fmt::format("the candidate {} has none of the selected ops and dtypes", name));
  }
  return candidates;
}

std::vector<std::string> notes_on_families(const Plan& plan) {
  std::vector<std::string> notes;
  for (const std::string& name : std::set(plan.ops.begin(), plan.ops.end())) {
    if (ops_matching(name).size() > 1) continue;
    std::vector<std::string> others;
    for (const Contract* contract : catalogue()) {
      if (contract->family == name && contract->name != name && !contains(plan.ops, contract->name))
        others.push_back(contract->name);
    }
    if (others.empty()) continue;
    notes.push_back(
        fmt::format("{0} is one op; '{0}/*' also selects {1}", name, fmt::join(others, ", ")));
  }
  return notes;
}

std::size_t drop_ops_that_the_library_lacks(const Plan& plan, const Platform& platform,
                                            std::vector<Candidate>& candidates) {
  const auto is_native = [](const Candidate& candidate) {
    return std::holds_alternative<NativeCode>(candidate.code);
  };
  if (plan.library.empty() || std::ranges::none_of(candidates, is_native)) return 0;
  WorkerProcesses worker(1, time_to_load(plan),
                         [&](const nlohmann::json&, bool&) -> nlohmann::json {
                           WorkerContext context(platform);
                           const SharedLibrary& library = context.cuda().load(plan.library);
                           std::set<std::string> present;
                           if (library.find(kGainedMark) != nullptr) present.insert(kGainedMark);
                           for (const Contract* contract : catalogue()) {
                             if (library.find("kassay_" + contract->name) != nullptr)
                               present.insert(contract->name);
                           }
                           return present;
                         });
  const std::set<std::string> present =
      worker.ask({}, "while it was being loaded, " + plan.library);
  for (Candidate& candidate : candidates) {
    if (is_native(candidate) && !present.contains(kGainedMark)) leave_out_gained(candidate);
  }
  const auto is_lacking = [&](const Candidate& candidate) {
    const std::string& op = candidate.contract->name;
    return is_native(candidate) && !present.contains(op) && !contains(plan.ops, op);
  };
  if (std::ranges::count_if(candidates, is_lacking) == std::ranges::count_if(candidates, is_native))
    return 0;
  return std::erase_if(candidates, is_lacking);
}

}  // namespace kassay
