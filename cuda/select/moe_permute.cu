// First each choice gets its row of y. A block for each expert reads all the choices, which takes
// one launch and no exchange between blocks; too many for that are sorted. Then a thread reads a
// pack of x once, and writes its k copies.
//
// Reference: reference/select/moe.hpp
// Contract: contracts/ops/select/moe.cpp
// Check: kassay check moe_permute

#include <algorithm>
#include <optional>

#include "cuda/common/any_layout.cuh"
#include "cuda/layout/sort.hpp"
#include "cuda/skeleton/move.cuh"
#include "kassay/kernels/select.h"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kMostThreads = 1024;
constexpr int kInFlight = 16;
constexpr int kMostPutAlone = 2;  // of 32 choices
// Beyond any of these, sorting is faster. One expert may have a choice in every row.
constexpr Size kMostRows = 1 << 14;
constexpr Size kMostChoices = 1 << 16;
constexpr Size kMostChoicesTimesExperts = 12 << 20;

struct Choices {
  Size count, k;
  Divisor by_k;
  const std::uint32_t* experts;  // side by side
  std::uint32_t* rows_of_y;

  __device__ std::uint32_t& in(View<std::uint32_t> matrix, Size choice) const {
    if (matrix.stride == k) return matrix[choice];
    const auto [row, j] = by_k.divide(choice);
    return *matrix.at(row, j);
  }
};

struct Placement {
  Size experts;  // which also stands for any that is out of range
  View<std::uint32_t> offsets, places, sources;

  __device__ void put(const Choices& choices, std::uint32_t choice, Size expert,
                      std::uint32_t place) const {
    choices.rows_of_y[choice] = place;
    if (places) choices.in(places, choice) = expert < experts ? place : ~0U;
    if (sources) sources[place] = choice;
  }
};

__global__ void __launch_bounds__(kThreads)
    pack_kernel(Choices choices, View<std::uint32_t> indices, std::uint32_t* packed) {
  const Size choice = Size{blockIdx.x} * kThreads + threadIdx.x;
  if (choice < choices.count) packed[choice] = choices.in(indices, choice);
}

__global__ void __launch_bounds__(kMostThreads, 2)
    expert_kernel(Choices choices, Placement placement) {
  __shared__ std::uint32_t is_own[kMostChoices / kWarp];  // a bit for each choice
  __shared__ int of_warps[2][kWarp];
  const std::uint32_t expert = blockIdx.x;
  const std::uint32_t others = expert < placement.experts ? 0 : ~expert;
  const int count = static_cast<int>(choices.count);
  const int lane = threadIdx.x % kWarp;
  const int warp = threadIdx.x / kWarp;
  int earlier = 0;
#pragma unroll 1
  for (int first = warp * kWarp * kInFlight; first < count; first += blockDim.x * kInFlight) {
    const std::uint32_t* const from = anchored(choices.experts + first + lane);
    const int left = count - first - lane;
    const auto chosen =
        generate<kInFlight>([&](int j) { return j * kWarp < left ? from[j * kWarp] : ~0U; });
#pragma unroll
    for (int j = 0; j < kInFlight; ++j) {
      earlier += chosen[j] < expert ? 1 : 0;
      const std::uint32_t bits = __ballot_sync(kAllLanes, chosen[j] - expert <= others);
      if (lane == 0) is_own[first / kWarp + j] = bits;
    }
  }
  __syncthreads();

  // Now a thread has neighbouring choices.
  const int share = (count + kWarp * blockDim.x - 1) / (kWarp * blockDim.x) * kWarp;
  const int begin = threadIdx.x * share;
  const int end = min(begin + share, count);
  const auto bits_from = [&](int first) {
    return is_own[first / kWarp] & __funnelshift_lc(~0U, 0, end - first);
  };
  int own = 0;
  for (int first = begin; first < end; first += kWarp) own += __popc(bits_from(first));
  int through = own;
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const int lower = __shfl_up_sync(kAllLanes, through, distance);
    if (lane >= distance) through += lower;
  }
  earlier = __reduce_add_sync(kAllLanes, earlier);
  if (lane == kWarp - 1) {
    of_warps[0][warp] = earlier;
    of_warps[1][warp] = through;
  }
  __syncthreads();
  const int before =
      lane < blockDim.x / kWarp ? of_warps[0][lane] + (lane < warp ? of_warps[1][lane] : 0) : 0;
  int place = __reduce_add_sync(kAllLanes, before) + through - own;
  if (threadIdx.x == 0) placement.offsets[expert] = place;
  for (int first = begin; first < begin + share; first += kWarp) {
    std::uint32_t bits = first < end ? bits_from(first) : 0;
    // Where the expert has many of a lane's choices, the warp puts them side by side.
    const bool is_dense = __popc(bits) > kMostPutAlone;
    for (unsigned dense = __ballot_sync(kAllLanes, is_dense); dense != 0; dense &= dense - 1) {
      const int holder = __ffs(dense) - 1;
      const std::uint32_t its_bits = __shfl_sync(kAllLanes, bits, holder);
      const int its_place = __shfl_sync(kAllLanes, place, holder);
      if (its_bits >> lane & 1)
        placement.put(choices, first + (holder - lane) * share + lane, expert,
                      its_place + __popc(its_bits & ((1U << lane) - 1)));
    }
    place += is_dense ? __popc(bits) : 0;
    for (; !is_dense && bits != 0; bits &= bits - 1)
      placement.put(choices, first + __ffs(bits) - 1, expert, place++);
  }
}

