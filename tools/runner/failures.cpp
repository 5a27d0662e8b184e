#include "tools/runner/failures.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <deque>
#include <list>

#include "compare/case/case_file.hpp"
#include "compare/support/files.hpp"
#include "compare/values/values.hpp"
#include "compare/workers/sanitizer.hpp"
#include "fuzz/shrink/shrink.hpp"
#include "fuzz/shrink/shrink_values.hpp"
#include "tools/runner/commands.hpp"

namespace kassay {
namespace {

// A reference goes along a sequence in steps, each of which costs as much as many elements.
Size effort_of(const CaseSpec& spec) {
  constexpr Size kEffortOfAStep = 256;
  Size effort = spec.work();
  for (const Dimension& dimension : spec.contract->dimensions) {
    if (dimension.costly) effort = std::max(effort, kEffortOfAStep * spec.integer(dimension.name));
  }
  return effort;
}

// The shrinking of one failing case, with one proposal out at a time.
class Search {
 public:
  Search(const Candidate& candidate, Check check, CaseRecord& record)
      : candidate_(candidate),
        check_(check),
        record_(record),
        shapes_(candidate, check, record.spec),
        effort_left_(kLeastEffort + kRunsOfTheCase * effort_of(record.spec)) {}

  std::optional<CaseRecord> propose() {
    if (candidate_.has_costly_cases() && effort_left_ <= 0) return std::nullopt;
    constexpr int kMostCostlyTries = 16;  // of shapes, and again of values
    const bool has_tried_enough = candidate_.has_costly_cases() && ++tries_ > kMostCostlyTries;
    if (!values_) {
      if (const auto spec = has_tried_enough ? std::nullopt : shapes_.propose())
        return CaseRecord{*spec};
      values_.emplace(candidate_, check_, draw_values(record_.spec, candidate_));
      tries_ = 0;
    } else if (has_tried_enough) {
      return std::nullopt;
    }
    std::optional<Case> edited = values_->propose();
    if (!edited) return std::nullopt;
    CaseRecord proposal{*edited};
    proposal.values = std::make_shared<const Case>(std::move(*edited));
    return proposal;
  }

  void hear(const CaseRecord& proposal, const Verdict& verdict) {
    effort_left_ -= effort_of(proposal.spec);
    if (!verdict.symptoms().contains(record_.outcome.symptom(check_))) return;
    record_.spec = proposal.spec;
    record_.values = proposal.values;
    record_.outcome = verdict.outcomes.at(check_);
    record_.symptoms = verdict.symptoms();
    values_ ? values_->accept(*proposal.values) : shapes_.accept(proposal.spec);
  }

  // For a worker that has made no call yet. None where that would tell nothing, or take long.
  std::optional<WorkerProcesses::Request> try_alone(std::size_t index, WorkerPool& pool) {
    if (candidate_.runs_on_host() || is_hang(record_.outcome) ||
        record_.outcome.cause == kSanitizerCause)
      return std::nullopt;
    WorkerProcesses::Request request = pool.request(index, record_, [this](const Verdict& verdict) {
      record_.replays_alone = verdict.failed(check_);
    });
    request.needs_new_worker = true;
    return request;
  }

 private:
  // Where cases are costly, a search may take what a few runs of its case would, or many of a
  // small.
  static constexpr Size kRunsOfTheCase = 3;
  static constexpr Size kLeastEffort = 60'000;

