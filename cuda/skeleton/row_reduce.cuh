// Row reduction: runs op(row) on every row. The team and the packs that each thread holds depend on
// the row's length alone, so a row gives the same bits in any batch.
//
// An op is a struct template over the storage type, with its tuning:
//   kHeldElements   elements of each loaded row that a thread keeps in registers
//   kMostThreads    the largest team; longer rows than the two allow are streamed
//   kLongestShortRow   in packs, if not 32
//   kPieceElements  that a thread holds of a piece. With it, longer rows are split and not streamed
//   kFixedPieces    if it is there, no other kernel may split a row in another way
//   kSumsColumns    if it is there, the op is one of row_column_reduce.cuh
//   kSuitsRing      if true, Hopper runs its odd widths on sm90/ring_rows.cuh
//   kLongestTiledRow   if it is there, its listed operands serve only the tiles of such short rows
//   kOnlyHeld       if it is there, the op is never given a longer row
// An op that lists its operands, as row_listed.cuh says, also runs short rows off alignment on
// row_tiles.cuh. If it has pieces too, Hopper runs its long rows on sm90/rows.cuh.
#pragma once

#include <algorithm>
#include <bit>

#include "cuda/skeleton/row_pieces.cuh"
#include "cuda/skeleton/row_tiles.cuh"
#include "cuda/skeleton/sm90/rows.hpp"

namespace kassay::cuda {

// A thread holds less of a short row, so that enough lanes lie side by side to coalesce.
inline constexpr int kShortRowPacks = 2;
// For a length just past a power of two, which would otherwise leave half of the lanes idle.
inline constexpr int kBetweenPacks = 3;

inline constexpr unsigned kRowBlockThreads = 128;

template <int Packs, bool Aligned>
struct RowVariant {};

template <class Op, class T>
struct RowPlan {
  static constexpr int kLongRowPacks = Op::kHeldElements / kPackSize<T>;

  static constexpr bool kSplits = requires { Op::kPieceElements; };
  static constexpr bool kStreams = !kSplits && !requires { Op::kOnlyHeld; };
  static constexpr bool kTakesBetween = !kStreams && kLongRowPacks > kBetweenPacks;

  static Size team_for(Size row_packs, int packs) {
    const Size needed = std::max<Size>(ceil_div(row_packs, packs), 1);
    return needed <= kWarp ? std::bit_ceil(static_cast<unsigned>(needed))
                           : ceil_div(needed, kWarp) * kWarp;
  }

  RowPlan(Size cols, unsigned block_threads) {
    const Size row_packs = ceil_div(cols, kPackSize<T>);
    Size longest_short_row = 32;
    if constexpr (requires { Op::kLongestShortRow; }) longest_short_row = Op::kLongestShortRow;
    packs = row_packs <= longest_short_row ? kShortRowPacks : kLongRowPacks;
    const auto room = [&](int each) { return each * team_for(row_packs, each); };
    if (kTakesBetween && 5 * room(kBetweenPacks) < 4 * room(packs) &&
        team_for(row_packs, kBetweenPacks) <= Op::kMostThreads)
      packs = kBetweenPacks;
    if (team_for(row_packs, packs) > Op::kMostThreads) {
      packs = kStreamed;
      team = kSplits ? kPieceThreads : Op::kMostThreads;
    } else {
      team = static_cast<unsigned>(team_for(row_packs, packs));
    }
    teams = std::max(block_threads / team, 1U);
  }

  // Calls `pick` with the RowVariant to run.
  template <class Pick>
  auto kernel(bool aligned, Pick pick) const {
    const auto holding = [&]<int Packs>(std::integral_constant<int, Packs>) {
      return aligned ? pick(RowVariant<Packs, true>{}) : pick(RowVariant<Packs, false>{});
    };
    if constexpr (kStreams) {
      if (packs == kStreamed) return holding(std::integral_constant<int, kStreamed>{});
    }
    if constexpr (kTakesBetween) {
      if (packs == kBetweenPacks) return holding(std::integral_constant<int, kBetweenPacks>{});
    }
    if (packs == kShortRowPacks) return holding(std::integral_constant<int, kShortRowPacks>{});
    return holding(std::integral_constant<int, kLongRowPacks>{});
  }

