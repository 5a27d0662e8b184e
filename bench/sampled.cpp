#include "bench/sampled.hpp"

#include <omp.h>
#include <sys/resource.h>

#include <bit>

#include "bench/workload.hpp"
#include "compare/large/judge_large.hpp"
#include "contracts/types/error.hpp"

namespace kassay {
namespace {

constexpr Size kWholeWork = Size{1} << 15U;
constexpr Size kSampledElements = Size{1} << 17U;
constexpr Size kNarrow = 5;
// No offset overflows in a workload, so the sample is the ends and items at random.
constexpr int kWideOffsetBits = 62;

const Parameter* segments_along(const Contract& contract, const std::string& dimension) {
  const auto found = std::ranges::find(contract.case_parameters, dimension, &Parameter::divides);
  return found == contract.case_parameters.end() ? nullptr : &*found;
}

// Independent items come first, since a sample of a sum's terms says less. Then, the more items
// the better.
std::vector<const Dimension*> stretchable(const CaseSpec& spec, const Candidate& candidate) {
  std::vector<const Dimension*> all;
  for (const Dimension& dimension : spec.contract->dimensions) {
    if (!dimension.tried_up_to && !dimension.only && !candidate.fixed.contains(dimension.name))
      all.push_back(&dimension);
  }
  std::ranges::sort(all, {}, [&](const Dimension* dimension) {
    return std::tuple(std::ranges::count(spec.contract->independent, dimension->name,
                                         &Independence::dimension) == 0,
                      -spec.integer(dimension->name), dimension);
  });
  return all;
}

// The positions to an item: a segment, if the op's items are segments.
Size item_length(const CaseSpec& spec, const Dimension& dimension) {
  const Parameter* segments = segments_along(*spec.contract, dimension.name);
  if (segments == nullptr) return dimension.multiple_of;
  const Size seg = spec.integer(segments->name);
  const auto independent =
      std::ranges::find(spec.contract->independent, dimension.name, &Independence::dimension);
  const bool items_are_segments =
      independent == spec.contract->independent.end() || !independent->segment.empty();
  return seg < spec.integer(dimension.name) || items_are_segments ? seg : dimension.multiple_of;
}

// Which outputs each filler leaves as they are, with the cycle last. That does not depend on the
// other sizes, so a narrow case is asked. It is empty unless they cover all the outputs.
std::vector<Sampling> samplings_along(CaseSpec spec, const Dimension& stretched,
                                      const Candidate& candidate) {
  const Contract& contract = *spec.contract;
  const Scope wide = spec.settings;
  Size length = item_length(spec, stretched);
  if (length > stretched.multiple_of) {
    length = std::min(length, stretched.at_least(kNarrow));
    spec.settings[segments_along(contract, stretched.name)->name] = length;
  }
  for (const Dimension& other : contract.dimensions) {
    if (&other != &stretched && !candidate.fixed.contains(other.name) && !other.tried_up_to)
      spec.settings[other.name] = std::min(spec.integer(other.name), other.at_least(kNarrow));
  }
  // A default, such as rotating all of a head, follows the sizes.
  for (const Parameter& parameter : contract.case_parameters) {
    if (parameter.kind == Parameter::Kind::integer &&
        wide.at(parameter.name) == parameter.fallback.evaluate(wide))
      spec.settings[parameter.name] = parameter.fallback.evaluate(spec.settings);
  }
  const LargeCase narrow(candidate, spec, stretched.name, length, 8);
  if (!narrow.grows_evenly()) return {};
  const Case small = workload_case(narrow.small(), candidate);
  Sampling cycle = find_sampling(narrow, small, candidate, {Filler::cycle});
  if (cycle.outputs.empty() && (contract.domain || !candidate.assume.empty())) return {};
  cycle.filler = Filler::cycle;
  std::vector<std::string> others;
  for (const Operand* operand : spec.present()) {
    if (operand->is_output() && candidate.receives(*operand) &&
        !contains(cycle.outputs, operand->name))
      others.push_back(operand->name);
  }
  if (others.empty()) return {cycle};
  const Sampling zeros = find_sampling(narrow, small, candidate, {Filler::zeros});
  const auto is_covered = [&](const std::string& name) { return contains(zeros.outputs, name); };
  if (!std::ranges::all_of(others, is_covered)) return {};
  return {{Filler::zeros, others}, cycle};
}

// Repeated indices would find their rows in the cache, and repeated offsets would not rise.
bool can_repeat(const CaseSpec& spec) {
  using enum Operand::Content;
  const std::vector<const Operand*> present = spec.present();
  const auto has = [&](Operand::Content content) {
    return std::ranges::count(present, content, &Operand::content) > 0;
  };
  const bool is_read_in_part =
      std::ranges::any_of(present, [](const Operand* one) { return one->traffic.has_value(); });
  return !has(offsets) && !has(distinct_indices) && !(has(indices) && is_read_in_part);
}

}  // namespace

std::unique_ptr<SampledWorkload> SampledWorkload::of(const CaseSpec& spec,
                                                     const Candidate& candidate) {
  if (spec.work() <= kWholeWork || !can_repeat(spec) || !candidate.takes_stream() ||
      spec.contract->is_probed(spec.settings))
    return nullptr;
  for (const Dimension* dimension : stretchable(spec, candidate)) {
    const Size length = item_length(spec, *dimension);
    const Size count = spec.integer(dimension->name) / length;
    if (count < 2 || count * length != spec.integer(dimension->name)) continue;
    const Size affordable = kSampledElements / std::max<Size>(spec.work() / count, 1);
    const auto items = static_cast<Size>(std::bit_floor<std::uint64_t>(
        std::clamp<Size>(affordable, 2, std::min(count, LargeCase::kUsualItems))));
    const LargeCase large(candidate, spec, dimension->name, length, items);
    if (!large.grows_evenly() || large.with_items(count) != spec) continue;
    std::vector<Sampling> samplings = samplings_along(spec, *dimension, candidate);
    if (!samplings.empty())
      return std::make_unique<SampledWorkload>(candidate, large, count, std::move(samplings));
  }
  return nullptr;
}

SampledWorkload::SampledWorkload(const Candidate& candidate, LargeCase large, Size count,
                                 std::vector<Sampling> samplings)
    : candidate_(candidate),
      large_(std::move(large)),
      count_(count),
      samplings_(std::move(samplings)) {}

Size SampledWorkload::elements() const {
  const CaseSpec small = large_.small();
  Size elements = 0;
  for (const auto& [name, slot] : small.slots) elements += element_count(small.shape(name));
  return elements;
}

void SampledWorkload::prepare() {
  const Case small = workload_case(large_.small(), candidate_);
  spread_ =
      spread_out(large_, small, count_, large_.positions(count_, kWideOffsetBits), Filler::cycle);
  expectation_ = std::make_unique<Expectation>(small, candidate_.precision(spread_.spec));
  // A sample on which zeros would pass speaks for nothing.
  if (!expectation_->is_evidence()) throw InputError("the sample is no evidence");
}

Verdict SampledWorkload::judge(const LoadedCandidate& loaded, CudaDevice& device) {
  buffers_ = std::make_unique<LargeBuffers>(loaded, device, large_, spread_);
  Verdict verdict;
  for (const Sampling& sampling : samplings_) {
    spread_.filler = sampling.filler;
    const Verdict own =
        judge_stretched(buffers_->run(sampling.outputs), large_, spread_, *expectation_);
    for (const auto& [check, outcome] : own.outcomes) verdict.note(check, outcome);
    const auto has_failed = [&](const auto& outcome) { return verdict.failed(outcome.first); };
    if (std::ranges::any_of(verdict.outcomes, has_failed)) break;
  }
  return verdict;
}

void Sampler::begin(std::size_t place) {
  const auto& [candidate, on_gpu, measurement] = planned_[place];
  if (!measurement.sweep || !on_gpu || !measurement.note.empty()) return;
  std::unique_ptr<SampledWorkload> workload =
      SampledWorkload::of(measurement.spec, candidates_[candidate]);
  if (!workload) return;
  held_elements_ += workload->elements();
  std::future<void> prepared = std::async(std::launch::async, [&own = *workload] {
    // The thread that times must not wait for a core.
    constexpr int kNiceness = 10;
    setpriority(PRIO_PROCESS, 0, kNiceness);
    omp_set_num_threads(1);
    own.prepare();
  });
  coming_[place] = {std::move(workload), std::move(prepared)};
}

std::unique_ptr<SampledWorkload> Sampler::take(std::size_t place) {
  constexpr Size kElementsToAThread = Size{1} << 25U;
  constexpr Size kPointsToAThread = 8;
  next_ = std::max(next_, place);
  while (next_ < planned_.size() &&
         (next_ == place || (std::cmp_less(next_ - place, kPointsToAThread * threads_) &&
                             held_elements_ < kElementsToAThread * threads_)))
    begin(next_++);
  auto own = coming_.extract(place);
  if (!own) return nullptr;
  held_elements_ -= own.mapped().workload->elements();
  try {
    own.mapped().prepared.get();
  } catch (const InputError&) {
    return nullptr;
  }
  return std::move(own.mapped().workload);
}

}  // namespace kassay
