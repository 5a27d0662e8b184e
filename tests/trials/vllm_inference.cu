// C entry points for vLLM's quantisation, routing, activation and paged attention. Its source files
// are included as they are.
#include "activation_kernels.cu"
#include "moe/topk_softmax_kernels.cu"
#include "quantization/fp8/common.cu"
// The launchers would build every head size, so the kernel is launched here in the same way.
#include "attention/attention_kernels.cuh"

namespace {

constexpr int kE4m3 = static_cast<int>(at::ScalarType::Float8_e4m3fn);

struct PagedSizes {
  int batch, heads, kv_heads, max_pages;
};

template <class T, class Cached, int HeadSize, vllm::Fp8KVCacheDataType Format>
void launch_paged(void* q, void* k, void* v, int* table, int* lengths, float* k_scale,
                  float* v_scale, void* y, PagedSizes n, float scale, cudaStream_t stream) {
  constexpr int kPageSize = 16;
  constexpr int kThreads = 128;
  const int floats = std::max(n.max_pages * kPageSize, kThreads / 64 * HeadSize);
  vllm::paged_attention_v1_kernel<T, Cached, HeadSize, kPageSize, kThreads, Format, false>
      <<<dim3(n.heads, n.batch), kThreads, floats * sizeof(float), stream>>>(
          static_cast<T*>(y), static_cast<T*>(q), static_cast<Cached*>(k), static_cast<Cached*>(v),
          n.kv_heads, scale, table, lengths, n.max_pages, nullptr, n.heads * HeadSize,
          n.kv_heads * HeadSize * kPageSize, HeadSize * kPageSize, k_scale, v_scale, 0, 0, 0, 0, 0);
}

}  // namespace

extern "C" {

int call_silu_and_mul(void* x, void* y, int64_t rows, int64_t cols, int dtype,
                      cudaStream_t stream) {
  at::cuda::current_stream = stream;
  torch::Tensor input{x, {rows, 2 * cols}, dtype};
  torch::Tensor output{y, {rows, cols}, dtype};
  silu_and_mul(output, input);
  return cudaGetLastError();
}

int call_fp8_quant(void* x, void* limit, void* q, void* scale, int64_t rows, int64_t cols,
                   int per_tensor, int is_fixed, int dtype, cudaStream_t stream) {
  at::cuda::current_stream = stream;
  const torch::Tensor input{x, {rows, cols}, dtype};
  torch::Tensor output{q, {rows, cols}, kE4m3};
  torch::Tensor scales{scale, {per_tensor != 0 ? 1 : rows}};
  if (is_fixed != 0) {
    static_scaled_fp8_quant(output, input, scales);
  } else if (per_tensor != 0) {
    dynamic_scaled_fp8_quant(output, input, scales);
  } else {
    dynamic_per_token_scaled_fp8_quant(
        output, input, scales,
        limit != nullptr ? std::optional(torch::Tensor{limit, {1}}) : std::nullopt);
  }
  return cudaGetLastError();
}

int call_topk_softmax(float* logits, float* weights, int* indices, float* workspace, int rows,
                      int experts, int k, cudaStream_t stream) {
  vllm::moe::topkGatingSoftmaxKernelLauncher(logits, weights, indices,
                                             reinterpret_cast<int*>(workspace + rows * experts),
                                             workspace, rows, experts, k, stream);
  return cudaGetLastError();
}

int call_paged_attention(void* q, void* k, void* v, int* table, int* lengths, float* k_scale,
                         float* v_scale, void* y, int batch, int heads, int kv_heads, int max_pages,
                         float scale, int dtype, cudaStream_t stream) {
  using Format = vllm::Fp8KVCacheDataType;
  const auto launch = k_scale != nullptr ? launch_paged<uint16_t, uint8_t, 64, Format::kFp8E4M3>
                      : dtype == 1       ? launch_paged<uint16_t, uint16_t, 64, Format::kAuto>
                                   : launch_paged<__nv_bfloat16, __nv_bfloat16, 64, Format::kAuto>;
  launch(q, k, v, table, lengths, k_scale, v_scale, y, {batch, heads, kv_heads, max_pages}, scale,
         stream);
  return cudaGetLastError();
}
}
