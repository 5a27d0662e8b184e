#include "cuda/common/dataflow.cuh"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 256;

__global__ void clear_kernel(Counter* counters, Size count, Counter* status) {
  const Size index = Size{blockIdx.x} * kThreads + threadIdx.x;
  if (index < count) counters[index] = 0;
  if (index == count && status != nullptr) *status = 0;
}

}  // namespace

void clear_counters(const Call& call, Counter* counters, Size count, Counter* status) {
  call.launch(clear_kernel, {ceil_div(count + 1, kThreads), kThreads}, counters, count, status);
}

}  // namespace kassay::cuda
