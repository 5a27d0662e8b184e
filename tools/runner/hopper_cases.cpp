#include "tools/runner/hopper_cases.hpp"

#include <cstdio>

#include "compare/candidate/dry_run.hpp"
#include "compare/checks/judge.hpp"
#include "compare/device/cuda_device.hpp"
#include "compare/workers/processes.hpp"
#include "fuzz/generate/suite.hpp"
#include "kassay/emulator/profiles.hpp"

namespace kassay {
namespace {

using nlohmann::json;
using Specs = std::vector<std::vector<CaseSpec>>;

// A number for what each case launches.
json launch_digests(const Candidate& candidate, const std::vector<CaseSpec>& specs,
                    WorkerContext& context) {
  const DryRuns dry_run(context.load(candidate));
  const auto digest_of = KASSAY_CUDA(context.cuda(), kassay_emulator_digest);
  json digests = json::array();
  for (const CaseSpec& spec : specs) {
    json all;
    try {
      for (const auto& launched : {std::optional(spec), other_layout(candidate, spec)}) {
        if (!launched || candidate.expects(Check::status, *launched)) continue;
        all.push_back(dry_run(*launched).failed);
        all.push_back(digest_of());
      }
    } catch (const InputError& error) {
      all = error.what();
    }
    digests.push_back(std::hash<json>()(all));
  }
  return digests;
}

// Null for a candidate whose dry runs cost their worker.
std::vector<json> launch_digests(const Session& session, const Platform& platform,
                                 const Specs& specs) {
  WorkerContext context(platform);
  WorkerProcesses workers(session.workers.jobs, std::min(session.workers.timeout, kLongestDryRun),
                          [&](const json& request, bool& retire) -> json {
                            const Candidate& candidate = session.candidates.at(request);
                            retire = true;  // so that both GPUs give operands the same addresses
                            for (std::FILE* stream : {stdout, stderr})
                              std::ignore = std::freopen("/dev/null", "w", stream);
                            try {
                              return launch_digests(candidate, specs.at(request), context);
                            } catch (const std::runtime_error&) {
                              return nullptr;
                            }
                          });
  std::vector<json> digests(specs.size());
  std::size_t next = 0;
  workers.run([&]() -> std::optional<WorkerProcesses::Request> {
    while (next < specs.size() && session.candidates[next].has_costly_cases()) ++next;
    if (next == specs.size() || session.workers.interrupted()) return std::nullopt;
    json& answer = digests[next];
    return WorkerProcesses::Request{next++, [&answer](const json& given) { answer = given; },
                                    [](const WorkerFailure&) {}};
  });
  return digests;
}

}  // namespace

bool also_tries_hopper(const Session& session) {
  return session.device.environment.device == "emulator" &&
         session.device.emulator.emulated_gpu.empty();
}

Session as_hopper(const Session& session, const std::vector<Followed>& followed) {
  Session hopper = session;
  hopper.plan.emulate = {kHopper};
  hopper.device.environment.device_name += std::string(" (") + kHopper + ")";
  hopper.workers.platform.emulated_gpu = hopper.device.platform.emulated_gpu =
      hopper.device.emulator.emulated_gpu = kHopper;
  hopper.candidates.clear();
  for (std::size_t index = 0; index < followed.size(); ++index) {
    const Candidate& candidate = session.candidates[index];
    if (followed[index].asks_about_device ||
        session.device.with_other_ptx_for_hopper.contains(candidate.code_file().string()))
      hopper.candidates.push_back(candidate);
  }
  return hopper;
}

std::vector<Followed> cases_that_differ(const Session& hopper, const std::vector<Job>& given) {
  std::vector<Followed> all = follow_launchers(hopper);
  Specs specs;
  for (Followed& followed : all) {
    const Candidate& candidate = hopper.candidates[specs.size()];
    std::vector<CaseSpec>& own = specs.emplace_back();
    for (const DType dtype : candidate.dtypes)
      std::ranges::move(suite(candidate, dtype, hopper.plan.seed), std::back_inserter(own));
    std::ranges::move(followed.specs, std::back_inserter(own));
  }
  for (const Job& job : given) specs[job.candidate].push_back(job.about.spec);
  const std::vector<json> there = launch_digests(hopper, hopper.device.emulator, specs);
  const std::vector<json> here =
      launch_digests(hopper, {hopper.device.emulator.emulator_runtime}, specs);
  for (std::size_t index = 0; index < specs.size(); ++index) {
    if (here[index].is_null() || there[index].is_null()) continue;
    std::vector<CaseSpec> differing;
    for (std::size_t place = 0; place < specs[index].size(); ++place) {
      if (here[index][place] != there[index][place])
        differing.push_back(std::move(specs[index][place]));
    }
    specs[index] = std::move(differing);
  }
  for (std::size_t index = 0; index < specs.size(); ++index)
    all[index].specs = std::move(specs[index]);
  return all;
}

}  // namespace kassay
