// The maximum's backward for any window, as a scatter with no atomics, so that a window costs the
// same at any size. A warp owns a tile of dx in shared memory, and takes the windows that reach it
// 32 at a time, row by row. Lanes whose windows name one element add up their terms as a tree, and
// the first of them adds that to the tile.
//
// Limit: instructions, about 180 for a batch of windows that overlap.

#include "cuda/conv/pooling.cuh"
#include "cuda/skeleton/image_tiles.cuh"

namespace kassay::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarp;
constexpr int kBatchesInFlight = 4;
constexpr Size kTileFloats = 1536;
constexpr Size kWidestTile = 128;

template <class T>
struct Problem {
  Windows w;
  Planes<const T> dy;
  Planes<const std::uint32_t> indices;
  Planes<T> dx;
  ImageTiles tiles;
  // A plane's windows take whole batches or an even share of one, so no sum depends on the plane.
  Divisor32 per_plane, per_window_row, per_image_row;
  unsigned slots;  // for windows, in a tile
  // In shared memory, each row is as far from a pack's boundary as it is in dx.
  int pitch, tile_floats;
  bool is_one_run;
  Divisor32 packs_per_run;
  bool overlap, accumulate;
};

// Each lane's term plus those of its later peers. Every step doubles how far `next` points.
__device__ float summed_over_peers(float term, unsigned later_peers) {
  int next = __ffs(later_peers) - 1;
#pragma unroll 1
  while (__any_sync(kAllLanes, next >= 0)) {
    const float further = __shfl_sync(kAllLanes, term, next);
    const int after = __shfl_sync(kAllLanes, next, next);
    if (next >= 0) {
      term += further;
      next = after;
    }
  }
  return term;
}

template <class T>
__device__ void add_windows(const Problem<T>& p, const ImageTile& tile, float* sums) {
  const Windows& w = p.w;
  const Span rows{w.down.windows_over(tile.top).begin,
                  w.down.windows_over(tile.top + tile.rows - 1).end};
  const Span cols{w.across.windows_over(tile.left).begin,
                  w.across.windows_over(tile.left + tile.cols - 1).end};
#pragma unroll 1
  for (unsigned first = 0; first < p.slots; first += kBatchesInFlight * kWarp) {
    struct Window {
      Place place;
      std::uint32_t index = UINT32_MAX;
      BitsOf<T> upstream = 0;
    };
    const auto windows = generate<kBatchesInFlight>([&](int k) {
      const unsigned slot = first + k * kWarp + threadIdx.x;
      const auto [image, within] = p.per_plane.template divide<int>(slot);
      const auto [down, across] = p.per_window_row.template divide<int>(within);
      const int row = rows.begin + down;
      const int col = cols.begin + across;
      Window window{{image, row, col}};
      if (slot < p.slots && image < tile.images && row < rows.end && col < cols.end) {
        window.index = *p.indices.at(tile.first + image, row, col);
        window.upstream =
            *reinterpret_cast<const BitsOf<T>*>(p.dy.at(tile.first + image, row, col));
      }
      return window;
    });
#pragma unroll
    for (int k = 0; k < kBatchesInFlight; ++k) {
      if (first + k * kWarp >= p.slots) break;
      const auto& [place, index, upstream] = windows[k];
      const auto [row, col] = p.per_image_row.template divide<int>(min(index, unsigned{INT32_MAX}));
      const auto is_within = [](unsigned at, unsigned start, unsigned count) {
        return at - start < count;
      };
      bool adds = is_within(row, tile.top, tile.rows) && is_within(col, tile.left, tile.cols) &&
                  is_within(row, w.down.first(place.row), w.down.reach + 1) &&
                  is_within(col, w.across.first(place.col), w.across.reach + 1);
      if (w.are_dilated())
        adds = adds && w.down.tap_on(place.row, row) >= 0 && w.across.tap_on(place.col, col) >= 0;
      const int target =
          adds ? (place.image * tile.rows + row - tile.top) * p.pitch + col - tile.left : -1;
      float term = value_of<T>(upstream);
      if (p.overlap) {
        const unsigned peers = __match_any_sync(kAllLanes, target);
        term = summed_over_peers(term, adds ? peers & (~1U << threadIdx.x) : 0);
        adds = adds && __ffs(peers) - 1 == threadIdx.x;
        // The batch before may have added to the same element.
        __syncwarp();
      }
      if (adds) sums[target] += term;
    }
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads, 8) scatter_kernel(Problem<T> p) {
  using Bits = BitsOf<T>;
  constexpr int N = kPackSize<T>;
  extern __shared__ float4 all_sums[];
  const Size index = Size{blockIdx.x} * kWarps + threadIdx.y;
  if (index >= p.tiles.count()) return;
  const ImageTile tile = p.tiles[index];
  T* const corner = p.dx.at(tile.first, tile.top, tile.left);
  const int lead = reinterpret_cast<std::uintptr_t>(corner) / sizeof(T) % N;
  float4* const sums = all_sums + threadIdx.y * (p.tile_floats / 4);
  for (int at = threadIdx.x; at < p.tile_floats / 4; at += kWarp) sums[at] = {};
  __syncwarp();
  add_windows(p, tile, reinterpret_cast<float*>(sums) + lead);
  __syncwarp();

  // A run is a row, or the whole tile where dx has no gaps in it.
  const int lines = tile.images * tile.rows;
  const int length = p.is_one_run ? lines * tile.cols : tile.cols;
  const int packs = (p.is_one_run ? 1 : lines) * p.packs_per_run.value();
#pragma unroll 1
  for (int item = threadIdx.x; item < packs; item += kWarp) {
    const auto [run, pack] = p.packs_per_run.template divide<int>(item);
    const int start = lead + run * p.pitch;
    const int col = pack * N - (start & (N - 1));
    if (col >= length) continue;
    auto values = __builtin_bit_cast(
        Floats<N>, generate<N / 4>([&](int k) { return sums[((start + col) >> 2) + k]; }));
    auto* const to = reinterpret_cast<Bits*>(corner + run * p.dx.stride + col);
    const unsigned live = elements_within(pack_count<N>(-col), pack_count<N>(length - col));
    if (p.accumulate) {
      const auto old = fetch<N, false>(to, 1, live);
      values = generate<N>([&](int i) { return values[i] + value_of<T>(element_of(old, i)); });
    }
    using Result = Words<Bits, N>;
    put<false>(to, __builtin_bit_cast(Result, Words<T, N>::round(values)), live);
  }
}

}  // namespace

