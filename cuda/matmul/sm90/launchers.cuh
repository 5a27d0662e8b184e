// The matrix products on Hopper. Operands have been validated.
#pragma once

#include <algorithm>

#include "cuda/common/quantized.cuh"
#include "cuda/common/ragged.cuh"

namespace kassay::cuda::sm90 {

// a and b stack `items` matrices, unless `groups` cut the rows of a.
struct ProductOperands {
  Tensor a, b, bias, y;
  Size items, m, n, k;
  bool trans_a, trans_b;
  Ragged groups;

  [[nodiscard]] Size tiles_down(int rows) const {
    return groups.bounds != nullptr ? groups.slots(rows) : items * ceil_div(m, rows);
  }
};

// Calls body(tiling) with the first of least cost. All tilings of an op give the same bits.
template <class... Tilings, class Operands, class Body>
void with_cheapest(const Operands& operands, Body body) {
  const std::array costs{Tilings::cost(operands)...};
  auto chosen = std::ranges::min_element(costs) - costs.begin();
  ((chosen-- == 0 ? body(Tilings{}) : void()), ...);
}

struct Int4Weights {
  Tensor scales, zeros;
  int group_size;
  std::uint32_t zero_offset;
};

// False, with nothing launched, if the copy engine cannot take a or b. The kernels for sm_80 add
// the same terms in the same order, so they give the same bits.
bool run_dense(const Call& call, const ProductOperands& operands);

// The terms that a product of e4m3 sums in the tensor cores, before it goes on in f32.
inline constexpr int kPromotedTerms = 128;
// Any groups are that long, and those of b are blocks.
void run_e4m3(const Call& call, const ProductOperands& operands, const Scales& a_scale,
              const Scales& b_scale);

void run_int4(const Call& call, const ProductOperands& operands, const Int4Weights& weights);

}  // namespace kassay::cuda::sm90
