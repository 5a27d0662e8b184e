#pragma once

#include "cuda/audio/passes.cuh"

namespace kassay::cuda {

// For any length: decimation in frequency, in place in shared memory, which leaves the result in
// digit-reversed order. The teams' rows lie end to end, and the block shares each pass among all
// its threads. A length N that is not kAnyLength is planned by the compiler.
inline constexpr int kAnyLength = 0;

template <int N>
class SharedTransform {
  static constexpr Passes kPasses{std::max(N, 1)};
  static constexpr Teams kTeams = kPasses.teams(INT32_MAX);

 public:
  static constexpr bool kFixed = N != kAnyLength;
  static constexpr int kThreads = kFixed ? kTeams.lanes * kTeams.count : kMostLanes;
  static constexpr int kRegisters = kFixed ? 80 : 96;
  static constexpr int kMostPoints = kFixed ? N : kLongestTransform / 2;  // in a real transform

  struct Plan : Passes {
    using Passes::Passes;
    [[nodiscard]] Teams teams(Size rows) const { return Passes::teams(kFixed ? INT32_MAX : rows); }
  };

  __device__ explicit SharedTransform(const Plan& plan)
      : plan_(chosen(plan)), row_(shared_points() + position(threadIdx.y * points())) {
    if constexpr (kFixed) __builtin_assume(threadIdx.x < kLanes);
  }

  __device__ int points() const { return kFixed ? N : plan_.points; }
  __device__ int lanes() const { return kFixed ? kLanes : blockDim.x; }
  __device__ int teams() const { return kFixed ? kThreads / kLanes : blockDim.y; }

  template <class Point>
  __device__ void load(Point point) {
    in_batches<kFixed ? kEach : kPointsPerLane / 2>(
        points(), point, [&](int k, Complex z) { row_[position(k)] = z; });
  }

  template <class Pair>
  __device__ void load_pairs(Pair pair) {
    in_batches<kFixed ? N / 2 / kLanes + 1 : kPointsPerLane / 4>(
        points() / 2 + 1, [&](int k) { return pair(k, pair_root(k)); },
        [&](int k, const Points<2>& both) {
          if (k > 0) row_[position(points() - k)] = both[1];
          row_[position(k)] = both[0];
        });
  }

  __device__ void run() {
    __syncthreads();
    if constexpr (kFixed) {
      unrolled<kCount>([&]<int I>() {
        run_pass<kRadixOfPass<I>>(plan_.passes[I]);
        __syncthreads();
      });
    } else {
#pragma unroll 1
      for (int index = 0; index < plan_.count; ++index) {
        with_radix(plan_.passes[index], [&]<int R>(const Pass& pass) { run_pass<R>(pass); });
        __syncthreads();
      }
    }
  }

  template <class Take>
  __device__ void store(Take take) const {
    constexpr int kBatch = kFixed ? kEach : 4;
#pragma unroll 1
    for (int first = threadIdx.x; first < points(); first += kBatch * lanes()) {
      const auto k = generate<kBatch>([&](int j) { return first + j * lanes(); });
      const Points<kBatch> z = results(k);
#pragma unroll
      for (int j = 0; j < kBatch; ++j) {
        if (k[j] < points()) take(k[j], z[j]);
      }
    }
  }

  template <class Take>
  __device__ void store_pairs(Take take) const {
#pragma unroll kUnrolled
    for (int j = 0; 2 * j * lanes() <= points(); ++j) {
      const int k = threadIdx.x + j * lanes();
      if (2 * k > points()) break;
      const Points<2> both = results<2>({{k, k == 0 ? 0 : points() - k}});
      take(k, pair_root(k), both[0], both[1]);
    }
  }

  // Puts the result in order, for the whole block to read. It takes at most kMostPoints.
  __device__ void publish() const {
    const auto k =
        generate<kEach>([&](int j) { return static_cast<int>(threadIdx.x) + j * lanes(); });
    const Points<kEach> z = results(k);
    __syncthreads();
#pragma unroll
    for (int j = 0; j < kEach; ++j) {
      if (k[j] < points()) published(threadIdx.y)[k[j]] = z[j];
    }
    __syncthreads();
  }
  __device__ Complex* published(int team) const { return shared_points() + team * points(); }

