// A thread takes the same pack of a token's keys and values.
//
// Reference: reference/attention/gathered.hpp
// Contract: contracts/ops/attention/paged.cpp
// Check: kassay check write_kv_cache

#include "cuda/attention/cache.cuh"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 128;

struct NewTokens {
  const std::uint32_t* slots;
  Size tokens;
  int head_size;
  Divisor by_packs_in_head, by_heads, by_page_size;
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    write_kernel(View<const T> k, View<const T> v, NewTokens g, Caches caches) {
  constexpr int N = kPackSize<T>;
  const auto [row, pack] = g.by_packs_in_head.divide(Size{blockIdx.x} * kThreads + threadIdx.x);
  const auto [token, head] = g.by_heads.divide(row);
  if (token >= g.tokens) return;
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
    if (caches.in_rows) {
      return caches.is_quantized ? caches.format.store(bytes + col, scaled, count)
                                 : write_pack(elements + col, scaled, count);
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i >= count) break;
      const Size offset = cache.offset_of(col + i);
      if (caches.is_quantized) {
        bytes[offset] =
            caches.format.as_fp8(generate<4>([&](int j) { return scaled[i / 4 * 4 + j]; })) >>
            i % 4 * 8;
      } else {
        elements[offset] = static_cast<T>(scaled[i]);
      }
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
    call.launch(
        write_kernel<T>, {ceil_div(k.rows * packs, kThreads), kThreads}, k, v,
        {static_cast<const std::uint32_t*>(slots.data), slots.cols, static_cast<int>(head_size),
         Divisor(packs), Divisor(k.shape[1]), Divisor(caches.page_size)},
        caches);
  });
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(write_kv_cache)
