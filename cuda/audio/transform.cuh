// The forward FFT of n complex points by a team of threads: threadIdx.x is the lane, and
// threadIdx.y the team. A kernel loads the points, runs the transform, and stores them. All threads
// of the block make each call, whether or not their team has a row.
//
// A real transform of 2n samples ties point k to point n − k, through the root e^(−iπk/n). So both
// kinds of transform also load and store such pairs, for k from 0 to n/2.
#pragma once

#include <cinttypes>

#include "cuda/audio/register_transform.cuh"
#include "cuda/audio/shared_transform.cuh"
#include "cuda/common/large_shared.hpp"

namespace kassay::cuda {

// Calls body.operator()<Transform>() for `n` points. Powers of two from Least to Most are held in
// registers, and the `Common` lengths have plans that the compiler knows.
template <int Least, int Most, int LeastThreads, int... Common, class Body>
void with_transform(Size n, Body body) {
  if constexpr (Least > Most) {
    const bool is_common =
        ((n == Common && (body.template operator()<SharedTransform<Common>>(), true)) || ...);
    if (!is_common) body.template operator()<SharedTransform<kAnyLength>>();
  } else if (n == Least) {
    body.template operator()<RegisterTransform<Least, LeastThreads>>();
  } else {
    with_transform<2 * Least, Most, LeastThreads, Common...>(n, body);
  }
}

// Whether a positive n has no factors but 2, 3 and 5.
inline bool is_smooth(Size n) {
  for (const int factor : {2, 3, 5}) {
    while (n % factor == 0) n /= factor;
  }
  return n == 1;
}

inline bool is_transform_length(Size n) { return n >= 1 && n <= kLongestTransform && is_smooth(n); }

}  // namespace kassay::cuda
