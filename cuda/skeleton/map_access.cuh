// How a thread of the map reaches its pack of each operand.
//
// Off alignment, each row is cut where the first output's address is aligned, so that only its two
// ends are ragged. An input that is aligned there too takes one vector access, and any other takes
// the two vectors that its pack straddles. At the ends of a row, those would reach outside it, so
// the thread loads element by element.
#pragma once

#include "cuda/common/pack.cuh"

namespace kassay::cuda::map_detail {

// A thread's pack: `count` elements of a row, from `col` on.
struct Place {
  Size row, col;
  int count;
  bool inner;  // the row goes on for a whole pack on both sides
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

// An input. With `MaySplat`, one element may serve a whole row.
template <class T, bool MaySplat>
struct Source {
  static constexpr int kElementBytes = sizeof(T);

  const T* data;  // null when absent
  Size stride;
  float absent = 0.0F;
  bool splat = false;
  bool overwritten = false;  // by an output, so a thread may read its own elements only

  [[nodiscard]] bool joins_rows(Size cols) const {
    return data == nullptr || stride == (splat ? 0 : cols);
  }
  template <int N>
  [[nodiscard]] bool is_aligned(Size rows) const {
    return splat || rows_are_aligned<N>(data, stride, rows);
  }
  void note_output(const void* output) { overwritten |= output == data; }

  // Loading takes either fetch() and then settle(), or gather(). Only fetch() waits for nothing, so
  // a thread has all its inputs in flight together.
  template <int N, bool Aligned>
  class Load {
   public:
    __device__ Load(const Source& source, const Place& place)
        : source_(source),
          place_(place),
          splat_(MaySplat && source.splat),
          streams_(source.data != nullptr && !splat_),
          from_(source.data + place.row * source.stride + (splat_ ? 0 : place.col)),
          skew_(Aligned || !streams_ ? 0 : skew_of<N>(from_)) {}

    __device__ bool can_fetch() const {
      return skew_ == 0 || (place_.inner && !source_.overwritten);
    }
    __device__ void fetch() {
      low_ = filled(source_.absent);
      if (streams_) low_ = Vector::template load<Reuse::possible>(from_ - skew_);
      if (skew_ != 0) high_ = Vector::template load<Reuse::possible>(from_ - skew_ + N);
      if (splat_) element_ = *from_;
    }
    __device__ void settle() {
      if (skew_ != 0) low_ = detail::straddle(low_, high_, N - skew_);
      if (splat_) low_ = filled(element_);
    }
    __device__ void gather() {
      const int count = streams_ ? place_.count : 0;
      const auto absent = static_cast<T>(source_.absent);
      low_ = __builtin_bit_cast(
          Vector, generate<N>([&](int i) { return raw(i < count ? from_[i] : absent); }));
      if (splat_ && place_.count > 0) low_ = filled(*from_);
    }

    __device__ float operator[](int index) const { return Pack<T, N, true>(low_)[index]; }

   private:
    using Vector = Words<T, N>;

    // As an integer, so that packing keeps the bits of a NaN as a vector access does.
    __device__ static auto raw(T element) {
      if constexpr (std::is_same_v<T, float>) {
        return __float_as_uint(element);
      } else if constexpr (std::is_same_v<T, __half>) {
        return __half_as_ushort(element);
      } else {
        return __bfloat16_as_ushort(element);
      }
    }
    __device__ static Vector filled(float value) {
      return Vector::round(generate<N>([=](int) { return value; }));
    }

    Source source_;
    Place place_;
    bool splat_, streams_;
    const T* from_;
    int skew_;
    Vector low_, high_{};
    T element_{};
  };
};

// An input that takes no memory. maker(row, col) gives the Maker::Pack that starts there, which
// can be indexed. Rows may be joined if Maker::kFlat says that only row·cols + col matters.
template <class Maker>
struct Computed {
  static constexpr int kElementBytes = 0;

  Maker maker;

  [[nodiscard]] bool joins_rows(Size /*cols*/) const { return Maker::kFlat; }
  template <int N>
  [[nodiscard]] bool is_aligned(Size /*rows*/) const {
    return true;
  }
  void note_output(const void* /*output*/) {}

  template <int N, bool Aligned>
  struct Load : Maker::Pack {
    __device__ Load(const Computed& source, const Place& place)
        : Maker::Pack(source.maker(place.row, place.col)) {}

    __device__ bool can_fetch() const { return true; }
    __device__ void fetch() {}
    __device__ void settle() {}
    __device__ void gather() {}
  };
};

// The outputs, of these element types.
template <class First, class... Others>
struct Sinks {
  static constexpr int kCount = 1 + sizeof...(Others);

  Array<View<std::byte>, kCount> views;  // strides count elements

  template <int N>
  __device__ int skew(Size row) const {
    return skew_of<N>(at<First>(0, row, 0));
  }

  // results[i][k] is element i of output k. Off alignment, the whole warp calls it together.
  template <int N, bool Aligned>
  __device__ void store(const Place& place, const Array<Floats<kCount>, N>& results) const {
    const auto values_of = [&](int k) { return generate<N>([&](int i) { return results[i][k]; }); };
    if (kCount == 1 || views[0]) {
      First* to = at<First>(0, place.row, place.col);
      if (Aligned || place.count == N) {
        Words<First, N>::round(values_of(0)).store(to);
      } else {
#pragma unroll
        for (int i = 0; i < N - 1; ++i) {
          if (i < place.count) to[i] = static_cast<First>(results[i][0]);
        }
      }
    }
    [[maybe_unused]] int k = 0;
    ((views[++k] ? store_pack<Aligned, N>(at<Others>(k, place.row, place.col), values_of(k),
                                          place.count, place.col >= N)
                 : void()),
     ...);
  }

 private:
  template <class T>
  __device__ T* at(int k, Size row, Size col) const {
    return reinterpret_cast<T*>(views[k].data) + row * views[k].stride + col;
  }
};

}  // namespace kassay::cuda::map_detail
