#include "cuda/delta/recurrence.cuh"

namespace kassay::cuda::delta {

template void launch_recurrence<kMostRows>(const Call&, const DeltaProblem&);

}  // namespace kassay::cuda::delta
