#include "compare/large/judge_large.hpp"

#include "compare/checks/case_run.hpp"
#include "compare/device/cuda_device.hpp"
#include "compare/large/large_buffers.hpp"
#include "compare/large/samples.hpp"
#include "compare/large/sparse_run.hpp"
#include "compare/values/values.hpp"

namespace kassay {
namespace {

constexpr int kRealOffsetBits = 32;

Verdict judge_spread(const LoadedCandidate& loaded, CudaDevice& device, const LargeCase& large,
                     const Case& small, const Spread& spread, const Sampling& sampling) {
  return judge_stretched(LargeBuffers(loaded, device, large, spread).run(sampling.outputs), large,
                         spread, Expectation(small, loaded.candidate.precision(spread.spec)));
}

}  // namespace

Verdict judge_stretched(const Run& run, const LargeCase& large, const Spread& spread,
                        const Expectation& expectation) {
  Verdict verdict;
  note_faults(verdict, Check::status, run);
  for (const auto& [kernel, reached] : run.execution.observed.coverage)
    verdict.coverage.add(kernel, reached);
  if (!run.execution.succeeded()) return verdict;
  verdict.pass(Check::status);
  verdict.pass(Check::memory);
  for (const auto& [name, stored] : run.outputs) {
    std::vector<Sample> samples;
    samples.reserve(element_count(stored.shape));
    const std::optional<ItemLayout> layout = large.layout(name);
    for (Size index = 0; index < element_count(stored.shape); ++index)
      samples.push_back({spread.place_of(index, layout), index, stored.value(index)});
    judge_samples(verdict, name, spread.spec.shape(name), samples, expectation.of(name));
  }
  return verdict;
}

LargeOutcome judge_large(const LargeCase& large, const std::vector<Size>& counts,
                         const Candidate& candidate, int bits, WorkerContext& context) {
  const Case small = draw_values(large.small(), candidate);
  LargeOutcome outcome;
  std::optional<Sampling> sampling;
  for (const Size count : counts) {
    try {
      // Narrower offsets make cases small enough to run whole.
      const bool is_sparse = context.cuda().control() != nullptr && bits == kRealOffsetBits;
      std::vector fillers{Filler::zeros, Filler::first_item};
      if (is_sparse) fillers.insert(fillers.begin(), Filler::cycle);
      if (!sampling) sampling = find_sampling(large, small, candidate, fillers);
      if (sampling->outputs.empty()) return {};
      const Spread spread =
          spread_out(large, small, count, large.positions(count, bits), sampling->filler);
      return {count, (is_sparse ? judge_sparse : judge_spread)(
                         context.load(candidate), context.cuda(), large, small, spread, *sampling)};
    } catch (const InputError& error) {
      outcome.obstacle = error.what();
    } catch (const DeviceError& error) {
      outcome.obstacle = error.what();
      // A failed allocation would otherwise pass for the next launch's error.
      KASSAY_CUDA(context.cuda(), cudaGetLastError)();
    }
  }
  return outcome;
}

}  // namespace kassay
