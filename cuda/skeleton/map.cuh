// Map: outputs = function(inputs...), element by element. The matrix is one flat run of packs, row
// after row, with a thread for each. More packs to a thread measured no faster on an H100.
#pragma once

#include <algorithm>
#include <tuple>

#include "cuda/skeleton/map_access.cuh"
#include "kassay/kernels/elementwise.h"

namespace kassay::cuda {

// An input that may be broadcast, and what it reads as when absent.
struct MapInput {
  Operand operand;
  kassay_broadcast shape = KASSAY_FULL;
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

constexpr int kThreads = 256;
// With more inputs and outputs than this, packs of four halves already keep memory busy.
constexpr int kMostPortsForWidePacks = 6;

struct Geometry {
  Size rows, cols;
  Size packs;
  Divisor packs_per_row;
};

template <int N, bool Aligned, class Outputs>
__device__ Place locate(const Geometry& geometry, const Outputs& sinks) {
  const Size index = Size{blockIdx.x} * kThreads + threadIdx.x;
  const auto [row, pack] =
      geometry.rows == 1 ? Divisor::Result{0, index} : geometry.packs_per_row.divide(index);
  const bool exists = index < geometry.packs;
  if constexpr (Aligned) return {row, pack * N, exists ? N : 0};
  const Size start = pack * N - sinks.template skew<N>(row);
  const Size col = max(start, Size{0});
  const int count = pack_count<N>(min(start + N, geometry.cols) - col);
  return {row, col, exists ? count : 0, col >= N && col + 2 * N <= geometry.cols};
}

__device__ inline Floats<1> as_results(float result) { return {{result}}; }
template <int K>
__device__ Floats<K> as_results(const Floats<K>& results) {
  return results;
}

template <int N, bool Aligned, class Function, class Outputs, class... Sources>
__global__ void __launch_bounds__(kThreads)
    map_kernel(Function function, Geometry geometry, Outputs sinks, Sources... sources) {
  const Place place = locate<N, Aligned>(geometry, sinks);
  if (Aligned && place.count == 0) return;
  [&](auto... loads) {
    if (Aligned || (place.count == N && (loads.can_fetch() && ...))) {
      (loads.fetch(), ...);
      (loads.settle(), ...);
    } else {
      (loads.gather(), ...);
    }
    sinks.template store<N, Aligned>(
        place, generate<N>([&](int i) { return as_results(function(loads[i]...)); }));
  }(typename Sources::template Load<N, Aligned>{sources, place}...);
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
Source<T, false> source(const Operand& operand) {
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
StoredAs<T, Operand> sink(const Operand& operand) {
  return {operand};
}
template <class, class T>
StoredAs<T, Operand> sink(const StoredAs<T, Operand>& output) {
  return output;
}

template <class T>
Source<T, false> old_values(const StoredAs<T, Operand>& output, bool accumulate) {
  Source<T, false> old = source<T>(accumulate ? output.port : Operand{});
  old.absent = kNothing;
  return old;
}

template <class Function, class... Ts, class... Sources>
void launch(Call& call, Function function, const std::tuple<StoredAs<Ts, Operand>...>& typed,
            Sources... sources) {
  constexpr bool kWide = sizeof...(Ts) + sizeof...(Sources) <= kMostPortsForWidePacks;
  constexpr int kWidest = std::max({static_cast<int>(sizeof(Ts))..., Sources::kElementBytes...});
  constexpr int N = kWide ? kPackBytes / kWidest : kPackSize<float>;
  const std::array outputs =
      std::apply([](const auto&... output) { return std::array{output.port...}; }, typed);

  Sinks<Ts...> sinks;
  Size rows = 0;
  Size cols = 0;
  bool packed = true;
  for (int k = 0; const Operand& output : outputs) {
    sinks.views.items[k++] = output;
    if (!output.present) continue;
    rows = output.rows;
    cols = output.cols;
    packed &= output.stride == cols;
    (sources.note_output(output.data), ...);
  }
  // Joined rows have one ragged end in all, where rows of an odd width have one each.
  if (packed && (sources.joins_rows(cols) && ...)) cols *= std::exchange(rows, 1);
  if (rows == 0 || cols == 0) return;

  int k = 0;
  const auto is_aligned = [&]<class T>(View<T> view) {
    return rows_are_aligned<N>(view.data, view.stride, rows);
  };
  const bool aligned = cols % N == 0 && (is_aligned(View<Ts>(outputs[k++])) && ...) &&
                       (sources.template is_aligned<N>(rows) && ...);
  const Size packs_per_row = ceil_div(aligned ? cols : cols + N - 1, N);
  call.launch(aligned ? map_kernel<N, true, Function, Sinks<Ts...>, Sources...>
                      : map_kernel<N, false, Function, Sinks<Ts...>, Sources...>,
              {ceil_div(rows * packs_per_row, kThreads), kThreads}, function,
              {rows, cols, rows * packs_per_row, Divisor(packs_per_row)}, sinks, sources...);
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
                         const std::tuple<StoredAs<Ts, Operand>...>& outputs, bool accumulate,
                         Sources... sources) {
  std::apply(
      [&](const auto&... output) {
        launch(call, Accumulating<Function, Ts...>{function}, outputs,
               old_values(output, accumulate)..., sources...);
      },
      outputs);
}

}  // namespace map_detail

// `outputs` is one Operand, for a function that returns a float, or a std::tuple of K, for one that
// returns Floats<K>. Absent ones are skipped, and one that is updated is also listed as an input.
// An input is an Operand of the outputs' shape or one row, which reads as 0 when absent, or any of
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
