// One chunk of the delta rule on tensor cores. chunked.cu explains the scheme.
#pragma once

#include "cuda/common/feed.cuh"
#include "cuda/delta/problem.cuh"

namespace kassay::cuda {

inline constexpr int kChunk = 16;
inline constexpr int kWarpColumns = 16;
inline constexpr int kLineElements = 64;
// A decay of e^-128 is already 0 in f32, and a sum of stronger ones would only lose digits.
inline constexpr float kStrongestDecay = -128;

// Keys are padded to Width with zeros.
template <int Width, int Warps>
struct Tiling {
  static constexpr int kWidth = Width;
  static constexpr int kWarps = Warps;
  static constexpr int kColumns = Warps * kWarpColumns;
};

// Calls body.operator()<T, Tiling>().
template <class Body>
void with_tiling(const Call& call, int key_size, Body body) {
  const auto with_width = [&]<class T>() {
    if (key_size <= 16) return body.template operator()<T, Tiling<16, 1>>();
    if (key_size <= 64) return body.template operator()<T, Tiling<64, 4>>();
    if (key_size <= 128) return body.template operator()<T, Tiling<128, 4>>();
    body.template operator()<T, Tiling<256, 4>>();
  };
  if (call.storage() == Type::f16) return with_width.template operator()<__half>();
  with_width.template operator()<__nv_bfloat16>();
}

// 16 × 16. Element [block][2h + i] is row g + 8h, column 8 · block + 2t + i.
using Square = Array<Sums, 2>;

template <class Visit>
__device__ void for_each_entry(Visit visit) {
#pragma unroll
  for (int entry = 0; entry < 8; ++entry) {
    const int block = entry / 4;
    const int index = entry % 4;
    visit(block, index, lane_group() + index / 2 * 8, 8 * block + 2 * lane_place() + index % 2);
  }
}

template <class T>
__device__ void add_product(Square& sums, const Fragment& left, const Fragment& right) {
  multiply_add<T>(sums[0], left, right, 0);
  multiply_add<T>(sums[1], left, right, 1);
}

__device__ inline Fragment as_transposed_right(const Fragment& left) {
  return {{left[0], left[2], left[1], left[3]}};
}

// With each of its blocks transposed, a left operand is the same matrix as a right one.
__device__ inline Fragment as_right(const Fragment& left) {
  return generate<4>([&](int i) {
    std::uint32_t pair;
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(pair) : "r"(left[i]));
    return pair;
  });
}

__device__ inline float exponential(float x) { return power_of_two(x * float{kLog2E}); }

template <class T>
__device__ Floats<8> widened(const Fragment& fragment) {
  const Pack<T, 8, true> pack(Words<T, 8>{{fragment[0], fragment[1], fragment[2], fragment[3]}});
  return generate<8>([&](int i) { return pack[i]; });
}

struct alignas(16) StepFactors {
  float beta;
  float recall;  // β d
  float read;    // d, times the query's normaliser
  float tail;    // d[15, t]
};

template <class T, int Cols>
struct alignas(16) ChunkRows {
  T elements[kChunk * SharedMatrix<T, Cols>::kPitch];

  __device__ SharedMatrix<T, Cols> matrix() { return {elements}; }
};

template <class T, class Shape>
struct Chunk {
  ChunkRows<T, Shape::kWidth> q, k;
  ChunkRows<T, Shape::kColumns> v;
  ChunkRows<T, kChunk> inverse;  // transposed
  uint4 p[kWarp];                // Pᵀ as each lane's right operand
  alignas(16) float lower[kChunk][kChunk + 4];
  StepFactors factors[kChunk];
  float decay;
};

// The normalisers of rows g and g + 8, from the products of 16 rows with each other.
__device__ inline Floats<2> normalisers_from(const Square& products, const DeltaShape& shape) {
  // The diagonal is with the lane of each group whose columns include g.
  const int g = lane_group();
  return generate<2>([&](int half) {
    const float own = g % 2 == 0 ? products[half][2 * half] : products[half][2 * half + 1];
    return shape.normaliser(__shfl_sync(kAllLanes, own, 4 * g + g / 2));
  });
}

template <class T, int Width>
__device__ Floats<2> normalisers(SharedMatrix<T, Width> rows, const DeltaShape& shape) {
  if (!shape.l2norm) return {{1, 1}};
  Square products{};
#pragma unroll
  for (int col = 0; col < Width; col += 16) {
    const Fragment f = rows.left(0, col);
    add_product<T>(products, f, as_transposed_right(f));
  }
  return normalisers_from(products, shape);
}

// Column s of the inverse of I + L, by forward substitution. Each element is rounded before later
// ones use it, so that they make up for its error. Otherwise, where steps are alike, all the rows
// would err alike, and an output would have the sum of those errors.
template <class T, class Negated>
__device__ Floats<kChunk> column_of_inverse(int s, Negated negated_lower) {
  Floats<kChunk> column;
#pragma unroll
  for (int t = 0; t < kChunk; ++t) {
    float sum = t == s ? 1.0F : 0.0F;
#pragma unroll
    for (int r = 0; r < t; ++r) sum = fmaf(negated_lower(t, r), column[r], sum);
    // As a pair, which is the quicker conversion, and in bf16 already the f32.
    const std::uint32_t pair = rounded_pair<T>(0, sum);
    column[t] = std::is_same_v<T, __half> ? widened<T>({{pair}})[1] : __uint_as_float(pair);
  }
  return column;
}

