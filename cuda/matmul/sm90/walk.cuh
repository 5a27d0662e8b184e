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
  bool shares_b;  // with the other block of a pair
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
  static constexpr bool kCanPair = Rows > kGroupRows;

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
    SharedDraw draws;
  };
};

struct Walk {
  // In boxes of three heights, the tallest last: zeros take the copy engine longer than rows do.
  Boxes a[3];
  Boxes b, y;
  Result rest;  // y again, for columns that do not fill a box
  const void* bias;
  int m, n, k;
  Ragged groups;
  std::uint32_t* counter;
  TileOrder order;
  unsigned cluster;  // its blocks mostly have tiles one above the other, and share b
  bool is_mapped;
  bool drops_b;  // from L2, before anything else

  template <class Shape, bool TransA, bool TransB, class Visit>
  __device__ __forceinline__ void for_each_tile(SharedDraw& draws, Visit visit) const {
    constexpr unsigned kBandRows = 2048;
    const unsigned pairing = Shape::kCanPair ? cluster / 2 : 0;
    const unsigned height = Shape::kRows << pairing;
    const bool is_grouped = groups.bounds != nullptr;
    const unsigned tiles_of_item = (m + height - 1) / height;
    // Only the tiles of one group share b.
    const unsigned band = is_grouped ? 4 : kBandRows / height;
    const auto visit_job = [&](unsigned index) {
      const uint2 tile = order.at(index, band);
      const Size item = is_grouped ? groups.item_in(tile.x, height) : tile.x / tiles_of_item;
      const int top =
          (tile.x - (is_grouped ? groups.first_slot(item, height) : item * tiles_of_item)) * height;
      const int rows = is_grouped ? groups.length(item) : m;
      // Where a group has rows for only one block of a pair, they take two tiles side by side.
      const bool are_abreast = is_grouped && pairing && rows - top <= Shape::kRows;
      if (top >= rows || (are_abreast && tile.y % 2 == 1)) return;
      const unsigned rank = blockIdx.x & pairing;
      const int row = top + (are_abreast ? 0 : rank * Shape::kRows);
      const int col = (tile.y + (are_abreast ? rank : 0)) * Shape::kCols;
      const Size y_row = is_grouped ? groups.bounds[item] : item * m;
      visit(Place{TransA ? item * k : y_row,
                  (item - is_grouped) * (TransB ? n : k),
                  row,
                  col,
                  {y_row + row, col < n ? min(rows - row, Shape::kRows) : 0},
                  is_grouped && !groups.is_callers(item) ? 0 : k,
                  pairing && !are_abreast,
                  true});
    };
    for_each_job(order.down * order.across, counter, 1 + pairing, visit_job, &draws);
  }
};

