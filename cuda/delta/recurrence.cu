// The delta rule step by step, with the state in registers from the first step to the last.
//
// The state's columns are independent, and a warp has 16 of them: lane 4g + t holds columns 4t to
// 4t + 3 of rows g, g + 8, and so on. A block prepares a few steps at a time in shared memory.
// Decoding is the same kernel on one step, and a step depends on nothing but the f32 state before
// it, so a sequence gives the same bits however it is cut into calls.

#include <algorithm>

#include "cuda/delta/problem.cuh"

namespace kassay::cuda {
namespace {

constexpr int kMostWarps = 4;
constexpr int kWarpColumns = 16;
constexpr int kStagedSteps = 16;
// Lanes that share a column of the state, or the staging of a token.
constexpr int kTeam = 8;

// A lane holds Rows rows.
template <int Rows>
using State = Array<Floats<4>, Rows>;

// Entry [i][g] has the elements for rows 4i to 4i + 3 of the lanes of group g.
template <int Rows>
using StagedVector = float4[Rows / 4][kTeam];

template <int Rows>
struct StagedStep {
  StagedVector<Rows> query, key;
  float4 values[kMostWarps * kWarpColumns / 4];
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

// The whole warp calls it, each run of kTeam lanes for one token, which may not be `real`.
template <int Rows, class T>
__device__ void stage(StagedStep<Rows>& step, const DeltaOperands<T>& x, const DeltaShape& shape,
                      const Track& track, Size token, bool real, int first_column) {
  const int member = threadIdx.x % kTeam;
  const auto every_eighth = [&]<int Count>(const T* row, int size) {
    const T* own = anchored(row + member);
    const int left = real ? size - member : 0;
    return generate<Count>([&](int i) { return kTeam * i < left ? own[kTeam * i] : T{}; });
  };
  const Size row = token * shape.heads + track.head;
  const auto query = every_eighth.template operator()<Rows>(x.q.at(row, 0), shape.key_size);
  const auto key = every_eighth.template operator()<Rows>(x.k.at(row, 0), shape.key_size);
  constexpr int kValues = kMostWarps * kWarpColumns / kTeam;
  const auto values = every_eighth.template operator()<kValues>(
      x.v.at(token * shape.value_heads + track.value_head, first_column),
      shape.value_size - first_column);
  if (real && member == 0) {
    step.beta = static_cast<float>(*x.beta.at(token, track.value_head));
    step.decay = expf(x.g(token, track.value_head));
  }

  // L2 is asked for the token that is staged here next.
  if (const Size later = token + kStagedSteps; later < track.end) {
    const int key_col = min(member * Rows, shape.key_size - 1);
    prefetch(x.q.at(later * shape.heads + track.head, key_col));
    prefetch(x.k.at(later * shape.heads + track.head, key_col));
    prefetch(x.v.at(later * shape.value_heads + track.value_head,
                    min(first_column + member * kValues, shape.value_size - 1)));
    prefetch_gates(x, track, later);
  }

  const auto put = [&](StagedVector<Rows>& to, const Array<T, Rows>& given, float scale) {
    const auto wide = generate<Rows>([&](int r) { return static_cast<float>(given[r]); });
    float squares = 0;
#pragma unroll
    for (int r = 0; r < Rows; ++r) squares = fmaf(wide[r], wide[r], squares);
    const float by = shape.normaliser(team_sum<1>(squares)) * scale;
#pragma unroll
    for (int r = 0; r < Rows; r += 4)
      to[r / 4][member] = {wide[r] * by, wide[r + 1] * by, wide[r + 2] * by, wide[r + 3] * by};
  };
  put(step.query, query, shape.scale);
  put(step.key, key, 1.0F);
#pragma unroll
  for (int i = 0; i < kValues; ++i)
    reinterpret_cast<float*>(step.values)[kTeam * i + member] = static_cast<float>(values[i]);
}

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

template <class T, int Rows>
__global__ void __launch_bounds__(kMostWarps* kWarp, Rows <= 16 ? 4 : 2)
    recurrence_kernel(DeltaOperands<T> x, DeltaShape shape, unsigned parts, bool whole_packs) {
  extern __shared__ uint4 shared[];
  auto* staged = reinterpret_cast<StagedStep<Rows>*>(shared);
  const Track track = shape.track(parts);
  const int first_column = track.part * kMostWarps * kWarpColumns;
  const int col = first_column + threadIdx.x / kWarp * kWarpColumns + 4 * lane_place();
  const Patch patch{track.state_row + lane_group(), col, shape.key_size - lane_group(),
                    shape.value_size - col, whole_packs};
  State<Rows> state = load_state<Rows>(x.initial_state, patch);

  const bool writes = lane_group() < min(4, patch.cols);
  T* out = x.y.at(track.first * shape.value_heads + track.value_head, col + lane_group());
  const Size out_stride = shape.value_heads * x.y.stride;
  for (Size token = track.first; token < track.end; token += kStagedSteps) {
    const int steps = static_cast<int>(min(track.end - token, Size{kStagedSteps}));
    if (token > track.first) __syncthreads();
    for (int step = threadIdx.x / kTeam; step / 4 * 4 < steps; step += blockDim.x / kTeam)
      stage(staged[step], x, shape, track, token + step, step < steps, first_column);
    __syncthreads();
#pragma unroll 2
    for (int step = 0; step < steps; ++step, out += out_stride) {
      const float result = advance(state, staged[step]);
      if (writes) *out = static_cast<T>(result);
    }
  }
  store_state(x.final_state, patch, state);
}

template <class T, int Rows>
void launch_recurrence(const Call& call, const DeltaProblem& p) {
  const DeltaShape& shape = p.shape;
  const Size warps = ceil_div(shape.value_size, kWarpColumns);
  const Size parts = ceil_div(warps, kMostWarps);
  // A warp stages four steps at once.
  const Size staged = std::min<Size>(ceil_div(shape.steps, 4) * 4, kStagedSteps);
  call.launch(recurrence_kernel<T, Rows>,
              {shape.batch * shape.value_heads * parts,
               static_cast<unsigned>(std::min<Size>(warps, kMostWarps) * kWarp), 1,
               staged * sizeof(StagedStep<Rows>)},
              DeltaOperands<T>(p), shape, parts,
              in_whole_packs({p.initial_state, p.final_state}, 4 * p.g.element_bytes));
}

void run_recurrence(const Call& call, const std::optional<DeltaProblem>& problem) {
  if (!problem) return;
  with_storage(call, [&]<class T>() {
    const int key_size = problem->shape.key_size;
    if (key_size <= 32) return launch_recurrence<T, 4>(call, *problem);
    if (key_size <= 64) return launch_recurrence<T, 8>(call, *problem);
    if (key_size <= 128) return launch_recurrence<T, 16>(call, *problem);
    launch_recurrence<T, 32>(call, *problem);
  });
}

void delta_rule(const kassay_delta_rule_args& args, Call& call) {
  run_recurrence(call, prepare(args, call, false));
}

void delta_rule_decode(const kassay_delta_rule_decode_args& args, Call& call) {
  run_recurrence(call, prepare(args, call));
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(delta_rule)
KASSAY_EXPORT(delta_rule_decode)
