// Rows too long for a block's registers are split into pieces of a fixed length. The op runs twice
// on each piece: first it only leaves a summary in the workspace, and then it merges the row's
// summaries and writes. The order depends on the row's length alone.
//
// A small call makes each pass a launch. In a large one a block summarises one piece and finishes
// an earlier one, whose second read then comes from L2.
//
// Limit: a block's two trips to memory follow each other, which holds it to 1.6 times the floor.
// Every piece reads all of its row's summaries, which shows past some millions of columns.
#pragma once

#include <algorithm>

#include "cuda/common/dataflow.cuh"
#include "cuda/skeleton/row.cuh"

namespace kassay::cuda {

inline constexpr int kPieceThreads = 256;
template <class T>
inline constexpr int kUsualPieceElements = 4 * kPackSize<T>;

// The pass after the last stage of summaries.
inline constexpr int kWriting = 2;

struct Summary {
  // Two floats, complemented, so that a cleared summary is none. No sum gives the NaN of all ones.
  std::uint64_t pair;
};
inline constexpr Size kSummaryWords = sizeof(Summary) / sizeof(Counter);

// How a call's rows are split.
struct Split {
  Size rows, cols;
  int length;                    // of a piece
  unsigned count;                // of pieces to a row
  Summary* summaries = nullptr;  // [stages][rows][count], the last stage first

  Split(const Tensor& shape, int elements)
      : rows(shape.rows),
        cols(shape.cols),
        length(elements * kPieceThreads),
        count(static_cast<unsigned>(ceil_div(cols, length))) {}

  __host__ __device__ Size pieces() const { return rows * count; }
};

// A row's summaries of one stage. Thread t takes t, t + team, ...
template <int K>
class Pieces {
 public:
  __device__ Pieces(Team& team, const Split& split, const Summary* summaries)
      : team_(team), split_(split), summaries_(summaries) {
    if (threadIdx.x < split.count) first_ = await(threadIdx.x);
  }

  // Combines term(summary, its columns) over the pieces. The whole block calls it together.
  template <class Combine, class Term>
  __device__ auto reduce(Combine combine, Term term) const {
    using Result = decltype(term(first_, 0.0F));
    constexpr int kCount = sizeof(Result) / sizeof(float);
    Result own = generate<kCount>([](int) { return Combine::kIdentity; });
#pragma unroll 1
    for (unsigned piece = threadIdx.x; piece < split_.count; piece += kPieceThreads) {
      const Size cols = min(split_.cols - Size{piece} * split_.length, Size{split_.length});
      const Result one = term(piece == threadIdx.x ? first_ : await(piece), static_cast<int>(cols));
      own = generate<kCount>([&](int i) { return combine(own[i], one[i]); });
    }
    return team_.reduce(combine, own);
  }

 private:
  __device__ Floats<K> await(unsigned piece) const {
    std::uint64_t bits = 0;
    do {
      asm volatile("ld.acquire.gpu.global.u64 %0, [%1];"
                   : "=l"(bits)
                   : "l"(&summaries_[piece].pair)
                   : "memory");
    } while (bits == 0);
    return generate<K>(
        [&](int i) { return __uint_as_float(~static_cast<unsigned>(bits >> 32 * i)); });
  }

  Team& team_;
  const Split& split_;
  const Summary* summaries_;
  Floats<K> first_{};
};

// What a Row is a part of, in one pass.
template <int Pass>
struct RowPiece {
  static constexpr bool kSplit = true;
  static constexpr bool kWrites = Pass == kWriting;

  const Split& split;
  Size row;
  unsigned index;
  Size first = Size{index} * split.length;
  Size width = split.cols;

