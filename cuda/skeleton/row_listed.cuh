// What the rows that are read from shared memory have in common. They have Row's interface.
//
// Their kernels copy a row before the op asks for it. So the op has operands(), which lists the
// members that it passes to its row.
#pragma once

#include "cuda/common/team.cuh"

namespace kassay::cuda {

template <class T, int Loaded, int Stored, int Streamed = 0, int Statistics = 0>
struct RowOperands {
  static constexpr int kLoaded = Loaded, kStored = Stored;
  static constexpr int kStreamed = Streamed, kStatistics = Statistics;

  const View<const T>* loaded[2];
  const View<T>* stored[2];
  const View<const T>* streamed[2];
  float fills[2];  // of the streamed ones, when absent
  const View<const float>* statistics[2];
  bool accumulates;  // into the first that is stored
};

template <class Op>
concept ListsOperands = requires { &Op::operands; };

template <class Op>
using OperandsOf = decltype(std::declval<Op>().operands());

// Where a member is in its list. The compiler works it out.
template <class Member>
__device__ int place_in(const Member* const (&list)[2], const Member& member) {
  return &member == list[1] ? 1 : 0;
}

// What follows from a row's team(), its fold_own(combine, sequence) and its place.
template <class Row>
class RowReductions {
 public:
  static constexpr bool kSplit = false;
  static constexpr bool kWrites = true;
  static constexpr bool kHeld = true;

  // A streamed operand is already in shared memory.
  __device__ void expect(const auto& /*view*/) const {}

  template <class Sequence>
  __device__ float max(const Sequence& sequence) const {
    return row().team().reduce(Larger{}, Floats<1>{row().fold_own(Larger{}, sequence)})[0];
  }

  template <class Sequence>
  __device__ float sum(const Sequence& sequence) const {
    return totals(sequence)[0];
  }

  template <class... Sequences>
  __device__ auto totals(const Sequences&... sequences) const {
    return row().team().reduce(Plus{},
                               Floats<sizeof...(Sequences)>{row().fold_own(Plus{}, sequences)...});
  }

  __device__ void store_statistic(View<float> view, float value) const {
    if (view && row().leads()) view[row().index()] = value;
  }

 private:
  __device__ const Row& row() const { return static_cast<const Row&>(*this); }
};

// A sequence of `Count` times N values, evaluated once, into registers.
template <int Count, int N, class Sequence>
__device__ auto kept(const Sequence& sequence) {
  return [all = generate<Count>([&](int k) {
            return generate<N>([values = sequence(k)](int i) { return values[i]; });
          })](int k) { return all[k]; };
}

// The first `live` of N values, and then `fill`.
template <int N, class Values>
__device__ Floats<N> cut_off(const Values& values, int live, float fill) {
  return generate<N>([&](int i) { return i < live ? values[i] : fill; });
}

}  // namespace kassay::cuda
