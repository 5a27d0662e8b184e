#pragma once

#include "cuda/skeleton/window.cuh"

namespace kassay::cuda {

// Whether the windows lie side by side, at a size that suits the two below.
bool are_patches(const Windows& w);

void unfold_patches(const Call& call, const Windows& w, const Tensor& x, const Tensor& y);

// In f32, gathering measured as fast.
void fold_patches_of_halves(const Call& call, const Windows& w, const Tensor& x, const Tensor& y,
                            bool accumulate);

}  // namespace kassay::cuda
