#include "cuda/delta/decode.cuh"

namespace kassay::cuda::delta {

template void launch_decode<kMostRows>(const Call&, const DeltaProblem&);

}  // namespace kassay::cuda::delta
