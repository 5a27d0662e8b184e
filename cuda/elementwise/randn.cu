// Normal noise by Box and Muller, from two outputs of SplitMix64 for each element. Its integer
// arithmetic, and not memory, sets the speed.

#include "cuda/common/approximate.cuh"
#include "cuda/skeleton/map.cuh"

namespace kassay::cuda {
namespace {

constexpr std::uint64_t kGoldenGamma = 0x9e3779b97f4a7c15;
constexpr double kTurn = 6.283185307179586;

// The upper word of SplitMix64's output, whose last step changes only its lowest bit.
__device__ std::uint32_t scrambled(std::uint64_t state) {
  const std::uint64_t once = (state ^ (state >> 30U)) * 0xbf58476d1ce4e5b9;
  return (once ^ (once >> 27U)) * 0x94d049bb133111eb >> 32U;
}

struct Normal {
  std::uint64_t seed;

  __device__ float operator()(Size index) const {
    const std::uint64_t state = seed + index * (2 * kGoldenGamma);
    const float uniform = fmaf(static_cast<float>(scrambled(state) >> 8U), 0x1p-24F, 0x1p-24F);
    // Read with a sign, the angle lies in [−π, π), where the quick cosine is within 2^-21.
    const std::int32_t steps = static_cast<std::int32_t>(scrambled(state + kGoldenGamma)) >> 8;
    return quick_root(-2.0F * logf(uniform)) *
           __cosf(static_cast<float>(steps) * float{kTurn * 0x1p-24});
  }
};

void randn(const kassay_randn_args& args, Call& call) {
  const Operand y = call.output("y", args.y, {kAny, kAny});
  run_map(call, Normal{static_cast<std::uint64_t>(args.seed)}, y, flat_index(y));
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(randn)