  const Candidate& candidate_;
  Check check_;
  CaseRecord& record_;
  Shrinker shapes_;
  std::optional<ValueShrinker> values_;
  int tries_ = 0;
  Size effort_left_;
};

// "x = [0, 1]; gamma = [1, 1]", or nothing if that would not fit on a line or two.
std::string inputs_in_words(const Case& subject) {
  constexpr Size kMostShown = 24;
  Size count = 0;
  std::vector<std::string> words;
  for (const Operand* operand : subject.present()) {
    if (!subject.tensors.contains(operand->name)) continue;
    const Tensor& tensor = subject.tensors.at(operand->name);
    count += tensor.size();
    if (count > kMostShown) return {};
    words.push_back(fmt::format("{} = [{:.9g}]", operand->name, fmt::join(tensor.values, ", ")));
  }
  return count == 0 ? "" : fmt::to_string(fmt::join(words, "; "));
}

// The hash keeps one case from replacing another.
std::string file_name(const Candidate& candidate, Check check, DType dtype,
                      std::string_view bytes) {
  std::string name =
      fmt::format("{}-{}-{}-{}-{:.12}", candidate.contract->name, candidate.name.substr(0, 80),
                  name_of(dtype), name_of(check), digest_of(bytes));
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-'; }, '_');
  return name + ".safetensors";
}

}  // namespace

void shrink_failures(std::vector<Tally>& tallies, WorkerPool& pool, const WorkerOptions& options) {
  std::list<Search> searches;
  std::deque<std::pair<std::size_t, Search*>> idle;
  for (std::size_t index = 0; index < tallies.size(); ++index) {
    const Candidate& candidate = tallies[index].candidate();
    std::set<Symptom> shrunk;
    for (const auto& [check, record] : tallies[index].failing_cases()) {
      // A finding shows one case, whatever its dtypes, and a traced `gradient` repeats `value`.
      if (candidate.has_costly_cases() &&
          (!shrunk.insert(record->outcome.symptom(check)).second ||
           (check == Check::gradient && candidate.contract->is_traced)))
        continue;
      if (!record->file.empty() || record->is_large || record->before_shrinking) continue;
      record->before_shrinking = record->rank();
      idle.emplace_back(index, &searches.emplace_back(candidate, check, *record));
    }
  }
  auto untried = idle;
  // A function's worker takes seconds to start.
  if (!idle.empty() && tallies.front().candidate().is_function()) untried.resize(1);
  std::size_t finished = 0;
  std::size_t tries = 0;
  pool.run([&]() -> std::optional<WorkerProcesses::Request> {
    for (; !idle.empty(); ++finished) {
      const auto next = idle.front();
      idle.pop_front();
      if (pool.has_timed_out(next.first) || pool.has_hung_enough(next.first, 2)) continue;
      const std::optional<CaseRecord> proposal = next.second->propose();
      if (!proposal) continue;
      options.progress(finished, searches.size(),
                       fmt::format("shrinking failures, try {}", ++tries));
      return pool.request(next.first, *proposal, [&idle, next, proposal](const Verdict& verdict) {
        next.second->hear(*proposal, verdict);
        idle.push_back(next);
      });
    }
    return std::nullopt;
  });
  pool.run([&]() -> std::optional<WorkerProcesses::Request> {
    while (!untried.empty()) {
      const auto [index, search] = untried.front();
      untried.pop_front();
      if (auto request = search->try_alone(index, pool)) return request;
    }
    return std::nullopt;
  });
}

void save_failure(const Candidate& candidate, Check check, const CaseRecord& record,
                  const Session& session, Failure& failure) {
  if (record.is_large) {
    failure.replay = large_command(session, candidate, record.spec.dtype);
    return;
  }
  std::filesystem::path file = record.file;
  if (file.empty()) {
    const auto subject = record.values
                             ? record.values
                             : std::make_shared<const Case>(draw_values(record.spec, candidate));
    const std::string bytes = encode_case(*subject);
    failure.inputs = inputs_in_words(*subject);
    file = std::filesystem::path(session.plan.findings) /
           file_name(candidate, check, subject->dtype, bytes);
    try {
      write_file(file, bytes);
    } catch (const InputError& error) {
      failure.message += fmt::format(" (the case was not saved: {}; see --save)", error.what());
      return;
    }
  }
  failure.case_file = file.string();
  failure.replay = replay_command(session, candidate, file);
}

}  // namespace kassay
