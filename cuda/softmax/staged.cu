// Softmax of rows that fit one block's shared memory, as staged.cuh says.

#include "cuda/softmax/staged.cuh"

#include "cuda/common/large_shared.hpp"

namespace kassay::cuda {
namespace {

constexpr int kOtherSharedBytes = 1024;  // the team's buffers

template <class T>
__global__ void __launch_bounds__(kMostStagedThreads) staged_kernel(SoftmaxProblem<T> p, int cols) {
  softmax_of_piece(
      p, blockIdx.x, cols, 0, cols,
      [](Team& team, float& /*largest*/, Floats<2>& sums) { sums = team.reduce(Plus{}, sums); });
}

}  // namespace

bool can_stage(const Tensor& x) {
  // Past this, a row has a multiprocessor to itself for too long.
  constexpr Size kLongest = 56000;
  return x.cols <= kLongest &&
         x.cols * x.element_bytes + kPackBytes + kOtherSharedBytes <= most_shared_bytes();
}

void run_staged(const Call& call, const SoftmaxOperands& operands) {
  const Tensor& x = operands.x;
  const int most = most_shared_bytes() - kOtherSharedBytes;
  with_storage(call, [&]<class T>() {
    // Always the same value, so that calls from several threads do not undo each other's.
    cudaFuncSetAttribute(staged_kernel<T>, cudaFuncAttributeMaxDynamicSharedMemorySize, most);
    call.launch(staged_kernel<T>, staged_launch(x.rows, x.cols, x.element_bytes), operands,
                static_cast<int>(x.cols));
  });
}

}  // namespace kassay::cuda
