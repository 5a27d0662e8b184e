#include "fuzz/mutate/case_list.hpp"

#include "fuzz/generate/draw.hpp"
#include "fuzz/generate/suite.hpp"

namespace kassay {
namespace {

constexpr std::size_t kLongerBy = 10;

// What a test without an oracle tries: a few shapes, with packed operands and normal values.
std::vector<CaseSpec> plain_cases(const Candidate& candidate, DType dtype, std::uint64_t seed) {
  const Random random = Random(seed).branch(candidate.contract->name).branch("allclose");
  std::vector<CaseSpec> specs;
  for (const Size width : {5, 33, 128, 1000, 2048}) {
    CaseConstraints constraints{
        .most_work = 8 * width + 2048, .least_size = 4, .data = Data::normal};
    const Dimension* last = nullptr;
    for (const Dimension& dimension : candidate.contract->dimensions) {
      if (!dimension.tried_up_to) last = &dimension;
    }
    if (last != nullptr) constraints.sizes[last->name] = width;
    std::optional<CaseSpec> spec = draw_spec(candidate, dtype, constraints, random.branch(width));
    if (!spec) continue;
    for (auto& [name, slot] : spec->slots) slot.pack();
    if (!candidate.unsupported_reason(*spec)) specs.push_back(*spec);
  }
  return specs;
}

}  // namespace

CaseList::CaseList(const Candidate& candidate, std::uint64_t seed,
                   const std::vector<CaseSpec>& followed)
    : candidate_(candidate), seed_(seed) {
  std::multimap<Size, CaseSpec> by_work;
  for (const DType dtype : candidate.dtypes) {
    for (const CaseSpec& spec : suite(candidate, dtype, seed)) by_work.emplace(spec.work(), spec);
    std::ranges::move(plain_cases(candidate, dtype, seed), std::back_inserter(plain_));
  }
  for (const CaseSpec& spec : followed) by_work.emplace(spec.work(), spec);
  for (auto& [work, spec] : by_work) suite_.push_back(std::move(spec));
}

std::size_t CaseList::size(Series series) const {
  if (series == Series::allclose) return plain_.size();
  return suite_.size() * (series == Series::longer ? kLongerBy : 1);
}

std::optional<CaseSpec> CaseList::spec(Series series, std::size_t number) const {
  if (series == Series::longer) return random_spec(candidate_, seed_, number);
  return (series == Series::suite ? suite_ : plain_).at(number);
}

}  // namespace kassay
