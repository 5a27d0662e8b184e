// Row reduction that also sums two quantities down the columns in the same pass, as the backward
// of a norm does for its parameters. Runs op(row, first_sums, second_sums) on every row.
//
// A fixed number of teams take the rows in turn, each adding into sums of its own. A block then
// adds its teams in order, and the blocks are added as partials.hpp says. The order depends on the
// shape alone.
//
// The sums are in registers, or for rows up to twice as long in shared memory. Longer rows are
// split: one launch leaves each piece's summary, and in the next a block keeps to one piece's
// columns. On Hopper, most widths go to sm90/ring_rows.cuh or sm90/rows.cuh instead.
//
// Limit: occupancy is 25% at 8192 columns, and split rows are read twice from memory.
#pragma once

#include "cuda/common/large_shared.hpp"
#include "cuda/skeleton/partials.hpp"
#include "cuda/skeleton/row_reduce.cuh"

namespace kassay::cuda {

inline constexpr int kMostColumnThreads = 512;

// A team's column sums, in registers.
template <class T, int Packs>
class ColumnSums {
 public:
  // `partial` is the block's row of partial sums, or null when nobody wants them.
  __device__ ColumnSums(float* partial, Size cols, int /*place*/)
      : partial_(partial), cols_(cols) {}

  template <class Row, class Sequence>
  __device__ void add(const Row& row, const Sequence& sequence) {
    if (partial_ == nullptr || row.cols() == 0) return;
    row.template visit<1>(sequence, [&](int k, const auto& pack) {
#pragma unroll
      for (int i = 0; i < N; ++i) sums_[k][i] += pack[i];
    });
  }

  // The whole block calls it together.
  __device__ void publish() const {
    __shared__ float of_teams[kMostColumnThreads * N];
    if (partial_ == nullptr) return;
    const int thread = threadIdx.y * blockDim.x + threadIdx.x;
    const int width = blockDim.x * N;
#pragma unroll
    for (int k = 0; k < Packs; ++k) {
#pragma unroll
      for (int i = 0; i < N; ++i) of_teams[thread * N + i] = sums_[k][i];
      __syncthreads();
#pragma unroll 1
      for (int col = thread; col < width && k * width + col < cols_;
           col += blockDim.x * blockDim.y) {
        float sum = of_teams[col];
#pragma unroll 1
        for (int team = 1; team < blockDim.y; ++team) sum += of_teams[team * width + col];
        partial_[k * width + col] = sum;
      }
      __syncthreads();
    }
  }

 private:
  static constexpr int N = kPackSize<T>;

  float* partial_;
  Size cols_;
  Array<Floats<N>, Packs> sums_{};
};

// The same in shared memory, for a block of one team. Each thread has slots of its own, so there
// is no barrier. They follow the packs that stage a store.
template <class T, int Packs>
class SharedColumnSums {
 public:
  static constexpr int kSlots = Packs * kPackSize<T> / 4;

  // `place` counts the sums that lie before these.
  __device__ SharedColumnSums(float* partial, Size cols, int place)
      : partial_(partial),
        cols_(static_cast<int>(cols)),
        slots_(reinterpret_cast<float4*>(staging()) + blockDim.x +
               (place * blockDim.x + threadIdx.x / kWarp * kWarp) * kSlots + threadIdx.x % kWarp) {
    if (partial_ == nullptr) return;
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) slots_[slot * kWarp] = {};
  }

  template <class Row, class Sequence>
  __device__ void add(const Row& row, const Sequence& sequence) {
    if (partial_ == nullptr) return;
    row.template visit<1>(sequence, [&](int k, const auto& pack) {
#pragma unroll
      for (int i = 0; i < N; i += 4) {
        float4& slot = slots_[(k * N + i) / 4 * kWarp];
        const float4 old = slot;
        slot = {old.x + pack[i], old.y + pack[i + 1], old.z + pack[i + 2], old.w + pack[i + 3]};
      }
    });
  }

  __device__ void publish() const {
    if (partial_ == nullptr) return;
    const bool aligned = reinterpret_cast<std::uintptr_t>(partial_) % kPackBytes == 0;
#pragma unroll 1
    for (int slot = 0; slot < kSlots; ++slot) {
      const int col = (slot * 4 / N * blockDim.x + threadIdx.x) * N + slot * 4 % N;
      const auto sums = __builtin_bit_cast(Floats<4>, slots_[slot * kWarp]);
      if (aligned && col + 4 <= cols_) {
        store_pack<true, 4>(partial_ + col, sums, 4, false);
        continue;
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (col + i < cols_) partial_[col + i] = sums[i];
      }
    }
  }

 private:
  static constexpr int N = kPackSize<T>;

  float* partial_;
  int cols_;
  float4* slots_;
};

