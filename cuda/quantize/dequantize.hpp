#pragma once

#include "cuda/common/quantized.cuh"

namespace kassay::cuda {

// Says whether it took the call: rows must be whole, aligned packs, and indices fit 32 bits.
bool dequantize_on_hopper(const Call& call, const Tensor& q, const Scales& scales, const Tensor& y);

}  // namespace kassay::cuda
