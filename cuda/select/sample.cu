// Sampling with no sort. A token's key is its gap to the row's maximum, and its mass is its weight,
// both in fixed point, so a row gives the same token however its work is split. Top-k, top-p and
// the draw are then each a search for where a sum passes a target. Ties with the last token are
// kept.
//
// One block does that for a short row. A long one is first read three times by many blocks: for
// its maximum; for a histogram of keys, which shows in which bins the last token can lie; and for
// a list of the tokens in those bins, with the mass of likelier ones in each segment. Each pass
// starts where the last ended, which L2 still holds.
//
// Reference: reference/select/rows.hpp
// Contract: contracts/ops/select/sample.cpp
// Check: kassay check sample

#include <algorithm>

#include "cuda/common/dataflow.cuh"
#include "cuda/select/crossing.cuh"
#include "cuda/select/maxima.cuh"
#include "cuda/select/weigher.cuh"
#include "kassay/kernels/select.h"

namespace kassay::cuda {
namespace {

using namespace sampling;

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarp;
constexpr int kListThreads = 128;
constexpr int kOfLane = 32;
constexpr int kSegment = kOfLane * kWarp;
constexpr Size kBytesOfMaximum = 2048;
constexpr Size kLongestShortRow = 4096;
// A row with more tokens in doubt, such as one of equal logits, is left to one block.
constexpr std::uint32_t kMostListed = 4096;
// Keys span 32 binades, so a bin is 1/32 of one.
constexpr int kBinBits = 10;
constexpr int kBins = 1 << kBinBits;
constexpr int kBitsInBin = 32 - kBinBits;
constexpr float kBinsInBinade = kKeysInBinade / (1 << kBitsInBin);
constexpr int kInLine = 16;  // entries of eight bytes
constexpr Size kBlocksToFillAGpu = 512;

// The sum that the kept tokens must pass to have the share p of `mass`.
__device__ Amount nucleus_target(float p, Amount mass) {
  return max(__double2ull_ru(p * static_cast<double>(mass)), Amount{1}) - 1;
}

__device__ int bits_for(std::uint32_t count) { return 32 - __clz(count - 1); }

// What is known of a long row. The last token kept lies in the bins from `low` to before `high`.
struct Plan {
  Amount masses[kBins];
  std::uint32_t counts[kBins];
  Amount total, mass_above, count_above;
  std::uint32_t low, high, listed, finished_blocks;
  float top;
};

struct alignas(8) Listed {
  int position;
  float x;
};

struct LongRows {
  Maxima maxima;
  int segments;   // of a row
  Plan* plans;    // null for short rows
  Listed* list;   // kMostListed for each row
  Amount* above;  // for each segment, the mass of the bins before `low`
};

// Of the lane's element i, in the segment from `first` on.
template <class T>
__device__ int column_of(int first, int i) {
  constexpr int N = kPackSize<T>;
  return first + (i / N * kWarp + threadIdx.x % kWarp) * N + i % N;
}

template <Reuse Expected, class T>
__device__ auto load_segment(View<const T> x, const Request& request, Size row, int first) {
  const int col = column_of<T>(first, 0);
  return load_at_once<kOfLane / kPackSize<T>, Expected>(x.at(row, col), kWarp * kPackSize<T>,
                                                        request.cols - col, request.nothing());
}

// By a whole block, once the row's histogram is complete.
__device__ __noinline__ void make_plan(Plan& plan, std::uint32_t k, float p, bool joint) {
  constexpr int kOwn = kBins / kThreads;
  __shared__ Amount masses_before[kBins + 1];
  __shared__ std::uint32_t counts_before[kBins + 1];
  const int first = threadIdx.x * kOwn;
  const auto accumulate = [&](const auto* bins, auto* before) {
    const auto own = generate<kOwn>([&](int j) { return __ldcg(bins + first + j); });
    Amount sum = 0;
#pragma unroll
    for (const Amount amount : own.items) sum += amount;
    sum = sum_before_thread(sum);
    if (first == 0) before[0] = 0;
#pragma unroll
    for (int j = 0; j < kOwn; ++j) before[first + j + 1] = sum += own[j];
  };
  accumulate(plan.masses, masses_before);
  if (k != 0) accumulate(plan.counts, counts_before);
  __syncthreads();
  if (threadIdx.x != 0) return;

  // The bin in which the sum passes the target, or kBins.
  const auto crossing = [](const auto* before, Amount target) {
    std::uint32_t bin = 0;
#pragma unroll
    for (int step = kBins / 2; step > 0; step /= 2) bin += before[bin + step] <= target ? step : 0;
    return before[kBins] <= target ? kBins : bin;
  };
  const std::uint32_t of_k = k != 0 ? crossing(counts_before, k - 1) : kBins;
  // The top k have at least the mass of the bins before their last.
  const Amount least = masses_before[joint ? kBins : of_k];
  const std::uint32_t low =
      min(of_k, p < 1 ? crossing(masses_before, nucleus_target(p, least)) : kBins);
  plan.total = masses_before[kBins];
  plan.mass_above = masses_before[low];
  plan.count_above = k != 0 ? counts_before[low] : 0;
  plan.low = low;
  plan.high = (of_k < kBins ? of_k : low) + 1;
}

// The last block of a row to finish makes its plan.
template <class T>
__global__ void __launch_bounds__(kThreads, 4)
    histogram_kernel(View<const T> x, Request request, LongRows rows, unsigned blocks_in_row) {
  // Tokens past the last bin would queue there, so each lane has one more of its own for them.
  constexpr int kSlots = kBins + kWarp;
  __shared__ std::uint32_t lows[kSlots], highs[kBins], counts[kSlots];
  const Size row = (gridDim.x - 1 - blockIdx.x) / blocks_in_row;
  const int lane = threadIdx.x % kWarp;
  const int step = blocks_in_row * kWarps * kSegment;
  const int start = (blockIdx.x % blocks_in_row * kWarps + threadIdx.x / kWarp) * kSegment;
  Plan& plan = rows.plans[row];
  const float top = value_of(rows.maxima.of_row(row, kWarp));
  if (start == 0 && lane == 0) plan.top = top;
  const Weigher weigh(request, row, top);
  const std::uint32_t k = request.k_of(row);
  const float p = request.p_of(row);
  for (int slot = threadIdx.x; slot < kSlots; slot += kThreads)
    lows[slot] = highs[slot % kBins] = counts[slot] = 0;
  __syncthreads();
  // A conversion costs as much as the exponential, so an addition finds the bin.
  const auto slot_of = [&](float gap) {
    const float sum = __fmaf_rd(gap, kBinsInBinade, 0x1p23F);
    return min(__float_as_uint(sum) - __float_as_uint(0x1p23F), kBins + lane);
  };
  for (int first = start; first < request.cols && (k != 0 || p < 1); first += step) {
    const auto packs = load_segment<Reuse::possible>(x, request, row, first);
    // Carries are rare, and a branch on each would wait for one addition before the next.
    std::uint32_t carries = 0;
    const auto add_mass = [&](int, float gap, std::uint32_t mass) {
      asm("{ .reg .u32 sum; add.cc.u32 sum, %1, %2; addc.u32 %0, %0, %0; }"
          : "+r"(carries)
          : "r"(atomicAdd(&lows[slot_of(gap)], mass)), "r"(mass));
    };
    if (k == 0) {
      weigh.for_each(packs, add_mass);
    } else {
      weigh.for_each(packs, [&](int i, float gap, std::uint32_t mass) {
        add_mass(i, gap, mass);
        atomicAdd(&counts[slot_of(gap)], min(mass, 1U));
      });
    }
    for (; carries != 0; carries &= carries - 1) {
      const int col = column_of<T>(first, kOfLane - __ffs(carries));
      atomicAdd(&highs[weigh(*x.at(row, col)).key >> kBitsInBin], 1);
    }
  }
  __syncthreads();
  for (int slot = threadIdx.x; slot < kSlots; slot += kThreads) {
    const int bin = min(slot, kBins - 1);
    if (const Amount mass = Amount{slot < kBins ? highs[bin] : 0} << 32 | lows[slot]; mass != 0)
      atomicAdd(&plan.masses[bin], mass);
    if (counts[slot] != 0) atomicAdd(&plan.counts[bin], counts[slot]);
  }
  const Counter finished = from_first_thread([&] {
    Counter earlier;
    asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;"
                 : "=r"(earlier)
                 : "l"(&plan.finished_blocks)
                 : "memory");
    return earlier + 1;
  });
  if (finished == blocks_in_row) make_plan(plan, k, p, request.joint);
}

template <class T>
__global__ void __launch_bounds__(kListThreads)
    list_kernel(View<const T> x, Request request, LongRows rows, Size segments,
                Divisor by_segments) {
  const Size index = (Size{blockIdx.x} * kListThreads + threadIdx.x) / kWarp;
  if (index >= segments) return;
  const auto [row, segment] = by_segments.divide(index);
  const int first = static_cast<int>(segment) * kSegment;
  const auto packs = load_segment<Reuse::none>(x, request, row, first);
  Plan& plan = rows.plans[row];
  const Weigher weigh(request, row, plan.top);
  const auto gap_at = [](std::uint32_t bin) {
    return bin < kBins ? bin * (1 / kBinsInBinade) : kWeightlessGap;
  };
  const float low = gap_at(plan.low);
  const float high = gap_at(plan.high);
  Amount above = 0;
  std::uint32_t in_doubt = 0;
  weigh.for_each(packs, [&](int i, float gap, std::uint32_t mass) {
    above += gap < low ? mass : 0;
    if (!(gap < low) && gap < high) in_doubt |= 1U << i;
  });
  std::uint32_t place = in_doubt != 0 ? atomicAdd(&plan.listed, __popc(in_doubt)) : 0;
  above = sum_over_warp(above);
  if (threadIdx.x % kWarp == 0) rows.above[index] = above;
  for (; in_doubt != 0 && place < kMostListed; in_doubt &= in_doubt - 1) {
    const int col = column_of<T>(first, __ffs(in_doubt) - 1);
    rows.list[row * kMostListed + place++] = {col, static_cast<float>(*x.at(row, col))};
  }
}

__device__ float largest_in_row(AnyReals x, Size row, int cols) {
  __shared__ std::uint32_t key;
  if (threadIdx.x == 0) key = 0;
  std::uint32_t own = 0;
  for (int col = threadIdx.x; col < cols; col += blockDim.x)
    own = max(own, order_key(x.at(row, col)));
  own = __reduce_max_sync(kAllLanes, own);
  __syncthreads();
  if (threadIdx.x % kWarp == 0) atomicMax(&key, own);
  __syncthreads();
  return value_of(Ranked{key} << 32);
}

__global__ void __launch_bounds__(kThreads)
    draw_kernel(AnyReals x, Request request, LongRows rows, View<std::uint32_t> token) {
  const Size row = blockIdx.x;
  const Plan* const plan = rows.plans != nullptr ? rows.plans + row : nullptr;
  const Weigher weigh(request, row,
                      plan != nullptr ? plan->top : largest_in_row(x, row, request.cols));
  const bool is_listed = plan != nullptr && plan->listed <= kMostListed;
  const int count = is_listed ? plan->listed : request.cols;
  // Calls visit(position, token) on those in doubt.
  const auto for_each_token = [&](auto visit) {
#pragma unroll 1
    for (int index = threadIdx.x; index < count; index += blockDim.x) {
      const Listed own =
          is_listed ? rows.list[row * kMostListed + index] : Listed{index, x.at(row, index)};
      visit(own.position, weigh(own.x));
    }
  };
  // The searches below would wait for one line after another.
  if (is_listed && threadIdx.x * kInLine < count)
    prefetch(rows.list + row * kMostListed + threadIdx.x * kInLine);
  if (is_listed && threadIdx.x * kInLine < rows.segments)
    prefetch(rows.above + row * rows.segments + threadIdx.x * kInLine);
  const Amount mass_above = is_listed ? plan->mass_above : 0;
  const std::uint32_t first_key = is_listed ? plan->low << kBitsInBin : 0;
  // A key was a float, so one of over 24 bits ends in zeros.
  const int zeros = max(8 - __clz(first_key), 0);
  const int key_bits = is_listed ? kBitsInBin + bits_for(plan->high - plan->low) - zeros : 32;
  const auto last_key = [&](bool by_count, Amount target) {
    const Crossing found = find_crossing(key_bits, target, [&](auto add) {
      for_each_token([&](int, Token t) {
        add((t.key - first_key) >> zeros, by_count ? min(t.mass, 1U) : t.mass);
      });
    });
    // The last key of all stands for any that saturated.
    return found.key == kNoCrossing ? kNoCrossing
                                    : first_key + (found.key << zeros) + ((1U << zeros) - 1);
  };
  const auto mass_up_to = [&](std::uint32_t limit) {
    return mass_above + sum_over_block([&](auto add) {
             for_each_token([&](int, Token t) { add(t.key <= limit ? t.mass : 0); });
           });
  };

  std::uint32_t limit = kNoCrossing;
  const std::uint32_t k = request.k_of(row);
  if (k != 0) limit = last_key(true, k - 1 - (is_listed ? plan->count_above : 0));
  if (const float p = request.p_of(row); p < 1) {
    const bool of_all = request.joint || limit == kNoCrossing;
    const Amount mass =
        of_all && plan != nullptr ? plan->total : mass_up_to(of_all ? kNoCrossing : limit);
    limit = min(limit, last_key(false, nucleus_target(p, mass) - mass_above));
  }

  // With no filter there was no histogram, so the segments alone tell the mass above.
  const int segments = is_listed ? rows.segments : 0;
  const int shift = is_listed ? bits_for(kSegment) : 0;
  const auto kept = [&](auto add) {
    for (int segment = threadIdx.x; segment < segments; segment += blockDim.x)
      add(segment, rows.above[row * segments + segment]);
    for_each_token([&](int col, Token t) { add(col >> shift, t.key <= limit ? t.mass : 0); });
  };
  const Amount mass =
      sum_over_block([&](auto add) { kept([&](int, Amount amount) { add(amount); }); });
  const Amount target =
      min(__double2ull_rd(request.uniform_of(row) * static_cast<double>(mass)), mass - 1);
  const Crossing found = find_crossing(bits_for(is_listed ? segments : count), target, kept);
  if (!is_listed || found.key == kNoCrossing) {
    // A row with no mass gives −1.
    if (threadIdx.x == 0) token[row] = found.key;
    return;
  }
  constexpr int kOwn = kSegment / kThreads;
  const int first = found.key * kSegment + threadIdx.x * kOwn;
  const auto values =
      generate<kOwn>([&](int j) { return x.at(row, min(first + j, request.cols - 1)); });
  Amount sum = 0;
  const auto through = generate<kOwn>([&](int j) {
    const Token t = weigh(values[j]);
    return sum += first + j < request.cols && t.key <= limit ? t.mass : 0;
  });
  // It wraps around in the threads after the one that has the token.
  const Amount rest = target - found.before - sum_before_thread(sum);
  int col = first;
#pragma unroll
  for (const Amount amount : through.items) col += amount <= rest ? 1 : 0;
  if (rest < sum) token[row] = col;
}

void sample(const kassay_sample_args& args, Call& call) {
  constexpr Rule kOptionalF32{.type = Type::f32, .optional = true};
  const Tensor x = rows_to_rank(call, args.x);
  const Tensor temperature = call.input("temperature", args.temperature, {x.rows}, kOptionalF32);
  const Tensor top_k =
      call.input("top_k", args.top_k, {x.rows}, {.type = Type::u32, .optional = true});
  const Tensor top_p = call.input("top_p", args.top_p, {x.rows}, kOptionalF32);
  const Tensor uniform = call.input("uniform", args.uniform, {x.rows}, kOptionalF32);
  const Tensor token = call.output("token", args.token, {x.rows}, {.type = Type::i32});
  const Request request{temperature,
                        top_p,
                        uniform,
                        top_k,
                        setting("seed", args.seed, 0, INT64_MAX),
                        static_cast<int>(x.cols),
                        args.from_probs != 0,
                        args.joint != 0};
  LongRows rows{segments_of(x, kBytesOfMaximum), static_cast<int>(ceil_div(x.cols, kSegment))};
  const bool is_long = x.cols > kLongestShortRow && x.rows > 0;
  const Size segments = x.rows * rows.segments;
  const Size words_of_plans = x.rows * sizeof(Plan) / 4;
  if (is_long) {
    claim_maxima(call, x, rows.maxima);
    rows.plans = reinterpret_cast<Plan*>(call.scratch(words_of_plans));
    rows.list = reinterpret_cast<Listed*>(call.scratch(2 * x.rows * kMostListed));
    rows.above = reinterpret_cast<Amount*>(call.scratch(2 * segments));
  }
  if (!call.ready()) return;
  if (is_long) {
    find_maxima(call, x, rows.maxima, Reuse::possible, rows.plans, words_of_plans);
    const Size blocks_in_row =
        std::min(ceil_div(rows.segments, kWarps), ceil_div(kBlocksToFillAGpu, x.rows));
    with_storage(call, [&]<class T>() {
      call.launch(histogram_kernel<T>, {x.rows * blocks_in_row, kThreads}, x, request, rows,
                  blocks_in_row);
      call.launch(list_kernel<T>, {ceil_div(segments * kWarp, kListThreads), kListThreads}, x,
                  request, rows, segments, Divisor(rows.segments));
    });
  }
  call.launch(draw_kernel, {x.rows, lanes_for(std::max<Size>(x.cols / 8, kWarp), kThreads)}, x,
              request, rows, token);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(sample)
