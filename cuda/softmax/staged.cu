// Softmax of rows as long as a vocabulary. A block copies its row to shared memory, at the same
// offset from a 16-byte boundary, so an odd width costs nothing. Only the sum depends on order:
// thread t adds columns t, t + 512, ... wherever the row lies.

#include "cuda/common/large_shared.hpp"
#include "cuda/common/team.cuh"
#include "cuda/softmax/cuts.cuh"
#include "cuda/softmax/problem.cuh"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 512;
constexpr int kRunningSums = 8;
constexpr int kOtherSharedBytes = 1024;  // the team's buffers

// Deals the whole packs out to the block, and then the single columns at both ends.
template <class T, class Whole, class Single>
__device__ void deal(const Cuts<T>& cuts, Whole whole, Single single) {
#pragma unroll 2
  for (int col = cuts.first_whole(); col < cuts.end; col += kThreads * cuts.N) whole(col);
  if (cuts.single() < cuts.cols) single(cuts.single());
}

template <class T>
__device__ Array<T, kPackSize<T>> read_whole(const T* shared) {
  return __builtin_bit_cast(Array<T, kPackSize<T>>, *reinterpret_cast<const uint4*>(shared));
}

template <class T>
__global__ void __launch_bounds__(kThreads) staged_kernel(SoftmaxProblem<T> p, int cols) {
  constexpr int N = kPackSize<T>;
  extern __shared__ uint4 memory[];
  const Size row = blockIdx.x;
  const T* const from = p.x.at(row, 0);
  const int live = static_cast<int>(p.live_columns(row, cols));
  const Cuts<T> cuts(from, live);
  T* const logits = reinterpret_cast<T*>(memory) + cuts.lead;
  deal(
      cuts,
      [&](int col) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(
                         static_cast<unsigned>(__cvta_generic_to_shared(logits + col))),
                     "l"(from + col)
                     : "memory");
      },
      [&](int col) { logits[col] = from[col]; });
  const bool scores = p.loss && threadIdx.x == 0;
  const Size label = scores ? p.label(row, live) : live;
  asm volatile("cp.async.wait_all;" ::: "memory");

  // Each thread reads back what it copied. The reduction's barrier then shows it to the others.
  float largest = -kInfinity;
  deal(
      cuts,
      [&](int col) {
        const auto pack = read_whole(logits + col);
        largest = fmaxf(largest, fold<N>(Larger{}, pack));
      },
      [&](int col) { largest = fmaxf(largest, logits[col]); });
  Team team;
  largest = team.reduce(Larger{}, Floats<1>{largest})[0];
  const auto power = p.below(largest);

  const auto sum_of = [&](auto term) {
    Floats<kRunningSums> sums{};
    int first = threadIdx.x;
    for (; first + (kRunningSums - 1) * kThreads < live; first += kRunningSums * kThreads) {
#pragma unroll
      for (int k = 0; k < kRunningSums; ++k) sums[k] += term(logits[first + k * kThreads]);
    }
#pragma unroll
    for (int k = 0; k < kRunningSums - 1; ++k) {
      if (first + k * kThreads < live) sums[k] += term(logits[first + k * kThreads]);
    }
    return team.reduce(Plus{}, Floats<1>{fold<kRunningSums>(Plus{}, sums)})[0];
  };
  const float total = sum_of(p.terms_below(largest));
  const float sum = p.smoothing != 0.0F ? sum_of([](float logit) { return logit; }) : 0.0F;
  if (scores)
    p.loss[row] = p.loss_of(label < live, label < live ? static_cast<float>(logits[label]) : 0.0F,
                            largest, total, sum);
  if (!p.y) return;

  T* const to = p.y.at(row, 0);
  const Cuts<T> output(to, cols);
  const float inverse = p.inverse_of(total);
  const auto result = [&](int col) { return col < live ? power(logits[col]) * inverse : 0.0F; };
  deal(
      output,
      [&](int col) {
        if (output.lead == cuts.lead && col + N <= live) {
          const auto pack = read_whole(logits + col);
          Words<T, N>::round(generate<N>([&](int i) {
            return power(pack[i]) * inverse;
          })).store(to + col);
        } else {
          Words<T, N>::round(generate<N>([&](int i) { return result(col + i); })).store(to + col);
        }
      },
      [&](int col) { to[col] = static_cast<T>(result(col)); });
}

Size staged_bytes(const Tensor& x) { return x.cols * x.element_bytes + kPackBytes; }

}  // namespace

bool can_stage(const Tensor& x) {
  // Past this, a row has a multiprocessor to itself for too long.
  constexpr Size kLongest = 56000;
  return x.cols <= kLongest && staged_bytes(x) + kOtherSharedBytes <= most_shared_bytes();
}

void run_staged(const Call& call, const SoftmaxOperands& operands) {
  const Tensor& x = operands.x;
  const Size bytes = staged_bytes(x);
  const int most = most_shared_bytes() - kOtherSharedBytes;
  with_storage(call, [&]<class T>() {
    // Always the same value, so that calls from several threads do not undo each other's.
    cudaFuncSetAttribute(staged_kernel<T>, cudaFuncAttributeMaxDynamicSharedMemorySize, most);
    call.launch(staged_kernel<T>, {x.rows, kThreads, 1, static_cast<std::size_t>(bytes)}, operands,
                static_cast<int>(x.cols));
  });
}

}  // namespace kassay::cuda
