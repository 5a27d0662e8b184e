#include <cuda_fp16.h>

#include "faults.cuh"

namespace {

enum Fault {
  kSound,
  kEarlierTokenOnTies,
  kTieLooksAtTheCell,
  kHalfPrecisionScores,
  kNoCheckOfLengths
};

using Count = std::uint32_t;

// One thread to an item, with its table of best scores in the workspace.
__global__ void align_kernel(const float* scores, const Count* token_len, const Count* frame_len,
                             Count* durations, float* tables, Size batch, Size tokens, Size frames,
                             int fault) {
  const Size item = thread_index();
  if (item >= batch) return;
  const Size live_tokens = token_len != nullptr ? token_len[item] : tokens;
  const Size live_frames = frame_len != nullptr ? frame_len[item] : frames;
  for (Size t = 0; t < tokens; ++t) durations[item * tokens + t] = 0;
  if (live_tokens == 0 || (live_tokens > live_frames && fault != kNoCheckOfLengths)) return;

  const auto cell = [&](Size t, Size f) { return (item * tokens + t) * frames + f; };
  const auto best = [&](Size t, Size f) {
    return t < 0 || t > f ? (t == -1 && f == -1 ? 0 : -INFINITY) : tables[cell(t, f)];
  };
  for (Size t = 0; t < live_tokens; ++t) {
    for (Size f = t; f < min(live_frames, t + 1 + max(live_frames - live_tokens, Size{0})); ++f) {
      const float sum = fmaxf(best(t, f - 1), best(t - 1, f - 1)) + scores[cell(t, f)];
      tables[cell(t, f)] = fault == kHalfPrecisionScores ? __half2float(__float2half(sum)) : sum;
    }
  }
  for (Size t = live_tokens - 1, f = live_frames - 1; f >= 0; --f) {
    ++durations[item * tokens + t];
    if (t == 0) continue;
    const float stay = best(t, f - 1);
    const float move = best(t - 1, f - 1);
    // It takes a cell that equals the one before it for a path that stayed, as with a score of 0.
    const bool seems_to_stay = fault == kTieLooksAtTheCell && t < f && stay == best(t, f);
    if (!seems_to_stay && (t >= f || move > stay || (fault == kEarlierTokenOnTies && move == stay)))
      --t;
  }
}

}  // namespace

extern "C" int monotonic_align(const float* scores, const Count* token_len, const Count* frame_len,
                               Count* durations, float* tables, Size batch, Size tokens,
                               Size frames, int fault, cudaStream_t stream) {
  return launch_over(batch, stream, align_kernel, scores, token_len, frame_len, durations, tables,
                     batch, tokens, frames, fault);
}
