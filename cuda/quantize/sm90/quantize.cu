// `quantize` for tiles of one round, with Hopper's conversion to fp8. The three launches for one
// scale overlap, and the last has its tile loaded by the time the scale is known.
//
// Reference: reference/quantize/quantize.hpp
// Contract: contracts/ops/quantize/quantize.cpp
// Check: kassay check quantize --emulate h100

#include "cuda/quantize/scaling.cuh"
#include "cuda/quantize/sm90/codes.cuh"
#include "cuda/sm90/roles.cuh"

namespace kassay::cuda::quantizing {
namespace {

using sm90::let_next_kernel_start;
using sm90::wait_for_last_kernel;

// Where neighbouring lanes hold a group, with each unit in another: writes those groups' scales,
// and gives their reciprocals.
template <class T, int N>
__device__ Floats<kHeld> inverses_of_groups(const Array<Words<T, N>, kHeld * kPacks>& held,
                                            const Units& own, const Scaling& scaling) {
  const auto group = static_cast<unsigned>(scaling.scales.tile_cols);
  const unsigned lanes = group / (kPacks * N);
  auto tops = generate<kHeld>([&](int k) {
    return largest_size(generate<kPacks>([&](int pack) { return held[k * kPacks + pack]; }));
  });
#pragma unroll 1
  for (unsigned distance = 1; distance < lanes; distance *= 2) {
#pragma unroll
    for (float& top : tops.items) top = fmaxf(top, __shfl_xor_sync(kAllLanes, top, distance));
  }
  const unsigned place = threadIdx.x & (lanes - 1);
  const auto inverse_of = [&](int k, float top, bool writes) {
    const float scale = scaling.scale_for(top);
    const unsigned col = own.col + k * own.across;
    if (writes && own.count(k) + static_cast<int>(place) * kPacks * N > 0 && own.rows > 0)
      scaling.scales.of_tile(own.row, col >> (__ffs(group) - 1)) = scale;
    return 1.0F / scale;
  };
  if (lanes < kHeld)
    return generate<kHeld>([&](int k) { return inverse_of(k, tops[k], place == 0); });
  // The divisions are slow, so each of four lanes does those of one unit.
  float top = tops[0];
#pragma unroll
  for (int k = 1; k < kHeld; ++k) top = place % kHeld == k ? tops[k] : top;
  const float inverse = inverse_of(place % kHeld, top, place < kHeld);
  return generate<kHeld>([&](int k) { return __shfl_sync(kAllLanes, inverse, k, kHeld); });
}

template <class T>
__global__ void __launch_bounds__(kMostThreads)
    quantize_kernel(View<const T> x, View<std::uint8_t> q, Type format, Scaling scaling,
                    SmallTiling g, Job job, float* tops) {
  constexpr int N = kPackSize<T>;
  constexpr int kUnit = kPacks * N;
  using Codes = std::conditional_t<kUnit == 16, uint4, uint2>;
  const unsigned block = job == Job::measure ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const unsigned index = block * blockDim.y + threadIdx.y;
  const SmallTiling::Share share = g.share_of(index);
  const Units& own = share.units;
  const auto held = generate<kHeld * kPacks>([&](int pack) {
    const T* const from = own.in(x, pack / kPacks) + pack % kPacks * N;
    return own.count(pack / kPacks) > 0 ? Words<T, N>::template load<Reuse::possible>(from)
                                        : Words<T, N>{};
  });

  float scale = 1;
  if (job == Job::convert) {
    wait_for_last_kernel();
    if (own.count(0) > 0) scale = scaling.scales.of(own.row, own.col);
  } else if (job != Job::groups) {
    const float top = Team().reduce(Larger{}, Floats<1>{largest_size(held)})[0];
    const bool writes = threadIdx.x == 0 && share.exists;
    if (job == Job::measure) {
      let_next_kernel_start();
      if (writes) tops[index] = top;
      return;
    }
    scale = scaling.scale_for(top);
    if (writes) scaling.scales.of_tile(share.down, share.across) = scale;
  }
  const auto inverses = job == Job::groups
                            ? inverses_of_groups(held, own, scaling)
                            : generate<kHeld>([inverse = 1.0F / scale](int) { return inverse; });
#pragma unroll
  for (int k = 0; k < kHeld; ++k) {
    if (own.count(k) <= 0) return;
    const auto convert = [&](auto encode_four) {
      const auto words = generate<kUnit / 4>([&](int w) {
        const Pack<T, N, true> pack(held[k * kPacks + 4 * w / N]);
        return encode_four(generate<4>([&](int i) { return pack[4 * w % N + i] * inverses[k]; }));
      });
      return __builtin_bit_cast(Codes, words);
    };
    __stwb(reinterpret_cast<Codes*>(own.in(q, k)),
           format == Type::e4m3   ? convert(encode<Type::e4m3>)
           : format == Type::e5m2 ? convert(encode<Type::e5m2>)
                                  : convert(encode<Type::i8>));
  }
}

__global__ void __launch_bounds__(kMostThreads)
    tensor_scale_kernel(const float* tops, Size count, Scaling scaling) {
  let_next_kernel_start();
  wait_for_last_kernel();
  find_tensor_scale(tops, count, scaling);
}

}  // namespace

void run_on_hopper(const Call& call, const Tensor& x, const Tensor& q, const Scaling& scaling,
                   Tiling tiling, Job job, float* tops) {
  // A team for each group would read and write a sector here and a sector there.
  const auto unit = static_cast<unsigned>(kPacks * kPackBytes / x.element_bytes);
  const auto group = static_cast<std::uint64_t>(scaling.scales.tile_cols);
  if (job == Job::find_and_convert && scaling.scales.tile_rows == 1 && std::has_single_bit(group) &&
      group <= kWarp * unit) {
    const Tiling pieces(x.rows, x.cols, 1, kWarp * kHeld * unit, unit);
    if (pieces.launch().threads_x * unit >= group) {
      tiling = pieces;
      job = Job::groups;
    }
  }
  const auto run = [&](Job step, bool early) {
    Launch shape = tiling.launch();
    shape.early = early;
    with_storage(call, [&]<class T>() {
      call.launch(quantize_kernel<T>, shape, x, q, q.type, scaling, SmallTiling(tiling), step,
                  tops);
    });
  };
  run(job, false);
  if (job != Job::measure) return;
  call.launch(tensor_scale_kernel,
              {.blocks = 1, .threads_x = threads_for_tensor_scale(tiling.tiles), .early = true},
              tops, tiling.tiles, scaling);
  run(Job::convert, true);
}

}  // namespace kassay::cuda::quantizing
