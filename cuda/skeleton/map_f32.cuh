// The map, for ops that have no half types.
#pragma once

#include "cuda/skeleton/map.cuh"

namespace kassay::cuda {

template <class Function, class Outputs, class... Inputs>
void run_map_f32(Call& call, Function function, const Outputs& outputs, const Inputs&... inputs) {
  using namespace map_detail;
  if (call.ready()) launch(call, function, sinks_of<float>(outputs), source<float>(inputs)...);
}

template <class Function, class Outputs, class... Inputs>
void run_map_f32(Call& call, Function function, const Outputs& outputs, bool accumulate,
                 const Inputs&... inputs) {
  using namespace map_detail;
  if (!call.ready()) return;
  launch_accumulating(call, function, sinks_of<float>(outputs), accumulate,
                      source<float>(inputs)...);
}

}  // namespace kassay::cuda
