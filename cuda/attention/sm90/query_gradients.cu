// dq on Hopper.

#include "cuda/attention/sm90/gradients.cuh"

namespace kassay::cuda::sm90 {

void run_query_gradients(const Call& call, const BackwardOperands& o, const AttentionShape& shape) {
  with_tiling<GradientTiling<false, 64, 128, 128, 3, 2, true>,
              GradientTiling<false, 128, 128, 64, 4, 1, true>,
              GradientTiling<false, 256, 128, 32, 2, 1>>(
      shape.head_size, [&]<class Shape>(Shape) { launch_gradients<Shape>(call, o, shape); });
}

}  // namespace kassay::cuda::sm90
