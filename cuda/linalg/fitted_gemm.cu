// The products of gemm.cu that are too small or too thin for its large tiles. Of several tilings,
// each lying either way, an estimate of the time picks one. All give the same bits.
//
// Reference: reference/linalg/gemm.hpp
// Contract: contracts/ops/linalg/gemm.cpp
// Check: kassay check gemm
#include <cmath>

#include "cuda/common/large_shared.hpp"
#include "cuda/common/view.cuh"
#include "cuda/linalg/fitted_tile.cuh"
#include "cuda/linalg/gemm_parts.cuh"

namespace kassay::cuda {
namespace {

constexpr int kResident = 4;  // blocks on a multiprocessor, as their registers allow
constexpr int kAddingThreads = 128;

struct Job {
  Product p;
  Factor x, y;
  bool transposed;
  unsigned tiles;
  Size slice_length;
  float* sums;  // null if one block takes all slices
};

// Writes a tile whose sums are in shared memory, a column to a thread.
__device__ __noinline__ void finish_tile(const Job& job, Size slice, Corner corner, int height,
                                         int width) {
  constexpr int kBatch = 8;  // rows whose loads are in flight together
  extern __shared__ __align__(16) float shared[];
  const Product p = job.sums != nullptr ? slice_of(job.p, job.sums, slice) : job.p;
  const int width_bits = __ffs(width) - 1;
  const int together = kFittedThreads >> width_bits;
  const int own_row = threadIdx.x >> width_bits;
  const int own_col = threadIdx.x & (width - 1);
  const Size row = corner.row + own_row;
  const Size col = corner.col + own_col;
  if (col >= p.n) return;
  const int begin = p.lower ? static_cast<int>(min(max(col - row, Size{0}), Size{height})) : 0;
  const int end = static_cast<int>(min(p.m - corner.row, Size{height})) - own_row;
  const float* const sums = shared + own_row * (width + 1) + own_col;
  const Size stride = p.c.stride;
  float* const c = anchored(p.c.data + row * stride + col);
  if (begin == 0 && p.beta == 0 && p.e.data == nullptr) {
    const float* from = sums;
    float* to = c;
#pragma unroll 8
    for (int left = (end + together - 1) >> (__ffs(together) - 1); left > 0; --left) {
      *to = result_of(p, *from, 1, 0);
      from += together * (width + 1);
      to = anchored(to + together * stride);
    }
    return;
  }
  const float* const e = p.e.data + row * p.e.stride + col;
#pragma unroll 1
  for (int first = 0; first < end; first += kBatch * together) {
    float factors[kBatch];
    float olds[kBatch];
#pragma unroll
    for (int j = 0; j < kBatch; ++j) {
      const int i = first + j * together;
      const bool live = i >= begin && i < end;
      factors[j] = live && p.e.data != nullptr ? e[i * p.e.stride] : 1.0F;
      olds[j] = live && p.beta != 0 ? c[i * stride] : 0.0F;
    }
#pragma unroll
    for (int j = 0; j < kBatch; ++j) {
      const int i = first + j * together;
      if (i >= begin && i < end)
        c[i * stride] = result_of(p, sums[i * (width + 1)], factors[j], olds[j]);
    }
  }
}

template <class Tile, bool XAlongK, bool YAlongK>
__global__ void __launch_bounds__(kFittedThreads, kResident)
    fitted_kernel(const __grid_constant__ Job job) {
  extern __shared__ __align__(16) float shared[];
  const Product& p = job.p;
  const unsigned tile = blockIdx.x % job.tiles;
  const Size slice = blockIdx.x / job.tiles;
  const Corner corner = job.transposed ? corner_of(p, tile, Tile::kY, Tile::kX)
                                       : corner_of(p, tile, Tile::kX, Tile::kY);
  const int height = job.transposed ? Tile::kY : Tile::kX;
  const int width = job.transposed ? Tile::kX : Tile::kY;
  if (p.lower && corner.col >= corner.row + height) return;
  const TileSpan rows{corner.row, p.m - corner.row};
  const TileSpan cols{corner.col, p.n - corner.col};
  const Size begin = slice * job.slice_length;
  const FittedProduct<Tile, XAlongK, YAlongK> product(
      job.x, job.transposed ? cols : rows, job.y, job.transposed ? rows : cols, begin,
      job.sums != nullptr ? min(job.slice_length, p.k - begin) : p.k, job.slice_length, shared);
  product.store(shared, job.transposed ? 1 : width + 1, job.transposed ? width + 1 : 1);
  __syncthreads();
  finish_tile(job, slice, corner, height, width);
}

// A thread adds the slices of one element.
template <int InFlight>
__global__ void __launch_bounds__(kAddingThreads)
    add_slices_kernel(Product p, Divisor by_row, const float* sums, int count) {
  const Size element = Size{blockIdx.x} * kAddingThreads + threadIdx.x;
  const auto [row, col] = by_row.divide(element);
  if (row >= p.m || (p.lower && col > row)) return;
  float* const c = p.c.data + row * p.c.stride + col;
  const float factor = p.e.data != nullptr ? p.e.data[row * p.e.stride + col] : 1.0F;
  const float old = p.beta != 0 ? *c : 0.0F;
  float sum = 0.0F;
  const float* next = sums + element;
#pragma unroll 1
  for (int left = count; left > 0; left -= InFlight) {
    float terms[InFlight];
#pragma unroll
    for (int k = 0; k < InFlight; ++k, next += p.m * p.n) terms[k] = k < left ? *next : 0.0F;
#pragma unroll
    for (const float term : terms) sum += term;
  }
  *c = result_of(p, sum, factor, old);
}

struct Kernel {
  void (*entry)(Job);
  std::size_t shared_bytes;
};

// A multiprocessor's times in ns, fitted to 700 shapes on an H200.
struct Times {
  double step;   // of k, for each of its blocks
  double stall;  // of each step, for all the blocks that are resident together
  double tile;   // to start and finish one
};

struct Choice {
  int x, y, depth, stages;
  Times times;
  Kernel kernels[2][2];  // by whether x and y are along k
};

template <class Tile, bool XAlongK, bool YAlongK>
Kernel kernel() {
  return {fitted_kernel<Tile, XAlongK, YAlongK>,
          FittedProduct<Tile, XAlongK, YAlongK>::kSharedBytes};
}

template <class Tile>
Choice choice(Times times) {
  return {Tile::kX,
          Tile::kY,
          Tile::kDepth,
          Tile::kStages,
          times,
          {{kernel<Tile, false, false>(), kernel<Tile, false, true>()},
           {kernel<Tile, true, false>(), kernel<Tile, true, true>()}}};
}

// Each as X, Y, a thread's X and Y, lanes along Y, depth and stages.
const std::array kChoices{choice<FittedTiling<64, 64, 8, 4, 8, 32, 3>>({20.0, 8.9, 700}),
                          choice<FittedTiling<64, 32, 4, 4, 8, 32, 3>>({10.8, 7.7, 510}),
                          choice<FittedTiling<128, 16, 4, 4, 4, 32, 3>>({12.2, 8.8, 520}),
                          choice<FittedTiling<32, 32, 4, 2, 8, 64, 3>>({6.46, 5.0, 340}),
                          choice<FittedTiling<32, 8, 2, 1, 8, 64, 4>>({3.49, 2.96, 310}),
                          choice<FittedTiling<64, 4, 1, 2, 2, 64, 3>>({4.09, 3.69, 340})};

Size tile_count(const Product& p, const Choice& tile, bool transposed) {
  return ceil_div(p.m, transposed ? tile.y : tile.x) * ceil_div(p.n, transposed ? tile.x : tile.y);
}

const Kernel& kernel_of(const Product& p, const FittedPlan& plan) {
  const auto& kernels = kChoices[plan.tiling].kernels;
  return plan.transposed ? kernels[p.trans_b][!p.trans_a] : kernels[!p.trans_a][p.trans_b];
}

// A short sum leaves stages unused, and more blocks then fit.
Size shared_bytes_of(const Product& p, const Slices& slices, const FittedPlan& plan) {
  const Choice& tile = kChoices[plan.tiling];
  const Size used =
      std::min<Size>(ceil_div(plan.side_by_side ? slices.length : p.k, tile.depth), tile.stages);
  return std::max<Size>(kernel_of(p, plan).shared_bytes / tile.stages * used,
                        sizeof(float) * (tile.x + 1) * (tile.y + 1));
}

double time_of(const Product& p, const Slices& slices, const FittedPlan& plan,
               Size multiprocessors) {
  // A factor along k meets more conflicts between the banks of registers.
  constexpr double kAlongK = 0.075;
  constexpr double kUnpackedFloat = 0.021;  // ns to copy one
  constexpr double kFloatsInNs = 765;       // from memory
  constexpr Size kSharedBytes = 228 << 10;  // of a multiprocessor, which adds 1 KiB to each block
  const Choice& tile = kChoices[plan.tiling];
  const auto unpacked = [](Block factor, int side) { return factor.stride % 4 != 0 ? side : 0; };
  const double step = tile.times.step * (1 + kAlongK * (int{!p.trans_a} + int{p.trans_b})) +
                      kUnpackedFloat * (unpacked(p.a, plan.transposed ? tile.y : tile.x) +
                                        unpacked(p.b, plan.transposed ? tile.x : tile.y));
  const Size blocks = tile_count(p, tile, plan.transposed) * (plan.side_by_side ? slices.count : 1);
  const Size each = ceil_div(blocks, multiprocessors);
  const Size resident =
      std::min<Size>(kSharedBytes / (shared_bytes_of(p, slices, plan) + 1024), kResident);
  const double steps = plan.side_by_side ? slices.length : p.k;
  const double working =
      steps * (each * step + ceil_div(each, resident) * tile.times.stall) + each * tile.times.tile;
  const double reading = static_cast<double>(p.m + p.n) * p.k / kFloatsInNs;
  // The longer of the two, and a little more where they are close.
  return std::sqrt(std::hypot(working * working, reading * reading)) +
         (plan.side_by_side ? time_to_add(p, slices.count) : 0);
}

}  // namespace

FittedPlan plan_fitted(const Product& p, const Slices& slices) {
  const Size multiprocessors = std::max<Size>(multiprocessor_count(), 1);
  FittedPlan best{.time = kInfinity};
  for (int tiling = 0; tiling < std::ssize(kChoices); ++tiling) {
    for (const bool transposed : {false, true}) {
      for (const bool side_by_side : {false, true}) {
        if (side_by_side && slices.count == 1) continue;
        FittedPlan plan{tiling, transposed, side_by_side};
        plan.time = time_of(p, slices, plan, multiprocessors);
        if (plan.time < best.time) best = plan;
      }
    }
  }
  return best;
}

void launch_fitted(const Call& call, const Product& p, const Slices& slices, const FittedPlan& plan,
                   float* sums) {
  const Choice& tile = kChoices[plan.tiling];
  Factor x{p.a.data, p.a.stride, p.trans_a ? Order::x_contiguous : Order::k_contiguous};
  Factor y{p.b.data, p.b.stride, p.trans_b ? Order::k_contiguous : Order::x_contiguous};
  if (plan.transposed) std::swap(x, y);
  const Kernel& kernel = kernel_of(p, plan);
  const Size tiles = tile_count(p, tile, plan.transposed);
  const std::size_t bytes = shared_bytes_of(p, slices, plan);
  allow_shared(kernel.entry, bytes);
  call.launch(kernel.entry,
              {tiles * (plan.side_by_side ? slices.count : 1), kFittedThreads, 1, bytes},
              {p, x, y, plan.transposed, static_cast<unsigned>(tiles), slices.length,
               plan.side_by_side ? sums : nullptr});
  if (plan.side_by_side) add_slices(call, p, sums, slices.count);
}

void add_slices(const Call& call, const Product& p, const float* sums, Size count) {
  call.launch(count <= 16 ? add_slices_kernel<8> : add_slices_kernel<32>,
              {ceil_div(p.m * p.n, kAddingThreads), kAddingThreads}, p, Divisor(p.n), sums,
              static_cast<int>(count));
}

}  // namespace kassay::cuda
