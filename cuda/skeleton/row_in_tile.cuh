// A row of a tile in shared memory, at any offset from a pack's boundary.
#pragma once

#include "cuda/skeleton/row_listed.cuh"

namespace kassay::cuda {

inline constexpr int kTileGroup = 4;

// A block's operands in shared memory.
template <class T, class Operands>
struct Tiles {
  Operands operands;
  Size first_row;
  int rows, cols;
  Array<const float4*, 2> streamed;  // [group][thread of a team]
  Array<T*, 2> loaded, stored;
};

// The first column of a thread's group.
template <class T>
__device__ int group_column(int thread, int group) {
  constexpr int kPackGroups = kPackSize<T> / kTileGroup;
  return (thread + group / kPackGroups * blockDim.x) * kPackSize<T> +
         group % kPackGroups * kTileGroup;
}

// A pack of halves, of a row at any address. It reads up to 8 bytes on either side. Element by
// element, a large team would meet in the same banks eight times over.
template <class T>
__device__ Words<T, 8> read_shifted(const T* row, int col) {
  const unsigned offset = __cvta_generic_to_shared(row) % sizeof(uint2);
  const auto* const pairs =
      reinterpret_cast<const uint2*>(reinterpret_cast<const char*>(row + col) - offset);
  const auto three = generate<3>([&](int i) { return pairs[i]; });
  const auto word = [&](int w) { return w % 2 == 0 ? three[w / 2].x : three[w / 2].y; };
  const auto five = generate<5>([&](int w) { return offset < 4 ? word(w) : word(w + 1); });
  const auto four =
      generate<4>([&](int w) { return __funnelshift_r(five[w], five[w + 1], 8 * offset); });
  return __builtin_bit_cast(Words<T, 8>, four);
}

// The reverse, from the pack's two groups. It touches nothing else.
template <class T>
__device__ void write_shifted(T* row, int col, const Words<T, 4>& low, const Words<T, 4>& high) {
  const std::uint32_t pack[] = {low.word[0], low.word[1], high.word[0], high.word[1]};
  const unsigned odd = __cvta_generic_to_shared(row) / sizeof(T) % 2;
  auto* const words = reinterpret_cast<std::uint32_t*>(row + col + odd);
  auto* const halves = reinterpret_cast<std::uint16_t*>(row + col);
#pragma unroll
  for (int w = 0; w < 3; ++w) words[w] = __funnelshift_r(pack[w], pack[w + 1], 16 * odd);
  if (odd == 0) words[3] = pack[3];
  if (odd != 0) halves[0] = static_cast<std::uint16_t>(low.element(0));
  if (odd != 0) halves[7] = static_cast<std::uint16_t>(high.element(3));
}

// A team within a warp.
template <bool Alone>
struct Lanes {
  template <class Combine, int K>
  __device__ static Floats<K> reduce(Combine combine, Floats<K> values) {
#pragma unroll 1
    for (unsigned distance = 1; !Alone && distance < blockDim.x; distance *= 2) {
#pragma unroll
      for (float& value : values.items)
        value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
    }
    return values;
  }
};

// A thread has the columns that Row gives it, and sums them in the same order. Its sequences give
// groups of four, so a pack of halves is two. The team's first thread has `Groups` of them, and so
// only a thread's last pack can lack columns.
template <class T, class Operands, int Groups>
class TileRow : public RowReductions<TileRow<T, Operands, Groups>> {
  static constexpr int kPackGroups = kPackSize<T> / kTileGroup;
  static constexpr int kWholeGroups = (Groups - 1) / kPackGroups * kPackGroups;
  static constexpr bool kIsAlone = kWholeGroups == 0;
  static constexpr bool kShifts = kPackGroups == 2 && !kIsAlone;

 public:
  static constexpr int N = kTileGroup;

  // A team past the tile's last row reads that one again, and its results go no further.
  __device__ TileRow(const Tiles<T, Operands>& tiles, int row)
      : tiles_(tiles), row_(row), read_row_(min(row, tiles.rows - 1)) {}

  __device__ static Lanes<kIsAlone> team() { return {}; }
  __device__ Size index() const { return tiles_.first_row + read_row_; }
  __device__ int width() const { return tiles_.cols; }
  __device__ bool leads() const { return column(0) == 0 && row_ == read_row_; }

