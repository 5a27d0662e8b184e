// dk and dv on Hopper.

#include "cuda/attention/sm90/gradients.cuh"

namespace kassay::cuda::sm90 {

void run_key_gradients(const Call& call, const BackwardOperands& o, const AttentionShape& shape) {
  with_tiling<GradientTiling<true, 64, 128, 64, 6, 2, true>,
              GradientTiling<true, 128, 128, 64, 4, 1, true>,
              GradientTiling<true, 256, 64, 64, 2, 1>>(
      shape.head_size, [&]<class Shape>(Shape) { launch_gradients<Shape>(call, o, shape); });
}

}  // namespace kassay::cuda::sm90
