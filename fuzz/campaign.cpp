#include "fuzz/campaign.hpp"

#include <fmt/format.h>

#include <deque>
#include <list>
#include <nlohmann/json.hpp>

#include "compare/base/error.hpp"
#include "compare/case/case_file.hpp"
#include "compare/checks/judge.hpp"
#include "compare/device/workers.hpp"
#include "compare/report/tally.hpp"
#include "fuzz/sanitizer.hpp"
#include "fuzz/shrink.hpp"
#include "fuzz/suite.hpp"
#include "fuzz/values.hpp"

namespace kassay {
namespace {

using nlohmann::json;

// A candidate that hangs on everything would otherwise take the timeout for every case.
constexpr int kMostTimeouts = 3;
constexpr const char* kNoCaseApplied = "no case was of a kind that it applies to";

// Names the binding in a complaint about it.
template <class Body>
auto on_behalf_of(const Candidate& candidate, Body body) {
  try {
    return body();
  } catch (const InputError& error) {
    if (candidate.origin.empty()) throw;
    throw InputError(candidate.origin + ": " + error.what());
  }
}

class Campaign {
 public:
  Campaign(const std::vector<Candidate>& candidates, const CampaignOptions& options)
      : candidates_(candidates),
        options_(options),
        rig_(options.platform),
        workers_(options.jobs, options.timeout,
                 [this](const json& request, bool& retire) { return serve(request, retire); }),
        timeouts_(candidates.size()) {
    for (std::size_t index = 0; index < candidates.size(); ++index) {
      workers_.ask({{"candidate", index}},
                   fmt::format("while it was being loaded, {}", candidates[index].name));
      tallies_.emplace_back(candidates[index], options.required);
    }
  }

  Tally& tally(std::size_t candidate) { return tallies_.at(candidate); }

  void add(std::size_t candidate, const Recipe& recipe, const std::filesystem::path& file = {}) {
    jobs_.push_back({candidate, {recipe, file, added_++}});
  }

  // Gives a saved case to each candidate that can take it. Returns the objections if none can.
  std::optional<std::string> offer(const std::filesystem::path& file) {
    const Case saved = load_case(file);
    const Recipe& recipe = saved;
    const std::size_t before = added_;
    std::string objections = "a case of " + recipe.contract->name;
    for (std::size_t index = 0; index < candidates_.size(); ++index) {
      if (candidates_[index].contract != recipe.contract) continue;
      if (const auto objection = objection_to_saved(saved, candidates_[index])) {
        objections += fmt::format("; {}: {}", candidates_[index].name, *objection);
      } else {
        tallies_[index].expect_dtype(recipe.dtype, kNoCaseApplied);
        add(index, recipe, file);
      }
    }
    if (added_ > before) return std::nullopt;
    return objections;
  }

  // Says whether to begin the job at a position among those waiting, and shows the progress.
  using Proceed =
      std::function<bool(std::size_t position, std::size_t waiting, const std::string& doing)>;

  // Judges the waiting jobs, and forgets them.
  void judge_added(const Proceed& proceed) {
    judge_all(proceed);
    if (options_.sanitized_command) sanitize();
    for (const Job& job : jobs_) tallies_[job.candidate].add(job.about, job.verdict);
    jobs_.clear();
  }

  std::vector<Result> run(bool whole_suite) {
    judge_added([&](std::size_t position, std::size_t waiting, const std::string& doing) {
      options_.progress(position, waiting, doing);
      return true;
    });
    shrink_failures();
    std::vector<Result> results;
    for (std::size_t index = 0; index < candidates_.size(); ++index) {
      const auto own =
          tallies_[index].results(whole_suite, [&](Check check, const Witness& witness) {
            return explain(candidates_[index], check, witness);
          });
      results.insert(results.end(), own.begin(), own.end());
    }
    return results;
  }

 private:
  struct Job {
    std::size_t candidate;
    Witness about;
    Verdict verdict;
  };

  // In a worker. A request without a recipe only loads the candidate.
  json serve(const json& request, bool& retire) {
    const Candidate& candidate = candidates_.at(request.at("candidate"));
    return on_behalf_of(candidate, [&]() -> json {
      const Contender contender = rig_.load(candidate);
      if (!request.contains("recipe")) return {};
      const Case subject =
          case_of(request.at("recipe"), request.at("file").get<std::string>(), candidate);
      try {
        Verdict verdict = judge(contender, subject);
        retire = !rig_.usable();
        return verdict;
      } catch (const DeviceError& error) {
        retire = true;
        return verdict_without_run(candidate, {Outcome::Kind::unsupported, error.what()});
      }
    });
  }

  Workers::Request request(const Job& job, const std::function<void(const Verdict&)>& then) {
    return {{{"candidate", job.candidate},
             {"recipe", job.about.recipe},
             {"file", job.about.file.string()}},
            [then](const json& answer) { then(answer.get<Verdict>()); },
            [this, then, candidate = job.candidate](const Loss& loss) {
              if (loss.timed_out) ++timeouts_[candidate];
              then(verdict_without_run(candidates_[candidate],
                                       {Outcome::Kind::failed, "the candidate " + loss.message}));
            }};
  }

