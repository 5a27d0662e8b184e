// What Hopper adds to decoding: it converts fp8 in one instruction, and can launch the kernel that
// joins the runs while those are still ending.
//
// Check: kassay check attention paged_attention

#include "cuda/attention/decoding_runs.cuh"
#include "cuda/attention/sm90/fp8_matrix.cuh"
#include "cuda/sm90/roles.cuh"

namespace kassay::cuda::decoding {
namespace {

using sm90::CodeTiles;

template <class T, int Width>
__global__ void __launch_bounds__(Shared<T, Width, CodeTiles<T, Width>>::kWarps* kWarp, 4)
    decoding_kernel(View<const T> q, const __grid_constant__ Work p) {
  sm90::let_next_kernel_start();
  decode<T, Width, CodeTiles<T, Width>>(q, p);
}

__global__ void __launch_bounds__(kMostJoiningWarps* kWarp)
    join_kernel(const __grid_constant__ Work p) {
  sm90::wait_for_last_kernel();
  join(p);
}

}  // namespace

void run_codes_on_hopper(const Call& call, const Tensor& q, const Work& p) {
  with_half_storage(call, [&]<class T>() {
    with_width(p.head_size, [&]<int Width>() {
      launch_runs<T, Width, CodeTiles<T, Width>>(call, decoding_kernel<T, Width>, q, p);
    });
  });
}

void join_on_hopper(const Call& call, Launch shape, const Work& p) {
  shape.early = true;
  call.launch(join_kernel, shape, p);
}

}  // namespace kassay::cuda::decoding
