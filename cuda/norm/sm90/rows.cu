// The norms and their backward passes on Hopper: rows that are long enough for a cluster, and
// widths that suit no packs.

#include "cuda/norm/backward.cuh"
#include "cuda/norm/forward.cuh"
#include "cuda/skeleton/sm90/ring_rows.cuh"
#include "cuda/skeleton/sm90/rows.cuh"

namespace kassay::cuda::sm90 {

template bool try_rows<LayerNorm>(Call&, const InAnyType<LayerNorm>&, const RowCall&);
template bool try_rows<RmsNorm>(Call&, const InAnyType<RmsNorm>&, const RowCall&);
template bool try_rows<AddRmsNorm>(Call&, const InAnyType<AddRmsNorm>&, const RowCall&);
template bool try_rows<NormBackward>(Call&, const InAnyType<NormBackward>&, const RowCall&);

template bool try_ring<LayerNorm>(Call&, const InAnyType<LayerNorm>&, const RowCall&);
template bool try_ring<NormBackward>(Call&, const InAnyType<NormBackward>&, const RowCall&);

}  // namespace kassay::cuda::sm90
