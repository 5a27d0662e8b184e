// The way into sm90/flat.cu, for code that is compiled for any GPU.
#pragma once

#include "cuda/quantize/scaling.cuh"

namespace kassay::cuda::quantizing {

// Whether the matrices have no gaps, start at whole packs, and have indices that fit 32 bits.
bool are_flat(const Tensor& values, const Tensor& codes);

// The floats of workspace that quantize_flat() needs, unless the scales are given.
Size flat_maxima(const Tensor& x, const Scales& scales);

void quantize_flat(const Call& call, const Tensor& x, const Tensor& q, const Scaling& scaling,
                   bool finds_scales, float* maxima);
void dequantize_flat(const Call& call, const Tensor& q, const Scales& scales, const Tensor& y);

}  // namespace kassay::cuda::quantizing