__global__ void __launch_bounds__(kThreads)
    sorted_kernel(Choices choices, const SortEntry* sorted, Placement placement) {
  const Size index = Size{blockIdx.x} * kThreads + threadIdx.x;
  if (index > choices.count) return;
  // The experts that begin here: this entry's, and the empty ones before it.
  const Size expert = index < choices.count ? sorted[index].key : placement.experts;
  for (Size next = index > 0 ? sorted[index - 1].key + Size{1} : 0; next <= expert; ++next)
    placement.offsets[next] = index;
  if (index < choices.count) placement.put(choices, sorted[index].position, expert, index);
}

// For rows of whole, aligned packs, each of which is read once for all its copies.
template <class Bits>
__global__ void __launch_bounds__(kThreads)
    copy_kernel(View<const Bits> x, View<Bits> y, const std::uint32_t* places, Size rows, Size k,
                Divisor by_packs_in_row) {
  constexpr int N = kPackSize<Bits>;
  const auto [row, pack] = by_packs_in_row.divide(Size{blockIdx.x} * kThreads + threadIdx.x);
  if (row >= rows) return;
  const auto words = Words<Bits, N>::template load<Reuse::possible>(x.at(row, pack * N));
#pragma unroll 4
  for (Size choice = row * k; choice < (row + 1) * k; ++choice)
    words.store(y.at(__ldg(places + choice), pack * N));
}

// A locator for rows that have one copy, or whose packs lie elsewhere in each.
struct ByChoice {
  const std::uint32_t* places;
  Divisor by_k;
  Size from_stride, to_stride;

  __device__ Route operator()(Size choice) const {
    return {by_k.divide(choice).quotient * from_stride, places[choice] * to_stride};
  }
};

void moe_permute(const kassay_moe_permute_args& args, Call& call) {
  constexpr Rule kPositions{.type = Type::i32, .optional = true};
  const Tensor x = call.input("x", args.x, {kAny, kAny});
  const Tensor indices = call.input("indices", args.indices, {x.rows, kAny}, {.type = Type::i32});
  const Size count = x.rows * indices.cols;
  const Tensor y = call.output("y", args.y, {count, x.cols});
  const Tensor offsets = call.output("offsets", args.offsets, {kAny}, {.type = Type::u32});
  const Size experts = setting("the number of offsets", offsets.cols, 2, Size{1} << 31) - 1;
  const Tensor places = call.output("places", args.places, {x.rows, indices.cols}, kPositions);
  const Tensor sources = call.output("sources", args.sources, {count}, kPositions);
  const bool is_packed = indices.stride == indices.cols;
  auto* const packed = static_cast<std::uint32_t*>(is_packed ? indices.data : call.scratch(count));
  const Choices choices{count, indices.cols, Divisor(indices.cols), packed,
                        reinterpret_cast<std::uint32_t*>(call.scratch(count))};
  const Placement placement{experts, offsets, places, sources};
  std::optional<IndexSort> sort;
  if (x.rows > kMostRows || count > kMostChoices ||
      std::max<Size>(count, kMostThreads) * experts > kMostChoicesTimesExperts)
    sort.emplace(call, Tensor{.name = "indices", .data = packed, .cols = count}, experts);
  if (!call.ready()) return;
  if (!is_packed)
    call.launch(pack_kernel, {ceil_div(count, kThreads), kThreads}, choices, indices, packed);
  if (sort) {
    call.launch(sorted_kernel, {ceil_div(count + 1, kThreads), kThreads}, choices, sort->run(call),
                placement);
  } else {
    call.launch(expert_kernel,
                {experts + 1, lanes_for(std::max<Size>(count / kInFlight, kWarp), kMostThreads)},
                choices, placement);
  }
  if (indices.cols == 1 || !in_whole_packs({x, y}, kPackBytes)) {
    return run_move(call, {x, y, count, x.cols, std::gcd(x.stride, y.stride)},
                    ByChoice{choices.rows_of_y, Divisor(indices.cols), x.stride, y.stride});
  }
  with_bits(x, [&]<class Bits>() {
    const Size packs = ceil_div(x.cols, kPackSize<Bits>);
    call.launch(copy_kernel<Bits>, {ceil_div(x.rows * packs, kThreads), kThreads}, x, y,
                choices.rows_of_y, x.rows, indices.cols, Divisor(packs));
  });
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(moe_permute)
