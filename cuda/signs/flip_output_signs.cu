// flip_output_signs: a warp for each row, which goes through it in strips of 128 signs. A flip
// changes all of the row's qs, but only the strip in hand needs that at once. So flips wait in a
// queue, and a strip catches up with those since its last turn when its turn comes again. The
// warps of a block keep to the same strip, and so find each other's rows of q in L1.
//
// Reference: reference/signs/signs.hpp
// Contract: contracts/ops/signs/flip_output_signs.cpp
// Check: kassay check flip_output_signs
#include "cuda/common/dataflow.cuh"
#include "cuda/common/real_setting.hpp"
#include "cuda/common/view.cuh"
#include "cuda/linalg/matrix.hpp"
#include "kassay/kernels/signs.h"

namespace kassay::cuda {
namespace {

// To a block. More rows share more of q, and two such blocks fill a multiprocessor's registers.
constexpr Size kFewestRows = 4;
constexpr Size kMostRows = 20;
constexpr int kBlocksOnMultiprocessor = 2;
constexpr int kStrip = 4 * kWarp;
constexpr int kBatch = 4;  // flips whose rows of q are in flight together
constexpr int kSweeps = 4;
constexpr float kFloor = 1e-30F;

// Twice its position, and 1 if the sign was negative.
using Flip = unsigned;

struct Flipping {
  Size rows;
  int rank;
  int strips;
  Block b, s, qs;
  const float *row_scale, *col_scale;
  float4* q;        // [strips][rank + 1][32], padded with zeros
  float* diagonal;  // of q
  Flip* queues;     // [rows][rank]
  Counter* flips;
  float tolerance;
};

__global__ void __launch_bounds__(kStrip) pack_kernel(Flipping p, Block q) {
  const int row = blockIdx.x % (p.rank + 1);
  const int col = blockIdx.x / (p.rank + 1) * kStrip + threadIdx.x;
  const bool live = row < p.rank && col < p.rank;
  const float value = live ? q.data[row * q.stride + col] : 0.0F;
  reinterpret_cast<float*>(p.q)[Size{blockIdx.x} * kStrip + threadIdx.x] = value;
  if (live && row == col) p.diagonal[row] = value;
}

// A ring with the flips of one round through the strips, the oldest first.
struct Queue {
  Flip* ring;
  int capacity;
  int front = 0;
  int size = 0;

