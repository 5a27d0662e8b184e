// `kassay replay`: saved ones, or someone's tensors.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <malloc.h>

#include <cmath>

#include "compare/case/case_file.hpp"
#include "compare/case/evaluate.hpp"
#include "compare/values/assemble.hpp"
#include "compare/values/values.hpp"
#include "contracts/types/error.hpp"
#include "tools/runner/campaign.hpp"
#include "tools/runner/runs.hpp"
#include "tools/runner/session.hpp"
#include "tools/runner/tensors.hpp"

namespace kassay {
namespace {

// What the op ignores may hold anything, as a cache from `torch.empty` does. `isolation` puts NaN
// there again.
void clear_ignored(Case& subject) {
  const auto is_wild = [](double value) { return !(std::abs(value) <= 1e4); };
  const auto holds_any = [&](const auto& entry) {
    return std::ranges::any_of(entry.second.values, is_wild);
  };
  if (!subject.contract->poison_ignored || std::ranges::none_of(subject.tensors, holds_any)) return;
  Case marked = subject;
  for (auto& [name, tensor] : marked.tensors)
    std::ranges::replace_if(tensor.values, [](double value) { return std::isnan(value); }, 0);
  Values<double> values = gather<double>(*marked.contract, marked);
  marked.contract->poison_ignored(values);
  for (auto& [name, tensor] : subject.tensors) {
    const Tensor& marks = marked.tensors.at(name);
    for (Size index = 0; index < tensor.size(); ++index) {
      if (std::isnan(marks.values[index]) && is_wild(tensor.values[index]))
        tensor.values[index] = 0;
    }
  }
}

// Real tensors get the budget for any data, and not the tighter one for normal draws.
Data kind_of(const Case& subject) {
  Data kind = Data::outliers;
  for (const auto& [name, tensor] : subject.tensors) {
    const Operand& operand = *find_named(subject.contract->case_operands, name);
    for (Size index = 0; index < tensor.size(); ++index) {
      const double value = tensor.values[index];
      if (std::isfinite(value) || operand.role == Operand::Role::saved) continue;
      const bool is_masked = operand.content == Operand::Content::logits && value < 0;
      if (!operand.any_value && !is_masked) {
        throw InputError(fmt::format("{}{} is {} in {}, which is outside the op's domain", name,
                                     position(tensor.shape, index), value,
                                     name_of(subject.slots.at(name).type)));
      }
      if (kind != Data::special) kind = operand.any_value ? Data::special : Data::masked;
    }
  }
  return kind;
}

}  // namespace

Report replay_tensors(Plan plan, const Observer& observer) {
  if (plan.sanitize) throw InputError("--sanitize takes saved cases, and does not go with --op");
  const Contract& contract = find_contract(plan.op);
  GivenInputs given = read_inputs(contract, plan);
  plan.ops = {plan.op};
  if (plan.dtypes.empty()) plan.dtypes = {name_of(given.dtype)};
  Session session(plan, observer);

  std::vector<std::shared_ptr<const Case>>& cases = session.workers.inherited;
  std::vector<std::size_t> takers;
  std::set<std::string> unsupported_reasons;
  for (std::size_t index = 0; index < session.candidates.size(); ++index) {
    const Candidate& candidate = session.candidates[index];
    for (const DType dtype : candidate.dtypes) {
      try {
        Case subject = assemble_case(candidate, dtype, given.tensors, given.settings);
        clear_ignored(subject);
        subject.data = kind_of(subject);
        if (const auto unsupported_reason = unsupported_saved(subject, candidate))
          throw InputError(*unsupported_reason);
        subject.seed = plan.seed;
        if (cases.empty()) observer.note(fmt::format("The case is {}.", subject.describe()));
        cases.push_back(std::make_shared<const Case>(std::move(subject)));
        takers.push_back(index);
      } catch (const InputError& error) {
        unsupported_reasons.insert(fmt::format("{}: {}", candidate.name, error.what()));
      }
    }
  }
  if (cases.empty()) {
    throw InputError(fmt::format("no selected candidate takes {} for {}; {}",
                                 fmt::join(plan.cases, " "), contract.name,
                                 fmt::join(unsupported_reasons, "; ")));
  }
  // Workers are forks, and would each count these pages as theirs.
  given = {};
  malloc_trim(0);
  for (const std::string& reason : unsupported_reasons)
    observer.note(fmt::format("Left out: {}.", reason));

  Campaign campaign(session);
  for (std::size_t index = 0; index < cases.size(); ++index) {
    const Case& subject = *cases[index];
    campaign.tally(takers[index]).expect_dtype(subject.dtype, kNoCaseApplied);
    // A case that fails is saved as it is.
    campaign.add(
        takers[index],
        {.spec = subject, .values = cases[index], .before_shrinking = Rank{subject.work(), 0}});
  }
  campaign.judge_added();
  return campaign.finish(false);
}

Report replay_cases(Plan plan, const Observer& observer) {
  for (const std::string& file : plan.cases) plan.ops.push_back(load_case(file).contract->name);
  const Session session(plan, observer);
  Campaign campaign(session);
  for (const std::string& file : plan.cases) {
    if (const auto reasons = campaign.offer(file))
      throw InputError(fmt::format("no selected candidate takes {}, {}", file, *reasons));
  }
  campaign.judge_added();
  return campaign.finish(false);
}

}  // namespace kassay