  [[nodiscard]] Launch launch(Size blocks, bool aligned) const {
    return {blocks, team, teams, aligned ? 0 : staging_bytes(team, teams, packs)};
  }

  int packs;       // held by a thread
  unsigned team;   // threads to a row
  unsigned teams;  // to a block
};

// Off alignment a row takes so many instructions that too few warps are loading at a time, so each
// prefetches a row for a later block. From 8 MiB ahead in all, L2 drops some before then.
template <class T>
inline constexpr Size kPrefetchedElements = sizeof(T) == 2 ? 1 << 20 : 1 << 18;

template <class Op, class T, int Packs, bool Aligned>
__global__ void __launch_bounds__(Op::kMostThreads)
    row_kernel(Op op, Size rows, Size cols, Size ahead) {
  Team team;
  op(Row<T, Packs, Aligned>(team, Size{blockIdx.x} * blockDim.y + threadIdx.y, rows, cols,
                            Aligned ? 0 : ahead));
}

// A block that is half of a multiprocessor or more hides too few of its waits, and sooner when its
// rows cannot lie end to end in whole packs. With fixed pieces, a held row keeps its order.
template <class Op, class T>
bool prefers_cluster(Size cols, bool is_held) {
  if (requires { Op::kFixedPieces; }) return !is_held;
  return cols > (cols % kPackSize<T> == 0 ? 8192 : 4096);
}

// Shorter rows do as well in tiles, and longer ones in a cluster.
template <class T>
bool prefers_ring(Size cols) {
  return cols % kPackSize<T> != 0 && cols > 48 && cols < 8192;
}

// `packed` lists the operands that are read or written in packs; the first gives the shape.
template <template <class> class Op, class... Fields>
void run_rows(Call& call, std::initializer_list<Tensor> packed, const Fields&... fields) {
  const Tensor& shape = *packed.begin();
  const bool aligned = in_whole_packs(packed, kPackBytes);
  with_storage(call, [&]<class T>() {
    const Op<T> op{fields...};
    const RowPlan<Op<T>, T> plan(shape.cols, kRowBlockThreads);
    if constexpr (sm90::SuitsRing<Op<T>>) {
      if (prefers_ring<T>(shape.cols) && is_hopper() && sm90::try_ring<Op>(call, op, {shape}))
        return;
    }
    if constexpr (ListsOperands<Op<T>>) {
      const bool is_held = plan.packs != kStreamed;
      // A row of one pack would leave half of a thread's work idle.
      if (is_held && (!aligned || (shape.cols == kPackSize<T> && !OnlyTinyTiles<Op<T>>)) &&
          try_tiles<T>(call, op, packed, plan.team))
        return;
      if constexpr (RowPlan<Op<T>, T>::kSplits && !OnlyTinyTiles<Op<T>>) {
        if (prefers_cluster<Op<T>, T>(shape.cols, is_held) && is_hopper() &&
            sm90::try_rows<Op>(call, op, {shape, aligned}))
          return;
      }
    }
    if constexpr (RowPlan<Op<T>, T>::kSplits) {
      if (plan.packs == kStreamed) return run_pieces<T>(call, op, packed);
    }
    if (!call.ready() || shape.cols == 0) return;
    const auto kernel =
        plan.kernel(aligned, []<int Packs, bool Aligned>(RowVariant<Packs, Aligned>) {
          return row_kernel<Op<T>, T, Packs, Aligned>;
        });
    call.launch(kernel, plan.launch(ceil_div(shape.rows, plan.teams), aligned), op, shape.rows,
                shape.cols, kPrefetchedElements<T> / shape.cols);
  });
}

}  // namespace kassay::cuda
