// Faults that try the fuzzer and the report more than the checks. The op is `add`.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "faults.cuh"

namespace {

enum RareFault {
  kTwoStrayAccesses = 1,
  kLastUnwritten,
  kWrongAboveTwo,
  kBehindBranches,
  kCtrlC,
  kKilledOnceAndWrongAtSeven,
  kLateCtrlC,
};

// Each step needs instructions of its own, which the compiler may not merge with the next test.
__device__ bool is_behind_branches(const void* a, Size rows, Size cols) {
  if (cols % 16 != 0) return false;
  __threadfence_block();
  if (cols % 112 != 0) return false;
  __threadfence_block();
  if (rows % 4 != 0) return false;
  __threadfence_block();
  if (rows % 20 != 0) return false;
  __threadfence_block();
  return reinterpret_cast<std::uintptr_t>(a) % 16 != 0;
}

template <class T>
__global__ void rare_kernel(const T* a, const T* b, T* y, Size rows, Size cols, int fault) {
  const Size i = thread_index();
  const Size n = rows * cols;
  if (i >= n) return;
  float sum = static_cast<float>(a[i]) + static_cast<float>(b[i]);
  if (fault == kTwoStrayAccesses && n % 2 == 0) sum += 0 * static_cast<float>(a[n]);
  if (fault == kTwoStrayAccesses && n % 2 == 1) y[n] = sum;
  if (fault == kLastUnwritten && i == n - 1) return;
  if (fault == kWrongAboveTwo && i == 2 && static_cast<float>(a[i]) > 2) sum = 0;
  if (fault == kBehindBranches && i == 0 && is_behind_branches(a, rows, cols)) sum += 1;
  if (fault == kKilledOnceAndWrongAtSeven && n == 7) sum += 1;
  y[i] = sum;
}

__global__ void idle_kernel(float* y) { y[thread_index()] = 0; }

template <class T>
int launch(const void* a, const void* b, void* y, Size rows, Size cols, int fault,
           cudaStream_t stream) {
  return launch_over(rows * cols, stream, rare_kernel<T>, static_cast<const T*>(a),
                     static_cast<const T*>(b), static_cast<T*>(y), rows, cols, fault);
}

template <int Step>
__global__ void sum_kernel(const float* a, const float* b, float* y, Size n) {
  const Size first = thread_index() * Step;
  for (Size i = first; i < min(n, first + Step); ++i) y[i] = a[i] + b[i];
}

}  // namespace

extern "C" int rare_add(const void* a, const void* b, void* y, Size rows, Size cols, int dtype,
                        int fault, cudaStream_t stream) {
  static int calls = 0;
  // As a terminal would, to the command that loaded this library.
  if ((fault == kCtrlC || fault == kLateCtrlC) && ++calls == (fault == kCtrlC ? 50 : 600))
    kill(getppid(), SIGINT);
  if (fault == kKilledOnceAndWrongAtSeven && rows * cols == 7 &&
      open("killed", O_CREAT | O_EXCL | O_WRONLY, S_IRUSR) >= 0)
    raise(SIGKILL);
  const auto typed = dtype == 0   ? launch<float>
                     : dtype == 1 ? launch<__half>
                                  : launch<__nv_bfloat16>;
  return typed(a, b, y, rows, cols, fault, stream);
}

// Sound, with two kernels for sizes that no case has.
extern "C" int dispatching_add(const float* a, const float* b, float* y, Size n,
                               cudaStream_t stream) {
  if (n < 0) return launch_over(1, stream, idle_kernel, y);
  return launch_over(n, stream, n > Size{1} << 40 ? sum_kernel<4> : sum_kernel<1>, a, b, y, n);
}
