// The map with several outputs, on rows so narrow that stripes would leave most lanes idle. The
// elements are numbered through all the rows, and a thread finds the row of each of its own.
#pragma once

#include <algorithm>

#include "cuda/common/divisor32.cuh"
#include "cuda/skeleton/bits.cuh"
#include "cuda/skeleton/map_access.cuh"

namespace kassay::cuda::map_detail {

// A function whose operands' rows never join says so with `using RowsStayApart = void`. The others
// are spared this kernel.
template <class Function>
inline constexpr bool kRowsStayApart = requires { typename Function::RowsStayApart; };

inline constexpr int kNarrowElements = 4;  // of a thread

using NarrowPlaces = Array<Divisor32::Result, kNarrowElements>;

// An operand whose offsets fit 32 bits.
template <class T>
struct NarrowView {
  T* data;  // null when absent
  unsigned stride;
  float absent = 0.0F;

  __device__ T* at(const Divisor32::Result& place) const {
    return data + (place.quotient * stride + place.remainder);
  }

  __device__ auto load(const NarrowPlaces& places) const {
    using Value = std::remove_const_t<T>;
    // Opaque, or the compiler narrows the registers to halves, which costs a permute to set each.
    std::uint32_t fill = __builtin_bit_cast(BitsOf<T>, static_cast<Value>(absent));
    asm("" : "+r"(fill));
    auto bits = generate<kNarrowElements>([=](int) { return fill; });
    if (data != nullptr) {
      bits = generate<kNarrowElements>([&](int i) -> std::uint32_t {
        return *reinterpret_cast<const BitsOf<T>*>(at(places[i]));
      });
    }
    return [=](int i) { return value_of<Value>(bits[i]); };
  }
};

template <class... Ts>
struct NarrowSinks {
  Array<NarrowView<std::byte>, sizeof...(Ts)> views;  // strides count elements

  __device__ void store(const Divisor32::Result& place,
                        const Floats<sizeof...(Ts)>& results) const {
    int k = 0;
    const auto store_one = [&]<class T>(T* data) {
      if (data != nullptr)
        *NarrowView<T>{data, views[k].stride}.at(place) = static_cast<T>(results[k]);
      ++k;
    };
    (store_one(reinterpret_cast<Ts*>(views[k].data)), ...);
  }
};

template <class Function, class Outputs, class... Inputs>
__global__ void __launch_bounds__(kThreads)
    narrow_kernel(Function function, unsigned count, Divisor32 by_cols, Outputs sinks,
                  Inputs... inputs) {
  const unsigned first = blockIdx.x * kThreads * kNarrowElements + threadIdx.x;
  if (first >= count) return;
  const auto exists = [&](int i) { return first + i * kThreads < count; };
  // Past the end, a thread reads its first element again, and so its loads need no guard.
  const NarrowPlaces places = generate<kNarrowElements>(
      [&](int i) { return by_cols.divide(exists(i) ? first + i * kThreads : first); });
  [&](const auto&... loads) {
    const auto results = generate<kNarrowElements>([&](int i) { return function(loads(i)...); });
#pragma unroll
    for (int i = 0; i < kNarrowElements; ++i) {
      if (exists(i)) sinks.store(places[i], results[i]);
    }
  }(inputs.load(places)...);
}

// False if the map's other kernels must take it.
template <class Function, class... Ts, class... Us>
bool try_narrow(const Call& call, const Function& function, const Sinks<Ts...>& sinks, Size rows,
                Size cols, const Source<Us, false>&... sources) {
  const auto fits = [&](Size stride) {
    return stride >= 0 && std::max(stride, cols) <= INT32_MAX / rows;
  };
  if (!(fits(sources.stride) && ...) ||
      !std::ranges::all_of(sinks.views.items, fits, &View<std::byte>::stride))
    return false;
  NarrowSinks<Ts...> outputs{};
  for (int k = 0; const View<std::byte>& view : sinks.views.items)
    outputs.views.items[k++] = {view.data, static_cast<unsigned>(view.stride)};
  call.launch(narrow_kernel<Function, NarrowSinks<Ts...>, NarrowView<const Us>...>,
              {ceil_div(rows * cols, kThreads * kNarrowElements), kThreads}, function,
              static_cast<unsigned>(rows * cols), Divisor32(cols), outputs,
              {sources.data, static_cast<unsigned>(sources.stride), sources.absent}...);
  return true;
}

}  // namespace kassay::cuda::map_detail
