// Row reduction on Hopper, at any width and address. A block stays for many tiles of rows, which
// pass through shared memory as ring_tiles.cuh says. A thread keeps to its own columns, and holds
// their streamed operands and their sums in registers.
//
// For an op that sums columns, a row that is too long for a block is cut into pieces. The blocks of
// a cluster hold one each. Beyond that, each of the op's reductions is a launch that reads the row
// and leaves the pieces' sums, and a last launch writes.
//
// Limit: in halves the instructions take about as long as the traffic, and longer where a width
// leaves lanes idle, or a cluster leaves multiprocessors idle.
#pragma once

#include "cuda/skeleton/row_column_reduce.cuh"
#include "cuda/skeleton/sm90/ring_plan.cuh"
#include "cuda/skeleton/sm90/ring_row.cuh"
#include "cuda/skeleton/sm90/rows.cuh"

namespace kassay::cuda::sm90 {

template <class Op, class T>
__global__ void __launch_bounds__(kMostRingThreads, 1)
    ring_kernel(const __grid_constant__ Op op, const __grid_constant__ RingWalk walk,
                row_column_detail::PartialSums partials) {
  using Tuning = RingTuning<Op>;
  constexpr int kElements = Op::kHeldElements;
  const int block = walk.summaries != nullptr ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const auto [walker, piece] = walk.pieces.divide(block);
  const Size first_col = walk.threads.start(piece) * kElements;
  const int cols =
      static_cast<int>(min(walk.cols - first_col, Size{walk.threads.size(piece) * kElements}));
  const int bytes_left = (cols - static_cast<int>(threadIdx.x)) * int{sizeof(T)};
  int last_elements = 0;
#pragma unroll
  for (int i = 0; i < Tuning::kGroup; ++i)
    last_elements += walk.offsets[(walk.groups - 1) * Tuning::kGroup + i] < bytes_left ? 1 : 0;

  // These come first, or they would wait behind the tiles.
  const auto operands = op.operands();
  const auto streamed = generate<Tuning::Operands::kStreamed>([&](int place) {
    const View<const T> view = *operands.streamed[place];
    const auto* const from =
        reinterpret_cast<const char*>(anchored(view.data + first_col + threadIdx.x));
    // Opaque, or the compiler narrows the registers to halves, and waits for each to set it.
    std::uint32_t fill = __builtin_bit_cast(BitsOf<T>, static_cast<T>(operands.fills[place]));
    asm("" : "+r"(fill));
    return generate<kElements>([&, left = view ? bytes_left : 0](int i) -> std::uint32_t {
      const unsigned offset = walk.offsets[i];
      return walk.offsets[i] < left ? *reinterpret_cast<const BitsOf<T>*>(from + offset) : fill;
    });
  });

  const RingTiles tiles(walk, walker, first_col * sizeof(T), cols * sizeof(T),
                        operands.accumulates);
  RingThread<Op> thread{
      operands,  walk,          static_cast<int>(piece),
      first_col, last_elements, ClusterTeam(Tuning::kSumsColumns && walk.cluster > 1)};
  if (Tuning::kSumsColumns && walk.cluster > 1) {
    thread.cluster.start();
  } else {
    __syncthreads();
  }
  tiles.start();
#pragma unroll
  for (int place = 0; place < Tuning::Operands::kStreamed; ++place)
    thread.streamed[place] =
        generate<kElements>([&](int i) { return value_of<T>(streamed[place][i]); });

  const auto own = [&](float* all) {
    return all != nullptr ? all + walker * walk.cols + first_col : nullptr;
  };
  RingSums<Op> first_sums(own(partials.first));
  RingSums<Op> second_sums(own(partials.second));
  // Warps count on through the turns. Each `apart` of them share a stretch of rows.
  const int first_warp = threadIdx.y >> walk.side_bits;
  const int turn_warps = blockDim.y >> walk.side_bits;
  const int in_stretch = (threadIdx.y - (first_warp << walk.side_bits)) * walk.apart;
  tiles.for_each([&](const TilePlaces& tile) {
    const auto each_row = [&]<int Groups>(std::integral_constant<int, Groups>) {
      if (walk.groups != Groups) return false;
      int warp = first_warp;
      int turn = 0;
#pragma unroll 1
      do {
        const int near = warp & (walk.apart - 1);
        const RingRow<Op, T, Groups> row(thread, tile,
                                         ((warp - near) << walk.side_bits) + in_stretch + near);
        if constexpr (Tuning::kSumsColumns) {
          op(row, first_sums, second_sums);
        } else {
          op(row);
        }
        warp += turn_warps;
      } while (++turn < walk.turns);
      return true;
    };
    [&]<int... Fewer>(std::integer_sequence<int, Fewer...>) {
      (each_row(std::integral_constant<int, kMostRingGroups - Fewer>{}) || ...);
    }(std::make_integer_sequence<int, kMostRingGroups - Tuning::kFewestGroups + 1>{});
  });
  if constexpr (Tuning::kSumsColumns) {
    first_sums.publish(reinterpret_cast<float*>(staging()), cols);
    second_sums.publish(reinterpret_cast<float*>(staging()), cols);
  }
}

// One call.
template <class Op, class T>
class RingJob {
  using Tuning = RingTuning<Op>;
  using Operands = Tuning::Operands;