  __device__ float element(const View<const T>& view, Size col) const {
    return loaded(view)[static_cast<int>(col)];
  }

  __device__ float load_statistic(View<const float> view) const { return view[index()]; }

  __device__ auto stream(const View<const T>& view, float /*fill*/) const {
    return [all = tiles_.streamed[place_in(tiles_.operands.streamed, view)]](int group) {
      const float4 values = all[kIsAlone ? group : group * blockDim.x + threadIdx.x];
      return __builtin_bit_cast(Floats<N>, values);
    };
  }

  __device__ auto load(const View<const T>& view) const { return keep(read(loaded(view))); }

  __device__ auto load(const View<const T>& view, float fill) const {
    return keep(
        [&](int group) { return cut_off<N>(read(loaded(view))(group), view ? N : 0, fill); });
  }

  __device__ auto load_prefix(const View<const T>& view, Size end, float fill) const {
    auto groups = generate<Groups>(read(loaded(view)));
    if (end < width()) {
      groups = generate<Groups>([&](int group) {
        return cut_off<N>(groups[group], static_cast<int>(end) - column(group), fill);
      });
    }
    return [=](int group) { return groups[group]; };
  }

  template <class Sequence>
  __device__ static auto keep(const Sequence& sequence) {
    return kept<Groups, N>(sequence);
  }

  template <class Combine, class Sequence>
  __device__ float fold_own(Combine combine, const Sequence& sequence) const {
    const auto folds = generate<Groups>([&](int group) {
      return fold<N>(combine, cut_off<N>(sequence(group), count(group), Combine::kIdentity));
    });
    float result = Combine::kIdentity;
#pragma unroll
    for (int group = 0; group < Groups; group += kPackGroups) {
      const bool is_pair = kPackGroups == 2 && group + 1 < Groups;
      result = combine(result, is_pair ? combine(folds[group], folds[group + 1]) : folds[group]);
    }
    return result;
  }

  template <class Sequence>
  __device__ void store(const View<T>& view, const Sequence& sequence,
                        bool accumulate = false) const {
    T* const row = tiles_.stored[place_in(tiles_.operands.stored, view)] + row_ * width();
    auto groups = generate<Groups>(keep(sequence));
    if (accumulate) {
      groups = generate<Groups>([&](int group) {
        return generate<N>([&](int i) {
          return groups[group][i] +
                 (i < count(group) ? static_cast<float>(row[column(group) + i]) : 0.0F);
        });
      });
    }
    const auto words =
        generate<Groups>([&](int group) { return Words<T, N>::round(groups[group]); });
    if constexpr (kShifts) {
#pragma unroll
      for (int group = 0; group < kWholeGroups; group += 2)
        write_shifted(row, column(group), words[group], words[group + 1]);
    }
#pragma unroll
    for (int group = kShifts ? kWholeGroups : 0; group < Groups; ++group) {
      auto* const to = reinterpret_cast<BitsOf<T>*>(row + column(group));
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (i < count(group)) to[i] = static_cast<BitsOf<T>>(words[group].element(i));
      }
    }
  }

 private:
  __device__ static int column(int group) {
    return group_column<T>(kIsAlone ? 0 : threadIdx.x, group);
  }
  // Anything above N means N, and anything below 0 none.
  __device__ int count(int group) const {
    const bool is_whole = group < (kIsAlone ? Groups - 1 : kWholeGroups);
    return is_whole ? N : width() - column(group);
  }

  __device__ const T* loaded(const View<const T>& view) const {
    return tiles_.loaded[place_in(tiles_.operands.loaded, view)] + read_row_ * width();
  }

  // A group may reach into the next row.
  __device__ static auto read(const T* row) {
    return [=](int group) {
      if constexpr (kShifts) {
        const Pack<T, 2 * N, true> pack(read_shifted(row, column(group - group % 2)));
        return generate<N>([&](int i) { return pack[group % 2 * N + i]; });
      } else {
        return generate<N>([&](int i) -> float { return row[column(group) + i]; });
      }
    };
  }

  const Tiles<T, Operands>& tiles_;
  int row_, read_row_;
};

}  // namespace kassay::cuda
