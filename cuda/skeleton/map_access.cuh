// How a thread of the map reaches its N elements of each operand.
#pragma once

#include "cuda/common/pack.cuh"

namespace kassay::cuda::map_detail {

inline constexpr int kThreads = 128;

// Each element's result is the same whichever thread has it, so the layout is free to choose.
enum class Access {
  // Every pack of every operand is one vector.
  aligned,
  // For one output: each row is cut where the output's address is aligned, so only its two ends are
  // ragged. A warp takes vectors of each input that allows it, and gathers the others by element.
  cut,
  // For several outputs, which no one cut suits: a thread's elements lie a warp apart, so each
  // access of the warp is one run of elements.
  striped
};

template <Access How>
inline constexpr int kSpacing = How == Access::striped ? kWarp : 1;

// A thread's share: `count` elements of a row, from `col` on.
struct Place {
  Size row, col;
  int count;
};

// How many elements lie between the last address that is aligned to a pack and this one.
template <int N, class T>
__host__ __device__ int skew_of(const T* pointer) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(pointer) / sizeof(T) % N);
}

template <int N, class T>
bool rows_are_aligned(const T* data, Size stride, Size rows) {
  return data == nullptr || (skew_of<N>(data) == 0 && (rows == 1 || stride % N == 0));
}

__device__ inline Floats<1> as_results(float result) { return {{result}}; }
template <int K>
__device__ Floats<K> as_results(const Floats<K>& results) {
  return results;
}

// An input. With `MaySplat`, one element may serve a whole row.
template <class T, bool MaySplat>
struct Source {
  static constexpr int kElementBytes = sizeof(T);

  const T* data;  // null when absent
  Size stride;
  float absent = 0.0F;
  bool splat = false;

  [[nodiscard]] bool joins_rows(Size cols) const {
    return data == nullptr || stride == (splat ? 0 : cols);
  }
  template <int N>
  [[nodiscard]] bool is_aligned(Size rows) const {
    return splat || rows_are_aligned<N>(data, stride, rows);
  }

  // The constructor issues what needs no waiting, so that a thread has all of that in flight before
  // it calls the first settle(). With a cut, the whole warp does both together.
  template <int N, Access How>
  class Load {
   public:
    __device__ Load(const Source& source, const Place& place)
        : splat_(MaySplat && source.splat && place.count > 0),
          from_(source.data + place.row * source.stride + (splat_ ? 0 : place.col)),
          count_(place.count),
          elements_(repeated(static_cast<T>(source.absent))) {
      const bool streams = source.data != nullptr && !(MaySplat && source.splat);
      if constexpr (How == Access::striped) {
        if (streams) gather();
      } else {
        // A lane that gathered on its own would make its warp wait for memory twice.
        if constexpr (How == Access::cut)
          gathers_ = streams && __any_sync(kAllLanes, count_ < N || skew_of<N>(from_) != 0);
        if (streams && !gathers_) elements_ = Elements::template load<Reuse::possible>(from_);
      }
    }

    __device__ void settle() {
      if (gathers_) gather();
      if (splat_) elements_ = repeated(*from_);
    }

    __device__ float operator[](int index) const {
      if constexpr (How == Access::striped) {
        return elements_[index];
      } else {
        return Pack<T, N, true>(elements_)[index];
      }
    }

   private:
    using Elements = std::conditional_t<How == Access::striped, Array<T, N>, Words<T, N>>;

    __device__ static Elements repeated(T element) {
      if constexpr (How == Access::striped) {
        return generate<N>([=](int) { return element; });
      } else {
        return __builtin_bit_cast(Elements, generate<N>([=](int) { return bits_of(element); }));
      }
    }

    // Packing integers keeps the bits of a NaN, as a vector access does.
    using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint16_t>;
    __device__ static Bits bits_of(T element) { return __builtin_bit_cast(Bits, element); }

    __device__ void gather() {
      if constexpr (How == Access::striped) {
#pragma unroll
        for (int i = 0; i < N; ++i) {
          if (i < count_) elements_[i] = from_[i * kWarp];
        }
      } else {
        const auto* bits = reinterpret_cast<const Bits*>(from_);
        elements_ = __builtin_bit_cast(
            Elements, generate<N>([&](int i) { return i < count_ ? bits[i] : Bits{0}; }));
      }
    }

    bool splat_;
    bool gathers_ = false;
    const T* from_;
    int count_;
    Elements elements_;
  };
};

// An input that takes no memory. maker(row, col) gives the Maker::Pack that starts there, which can
// be indexed. Rows may be joined if Maker::kFlat says that only row·cols + col matters.
template <class Maker>
struct Computed {
  static constexpr int kElementBytes = 0;

  Maker maker;

  [[nodiscard]] bool joins_rows(Size /*cols*/) const { return Maker::kFlat; }
  template <int N>
  [[nodiscard]] bool is_aligned(Size /*rows*/) const {
    return true;
  }

  template <int N, Access How>
  class Load {
   public:
    __device__ Load(const Computed& source, const Place& place)
        : pack_(source.maker(place.row, place.col)) {}
    __device__ void settle() {}
    __device__ auto operator[](int index) const { return pack_[index * kSpacing<How>]; }

   private:
    typename Maker::Pack pack_;
  };
};

// The outputs, of these element types.
template <class... Ts>
struct Sinks {
  static constexpr int kCount = sizeof...(Ts);

  Array<View<std::byte>, kCount> views;  // strides count elements

  // Of a row's start, in the only output.
  template <int N>
  __device__ int skew(Size row) const {
    return skew_of<N>(at<Ts...>(0, row, 0));
  }

  // results[i][k] is element i of output k.
  template <int N, Access How>
  __device__ void store(const Place& place, const Array<Floats<kCount>, N>& results) const {
    int k = 0;
    (store<Ts, N, How>(k++, place, results), ...);
  }

 private:
  template <class T>
  __device__ T* at(int k, Size row, Size col) const {
    return reinterpret_cast<T*>(views[k].data) + row * views[k].stride + col;
  }

  template <class T, int N, Access How>
  __device__ void store(int k, const Place& place, const Array<Floats<kCount>, N>& results) const {
    if (kCount > 1 && !views[k]) return;
    T* to = at<T>(k, place.row, place.col);
    if (How == Access::aligned || (How == Access::cut && place.count == N)) {
      Words<T, N>::round(generate<N>([&](int i) { return results[i][k]; })).store(to);
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (i < place.count) to[i * kSpacing<How>] = static_cast<T>(results[i][k]);
      }
    }
  }
};

}  // namespace kassay::cuda::map_detail
