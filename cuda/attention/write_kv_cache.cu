// A thread takes the same pack of a token's keys and values.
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

struct NewTokens {
  const std::uint32_t* slots;
  Size tokens;
  int head_size;
  Divisor by_packs_in_head, by_heads, by_page_size;
};

template <class T, bool InRows>
__global__ void __launch_bounds__(kThreads)
    write_kernel(View<const T> k, View<const T> v, NewTokens g, Caches caches) {
  constexpr int N = kPackSize<T>;
  constexpr int kBits = InRows ? 0 : kTokenBits;
  const auto [rest, pack] =
      g.by_packs_in_head.divide((Size{blockIdx.x} * kThreads + threadIdx.x) >> kBits);
  const auto [group, head] = g.by_heads.divide(rest);
  const Size token = (group << kBits) + threadIdx.x % (1 << kBits);
  if (token >= g.tokens) return;
  const Size row = InRows ? rest : token * caches.kv_heads + head;
  const int col = static_cast<int>(pack) * N;
  const int count = g.head_size - col;
  const auto keys = load_pack(k.at(row, col), count);
  const auto values = load_pack(v.at(row, col), count);
  const auto [page, slot] = g.by_page_size.divide(g.slots[token]);
  if (page >= caches.pages || g.slots[token] > INT32_MAX) return;

  const auto write = [&, page = page, slot = slot, head = head](const Cache& cache,
                                                                const auto& fresh) {
    const float inverse = 1.0F / cache.scale();
    const auto scaled = generate<N>([&](int i) { return fresh[i] * inverse; });
    const Size first = cache.head_at(page, slot, head);
    auto* const bytes = static_cast<std::uint8_t*>(cache.data) + first;
    T* const elements = static_cast<T*>(cache.data) + first;
    Size offset = InRows ? col : cache.offset_of(col);
    if (InRows || cache.run % N == 0) {
      return caches.is_quantized ? caches.format.store(bytes + offset, scaled, count)
                                 : write_pack(elements + offset, scaled, count);
    }
    int left_in_run = cache.run - col % cache.run;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i >= count) break;
      if (caches.is_quantized) {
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
  with_storage(call, [&]<class T>() {
    const Size packs = ceil_div(head_size, kPackSize<T>);
    const Size together = caches.in_rows ? 1 : 1 << kTokenBits;
    const Size rows = ceil_div(slots.cols, together) * together * k.shape[1];
    call.launch(
        caches.in_rows ? write_kernel<T, true> : write_kernel<T, false>,
        {ceil_div(rows * packs, kThreads), kThreads}, k, v,
        {static_cast<const std::uint32_t*>(slots.data), slots.cols, static_cast<int>(head_size),
         Divisor(packs), Divisor(k.shape[1]), Divisor(caches.page_size)},
        caches);
  });
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(write_kv_cache)
