// A few lanes take a segment, four packs each.

#include "cuda/select/maxima.cuh"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kPacks = 4;

template <class T>
__global__ void __launch_bounds__(kThreads)
    maxima_kernel(View<const T> x, Size rows, int cols, Maxima maxima, Divisor by_segments,
                  Reuse reuse, std::uint32_t* to_clear, Size words) {
  constexpr int N = kPackSize<T>;
  const Size index = Size{blockIdx.x} * blockDim.y + threadIdx.y;
  const auto [row, segment] = by_segments.divide(index);
  const int first = static_cast<int>(segment) * maxima.length + threadIdx.x * N;
  const int step = blockDim.x * N;
  const int count = row < rows ? cols - first : 0;
  const auto packs =
      reuse == Reuse::none
          ? load_at_once<kPacks, Reuse::none>(x.at(row, first), step, count, -kInfinity)
          : load_at_once<kPacks, Reuse::possible>(x.at(row, first), step, count, -kInfinity);
#pragma unroll 1
  for (Size word = index * blockDim.x + threadIdx.x; word < words;
       word += Size{gridDim.x} * kThreads)
    to_clear[word] = 0;
  const Ranked entry = largest_across(largest_in(packs, first, step), blockDim.x);
  if (threadIdx.x == 0 && row < rows) maxima.entries[index] = entry;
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

void find_maxima(const Call& call, const Tensor& x, const Maxima& maxima, Reuse reuse,
                 void* to_clear, Size words) {
  with_storage(call, [&]<class T>() {
    const unsigned lanes = maxima.length / (kPacks * kPackSize<T>);
    call.launch(maxima_kernel<T>,
                {ceil_div(x.rows * maxima.segments * lanes, kThreads), lanes, kThreads / lanes}, x,
                x.rows, x.cols, maxima, Divisor(maxima.segments), reuse,
                static_cast<std::uint32_t*>(to_clear), words);
  });
}

}  // namespace kassay::cuda