namespace row_column_detail {

constexpr unsigned kBlockThreads = 256;
// An H100's count. It is a constant so that the order of summation is the same on any device.
constexpr Size kMultiprocessors = 132;
constexpr Size kLongestBeforeClusters = 4096;

// How many groups take the rows in turn, when `resident` run at once. A few would each add so many
// rows that they passed the contracts' longest chain.
inline Size groups_for(Size rows, Size resident) {
  const Size most_rows = 256 + rows / 128;
  return std::clamp<Size>(rows, 1,
                          resident * std::max<Size>(ceil_div(rows, resident * most_rows), 1));
}

// Each is null when its output is absent.
struct PartialSums {
  float* first;
  float* second;
};

// For a pass that only leaves summaries.
struct NoSums {
  template <class Row, class Sequence>
  __device__ void add(const Row& /*row*/, const Sequence& /*sequence*/) {}
};

// Calls each_row(first sums, second sums), for `cols` columns from `offset` on in the partials.
template <class Sums, class EachRow>
__device__ void with_sums(const PartialSums& partials, Size offset, Size cols, EachRow each_row) {
  const auto own = [&](float* all) { return all != nullptr ? all + offset : nullptr; };
  Sums first(own(partials.first), cols, 0);
  Sums second(own(partials.second), cols, partials.first != nullptr ? 1 : 0);
  each_row(first, second);
  first.publish();
  second.publish();
}

template <class Op, class T, int Packs, bool Aligned, class Sums>
__global__ void __launch_bounds__(kMostColumnThreads)
    row_column_kernel(Op op, Size rows, Size cols, PartialSums partials) {
  with_sums<Sums>(partials, blockIdx.x * cols, cols, [&](Sums& first, Sums& second) {
    Team team;
    const Size teams = Size{gridDim.x} * blockDim.y;
    // Halves, and a block that is alone, have too few bytes in flight without the next row. For
    // the others it measured slower.
    const Size ahead = sizeof(T) == 2 || !std::is_same_v<Sums, ColumnSums<T, Packs>> ? teams : 0;
    for (Size start = Size{blockIdx.x} * blockDim.y; start < rows; start += teams)
      op(Row<T, Packs, Aligned>(team, start + threadIdx.y, rows, cols, ahead), first, second);
  });
}

// The last pieces go first, so that L2 still has the first ones for the next launch.
template <class Op, class T, bool Aligned, int Stage>
__global__ void __launch_bounds__(kPieceThreads)
    summary_kernel(Op op, const __grid_constant__ Split split) {
  __builtin_assume(blockDim.x == kPieceThreads);
  const unsigned piece = gridDim.x - 1 - blockIdx.x;
  Team team;
  NoSums none;
  op(piece_of<T, Op::kPieceElements / kPackSize<T>, Aligned, Stage>(
         team, split, piece / split.count, piece % split.count),
     none, none);
}

template <class Op, class T, bool Aligned>
__global__ void __launch_bounds__(kPieceThreads, kMostColumnThreads / kPieceThreads)
    piece_column_kernel(Op op, const __grid_constant__ Split split, PartialSums partials) {
  constexpr int kPacks = Op::kPieceElements / kPackSize<T>;
  using Sums = ColumnSums<T, kPacks>;
  __builtin_assume(blockDim.x == kPieceThreads && blockDim.y == 1 && threadIdx.y == 0);
  const unsigned piece = blockIdx.x % split.count;
  const unsigned group = blockIdx.x / split.count;
  const unsigned groups = gridDim.x / split.count;
  const Size col = Size{piece} * split.length;
  with_sums<Sums>(partials, group * split.cols + col, min(split.cols - col, Size{split.length}),
                  [&](Sums& first, Sums& second) {
                    Team team;
                    for (Size row = group; row < split.rows; row += groups) {
                      op(piece_of<T, kPacks, Aligned, kWriting>(team, split, row, piece, groups),
                         first, second);
                    }
                  });
}

// One call, whichever way its rows are held.
template <class Op, class T>
struct Job {
  Call& call;
  Op op;
  Tensor shape, first, second;
  bool aligned, accumulate;

  // Claims the workspace for `parts` rows of sums, and adds those up after launch(partials).
  template <class Launcher>
  void run(Size parts, Launcher launch) const {
    const Partials first_partials(call, first, parts, accumulate);
    const Partials second_partials(call, second, parts, accumulate);
    if (!call.ready() || shape.cols == 0) return;
    launch(PartialSums{first_partials.data, second_partials.data});
    finish(call, first_partials, second_partials);
  }

