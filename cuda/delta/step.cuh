// One step of the delta rule, on a state in registers.
//
// The state's columns are independent, and a warp has 16 of them: lane 4g + t holds columns 4t to
// 4t + 3 of rows g, g + 8, and so on. A step's inputs are staged in shared memory for the whole
// block. A step depends on nothing but those and the f32 state before it, so a sequence gives the
// same bits however it is cut into calls, down to single steps of decoding.
#pragma once

#include <algorithm>

#include "cuda/delta/problem.cuh"

namespace kassay::cuda::delta {

inline constexpr int kMostWarps = 4;
inline constexpr int kWarpColumns = 16;
inline constexpr int kBlockColumns = kMostWarps * kWarpColumns;
// Lanes that share a column of the state, or the staging of a token.
inline constexpr int kTeam = 8;

// A lane holds Rows rows.
template <int Rows>
using State = Array<Floats<4>, Rows>;

// Entry [i][g] has the elements for rows 4i to 4i + 3 of the lanes of group g.
template <int Rows>
using StagedVector = float4[Rows / 4][kTeam];

template <int Rows>
struct StagedStep {
  StagedVector<Rows> query, key;
  float4 values[kBlockColumns / 4];
  float decay, beta;
};

template <int Rows>
__device__ Floats<Rows> own_elements(const StagedVector<Rows>& vector) {
  const auto fours = generate<Rows / 4>(
      [&](int i) { return __builtin_bit_cast(Floats<4>, float4{vector[i][lane_group()]}); });
  return generate<Rows>([&](int r) { return fours[r / 4][r % 4]; });
}

// Over the lanes that are Spacing apart.
template <int Spacing>
__device__ float team_sum(float value) {
#pragma unroll
  for (int distance = Spacing; distance < Spacing * kTeam; distance *= 2)
    value += __shfl_xor_sync(kAllLanes, value, distance);
  return value;
}

// The lane's part of a token, which a run of kTeam lanes reads. Reading only issues the loads, and
// nothing waits for them until the token is staged.
template <class T, int Rows>
class Token {
 public:
  // One that is not `real` reads nothing.
  __device__ Token(const DeltaOperands<T>& x, const DeltaShape& shape, const Track& track,
                   Size token, bool real) {
    const Size row = token * shape.heads + track.head;
    const int first_column = track.part * kBlockColumns;
    query_ = every_eighth<Rows>(x.q.at(row, 0), real ? shape.key_size : 0);
    key_ = every_eighth<Rows>(x.k.at(row, 0), real ? shape.key_size : 0);
    values_ =
        every_eighth<kValues>(x.v.at(token * shape.value_heads + track.value_head, first_column),
                              real ? shape.value_size - first_column : 0);
    beta_ = real ? bits_at(x.beta.at(token, track.value_head)) : 0;
    log_decay_ = real ? x.g.visit(token, track.value_head, [](auto* g) { return bits_at(g); }) : 0;
  }

  // The whole warp calls it.
  __device__ void stage(StagedStep<Rows>& step, const DeltaShape& shape, Type gate_type) const {
    const auto put = [&](StagedVector<Rows>& to, const Bits<Rows>& given, float scale) {
      const auto wide = generate<Rows>([&](int r) { return value_of<T>(given[r]); });
      float squares = 0;
#pragma unroll
      for (int r = 0; r < Rows; ++r) squares = fmaf(wide[r], wide[r], squares);
      const float by = shape.normaliser(team_sum<1>(squares)) * scale;
#pragma unroll
      for (int r = 0; r < Rows; r += 4)
        to[r / 4][member()] = {wide[r] * by, wide[r + 1] * by, wide[r + 2] * by, wide[r + 3] * by};
    };
    put(step.query, query_, shape.scale);
    put(step.key, key_, 1.0F);
#pragma unroll
    for (int i = 0; i < kValues; ++i)
      reinterpret_cast<float*>(step.values)[kTeam * i + member()] = value_of<T>(values_[i]);
    if (member() != 0) return;
    step.beta = value_of<T>(beta_);
    step.decay = expf(gate_type == Type::f32   ? value_of<float>(log_decay_)
                      : gate_type == Type::f16 ? value_of<__half>(log_decay_)
                                               : value_of<__nv_bfloat16>(log_decay_));
  }

 private:
  template <int Count>
  using Bits = Array<std::uint32_t, Count>;
  static constexpr int kValues = kBlockColumns / kTeam;

  __device__ static int member() { return threadIdx.x % kTeam; }
  template <class S>
  __device__ static std::uint32_t bits_at(const S* element) {
    return *reinterpret_cast<const BitsOf<S>*>(element);
  }
  template <class S>
  __device__ static float value_of(std::uint32_t bits) {
    if constexpr (std::is_same_v<S, __half>)
      return __low2float(__builtin_bit_cast(__half2_raw, bits));
    else
      return __uint_as_float(bits << (32 - 8 * sizeof(S)));
  }
  template <int Count>
  __device__ static Bits<Count> every_eighth(const T* row, int size) {
    const T* own = anchored(row + member());
    const int left = size - member();
    // Opaque, or the compiler narrows the registers to halves, and waits for each load to pack it.
    std::uint32_t zero = 0;
    asm("" : "+r"(zero));
    return generate<Count>(
        [&](int i) { return kTeam * i < left ? bits_at(own + kTeam * i) : zero; });
  }