// Lane s solves for column s.
template <class T, class Shape>
__device__ void invert(Chunk<T, Shape>& chunk) {
  const int s = lane_index();
  if (s >= kChunk) return;
  const auto column = column_of_inverse<T>(s, [&](int t, int r) { return -chunk.lower[t][r]; });
#pragma unroll
  for (int t = 0; t < kChunk; t += 8)
    *reinterpret_cast<Words<T, 8>*>(chunk.inverse.matrix().at(s, t)) =
        Words<T, 8>::round(&column[t]);
}

// By one warp. Steps past the sequence's end have zeros for everything, and so change nothing.
template <class T, class Shape>
__device__ void prepare_chunk(Chunk<T, Shape>& chunk, const DeltaOperands<T>& x,
                              const DeltaShape& shape, const Track& track, Size token,
                              int direction, bool aligned) {
  const int steps = static_cast<int>(min(track.end - token, Size{kChunk}));
  const auto q = chunk.q.matrix();
  const auto k = chunk.k.matrix();
  // The same rows of the warp's next chunk are asked of L2 now, two lanes to a row.
  const int t = lane_index() % kChunk;
  const Size later = token + direction * Shape::kWarps * kChunk + t;
  const bool has_later = later >= track.first && later < track.end;
  const auto fetch_head = [&]<int Cols>(SharedMatrix<T, Cols> to, View<const T> from, Size heads,
                                        Size head, int col, int size) {
    Feed<T, kChunk, Cols, kWarp>(from.at(token * heads + head, col), heads * from.stride, steps,
                                 size - col, lane_index())
        .fetch(to, aligned);
#pragma unroll
    for (int pair = 0; pair < Cols; pair += 2 * kLineElements) {
      const int line = pair + lane_index() / kChunk * kLineElements;
      if (has_later && line < min(Cols, size - col))
        prefetch(from.at(later * heads + head, col + line));
    }
  };
  fetch_head(k, x.k, shape.heads, track.head, 0, shape.key_size);
  fetch_head(q, x.q, shape.heads, track.head, 0, shape.key_size);
  fetch_head(chunk.v.matrix(), x.v, shape.value_heads, track.value_head,
             track.part * Shape::kColumns, shape.value_size);

  if (has_later) {
    prefetch(x.beta.at(later, track.value_head));
    x.g.visit(later, track.value_head, [](const void* element) { prefetch(element); });
  }

  // Lanes t and t + 16 have step t's.
  const float beta = t < steps ? static_cast<float>(*x.beta.at(token + t, track.value_head)) : 0;
  float log_decay = t < steps ? x.g(token + t, track.value_head) : 0;
  log_decay = log_decay < kStrongestDecay ? kStrongestDecay : log_decay;
#pragma unroll
  for (int distance = 1; distance < kChunk; distance *= 2) {
    const float earlier = __shfl_up_sync(kAllLanes, log_decay, distance, kChunk);
    if (t >= distance) log_decay += earlier;
  }
  const auto of_step = [](float value, int step) { return __shfl_sync(kAllLanes, value, step); };
  finish_copies();
  __syncwarp();

  const Floats<2> query_by = normalisers(q, shape);
  const Floats<2> key_by = normalisers(k, shape);
  Square kk{};
  Square qk{};
#pragma unroll
  for (int col = 0; col < Shape::kWidth; col += 16) {
    Fragment f = k.left(0, col);
    if (shape.l2norm) {
      // Other lanes named the rows that this one overwrites, and count as their readers.
      __syncwarp();
      const Floats<8> wide = widened<T>(f);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        f[i] = rounded_pair<T>(wide[2 * i] * key_by[i % 2], wide[2 * i + 1] * key_by[i % 2]);
        T* pair = k.at(lane_group() + i % 2 * 8, col + i / 2 * 8 + 2 * lane_place());
        *reinterpret_cast<std::uint32_t*>(pair) = f[i];
      }
    }
    const Fragment transposed = as_transposed_right(f);
    add_product<T>(kk, f, transposed);
    add_product<T>(qk, q.left(0, col), transposed);
  }

  for_each_entry([&](int block, int index, int row, int col) {
    const float gap = of_step(log_decay, row) - of_step(log_decay, col);
    const float between = col <= row ? exponential(gap) : 0;
    chunk.lower[row][col] = of_step(beta, row) * between * kk[block][index];
    qk[block][index] *= between * query_by[index / 2];
  });
  chunk.p[lane_index()] = __builtin_bit_cast(uint4, as_transposed_right(as_left<T>(qk[0], qk[1])));
  const float decay = exponential(log_decay);
  const float upper_by = of_step(query_by[0], 4 * (t % 8));
  const float lower_by = of_step(query_by[1], 4 * (t % 8));
  const float tail = exponential(of_step(log_decay, kChunk - 1) - log_decay);
  if (lane_index() < kChunk)
    chunk.factors[t] = {beta, beta * decay, decay * (t < 8 ? upper_by : lower_by), tail};
  if (lane_index() == kChunk - 1) chunk.decay = decay;
  __syncwarp();
  invert(chunk);
}

