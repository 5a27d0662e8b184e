// The caches of keys and values, in pages.
#pragma once

#include "cuda/common/quantized.cuh"
#include "kassay/kernels/attention.h"

namespace kassay::cuda {

// In every layout, a token's head lies in runs of elements that are evenly spaced.
struct Cache {
  void* data;
  Size page_step, slot_step, head_step, run_step;
  int run;
  View<const float> given_scale;

  __device__ Size head_at(Size page, Size slot, Size head) const {
    return page * page_step + slot * slot_step + head * head_step;
  }
  __device__ Size offset_of(int col) const { return col / run * run_step + col % run; }
  __device__ float scale() const { return given_scale ? given_scale[0] : 1; }
};

struct Caches {
  Cache keys, values;
  Size pages, page_size, kv_heads;
  ByteFormat format;
  bool is_quantized;
  bool in_rows;  // a token's head is one run
  bool aligned;  // and is made of whole packs, or of their bytes
  bool is_e5m2;
  bool codes_in_packs;  // even 16 of its codes make an aligned pack
};

// Validates k_cache and v_cache through `validate(name, tensor, shape, rule)`.
template <class Args, class Validate>
Caches caches_of(const Args& args, const Tensor& fresh, Size heads, Validate validate) {
  const Size size = fresh.cols;
  const Size layout = setting("cache_layout", args.cache_layout, KASSAY_NHD, KASSAY_SPLIT_KEYS);
  const Rule rule{args.k_cache != nullptr && args.k_cache->dtype.bits == 8 ? Type::quantized
                                                                           : Type::storage};
  const Tensor k =
      layout == KASSAY_NHD ? validate("k_cache", args.k_cache, Shape{kAny, kAny, heads, size}, rule)
      : layout == KASSAY_HND
          ? validate("k_cache", args.k_cache, Shape{kAny, heads, kAny, size}, rule)
          : validate("k_cache", args.k_cache, Shape{kAny, heads, kAny, kAny, kAny}, rule);
  if (k.type == Type::i8) refuse("k_cache must be e4m3, e5m2, or of the type of %s", fresh.name);
  const bool is_split = layout == KASSAY_SPLIT_KEYS;
  if (is_split && k.shape[2] * k.cols != size)
    refuse("k_cache has packs that do not make up a head");
  const Size pages = setting("the number of pages of k_cache", k.shape[0], 0, INT32_MAX);
  const Size page_size = setting("the page_size of k_cache", k.shape[layout + 1], 1, Size{1} << 30);
  heads = k.shape[layout == KASSAY_NHD ? 2 : 1];
  const Tensor v = validate(
      "v_cache", args.v_cache,
      Shape{pages, k.shape[1], is_split ? size : k.shape[2], is_split ? page_size : size}, rule);
  const auto laid_out = [&](const Tensor& cache, Size runs, bool slots_are_columns) {
    const Size head_step = (layout == KASSAY_NHD ? 1
                            : slots_are_columns  ? runs
                                                 : runs * page_size) *
                           cache.stride;
    return Cache{cache.data,
                 heads * head_step * (layout == KASSAY_NHD ? page_size : 1),
                 layout == KASSAY_NHD ? heads * cache.stride
                 : slots_are_columns  ? 1
                                      : cache.stride,
                 head_step,
                 (slots_are_columns ? 1 : page_size) * cache.stride,
                 static_cast<int>(size / runs)};
  };
  return {laid_out(k, is_split ? k.shape[2] : 1, false),
          laid_out(v, is_split ? size : 1, is_split),
          pages,
          page_size,
          heads,
          ByteFormat(k.type),
          rule.type == Type::quantized,
          !is_split,
          !is_split && in_whole_packs({k, v}, kPackBytes / fresh.element_bytes * k.element_bytes),
          k.type == Type::e5m2,
          in_whole_packs({k, v}, kPackBytes)};
}

inline Tensor cache_scale(Call& call, const char* name, const DLTensor* tensor) {
  return call.input(name, tensor, {1}, {.type = Type::f32, .optional = true});
}

}  // namespace kassay::cuda
