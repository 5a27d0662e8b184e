// Map: outputs = function(inputs...), element by element. The matrix is one flat run of packs, row
// after row, with a thread for each. More packs to a thread measured no faster on an H100.
#pragma once

#include <algorithm>
#include <tuple>

#include "cuda/skeleton/map_access.cuh"
#include "cuda/skeleton/map_narrow.cuh"
#include "cuda/skeleton/map_wrapped.cuh"
#include "kassay/kernels/choices.h"

namespace kassay::cuda {

// An input that may be broadcast, and what it reads as when absent.
struct MapInput {
  Tensor operand;
  kassay_shape shape = KASSAY_FULL;
  float absent = 0.0F;
};

template <class T, class Port>
struct StoredAs {
  Port port;
};

// An input or output whose type is not the call's storage type.
template <class T, class Port>
StoredAs<T, Port> stored_as(const Port& port) {
  return {port};
}

// An input that is worked out from the position.
using map_detail::Computed;

// Two forms of one function. Half types have half the time for each element, and their rounding
// hides the last bits that the form for f32 pays for.
template <class ForF32, class ForHalves>
struct ByStorage {
  ForF32 for_f32;
  ForHalves for_halves;
};

namespace map_detail {

struct Geometry {
  Size rows, cols;
  Size packs;
  Divisor packs_per_row;
};

constexpr Size packs_in_row(Size cols, int n, Access how) {
  if (how == Access::striped) return ceil_div(cols, n * kWarp) * kWarp;
  return ceil_div(how == Access::cut ? cols + n - 1 : cols, n);
}

// With nothing to read, blocks of the usual size would end faster than the GPU starts them.
template <class... Sources>
constexpr int kBlockThreads = sizeof...(Sources) == 0 ? 4 * kThreads : kThreads;

template <int N, Access How, int Threads, class Outputs>
__device__ Place locate(const Geometry& geometry, const Outputs& sinks) {
  const Size index = Size{blockIdx.x} * Threads + threadIdx.x;
  const auto [row, pack] =
      geometry.rows == 1 ? Divisor::Result{0, index} : geometry.packs_per_row.divide(index);
  Place place{row, pack * N, N};
  if constexpr (How == Access::cut) {
    const Size start = place.col - sinks.template skew<N>(row);
    place.col = max(start, Size{0});
    place.count = pack_count<N>(min(start + N, geometry.cols) - place.col);
  } else if constexpr (How == Access::striped) {
    place.col -= threadIdx.x % kWarp * (N - 1);
    place.count = (pack_count<N * kWarp>(geometry.cols - place.col) + kWarp - 1) / kWarp;
  }
  if (index >= geometry.packs) place.count = 0;
  return place;
}

template <int N, Access How, class Function, class Outputs, class... Sources>
__global__ void __launch_bounds__(kBlockThreads<Sources...>)
    map_kernel(Function function, Geometry geometry, Outputs sinks, Sources... sources) {
  const Place place = locate<N, How, kBlockThreads<Sources...>>(geometry, sinks);
  if (How != Access::cut && place.count == 0) return;
  [&](auto... loads) {
    (loads.settle(), ...);
    sinks.template store<N, How>(
        place, generate<N>([&](int i) { return as_results(function(loads[i]...)); }));
  }(typename Sources::template Load<N, How>(sources, place)...);
}

// The function, plus the old values of its outputs, which come before its own arguments.
template <class Function, class... Outputs>
struct Accumulating {
  Function function;