 public:
  RingJob(Call& call, const Op& op, const Tensor& shape)
      : call_(call),
        op_(op),
        plan_(shape.cols, Op::kHeldElements),
        launch_{.threads_x = static_cast<unsigned>(plan_.team),
                .threads_y = static_cast<unsigned>(plan_.teams),
                .shared_bytes = static_cast<std::size_t>(plan_.shared_bytes()),
                .cluster = static_cast<unsigned>(plan_.in_passes ? 1 : plan_.pieces)},
        walk_{.rows = shape.rows,
              .cols = shape.cols,
              .pieces = Divisor32(plan_.pieces),
              .threads = {ceil_div(shape.cols, Op::kHeldElements), plan_.pieces},
              .cluster = static_cast<int>(launch_.cluster),
              .groups = plan_.groups} {
    for (int i = 0; i < Op::kHeldElements; ++i) walk_.offsets[i] = i * plan_.team * sizeof(T);
  }

  // Deals the rows out, which depends on the shape alone. False if the GPU has no such cluster.
  bool deal() {
    Size resident = walkers_to_fill();
    if (launch_.cluster > 1) {
      resident = resident_clusters(ring_kernel<Op, T>, launch_, kMostRingBytes);
      if (resident == 0) return false;
    } else {
      cudaFuncSetAttribute(ring_kernel<Op, T>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                           kMostRingBytes);
    }
    // With fewer tiles, a block's first and last would be too much of its time.
    constexpr Size kLeastTiles = 4;
    const Size team_rows = ceil_div(walk_.rows, plan_.teams);
    walk_.turns = static_cast<int>(
        std::max<Size>(std::min<Size>(most_turns(), team_rows / (resident * kLeastTiles)), 1));
    const Size tiles = ceil_div(team_rows, walk_.turns);
    if (Tuning::kSumsColumns) resident = row_column_detail::groups_for(team_rows, resident);
    walk_.walkers = static_cast<int>(std::min(tiles, resident));
    walk_.tiles = {tiles, walk_.walkers};
    launch_.blocks = Size{walk_.walkers} * plan_.pieces;

    // Rows that lie an odd number of a team's words apart share no bank.
    const auto power_in = [](int number) { return number & -number; };
    walk_.side_bits = std::countr_zero<unsigned>(std::max(kWarp / plan_.team, 1));
    walk_.apart = std::clamp(4 * plan_.team / power_in(row_bytes()), 1,
                             power_in(tile_rows() >> walk_.side_bits));
    return true;
  }

  void run() const {
    if (call_.ready()) launch(0, nullptr, {}, {});
  }

  void run_with_sums(const RowCall& rows) const {
    std::array<Partials, kMostPasses> summaries;
    if (plan_.in_passes) {
      constexpr Size kWidth = sizeof(Totals) / sizeof(float);
      for (Partials& one : summaries) {
        const Tensor totals{.present = true,
                            .data = call_.scratch(kWidth * walk_.rows),
                            .rows = walk_.rows,
                            .cols = kWidth,
                            .stride = kWidth};
        one = Partials(call_, totals, plan_.pieces, false);
      }
    }
    const row_column_detail::Job<Op, T> job{
        call_, op_, rows.shape, rows.first_sums, rows.second_sums, rows.aligned, rows.accumulate};
    job.run(walk_.walkers, [&](const row_column_detail::PartialSums& partials) {
      const int passes = plan_.in_passes ? op_.reductions() : 0;
      for (int pass = 0; pass < passes; ++pass) {
        launch(pass, reinterpret_cast<Totals*>(summaries.at(pass).data), summaries, {});
        finish(call_, summaries.at(pass));
      }
      launch(passes, nullptr, summaries, partials);
    });
  }

