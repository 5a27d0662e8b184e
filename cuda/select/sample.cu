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

#include "cuda/select/crossing.cuh"
#include "cuda/select/maxima.cuh"
#include "kassay/kernels/select.h"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kPacks = 4;
constexpr Size kSegmentBytes = kPacks * kWarp * kPackBytes;
constexpr Size kLongestShortRow = 4096;
// A row with more tokens in doubt, such as one of equal logits, is left to one block.
constexpr std::uint32_t kMostListed = 4096;
// Keys span 32 binades, so a bin is 1/32 of one.
constexpr int kBinBits = 10;
constexpr int kBins = 1 << kBinBits;
constexpr int kBitsInBin = 32 - kBinBits;
constexpr int kInLine = 16;  // entries of eight bytes
constexpr Size kBlocksToFillAGpu = 1024;

struct Token {
  std::uint32_t key, mass;
};

struct Request {
  View<const float> temperature, top_p, uniform;
  View<const std::uint32_t> top_k;
  Size seed;
  int cols;
  bool from_probs, joint;

  // 0 for no limit.
  __device__ std::uint32_t k_of(Size row) const {
    return top_k && top_k[row] < cols ? top_k[row] : 0;
  }
  __device__ float p_of(Size row) const { return top_p ? top_p[row] : 1; }
  // SplitMix64 of the seed, and then of the row.
  __device__ double uniform_of(Size row) const {
    if (uniform) return uniform[row];
    const auto mixed = [](std::uint64_t bits) {
      bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
      bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
      return bits ^ bits >> 31;
    };
    return static_cast<double>(mixed(mixed(seed) + (row + 1) * 0x9e3779b97f4a7c15U) >> 11) *
           0x1p-53;
  }
};

class Weigher {
 public:
  __device__ Weigher(const Request& request, Size row, float top)
      : from_probs_(request.from_probs),
        top_(as_logit(top)),
        factor_((from_probs_ ? 1 : float{kLog2E}) /
                (request.temperature ? request.temperature[row] : 1)) {}

  // What pads a row: it has no mass.
  __device__ float nothing() const { return from_probs_ ? 0 : -kInfinity; }
  // Conversions saturate, and take NaN to 0.
  __device__ Token operator()(float x) const {
    const float gap = gap_of(as_logit(x));
    return {__float2uint_rz(gap * 0x1p27F), mass_of(gap)};
  }

  // Calls visit(i, bin, mass) on each element. A conversion costs as much as the exponential, so an
  // addition finds the bin.
  template <class T, int N, class Visit>
  __device__ void for_each(const Array<Pack<T, N, true>, kPacks>& packs, Visit visit) const {
    auto logits = generate<kPacks * N>([&](int i) { return packs[i / N][i % N]; });
    if (from_probs_) logits = generate<kPacks * N>([&](int i) { return __log2f(logits[i]); });
#pragma unroll
    for (int i = 0; i < kPacks * N; ++i) {
      const float gap = gap_of(logits[i]);
      const float sum = __fmaf_rd(__saturatef(gap * 0x1p-5F), kBins, 0x1p23F);
      visit(i, min(__float_as_uint(sum) - __float_as_uint(0x1p23F), kBins - 1U), mass_of(gap));
    }
  }

 private:
  __device__ float as_logit(float x) const { return from_probs_ ? __log2f(x) : x; }
  __device__ float gap_of(float logit) const { return (top_ - logit) * factor_; }
  __device__ static std::uint32_t mass_of(float gap) {
    return __float2uint_rn(flushing_exp2(-gap) * 0x1p32F);
  }

  bool from_probs_;
  float top_, factor_;
};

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
  std::uint32_t low, high, listed;
  float top;
};

struct alignas(8) Listed {
  int position;
  float x;
};

