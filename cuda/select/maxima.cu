// A few lanes take a segment, four packs each. A lane finds its own maximum first, and only then
// where that lies, which takes fewer instructions than carrying positions along.

#include "cuda/select/maxima.cuh"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kPacks = 4;

template <class T>
__global__ void __launch_bounds__(kThreads)
    maxima_kernel(View<const T> x, Size rows, int cols, Maxima maxima, Divisor by_segments) {
  constexpr int N = kPackSize<T>;
  const Size index = Size{blockIdx.x} * blockDim.y + threadIdx.y;
  const auto [row, segment] = by_segments.divide(index);
  const int first = static_cast<int>(segment) * maxima.length + threadIdx.x * N;
  const int step = blockDim.x * N;
  const auto packs = generate<kPacks>([&, row = row](int k) {
    return load_pack(x.at(row, first + k * step), row < rows ? cols - first - k * step : 0,
                     -kInfinity);
  });
  auto tops = generate<kPacks>([&](int k) {
    float top = packs[k][0];
#pragma unroll
    for (int i = 1; i < N; ++i) asm("max.NaN.f32 %0, %0, %1;" : "+f"(top) : "f"(packs[k][i]));
    return top;
  });
  // The first pack that has the maximum, and then the first such element of it.
  float top = tops[0];
  int position = first;
  auto best = packs[0];
#pragma unroll
  for (int k = 1; k < kPacks; ++k) {
    if (top != top || tops[k] <= top) continue;
    top = tops[k];
    position = first + k * step;
    best = packs[k];
  }
  int within = 0;
#pragma unroll
  for (int i = N - 1; i >= 0; --i) within = best[i] == top || best[i] != best[i] ? i : within;
  const Ranked entry = largest_across(ranked(top, position + within), blockDim.x);
  if (threadIdx.x == 0 && row < rows) maxima.entries[index] = entry;
}

__global__ void __launch_bounds__(kThreads) clear_kernel(std::uint32_t* words, Size count) {
  if (const Size index = Size{blockIdx.x} * kThreads + threadIdx.x; index < count) words[index] = 0;
}

}  // namespace

Tensor rows_to_rank(Call& call, const DLTensor* x) {
  const Tensor operand = call.input("x", x, {kAny, kAny});
  setting("the number of columns of x", operand.cols, 1, Size{1} << 30);
  return operand;
}

Maxima segments_of(const Tensor& x, Size bytes) {
  constexpr Size kBytesOfLane = kPacks * kPackBytes;
  const Size lanes =
      lanes_for(ceil_div(x.cols * x.element_bytes, kBytesOfLane), bytes / kBytesOfLane);
  const Size length = lanes * kBytesOfLane / x.element_bytes;
  return {nullptr, static_cast<int>(ceil_div(x.cols, length)), static_cast<int>(length)};
}

void claim_maxima(Call& call, const Tensor& x, Maxima& maxima) {
  maxima.entries = reinterpret_cast<Ranked*>(call.scratch(2 * x.rows * maxima.segments));
}

void find_maxima(const Call& call, const Tensor& x, const Maxima& maxima) {
  with_storage(call, [&]<class T>() {
    const unsigned lanes = maxima.length / (kPacks * kPackSize<T>);
    call.launch(maxima_kernel<T>,
                {ceil_div(x.rows * maxima.segments * lanes, kThreads), lanes, kThreads / lanes}, x,
                x.rows, x.cols, maxima, Divisor(maxima.segments));
  });
}

void clear_words(const Call& call, void* words, Size count) {
  call.launch(clear_kernel, {ceil_div(count, kThreads), kThreads},
              static_cast<std::uint32_t*>(words), count);
}

}  // namespace kassay::cuda