  void judge_all(const Proceed& proceed) {
    std::size_t next = 0;
    workers_.run([&]() -> std::optional<Workers::Request> {
      while (next < jobs_.size() && timeouts_[jobs_[next].candidate] >= kMostTimeouts) ++next;
      if (next == jobs_.size()) return std::nullopt;
      Job& job = jobs_[next];
      const std::string doing =
          job.about.recipe.contract->name + " " + name_of(job.about.recipe.dtype);
      if (!proceed(next, jobs_.size(), doing)) return std::nullopt;
      ++next;
      return request(job, [&](const Verdict& verdict) { job.verdict = verdict; });
    });
  }

  // Each tool gets the cases that ran to their end without a memory fault.
  void sanitize() {
    struct Pass {
      std::size_t candidate;
      const SanitizerTool* tool;
      std::vector<Job*> jobs;
    };
    std::vector<Pass> passes;
    for (std::size_t index = 0; index < candidates_.size(); ++index) {
      if (std::holds_alternative<CpuCode>(candidates_[index].code)) continue;
      for (const SanitizerTool& tool : kSanitizerTools) {
        Pass pass{index, &tool};
        for (Job& job : jobs_) {
          if (job.candidate == index && job.verdict.passed(Check::status) &&
              !job.verdict.failed(Check::memory))
            pass.jobs.push_back(&job);
        }
        std::ranges::sort(pass.jobs, {}, [](const Job* job) { return job->about.rank(); });
        if (!pass.jobs.empty()) passes.push_back(pass);
      }
    }
    // The sanitizer has a time limit of its own, which grows with the list.
    Workers workers(
        options_.sanitizer_jobs, std::chrono::hours(24), [&](const json& request, bool&) -> json {
          const Pass& pass = passes.at(request);
          std::vector<Witness> cases(pass.jobs.size());
          std::ranges::transform(pass.jobs, cases.begin(), &Job::about);
          return run_sanitizer(*pass.tool, candidates_[pass.candidate], cases, options_);
        });
    std::size_t next = 0;
    workers.run([&]() -> std::optional<Workers::Request> {
      if (next == passes.size()) return std::nullopt;
      const Pass& pass = passes[next];
      options_.progress(
          next, passes.size(),
          fmt::format("{} {}", pass.tool->name, candidates_[pass.candidate].contract->name));
      return Workers::Request{next++,
                              [&](const json& outcomes) {
                                for (std::size_t index = 0; index < outcomes.size(); ++index) {
                                  pass.jobs[index]->verdict.note(pass.tool->check,
                                                                 outcomes[index].get<Outcome>());
                                }
                              },
                              [](const Loss& loss) {
                                throw std::runtime_error("a sanitizer's worker " + loss.message);
                              }};
    });
  }

  // The searches run side by side, each with one proposal out at a time.
  void shrink_failures() {
    struct Search {
      std::size_t candidate;
      Check check;
      Witness* witness;
      Shrinker shrinker;
    };
    std::list<Search> searches;
    std::deque<Search*> idle;
    for (std::size_t index = 0; index < candidates_.size(); ++index) {
      for (const auto& [check, witness] : tallies_[index].witnesses()) {
        if (!witness->file.empty()) continue;
        idle.push_back(&searches.emplace_back(
            Search{index, check, witness, {candidates_[index], check, witness->recipe}}));
      }
    }
    std::size_t finished = 0;
    workers_.run([&]() -> std::optional<Workers::Request> {
      for (; !idle.empty(); ++finished) {
        Search* search = idle.front();
        idle.pop_front();
        const std::optional<Recipe> proposal = search->shrinker.propose();
        if (!proposal || timeouts_[search->candidate] > 0) continue;
        options_.progress(finished, searches.size(), "shrinking failures");
        return request({search->candidate, {*proposal}}, [&idle, search,
                                                          proposal](const Verdict& verdict) {
          if (verdict.failed(search->check)) {
            *search->witness = {.recipe = *proposal, .outcome = verdict.outcomes.at(search->check)};
            search->shrinker.accept(*proposal);
          }
          idle.push_back(search);
        });
      }
      return std::nullopt;
    });
  }

  // A finding is reported even when its case cannot be saved.
  [[nodiscard]] Failure explain(const Candidate& candidate, Check check,
                                const Witness& witness) const {
    Failure failure{witness.outcome.message, witness.outcome.source, witness.recipe.describe()};
    std::filesystem::path file = witness.file;
    if (file.empty()) {
      // The seed keeps the finding of one run from replacing that of another.
      std::string name =
          fmt::format("{}-{}-{}-{}-{:08x}", candidate.contract->name, candidate.name.substr(0, 80),
                      name_of(witness.recipe.dtype), name_of(check), witness.recipe.seed);
      std::ranges::replace_if(
          name, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-'; },
          '_');
      file = options_.findings / (name + ".safetensors");
      try {
        save_case(file, realise(witness.recipe, candidate));
      } catch (const InputError& error) {
        failure.message += fmt::format(" (the case was not saved: {}; see --save)", error.what());
        return failure;
      }
    }
    failure.case_file = file.string();
    failure.replay = options_.replay_command(candidate, file);
    return failure;
  }

