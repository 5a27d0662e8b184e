#include "fuzz/generate/path.hpp"

#include "fuzz/generate/draw.hpp"

namespace kassay {

Path::Path(const Candidate& candidate, const DryRun& dry_run, const std::string& name,
           const std::vector<CaseSpec>& cases)
    : candidate(candidate),
      dry_run(dry_run),
      name(name),
      cases(cases),
      plural(std::ranges::min(cases, {}, &CaseSpec::work)) {
  // What a second of something may cost, and what more may.
  constexpr Size kElementsForTwo = Size{1} << 19U;
  constexpr Size kElementsForMore = Size{1} << 16U;
  // Enough rows for each of a kind's values to have some of its own.
  constexpr Size kManyRows = 9;
  const Size least_elements = largest_operand(plural);
  const Size least_work = plural.work();
  plural.data = Data::normal;
  for (const Size size : {Size{2}, Size{3}, kManyRows}) {
    for (const Dimension& dimension : plural.contract->dimensions) {
      const Size now = plural.integer(dimension.name);
      if (now >= size ||
          (size == kManyRows && (dimension.outer || dimension.costly || dimension.tried_up_to)))
        continue;
      const Size cheap = now == 1 ? kElementsForTwo : kElementsForMore;
      Line line(candidate, plural, dimension, dry_run, std::max(4 * cheap, least_work * 5 / 4));
      if (line.takes(name, size) &&
          largest_operand(*line.spec_at(size)) <= std::max(cheap, least_elements * 5 / 4))
        plural = *line.spec_at(size);
    }
  }
}

bool Path::is_taken_by(const CaseSpec& spec) const {
  return !spec.flaw() && !candidate.unsupported_reason(spec) &&
         path_of(candidate, spec, dry_run(spec)) == name;
}

}  // namespace kassay
