// Reductions over rectangles, one axis at a time, so that a result costs the sum of its window's
// sides and not their product. A block reduces down the columns of the input into shared memory,
// and then along the rows of that. A cell holds one position of a group of planes.
//
// Where four neighbouring windows share rows, a thread takes all four. It reduces their common rows
// once, and each stretch above and below those. The order thus depends on the sizes alone.
//
// An op has:
//   Cell                            an Array of words
//   kNothing                        the word that changes no other
//   join(word, word)                associative and commutative
//   input                           its PlaneGroups
//   read(first, origin, row, col)   the cell at `first`, which is in that row and column
//   write(result, origin, cell)     stores it
// `origin` is the corner of the block's input.
#pragma once

#include <numeric>
#include <optional>
#include <ranges>

#include "cuda/skeleton/image_tiles.cuh"
#include "cuda/skeleton/plane_groups.cuh"
#include "cuda/skeleton/window.cuh"

namespace kassay::cuda {

// An axis gives the span of inputs for each result. Here the results are windows with no dilation.
struct TapsOfWindows {
  Slide slide;

  [[nodiscard]] __host__ __device__ int results() const { return slide.out; }
  [[nodiscard]] Size most_inputs(Size results) const {
    return std::min<Size>((results - 1) * slide.stride + slide.kernel, slide.size);
  }
  // Whether no input lies between the spans of a result and the third after it.
  [[nodiscard]] bool four_overlap() const { return slide.kernel >= 3 * slide.stride; }

  __device__ Span operator()(int window) const {
    return {max(slide.first(window), 0), min(slide.first(window) + slide.kernel, slide.size)};
  }
};

// Here they are the image's positions, and the inputs are the windows over them.
struct WindowsOverPositions {
  Slide slide;

  [[nodiscard]] __host__ __device__ int results() const { return slide.size; }
  [[nodiscard]] Size most_inputs(Size results) const { return slide.most_windows_over(results); }
  [[nodiscard]] bool four_overlap() const { return slide.kernel >= 3; }

  __device__ Span operator()(int position) const { return slide.windows_over(position); }
};

struct Origin {
  int row, col;
  int col_bits;  // enough for the block's columns of input
};

struct Result {
  Size group, line;
  int row, col;
};

namespace separable_detail {

inline constexpr int kThreads = 256;
inline constexpr int kTogether = 4;
inline constexpr Size kMostBytes = 32 << 10;  // of shared memory
inline constexpr Size kSectorElements = 16;   // of the smallest type

// A thread keeps its column, so that what depends on that is worked out once. The block then covers
// `rows` rows at a time: whole sectors, if that leaves few threads idle.
struct Lanes {
  explicit Lanes(Size cols) : per_row(cols), rows(static_cast<int>(kThreads / cols)) {
    const Size multiple = kSectorElements / std::gcd(cols, kSectorElements);
    if (rows % multiple <= rows / 4) rows -= rows % multiple;
  }

  Divisor32 per_row;
  int rows;
};

template <class Axis>
struct Plan {
  Axis down, across;
  ImageTiles tiles;  // of the results
  Lanes of_input, of_results;
  Divisor32 sets_per_image, rows_per_image;  // of a tile
  Box lines;     // for L2 to fetch: groups, rows of input, lines of cache in one
  int together;  // rows in a set
  int pitch;     // cells of a tile
  int col_bits;
};

// Cells lie in shared memory as one array for each of their packs.
template <class Cell>
class Cells {
 public:
  static constexpr int kPacks = sizeof(Cell) / kPackBytes;
  using Packs = Array<uint4, kPacks>;

  __device__ explicit Cells(int pitch) : pitch_(pitch) {}

  __device__ Cell get(int index) const {
    return __builtin_bit_cast(Cell, generate<kPacks>([&](int k) { return pack(index, k); }));
  }
  __device__ void set(int index, const Cell& cell) const {
    const auto packs = __builtin_bit_cast(Packs, cell);
#pragma unroll
    for (int k = 0; k < kPacks; ++k) pack(index, k) = packs[k];
  }

 private:
  __device__ uint4& pack(int index, int k) const {
    extern __shared__ uint4 packs[];
    return packs[k * pitch_ + index];
  }

