// A thread takes the same pack of a token's keys and values; for fp8 two, since rounding them
// leaves little time to find their places.
//
// Where a page has a head in several runs, its neighbouring slots lie side by side. Neighbouring
// lanes then take neighbouring tokens, so that a prefill's slots fill whole sectors.
//
// Reference: reference/attention/gathered.hpp
// Contract: contracts/ops/attention/paged.cpp
// Check: kassay check write_kv_cache

#include "cuda/attention/cache.cuh"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 128;
// 16 tokens: a sector of halves, and the usual page.
constexpr int kTokenBits = 4;
template <bool Quantized>
constexpr int kPacksOf = Quantized ? 2 : 1;

struct NewTokens {
  const std::uint32_t* slots;
  Size tokens;
  int head_size;
  Divisor by_lanes_to_head, by_heads, by_page_size;
};

template <class T, bool InRows, bool Quantized>
__global__ void __launch_bounds__(kThreads)
    write_kernel(View<const T> k, View<const T> v, NewTokens g, Caches caches) {
  constexpr int N = kPackSize<T>;
  constexpr int kBits = InRows ? 0 : kTokenBits;
  constexpr int kPacks = kPacksOf<Quantized>;
  constexpr int kCount = kPacks * N;
  const auto [rest, lane] =
      g.by_lanes_to_head.divide((Size{blockIdx.x} * kThreads + threadIdx.x) >> kBits);
  const auto [group, head] = g.by_heads.divide(rest);
  const Size token = (group << kBits) + threadIdx.x % (1 << kBits);
  if (token >= g.tokens) return;
  const Size row = InRows ? rest : token * caches.kv_heads + head;
  const int col = static_cast<int>(lane) * kCount;
  const int count = g.head_size - col;
  const auto keys = load_packs<kPacks>(k.at(row, col), N, count);
  const auto values = load_packs<kPacks>(v.at(row, col), N, count);
  const auto [page, slot] = g.by_page_size.divide(g.slots[token]);
  if (page >= caches.pages || g.slots[token] > INT32_MAX) return;

  const auto write = [&, page = page, slot = slot, head = head](const Cache& cache,
                                                                const auto& packs) {
    const float inverse = 1.0F / cache.scale();
    const auto scaled = generate<kCount>([&](int i) { return packs[i / N][i % N] * inverse; });
    const Size first = cache.head_at(page, slot, head);
    auto* const bytes = static_cast<std::uint8_t*>(cache.data) + first;
    T* const elements = static_cast<T*>(cache.data) + first;
    Size offset = InRows ? col : cache.offset_of(col);
    if (InRows || cache.run % kCount == 0) {
      return Quantized ? caches.format.store(bytes + offset, scaled, count)
                       : write_pack(elements + offset, scaled, count);
    }
    int left_in_run = cache.run - col % cache.run;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (i >= count) break;
      if (Quantized) {
        bytes[offset] =
            caches.format.as_fp8(generate<4>([&](int j) { return scaled[i / 4 * 4 + j]; })) >>
            i % 4 * 8;
      } else {
        elements[offset] = static_cast<T>(scaled[i]);
      }
      offset += left_in_run > 1 ? 1 : cache.run_step - cache.run + 1;
      left_in_run = left_in_run > 1 ? left_in_run - 1 : cache.run;
    }
  };
  write(caches.keys, keys);
  write(caches.values, values);
}

void write_kv_cache(const kassay_write_kv_cache_args& args, Call& call) {
  const Tensor k = call.input("k", args.k, {kAny, kAny, kAny});
  const Size head_size = setting("the head_size of k", k.cols, 1, Size{1} << 30);
  const Tensor v = call.input("v", args.v, {k.shape[0], k.shape[1], head_size});
  const Tensor slots = call.input("slots", args.slots, {k.shape[0]}, {.type = Type::i32});
  const Tensor k_scale = cache_scale(call, "k_scale", args.k_scale);
  const Tensor v_scale = cache_scale(call, "v_scale", args.v_scale);
  Caches caches =
      caches_of(args, k, k.shape[1], [&](auto... operand) { return call.output(operand...); });
  caches.keys.given_scale = k_scale;
  caches.values.given_scale = v_scale;
  if (!call.ready()) return;
  const auto launch = [&]<class T, bool Quantized>() {
    const Size lanes = ceil_div(head_size, kPacksOf<Quantized> * kPackSize<T>);
    const Size together = caches.in_rows ? 1 : 1 << kTokenBits;
    const Size rows = ceil_div(slots.cols, together) * together * k.shape[1];
    call.launch(
        caches.in_rows ? write_kernel<T, true, Quantized> : write_kernel<T, false, Quantized>,
        {ceil_div(rows * lanes, kThreads), kThreads}, k, v,
        {static_cast<const std::uint32_t*>(slots.data), slots.cols, static_cast<int>(head_size),
         Divisor(lanes), Divisor(k.shape[1]), Divisor(caches.page_size)},
        caches);
  };
  with_storage(call, [&]<class T>() {
    caches.is_quantized ? launch.operator()<T, true>() : launch.operator()<T, false>();
  });
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(write_kv_cache)
