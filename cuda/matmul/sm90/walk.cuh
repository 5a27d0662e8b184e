// What the products of two matrices in shared memory have in common. A job is a tile of y. Each
// consumer has 64 rows of it, and the producer runs ahead into the next tile.
#pragma once

#include "cuda/matmul/sm90/launchers.cuh"
#include "cuda/matmul/tiles.cuh"
#include "cuda/sm90/fill.cuh"
#include "cuda/sm90/jobs.cuh"
#include "cuda/sm90/store.cuh"
#include "cuda/sm90/wgmma.cuh"

namespace kassay::cuda::sm90 {

// One tile of y.
struct Place {
  Size a_row, b_row;  // where its item starts in each operand
  int row, col;       // in its item
  Window rows;        // in y
  int k;
  bool exists;
};

// A tile of y is Rows by Cols. A slice is 128 bytes of terms, and a stage has Slices of them.
template <int Rows, int Cols, int Slices, int Stages, int Buffers = 2>
struct Tiling : Roles<ceil_div(Rows, kGroupRows), (Rows > kGroupRows ? 232 : 0)> {
  static constexpr int kRows = Rows;
  static constexpr int kCols = Cols;
  static constexpr int kSlices = Slices;
  static constexpr int kStages = Stages;
  static constexpr int kBuffers = Buffers;
  static constexpr bool kCanPair = Cols == 256;
  static constexpr int kLeftBox = std::min(Rows, kGroupRows);
  static constexpr int kRightBox = kGroupRows;

  // Each operand is a pile of boxes, whichever way its terms run. Under 64 rows, the tensor cores
  // take the first rows of b for the rest of a, and nobody looks at what comes of those.
  struct Slice {
    Tile<Rows> a;
    Tile<Cols> b;
  };
  struct Shared {
    Slice stages[Stages][Slices];
    StoreBuffers<Buffers> buffers[Tiling::kWarps];
    Ring<Stages> ring;
    JobRing<Place, 2> places;
  };

  // Cycles for each slice of terms, in rounds of all the multiprocessors. A tile needs the tensor
  // cores for 2 cycles a column and consumer, and L2 for 2.5 a row of a box.
  static double cost(const ProductOperands& o) {
    const Size down = std::min(o.tiles_down(Rows), o.groups.bounds != nullptr ? o.m : INT64_MAX);
    const double multiplying = 2.0 * Tiling::kConsumers * Cols;
    const double loading = 2.5 * (Rows + Cols);
    return ceil_div(down * ceil_div(o.n, Cols), multiprocessor_count()) *
           std::max(multiplying, loading);
  }
};

struct Walk {
  Boxes a, b, y;
  const void* bias;
  int m, n, k;
  Ragged groups;
  std::uint32_t* counter;
  TileOrder order;
  unsigned cluster;  // its blocks have tiles one above the other, and share b
  bool is_mapped;
  bool drops_b;  // from L2, before anything else

