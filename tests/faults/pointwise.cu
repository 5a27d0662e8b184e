#include <cuda_bf16.h>

#include "faults.cuh"

namespace {

enum MulFault { kShortcutIgnoresStride = 1 };

__global__ void mul_flat_kernel(const float* a, const float* b, float* y, Size n) {
  const Size i = thread_index();
  if (i < n) y[i] = a[i] * *b;
}

__global__ void mul_strided_kernel(const float* a, const float* b, float* y, Size rows, Size cols,
                                   Size stride) {
  const Size i = thread_index();
  if (i < rows * cols) y[i] = a[i / cols * stride + i % cols] * *b;
}

enum CastFault { kTruncates = 1, kTiesAwayFromZero };

__global__ void cast_kernel(const float* x, __nv_bfloat16* y, Size n, int fault) {
  const Size i = thread_index();
  if (i >= n) return;
  const unsigned bits = __float_as_uint(x[i]);
  y[i] = __float2bfloat16_rn(x[i]);
  if (fault == kTruncates) y[i] = __ushort_as_bfloat16(bits >> 16);
  if (fault == kTiesAwayFromZero && !isnan(x[i]))
    y[i] = __ushort_as_bfloat16((bits + 0x8000) >> 16);
}

// The first two are sound.
enum TanhForm { kLibrary, kClampedInput, kFromExponentials, kFromSigmoid };

__global__ void tanh_kernel(const float* x, float* y, Size n, int form) {
  const Size i = thread_index();
  if (i >= n) return;
  const float v = x[i];
  const float grown = expm1f(2 * (v > 10 ? 10 : v));
  y[i] = form == kLibrary            ? tanhf(v)
         : form == kClampedInput     ? grown / (grown + 2)
         : form == kFromExponentials ? expm1f(2 * v) / (expm1f(2 * v) + 2)
                                     : 2 / (1 + expf(-2 * v)) - 1;
}

// The first two are sound.
enum AdamForm { kTextbook, kFolded, kEpsUnderTheRoot, kEpsBeforeCorrection, kDecayAfterTheStep };

struct Settings {
  float lr, beta1, beta2, eps, weight_decay, correction1, correction2;
};

__global__ void adamw_kernel(const float* g, float* p, float* m, float* v, Size n, Settings s,
                             int form) {
  const Size i = thread_index();
  if (i >= n) return;
  m[i] = form == kFolded ? m[i] + (1 - s.beta1) * (g[i] - m[i])
                         : s.beta1 * m[i] + (1 - s.beta1) * g[i];
  v[i] = s.beta2 * v[i] + (1 - s.beta2) * g[i] * g[i];
  float denominator = sqrtf(v[i] / s.correction2) + s.eps;
  if (form == kFolded) denominator = sqrtf(v[i]) / sqrtf(s.correction2) + s.eps;
  if (form == kEpsUnderTheRoot) denominator = sqrtf(v[i] / s.correction2 + s.eps);
  if (form == kEpsBeforeCorrection) denominator = (sqrtf(v[i]) + s.eps) / sqrtf(s.correction2);
  const float step = s.lr / s.correction1 * (m[i] / denominator);
  const float kept = 1 - s.lr * s.weight_decay;
  p[i] = form == kDecayAfterTheStep ? (p[i] - step) * kept : p[i] * kept - step;
}

}  // namespace

extern "C" int mul_by_scalar(const float* a, const float* b, float* y, Size rows, Size cols,
                             Size stride, int fault, cudaStream_t stream) {
  if (stride == cols || fault == kShortcutIgnoresStride)
    return launch_over(rows * cols, stream, mul_flat_kernel, a, b, y, rows * cols);
  return launch_over(rows * cols, stream, mul_strided_kernel, a, b, y, rows, cols, stride);
}

extern "C" int cast_to_bf16(const float* x, __nv_bfloat16* y, Size n, int fault,
                            cudaStream_t stream) {
  return launch_over(n, stream, cast_kernel, x, y, n, fault);
}

extern "C" int tanh_by_form(const float* x, float* y, Size n, int form, cudaStream_t stream) {
  return launch_over(n, stream, tanh_kernel, x, y, n, form);
}

extern "C" int adamw_by_form(const float* g, float* p, float* m, float* v, Size n, float lr,
                             float beta1, float beta2, float eps, float weight_decay,
                             float correction1, float correction2, int form, cudaStream_t stream) {
  return launch_over(n, stream, adamw_kernel, g, p, m, v, n,
                     Settings{lr, beta1, beta2, eps, weight_decay, correction1, correction2}, form);
}