  int pitch_;
};

template <class Op, class Axis>
__global__ void __launch_bounds__(kThreads, 4) separable_kernel(Plan<Axis> plan, Op op) {
  using Cell = typename Op::Cell;
  constexpr int kWords = sizeof(Cell) / sizeof(Op::kNothing);
  const auto nothing = [] { return generate<kWords>([](int) { return Op::kNothing; }); };
  const auto joined = [](const Cell& a, const Cell& b) {
    return generate<kWords>([&](int k) { return Op::join(a[k], b[k]); });
  };
  const Cells<Cell> cells(plan.pitch);
  const ImageTile tile = plan.tiles[blockIdx.x];
  const int tile_rows = plan.rows_per_image.value();
  const int last_row = tile.top + tile.rows - 1;
  const Origin origin{plan.down(tile.top).begin, plan.across(tile.left).begin, plan.col_bits};
  const int right = plan.across(tile.left + tile.cols - 1).end;
  const int width = plan.of_input.per_row.value();

  // The loops below wait for each row, so all of them are on their way first.
  const int bottom = plan.down(last_row).end;
#pragma unroll 1
  for (int item = threadIdx.x;; item += kThreads) {
    const Place place = plan.lines[item];
    if (place.image >= tile.images) break;
    const int row = origin.row + place.row;
    const int col = min(origin.col + place.col * op.input.kLine, right - 1);
    if (row < bottom && col >= 0) op.input.ask_for(op.input.at(tile.first + place.image, row, col));
  }

  // Down the columns.
  const auto own = plan.of_input.per_row.template divide<int>(threadIdx.x);
  const int col = origin.col + own.remainder;
  const int last_sets = plan.together > 1 ? (tile.rows - 1) / kTogether + 1 : tile.rows;
  const bool has_column = own.quotient < plan.of_input.rows && col < right;
  const int sets = has_column ? (tile.images - 1) * plan.sets_per_image.value() + last_sets : 0;
#pragma unroll 1
  for (int set = own.quotient; set < sets; set += plan.of_input.rows) {
    const auto place = plan.sets_per_image.template divide<int>(set);
    const int first = place.remainder * plan.together;
    const auto span = [&](int k) { return plan.down(min(tile.top + first + k, last_row)); };
    int row = span(0).begin;
    auto* from = op.input.at(tile.first + place.quotient, row, col);
    const auto read = [&] {
      const Cell cell = op.read(from, origin, row++, col);
      from = anchored(from + op.input.stride());
      return cell;
    };
    const auto extended = [&](Cell cell, int end) {
#pragma unroll 1
      while (row < end) cell = joined(cell, read());
      return cell;
    };
    const auto keep = [&](int k, const Cell& cell) {
      if (first + k < tile.rows)
        cells.set((place.quotient * tile_rows + first + k) * width + own.remainder, cell);
    };

    Array<Cell, kTogether - 1> above;
    if (plan.together > 1)
      above =
          generate<kTogether - 1>([&](int k) { return extended(nothing(), span(k + 1).begin); });
    Cell common = nothing();
    const int end = span(0).end;
#pragma unroll 1
    while (row + 1 < end) {
      const auto both = generate<2>([&](int) { return read(); });
      common = joined(joined(common, both[0]), both[1]);
    }
    if (row < end) common = joined(common, read());
    if (plan.together > 1) {
#pragma unroll
      for (int k = kTogether - 3; k >= 0; --k) above[k] = joined(above[k], above[k + 1]);
#pragma unroll
      for (int k = 0; k < kTogether - 1; ++k) {
        keep(k, joined(above[k], common));
        common = extended(common, span(k + 1).end);
      }
    }
    keep(plan.together - 1, common);
  }
  __syncthreads();

  // Along the rows.
  const auto [first_line, result_col] = plan.of_results.per_row.template divide<int>(threadIdx.x);
  if (first_line >= plan.of_results.rows || result_col >= tile.cols) return;
  const Span span = plan.across(tile.left + result_col);
  const int count = span.end - span.begin;
  const Size top_line = tile.first * plan.down.results() + tile.top;
#pragma unroll 1
  for (int line = first_line; line < tile.images * tile.rows; line += plan.of_results.rows) {
    int index = line * width + span.begin - origin.col;
    const int end = index + count;
    Cell cell = nothing();
    if (count % 2 != 0) cell = cells.get(index++);
#pragma unroll 1
    for (; index < end; index += 2)
      cell = joined(joined(cell, cells.get(index)), cells.get(index + 1));
    const auto [image, row] = plan.rows_per_image.template divide<int>(line);
    op.write({tile.first + image, top_line + line, tile.top + row, tile.left + result_col}, origin,
             cell);
  }
}

// The largest count up to `whole` that `fits`, and at least 1.
template <class Fits>
Size most_of(Size whole, Fits fits) {
  return *std::ranges::partition_point(std::views::iota(Size{2}, whole + 1), fits) - 1;
}

template <class Axis>
Size inputs_of(const Axis& axis, Size results) {
  return std::max<Size>(axis.most_inputs(results), 1);
}

// Whole rows if they fit, then as many sets of them as do, then whole groups.
template <class Axis>
Box choose_tile(const Axis& down, const Axis& across, Size groups, int together, Size most_cells) {
  // Of a tile, among its inputs or its results. Fewer, where tiles would be too few to fill the
  // GPU.
  constexpr Size kLeastPositions = 512;
  constexpr Size kMostPositions = 4096;
  const auto positions = [&](Size rows, Size cols) {
    return std::max(rows * cols, inputs_of(down, rows) * inputs_of(across, cols));
  };
  const Size most_positions = std::clamp(
      groups * positions(down.results(), across.results()) / (4 * multiprocessor_count()),
      kLeastPositions, kMostPositions);
  const auto fits = [&](Size rows, Size cols) {
    return std::max(cols, inputs_of(across, cols)) <= kThreads &&
           rows * inputs_of(across, cols) <= most_cells && rows * cols <= most_positions;
  };
  const Size most_cols = most_of(across.results(), [&](Size n) { return fits(together, n); });
  const Size unit = most_cols >= 4 * kSectorElements ? kSectorElements : 1;
  const Size cols = most_cols == across.results()
                        ? most_cols
                        : even_part(across.results(), most_cols / unit * unit, unit);

  // A tile may always be so large that each thread has a column of input.
  const auto suits = [&](Size images, Size rows) {
    return fits(images * rows, cols) &&
           (images * positions(rows, cols) <= most_positions ||
            images * rows * inputs_of(across, cols) <= Size{kThreads} * together);
  };
  const Size sets = ceil_div(down.results(), together);
  const Size most_sets = most_of(sets, [&](Size n) { return suits(1, n * together); });
  const Size rows = std::min<Size>(even_part(sets, most_sets) * together, down.results());
  if (rows < down.results() || cols < across.results()) return {1, rows, cols};
  return {most_of(groups, [&](Size n) { return suits(n, rows); }), rows, cols};
}

}  // namespace separable_detail

// Says whether it ran. It does not for windows with dilation or hundreds of columns, or where a
// position in a block's input would take more than `position_bits`.
template <class Axis, class Op>
bool try_separable(const Call& call, const Windows& w, const Op& op,
                   std::optional<int> position_bits = {}) {
  using namespace separable_detail;
  const Axis down{w.down};
  const Axis across{w.across};
  if (w.are_dilated() || across.most_inputs(1) > kThreads) return false;
  const Size groups = groups_of(w.planes, op.input.kMembers);
  if (groups == 0 || down.results() == 0 || across.results() == 0) return true;
  const int together = down.four_overlap() && down.results() > 1 ? kTogether : 1;
  const auto tile_for = [&](Size count) {
    return choose_tile(down, across, count, together, kMostBytes / sizeof(typename Op::Cell));
  };
  const auto cells_of = [&](const Box& box) {
    return box.images() * box.rows() * static_cast<int>(inputs_of(across, box.cols()));
  };
  const Box tile = tile_for(groups);
  // As for a large batch, so that a shape has one launch configuration.
  const int cells = std::max(cells_of(tile), cells_of(tile_for(INT32_MAX)));

  const Size width = inputs_of(across, tile.cols());
  const Size height = inputs_of(down, tile.rows());
  const int col_bits = std::bit_width<std::uint64_t>(width - 1);
  if (position_bits && height << col_bits > Size{1} << *position_bits) return false;
  const Plan<Axis> plan{.down = down,
                        .across = across,
                        .tiles = {groups, down.results(), across.results(), tile},
                        .of_input = Lanes(width),
                        .of_results = Lanes(tile.cols()),
                        .sets_per_image = Divisor32(ceil_div(tile.rows(), together)),
                        .rows_per_image = Divisor32(tile.rows()),
                        .lines = {tile.images(), height, ceil_div(width, op.input.kLine)},
                        .together = together,
                        .pitch = cells_of(tile),
                        .col_bits = col_bits};
  call.launch(separable_kernel<Op, Axis>,
              {plan.tiles.count(), kThreads, 1, cells * sizeof(typename Op::Cell)}, plan, op);
  return true;
}

}  // namespace kassay::cuda