  template <class Shape, bool TransA, bool TransB, class Visit>
  __device__ __forceinline__ void for_each_tile(Visit visit) const {
    constexpr unsigned kBandRows = 2048;
    const unsigned height = cluster * Shape::kRows;
    const bool is_grouped = groups.bounds != nullptr;
    const unsigned tiles_of_item = (m + height - 1) / height;
    const unsigned pairing = cluster / 2;
    // Only the tiles of one group share b.
    const unsigned band = is_grouped ? 4 : kBandRows / Shape::kRows >> pairing;
    for_each_job(order.down * order.across, counter, cluster, [&](unsigned index) {
      const uint2 tile = order.at(index, band);
      const Size item = is_grouped ? groups.item_in(tile.x, Shape::kRows) : tile.x / tiles_of_item;
      const int top =
          (tile.x - (is_grouped ? groups.first_slot(item, Shape::kRows) : item * tiles_of_item)) *
          height;
      const int rows = is_grouped ? groups.length(item) : m;
      if (top >= rows) return;
      const int row = top + (blockIdx.x & pairing) * Shape::kRows;
      const Size y_row = is_grouped ? groups.bounds[item] : item * m;
      visit(Place{TransA ? item * k : y_row,
                  (item - is_grouped) * (TransB ? n : k),
                  row,
                  static_cast<int>(tile.y * Shape::kCols),
                  {y_row + row, min(rows - row, Shape::kRows)},
                  is_grouped && !groups.is_callers(item) ? 0 : k,
                  true});
    });
  }
};

// Terms have ElementBytes. Without `AnyLayout`, both operands are mapped.
template <class Shape, int ElementBytes, bool TransA, bool TransB, bool AnyLayout>
__device__ __forceinline__ void produce(const Walk& p, typename Shape::Shared& shared) {
  constexpr int kTerms = kBoxBytes / ElementBytes;
  const int bytes =
      Shape::kSlices * (Shape::kRows / Shape::kLeftBox * p.a.rows + Shape::kCols) * kBoxBytes;
  const Eviction eviction(p.drops_b);
  unsigned step = 0;
  unsigned number = 0;
  p.for_each_tile<Shape, TransA, TransB>([&](const Place& place) {
    shared.places.post(number++, place);
    for (int first = 0; first < place.k; first += Shape::kSlices * kTerms, ++step) {
      fill(shared.ring.acquire(step), !AnyLayout || p.is_mapped, bytes,
           [&]<class Mover>(Mover mover) {
#pragma unroll
             for (int slice = 0; slice < Shape::kSlices; ++slice) {
               auto& [a, b] = shared.stages[step % Shape::kStages][slice];
               const int term = first + slice * kTerms;
#pragma unroll
               for (int i = 0; i < Shape::kRows; i += Shape::kLeftBox) {
                 mover.box(a.box(i), p.a,
                           TransA ? Window{place.a_row, place.k}.after(term) : place.rows.after(i),
                           (TransA ? place.row + i : term) * ElementBytes);
               }
#pragma unroll
               for (int j = 0; j < Shape::kCols; j += Shape::kRightBox) {
                 const Window rows = TransB ? Window{place.b_row, p.n}.after(place.col + j)
                                            : Window{place.b_row, place.k}.after(term);
                 const int byte = (TransB ? term : place.col + j) * ElementBytes;
                 if constexpr (Shape::kSlices > 1) {
                   mover.box(b.box(j), p.b, rows, byte, eviction);
                 } else if (!Shape::kCanPair || p.cluster == 1) {
                   mover.box(b.box(j), p.b, rows, byte);
                 } else if constexpr (std::is_same_v<Mover, Copier>) {
                   if (j / Shape::kRightBox % 2 == blockIdx.x % 2)
                     mover.box_for_pair(b.box(j), p.b, rows, byte);
                 }
               }
             }
           });
    }
  });
  shared.places.post(number, {});
}

// Of a pile of square boxes of halves, for step `step` of a slice.
template <Terms Way, int Rows>
__device__ Descriptor operand_in(const Tile<Rows>& pile, int row, int step) {
  if constexpr (Way == kAlong) return pile.along(row, step * kStepBytes);
  return reinterpret_cast<const Tile<kGroupRows>&>(pile).down(16 * step, row / kGroupRows);
}

// A value for each column of a tile, spread over a warp so that it can be fetched long before use.
template <int Cols>
class ColumnValues {
 public:
  template <class Value>
  __device__ ColumnValues(int first, Value of_col) {
#pragma unroll
    for (int i = 0; i < kHeld; ++i)
      held_[i] = of_col(first + i / 2 * 64 + 2 * lane_index() + i % 2);
  }

  // Calls change(sum, value, half).
  template <class Change>
  __device__ void apply(Slab<Cols>& sums, Change change) const {
#pragma unroll
    for (int i = 0; i < Cols / 4; ++i) {
      const float value =
          __shfl_sync(kAllLanes, held_[i / 16 * 2 + i % 2], i / 2 % 8 * 4 + lane_place());
      for_each_row<1>([&](int, int half) { change(sums[i / 2][2 * half + i % 2], value, half); });
    }
  }

 private:
  static constexpr int kHeld = Cols / kWarp;

