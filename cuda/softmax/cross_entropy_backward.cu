// dlogits = dloss·(probs − the smoothed one-hot), on the map skeleton.
//
// Reference: reference/softmax/cross_entropy.hpp
// Contract: contracts/ops/softmax/softmax.cpp
// Check: kassay check cross_entropy_backward

#include "cuda/skeleton/map.cuh"
#include "cuda/softmax/problem.cuh"
#include "kassay/kernels/softmax.h"

namespace kassay::cuda {
namespace {

// What an element takes from its row.
struct Label {
  float upstream;
  bool is_target, is_ignored;
};

struct Labels {
  static constexpr bool kFlat = false;

  struct Pack {
    float upstream;
    int target;  // from the pack's first column
    bool is_ignored;

    __device__ Label operator[](int index) const { return {upstream, index == target, is_ignored}; }
  };

  View<const std::uint32_t> target;
  View<const float> dloss;
  Size rows, cols, ignored;

  __device__ Pack operator()(Size row, Size col) const {
    if (row >= rows) return {};
    const Size label = target[row];
    return {dloss[row], label >= col ? pack_count<kWarp>(label - col) : -1,
            label >= cols || label == ignored};
  }
};

// The same for packs that pass from row to row.
struct FlatLabels {
  static constexpr bool kFlat = true;
  static constexpr int N = kPackSize<__half>;

  struct Pack {
    Floats<N> upstream;
    unsigned targets, ignored;  // a bit for each element

    __device__ Label operator[](int index) const {
      return {upstream[index], (targets >> index & 1) != 0, (ignored >> index & 1) != 0};
    }
  };

  Labels of;
  Divisor by_cols;

  // Each row that the pack reaches takes all its elements from that row's first on.
  __device__ Pack operator()(Size first_row, Size first_col) const {
    auto [row, col] = by_cols.divide(first_row * of.cols + first_col);
    Pack pack{};
#pragma unroll 1
    for (Size start = -col; start < N && row < of.rows; start += of.cols, ++row) {
      const Size label = of.target[row];
      const float upstream = of.dloss[row];
      const unsigned own = ~0U << pack_count<N>(start);
      const Size place = start + label;
#pragma unroll
      for (int i = 0; i < N; ++i) pack.upstream[i] = own >> i & 1 ? upstream : pack.upstream[i];
      pack.targets = (pack.targets & ~own) | (place >= 0 && place < N ? 1U << place : 0);
      pack.ignored = (pack.ignored & ~own) | (label >= of.cols || label == of.ignored ? own : 0);
    }
    return pack;
  }
};

struct Gradient {
  float of_target, of_others;

  __device__ float operator()(float p, const Label& label) const {
    return label.is_ignored ? 0.0F
                            : label.upstream * (p - (label.is_target ? of_target : of_others));
  }
};

void cross_entropy_backward(const kassay_cross_entropy_backward_args& args, Call& call) {
  const Tensor probs = call.input("probs", args.probs, {kAny, kAny});
  const Tensor target = call.input("target", args.target, {probs.rows}, {.type = Type::u32});
  const Tensor dloss = call.input("dloss", args.dloss, {probs.rows}, {.type = Type::f32});
  const Tensor dlogits = call.output("dlogits", args.dlogits, {probs.rows, probs.cols},
                                     {.optional = true, .over = {&probs}});
  const float smoothing = validated_smoothing(args.label_smoothing);
  const float share = smoothing / static_cast<float>(std::max<Size>(probs.cols, 1));
  const auto run = [&]<class Maker>(const Maker& maker) {
    run_map(call, Gradient{1.0F - smoothing + share, share}, dlogits, args.accumulate != 0, probs,
            Computed<Maker>{maker});
  };
  // Rows of less than two packs would be mostly ragged ends.
  const Size row_bytes = probs.cols * probs.element_bytes;
  const Labels labels{target, dloss, probs.rows, probs.cols, args.ignore_index};
  if (row_bytes < 2 * kPackBytes && row_bytes != kPackBytes)
    return run(FlatLabels{labels, Divisor(probs.cols)});
  run(labels);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(cross_entropy_backward)