// Rows are the warp's columns of the state, and columns are its rows.
template <int Width>
using TransposedState = Array<Square, Width / 16>;

// Those of the steps that a lane has of a Square: element [block][index] has [2 · block + index %
// 2].
template <class T, class Shape>
__device__ Array<StepFactors, 4> own_factors(const Chunk<T, Shape>& chunk) {
  return generate<4>([&](int i) { return chunk.factors[i / 2 * 8 + 2 * lane_place() + i % 2]; });
}

// Returns the chunk's outputs, not yet scaled, or else its changes. Either is transposed.
template <bool GivesOutputs, class T, class Shape>
__device__ Square advance(TransposedState<Shape::kWidth>& state, Chunk<T, Shape>& chunk, int warp) {
  constexpr int kSquares = Shape::kWidth / 16;
  Square recalled{};
  Square out{};
#pragma unroll
  for (int i = 0; i < kSquares; ++i) {
    const Fragment rounded = as_left<T>(state[i][0], state[i][1]);
    add_product<T>(recalled, rounded, chunk.k.matrix().right_of_transpose(0, 16 * i));
    if constexpr (GivesOutputs)
      add_product<T>(out, rounded, chunk.q.matrix().right_of_transpose(0, 16 * i));
  }
  const auto factors = own_factors(chunk);
  const Floats<8> values = widened<T>(chunk.v.matrix().left_of_transpose(0, kWarpColumns * warp));
  Square error;
  for_each_entry([&](int block, int index, int, int) {
    const StepFactors& step = factors[2 * block + index % 2];
    error[block][index] =
        fmaf(-step.recall, recalled[block][index], step.beta * values[4 * block + index]);
    out[block][index] *= step.read;
  });
  Square change{};
  add_product<T>(change, as_left<T>(error[0], error[1]), chunk.inverse.matrix().right(0, 0));
  if constexpr (GivesOutputs) {
    add_product<T>(out, as_left<T>(change[0], change[1]),
                   __builtin_bit_cast(Fragment, uint4{chunk.p[lane_index()]}));
  } else {
    out = change;
  }

  for_each_entry([&](int block, int index, int, int) {
    change[block][index] *= factors[2 * block + index % 2].tail;
  });
  const Fragment lasting = as_left<T>(change[0], change[1]);
  const float decay = chunk.decay;
#pragma unroll
  for (int i = 0; i < kSquares; ++i) {
    for_each_entry([&](int block, int index, int, int) { state[i][block][index] *= decay; });
    add_product<T>(state[i], lasting, chunk.k.matrix().right(0, 16 * i));
  }
  return out;
}

// `first` is the warp's first column at the chunk's first step.
template <class T>
__device__ void store_outputs(T* first, Size stride, int steps, int cols, bool aligned, Square out,
                              float scale) {
  for_each_entry([&](int block, int index, int, int) { out[block][index] *= scale; });
  const Fragment pairs = as_right(as_left<T>(out[0], out[1]));
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const std::uint32_t pair = pairs[i];
    const int step = lane_group() + i / 2 * 8;
    const int col = i % 2 * 8 + 2 * lane_place();
    auto* to = reinterpret_cast<std::uint16_t*>(first + step * stride + col);
    if (step >= steps || col >= cols) continue;
    if (aligned) {
      *reinterpret_cast<std::uint32_t*>(to) = pair;
    } else {
      to[0] = static_cast<std::uint16_t>(pair);
      if (col + 1 < cols) to[1] = static_cast<std::uint16_t>(pair >> 16);
    }
  }
}

// Calls move(element in memory, element in registers) for those that the lane holds. Taking fewer
// squares at once, and rotating the registers, saves much code and costs a wait for each turn.
template <int MostAtOnce, int Squares, class Move>
__device__ void move_state(const AnyView& memory, Array<Square, Squares>& state,
                           const DeltaShape& shape, const Track& track, int first_column,
                           Move move) {
  constexpr int kAtOnce = Squares < MostAtOnce ? Squares : MostAtOnce;
  if (!memory) return;
#pragma unroll 1
  for (int key = 0; key < 16 * Squares; key += 16 * kAtOnce) {
    memory.visit(track.state_row + key, first_column, [&](auto* first) {
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        for_each_entry([&](int block, int index, int col, int row) {
          if (16 * i + row < shape.key_size - key && first_column + col < shape.value_size)
            move(first[(16 * i + row) * memory.stride + col], state[i][block][index]);
        });
      }
    });
    state = generate<Squares>([&](int i) { return state[(i + kAtOnce) % Squares]; });
  }
}

}  // namespace kassay::cuda
