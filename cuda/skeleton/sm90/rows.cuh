// Row reduction on Hopper, for rows that are too long for one block. The blocks of a cluster each
// hold a piece of the row, so it is read once. A cluster stays for many rows, and each of its
// blocks keeps to one piece's columns.
//
// How a row is split depends on its length alone. An op with kFixedPieces has the bits that
// row_pieces.cuh gives.
//
// Limit: a block's steps follow each other, and off alignment they are more than the other blocks
// can hide. A cluster of over 8 large blocks leaves multiprocessors idle.
#pragma once

#include <optional>

#include "cuda/skeleton/row_column_reduce.cuh"
#include "cuda/skeleton/sm90/slot_row.cuh"

namespace kassay::cuda::sm90 {

template <class Op, class T>
struct ClusterTuning {
  static constexpr bool kSumsColumns = requires { Op::kSumsColumns; };
  static constexpr bool kFixedPieces = requires { Op::kFixedPieces; };
  static constexpr int kPacks = std::min(Op::kHeldElements / kPackSize<T>, 4);
  static constexpr int kTeam = kFixedPieces ? kPieceThreads : kWarp;
  using Row = SlotRow<T, kPacks, kTeam, OperandsOf<Op>>;

  static constexpr int kOtherSharedBytes = 1024;
  static constexpr int kMostThreads = [] {
    int threads = kSumsColumns ? kMostColumnThreads : 1024;
    while (Row::shared_bytes(threads) + kOtherSharedBytes > kSharedLimit)
      threads = kFixedPieces ? threads / 2 : threads - 4 * kWarp;
    return threads;
  }();
};

// A thread's sums down its own columns.
template <class Row>
class OwnColumnSums {
 public:
  // `partial` is the block's piece of partial sums, or null when nobody wants them.
  __device__ OwnColumnSums(float* partial, Size cols, int /*place*/)
      : partial_(partial), cols_(static_cast<int>(cols)) {}

  template <class Sequence>
  __device__ void add(const Row& /*row*/, const Sequence& sequence) {
    if (partial_ == nullptr) return;
#pragma unroll
    for (int k = 0; k < Row::kPacks; ++k) {
      const auto pack = sequence(k);
#pragma unroll
      for (int i = 0; i < Row::N; ++i) sums_[k][i] += pack[i];
    }
  }

  __device__ void publish() const {
    if (partial_ == nullptr) return;
#pragma unroll
    for (int k = 0; k < Row::kPacks; ++k) {
#pragma unroll
      for (int i = 0; i < Row::N; i += 4) {
        const int col = Row::column(k) + i;
        write_pack(partial_ + col, &sums_[k][i], cols_ - col);
      }
    }
  }

