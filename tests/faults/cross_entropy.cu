#include "faults.cuh"

namespace {

enum Fault { kSound, kScalarUpstream, kLogOfProbability };

__global__ void loss_kernel(const float* logits, const std::uint32_t* target, float* loss,
                            Size rows, Size cols, int fault) {
  const Size row = thread_index();
  if (row >= rows) return;
  const float* z = logits + row * cols;
  float largest = -INFINITY;
  for (Size col = 0; col < cols; ++col) largest = fmaxf(largest, z[col]);
  float sum = 0;
  for (Size col = 0; col < cols; ++col) sum += expf(z[col] - largest);
  const float gap = largest - z[target[row]];
  loss[row] = fault == kLogOfProbability ? -logf(expf(-gap) / sum) : gap + logf(sum);
}

__global__ void gradient_kernel(const float* probs, const std::uint32_t* target, const float* dloss,
                                float* dlogits, Size rows, Size cols, int fault) {
  const Size index = thread_index();
  if (index >= rows * cols) return;
  const Size row = index / cols;
  const float hot = index % cols == target[row] ? 1.0F : 0.0F;
  dlogits[index] = dloss[fault == kScalarUpstream ? 0 : row] * (probs[index] - hot);
}

}  // namespace

extern "C" int cross_entropy(const float* logits, const std::uint32_t* target, float* loss,
                             Size rows, Size cols, int fault, cudaStream_t stream) {
  return launch_over(rows, stream, loss_kernel, logits, target, loss, rows, cols, fault);
}

extern "C" int cross_entropy_backward(const float* probs, const std::uint32_t* target,
                                      const float* dloss, float* dlogits, Size rows, Size cols,
                                      int fault, cudaStream_t stream) {
  return launch_over(rows * cols, stream, gradient_kernel, probs, target, dloss, dlogits, rows,
                     cols, fault);
}
