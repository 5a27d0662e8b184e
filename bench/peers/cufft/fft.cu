// cuFFT as a candidate for `fft`. It takes interleaved complex numbers, so the planes go through
// the workspace and back. That makes this a peer for values; PyTorch's form times cuFFT without the
// copies.

#include <cufft.h>

#include <cstdint>
#include <mutex>

namespace {

using Size = std::int64_t;

constexpr int kThreads = 256;

__global__ void interleave(const float* re, const float* im, cufftComplex* points, Size count) {
  const Size index = Size{blockIdx.x} * kThreads + threadIdx.x;
  if (index < count) points[index] = {re[index], im[index]};
}

__global__ void separate(const cufftComplex* points, float* re, float* im, Size count) {
  const Size index = Size{blockIdx.x} * kThreads + threadIdx.x;
  if (index >= count) return;
  re[index] = points[index].x;
  im[index] = points[index].y;
}

// The plan of the last shape, since a case calls several times.
struct Plan {
  cufftHandle handle = 0;
  int rows = 0;
  int n = 0;

  cufftResult make(int new_rows, int new_n) {
    if (rows == new_rows && n == new_n) return CUFFT_SUCCESS;
    if (rows > 0) cufftDestroy(handle);
    const cufftResult result = cufftPlan1d(&handle, new_n, CUFFT_C2C, new_rows);
    rows = result == CUFFT_SUCCESS ? new_rows : 0;
    n = new_n;
    return result;
  }
};

}  // namespace

extern "C" int cufft_planes(const float* x_re, const float* x_im, float* y_re, float* y_im,
                            cufftComplex* points, int rows, int n, int inverse,
                            cudaStream_t stream) {
  if (rows == 0) return cudaSuccess;
  static std::mutex mutex;
  static Plan plan;
  const std::scoped_lock lock(mutex);
  if (plan.make(rows, n) != CUFFT_SUCCESS || cufftSetStream(plan.handle, stream) != CUFFT_SUCCESS)
    return cudaErrorUnknown;
  const Size count = Size{rows} * n;
  const auto blocks = static_cast<unsigned>((count + kThreads - 1) / kThreads);
  interleave<<<blocks, kThreads, 0, stream>>>(x_re, x_im, points, count);
  if (cufftExecC2C(plan.handle, points, points, inverse != 0 ? CUFFT_INVERSE : CUFFT_FORWARD) !=
      CUFFT_SUCCESS)
    return cudaErrorUnknown;
  separate<<<blocks, kThreads, 0, stream>>>(points, y_re, y_im, count);
  return cudaGetLastError();
}