struct LongRows {
  Maxima maxima;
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

template <class T>
__device__ auto load_segment(View<const T> x, Size row, int first, int cols, float fill) {
  const int col = column_of<T>(first, 0);
  return load_packs<kPacks>(x.at(row, col), kWarp * kPackSize<T>, cols - col, fill);
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    histogram_kernel(View<const T> x, Request request, LongRows rows, unsigned blocks_in_row) {
  constexpr int kWarps = kThreads / kWarp;
  __shared__ std::uint32_t lows[kBins], highs[kBins], counts[kBins];
  const Size row = (gridDim.x - 1 - blockIdx.x) / blocks_in_row;
  const int part = blockIdx.x % blocks_in_row;
  Plan& plan = rows.plans[row];
  const float top = value_of(rows.maxima.of_row(row, kWarp));
  if (part == 0 && threadIdx.x == 0) plan.top = top;
  const Weigher weigh(request, row, top);
  const bool counts_tokens = request.k_of(row) != 0;
  if (!counts_tokens && request.p_of(row) >= 1) return;
  for (int bin = threadIdx.x; bin < kBins; bin += kThreads)
    lows[bin] = highs[bin] = counts[bin] = 0;
  __syncthreads();
  for (int segment = part * kWarps + threadIdx.x / kWarp; segment < rows.maxima.segments;
       segment += blocks_in_row * kWarps) {
    const auto packs =
        load_segment(x, row, segment * rows.maxima.length, request.cols, weigh.nothing());
    // Carries are rare, and a branch on each would wait for one addition before the next.
    std::uint32_t carries = 0;
    weigh.for_each(packs, [&](int i, std::uint32_t bin, std::uint32_t mass) {
      // Tokens with no mass all have the last bin, where they would queue.
      if (atomicAdd(&lows[mass != 0 ? bin : threadIdx.x], mass) > ~mass) carries |= 1U << i;
    });
    for (; carries != 0; carries &= carries - 1) {
      const int col = column_of<T>(segment * rows.maxima.length, __ffs(carries) - 1);
      atomicAdd(&highs[weigh(*x.at(row, col)).key >> kBitsInBin], 1);
    }
    if (!counts_tokens) continue;
    weigh.for_each(packs, [&](int, std::uint32_t bin, std::uint32_t mass) {
      if (mass != 0) atomicAdd(&counts[bin], 1);
    });
  }
  __syncthreads();
  for (int bin = threadIdx.x; bin < kBins; bin += kThreads) {
    if (const Amount mass = Amount{highs[bin]} << 32 | lows[bin]; mass != 0)
      atomicAdd(&plan.masses[bin], mass);
    if (counts[bin] != 0) atomicAdd(&plan.counts[bin], counts[bin]);
  }
}

__global__ void __launch_bounds__(kThreads) plan_kernel(Request request, Plan* plans) {
  constexpr int kOwn = kBins / kThreads;
  Plan& plan = plans[blockIdx.x];
  const auto masses =
      generate<kOwn>([&](int j) { return plan.masses[j * kThreads + threadIdx.x]; });
  const auto counts =
      generate<kOwn>([&](int j) -> Amount { return plan.counts[j * kThreads + threadIdx.x]; });
  const auto crossing = [](const auto& amounts, Amount target) {
    return find_crossing(kBinBits, target, [&](auto add) {
#pragma unroll
      for (int j = 0; j < kOwn; ++j) add(j * kThreads + threadIdx.x, amounts[j]);
    });
  };
  const auto sum_before = [](const auto& amounts, std::uint32_t end) {
    return sum_over_block([&](auto add) {
#pragma unroll
      for (int j = 0; j < kOwn; ++j) add(j * kThreads + threadIdx.x < end ? amounts[j] : 0);
    });
  };
  const std::uint32_t k = request.k_of(blockIdx.x);
  const float p = request.p_of(blockIdx.x);
  const Amount total = sum_before(masses, kBins);
  const std::uint32_t of_k = k != 0 ? crossing(counts, k - 1).key : kNoCrossing;
  // The top k have at least the mass of the bins before their last.
  const Amount least = request.joint || of_k == kNoCrossing ? total : sum_before(masses, of_k);
  const std::uint32_t of_p = p < 1 ? crossing(masses, nucleus_target(p, least)).key : kNoCrossing;
  const std::uint32_t low = min(min(of_k, of_p), kBins);
  const Amount mass_above = sum_before(masses, low);
  const Amount count_above = k != 0 ? sum_before(counts, low) : 0;
  if (threadIdx.x != 0) return;
  plan.total = total;
  plan.mass_above = mass_above;
  plan.count_above = count_above;
  plan.low = low;
  plan.high = (of_k != kNoCrossing ? of_k : low) + 1;
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    list_kernel(View<const T> x, Request request, LongRows rows, Size segments,
                Divisor by_segments) {
  const Size index = (Size{blockIdx.x} * kThreads + threadIdx.x) / kWarp;
  if (index >= segments) return;
  const auto [row, segment] = by_segments.divide(index);
  const int first = static_cast<int>(segment) * rows.maxima.length;
  const auto packs = load_segment(x, row, first, request.cols, request.from_probs ? 0 : -kInfinity);
  Plan& plan = rows.plans[row];
  const Weigher weigh(request, row, plan.top);
  const std::uint32_t low = plan.low;
  const std::uint32_t high = plan.high;
  Amount above = 0;
  std::uint32_t in_doubt = 0;
  weigh.for_each(packs, [&](int i, std::uint32_t bin, std::uint32_t mass) {
    if (bin < low) above += mass;
    if (bin - low < high - low && mass != 0) in_doubt |= 1U << i;
  });
  const int lane = threadIdx.x % kWarp;
  std::uint32_t place = in_doubt != 0 ? atomicAdd(&plan.listed, __popc(in_doubt)) : 0;
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2)
    above += __shfl_xor_sync(kAllLanes, above, distance);
  if (lane == 0) rows.above[index] = above;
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
  if (is_listed && threadIdx.x * kInLine < rows.maxima.segments)
    prefetch(rows.above + row * rows.maxima.segments + threadIdx.x * kInLine);
  const Amount mass_above = is_listed ? plan->mass_above : 0;
  const std::uint32_t first_key = is_listed ? plan->low << kBitsInBin : 0;
  const int key_bits = is_listed ? kBitsInBin + bits_for(plan->high - plan->low) : 32;
  const auto last_key = [&](bool by_count, Amount target) {
    const Crossing found = find_crossing(key_bits, target, [&](auto add) {
      for_each_token(
          [&](int, Token t) { add(t.key - first_key, by_count ? min(t.mass, 1U) : t.mass); });
    });
    return found.key == kNoCrossing ? kNoCrossing : first_key + found.key;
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
  const int segments = is_listed ? rows.maxima.segments : 0;
  const int shift = is_listed ? bits_for(rows.maxima.length) : 0;
  const auto kept = [&](auto add) {
    for (int segment = threadIdx.x; segment < segments; segment += blockDim.x)
      add(segment, rows.above[row * segments + segment]);
    for_each_token([&](int col, Token t) { add(col >> shift, t.key <= limit ? t.mass : 0); });
  };
  const Amount mass =
      sum_over_block([&](auto add) { kept([&](int, Amount amount) { add(amount); }); });
  const Amount target =
      min(__double2ull_rd(request.uniform_of(row) * static_cast<double>(mass)), mass - 1);
  Crossing found = find_crossing(bits_for(is_listed ? segments : count), target, kept);
  if (is_listed && found.key != kNoCrossing) {
    const int first = found.key << shift;
    const int length = min(rows.maxima.length, request.cols - first);
    const int each = rows.maxima.length / blockDim.x;
    const int own = threadIdx.x * each;
    found.key = first + find_crossing(shift, target - found.before, [&](auto add) {
#pragma unroll 1
                          for (int col = own; col < min(own + each, length); ++col) {
                            const Token t = weigh(x.at(row, first + col));
                            add(col, t.key <= limit ? t.mass : 0);
                          }
                        }).key;
  }
  // A row with no mass gives −1.
  if (threadIdx.x == 0) token[row] = found.key;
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
  LongRows rows{segments_of(x, kSegmentBytes)};
  const bool is_long = x.cols > kLongestShortRow && x.rows > 0;
  const Size segments = x.rows * rows.maxima.segments;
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
    const Size blocks_in_row = std::min(ceil_div(rows.maxima.segments, kThreads / kWarp),
                                        ceil_div(kBlocksToFillAGpu, x.rows));
    with_storage(call, [&]<class T>() {
      call.launch(histogram_kernel<T>, {x.rows * blocks_in_row, kThreads}, x, request, rows,
                  blocks_in_row);
      call.launch(plan_kernel, {x.rows, kThreads}, request, rows.plans);
      call.launch(list_kernel<T>, {ceil_div(segments * kWarp, kThreads), kThreads}, x, request,
                  rows, segments, Divisor(rows.maxima.segments));
    });
  }
  call.launch(draw_kernel, {x.rows, lanes_for(std::max<Size>(x.cols / 8, kWarp), kThreads)}, x,
              request, rows, token);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(sample)
