// The two products that attention is made of, for a warp that owns slabs of 16 rows.
//
// Halves go to the tensor cores as they are. An f32 is split into two TF32 numbers, and three of
// their four products are summed, which leaves each term within 8 units of 2^-24.
#pragma once

#include "cuda/common/panel.cuh"

namespace kassay::cuda {

template <class T>
struct Factor {
  Fragment whole;

  __device__ void multiply_into(Sums& sums, const Factor& right, int which) const {
    multiply_add<T>(sums, whole, right.whole, which);
  }
};

template <>
struct Factor<float> {
  Fragment high, low;

  __device__ Factor(const Fragment& whole) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      high[i] = (whole[i] + 0x1000U) & ~0x1fffU;
      low[i] = __float_as_uint(__uint_as_float(whole[i]) - __uint_as_float(high[i]));
    }
  }
  __device__ void multiply_into(Sums& sums, const Factor& right, int which) const {
    multiply_add<float>(sums, low, right.high, which);
    multiply_add<float>(sums, high, right.low, which);
    multiply_add<float>(sums, high, right.high, which);
  }
};

// A warp's own rows as left operands. They stay in registers where that takes few.
template <class T, int Width, int Slabs, bool Held, int Unrolled = 4>
class OwnRows {
 public:
  using Matrix = SharedMatrix<T, Width>;

  __device__ explicit OwnRows(Matrix rows) : rows_(rows) {
    if constexpr (Held) {
      held_ = generate<Slabs>([&](int slab) {
        return generate<kSteps>(
            [&](int step) { return rows.left(16 * slab, step * Matrix::kDepth); });
      });
    }
  }

  // The dot products with the first Count rows of `others`.
  template <int Count, class Others>
  __device__ Panel<Slabs, Count> dot(Others others) const {
    Panel<Slabs, Count> sums{};
#pragma unroll kUnrolled
    for (int step = 0; step < kSteps; ++step) {
      const int col = step * Matrix::kDepth;
      const auto own = generate<Slabs>([&](int slab) {
        return Factor<T>{Held ? held_[slab][step] : rows_.left(16 * slab, col)};
      });
#pragma unroll
      for (int pair = 0; pair < Count / 16; ++pair) {
        const Factor<T> right{others.right_of_transpose(16 * pair, col)};
#pragma unroll
        for (int slab = 0; slab < Slabs; ++slab) {
          own[slab].multiply_into(sums[slab][2 * pair], right, 0);
          own[slab].multiply_into(sums[slab][2 * pair + 1], right, 1);
        }
      }
    }
    return sums;
  }

 private:
  static constexpr int kSteps = Width / Matrix::kDepth;
  static constexpr int kUnrolled = Held ? kSteps : Unrolled;

  Matrix rows_;
  Array<Array<Fragment, kSteps>, Slabs> held_;
};

// sums += weights · rows, the weights being rounded to a half type on the way.
template <template <class, int> class Matrix, class Half, int Width, int Slabs, int Blocks,
          int Terms>
__device__ void add_weighted(Array<Array<Sums, Blocks>, Slabs>& sums,
                             const Array<Array<Sums, Terms>, Slabs>& weights,
                             Matrix<Half, Width> rows) {
#pragma unroll
  for (int step = 0; step < Terms / 2; ++step) {
    const auto left = generate<Slabs>([&](int slab) {
      return as_left<Half>(weights[slab][2 * step], weights[slab][2 * step + 1]);
    });
#pragma unroll
    for (int pair = 0; pair < Blocks / 2; ++pair) {
      const Fragment right = rows.right(16 * step, 16 * pair);
#pragma unroll
      for (int slab = 0; slab < Slabs; ++slab) {
        multiply_add<Half>(sums[slab][2 * pair], left[slab], right, 0);
        multiply_add<Half>(sums[slab][2 * pair + 1], left[slab], right, 1);
      }
    }
  }
}

// A TF32 operand wants terms t and t + 4 of each 8 in a lane, which has weights 2t and 2t + 1; so
// the rows are taken in that order too. Tensor cores round towards zero, which would bias a long
// sum, so each tile is summed on its own and then added.
template <int Width, int Slabs, int Blocks, int Terms>
__device__ void add_weighted(Array<Array<Sums, Blocks>, Slabs>& sums,
                             const Array<Array<Sums, Terms>, Slabs>& weights,
                             SharedMatrix<float, Width> rows) {
  const auto bits = [](float a, float b, float c, float d) {
    return Factor<float>(
        {{__float_as_uint(a), __float_as_uint(b), __float_as_uint(c), __float_as_uint(d)}});
  };
  const auto left = generate<Slabs>([&](int slab) {
    return generate<Terms>([&](int step) {
      const Sums& w = weights[slab][step];
      return bits(w[0], w[2], w[1], w[3]);
    });
  });
  const SharedMatrix<float, Width> own{rows.at(2 * lane_place(), lane_group())};
#pragma unroll
  for (int pair = 0; pair < Blocks / 2; ++pair) {
    Panel<Slabs, 16> tile{};
#pragma unroll
    for (int step = 0; step < Terms; ++step) {
      const auto at = [&](int row, int col) { return *own.at(8 * step + row, 16 * pair + col); };
      const Factor<float> right = bits(at(0, 0), at(1, 0), at(0, 8), at(1, 8));
#pragma unroll
      for (int slab = 0; slab < Slabs; ++slab) {
        left[slab][step].multiply_into(tile[slab][0], right, 0);
        left[slab][step].multiply_into(tile[slab][1], right, 1);
      }
    }
    for_each_sum<Slabs, 16>([&](int slab, int, int block, int index) {
      sums[slab][2 * pair + block][index] += tile[slab][block][index];
    });
  }
}

// Where a warp's panel goes: `rows` by `cols` elements from `first` on.
template <class T>
struct Destination {
  T* first;
  Size stride;
  int rows, cols;
  bool aligned;  // rows are whole packs
  bool accumulate;
};

template <class T>
__device__ __noinline__ void store_singly(T* to, int count, bool accumulate, float a, float b) {
  to[0] = static_cast<T>(accumulate ? static_cast<float>(to[0]) + a : a);
  if (count > 1) to[1] = static_cast<T>(accumulate ? static_cast<float>(to[1]) + b : b);
}

// Each row is multiplied by factor(slab, half) first.
template <class T, int Slabs, int Blocks, class RowFactor>
__device__ void store_panel(const Destination<T>& to, const Array<Array<Sums, Blocks>, Slabs>& sums,
                            RowFactor factor) {
  for_each_row<Slabs>([&](int slab, int half) {
    if (row_in_panel(slab, half) >= to.rows) return;
    T* row = to.first + row_in_panel(slab, half) * to.stride + 2 * lane_place();
    const int cols = to.cols - 2 * lane_place();
    const float by = factor(slab, half);
#pragma unroll
    for (int block = 0; block < Blocks; ++block) {
      if (8 * block >= cols) break;
      const Floats<2> pair{
          {sums[slab][block][2 * half] * by, sums[slab][block][2 * half + 1] * by}};
      if (to.aligned && !to.accumulate) {
        *reinterpret_cast<Words<T, 2>*>(row + 8 * block) = Words<T, 2>::round(pair);
      } else {
        store_singly(row + 8 * block, cols - 8 * block, to.accumulate, pair[0], pair[1]);
      }
    }
  });
}

}  // namespace kassay::cuda
