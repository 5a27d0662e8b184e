// Unfold and fold where windows lie side by side, as a vision transformer's patches do. Then both
// are a transposition of taps and windows, which passes through shared memory so that a warp sees
// neighbours on either side. A block has some windows of one row of taps, or all those of several.
// A cell holds one position of a group of planes.

#include "cuda/conv/patches.cuh"

#include "cuda/skeleton/image_tiles.cuh"
#include "cuda/skeleton/plane_groups.cuh"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kCellsInFlight = 3;
constexpr Size kMostCells = 3072;
constexpr Size kLongestPatchRow = 128;

template <class Bits>
struct Problem {
  Windows w;
  PlaneGroups<Bits> images, unfolded;
  // Its images are the rows of taps of every group, its rows windows, and its columns taps.
  ImageTiles tiles;
  Box turned;  // a tile with taps for rows
  Divisor per_group;
  Divisor32 per_tap_row, per_window_row;
  Type type;
  bool accumulate;
};

template <class Bits>
struct Element {
  Size group;
  Bits* first;  // null where there is none
  int cell;     // negative outside the tile
};

template <class Bits, bool Folds>
__global__ void __launch_bounds__(kThreads, 4) patches_kernel(Problem<Bits> p) {
  constexpr int N = kPackSize<Bits>;
  extern __shared__ uint4 packs[];
  auto* const cells = reinterpret_cast<Words<Bits, N>*>(packs);
  const Windows& w = p.w;
  const ImageTile tile = p.tiles[blockIdx.x];
  const Box& box = p.tiles.tile();
  const auto [first_group, first_tap_row] = p.per_group.divide(tile.first);
  const int count = tile.images * box.rows() * box.cols();

  const auto locate = [&, first_group = first_group,
                       first_tap_row = static_cast<int>(first_tap_row)](int item, bool in_images) {
    const Place place = in_images ? box[item] : p.turned[item];
    const int window = in_images ? place.row : place.col;
    const int j = in_images ? place.col : place.row;
    const auto [later, i] = p.per_tap_row.template divide<int>(first_tap_row + place.image);
    const auto [down, across] = p.per_window_row.template divide<int>(tile.top + window);
    const Size group = first_group + later;
    const bool is_own = item < count && window < tile.rows;
    // An odd pitch puts the cells of one tap in different banks.
    const int cell = is_own ? (place.image * box.rows() + window) * (box.cols() | 1) + j : -1;
    if (in_images) {
      const unsigned row = w.down.first(down) + i;
      const unsigned col = w.across.first(across) + j;
      const bool exists = is_own && row < w.down.size && col < w.across.size;
      return Element<Bits>{group, exists ? p.images.at(group, row, col) : nullptr, cell};
    }
    const bool exists = is_own && down < w.down.out && across < w.across.out;
    Bits* const first =
        p.unfolded.at(group, Size{i} * w.across.kernel + j, down * w.across.out + across);
    return Element<Bits>{group, exists ? first : nullptr, cell};
  };
  const auto& source = Folds ? p.unfolded : p.images;
  const auto& target = Folds ? p.images : p.unfolded;

#pragma unroll 1
  for (int item = threadIdx.x; item < count; item += kCellsInFlight * kThreads) {
    const auto elements =
        generate<kCellsInFlight>([&](int k) { return locate(item + k * kThreads, !Folds); });
    const auto loaded = generate<kCellsInFlight>([&](int k) {
      return elements[k].first != nullptr ? source.load(anchored(elements[k].first))
                                          : Array<std::uint32_t, N>{};
    });
#pragma unroll
    for (int k = 0; k < kCellsInFlight; ++k) {
      if (elements[k].cell >= 0)
        cells[elements[k].cell] = assemble<Bits, N>([&](int i) { return loaded[k][i]; });
    }
  }
  __syncthreads();
#pragma unroll 1
  for (int item = threadIdx.x; item < count; item += kThreads) {
    const auto [group, first, cell] = locate(item, Folds);
    if (first == nullptr) continue;
    Words<Bits, N> pack = cells[cell];
    if (Folds && p.accumulate) add_to(pack, p.type, target.load_pack(anchored(first)));
    target.store(group, anchored(first), [&](int k) { return pack.element(k); });
  }
}

template <class Bits, bool Folds>
void launch(const Call& call, const Windows& w, const Tensor& images, const Tensor& unfolded,
            bool accumulate) {
  constexpr Size kWindowMultiple = 16;  // a sector of halves
  const auto windows_along = [&](const Slide& s) {
    return Folds ? ceil_div(s.size + s.padding, s.stride) : s.out;
  };
  const Size all_windows = windows_along(w.down) * windows_along(w.across);
  const Size pitch = w.across.kernel | 1;
  const Size most_windows =
      std::max(kMostCells / pitch / kWindowMultiple, Size{1}) * kWindowMultiple;
  const Size windows = std::min(all_windows, even_part(all_windows, most_windows, kWindowMultiple));
  const Size tap_rows =
      windows < all_windows ? 1 : std::max<Size>(kMostCells / (windows * pitch), 1);
  const ImageTiles tiles(groups_of(w.planes, kPackSize<Bits>) * w.down.kernel,
                         static_cast<int>(all_windows), w.across.kernel,
                         {tap_rows, windows, w.across.kernel});
  call.launch(patches_kernel<Bits, Folds>,
              {tiles.count(), kThreads, 1,
               static_cast<std::size_t>(tap_rows * windows * pitch * kPackBytes)},
              {w,
               {images, w.planes, w.down.size},
               {unfolded, w.planes, Size{w.down.kernel} * w.across.kernel},
               tiles,
               {tap_rows, w.across.kernel, windows},
               Divisor(w.down.kernel),
               Divisor32(w.down.kernel),
               Divisor32(windows_along(w.across)),
               images.type,
               accumulate});
}

}  // namespace

bool are_patches(const Windows& w) {
  const auto abut = [](const Slide& s) { return s.kernel == s.stride && s.dilation == 1; };
  // To fold, windows are added over the edges that none covers.
  const auto windows = [](const Slide& s) { return Size{s.out} + 1; };
  return abut(w.down) && abut(w.across) && w.across.kernel >= 2 &&
         w.across.kernel <= kLongestPatchRow && w.down.out > 0 && w.across.out > 0 &&
         windows(w.down) * windows(w.across) <= INT32_MAX / 2;
}

void unfold_patches(const Call& call, const Windows& w, const Tensor& x, const Tensor& y) {
  with_bits(x, [&]<class Bits>() { launch<Bits, false>(call, w, x, y, false); });
}

void fold_patches_of_halves(const Call& call, const Windows& w, const Tensor& x, const Tensor& y,
                            bool accumulate) {
  launch<std::uint16_t, true>(call, w, y, x, accumulate);
}

}  // namespace kassay::cuda
