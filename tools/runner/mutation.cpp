// `kassay mutate`: plants faults in candidates' PTX, and sees which of them the suite catches.
#include <fmt/format.h>

#include <list>

#include "compare/mutants/mutant_run.hpp"
#include "compare/values/values.hpp"
#include "compare/workers/unlaunched.hpp"
#include "compare/workers/worker_pool.hpp"
#include "fuzz/mutate/case_list.hpp"
#include "report/conclusion.hpp"
#include "report/findings.hpp"
#include "report/mutation.hpp"
#include "tools/runner/mutant_sampling.hpp"
#include "tools/runner/runs.hpp"

namespace kassay {
namespace {

using nlohmann::json;

// Mutants of one candidate share the drawing of a case and the run of the original.
constexpr std::size_t kMostInBatch = 64;

// Mutants that go through the cases together. Each leaves a series when it is caught.
struct Batch {
  std::size_t candidate = 0;
  std::vector<std::size_t> members;  // of the sample
  Series series = Series::suite;
  std::size_t next = 0;
  int failures = 0;
};

class MutationLoop {
 public:
  MutationLoop(const Session& session, const std::vector<Followed>& followed)
      : candidates_(session.candidates),
        followed_(followed),
        plan_(session.plan),
        options_(session.workers),
        sample_(sample_mutants(session, followed)),
        mutants_(sample_.mutants()),
        context_(options_.platform) {
    for (const Mutant& mutant : mutants_) {
      const Candidate& candidate = candidates_[mutant.candidate];
      if (waiting_.empty() || waiting_.back().candidate != mutant.candidate ||
          waiting_.back().members.size() == kMostInBatch)
        waiting_.push_back({mutant.candidate});
      waiting_.back().members.push_back(results_.size());
      results_.push_back({candidate.contract->name, candidate.name, readable_name(mutant.kernel),
                          mutant.mutation.kind, mutant.mutation.change,
                          std::filesystem::path(mutant.mutation.source).lexically_normal()});
    }
  }

  MutationReport run() {
    WorkerProcesses workers(
        options_.jobs, options_.timeout,
        [this](const json& request, bool& retire) { return serve(request, retire); });
    workers.run([this] { return next_request(); });
    return {sample_.population(), plan_.longer, options_.interrupted(), results_};
  }

 private:
  Trace& trace(std::size_t member, Series series) {
    MutantResult& result = results_[member];
    return series == Series::suite      ? result.suite
           : series == Series::allclose ? result.allclose
                                        : result.longer;
  }

  std::vector<std::size_t> still_in(const Batch& batch) {
    std::vector<std::size_t> members = batch.members;
    std::erase_if(members, [&](std::size_t member) {
      return trace(member, batch.series).caught ||
             (batch.series == Series::longer && results_[member].suite.caught);
    });
    return members;
  }

  void end_series(Batch& batch) {
    for (const std::size_t member : batch.members) trace(member, batch.series).finished = true;
    batch.series = static_cast<Series>(static_cast<int>(batch.series) + 1);
    if (batch.series == Series::longer && !plan_.longer) batch.series = Series::none;
    batch.next = 0;
  }

  // A batch that has been answered goes to the front, and so mostly stays with its worker.
  std::optional<WorkerProcesses::Request> next_request() {
    while (!waiting_.empty() && !options_.interrupted()) {
      Batch batch = waiting_.front();
      waiting_.pop_front();
      while (batch.series != Series::none && still_in(batch).empty()) end_series(batch);
      if (batch.series == Series::none) {
        done_ += batch.members.size();
        continue;
      }
      options_.progress(done_, results_.size(),
                        "mutants of " + candidates_[batch.candidate].contract->name);
      return WorkerProcesses::Request{
          {{"series", batch.series}, {"next", batch.next}, {"members", still_in(batch)}},
          [this, batch](const json& answer) { hear(batch, answer); },
          [this, batch](const WorkerFailure& failure) { lose(batch, failure); }};
    }
    return std::nullopt;
  }

