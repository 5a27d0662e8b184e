#include "report/diff.hpp"

#include <fmt/format.h>

#include <cmath>

#include "report/conclusion.hpp"

namespace kassay {
namespace {

using enum ChangeKind;

// Another order of summation draws each case's error anew, with a deviation of about 1 in its
// logarithm. So the mean over n cases must move by five times 1/√n, and by half in any case.
double least_growth(Size cases) {
  return std::max(1.5, std::exp(5 / std::sqrt(static_cast<double>(cases))));
}
// For outputs that have no error in ULPs, the worst share of the budget stands in. It is one draw.
constexpr double kLeastBudgetGrowth = 4;
constexpr double kNegligibleBudget = 0.01;
// New code has other dead instructions.
constexpr double kLeastShareLost = 0.05;
constexpr double kLeastSlowdown = 0.03;
constexpr double kSpreadsToASlowdown = 2;
constexpr double kLeastCliff = 0.2;
constexpr double kLaunchJitter = 1;  // µs

template <class Item, class Key>
auto index_by(const std::vector<Item>& items, Key key) {
  std::map<std::invoke_result_t<Key, const Item&>, const Item*> index;
  for (const Item& item : items) index.emplace(std::invoke(key, item), &item);
  return index;
}

auto key_of(const Result& result) { return std::pair(result.subject(), result.check); }

std::string words_of(const Result& result) {
  return fmt::format("{}: {}", name_of(result.check),
                     result.failures.empty() ? result.reason : result.failures.front().message);
}

std::string replay_of(const Result& result) {
  return result.failures.empty() ? "" : result.failures.front().replay;
}

class Comparison {
 public:
  Comparison(const Report& before, const Report& after) : before_(before), after_(after) {
    compare_environments();
    compare_results();
    compare_reach();
    compare_programs(before.program.value_or(ProgramRun()), after.program.value_or(ProgramRun()));
    compare_timings(before.timings(), after.timings());
    if (other_cases_ > 0) {
      obstruct({error, bits}, fmt::format("{} of the results ran other cases", other_cases_));
    }

    // What was not judged may have got worse in any way.
    for (const Gap& gap : conclude(after_).gaps)
      obstruct({failures, coverage, error, speed, bits},
               "in the new report, " + gap.what + " went unjudged, since " + gap.why);
    if (diff.compared > 0) return;
    diff.changes.erase(coverage);
    std::set kinds{failures, coverage, error, speed, bits};
    if (diff.changes.contains(failures)) kinds.erase(failures);  // those are new all the same
    diff.obstacles = {{kinds, "the reports have no op, candidate and dtype in common that ran"}};
  }

  Diff diff;

 private:
  void obstruct(std::set<ChangeKind> kinds, std::string words) {
    diff.obstacles.push_back({std::move(kinds), std::move(words)});
  }
  void note(ChangeKind kind, Change change) {
    if (!blind_.contains(kind)) diff.changes[kind].push_back(std::move(change));
  }

  void compare_environments() {
    const Environment& old = before_.environment;
    const Environment& now = after_.environment;
    const auto differ = [&](std::set<ChangeKind> kinds, const char* what, const auto& one,
                            const auto& other) {
      if (one == other) return false;
      blind_.insert(kinds.begin(), kinds.end());
      obstruct(std::move(kinds), fmt::format("{} was {} and is {}", what, one, other));
      return true;
    };
    if (!differ({coverage, error, speed, bits}, "the device", old.device, now.device))
      differ({speed, bits}, "the GPU", old.device_name, now.device_name);
    const bool has_results = !before_.results.empty() && !after_.results.empty();
    if (has_results) differ({error, bits}, "the seed", old.seed, now.seed);
    if (after_.interrupted) {
      blind_.insert(coverage);
      obstruct({failures, coverage}, "the new run was interrupted");
    }
    same_suite_ = old.seed == now.seed && old.kassay == now.kassay &&
                  old.command.starts_with("check") && now.command == old.command;
    for (const auto& [name, field] : {std::pair("kassay", &Environment::kassay),
                                      {"the command", &Environment::command},
                                      {"the driver", &Environment::driver},
                                      {"the compiler", &Environment::compiler},
                                      {"the commit", &Environment::commit}}) {
      if (old.*field != now.*field && !(old.*field).empty() && !(now.*field).empty())
        diff.notes.push_back(fmt::format("{} was {} and is {}", name, old.*field, now.*field));
    }
  }

