#include "fuzz/generate/model_shapes.hpp"

#include "fuzz/generate/draw.hpp"
#include "fuzz/generate/named_cases.hpp"

namespace kassay {
namespace {

// Of a 16384 × 8192 × 8192 product.
constexpr Size kMostModelWork = Size{1} << 36U;
// A launcher may refuse what no model has.
constexpr Size kLongestModelAxis = 32768;
// Larger operands overlap in a dry run, which a launcher may refuse too.
constexpr Size kLargestInDryRun = Size{1} << 28U;

}  // namespace

std::map<std::string, CaseSpec> paths_near_workloads(
    const Candidate& candidate, DType dtype, const DryRun& dry_run,
    const std::function<bool(const std::string&)>& is_known) {
  const Contract& contract = *candidate.contract;
  std::map<std::string, CaseSpec> found;
  // To learn whether a user's reference takes such sizes, it would have to run.
  if (contract.defined_at || contract.dimensions.size() < 3) return found;
  for (const std::string& workload : contract.workloads) {
    CaseConstraints constraints = whole_workload(contract, workload);
    constraints.most_forced_work = kMostModelWork;
    const std::optional<CaseSpec> base = draw_spec(candidate, dtype, constraints, Random(0));
    if (!base || base->work() <= largest_operand(*base)) continue;
    for (const Dimension& dimension : contract.dimensions) {
      if (candidate.fixed.contains(dimension.name)) continue;
      Line line(candidate, *base, dimension, dry_run, kMostModelWork);
      line.sweep(kLongestModelAxis);
      for (const auto& [size, point] : line.points()) {
        if (point.path == kFailsAsDeclared || is_known(point.path)) continue;
        const CaseSpec spec = *line.spec_at(size);
        if (point.path == kFails && largest_operand(spec) > kLargestInDryRun) continue;
        CaseSpec& least = found.try_emplace(point.path, spec).first->second;
        if (spec.work() < least.work()) least = spec;
      }
    }
  }
  for (auto& [path, least] : found) least = least_within(candidate, dry_run, path, least);
  return found;
}

}  // namespace kassay
