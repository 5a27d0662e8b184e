#include "compare/large/sparse_run.hpp"

#include <fmt/format.h>

#include "compare/checks/case_run.hpp"
#include "compare/device/cuda_device.hpp"
#include "compare/large/samples.hpp"
#include "compare/large/sparse_contents.hpp"

namespace kassay {
namespace {

constexpr const char* kSampleScope = "large cases ran only a sample of the blocks";
constexpr const char* kValueScope =
    "some large cases were not judged by value, since their results need more than a sample of the "
    "blocks";

class SparseRun {
 public:
  SparseRun(const LoadedCandidate& loaded, CudaDevice& device, const LargeCase& large,
            const Spread& spread, emulator::Blocks blocks)
      : control_(*device.control()),
        large_(large),
        spread_(spread),
        call_(loaded, spread, [&](const LargeCall::Buffer& buffer) {
          void* const memory = control_.allocate_sparse(buffer.before + buffer.size,
                                                        sparse_contents(buffer, large, spread));
          if (memory == nullptr) throw DeviceError("the emulator has no room for " + buffer.name);
          return DeviceMemory(static_cast<std::byte*>(memory), KASSAY_CUDA(device, cudaFree));
        }) {
    call_.watch.blocks = blocks;
    run.execution = device.execute(call_.enqueue, call_.watch, false);
    for (const emulator::Finding& finding : run.execution.observed.findings) {
      if (finding.fault == emulator::Fault::unsupported) throw InputError(finding.message);
    }
  }

  [[nodiscard]] bool receives(const std::string& operand) const {
    return call_.invocation.operands.contains(operand);
  }
  [[nodiscard]] const LargeCall::Buffer& buffer_of(const std::string& operand) const {
    return call_.buffer_of(operand);
  }
  [[nodiscard]] emulator::SparseUse use_of(const std::string& operand) const {
    return control_.use_of(buffer_of(operand).memory.get());
  }

  // The known elements among the small case's own, and among the filler that was stored to.
  [[nodiscard]] std::vector<Sample> samples_of(const std::string& output) const {
    constexpr std::size_t kMostPages = 256;
    const LargeCall::Buffer& buffer = buffer_of(output);
    const std::optional<ItemLayout> layout = large_.layout(output);
    const DType type = spread_.spec.slots.at(output).type;
    const auto width = static_cast<Size>(info(type).bytes);
    std::map<Size, Sample> known;
    const auto read = [&](Size first, Size count) {
      std::vector<std::byte> bytes(count * width);
      const std::vector<bool> is_known = control_.read_sparse(buffer.data() + first * width, bytes);
      std::vector<double> values(count);
      decode(type, bytes.data(), values);
      for (Size each = 0; each < count; ++each) {
        const auto own = is_known.begin() + each * width;
        if (std::find(own, own + width, false) != own + width) continue;
        known[first + each] = {first + each, spread_.index_at(first + each, layout), values[each]};
      }
    };
    const Size elements = element_count(large_.small().shape(output));
    const Size length = layout ? layout->run : elements;
    for (Size first = 0; first < elements; first += length)
      read(spread_.place_of(first, layout), length);

    std::vector<emulator::ByteRange> pages;
    if (layout && spread_.filler == Filler::cycle) pages = use_of(output).stored;
    for (std::size_t back = 0; back < pages.size(); back += pages.size() / kMostPages + 1) {
      const emulator::ByteRange page = pages[pages.size() - 1 - back];
      const auto first = static_cast<Size>(std::max(page.offset, buffer.before) - buffer.before);
      const auto end = static_cast<Size>(page.offset + page.size - buffer.before);
      read(first / width, (end - first) / width);
    }
    std::vector<Sample> samples;
    samples.reserve(known.size());
    for (const auto& [place, sample] : known) samples.push_back(sample);
    return samples;
  }

  Run run;

 private:
  emulator::Control& control_;
  const LargeCase& large_;
  const Spread& spread_;
  LargeCall call_;
};

// Which operands a right kernel must go to the end of.
struct Ends {
  const LargeCase& large;
  const Case& small;
  const Spread& spread;
  const std::vector<std::string>& outputs;
  const Precision& precision;
  const Expectation& expectation;

