// Pooling with any window, and the average's backward, as ops of the separable skeleton.
//
// Limit: latency with few taps, then instructions and shared memory.

#include "cuda/conv/pooling.cuh"
#include "cuda/skeleton/separable.cuh"

namespace kassay::cuda {
namespace {

// Halves stay in pairs.
template <class T>
struct Maximum {
  using Cell = Array<std::uint32_t, kPackSize<float>>;
  static constexpr std::uint32_t kNothing = kMinusInfinity<T> * (sizeof(T) == 4 ? 1U : 0x10001U);

  PlaneGroups<T> input, y;

  __device__ static std::uint32_t join(std::uint32_t a, std::uint32_t b) {
    if constexpr (std::is_same_v<T, float>) {
      asm("max.NaN.f32 %0, %0, %1;" : "+r"(a) : "r"(b));
    } else if constexpr (std::is_same_v<T, __half>) {
      asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    } else {
      asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    }
    return a;
  }

  __device__ Cell read(BitsOf<T>* first, const Origin&, int, int) const {
    return __builtin_bit_cast(Cell, input.load_pack(first));
  }

  __device__ void write(const Result& at, const Origin&, const Cell& cell) const {
    using Elements = Words<T, kPackSize<T>>;
    y.store(at.group, y.at(at.line, at.col),
            [elements = __builtin_bit_cast(Elements, cell)](int k) { return elements.element(k); });
  }
};

// The largest key wins. Its upper half is the element as a signed integer, and for NaN the largest
// there is. Its lower half is the position in the block's input: complemented, so that the first of
// equals wins, except for NaN.
template <class T>
struct IndexedMaximum {
  using Key = std::conditional_t<sizeof(T) == 4, std::int64_t, std::int32_t>;
  using Cell = Array<Key, kPackSize<T>>;
  static constexpr int kHalf = 8 * sizeof(T);
  static constexpr std::uint32_t kSign = 1U << 31;
  static constexpr std::uint32_t kPositions = UINT32_MAX >> (32 - kHalf);
  static constexpr Key kNothing = std::numeric_limits<Key>::min();
  // In the upper bits of a word, as every element is below.
  static constexpr std::int32_t kNan = INT32_MAX >> (32 - kHalf) << (32 - kHalf);
  static constexpr std::int32_t kLargest =
      (std::uint32_t{kMinusInfinity<T>} << (32 - kHalf)) - kSign;

  PlaneGroups<T> input, y;
  PlaneGroups<std::uint32_t, kPackSize<T>> indices;
  std::uint32_t width;

  __device__ static Key join(Key a, Key b) { return max(a, b); }

  __device__ static Key key_of(std::int32_t element, std::uint32_t position) {
    return Key{element} << (2 * kHalf - 32) | static_cast<Key>(position);
  }

  __device__ Cell read(BitsOf<T>* first, const Origin& origin, int row, int col) const {
    const std::uint32_t position = (row - origin.row) << origin.col_bits | (col - origin.col);
    const Key of_nan = key_of(kNan, position);
    return generate<kPackSize<T>>([&, elements = input.load(first)](int k) {
      const std::uint32_t bits = elements[k] << (32 - kHalf);
      const std::int32_t size = bits & ~kSign;
      return size > kLargest ? of_nan : key_of(bits >= kSign ? -size : size, position ^ kPositions);
    });
  }

  __device__ void write(const Result& at, const Origin& origin, const Cell& cell) const {
    const auto element = [&](int k) { return static_cast<std::int32_t>(cell[k] >> kHalf); };
    y.store(at.group, y.at(at.line, at.col), [&](int k) {
      return element(k) < 0 ? (kSign >> (32 - kHalf)) - element(k) : element(k);
    });
    const std::uint32_t corner = origin.row * width + origin.col;
    const std::uint32_t skipped = width - (1U << origin.col_bits);
    indices.store(at.group, indices.at(at.line, at.col), [&](int k) {
      const auto low = static_cast<std::uint32_t>(cell[k]);
      const std::uint32_t position = (cell[k] >= key_of(kNan, 0) ? low : ~low) & kPositions;
      return corner + position + (position >> origin.col_bits) * skipped;
    });
  }
};

// The forward divides each sum, and the backward each term.
template <class T, bool Backward>
struct Average {
  using Cell = Floats<kPackSize<T>>;
  static constexpr float kNothing = 0;

  PlaneGroups<T> input, output;
  Windows w;
  Averaging averaging;
  bool accumulate;

  __device__ static float join(float a, float b) { return a + b; }

  __device__ Cell shared_out(const Cell& cell, int row, int col) const {
    const float share = averaging.share(w, row, col);
    return generate<kPackSize<T>>([&](int k) { return cell[k] * share; });
  }

  __device__ Cell read(BitsOf<T>* first, const Origin&, int row, int col) const {
    const Cell cell = input.load_values(first);
    return Backward ? shared_out(cell, row, col) : cell;
  }

  __device__ void write(const Result& at, const Origin&, const Cell& cell) const {
    output.store_values(at.group, output.at(at.line, at.col),
                        Backward ? cell : shared_out(cell, at.row, at.col), Backward && accumulate);
  }
};

}  // namespace

bool try_separable_maximum(const Call& call, const Windows& w, const Tensor& x, const Tensor& y,
                           const Tensor& indices) {
  bool ran = false;
  with_storage(call, [&]<class T>() {
    const PlaneGroups<T> images(x, w.planes, w.down.size);
    const PlaneGroups<T> pooled(y, w.planes, w.down.out);
    if (indices.present) {
      const IndexedMaximum<T> op{
          images, pooled, {indices, w.planes, w.down.out}, static_cast<unsigned>(w.across.size)};
      ran = try_separable<TapsOfWindows>(call, w, op, op.kHalf);
    } else {
      ran = try_separable<TapsOfWindows>(call, w, Maximum<T>{images, pooled});
    }
  });
  return ran;
}

bool try_separable_average(const Call& call, const Windows& w, const Tensor& x, const Tensor& y,
                           Averaging averaging) {
  bool ran = false;
  with_storage(call, [&]<class T>() {
    ran = try_separable<TapsOfWindows>(
        call, w,
        Average<T, false>{{x, w.planes, w.down.size}, {y, w.planes, w.down.out}, w, averaging});
  });
  return ran;
}

bool try_separable_average_backward(const Call& call, const Windows& w, const Tensor& dy,
                                    const Tensor& dx, Averaging averaging, bool accumulate) {
  bool ran = false;
  with_storage(call, [&]<class T>() {
    ran = try_separable<WindowsOverPositions>(
        call, w,
        Average<T, true>{
            {dy, w.planes, w.down.out}, {dx, w.planes, w.down.size}, w, averaging, accumulate});
  });
  return ran;
}

}  // namespace kassay::cuda
