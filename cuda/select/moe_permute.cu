// A stable sort of the choices by expert. Then a thread reads a pack of x once, and writes its k
// copies.
//
// Reference: reference/select/moe.hpp
// Contract: contracts/ops/select/moe.cpp
// Check: kassay check moe_permute

#include "cuda/layout/sort.hpp"
#include "cuda/skeleton/bits.cuh"
#include "kassay/kernels/select.h"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 128;

struct Choices {
  Size count;
  Divisor by_k;
  // For the sort, their experts side by side; after it, their rows of y.
  std::uint32_t* scratch;

  __device__ std::uint32_t& in(View<std::uint32_t> matrix, Size choice) const {
    const auto [row, j] = by_k.divide(choice);
    return *matrix.at(row, j);
  }
};

__global__ void __launch_bounds__(kThreads)
    pack_kernel(Choices choices, View<std::uint32_t> indices) {
  const Size choice = Size{blockIdx.x} * kThreads + threadIdx.x;
  if (choice < choices.count) choices.scratch[choice] = choices.in(indices, choice);
}

__global__ void __launch_bounds__(kThreads)
    places_kernel(Choices choices, const SortEntry* sorted, Size experts,
                  View<std::uint32_t> offsets, View<std::uint32_t> places,
                  View<std::uint32_t> sources) {
  const Size index = Size{blockIdx.x} * kThreads + threadIdx.x;
  if (index > choices.count) return;
  // The experts that begin here: this entry's, and the empty ones before it.
  const Size expert = index < choices.count ? sorted[index].key : experts;
  for (Size next = index > 0 ? sorted[index - 1].key + Size{1} : 0; next <= expert; ++next)
    offsets[next] = index;
  if (index == choices.count) return;
  const std::uint32_t choice = sorted[index].position;
  choices.scratch[choice] = index;
  if (places) choices.in(places, choice) = expert < experts ? index : ~0U;
  if (sources) sources[index] = choice;
}

template <class Bits>
__global__ void __launch_bounds__(kThreads)
    copy_kernel(View<const Bits> x, View<Bits> y, const std::uint32_t* places, Size rows, Size cols,
                Size k, Divisor by_packs_in_row, bool aligned) {
  constexpr int N = kPackSize<Bits>;
  const auto [row, pack] = by_packs_in_row.divide(Size{blockIdx.x} * kThreads + threadIdx.x);
  if (row >= rows) return;
  const Size col = pack * N;
  const unsigned live = elements_within(0, pack_count<N>(cols - col));
  const auto words =
      aligned ? fetch<N, true>(x.at(row, col), 1, live) : fetch<N, false>(x.at(row, col), 1, live);
#pragma unroll 4
  for (Size choice = row * k; choice < (row + 1) * k; ++choice) {
    Bits* const to = y.at(__ldg(places + choice), col);
    if (aligned) {
      words.store(to);
      continue;
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (live >> i & 1) to[i] = element_of(words, i);
    }
  }
}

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
  const Choices choices{count, Divisor(indices.cols),
                        reinterpret_cast<std::uint32_t*>(call.scratch(count))};
  const bool is_packed = indices.stride == indices.cols;
  const IndexSort sort(
      call, {.name = "indices", .data = is_packed ? indices.data : choices.scratch, .cols = count},
      experts);
  if (!call.ready()) return;
  if (!is_packed) call.launch(pack_kernel, {ceil_div(count, kThreads), kThreads}, choices, indices);
  call.launch(places_kernel, {ceil_div(count + 1, kThreads), kThreads}, choices, sort.run(call),
              experts, offsets, places, sources);
  with_bits(x, [&]<class Bits>() {
    const Size packs = ceil_div(x.cols, kPackSize<Bits>);
    call.launch(copy_kernel<Bits>, {ceil_div(x.rows * packs, kThreads), kThreads}, x, y,
                choices.scratch, x.rows, x.cols, indices.cols, Divisor(packs),
                in_whole_packs({x, y}, kPackBytes));
  });
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(moe_permute)