 private:
  [[nodiscard]] int row_bytes() const { return plan_.longest * int{sizeof(T)}; }
  [[nodiscard]] int tile_rows() const { return walk_.turns * plan_.teams; }
  // A thread's last group may read this far past its row. A piece may be shorter than the longest.
  [[nodiscard]] int overreach() const {
    const int elements =
        plan_.groups * Tuning::kGroup * plan_.team - plan_.longest + 2 * Op::kHeldElements;
    return static_cast<int>(ceil_div(elements * sizeof(T), kLineBytes)) * kLineBytes;
  }

  // With no cluster. A row's pieces may fill two waves of blocks much better than one.
  [[nodiscard]] Size walkers_to_fill() const {
    const Size wave = row_column_detail::kMultiprocessors * plan_.resident();
    const Size in_one = wave / plan_.pieces;
    return 5 * in_one * plan_.pieces >= 4 * wave ? in_one
                                                 : std::max<Size>(2 * wave / plan_.pieces, 1);
  }

  // That the stages have room for. With gaps between the rows, fewer blocks may be resident.
  [[nodiscard]] int most_turns() const {
    constexpr int kMostTurns = 8;
    constexpr int kStrips = 1 + Operands::kLoaded + Operands::kStatistics;
    const auto fitting = [&](int room, bool padded) {
      const auto bytes = [&](bool is_stored) {
        return row_bytes() + (padded ? most_padding(row_bytes(), is_stored) : 0);
      };
      const int row = bytes(true) + Operands::kLoaded * bytes(false) +
                      Operands::kStatistics * int{sizeof(float)} + (plan_.in_passes ? 32 : 0);
      return (room / kRingStages - overreach() - (2 * kStrips + 1) * kLineBytes) /
             (plan_.teams * row);
    };
    return std::min({fitting(plan_.shared_bytes(), plan_.pieces > 1), fitting(kMostRingBytes, true),
                     kMostTurns});
  }

  void launch(int known, Totals* leaves, const std::array<Partials, kMostPasses>& summaries,
              const row_column_detail::PartialSums& partials) const {
    RingWalk walk = walk_;
    walk.known = known;
    walk.summaries = leaves;
    const Operands operands = op_.operands();
    const auto add_matrix = [&](int role, const T* data, Size stride) {
      constexpr Size kBytes = sizeof(T);
      add_strip(walk, tile_rows(), role,
                {data, stride * kBytes, walk.cols * kBytes, data != operands.stored[0]->data},
                row_bytes());
    };
    const auto add_vector = [&](int role, const void* data, int bytes) {
      add_strip(walk, tile_rows(), role, {data, bytes, bytes}, bytes);
    };
    if (leaves == nullptr)
      add_matrix(kStoredRole, operands.stored[0]->data, operands.stored[0]->stride);
    for (int place = 0; place < Operands::kLoaded; ++place)
      add_matrix(kLoadedRoles + place, operands.loaded[place]->data,
                 operands.loaded[place]->stride);
    for (int place = 0; place < Operands::kStatistics; ++place)
      add_vector(kStatisticRoles + place, operands.statistics[place]->data, sizeof(float));
    for (int pass = 0; pass < known; ++pass)
      add_vector(kKnownRoles + pass, summaries.at(pass).output.data, sizeof(Totals));
    walk.input_bytes += overreach();

    // The ring's room serves at the end to add up the teams' sums.
    const Size sums_room = Tuning::kSumsColumns
                               ? plan_.teams * (Op::kHeldElements * plan_.team + 1) * sizeof(float)
                               : 0;
    Launch shape = launch_;
    shape.shared_bytes =
        std::max<Size>(sums_room, kLineBytes + kRingStages * walk.input_bytes +
                                      (walk.stores_packs ? 1 : kRingStages) * walk.output_bytes);
    call_.launch(ring_kernel<Op, T>, shape, op_, walk, partials);
  }

  Call& call_;
  const Op& op_;
  RingPlan plan_;
  Launch launch_;
  RingWalk walk_;
};

template <template <class> class Op, class T>
bool try_typed_ring(Call& call, const Op<T>& op, const RowCall& rows) {
  if (rows.shape.rows == 0 || rows.shape.cols == 0) return false;
  RingJob<Op<T>, T> job(call, op, rows.shape);
  if (!job.deal()) return false;
  if constexpr (RingTuning<Op<T>>::kSumsColumns) {
    job.run_with_sums(rows);
  } else {
    job.run();
  }
  return true;
}

template <template <class> class Op>
bool try_ring(Call& call, const InAnyType<Op>& op, const RowCall& rows) {
  return std::visit(
      [&]<class Typed>(const Typed& typed) {
        if constexpr (SuitsRing<Typed>) {
          return try_typed_ring(call, typed, rows);
        } else {
          return false;
        }
      },
      op);
}

}  // namespace kassay::cuda::sm90
