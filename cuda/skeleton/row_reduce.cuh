// Row reduction: runs op(row) on every row. The team and the packs that each thread holds depend on
// the row's length alone, so a row gives the same bits in any batch.
//
// An op is a struct template over the storage type, with its tuning:
//   kHeldElements   elements of each loaded row that a thread keeps in registers
//   kMostThreads    the largest team; longer rows than the two allow are streamed
#pragma once

#include <algorithm>
#include <bit>

#include "cuda/skeleton/row.cuh"

namespace kassay::cuda {

// Rows of up to 512 bytes: enough lanes side by side to keep their accesses coalesced.
inline constexpr int kShortRowPacks = 2;
inline constexpr Size kShortRowLimit = 32;

template <int Packs, bool Aligned>
struct RowVariant {};

template <class Op, class T>
struct RowPlan {
  static constexpr int kLongRowPacks = Op::kHeldElements / kPackSize<T>;

  RowPlan(Size cols, unsigned block_threads) {
    const Size row_packs = ceil_div(cols, kPackSize<T>);
    packs = row_packs <= kShortRowLimit ? kShortRowPacks : kLongRowPacks;
    const Size needed = ceil_div(row_packs, packs);
    if (needed > Op::kMostThreads) {
      packs = kStreamed;
      team = Op::kMostThreads;
    } else {
      team = needed <= kWarp ? std::bit_ceil(static_cast<unsigned>(needed))
                             : static_cast<unsigned>(ceil_div(needed, kWarp) * kWarp);
    }
    teams = std::max(block_threads / team, 1U);
  }

  // Calls `pick` with the RowVariant to run.
  template <class Pick>
  auto kernel(bool aligned, Pick pick) const {
    const auto holding = [&]<int Packs>(std::integral_constant<int, Packs>) {
      return aligned ? pick(RowVariant<Packs, true>{}) : pick(RowVariant<Packs, false>{});
    };
    if (packs == kStreamed) return holding(std::integral_constant<int, kStreamed>{});
    if (packs == kShortRowPacks) return holding(std::integral_constant<int, kShortRowPacks>{});
    return holding(std::integral_constant<int, kLongRowPacks>{});
  }

  int packs;       // held by a thread
  unsigned team;   // threads to a row
  unsigned teams;  // to a block
};

template <class Op, class T, int Packs, bool Aligned>
__global__ void __launch_bounds__(Op::kMostThreads) row_kernel(Op op, Size rows, Size cols) {
  Team team;
  op(Row<T, Packs, Aligned>(team, Size{blockIdx.x} * blockDim.y + threadIdx.y, rows, cols, 0));
}

// `packed` lists the operands that are read or written in packs; the first gives the shape.
template <template <class> class Op, class... Fields>
void run_rows(Call& call, std::initializer_list<Operand> packed, const Fields&... fields) {
  constexpr unsigned kBlockThreads = 128;
  const Operand& shape = *packed.begin();
  if (!call.ready() || shape.cols == 0) return;
  with_storage(call, [&]<class T>() {
    const RowPlan<Op<T>, T> plan(shape.cols, kBlockThreads);
    const auto kernel = plan.kernel(in_whole_packs(packed, kPackBytes),
                                    []<int Packs, bool Aligned>(RowVariant<Packs, Aligned>) {
                                      return row_kernel<Op<T>, T, Packs, Aligned>;
                                    });
    call.launch(kernel, {ceil_div(shape.rows, plan.teams), plan.team, plan.teams}, Op<T>{fields...},
                shape.rows, shape.cols);
  });
}

}  // namespace kassay::cuda