  Floats<kHeld> held_;
};

// Rounds a warp's sums plus the bias, and writes them. Like Result, it leaves no -0.
template <class T, class Shape>
__device__ __forceinline__ void finish_tile(const Walk& p, const Place& place, int warp,
                                            Store<Shape::kBuffers>& store,
                                            Slab<Shape::kCols>& sums) {
  const Window rows = place.rows.after(kWarpRows * warp);
  if (const auto* const bias = static_cast<const T*>(p.bias)) {
    const ColumnValues<Shape::kCols> biases(place.col,
                                            [&](int col) { return bias[min(col, p.n - 1)]; });
    biases.apply(sums, [](float& sum, float value, int) { sum += value + 0.0F; });
  } else {
    for_each_sum<1, Shape::kCols>(
        [&](int, int, int block, int index) { sums[block][index] += 0.0F; });
  }
  store.template write<T, Shape::kCols>(p.y, rows, place.col,
                                        [&](int block) { return sums[block]; });
}

// Runs the two roles. consume(warp, store, place, step) does one tile, and counts its steps.
template <class Shape, int ElementBytes, bool TransA, bool TransB, bool AnyLayout, class Consume>
__device__ __forceinline__ void walk(const Walk& p, Consume consume) {
  auto& shared = shared_as<typename Shape::Shared>();
  if (threadIdx.x == 0) {
    prefetch_map(p.a);
    prefetch_map(p.b);
    shared.ring.initialise(p.cluster * Shape::kWarps, p.is_mapped);
    shared.places.initialise(Shape::kWarps);
  }
  publish_rings(p.cluster);
  Shape::split([&] { produce<Shape, ElementBytes, TransA, TransB, AnyLayout>(p, shared); },
               [&](int warp) {
                 Store<Shape::kBuffers> store(shared.buffers[warp]);
                 unsigned step = 0;
                 for (unsigned number = 0; shared.places.wait(number), shared.places[number].exists;
                      ++number) {
                   consume(warp, store, shared.places[number], step);
                   shared.places.release(number);
                 }
               });
  // The other block may still arrive at this one's barriers.
  if (p.cluster > 1) sync_cluster();
}

// For a consumer whose rows all lie past the end.
template <int Stages>
__device__ void skip_steps(Ring<Stages>& ring, unsigned& step, int count, unsigned cluster) {
  for (; count > 0; --count, ++step) {
    ring.wait(step);
    ring.release(step, cluster);
  }
}

template <class Shape>
Walk walk_of(const ProductOperands& o) {
  const Boxes a(o.a, o.trans_a ? Shape::kLeftBox : std::clamp<Size>(o.m, 1, Shape::kLeftBox));
  // Few rows read b only once, and it need not push other lines out of L2, which may cost their
  // write-back. On an H200 that saves up to 4 µs. It costs time in a longer stream, and where L2
  // fetches a line ahead for the next stage.
  constexpr Size kLongestDropped = Size{256} << 20;
  const bool streams_b = Shape::kSlices > 1 && o.m <= 128 && o.groups.bounds == nullptr;
  const bool drops_b = streams_b && o.b.rows * o.b.cols * o.b.element_bytes <= kLongestDropped;
  const Boxes b(o.b, Shape::kRightBox, 1, {.fetches_ahead = !streams_b});
  const bool is_mapped = a.is_mapped && b.is_mapped;
  // Pairs pay where few of them have an empty tile.
  const Size down = ceil_div(o.m, Shape::kRows);
  const bool in_pairs =
      is_mapped && Shape::kCanPair && o.groups.bounds == nullptr && (down % 2 == 0 || down > 32);
  const unsigned cluster = in_pairs ? 2 : 1;
  const TileOrder order = order_of<Shape>(o.tiles_down(cluster * Shape::kRows), o.n);
  setting("the number of tiles of y", order.blocks(), 0, INT32_MAX);
  return {a,
          b,
          Boxes(o.y, kWarpRows),
          o.bias.data,
          static_cast<int>(o.m),
          static_cast<int>(o.n),
          static_cast<int>(o.k),
          o.groups,
          o.groups.bounds != nullptr ? o.groups.counters() : nullptr,
          order,
          cluster,
          is_mapped,
          drops_b};
}

template <class Shape>
Launch launch_of(const Walk& p) {
  return {.blocks = std::min(p.order.blocks(), multiprocessor_count() / p.cluster) * p.cluster,
          .threads_x = Shape::kThreads,
          .cluster = p.cluster};
}

}  // namespace kassay::cuda::sm90
