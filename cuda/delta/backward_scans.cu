// The two recurrences of the delta rule's backward, side by side in one launch. One is the forward
// again. The other takes the state's gradient D through each chunk from its end, in the symbols of
// chunked.cu:
//
//   dchange = (I + L)⁻ᵀ (Pᵀ dY + d[15, ·] K D)
//   D       ← d[15] D + Qᵀ d dY − Kᵀ β d dchange

#include "cuda/delta/backward.cuh"

namespace kassay::cuda {
namespace {

// Going back, v is dy, the states are their gradients, and y is dchanges.
template <class T>
struct Scan {
  DeltaOperands<T> x;
  SavedStates saved;
};

// Returns the chunk's dchanges, transposed.
template <class T, class Shape>
__device__ Square retreat(TransposedState<Shape::kWidth>& dstate, Chunk<T, Shape>& chunk, int warp,
                          float scale) {
  constexpr int kSquares = Shape::kWidth / 16;
  Square lasting{};
#pragma unroll
  for (int i = 0; i < kSquares; ++i) {
    add_product<T>(lasting, as_left<T>(dstate[i][0], dstate[i][1]),
                   chunk.k.matrix().right_of_transpose(0, 16 * i));
  }
  const Fragment dy = chunk.v.matrix().left_of_transpose(0, kWarpColumns * warp);
  const auto transposed_p = __builtin_bit_cast(Fragment, uint4{chunk.p[lane_index()]});
  Square direct{};
  add_product<T>(direct, dy, as_right(as_transposed_right(transposed_p)));
  const auto factors = own_factors(chunk);
  for_each_entry([&](int block, int index, int, int) {
    direct[block][index] = fmaf(factors[2 * block + index % 2].tail, lasting[block][index],
                                scale * direct[block][index]);
  });
  Square dchange{};
  add_product<T>(dchange, as_left<T>(direct[0], direct[1]),
                 chunk.inverse.matrix().right_of_transpose(0, 0));

  const Floats<8> upstream = widened<T>(dy);
  Square reads;
  Square recalls;
  for_each_entry([&](int block, int index, int, int) {
    const StepFactors& step = factors[2 * block + index % 2];
    reads[block][index] = scale * step.read * upstream[4 * block + index];
    recalls[block][index] = -step.recall * dchange[block][index];
  });
  const Fragment by_queries = as_left<T>(reads[0], reads[1]);
  const Fragment by_keys = as_left<T>(recalls[0], recalls[1]);
  const float decay = chunk.decay;
#pragma unroll
  for (int i = 0; i < kSquares; ++i) {
    for_each_entry([&](int block, int index, int, int) { dstate[i][block][index] *= decay; });
    add_product<T>(dstate[i], by_queries, chunk.q.matrix().right(0, 16 * i));
    add_product<T>(dstate[i], by_keys, chunk.k.matrix().right(0, 16 * i));
  }
  return dchange;
}

template <class T, int Squares>
__device__ void save(const Array<Square, Squares>& state, uint4* to, int squares) {
#pragma unroll
  for (int i = 0; i < Squares; ++i) {
    if (i < squares)
      to[i * kWarp] = __builtin_bit_cast(uint4, as_right(as_left<T>(state[i][0], state[i][1])));
  }
}

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kWarps* kWarp)
    scans_kernel(Scan<T> forth, Scan<T> back, View<T> dv, DeltaShape shape, unsigned parts,
                 bool aligned) {
  constexpr int kRound = Shape::kWarps * kChunk;
  extern __shared__ uint4 shared[];
  auto* chunks = reinterpret_cast<Chunk<T, Shape>*>(shared);
  Track track = shape.track(2 * parts);
  const bool goes_back = track.part % 2 != 0;
  track.part /= 2;
  const auto [x, saved] = goes_back ? back : forth;
  const int warp = threadIdx.x / kWarp;
  const int column = track.part * Shape::kColumns + warp * kWarpColumns;
  const Size first_slot = SavedStates::first_slot(shape, track.item);
  TransposedState<Shape::kWidth> state{};
  move_state<4>(x.initial_state, state, shape, track, column,
                [](auto stored, float& held) { held = static_cast<float>(stored); });

  const Size length = track.end - track.first;
  const Size rounds = ceil_div(length, kRound);
  for (Size round = 0; round < rounds; ++round) {
    const Size start = (goes_back ? rounds - 1 - round : round) * kRound;
    const int count = static_cast<int>(ceil_div(min(length - start, Size{kRound}), kChunk));
    if (round > 0) __syncthreads();
    if (warp < count) {
      prepare_chunk(chunks[warp], x, shape, track, track.first + start + warp * kChunk,
                    goes_back ? -1 : 1, aligned);
    }
    __syncthreads();
    if (column >= shape.value_size) continue;
#pragma unroll 1
    for (int turn = 0; turn < count; ++turn) {
      const int index = goes_back ? count - 1 - turn : turn;
      Chunk<T, Shape>& chunk = chunks[index];
      const Size step = start + index * kChunk;
      const int steps = static_cast<int>(min(length - step, Size{kChunk}));
      if (goes_back ? (step + kChunk) % kSpan == 0 || step + steps == length : step % kSpan == 0)
        save<T>(state, saved.at(first_slot + step / kSpan, track.value_head, column),
                saved.key_squares);
      Square result =
          goes_back ? retreat(state, chunk, warp, shape.scale) : advance<false>(state, chunk, warp);
      const Size row = (track.first + step) * shape.value_heads + track.value_head;
      const int cols = shape.value_size - column;
      store_outputs(x.y.at(row, column), shape.value_heads * x.y.stride, steps, (cols + 7) / 8 * 8,
                    true, result, 1);
      if (!goes_back || !dv) continue;
      const auto factors = own_factors(chunk);
      for_each_entry(
          [&](int block, int i, int, int) { result[block][i] *= factors[2 * block + i % 2].beta; });
      store_outputs(dv.at(row, column), shape.value_heads * dv.stride, steps, cols, aligned, result,
                    1);
    }
  }
  move_state<4>(x.final_state, state, shape, track, column,
                []<class S>(S& stored, float held) { stored = static_cast<S>(held); });
}

}  // namespace

void scan_both_ways(const Call& call, const DeltaBackward& p) {
  DeltaProblem forth = p.forward;
  forth.y = p.changes;
  DeltaProblem back = p.forward;
  back.v = p.dy;
  back.y = p.dchanges;
  back.initial_state = p.dfinal_state;
  back.final_state = p.dinitial_state;
  const DeltaShape& shape = forth.shape;
  with_tiling(call, shape.key_size, [&]<class T, class Shape>() {
    const Size parts = ceil_div(shape.value_size, Shape::kColumns);
    launch_with_shared<Shape::kWarps * sizeof(Chunk<T, Shape>)>(
        call, scans_kernel<T, Shape>, shape.batch * shape.value_heads * parts * 2,
        Shape::kWarps * kWarp, {DeltaOperands<T>(forth), p.states},
        {DeltaOperands<T>(back), p.dstates}, p.dv, shape, parts,
        in_whole_packs({forth.q, forth.k, forth.v, p.dy, p.dv}, kPackBytes));
  });
}

}  // namespace kassay::cuda
