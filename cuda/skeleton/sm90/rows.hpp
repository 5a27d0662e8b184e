// The way into rows.cuh and ring_rows.cuh, for code that is compiled for any GPU.
#pragma once

#include <variant>

#include "cuda/common/view.cuh"

namespace kassay::cuda::sm90 {

struct RowCall {
  Tensor shape;
  bool aligned = false;
  // For an op that sums down the columns.
  Tensor first_sums, second_sums;
  bool accumulate = false;
};

template <template <class> class Op>
using InAnyType = std::variant<Op<float>, Op<__half>, Op<__nv_bfloat16>>;

template <class Op>
concept SuitsRing = requires { requires Op::kSuitsRing; };

// Each is false if it leaves the call to the other kernels. The sm90/ folder of the op's family has
// the instances.
template <template <class> class Op>
bool try_rows(Call& call, const InAnyType<Op>& op, const RowCall& rows);
template <template <class> class Op>
bool try_ring(Call& call, const InAnyType<Op>& op, const RowCall& rows);

}  // namespace kassay::cuda::sm90
