// Map: out = function(inputs...), element by element. The matrix is one flat run of packs, row
// after row, with a thread for each. More packs to a thread measured no faster on an H100.
#pragma once

#include "cuda/common/pack.cuh"
#include "kassay/kernels/elementwise.h"

namespace kassay::cuda {

struct MapInput {
  Operand operand;
  kassay_broadcast shape = KASSAY_FULL;
};

namespace map_detail {

constexpr int kThreads = 256;

template <class T>
struct Source {
  const T* data;
  Size stride;
  bool splat;  // one element serves a whole row
};

struct Geometry {
  Size rows, cols;
  Divisor packs_per_row;
};

template <class T, bool Aligned, class Function, class... Sources>
__global__ void __launch_bounds__(kThreads)
    map_kernel(Function function, Geometry geometry, View<T> out, bool accumulate,
               Sources... sources) {
  constexpr int N = kPackSize<T>;
  const Divisor::Result place =
      geometry.packs_per_row.divide(Size{blockIdx.x} * kThreads + threadIdx.x);
  const Size row = place.quotient;
  const Size col = place.remainder * N;
  const int count = row >= geometry.rows ? 0 : Aligned ? N : pack_count<N>(geometry.cols - col);
  const auto load = [&](const Source<T>& source) {
    const T* start = source.data + row * source.stride;
    Pack<T, N, Aligned> pack(start + col, source.splat ? 0 : count);
    if (source.splat && count > 0) pack.splat(start);
    return pack;
  };
  const Pack<T, N, Aligned> old(out.at(row, col), accumulate ? count : 0, kNothing);
  [&](const auto&... packs) {
    const auto values = generate<N>([&](int i) { return function(packs[i]...) + old[i]; });
    store_pack<Aligned, N>(out.at(row, col), values, count, col > 0);
  }(load(sources)...);
}

inline bool is_splat(const MapInput& input) {
  return input.shape == KASSAY_COL || input.shape == KASSAY_SCALAR;
}

// Whether the operand reads the same when all rows are joined into one.
inline bool is_packed(const MapInput& input) {
  return input.shape == KASSAY_SCALAR ||
         (input.shape == KASSAY_FULL && input.operand.stride == input.operand.cols);
}

inline Operand joined(Operand operand) {
  operand.cols *= operand.rows;
  operand.stride = operand.cols;
  operand.rows = 1;
  return operand;
}

template <class T>
Source<T> source(const MapInput& input) {
  const View<const T> view(input.operand);
  return {view.data, input.shape == KASSAY_COL ? 1 : view.stride, is_splat(input)};
}

template <class Function, class... Inputs>
void launch(Call& call, Function function, Operand out, bool accumulate, Inputs... inputs) {
  // Joined rows have one ragged end in all, where rows of an odd width have one each.
  if (is_packed({out}) && (is_packed(inputs) && ...)) {
    out = joined(out);
    ((inputs.operand = joined(inputs.operand)), ...);
  }
  const bool aligned =
      in_whole_packs({out, (is_splat(inputs) ? Operand{} : inputs.operand)...}, kPackBytes);
  with_storage(call, [&]<class T>() {
    const Size packs_per_row = ceil_div(out.cols, kPackSize<T>);
    call.launch(aligned ? map_kernel<T, true, Function, decltype(source<T>(inputs))...>
                        : map_kernel<T, false, Function, decltype(source<T>(inputs))...>,
                {ceil_div(out.rows * packs_per_row, kThreads), kThreads}, function,
                {out.rows, out.cols, Divisor(packs_per_row)}, out, accumulate,
                source<T>(inputs)...);
  });
}

}  // namespace map_detail

// Each input is an Operand of out's shape, or a MapInput.
template <class Function, class... Inputs>
void run_map(Call& call, Function function, const Operand& out, bool accumulate,
             const Inputs&... inputs) {
  if (call.ready()) map_detail::launch(call, function, out, accumulate, MapInput{inputs}...);
}

}  // namespace kassay::cuda