 private:
  float* partial_;
  int cols_;
  Array<Floats<Row::N>, Row::kPacks> sums_{};
};

template <class Op, class T>
__global__ void __launch_bounds__(ClusterTuning<Op, T>::kMostThreads, 1)
    cluster_kernel(const __grid_constant__ Op op, const __grid_constant__ RowWalk walk,
                   row_column_detail::PartialSums partials) {
  using Tuning = ClusterTuning<Op, T>;
  using Row = Tuning::Row;
  __builtin_assume(blockDim.x == Tuning::kTeam && threadIdx.x < Tuning::kTeam);
  ClusterTeam team;
  Row row(team, op.operands(), walk, cluster_index());
  team.start();
  const auto each_row = [&](auto&... sums) {
    do {
      row.advance();
      op(row, sums...);
    } while (row.has_next());
  };
  if constexpr (Tuning::kSumsColumns) {
    row_column_detail::with_sums<OwnColumnSums<Row>>(
        partials, Size{cluster_index()} * walk.cols + row.first(), row.cols(), each_row);
  } else {
    each_row();
  }
}

// All but the number of blocks, or nothing if a cluster cannot hold the row. It is the split with
// the best rate.
template <class Op, class T>
std::optional<Launch> plan_cluster(Size cols) {
  using Tuning = ClusterTuning<Op, T>;
  constexpr int kMostTeams = Tuning::kMostThreads / Tuning::kTeam;
  constexpr int kMostBlocks = 8;
  const Size all = ceil_div(cols, Tuning::kTeam * Tuning::kPacks * kPackSize<T>);
  std::optional<Launch> best;
  double best_rate = 0;
  // A tree over the warps of a fixed piece, and then over pieces, needs a power of two.
  for (unsigned teams = 1; teams <= kMostTeams; teams += Tuning::kFixedPieces ? teams : 1) {
    const auto cluster =
        static_cast<unsigned>(std::min<Size>(ceil_div(all, teams), kMostCluster + 1));
    if (cluster < 2 || cluster > kMostCluster) continue;
    const unsigned blocks = std::min<unsigned>(kMostTeams / teams, kMostBlocks);
    const unsigned rows = clusters_under_way(cluster, blocks);
    const double rate = portable_first(cluster, cluster_rate(cluster, blocks));
    // Without column sums, reading a row again from L2 is quicker than leaving so much idle.
    const double busy = static_cast<double>(rows * all) / ((16 + 18) * kMostTeams);
    if (rate <= best_rate ||
        (!Tuning::kSumsColumns && cluster > kMostPortableCluster && busy < 0.6))
      continue;
    best_rate = rate;
    best = Launch{.threads_x = Tuning::kTeam,
                  .threads_y = teams,
                  .shared_bytes = Tuning::Row::shared_bytes(teams * Tuning::kTeam),
                  .cluster = cluster};
  }
  return best;
}

// Lets a kernel have large clusters and that much shared memory, and says how many of a launch's
// clusters the GPU runs at once. The limit is always the same, so that calls from several threads
// do not undo each other's.
template <class Kernel>
int resident_clusters(Kernel* kernel, const Launch& shape, std::size_t most_shared_bytes) {
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                       static_cast<int>(most_shared_bytes));
  cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
  int count = 0;
  cudaLaunchAttribute cluster{.id = cudaLaunchAttributeClusterDimension,
                              .val = {.clusterDim = {shape.cluster, 1, 1}}};
  const cudaLaunchConfig_t config{dim3(shape.cluster),
                                  dim3(shape.threads_x, shape.threads_y),
                                  shape.shared_bytes,
                                  nullptr,
                                  &cluster,
                                  1};
  cudaOccupancyMaxActiveClusters(&count, kernel, &config);
  return count;
}

template <template <class> class Op, class T>
bool try_typed_rows(Call& call, const Op<T>& op, const RowCall& rows) {
  using Tuning = ClusterTuning<Op<T>, T>;
  const Tensor& shape = rows.shape;
  const std::optional<Launch> plan = plan_cluster<Op<T>, T>(shape.cols);
  if (!plan || shape.rows == 0) return false;

  const auto kernel = cluster_kernel<Op<T>, T>;
  Launch launch = *plan;
  const Size resident =
      resident_clusters(kernel, launch, Tuning::Row::shared_bytes(Tuning::kMostThreads));
  if (resident == 0) return false;

  const Size groups = Tuning::kSumsColumns ? row_column_detail::groups_for(shape.rows, resident)
                                           : std::min(shape.rows, resident);
  launch.blocks = groups * launch.cluster;
  const RowWalk walk{static_cast<int>(shape.rows), static_cast<int>(shape.cols),
                     static_cast<int>(groups), rows.aligned};
  if constexpr (Tuning::kSumsColumns) {
    const row_column_detail::Job<Op<T>, T> job{
        call, op, shape, rows.first_sums, rows.second_sums, rows.aligned, rows.accumulate};
    job.run(groups, [&](const auto& partials) { call.launch(kernel, launch, op, walk, partials); });
  } else if (call.ready()) {
    call.launch(kernel, launch, op, walk, {});
  }
  return true;
}

template <template <class> class Op>
bool try_rows(Call& call, const InAnyType<Op>& op, const RowCall& rows) {
  return std::visit([&](const auto& typed) { return try_typed_rows(call, typed, rows); }, op);
}

}  // namespace kassay::cuda::sm90