  const std::vector<Candidate>& candidates_;
  const CampaignOptions& options_;
  Rig rig_;  // used by workers only, each in its own copy
  Workers workers_;
  std::vector<Tally> tallies_;
  std::vector<int> timeouts_;
  std::vector<Job> jobs_;  // those not yet judged
  std::size_t added_ = 0;
};

void add_known_cases(Campaign& campaign, std::size_t index, const Candidate& candidate) {
  for (const KnownFailure& known : candidate.expect) {
    if (known.saved_case.empty()) continue;
    const Case saved = load_case(known.saved_case);
    const Recipe& recipe = saved;
    const auto refuse = [&](const std::string& why) {
      throw InputError(
          fmt::format("expect: {} does not fit this kernel: {}", known.saved_case.string(), why));
    };
    if (recipe.contract != candidate.contract) refuse("it is a case of " + recipe.contract->name);
    if (!contains(candidate.dtypes, recipe.dtype)) continue;
    if (const auto objection = objection_to_saved(saved, candidate)) refuse(*objection);
    if (!known.covers(recipe)) refuse("it lies outside the entry's `where` or `values`");
    campaign.add(index, recipe, known.saved_case);
  }
}

}  // namespace

std::vector<Result> run_suite(const std::vector<Candidate>& candidates, std::uint64_t seed,
                              const CampaignOptions& options) {
  Campaign campaign(candidates, options);
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    const Candidate& candidate = candidates[index];
    on_behalf_of(candidate, [&] {
      for (const DType dtype : candidate.dtypes) {
        const std::vector<Recipe> recipes = suite(candidate, dtype, seed);
        campaign.tally(index).expect_dtype(
            dtype, recipes.empty() ? "no case meets the binding's `where`, `fixed` and `inplace`"
                                   : kNoCaseApplied);
        for (const Recipe& recipe : recipes) campaign.add(index, recipe);
      }
      add_known_cases(campaign, index, candidate);
    });
  }
  return campaign.run(true);
}

std::vector<Result> replay_cases(const std::vector<Candidate>& candidates,
                                 const std::vector<std::filesystem::path>& files,
                                 const CampaignOptions& options) {
  Campaign campaign(candidates, options);
  for (const std::filesystem::path& file : files) {
    if (const auto objections = campaign.offer(file)) {
      throw InputError(
          fmt::format("no selected candidate takes {}, {}", file.string(), *objections));
    }
  }
  return campaign.run(false);
}

std::vector<Result> run_fuzzing(const std::vector<Candidate>& candidates,
                                const std::vector<std::filesystem::path>& corpus,
                                std::uint64_t seed, const FuzzLimits& limits,
                                const CampaignOptions& options) {
  // Cases are drawn and judged in rounds, so a long run takes no more memory than a short one.
  constexpr std::uint64_t kRound = 96;
  Campaign campaign(candidates, options);
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    for (const DType dtype : candidates[index].dtypes)
      campaign.tally(index).expect_dtype(dtype, kNoCaseApplied);
  }
  for (const std::filesystem::path& file : corpus) campaign.offer(file);

  const auto start = std::chrono::steady_clock::now();
  const std::uint64_t most = limits.cases.value_or(std::numeric_limits<std::uint64_t>::max());
  const auto share_of_time = [&] {
    return limits.time ? (std::chrono::steady_clock::now() - start) / *limits.time : 0;
  };
  const auto goes_on = [&] { return share_of_time() < 1 && !limits.interrupted(); };
  for (std::uint64_t first = 0; first < most && goes_on(); first += kRound) {
    // The candidates take turns, so that a run which ends early has been fair to all.
    for (std::uint64_t number = first; number < std::min(most, first + kRound); ++number) {
      for (std::size_t index = 0; index < candidates.size(); ++index) {
        const auto recipe = on_behalf_of(
            candidates[index], [&] { return random_recipe(candidates[index], seed, number); });
        if (recipe) campaign.add(index, *recipe);
      }
    }
    campaign.judge_added(
        [&](std::size_t position, std::size_t /*waiting*/, const std::string& doing) {
          const std::uint64_t number = first + position / candidates.size();
          const double share =
              std::max(share_of_time(), static_cast<double>(number) / static_cast<double>(most));
          options.progress(static_cast<std::size_t>(100 * std::min(share, 1.0)), 100,
                           fmt::format("case {} of {}", number, doing));
          return goes_on();
        });
  }
  return campaign.run(false);
}

}  // namespace kassay