void scatter_maxima(const Call& call, const Windows& w, const Tensor& dy, const Tensor& indices,
                    const Tensor& dx, bool accumulate) {
  if (dx.rows == 0 || dx.cols == 0) return;
  with_storage(call, [&]<class T>() {
    constexpr int N = kPackSize<T>;
    // These two decide the order of the sums, so they leave room for any pitch.
    const Size cols = dx.cols <= kWidestTile ? dx.cols : even_part(dx.cols, kWidestTile, 2 * N);
    const Size rows = even_part(w.down.size, kTileFloats / (cols + N - 1));
    const Size pitch = cols + ((dx.stride - cols) & (N - 1));
    const bool is_one_run = cols == dx.cols && dx.stride == cols;
    const Size window_cols = std::max<Size>(w.across.most_windows_over(cols), 1);
    const Size windows = std::max<Size>(w.down.most_windows_over(rows), 1) * window_cols;
    const Size per_plane =
        windows < kWarp ? std::bit_ceil<std::uint64_t>(windows) : ceil_div(windows, kWarp) * kWarp;
    const Size most_images =
        rows < w.down.size || cols < dx.cols ? 1 : kTileFloats / (rows * pitch);
    // Fewer, where there would be too few tiles to fill the GPU.
    const Size images =
        std::clamp<Size>(w.planes / (8 * kWarps * multiprocessor_count()), 1, most_images);
    const Size floats = images * rows * pitch;
    const Problem<T> problem{
        .w = w,
        .dy = {dy, w.down.out},
        .indices = {indices, w.down.out},
        .dx = {dx, w.down.size},
        .tiles = {w.planes, w.down.size, w.across.size, {images, rows, cols}},
        .per_plane = Divisor32(std::min<Size>(per_plane, INT32_MAX)),
        .per_window_row = Divisor32(window_cols),
        .per_image_row = Divisor32(dx.cols),
        .slots = static_cast<unsigned>((images - 1) * per_plane + windows),
        .pitch = static_cast<int>(pitch),
        .tile_floats = static_cast<int>((ceil_div(most_images * rows * pitch, N) + 1) * N),
        .is_one_run = is_one_run,
        .packs_per_run = Divisor32(ceil_div((is_one_run ? floats : cols) + N - 1, N)),
        .overlap = w.overlap(),
        .accumulate = accumulate};
    call.launch(scatter_kernel<T>,
                {ceil_div(problem.tiles.count(), kWarps), kWarp, kWarps,
                 kWarps * sizeof(float) * problem.tile_floats},
                problem);
  });
}

}  // namespace kassay::cuda