// Terms have ElementBytes. Without `AnyLayout`, both operands are mapped.
template <class Shape, int ElementBytes, bool TransA, bool TransB, bool AnyLayout>
__device__ __forceinline__ void produce(const Walk& p, typename Shape::Shared& shared) {
  constexpr int kTerms = kBoxBytes / ElementBytes;
  constexpr int kHalf = Shape::kCols / 2;
  const Eviction eviction(p.drops_b);
  unsigned step = 0;
  unsigned number = 0;
  p.for_each_tile<Shape, TransA, TransB>(shared.draws, [&](const Place& place) {
    shared.places.post(number++, place);
    const int live = TransA ? Shape::kRows : place.rows.count;
    const Boxes& of_a = p.a[live >= p.a[2].rows || live > p.a[1].rows ? 2
                            : live > p.a[0].rows                      ? 1
                                                                      : 0];
    const int bytes =
        Shape::kSlices * ((TransA ? Shape::kRows : of_a.rows) + Shape::kCols) * kBoxBytes;
    const auto bring_slice = [&]<class Mover>(Mover mover, typename Shape::Slice& to, int term) {
#pragma unroll
      for (int i = 0; i < (TransA ? Shape::kRows : 1); i += kGroupRows) {
        mover.box(to.a.box(i), of_a, TransA ? Window{place.a_row, place.k}.after(term) : place.rows,
                  (TransA ? place.row + i : term) * ElementBytes);
      }
      // Calls bring(to, rows, byte) for each box of some columns. Along k, one box has them all.
      const auto for_boxes_of_b = [&](int first, int cols, auto bring) {
#pragma unroll
        for (int j = 0; j < (TransB ? 1 : cols); j += kGroupRows) {
          const int col = place.col + first + j;
          bring(to.b.box(first + j),
                TransB ? Window{place.b_row, p.n}.after(col)
                       : Window{place.b_row, place.k}.after(term),
                (TransB ? term : col) * ElementBytes);
        }
      };
      const auto for_itself = [&](char* box, Window rows, int byte) {
        Shape::kSlices > 1 ? mover.box(box, p.b, rows, byte, eviction)
                           : mover.box(box, p.b, rows, byte);
      };
      if (!Shape::kCanPair || p.cluster == 1) {
        for_boxes_of_b(0, Shape::kCols, for_itself);
      } else if constexpr (std::is_same_v<Mover, Copier>) {
        if (place.shares_b) {
          for_boxes_of_b(blockIdx.x % 2 * kHalf, kHalf, [&](char* box, Window rows, int byte) {
            mover.box_for_pair(box, p.b, rows, byte);
          });
        } else {
          for_boxes_of_b(0, kHalf, for_itself);
          for_boxes_of_b(kHalf, kHalf, for_itself);
        }
      }
    };
    for (int first = 0; first < place.k; first += Shape::kSlices * kTerms, ++step) {
      fill(shared.ring.acquire(step), !AnyLayout || p.is_mapped, bytes, [&](auto mover) {
#pragma unroll
        for (int slice = 0; slice < Shape::kSlices; ++slice)
          bring_slice(mover, shared.stages[step % Shape::kStages][slice], first + slice * kTerms);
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
  static constexpr int kHeld = 2 * ceil_div(Cols, 64);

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
  if constexpr (constexpr int kInBoxes = Shape::kCols / 64 * 64; kInBoxes < Shape::kCols) {
    const Panel<1, 32> rest{{generate<4>([&](int block) { return sums[kInBoxes / 8 + block]; })}};
    p.rest.store(rest, rows.first, rows.count, place.col + kInBoxes);
    __syncwarp();
  }
}

// Runs the two roles. consume(warp, store, place, step) does one tile, and counts its steps.
template <class Shape, int ElementBytes, bool TransA, bool TransB, bool AnyLayout, class Consume>
__device__ __forceinline__ void walk(const Walk& p, Consume consume) {
  auto& shared = shared_as<typename Shape::Shared>();
  if (threadIdx.x == 0) {
    prefetch_map(p.a[2]);
    prefetch_map(p.b);
    shared.ring.initialise(p.cluster * Shape::kWarps, p.is_mapped);
    shared.places.initialise(Shape::kWarps);
    shared.draws.initialise();
  }
  publish_rings(p.cluster);
  // The kernel before this one works out the bounds.
  if (p.groups.bounds != nullptr) wait_for_last_kernel();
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
  const bool is_grouped = o.groups.bounds != nullptr;
  const Boxes a(o.a, o.trans_a ? kGroupRows : std::clamp<Size>(o.m, 1, Shape::kRows));
  const auto shorter = [&](Size rows) {
    return !o.trans_a && rows > 0 && rows < a.rows ? Boxes(o.a, rows) : a;
  };
  const Boxes middle = shorter(is_grouped ? Shape::kRows / 2 : o.m % Shape::kRows);
  // Few rows read b only once, and it need not push other lines out of L2, which may cost their
  // write-back. On an H200 that saves up to 4 µs. It costs time in a longer stream, and where L2
  // fetches a line ahead for the next stage.
  constexpr Size kLongestDropped = Size{256} << 20;
  const bool streams_b = Shape::kSlices > 1 && o.m <= 128 && !is_grouped;
  const bool drops_b = streams_b && o.b.rows * o.b.cols * o.b.element_bytes <= kLongestDropped;
  const auto boxes_of_b = [&](unsigned cluster) {
    return Boxes(o.b, o.trans_b ? Shape::kCols / cluster : kGroupRows, 1,
                 {.fetches_ahead = !streams_b});
  };
  const Boxes b = boxes_of_b(1);
  const bool is_mapped = a.is_mapped && b.is_mapped;
  // Pairs pay for the widest tiles, where few of them are empty. Groups gain more: their b is read
  // by only a few tiles, and a pair brings it across to the other half of L2 at most once.
  const Size down = ceil_div(o.m, Shape::kRows);
  const bool in_pairs = is_mapped && Shape::kCanPair &&
                        (is_grouped ? o.m > o.items * kGroupRows
                                    : Shape::kCols == 256 && (down % 2 == 0 || down > 32));
  const unsigned cluster = in_pairs ? 2 : 1;
  const TileOrder order = order_of<Shape>(o.tiles_down(cluster * Shape::kRows), o.n);
  setting("the number of tiles of y", order.blocks(), 0, INT32_MAX);
  return {{is_grouped ? shorter(Shape::kRows / 4) : middle, middle, a},
          in_pairs ? boxes_of_b(2) : b,
          Boxes(o.y, kWarpRows),
          Result(o.y, {}),
          o.bias.data,
          static_cast<int>(o.m),
          static_cast<int>(o.n),
          static_cast<int>(o.k),
          o.groups,
          is_grouped ? o.groups.counters() : nullptr,
          order,
          cluster,
          is_mapped,
          drops_b};
}

template <class Shape>
Launch launch_of(const Walk& p) {
  return {.blocks = std::min(p.order.blocks(), multiprocessor_count() / p.cluster) * p.cluster,
          .threads_x = Shape::kThreads,
          .cluster = p.cluster,
          .early = p.groups.bounds != nullptr};
}

}  // namespace kassay::cuda::sm90