  void compare_results() {
    const auto old_results = index_by(before_.results, key_of);
    const auto new_results = index_by(after_.results, key_of);
    const auto new_subjects = index_by(after_.results, &Result::subject);
    for (const Result& now : after_.results) {
      const auto old = old_results.find(key_of(now));
      if (old != old_results.end()) {
        if (old->second->cases > 0 || now.cases > 0) ++diff.compared;
        compare_status(*old->second, now);
        if (now.check == Check::value) compare_values(*old->second, now);
      } else if (now.status == Status::failed) {
        note(failures, {label(now), words_of(now), replay_of(now)});
      }
    }
    for (const Result& old : before_.results) {
      if (new_results.contains(key_of(old)) || old.status == Status::not_run) continue;
      if (new_subjects.contains(old.subject())) {
        note(coverage, {label(old), name_of(old.check) + " is no longer checked"});
      } else if (old.check == Check::status) {
        note(coverage, {label(old), "it is not in the new report"});
      }
    }
  }

  void compare_status(const Result& old, const Result& now) {
    const Change change{label(now), words_of(now), replay_of(now)};
    const bool failed_before = old.status == Status::failed || old.status == Status::expected;
    if (now.status == Status::failed) {
      const bool is_known =
          old.status == Status::failed && now.failures.size() <= old.failures.size();
      is_known ? diff.still_failing.push_back(change) : note(failures, change);
    } else if (now.status == Status::expected && old.status == Status::passed) {
      note(failures, {change.subject, change.words + " (it passed, and is now expected to fail)"});
    } else if (now.status == Status::not_run && old.status != Status::not_run) {
      note(coverage,
           {change.subject, fmt::format("{} did not run: {}", name_of(now.check), now.reason)});
    } else if (now.status == Status::passed && failed_before) {
      diff.improvements.push_back({change.subject, name_of(now.check) + " now passes"});
    } else if (same_suite_ && old.accuracy && now.accuracy) {
      const auto of_suite = [](const Accuracy& one) {
        return one.overall().cases - one.extra_cases;
      };
      if (const Size was = of_suite(*old.accuracy), is = of_suite(*now.accuracy); is < was)
        note(coverage, {change.subject, fmt::format("{} cases ran, and {} before", is, was)});
    }
  }

  void compare_values(const Result& old, const Result& now) {
    if (!old.budget_used || !now.budget_used || !old.accuracy || !now.accuracy ||
        blind_.contains(error))
      return;
    if (old.accuracy->case_hash != now.accuracy->case_hash) {
      ++other_cases_;
      return;
    }
    const SizeBand was = old.accuracy->overall();
    const SizeBand is = now.accuracy->overall();
    const bool in_ulps = was.measured > 0 && is.measured > 0;
    std::string words =
        fmt::format("budget used {:.3g} → {:.3g}", *old.budget_used, *now.budget_used);
    if (in_ulps) {
      words = fmt::format("typical error {:.3g} → {:.3g} ULPs, {}", *was.typical_ulps(),
                          *is.typical_ulps(), words);
    }
    const double growth = in_ulps ? *is.typical_ulps() / *was.typical_ulps()
                                  : std::max(*now.budget_used, kNegligibleBudget) /
                                        std::max(*old.budget_used, kNegligibleBudget);
    const double least = in_ulps ? least_growth(is.measured) : kLeastBudgetGrowth;
    if (growth >= least) note(error, {label(now), words});
    if (growth <= 1 / least) diff.improvements.push_back({label(now), words});
    if (old.accuracy->output_hash != now.accuracy->output_hash) note(bits, {label(now), words});
  }

  void compare_programs(const ProgramRun& old, const ProgramRun& now) {
    // A kernel that is new is compared with having no finding.
    if (!old.launches.empty()) diff.compared += std::ssize(now.launches);
    for (const auto& [kernel, count] : old.launches) {
      if (!now.launches.contains(kernel)) note(coverage, {kernel, "it is no longer launched"});
    }
    for (const LineFinding& finding : now.findings) {
      if (!finding.suppression.empty()) continue;
      const Change change{finding.title(), finding.message};
      std::ranges::any_of(old.findings, std::bind_front(&LineFinding::is_like, &finding))
          ? diff.still_failing.push_back(change)
          : note(failures, change);
    }
    if (now.status != 0 && old.status == 0)
      note(failures, {now.command, fmt::format("its status is {}", now.status)});
  }