  Bits<Rows> query_, key_;
  Bits<kValues> values_;
  std::uint32_t beta_, log_decay_;
};

// The lane's share of vector · state.
template <int Rows>
__device__ Floats<4> partial_products(const Floats<Rows>& vector, const State<Rows>& state) {
  return generate<4>([&](int c) {
    float sum = vector[0] * state[0][c];
#pragma unroll
    for (int r = 1; r < Rows; ++r) sum = fmaf(vector[r], state[r][c], sum);
    return sum;
  });
}

// Returns the output of column 4t + g % 4.
template <int Rows>
__device__ float advance(State<Rows>& state, const StagedStep<Rows>& step) {
  const Floats<Rows> key = own_elements<Rows>(step.key);
  const Floats<4> recalled = partial_products(key, state);
  const auto value =
      __builtin_bit_cast(Floats<4>, float4{step.values[threadIdx.x / kWarp * 4 + lane_place()]});
  const float decay = step.decay;
  const float beta = step.beta;
  const auto change =
      generate<4>([&](int c) { return beta * fmaf(-decay, team_sum<4>(recalled[c]), value[c]); });
#pragma unroll
  for (int r = 0; r < Rows; ++r)
    state[r] = generate<4>([&](int c) { return fmaf(key[r], change[c], decay * state[r][c]); });

  // Each exchange halves the columns that a lane still sums.
  const Floats<4> out = partial_products(own_elements<Rows>(step.query), state);
  const auto fold = [](float low, float high, int distance) {
    const bool keeps_high = (threadIdx.x & distance) != 0;
    return (keeps_high ? high : low) +
           __shfl_xor_sync(kAllLanes, keeps_high ? low : high, distance);
  };
  const float sum = fold(fold(out[0], out[1], 4), fold(out[2], out[3], 4), 8);
  return sum + __shfl_xor_sync(kAllLanes, sum, 16);
}

// The lane's rows and columns of a state in memory. With `whole`, its four columns are one access.
struct Patch {
  Size row;
  int col, rows, cols;
  bool whole;

  __device__ Patch(const DeltaShape& shape, const Track& track, bool whole)
      : row(track.state_row + lane_group()),
        col(track.part * kBlockColumns + threadIdx.x / kWarp * kWarpColumns + 4 * lane_place()),
        rows(shape.key_size - lane_group()),
        cols(shape.value_size - col),
        whole(whole) {}

  // Where the result of advance() goes at that token; null if another lane writes it, or none.
  template <class T>
  __device__ T* output(View<T> y, const DeltaShape& shape, const Track& track, Size token) const {
    if (lane_group() >= min(4, cols)) return nullptr;
    return y.at(token * shape.value_heads + track.value_head, col + lane_group());
  }
};

template <int Rows>
__device__ State<Rows> load_state(const AnyView& from, const Patch& patch) {
  if (!from) return {};
  return from.visit(patch.row, patch.col, [&]<class S>(const S* first) {
    const auto read = [&]<bool Whole>() {
      const auto packs = generate<Rows>([&](int r) {
        return Pack<S, 4, Whole>(first + kTeam * r * from.stride,
                                 kTeam * r < patch.rows ? patch.cols : 0);
      });
      return generate<Rows>([&](int r) { return generate<4>([&](int c) { return packs[r][c]; }); });
    };
    return patch.whole ? read.template operator()<true>() : read.template operator()<false>();
  });
}

template <int Rows>
__device__ void store_state(const AnyView& to, const Patch& patch, const State<Rows>& state) {
  if (!to || patch.cols <= 0) return;
  to.visit(patch.row, patch.col, [&]<class S>(S* row) {
#pragma unroll
    for (int r = 0; r < Rows; ++r, row += kTeam * to.stride) {
      if (kTeam * r >= patch.rows) break;
      if (patch.whole) {
        Words<S, 4>::round(state[r]).store(row);
        continue;
      }
#pragma unroll
      for (int c = 0; c < 4; ++c) {
        if (c < patch.cols) row[c] = static_cast<S>(state[r][c]);
      }
    }
  });
}

// For keys of over 128. A kernel for them takes as long to compile as its other variants together,
// so it gets a file of its own, which builds beside them.
inline constexpr int kMostRows = 32;

// Calls body.operator()<Rows>() with the fewest rows that hold a key.
template <class Body>
void with_rows(const DeltaShape& shape, Body body) {
  if (shape.key_size <= 32) return body.template operator()<4>();
  if (shape.key_size <= 64) return body.template operator()<8>();
  if (shape.key_size <= 128) return body.template operator()<16>();
  body.template operator()<kMostRows>();
}

// Launches kernel_for.operator()<T>(), with shared memory for each team to stage a step.
template <int Rows, class KernelFor>
void launch_steps(const Call& call, const DeltaProblem& p, KernelFor kernel_for) {
  const DeltaShape& shape = p.shape;
  const Size parts = ceil_div(shape.value_size, kBlockColumns);
  const auto warps =
      static_cast<unsigned>(std::min<Size>(ceil_div(shape.value_size, kWarpColumns), kMostWarps));
  const std::size_t bytes = warps * kWarp / kTeam * sizeof(StagedStep<Rows>);
  with_storage(call, [&]<class T>() {
    call.launch(kernel_for.template operator()<T>(),
                {shape.batch * shape.value_heads * parts, warps * kWarp, 1, bytes},
                DeltaOperands<T>(p), shape, parts,
                in_whole_packs({p.initial_state, p.final_state}, 4 * p.g.element_bytes));
  });
}

}  // namespace kassay::cuda::delta