 private:
  static constexpr int kLanes = kTeams.lanes;
  static constexpr int kEach = kFixed ? (N - 1) / kLanes + 1 : kPointsPerLane;
  static constexpr int kCount = kPasses.count;
  static constexpr int kUnrolled = kFixed ? kPointsPerLane : 1;
  template <int I>
  static constexpr int kRadixOfPass = kPasses.passes[I].radix.value();
  static constexpr int kRadixCount = kRadices.size();
  template <int I>
  static constexpr int kRadix = kRadices[I];

  using Known = std::conditional_t<kFixed, Passes, const Passes&>;

  __device__ static Known chosen(const Passes& given) {
    if constexpr (kFixed) {
      constexpr Passes kConstant = kPasses;
      return kConstant;
    } else {
      return given;
    }
  }

  __device__ int position(int index) const {
    return index + __umulhi(2 * index, plan_.spares[0]) + __umulhi(2 * index, plan_.spares[1]);
  }

  __device__ Complex pair_root(int k) const { return root(plan_.pair_half_turns.times(k), 0.5F); }

  // put(k, get(k)) for the lane's k below `end`, with a batch of gets in flight. A lane that runs
  // out gets the last again, which costs less than a branch.
  template <int Batch, class Get, class Put>
  __device__ void in_batches(int end, Get get, Put put) const {
#pragma unroll 1
    for (int first = threadIdx.x; first < end; first += Batch * lanes()) {
      const auto values =
          generate<Batch>([&](int j) { return get(min(first + j * lanes(), end - 1)); });
#pragma unroll
      for (int j = 0; j < Batch; ++j) {
        if (first + j * lanes() < end) put(first + j * lanes(), values[j]);
      }
    }
  }

  template <class Body>
  __device__ static void with_radix(const Pass& pass, Body body) {
    unrolled<kRadixCount>([&]<int I>() {
      if (pass.radix.value() == kRadix<I>) body.template operator()<kRadix<I>>(pass);
    });
  }

  // Where result k lies in its row. Each digit of k, from the lowest, counts the spans of one pass.
  template <int Count>
  __device__ Array<int, Count> offsets_of(const Array<int, Count>& k) const {
    Array<int, Count> rest = k;
    Array<int, Count> offset{};
#pragma unroll kUnrolled
    for (int index = 0; index + 1 < (kFixed ? kCount : plan_.count); ++index) {
      const Pass& pass = plan_.passes[index];
#pragma unroll
      for (int j = 0; j < Count; ++j) {
        const int higher = pass.radix.quotient(rest[j]);
        offset[j] += (rest[j] - higher * pass.radix.value()) * pass.pitch;
        rest[j] = higher;
      }
    }
    return generate<Count>([&](int j) { return offset[j] + rest[j]; });
  }

  // A k past the end gives 0.
  template <int Count>
  __device__ Points<Count> results(const Array<int, Count>& k) const {
    const Array<int, Count> offset = offsets_of(k);
    return generate<Count>([&](int j) { return k[j] < points() ? row_[offset[j]] : Complex{}; });
  }

  template <int R>
  __device__ void run_pass(const Pass& pass) const {
    const int span = pass.span.value();
    const int pitch = pass.pitch;
    const int butterflies = teams() * points() / R;
#pragma unroll 1
    for (int b = threadIdx.y * lanes() + threadIdx.x; b < butterflies; b += teams() * lanes()) {
      const int group = pass.span.quotient(b);
      const int k = b - group * span;
      Complex* first = shared_points() + position(group * span * R + k);
      Points<R> x = dft(generate<R>([&](int r) { return first[r * pitch]; }));
      if (span > 1) x = twiddled(x, powers_of_root<R>(pass.half_turns.times(k)));
#pragma unroll
      for (int r = 0; r < R; ++r) first[r * pitch] = x[r];
    }
  }

  Known plan_;
  Complex* row_;
};

}  // namespace kassay::cuda
