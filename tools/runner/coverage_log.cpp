#include "tools/runner/coverage_log.hpp"

#include "compare/workers/unlaunched.hpp"

namespace kassay {

CoverageLog::CoverageLog(const std::vector<Candidate>& candidates) : candidates_(candidates) {
  for (const Candidate& candidate : candidates)
    entries_.push_back({{.op = candidate.contract->name,
                         .candidate = candidate.name,
                         .out_of_scope = candidate.out_of_scope}});
}

void CoverageLog::add(const Job& judged) {
  const Verdict& verdict = judged.verdict;
  if (verdict.is(Check::status, Outcome::Kind::unsupported)) return;
  Entry& entry = entries_.at(judged.candidate);
  ++entry.coverage.cases;
  const CaseSpec& spec = judged.about.spec;
  for (const Operand* operand : spec.present()) {
    if (judged.about.is_extra) break;
    entry.coverage.most_elements =
        std::max(entry.coverage.most_elements, element_count(spec.shape(operand->name)));
  }
  entry.ptx.add(verdict.coverage);
  for (const auto& [kernel, reached] : verdict.coverage.kernels) ++entry.cases[kernel];
}

std::vector<Coverage> CoverageLog::finish(const WorkerOptions& options) const {
  std::vector<std::set<std::string>> launched(entries_.size());
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    for (const auto& [kernel, cases] : entries_[index].cases) launched[index].insert(kernel);
  }
  const std::vector<Unlaunched> unlaunched = find_unlaunched(candidates_, launched, options);

  std::vector<Coverage> coverages;
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    const Entry& entry = entries_[index];
    Coverage& coverage = coverages.emplace_back(entry.coverage);
    coverage.out_of_scope.insert(coverage.out_of_scope.end(), entry.ptx.unchecked.begin(),
                                 entry.ptx.unchecked.end());
    if (candidates_[index].is_device_function() && !options.platform.is_gpu() &&
        coverage.cases > 0 && entry.ptx.kernels.empty())
      coverage.out_of_scope.emplace_back("launched no kernel of its own");
    for (const auto& [kernel, reached] : entry.ptx.kernels) {
      coverage.add({readable_name(kernel), std::ssize(reached), std::ranges::count(reached, true),
                    entry.cases.at(kernel), reached});
    }
    for (const auto& [kernel, instructions] : unlaunched[index].variants)
      coverage.add({readable_name(kernel), static_cast<Size>(instructions)});
    // In a library with our interface, the others are those of other ops and dtypes.
    if (!candidates_[index].is_bound()) continue;
    for (const std::string& kernel : unlaunched[index].others)
      coverage.idle_kernels.push_back(readable_name(kernel));
    std::ranges::sort(coverage.idle_kernels);
    coverage.idle_kernels.erase(std::ranges::unique(coverage.idle_kernels).begin(),
                                coverage.idle_kernels.end());
  }
  return coverages;
}

}  // namespace kassay
