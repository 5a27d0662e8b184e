// Softmax, cross-entropy and softmax's backward on rows that are long enough for a cluster. The
// forward keeps a piece in each block's shared memory, as staged.cuh says.

#include "cuda/skeleton/sm90/rows.cuh"

#include "cuda/softmax/rows.cuh"
#include "cuda/softmax/staged.cuh"

namespace kassay::cuda::sm90 {
namespace {

// Two blocks still share a multiprocessor.
constexpr int kMostPieceBytes = 111 << 10;

template <class T>
__global__ void __launch_bounds__(kMostStagedThreads)
    staged_kernel(SoftmaxProblem<T> p, int cols, int length) {
  __builtin_assume(blockDim.y == 1 && threadIdx.y == 0);
  ClusterTeam cluster;
  const int first = cluster_rank() * length;
  softmax_of_piece(p, cluster_index(), cols, first, min(cols - first, length),
                   [&](Team& /*team*/, float& largest, Floats<2>& sums) {
                     const float own = largest;
                     cluster.start();
                     largest = cluster.reduce(Larger{}, Floats<1>{own})[0];
                     sums[0] *= p.terms_below(largest)(own);
                     sums = cluster.reduce(Plus{}, sums);
                   });
}

}  // namespace

bool try_staged(Call& call, const SoftmaxOperands& operands) {
  constexpr Size kUsualPieceBytes = 36 << 10;
  constexpr Size kLine = 64;
  const Tensor& x = operands.x;
  const Size bytes = x.cols * x.element_bytes;
  if (bytes <= kMostPieceBytes || bytes > Size{kMostCluster} * kMostPieceBytes) return false;
  const Size cluster = std::min<Size>(ceil_div(bytes, kUsualPieceBytes), kMostCluster);
  // The loss alone needs no second read, and then a large cluster only waits.
  if (!operands.y.present && cluster > kMostCluster / 2) return false;
  const Size length = ceil_div(x.cols, cluster * kLine) * kLine;
  Launch launch = staged_launch(x.rows * cluster, length, x.element_bytes);
  launch.cluster = static_cast<unsigned>(cluster);
  bool fits = false;
  with_storage(call, [&]<class T>() {
    fits = resident_clusters(staged_kernel<T>, launch, kMostPieceBytes + kPackBytes) > 0;
    if (fits && call.ready())
      call.launch(staged_kernel<T>, launch, operands, static_cast<int>(x.cols),
                  static_cast<int>(length));
  });
  return fits;
}

template bool try_rows<SoftmaxBackward>(Call&, const InAnyType<SoftmaxBackward>&, const RowCall&);

}  // namespace kassay::cuda::sm90
