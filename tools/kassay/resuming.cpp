#include "tools/kassay/resuming.hpp"

#include <fmt/format.h>

#include "compare/base/error.hpp"
#include "compare/base/files.hpp"
#include "compare/report/merge.hpp"

namespace kassay::cli {

Resumption::Resumption(std::filesystem::path file, const Session& session, FuzzPlan& plan)
    : file_(std::move(file)), session_(session) {
  plan.checkpoint = [this](const Report& report) { save(report); };
  if (!std::filesystem::exists(file_)) return;
  earlier_ = read_document(file_);
  const Environment& environment = earlier_->report.environment;
  if (environment.command != "fuzz")
    throw InputError(fmt::format("--resume: {} is not a report of `kassay fuzz`", file_.string()));
  if (environment.device != session.device.environment.device) {
    throw InputError(fmt::format("--resume: {} ran on the {}, and this would run on {}",
                                 file_.string(), environment.device, session.device.announcement));
  }
  earlier_->report.interrupted = false;
  plan.corpus.clear();
  for (const Candidate& candidate : session.candidates)
    plan.firsts.push_back(first_case(candidate, plan));
}

std::uint64_t Resumption::first_case(const Candidate& candidate, const FuzzPlan& plan) const {
  Span rest{plan.seed, candidate.dtypes, plan.shard, 0, std::numeric_limits<std::uint64_t>::max()};
  for (const Activity& activity : earlier_->report.activities) {
    if (activity.op != candidate.contract->name || activity.candidate != candidate.name) continue;
    for (const Span& span : activity.fuzzed) {
      if (span.draws_like(rest) && (span.shard == rest.shard || span.shard.count == 1))
        rest.first = std::max(rest.first, span.end);
    }
    if (std::ranges::any_of(activity.fuzzed, std::bind_front(&Span::overlaps, rest))) {
      throw InputError(fmt::format(
          "--resume: {} holds other shards of this seed: give the --shard that it was begun with",
          file_.string()));
    }
  }
  return rest.first;
}

Document Resumption::joined_with(const Document& later) const {
  if (!earlier_) return later;
  Merger merger;
  merger.add(file_.string(), *earlier_);
  merger.add("this run", later);
  return merger.finish();
}

Document Resumption::save(const Report& report) const {
  Document whole = joined_with(session_.document(report));
  write_file(file_, json_text(whole));
  return whole;
}

}  // namespace kassay::cli
