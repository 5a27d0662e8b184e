// `kassay bench`, and the peers that it finds in the installation.
#include <fmt/format.h>

#include "bench/benchmarks.hpp"
#include "bench/plan.hpp"
#include "bench/python_peers.hpp"
#include "compare/candidate/binding.hpp"
#include "contracts/types/error.hpp"
#include "tools/runner/runs.hpp"

namespace kassay {
namespace {

const std::vector<std::string> kBoundPeers{"cublas", "cufft", "cusolver"};
const std::vector<std::string> kPythonPeers{"eager", "compiled", "cudnn", "flash", "fla"};

std::filesystem::path peers_folder(const Plan& plan) {
  return std::filesystem::path(plan.installation) / KASSAY_PEERS_DIR;
}

void require_known(const std::vector<std::string>& peers) {
  std::vector<std::string> known{"all", "bound"};
  for (const auto* names : {&kBoundPeers, &kPythonPeers})
    known.insert(known.end(), names->begin(), names->end());
  for (const std::string& peer : peers) {
    if (!contains(known, peer)) throw InputError(unknown("peer", peer, known));
  }
}

std::vector<std::string> wanted_among(std::vector<std::string> peers, const Plan& plan) {
  if (!contains(plan.peers, "all"))
    std::erase_if(peers, [&](const std::string& peer) { return !contains(plan.peers, peer); });
  return peers;
}

// Adds the peer's kernels for the ops that are selected. False when the installation lacks it.
bool add_bound_peer(const std::string& peer, const Plan& plan, std::vector<Candidate>& candidates) {
  const std::filesystem::path binding = peers_folder(plan) / (peer + ".toml");
  if (!std::filesystem::exists(binding)) return false;
  for (Candidate& kernel : load_binding(binding)) {
    const auto ours = std::ranges::find(candidates, kernel.contract, &Candidate::contract);
    if (ours == candidates.end()) continue;
    std::erase_if(kernel.dtypes, [&](DType dtype) { return !contains(ours->dtypes, dtype); });
    if (!kernel.dtypes.empty()) candidates.push_back(std::move(kernel));
  }
  return true;
}

// Adds those that are kernels to the session, and returns the others.
PythonPeers find_peers(Session& session, const Plan& plan) {
  PythonPeers python(peers_folder(plan) / "pytorch.py", wanted_among(kPythonPeers, plan));
  ByName<std::string> missing = python.missing;
  for (const std::string& peer : wanted_among(kBoundPeers, plan)) {
    if (!add_bound_peer(peer, plan, session.candidates))
      missing[peer] = "the build did not find that library";
  }
  for (const auto& [peer, reason] : missing) {
    if (contains(plan.peers, peer))
      throw InputError(fmt::format("the peer {} cannot run: {}", peer, reason));
    session.observer.note(fmt::format("The peer {} is left out: {}.", peer, reason));
  }
  return python;
}

}  // namespace

Report run_timings(Session session) {
  const Plan& plan = session.plan;
  require_known(plan.peers);
  const std::size_t selected = session.candidates.size();
  const bool has_gpu = session.device.platform.is_gpu();
  if (plan.sweep && !has_gpu) {
    // Bad workloads are still refused.
    plan_benchmarks(session.candidates, {plan.workloads, plan.seed}, false);
    return session.stamped({.recorded_gaps = {{"the sweep", "kernels are timed only on a GPU",
                                               "Without one, use `kassay check`."}}});
  }
  const std::optional<PythonPeers> python =
      has_gpu ? std::optional(find_peers(session, plan)) : std::nullopt;
  Benchmarks benchmarks =
      run_benchmarks(session.candidates,
                     {plan.workloads, plan.seed, !plan.peers.empty(), plan.sweep}, session.workers);
  const std::string trouble = python && !benchmarks.interrupted ? python->time(benchmarks) : "";
  Report report =
      session.stamped({.interrupted = benchmarks.interrupted, .benchmarks = benchmarks});
  if (!has_gpu) {
    report.environment.device = "cpu";
    report.environment.device_name = "host";
  }
  if (!trouble.empty()) report.recorded_gaps.push_back({"the Python peers", trouble});
  for (const Candidate& candidate : std::span(session.candidates).first(selected)) {
    const auto is_its = [&](const Measurement& m) {
      return m.op == candidate.contract->name && m.candidate == candidate.name;
    };
    if (!candidate.is_bound() || benchmarks.interrupted ||
        std::ranges::any_of(benchmarks.measurements, is_its))
      continue;
    report.recorded_gaps.push_back(
        {fmt::format("{} ({})", candidate.contract->name, candidate.name),
         "it takes none of the workloads", "Give a --workload that it takes."});
  }
  return report;
}

}  // namespace kassay
