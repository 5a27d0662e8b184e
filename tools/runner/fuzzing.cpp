// A campaign of random cases. They are drawn and judged in rounds, so a long run takes no more
// memory than a short one.
#include <fmt/format.h>

#include <ranges>

#include "fuzz/generate/draw.hpp"
#include "fuzz/generate/reachable.hpp"
#include "fuzz/guide/guide.hpp"
#include "tools/runner/campaign.hpp"
#include "tools/runner/provenance.hpp"
#include "tools/runner/resuming.hpp"
#include "tools/runner/runs.hpp"

namespace kassay {
namespace {

using Clock = std::chrono::steady_clock;

// A case's place in the run comes after the saved ones, whose place is 0.
constexpr std::size_t order_of(std::uint64_t number) { return number + 1; }

class Fuzzing {
 public:
  explicit Fuzzing(const Session& session)
      : candidates_(session.candidates),
        plan_(session.plan),
        options_(session.workers),
        fingerprints_(fingerprints_of(candidates_, plan_.plugins)),
        resumption_(session, fingerprints_),
        campaign_(session) {
    const std::vector<Candidate>& candidates = candidates_;
    for (std::size_t index = 0; index < candidates.size(); ++index) {
      for (const DType dtype : candidates[index].dtypes)
        campaign_.tally(index).expect_dtype(dtype, on_behalf_of(candidates[index], [&] {
                                              return draw_spec(candidates[index], dtype, {},
                                                               Random(0))
                                                         ? kNoCaseApplied
                                                         : why_no_case(candidates[index], dtype);
                                            }));
      const Span begun = resumption_.start_of(candidates[index]);
      states_.push_back({Guide(candidates[index], plan_.seed), begun});
    }
    for (std::size_t index = 0; !resumption_.goes_on() && index < session.corpus.size(); ++index) {
      if (states_.front().judged.shard.takes(index)) campaign_.offer(session.corpus[index]);
    }
    start_ = Clock::now();
  }

  Report run() {
    const std::uint64_t round = cases_to_a_round() * plan_.shards;
    // The gaps between checkpoints double, so that even a short run has one.
    constexpr Clock::duration kLongestGap = std::chrono::minutes(1);
    Clock::time_point next_checkpoint = start_ + std::chrono::seconds(1);
    std::uint64_t first = most_;
    for (const CandidateState& state : states_) first = std::min(first, state.judged.first);
    for (; first < most_ && goes_on() && !has_given_up(); first += round) {
      judge_round(first, std::min(most_, first + round));
      if (plan_.resume.empty() || Clock::now() < next_checkpoint) continue;
      resumption_.save(report());
      next_checkpoint = Clock::now() + std::min(Clock::now() - start_, kLongestGap);
    }
    campaign_.judge_holes(order_of(first));
    return resumption_.save(report());
  }

 private:
  struct CandidateState {
    Guide guide;
    Span judged;
    std::size_t waiting = 0;  // cases that were drawn and have no verdict
  };

  // For each candidate. A guide learns between rounds, and so its cases do not depend on the
  // number of workers. A round's specs and verdicts are held until it ends.
  [[nodiscard]] std::uint64_t cases_to_a_round() const {
    constexpr std::size_t kOfAllCandidates = 2048;
    if (plan_.guided) return 24;
    return std::clamp<std::size_t>(kOfAllCandidates / std::max<std::size_t>(states_.size(), 1), 1,
                                   96);
  }

  [[nodiscard]] double share_of_time() const {
    constexpr double kUsualSeconds = 60;
    const std::chrono::duration<double> time(
        plan_.fuzz_seconds == 0 && plan_.fuzz_cases == 0 ? kUsualSeconds : plan_.fuzz_seconds);
    return time.count() > 0 ? (Clock::now() - start_) / time : 0;
  }
  [[nodiscard]] bool goes_on() const { return share_of_time() < 1 && !options_.interrupted(); }
  [[nodiscard]] bool has_given_up() const {
    return std::ranges::all_of(std::views::iota(std::size_t{0}, states_.size()),
                               std::bind_front(&Campaign::has_given_up, &campaign_));
  }

  void judge_round(std::uint64_t first, std::uint64_t end) {
    // The candidates take turns, so that a run which ends early has been fair to all.
    for (std::uint64_t number = first; number < end; ++number) {
      for (std::size_t index = 0; index < states_.size(); ++index) {
        CandidateState& state = states_[index];
        if (number < state.judged.first || !state.judged.is_of_shard(number)) continue;
        const auto spec =
            on_behalf_of(candidates_[index], [&] { return state.guide.draw(number); });
        if (!spec) continue;
        campaign_.add(index, {*spec, {}, order_of(number)});
        ++state.waiting;
      }
    }
    const auto proceed = [&](std::size_t position, std::size_t waiting, const std::string& doing) {
      const std::uint64_t number = first + (end - first) * position / waiting;
      const double share =
          std::max(share_of_time(), static_cast<double>(number) / static_cast<double>(most_));
      options_.progress(static_cast<std::size_t>(100 * std::min(share, 1.0)), 100,
                        fmt::format("case {} of {}", number, doing));
      return goes_on();
    };
    campaign_.judge_added(proceed, [&](const Job& job) {
      CandidateState& state = states_[job.candidate];
      if (plan_.guided) state.guide.learn(job.about.spec, job.verdict.coverage);
      if (!job.about.file.empty()) return;
      --state.waiting;
      state.judged.end = job.about.order - order_of(0) + 1;
    });
    for (CandidateState& state : states_) {
      if (state.waiting == 0) state.judged.end = std::max(state.judged.end, end);
    }
  }

  Report report() {
    Report report = campaign_.finish(false);
    for (std::size_t index = 0; index < states_.size(); ++index) {
      const Span& judged = states_[index].judged;
      if (judged.first < judged.end) report.coverages.at(index).fuzzed = {judged};

      report.coverages.at(index).fingerprint = fingerprints_.at(index);
    }
    return report;
  }

  const std::vector<Candidate>& candidates_;
  const Plan& plan_;
  const WorkerOptions& options_;
  const std::uint64_t most_ = plan_.fuzz_cases > 0 ? plan_.fuzz_cases
                                                   : std::numeric_limits<std::int64_t>::max();
  const std::vector<std::string> fingerprints_;
  const Resumption resumption_;
  Campaign campaign_;
  std::vector<CandidateState> states_;
  Clock::time_point start_;
};

}  // namespace

Report run_fuzzing(const Session& session) { return Fuzzing(session).run(); }

}  // namespace kassay