  void hear(Batch batch, const json& answer) {
    for (const json& entry : answer.at("traces")) {
      Trace& kept = trace(entry.at("member"), batch.series);
      kept.reached = kept.reached || entry.at("reached").get<bool>();
      kept.changed = kept.changed || entry.at("changed").get<bool>();
      if (entry.contains("check")) kept.caught = {entry.at("check").get<Check>(), entry.at("case")};
    }
    if (answer.contains("next")) {
      batch.next = answer.at("next");
    } else {
      end_series(batch);
    }
    waiting_.push_front(batch);
  }

  // The fault may be the original's, so it catches no mutant; but none is known to have no effect.
  void lose(Batch batch, const WorkerFailure& failure) {
    constexpr int kMostCrashes = 1000;
    for (const std::size_t member : still_in(batch)) trace(member, batch.series).changed = true;
    ++batch.next;
    batch.failures += failure.timed_out() ? kMostCrashes / kMostTimeouts + 1 : 1;
    if (batch.failures >= kMostCrashes) end_series(batch);
    waiting_.push_front(batch);
  }

  // In a worker: tries the members on the next case that launches a kernel of theirs.
  json serve(const json& request, bool& retire) {
    const std::vector<std::size_t> members = request.at("members");
    const Series series = request.at("series");
    const std::size_t index = mutants_.at(members.front()).candidate;
    const Candidate& candidate = candidates_[index];
    const CaseList& cases =
        case_lists_.try_emplace(index, candidate, plan_.seed, followed_[index].specs).first->second;
    const LoadedCandidate loaded = context_.load(candidate);
    // The emulator keeps each kernel's list of mutations, so a worker does not live for ever.
    for (const std::size_t member : members) kernels_seen_.insert(mutants_[member].kernel);
    retire = kernels_seen_.size() > 2 * kMostInBatch;

    json answer{{"traces", json::array()}};
    for (std::size_t number = request.at("next"); number < cases.size(series); ++number) {
      const std::optional<CaseSpec> spec = cases.spec(series, number);
      if (!spec) continue;
      const Launches launches = launches_of(loaded, *spec);
      std::vector<std::size_t> concerned = members;
      std::erase_if(concerned,
                    [&](std::size_t member) { return !launches.include(mutants_[member]); });
      if (concerned.empty()) continue;
      const Case subject = draw_values(*spec, candidate);
      MutantRun mutant_run(loaded, subject, launches);
      for (const std::size_t member : concerned) {
        const Mutant& mutant = mutants_[member];
        const Trace found = series == Series::allclose ? mutant_run.judge_plainly(mutant)
                                                       : mutant_run.judge_fully(mutant);
        json& entry = answer["traces"].emplace_back(
            json{{"member", member}, {"reached", found.reached}, {"changed", found.changed}});
        if (found.caught)
          entry.update({{"check", found.caught->check}, {"case", found.caught->in_case}});
      }
      answer["next"] = number + 1;
      break;
    }
    return answer;
  }

  const std::vector<Candidate>& candidates_;
  const std::vector<Followed>& followed_;
  const Plan& plan_;
  const WorkerOptions& options_;
  const MutantSample sample_;
  const std::vector<Mutant> mutants_;
  std::vector<MutantResult> results_;  // in the order of the sample
  std::list<Batch> waiting_;
  std::size_t done_ = 0;

  // Used by workers only, each in its own copy.
  WorkerContext context_;
  std::map<std::size_t, CaseList> case_lists_;
  std::set<std::string> kernels_seen_;
};

}  // namespace

Report run_mutation(const Session& session) {
  const std::vector<Followed> followed = follow_launchers(session);
  const Report unchanged = summarise_suite(session, followed);
  if (const std::vector<Finding> findings = findings_of(unchanged); !findings.empty()) {
    throw InputError(
        fmt::format("with no fault planted, the suite already fails in {}: see `kassay check`",
                    findings.front().title));
  }
  const MutationReport mutation = MutationLoop(session, followed).run();
  Report report{.interrupted = mutation.interrupted, .mutation = mutation};
  if (!unchanged.interrupted) report.recorded_gaps = conclude(unchanged).gaps;
  return session.stamped(report);
}

}  // namespace kassay