  void compare_reach() {
    if (!same_suite_) return;
    const auto key = [](const Coverage& one) { return std::tie(one.op, one.candidate); };
    const auto share = [](const Coverage& one) {
      const KernelCoverage all = one.total();
      return static_cast<double>(all.reached) / static_cast<double>(all.instructions);
    };
    const auto earlier = index_by(before_.coverages, key);
    for (const Coverage& now : after_.coverages) {
      const auto old = earlier.find(key(now));
      if (old == earlier.end()) continue;
      const Coverage& was = *old->second;
      const std::string subject = fmt::format("{} ({})", now.op, now.candidate);
      if (now.most_elements < was.most_elements) {
        note(coverage, {subject, fmt::format("its largest operand had {} elements, and {} before",
                                             now.most_elements, was.most_elements)});
      }
      if (share(was) - share(now) > kLeastShareLost) {
        note(coverage, {subject, fmt::format("{:.1f}% of its PTX ran, and {:.1f}% before",
                                             100 * share(now), 100 * share(was))});
      }
    }
  }

  void compare_timings(const std::vector<Timed>& old_timings,
                       const std::vector<Timed>& new_timings) {
    const auto earlier = index_by(old_timings, &Timed::subject);
    const auto later = index_by(new_timings, &Timed::subject);
    for (const Timed& now : new_timings) {
      const auto found = earlier.find(now.subject());
      const Timed old = found == earlier.end() ? Timed() : *found->second;
      if (found != earlier.end() && (now.failed || now.kernel > 0 || old.kernel > 0))
        ++diff.compared;
      if (now.failed) {
        old.failed ? diff.still_failing.push_back({now.label(), now.note})
                   : note(failures, {now.label(), now.note});
      } else if (old.kernel > 0 && now.kernel > 0) {
        if (!now.sweep) compare_times(old, now);
      } else if (old.kernel > 0) {
        note(coverage, {now.label(), "it has no time: " + now.note});
      }
    }
    for (const Timed& old : old_timings) {
      if (old.kernel > 0 && !later.contains(old.subject()))
        note(coverage, {old.label(), "it is not timed in the new report"});
    }
    for (const Sweep& sweep : sweeps_in(new_timings)) {
      std::vector<std::pair<const Timed*, const Timed*>> pairs;
      for (const Sweep::Point& point : sweep.points) {
        const auto old = earlier.find(point.own->subject());
        if (old != earlier.end() && old->second->kernel > 0)
          pairs.emplace_back(old->second, point.own);
      }
      if (!pairs.empty() && !blind_.contains(speed)) compare_sweep(sweep, pairs);
    }
  }

  // Among thousands of shapes some would pass any usual test for noise. So one shape counts only
  // as a cliff, and smaller changes count by their mean.
  void compare_sweep(const Sweep& sweep,
                     const std::vector<std::pair<const Timed*, const Timed*>>& pairs) {
    const auto is_cliff = [](const Timed& low, const Timed& high) {
      const double noise = kSpreadsToASlowdown * std::hypot(low.spread, high.spread);
      return high.kernel > low.kernel * (1 + std::max(kLeastCliff, noise)) + kLaunchJitter;
    };
    std::vector<double> ratios;
    for (const auto& [old, now] : pairs) {
      const std::string words = fmt::format("{:.2f} → {:.2f} × floor", old->kernel / old->floor,
                                            now->kernel / now->floor);
      if (is_cliff(*old, *now)) {
        note(speed, {now->label(), "a new cliff: " + words});
      } else if (is_cliff(*now, *old)) {
        diff.improvements.push_back({now->label(), words});
      } else if (now->sweep->fills_gpu) {
        ratios.push_back(now->kernel / old->kernel);
      }
    }
    if (ratios.empty()) return;
    const double mean = geometric_mean(ratios);
    const Change change{sweep.label(), fmt::format("{:+.1f}% as a geometric mean over {} shapes",
                                                   100 * (mean - 1), ratios.size())};
    if (mean > 1 + kLeastSlowdown) note(speed, change);
    if (mean < 1 / (1 + kLeastSlowdown)) diff.improvements.push_back(change);
  }

  void compare_times(const Timed& old, const Timed& now) {
    if (blind_.contains(speed)) return;
    const double noise =
        std::max(kLeastSlowdown, kSpreadsToASlowdown * std::hypot(old.spread, now.spread));
    const double ratio = now.kernel / old.kernel;
    const Change change{now.label(),
                        fmt::format("{:.1f} → {:.1f} µs ({:+.1f}%, noise {:.1f}%)", old.kernel,
                                    now.kernel, 100 * (ratio - 1), 100 * noise)};
    if (ratio > 1 + noise) note(speed, change);
    if (ratio < 1 / (1 + noise)) diff.improvements.push_back(change);
  }

  const Report& before_;
  const Report& after_;
  std::set<ChangeKind> blind_;
  bool same_suite_ = false;
  Size other_cases_ = 0;
};

}  // namespace

Diff diff(const Report& before, const Report& after) { return Comparison(before, after).diff; }

}  // namespace kassay