  __device__ int wrap(int place) const { return place >= capacity ? place - capacity : place; }
  __device__ Flip& operator[](int index) const { return ring[wrap(front + index)]; }
  __device__ void drop(int count) { front = wrap(front + count), size -= count; }
};

// `q` points at the lane's four columns of the strip, in row 0.
__device__ void apply(Flip flip, const float4* q, float (&qs)[4]) {
  const float4 row = __ldg(q + Size{flip / 2} * kWarp);
  // −2 times the old sign, whose bit carries out of that of −2.
  const float change = __uint_as_float((flip << 31U) + __float_as_uint(-2.0F));
  qs[0] = fmaf(change, row.x, qs[0]);
  qs[1] = fmaf(change, row.y, qs[1]);
  qs[2] = fmaf(change, row.z, qs[2]);
  qs[3] = fmaf(change, row.w, qs[3]);
}

// The strip's own flips of the last round are at the front, and it has had those.
__device__ void catch_up(Queue& queue, unsigned strip, const float4* q, float (&qs)[4]) {
  const int lane = threadIdx.x % kWarp;
  // Fills up a batch. Its row of q is zeros.
  const Flip none = 2 * queue.capacity;
  int dropped = 0;
  for (int first = 0; first < queue.size; first += kWarp) {
    const int count = min(queue.size - first, kWarp);
    Flip flip = lane < count ? queue[first + lane] : none;
    const bool is_own = lane < count && flip / (2 * kStrip) == strip;
    const int own = __popc(__ballot_sync(kAllLanes, is_own));
    if (is_own) flip = none;
    dropped += own;
    for (int batch = own / kBatch * kBatch; batch < count; batch += kBatch) {
#pragma unroll
      for (int i = 0; i < kBatch; ++i) apply(__shfl_sync(kAllLanes, flip, batch + i), q, qs);
    }
  }
  queue.drop(dropped);
  __syncwarp();
}

// Flips whatever gains, from left to right, and says how many that were.
__device__ int decide(const Flipping& p, Size row, int first, Queue& queue, const float4* q,
                      float (&qs)[4]) {
  const float h = p.row_scale[row];
  float* const signs = p.s.data + row * p.s.stride + first;
  // A flip changes the objective by 4·h·s·(target − h·qs) + 4·h²·q[k][k], so it gains enough where
  // slope·qs exceeds the level.
  float slopes[4];
  float levels[4];
  unsigned negative = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    slopes[i] = levels[i] = 0;
    if (first + i >= p.rank) continue;
    const float sign = signs[i];
    const float target = p.b.data[row * p.b.stride + first + i] * p.col_scale[first + i];
    const float own = h * h * p.diagonal[first + i];
    slopes[i] = 4 * h * h * sign;
    levels[i] = fmaf(4 * h * sign, target, fmaf(4, own, p.tolerance * (own + kFloor)));
    negative |= (sign < 0 ? 1U : 0U) << i;
  }
  const int before = queue.size;
  for (int from = 0;;) {
    Flip found = ~0U;
#pragma unroll
    for (int i = 3; i >= 0; --i) {
      if (first + i >= from && slopes[i] * qs[i] > levels[i])
        found = 2 * (first + i) + (negative >> i & 1U);
    }
    const Flip chosen = __reduce_min_sync(kAllLanes, found);
    if (chosen == ~0U) break;
    apply(chosen, q, qs);
    if (chosen == found) {
      queue[queue.size] = chosen;
      signs[chosen / 2 % 4] = chosen % 2 != 0 ? 1.0F : -1.0F;
    }
    ++queue.size;
    from = chosen / 2 + 1;
  }
  return queue.size - before;
}

__global__ void __launch_bounds__(kMostRows* kWarp, kBlocksOnMultiprocessor)
    flip_kernel(Flipping p) {
  // The shuffle tells the compiler that the warp agrees on it.
  const Size row =
      Size{blockIdx.x} * (blockDim.x / kWarp) + __shfl_sync(kAllLanes, threadIdx.x / kWarp, 0);
  const int lane = threadIdx.x % kWarp;
  Queue queue{p.queues + row * p.rank, p.rank};
  bool busy = row < p.rows;
  unsigned total = 0;
  // One more round than there are sweeps, in which the strips only catch up.
  for (int sweep = 0; sweep <= kSweeps; ++sweep) {
    for (int strip = 0; strip < p.strips; ++strip) {
      __syncthreads();
      if (!busy) continue;
      const int first = strip * kStrip + 4 * lane;
      // Lanes past the end load what lane 0 does, which costs nothing.
      const float4* const q =
          anchored(p.q + Size{strip} * (p.rank + 1) * kWarp + (first < p.rank ? lane : 0));
      float* const kept = p.qs.data + row * p.qs.stride + first;
      float qs[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) qs[i] = first + i < p.rank ? kept[i] : 0.0F;
      catch_up(queue, strip, q, qs);
      if (sweep < kSweeps) total += decide(p, row, first, queue, q, qs);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (first + i < p.rank) kept[i] = qs[i];
      }
    }
    busy = queue.size > 0;
    if (__syncthreads_or(busy) == 0) break;
  }
  if (lane == 0 && total > 0 && p.flips != nullptr) atomicAdd(p.flips, total);
}

void flip_output_signs(const kassay_flip_output_signs_args& args, Call& call) {
  const Tensor b = call.input("b", args.b, {kAny, kAny}, kF32);
  const Size rows = b.rows;
  const Size rank = b.cols;
  if (rank > kLargestOrder) refuse("b has more than 2^20 columns");
  const Size strips = ceil_div(rank, kStrip);
  const Tensor q = call.input("q", args.q, {rank, rank}, kF32);
  Flipping p{rows, static_cast<int>(rank), static_cast<int>(strips), Block::of(b)};
  p.row_scale = Block::of(call.input("row_scale", args.row_scale, {rows}, kF32)).data;
  p.col_scale = Block::of(call.input("col_scale", args.col_scale, {rank}, kF32)).data;
  p.s = Block::of(call.output("s", args.s, {rows, rank}, kF32));
  p.qs = Block::of(call.output("qs", args.qs, {rows, rank}, kF32));
  p.flips = static_cast<Counter*>(call.output("flips", args.flips, {1}, kOptionalU32).data);
  p.tolerance = real_setting("tolerance", args.tolerance, 0);
  p.q = reinterpret_cast<float4*>(call.scratch(strips * (rank + 1) * kStrip));
  p.diagonal = call.scratch(rank);
  p.queues = reinterpret_cast<Flip*>(call.scratch(rows * rank));
  if (!call.ready()) return;
  if (p.flips != nullptr) clear_counters(call, p.flips, 1);
  if (rows == 0 || rank == 0) return;
  call.launch(pack_kernel, {strips * (rank + 1), kStrip}, p, Block::of(q));
  // As many rows to a block as leave no wave part empty.
  const Size resident = multiprocessor_count() * kBlocksOnMultiprocessor;
  const Size waves = ceil_div(rows, resident * kMostRows);
  const Size to_block = std::max(ceil_div(rows, resident * waves), kFewestRows);
  call.launch(flip_kernel, {ceil_div(rows, to_block), static_cast<unsigned>(to_block * kWarp)}, p);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(flip_output_signs)