  // "stores to the last 128th of y", if no block that ran does and some block must.
  [[nodiscard]] std::string unreached_by(const SparseRun& run) const {
    constexpr Size kLargeElements = Size{1} << 31;
    std::vector<const Operand*> operands;
    bool is_dense = true;
    for (const Operand* operand : small.present()) {
      if (!run.receives(operand->name)) continue;
      // A sample may miss the few blocks that an index sends to the end.
      if (large.indices_per_item(*operand) != 0) is_dense = false;
      if (element_count(spread.spec.shape(operand->name)) <= kLargeElements) continue;
      operands.push_back(operand);
      const emulator::SparseUse use = run.use_of(operand->name);
      // And the few that find something other than filler there.
      if (spread.filler != Filler::cycle && (use.end_was_loaded || use.end_was_stored))
        is_dense = false;
    }
    for (const Operand* operand : operands) {
      const std::string& name = operand->name;
      const emulator::SparseUse use = run.use_of(name);
      if (!operand->is_output()) {
        if (is_dense && !use.end_was_loaded && outputs_depend_on_end_of(name))
          return "loads from the last 128th of " + name;
      } else if (!use.end_was_stored && contains(outputs, name) &&
                 (is_dense || !run.buffer_of(name).initialised) &&
                 end_must_change(name, run.buffer_of(name))) {
        return "stores to the last 128th of " + name;
      }
    }
    return {};
  }

  [[nodiscard]] Size last_item_of(const std::string& operand) const {
    return element_count(small.shape(operand)) - large.layout(operand).value().run;
  }

  [[nodiscard]] bool end_must_change(const std::string& output,
                                     const LargeCall::Buffer& buffer) const {
    const Wanted& wanted = expectation.of(output);
    const auto before = spread.tensors.find(buffer.name);
    for (Size index = last_item_of(output); index < wanted.values.size(); ++index) {
      const double old = before != spread.tensors.end() ? before->second.values[index]
                         : buffer.initialised           ? 0
                                                        : std::nan("");
      if (wanted.used(index, old) > 1) return true;
    }
    return false;
  }

  [[nodiscard]] bool outputs_depend_on_end_of(const std::string& input) const {
    Case changed = small;
    auto& values = changed.tensors.at(input).values;
    std::fill(values.begin() + last_item_of(input), values.end(), 0);
    const Expectation other(changed, precision);
    return std::ranges::any_of(outputs, [&](const std::string& output) {
      const Wanted& wanted = expectation.of(output);
      for (Size index = 0; index < wanted.values.size(); ++index) {
        const double value = other.of(output).values.values[index];
        if (std::isfinite(value) && wanted.used(index, value) > 1) return true;
      }
      return false;
    });
  }
};

// Returns whether an element was judged that only the largest offsets lead to.
bool judge_outputs(Verdict& verdict, const SparseRun& run, const LargeCase& large,
                   const Spread& spread, const Sampling& sampling, const Expectation& expectation) {
  bool reaches_end = false;
  for (const std::string& output : sampling.outputs) {
    const std::vector<Sample> samples = run.samples_of(output);
    if (samples.empty()) continue;
    const Shape shape = spread.spec.shape(output);
    judge_samples(verdict, output, shape, samples, expectation.of(output));
    reaches_end = reaches_end || !large.layout(output) ||
                  samples.back().place >= element_count(shape) - element_count(shape) / 128;
  }
  return reaches_end;
}

}  // namespace

Verdict judge_sparse(const LoadedCandidate& loaded, CudaDevice& device, const LargeCase& large,
                     const Case& small, const Spread& spread, const Sampling& sampling) {
  const Precision precision = loaded.candidate.precision(spread.spec);
  const Expectation expectation(small, precision);
  const Ends ends{large, small, spread, sampling.outputs, precision, expectation};
  Verdict verdict;
  for (const auto blocks : {emulator::Blocks::sample, emulator::Blocks::conclusive_sample}) {
    const SparseRun sparse(loaded, device, large, spread, blocks);
    const Execution& execution = sparse.run.execution;
    note_faults(verdict, Check::status, sparse.run);
    for (const auto& [kernel, reached] : execution.observed.coverage)
      verdict.coverage.add(kernel, reached);
    verdict.coverage.unchecked = {execution.unchecked.begin(), execution.unchecked.end()};
    if (!execution.succeeded()) break;
    verdict.pass(Check::status);
    verdict.pass(Check::memory);
    const bool is_judged = judge_outputs(verdict, sparse, large, spread, sampling, expectation);
    if (verdict.failed(Check::value) || (is_judged && !execution.observed.left_out_blocks)) break;

    const std::string unreached = ends.unreached_by(sparse);
    if (!unreached.empty() && execution.observed.sample_is_conclusive) {
      verdict.fail(Check::value,
                   fmt::format("no block {}: an index, a size or the grid overflows", unreached),
                   {}, "sampled");
      break;
    }
    verdict.coverage.unchecked.insert(kSampleScope);
    if (!is_judged) verdict.coverage.unchecked.insert(kValueScope);
    if (unreached.empty()) break;
  }
  return verdict;
}

}  // namespace kassay
