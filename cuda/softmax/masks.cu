// A mask is expanded as a strided copy would repeat it, and turned into scores on the way.
//
// Reference: reference/softmax/masks.hpp
// Contract: contracts/ops/softmax/masks.cpp
// Check: kassay check mask_causal mask_padding

#include "cuda/skeleton/repeat.cuh"
#include "cuda/skeleton/strided.cuh"
#include "kassay/kernels/softmax.h"

namespace kassay::cuda {
namespace {

template <class Bits>
struct FillZeros {
  using From = Bits;
  using To = Bits;
  static constexpr int N = kPackSize<Bits>;
  static constexpr Bits kMagnitude = static_cast<Bits>(-1) >> 1;
  static constexpr int kPacks = 2;
  static constexpr Reuse kReuse = Reuse::often;

  Bits fill;

  __device__ auto operator()(const Words<Bits, N>& mask) const {
    return assemble<Bits, N>(
        [&](int i) -> Bits { return (element_of(mask, i) & kMagnitude) == 0 ? fill : 0; });
  }
};

// `axes` count through y's runs of `cols`. Where y has no gaps, the first may give the items of a
// repeat and the second their copies.
void expand(const Call& call, const Tensor& mask, const Tensor& y, double fill, Size cols,
            const std::array<Axis, 2>& axes) {
  const auto [items, copies] = axes;
  const Walk walk(axes);
  with_storage(call, [&]<class T>() {
    const auto rounded = static_cast<T>(static_cast<float>(fill));
    FillZeros<BitsOf<T>> change;
    std::memcpy(&change.fill, &rounded, sizeof rounded);
    if (y.stride == y.cols && copies.from == 0 && copies.to == cols &&
        (items.size == 1 || items.from == mask.stride) &&
        try_repeat(call, {mask, y, items.size, copies.size, cols}, change))
      return;
    run_move(call, {mask, y, walk.positions(), cols, walk.unit()}, walk, change);
  });
}

void mask_causal(const kassay_mask_causal_args& args, Call& call) {
  const Tensor mask = call.input("mask", args.mask, {kAny, kAny});
  const Tensor y = call.output("y", args.y, {kAny, kAny, mask.rows, mask.cols});
  if (!call.ready()) return;
  const Axis copies{y.shape[0] * y.shape[1], 0, mask.rows * y.stride};
  if (mask.stride == mask.cols && y.stride == y.cols)
    return expand(call, mask, y, args.fill, mask.rows * y.cols, {Axis{}, copies});
  expand(call, mask, y, args.fill, y.cols, {copies, Axis{mask.rows, mask.stride, y.stride}});
}

void mask_padding(const kassay_mask_padding_args& args, Call& call) {
  const Tensor mask = call.input("mask", args.mask, {kAny, kAny});
  const Tensor y = call.output("y", args.y, {mask.rows, kAny, kAny, mask.cols});
  if (!call.ready()) return;
  const Size repeats = y.shape[1] * y.shape[2];
  expand(call, mask, y, args.fill, y.cols,
         {{{mask.rows, mask.stride, repeats * y.stride}, {repeats, 0, y.stride}}});
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(mask_causal)
KASSAY_EXPORT(mask_padding)
