#include "fuzz/runs.hpp"

#include <fmt/format.h>

#include "compare/base/error.hpp"
#include "compare/case/case_file.hpp"
#include "fuzz/campaign.hpp"
#include "fuzz/guide.hpp"
#include "fuzz/suite.hpp"
#include "fuzz/values.hpp"

namespace kassay {
namespace {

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

Report run_suite(const std::vector<Candidate>& candidates, const SuitePlan& plan,
                 const CampaignOptions& options) {
  Campaign campaign(candidates, options);
  for (const std::filesystem::path& file : plan.corpus) campaign.offer(file);
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    const Candidate& candidate = candidates[index];
    on_behalf_of(candidate, [&] {
      for (const DType dtype : candidate.dtypes) {
        const std::vector<Recipe> recipes = suite(candidate, dtype, plan.seed);
        campaign.tally(index).expect_dtype(
            dtype, recipes.empty() ? "no case meets the binding's `where`, `fixed` and `inplace`"
                                   : kNoCaseApplied);
        for (const Recipe& recipe : recipes) campaign.add(index, recipe);
      }
      add_known_cases(campaign, index, candidate);
    });
  }
  campaign.judge_added();
  if (plan.offset_bits) campaign.judge_large(plan.seed, *plan.offset_bits);
  return campaign.finish(true);
}

Report replay_cases(const std::vector<Candidate>& candidates, const Files& files,
                    const CampaignOptions& options) {
  Campaign campaign(candidates, options);
  for (const std::filesystem::path& file : files) {
    if (const auto objections = campaign.offer(file)) {
      throw InputError(
          fmt::format("no selected candidate takes {}, {}", file.string(), *objections));
    }
  }
  campaign.judge_added();
  return campaign.finish(false);
}

Report run_fuzzing(const std::vector<Candidate>& candidates, const FuzzPlan& plan,
                   const CampaignOptions& options) {
  // Cases are drawn and judged in rounds, so a long run takes no more memory than a short one. A
  // guide learns between rounds, and so its cases do not depend on the number of workers.
  const std::uint64_t round = plan.guided ? 24 : 96;
  Campaign campaign(candidates, options);
  std::vector<Guide> guides;
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    for (const DType dtype : candidates[index].dtypes)
      campaign.tally(index).expect_dtype(dtype, kNoCaseApplied);
    guides.emplace_back(candidates[index], plan.seed);
  }
  for (const std::filesystem::path& file : plan.corpus) campaign.offer(file);

  const auto start = std::chrono::steady_clock::now();
  const std::uint64_t most = plan.cases.value_or(std::numeric_limits<std::uint64_t>::max());
  const auto share_of_time = [&] {
    return plan.time ? (std::chrono::steady_clock::now() - start) / *plan.time : 0;
  };
  const auto goes_on = [&] { return share_of_time() < 1 && !options.interrupted(); };
  for (std::uint64_t first = 0; first < most && goes_on(); first += round) {
    // The candidates take turns, so that a run which ends early has been fair to all.
    for (std::uint64_t number = first; number < std::min(most, first + round); ++number) {
      for (std::size_t index = 0; index < candidates.size(); ++index) {
        const auto recipe =
            on_behalf_of(candidates[index], [&] { return guides[index].draw(number); });
        if (recipe) campaign.add(index, *recipe);
      }
    }
    const std::vector<Job> judged = campaign.judge_added(
        [&](std::size_t position, std::size_t /*waiting*/, const std::string& doing) {
          const std::uint64_t number = first + position / candidates.size();
          const double share =
              std::max(share_of_time(), static_cast<double>(number) / static_cast<double>(most));
          options.progress(static_cast<std::size_t>(100 * std::min(share, 1.0)), 100,
                           fmt::format("case {} of {}", number, doing));
          return goes_on();
        });
    if (!plan.guided) continue;
    for (const Job& job : judged)
      guides[job.candidate].learn(job.about.recipe, job.verdict.coverage);
  }
  return campaign.finish(false);
}

}  // namespace kassay