  void in_registers(const RowPlan<Op, T>& plan) const {
    const Size resident = kMultiprocessors * (kMostColumnThreads / (plan.team * plan.teams));
    const Size blocks = std::clamp<Size>(ceil_div(shape.rows, plan.teams), 1, resident);
    const auto kernel =
        plan.kernel(aligned, []<int Packs, bool Aligned>(RowVariant<Packs, Aligned>) {
          return row_column_kernel<Op, T, Packs, Aligned, ColumnSums<T, Packs>>;
        });
    run(blocks, [&](const PartialSums& partials) {
      call.launch(kernel, plan.launch(blocks, aligned), op, shape.rows, shape.cols, partials);
    });
  }

  // False if the row is too long for that. It is the same answer whichever sums are wanted, so dx
  // has the same bits.
  [[nodiscard]] bool in_shared_memory() const {
    constexpr int kPacks = 2 * Op::kHeldElements / kPackSize<T>;
    constexpr int kOtherSharedBytes = 2048;  // the team's buffers
    using Sums = SharedColumnSums<T, kPacks>;
    const Size team = RowPlan<Op, T>::team_for(ceil_div(shape.cols, kPackSize<T>), kPacks);
    const auto bytes = [&](int sums) { return team * kPackBytes * (1 + sums * Sums::kSlots); };
    const int most = most_shared_bytes() - kOtherSharedBytes;
    if (team > kMostColumnThreads || bytes(2) > most) return false;
    const Size blocks = std::clamp<Size>(shape.rows, 1, kMultiprocessors);
    const auto kernel = aligned ? row_column_kernel<Op, T, kPacks, true, Sums>
                                : row_column_kernel<Op, T, kPacks, false, Sums>;
    run(blocks, [&](const PartialSums& partials) {
      cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most);
      const auto used = static_cast<std::size_t>(bytes(int{first.present} + int{second.present}));
      call.launch(kernel, {blocks, static_cast<unsigned>(team), 1, used}, op, shape.rows,
                  shape.cols, partials);
    });
    return true;
  }

  void in_pieces() const {
    constexpr Size kResident = kMultiprocessors * (kMostColumnThreads / kPieceThreads);
    Split split(shape, Op::kPieceElements);
    split.summaries =
        reinterpret_cast<Summary*>(call.scratch(kWriting * kSummaryWords * split.pieces()));
    const Size groups = groups_for(shape.rows, std::max<Size>(kResident / split.count, 1));
    run(groups, [&](const PartialSums& partials) {
      const Launch each_piece{split.pieces(), kPieceThreads};
      if (op.has_stage(0)) call.launch(summary_kernel<Op, T, false, 0>, each_piece, op, split);
      if (op.has_stage(1)) {
        call.launch(aligned ? summary_kernel<Op, T, true, 1> : summary_kernel<Op, T, false, 1>,
                    each_piece, op, split);
      }
      call.launch(aligned ? piece_column_kernel<Op, T, true> : piece_column_kernel<Op, T, false>,
                  {groups * split.count, kPieceThreads, 1, staging_bytes(kPieceThreads, 1, 1)}, op,
                  split, partials);
    });
  }
};

// The ring takes all but the widths that measured faster elsewhere. A short power of two fills
// every lane in registers, while its rows would meet in the banks of shared memory.
template <template <class> class Op, class T>
bool try_on_hopper(const Job<Op<T>, T>& job) {
  const Size cols = job.shape.cols;
  if (cols >= 16 && cols <= 512 && std::has_single_bit<std::uint64_t>(cols)) return false;
  const sm90::RowCall rows{job.shape, job.aligned, job.first, job.second, job.accumulate};
  if (cols > kLongestBeforeClusters && cols % kPackSize<T> == 0 &&
      sm90::try_rows<Op>(job.call, job.op, rows))
    return true;
  return sm90::try_ring<Op>(job.call, job.op, rows);
}

}  // namespace row_column_detail

// As run_rows, with the two f32 outputs of the column sums; either may be absent. The op's
// has_stage(s) says whether it calls across<s>().
template <template <class> class Op, class... Fields>
void run_rows_and_columns(Call& call, std::initializer_list<Tensor> packed, const Tensor& first,
                          const Tensor& second, bool accumulate, const Fields&... fields) {
  using namespace row_column_detail;
  with_storage(call, [&]<class T>() {
    static_assert(Op<T>::kMostThreads == kMostColumnThreads);
    const Job<Op<T>, T> job{call,      Op<T>{fields...}, *packed.begin(),
                            first,     second,           in_whole_packs(packed, kPackBytes),
                            accumulate};
    if (is_hopper() && try_on_hopper(job)) return;
    const RowPlan<Op<T>, T> plan(job.shape.cols, kBlockThreads);
    if (plan.packs != kStreamed) return job.in_registers(plan);
    if (!job.in_shared_memory()) job.in_pieces();
  });
}

}  // namespace kassay::cuda
