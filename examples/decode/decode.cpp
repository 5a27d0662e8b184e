// One decode step, captured once as a CUDA graph and replayed for every token. The position lives
// on the device and the step itself advances it, so nothing in the graph ever needs updating.
//
// The program decodes 100 tokens by direct calls and again by replays, and fails unless every bit
// agrees. With kassay installed:
//
//   nvcc -std=c++20 -cudart shared decode.cpp -lkassay_kernels -o decode && ./decode

#include <cuda_runtime_api.h>
#include <kassay/kernels.h>

#include <cmath>
#include <cstdio>
#include <memory>
#include <random>
#include <set>
#include <stdexcept>
#include <vector>

#include "../tensor.hpp"

namespace {

constexpr std::int64_t kTokens = 100;
constexpr std::int64_t kHeads = 8;
constexpr std::int64_t kKvHeads = 2;
constexpr std::int64_t kHeadSize = 128;
constexpr std::int64_t kWidth = (kHeads + 2 * kKvHeads) * kHeadSize;

struct Decoder {
  cudaStream_t stream;
  Tensor update{stream, kF32, {1, kWidth}};
  Tensor residual{stream, kF32, {1, kWidth}};
  Tensor normed{stream, kF32, {1, kWidth}};
  Tensor cos{stream, kF32, {kTokens, kHeadSize / 2}};
  Tensor sin{stream, kF32, {kTokens, kHeadSize / 2}};
  Tensor position{stream, kU32, {1}};
  Tensor q{stream, kF32, {kHeads * kHeadSize}};
  Tensor k_cache{stream, kBf16, {kTokens, kKvHeads* kHeadSize}};
  Tensor v_cache{stream, kBf16, {kTokens, kKvHeads* kHeadSize}};

  // None of the three ops needs a workspace.
  void enqueue_step() const {
    kassay_add_rms_norm_args norm = kassay_add_rms_norm_init();
    norm.x = norm.residual = residual;
    norm.update = update;
    norm.y = normed;
    check(kassay_add_rms_norm(&norm, stream));

    // A model's projection goes here. In its place, the row itself serves as the vector qkv.
    DLTensor qkv = *norm.y;
    qkv.ndim = 1;
    qkv.shape = &norm.y->shape[1];
    kassay_qk_norm_rope_cache_args rope = kassay_qk_norm_rope_cache_init();
    rope.qkv = &qkv;
    rope.cos = cos;
    rope.sin = sin;
    rope.position = position;
    rope.q = q;
    rope.k_cache = k_cache;
    rope.v_cache = v_cache;
    rope.heads = kHeads;
    rope.kv_heads = kKvHeads;
    check(kassay_qk_norm_rope_cache(&rope, stream));

    kassay_increment_args advance = kassay_increment_init();
    advance.values = position;
    check(kassay_increment(&advance, stream));
  }
};

auto capture(const Decoder& decoder) {
  cudaGraph_t graph = nullptr;
  check(cudaStreamBeginCapture(decoder.stream, cudaStreamCaptureModeGlobal));
  decoder.enqueue_step();
  check(cudaStreamEndCapture(decoder.stream, &graph));
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph));
  check(cudaGraphDestroy(graph));
  return std::shared_ptr<CUgraphExec_st>(executable, cudaGraphExecDestroy);
}

double angle(std::size_t entry) {
  const std::size_t position = entry / (kHeadSize / 2);
  const std::size_t pair = entry % (kHeadSize / 2);
  return position * std::pow(10000.0, -2.0 * pair / kHeadSize);
}

// The query of each step, and then the state that the last leaves.
std::vector<Words> decode(cudaStream_t stream, bool from_graph) {
  Decoder decoder{stream};
  decoder.cos.fill([](std::size_t entry) { return std::cos(angle(entry)); });
  decoder.sin.fill([](std::size_t entry) { return std::sin(angle(entry)); });
  const auto graph = from_graph ? capture(decoder) : nullptr;

  std::mt19937 generator;
  std::normal_distribution<float> normal;
  std::vector<Words> results;
  for (int token = 0; token < kTokens; ++token) {
    decoder.update.fill([&](std::size_t) { return normal(generator); });
    if (from_graph) {
      check(cudaGraphLaunch(graph.get(), stream));
    } else {
      decoder.enqueue_step();
    }
    results.push_back(decoder.q.bits());
  }
  if (decoder.position.bits().front() != kTokens || decoder.k_cache.bits().back() == 0 ||
      std::set(results.begin(), results.end()).size() != kTokens) {
    throw std::runtime_error("the steps did not each give a new query and fill the cache");
  }
  results.insert(results.end(),
                 {decoder.residual.bits(), decoder.k_cache.bits(), decoder.v_cache.bits()});
  return results;
}

}  // namespace

int main() try {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));
  if (decode(stream, true) != decode(stream, false))
    throw std::runtime_error("the replays differ from direct calls");
  check(cudaStreamDestroy(stream));
  std::printf("%d replays equal direct calls, bit for bit\n", static_cast<int>(kTokens));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "decode: %s\n", error.what());
  return 1;
}