  template <class... Arguments>
  __device__ auto operator()(std::conditional_t<true, float, Outputs>... olds,
                             Arguments... arguments) const {
    auto results = as_results(function(arguments...));
    int k = 0;
    ((results[k++] += olds), ...);
    return results;
  }
};

template <class Function, class... Outputs>
inline constexpr bool kRowsStayApart<Accumulating<Function, Outputs...>> = kRowsStayApart<Function>;

// From what a launcher passes to what the kernel takes, T being the storage type.

template <class T, class Function>
Function form_for(const Function& function) {
  return function;
}
template <class T, class ForF32, class ForHalves>
auto form_for(const ByStorage<ForF32, ForHalves>& forms) {
  return std::get < sizeof(T) == sizeof(float) ? 0
                                               : 1 > (std::tie(forms.for_f32, forms.for_halves));
}

template <class T>
Source<T, false> source(const Tensor& operand) {
  const View<const T> view(operand);
  return {view.data, view.stride};
}
template <class T>
Source<T, true> source(const MapInput& input) {
  const View<const T> view(input.operand);
  return {view.data, input.shape == KASSAY_COL ? 1 : view.stride, input.absent,
          view.data != nullptr && (input.shape == KASSAY_COL || input.shape == KASSAY_SCALAR)};
}
template <class, class T, class Port>
auto source(const StoredAs<T, Port>& input) {
  return source<T>(input.port);
}
template <class, class Maker>
Computed<Maker> source(const Computed<Maker>& input) {
  return input;
}

template <class T>
StoredAs<T, Tensor> sink(const Tensor& operand) {
  return {operand};
}
template <class, class T>
StoredAs<T, Tensor> sink(const StoredAs<T, Tensor>& output) {
  return output;
}

template <class T>
Source<T, false> old_values(const StoredAs<T, Tensor>& output, bool accumulate) {
  Source<T, false> old = source<T>(accumulate ? output.port : Tensor{});
  old.absent = kNothing;
  return old;
}

template <class Function, class... Ts, class... Sources>
void launch(Call& call, Function function, const std::tuple<StoredAs<Ts, Tensor>...>& typed,
            Sources... sources) {
  // An op with several outputs has so many operands that packs of four halves keep memory busy.
  constexpr bool kSeveral = sizeof...(Ts) > 1;
  constexpr Access kGeneral = kSeveral ? Access::striped : Access::cut;
  constexpr int kWidest = std::max({static_cast<int>(sizeof(Ts))..., Sources::kElementBytes...});
  constexpr int N = kSeveral ? kPackSize<float> : kPackBytes / kWidest;
  const std::array outputs =
      std::apply([](const auto&... output) { return std::array{output.port...}; }, typed);

  Sinks<Ts...> sinks;
  Size rows = 0;
  Size cols = 0;
  bool packed = true;
  for (int k = 0; const Tensor& output : outputs) {
    sinks.views.items[k++] = output;
    if (!output.present) continue;
    rows = output.rows;
    cols = output.cols;
    packed &= output.stride == cols;
  }
  // Joined rows have one ragged end in all, where rows of an odd width have one each.
  const bool joins = packed && (sources.joins_rows(cols) && ...);
  if (joins) cols *= std::exchange(rows, 1);
  if (rows == 0 || cols == 0) return;
  if constexpr (!kSeveral && kMayWrap<Sources...>) {
    auto* const to = View<Ts...>(outputs[0]).data;
    if (packed && !joins && cols % N != 0 &&
        try_wrapped<N>(call, function, to, rows, cols, sources...))
      return;
  }

  int k = 0;
  const auto is_aligned = [&]<class T>(View<T> view) {
    return rows_are_aligned<N>(view.data, view.stride, rows);
  };
  const bool aligned = cols % N == 0 && (is_aligned(View<Ts>(outputs[k++])) && ...) &&
                       (sources.template is_aligned<N>(rows) && ...);
  const Size packs_per_row = packs_in_row(cols, N, aligned ? Access::aligned : kGeneral);
  if constexpr (kRowsStayApart<Function>) {
    // Per cent of the columns. In f32, stripes have more time to spare.
    constexpr Size kLeastIdle = kWidest == 2 ? 30 : 150;
    if (!aligned && 100 * packs_per_row * N > (100 + kLeastIdle) * cols &&
        try_narrow(call, function, sinks, rows, cols, sources...))
      return;
  }
  call.launch(
      aligned ? map_kernel<N, Access::aligned, Function, Sinks<Ts...>, Sources...>
              : map_kernel<N, kGeneral, Function, Sinks<Ts...>, Sources...>,
      {ceil_div(rows * packs_per_row, kBlockThreads<Sources...>), kBlockThreads<Sources...>},
      function, {rows, cols, rows * packs_per_row, Divisor(packs_per_row)}, sinks, sources...);
}

template <class T, class Output>
auto sinks_of(const Output& output) {
  return std::tuple(sink<T>(output));
}
template <class T, class... Outputs>
auto sinks_of(const std::tuple<Outputs...>& outputs) {
  return std::apply([](const auto&... output) { return std::tuple(sink<T>(output)...); }, outputs);
}

template <class Function, class... Ts, class... Sources>
void launch_accumulating(Call& call, Function function,
                         const std::tuple<StoredAs<Ts, Tensor>...>& outputs, bool accumulate,
                         Sources... sources) {
  std::apply(
      [&](const auto&... output) {
        launch(call, Accumulating<Function, Ts...>{function}, outputs,
               old_values(output, accumulate)..., sources...);
      },
      outputs);
}

}  // namespace map_detail

// `outputs` is one Tensor, for a function that returns a float, or a std::tuple of K, for one that
// returns Floats<K>. Absent ones are skipped, and one that is updated is also listed as an input.
// An input is a Tensor of the outputs' shape or one row, which reads as 0 when absent, or any of
// the kinds above.
template <class Function, class Outputs, class... Inputs>
void run_map(Call& call, Function function, const Outputs& outputs, const Inputs&... inputs) {
  using namespace map_detail;
  if (!call.ready()) return;
  with_storage(call, [&]<class T>() {
    launch(call, form_for<T>(function), sinks_of<T>(outputs), source<T>(inputs)...);
  });
}

// The same, for an op that takes `accumulate`.
template <class Function, class Outputs, class... Inputs>
void run_map(Call& call, Function function, const Outputs& outputs, bool accumulate,
             const Inputs&... inputs) {
  using namespace map_detail;
  if (!call.ready()) return;
  with_storage(call, [&]<class T>() {
    launch_accumulating(call, form_for<T>(function), sinks_of<T>(outputs), accumulate,
                        source<T>(inputs)...);
  });
}

}  // namespace kassay::cuda
