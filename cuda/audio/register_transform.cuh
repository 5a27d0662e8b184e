#pragma once

#include <algorithm>

#include "cuda/audio/teams.cuh"

namespace kassay::cuda {

// One spare point after every 16 keeps strides that are powers of two off a single bank.
__host__ __device__ constexpr int padded(int index) { return index + (index >> 4); }

// For a power of two, in Stockham's order. Lane t holds the points t + j·lanes in registers before
// and after each pass, so both ends are coalesced and shared memory only exchanges between passes.
template <int N, int LeastThreads>
class RegisterTransform {
 public:
  static constexpr int kLanes = N / kPointsPerLane;
  static constexpr int kThreads = std::max(kLanes, LeastThreads);
  static constexpr int kRegisters = 64;
  static constexpr int kMostPoints = N;
  static constexpr bool kFixed = true;

  struct Plan {
    explicit Plan(int /*n*/) {}
    [[nodiscard]] Teams teams(Size /*rows*/) const {
      return {kLanes, kThreads / kLanes, padded(N)};
    }
  };

  __device__ explicit RegisterTransform(const Plan& /*plan*/)
      : lane_(threadIdx.x), exchange_(shared_points() + threadIdx.y * padded(N)) {
    __builtin_assume(lane_ >= 0 && lane_ < kLanes);
  }

  __device__ int points() const { return N; }
  __device__ int lanes() const { return kLanes; }
  __device__ int teams() const { return kThreads / kLanes; }

  template <class Point>
  __device__ void load(Point point) {
#pragma unroll
    for (int j = 0; j < kPointsPerLane; ++j) held_[j] = point(lane_ + j * kLanes);
  }

  // pair(k, root) gives the points k and n − k. The second goes to the lane that holds it.
  template <class Pair>
  __device__ void load_pairs(Pair pair) {
    for_each_root([&](int j, Complex w) {
      const Points<2> both = pair(lane_ + j * kLanes, w);
      held_[j] = both[0];
      exchange_[N - lane_ - j * kLanes] = both[1];
    });
    if (lane_ == 0) exchange_[N / 2] = pair(N / 2, Complex{0, -1})[0];
    meet();
#pragma unroll
    for (int j = kHalf; j < kPointsPerLane; ++j) held_[j] = exchange_[lane_ + j * kLanes];
    meet();
  }

  __device__ void run() { passes_from<1>(); }

  template <class Take>
  __device__ void store(Take take) const {
#pragma unroll
    for (int j = 0; j < kPointsPerLane; ++j) take(lane_ + j * kLanes, held_[j]);
  }

  // take(k, root, point k, point n − k)
  template <class Take>
  __device__ void store_pairs(Take take) const {
    meet();
#pragma unroll
    for (int j = kHalf; j < kPointsPerLane; ++j) exchange_[lane_ + j * kLanes] = held_[j];
    if (lane_ == 0) exchange_[N] = held_[0];
    meet();
    for_each_root([&](int j, Complex w) {
      take(lane_ + j * kLanes, w, held_[j], exchange_[N - lane_ - j * kLanes]);
    });
    if (lane_ == 0) take(N / 2, Complex{0, -1}, held_[kHalf], held_[kHalf]);
  }

  // Lets the whole block read every team's result through published().
  __device__ void publish() const {
    meet();
    store([&](int k, Complex z) { exchange_[k] = z; });
    __syncthreads();
  }
  __device__ const Complex* published(int team) const { return shared_points() + team * padded(N); }

 private:
  static constexpr int kHalf = kPointsPerLane / 2;

  // The radix that is left over goes second, where all butterflies of a lane have the same roots.
  __device__ static constexpr int radix_after(int done) {
    int rest = N;
    while (rest > 16) rest /= 16;
    return done == 16 ? rest : 16;
  }

  __device__ static void meet() {
    if constexpr (kLanes <= kWarp) {
      __syncwarp();
    } else {
      __syncthreads();
    }
  }

  template <class Body>
  __device__ void for_each_root(Body body) const {
    const Complex first = small_root(lane_ * (1.0F / N));
    unrolled<kHalf>([&]<int J>() { body(J, J == 0 ? first : first * constant_root<J, 32>()); });
  }

  // `Done` is the length of the transforms that the passes so far have completed.
  template <int Done>
  __device__ void passes_from() {
    constexpr int R = radix_after(Done);
    constexpr int kEach = kPointsPerLane / R;
    Points<R> w;
#pragma unroll
    for (int q = 0; q < kEach; ++q) {
      Points<R> x = generate<R>([&](int r) { return held_[q + r * kEach]; });
      if constexpr (Done > 1) {
        if (q == 0 || kLanes % Done != 0)
          w = powers_of_root<R>(((lane_ + q * kLanes) & (Done - 1)) * (2.0F / (Done * R)));
        x = twiddled(x, w);
      }
      x = dft(x);
#pragma unroll
      for (int r = 0; r < R; ++r) held_[q + r * kEach] = x[r];
    }
    if constexpr (Done * R < N) {
      if constexpr (Done > 1) meet();
      // Butterfly q is q·lanes further on, and Done divides that.
      Complex* to = exchange_ + padded((lane_ & -Done) * R + (lane_ & (Done - 1)));
#pragma unroll
      for (int j = 0; j < kPointsPerLane; ++j)
        to[padded(j % kEach * kLanes * R + j / kEach * Done)] = held_[j];
      meet();
      const Complex* from = exchange_ + padded(lane_);
#pragma unroll
      for (int j = 0; j < kPointsPerLane; ++j) held_[j] = from[padded(j * kLanes)];
      passes_from<Done * R>();
    }
  }

  int lane_;
  Complex* exchange_;
  Points<kPointsPerLane> held_;
};

}  // namespace kassay::cuda