  template <int Stage, class Own, class Merge>
  __device__ auto across(Team& team, Own own, Merge merge) const {
    using Result = decltype(own());
    constexpr int K = sizeof(Result) / sizeof(float);
    Summary* const of_row =
        split.summaries + ((kWriting - 1 - Stage) * split.rows + row) * split.count;
    if constexpr (Pass > Stage) {
      return merge(Pieces<K>(team, split, of_row));
    } else {
      if constexpr (Pass == Stage) {
        const Result values = own();
        const std::uint64_t low = __float_as_uint(values[0]);
        const std::uint64_t high = K > 1 ? __float_as_uint(values[1 % K]) : 0;
        // The reduction's barrier came after the block's last read of the piece.
        if (threadIdx.x == 0) {
          asm volatile("st.release.gpu.global.u64 [%0], %1;" ::"l"(&of_row[index].pair),
                       "l"(~(high << 32 | low))
                       : "memory");
        }
      }
      return decltype(merge(std::declval<Pieces<K>>())){};
    }
  }
};

template <class T, int Packs, bool Aligned, int Pass>
__device__ auto piece_of(Team& team, const Split& split, Size row, unsigned index, Size ahead = 0) {
  const RowPiece<Pass> piece{split, row, index};
  return Row<T, Packs, Aligned, RowPiece<Pass>>(
      team, row, split.rows, min(split.cols - piece.first, Size{split.length}), ahead, piece);
}

// Task t summarises piece t, if there is one, and finishes piece t − lag.
struct PieceTasks {
  Counter* tickets;  // null where no task waits for another
  unsigned summarised, lag;
};

template <class Op, class T, bool Aligned>
__global__ void __launch_bounds__(kPieceThreads, 4)
    pieces_kernel(Op op, const __grid_constant__ Split split, PieceTasks tasks) {
  constexpr int kPacks = Op::kPieceElements / kPackSize<T>;
  __builtin_assume(blockDim.x == kPieceThreads && blockDim.y == 1 && threadIdx.y == 0);
  const unsigned task = tasks.tickets != nullptr ? take_ticket(tasks.tickets) : blockIdx.x;
  Team team;
  if (task < tasks.summarised)
    op(piece_of<T, kPacks, Aligned, 1>(team, split, task / split.count, task % split.count));
  if (task < tasks.lag) return;
  const unsigned piece = task - tasks.lag;
  op(piece_of<T, kPacks, Aligned, kWriting>(team, split, piece / split.count, piece % split.count));
}

// As run_rows.
template <class T, class Op>
void run_pieces(Call& call, const Op& op, std::initializer_list<Tensor> packed) {
  // The traffic between a piece's two reads: more than the blocks in flight hold, and well within
  // any L2.
  constexpr Size kLagBytes = Size{16} << 20;
  Split split(*packed.begin(), Op::kPieceElements);
  const Size pieces = split.pieces();
  const Size words = kSummaryWords * pieces;
  // The tickets come last.
  Counter* const counters = scratch_counters(call, words + 1);
  if (!call.ready()) return;
  split.summaries = reinterpret_cast<Summary*>(counters);

  const bool aligned = in_whole_packs(packed, kPackBytes);
  const auto launch = [&](Size blocks, Counter* tickets, Size summarised, Size lag) {
    call.launch(aligned ? pieces_kernel<Op, T, true> : pieces_kernel<Op, T, false>,
                {blocks, kPieceThreads, 1, aligned ? 0 : staging_bytes(kPieceThreads, 1, 1)}, op,
                split, {tickets, static_cast<unsigned>(summarised), static_cast<unsigned>(lag)});
  };
  const auto streams =
      std::ranges::count_if(packed, [](const Tensor& one) { return one.rows > 1; });
  const Size lag =
      split.count + kLagBytes / (std::max<Size>(streams, 2) * split.length * sizeof(T));
  if (pieces > 2 * lag) {
    clear_counters(call, counters, words + 1);
    launch(pieces + lag, counters + words, pieces, lag);
  } else {
    launch(pieces, nullptr, pieces, pieces);
    launch(pieces, nullptr, 0, 0);
  }
}

}  // namespace kassay::cuda
