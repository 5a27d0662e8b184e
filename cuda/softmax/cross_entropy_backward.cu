// dlogits = dloss·(probs − onehot), a pack to a thread.

#include "cuda/common/pack.cuh"
#include "kassay/kernels/softmax.h"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 256;

template <class T, bool Aligned>
__global__ void __launch_bounds__(kThreads)
    gradient_kernel(View<const T> probs, View<const std::uint32_t> target, View<const float> dloss,
                    View<T> dlogits, Size rows, Size cols, Divisor packs_per_row, bool accumulate) {
  constexpr int N = kPackSize<T>;
  const auto [row, pack] = packs_per_row.divide(Size{blockIdx.x} * kThreads + threadIdx.x);
  const Size col = pack * N;
  const int count = row >= rows ? 0 : Aligned ? N : pack_count<N>(cols - col);
  const Pack<T, N, Aligned> p(probs.at(row, col), count);
  const Pack<T, N, Aligned> old(dlogits.at(row, col), accumulate ? count : 0, kNothing);
  const Size label = count > 0 ? target[row] : cols;
  const float upstream = count > 0 ? dloss[row] : 0.0F;
  const int hot = label >= col ? pack_count<N>(label - col) : N;
  const auto values = generate<N>([&, ignored = label >= cols](int i) {
    return (ignored ? 0.0F : upstream * (i == hot ? p[i] - 1.0F : p[i])) + old[i];
  });
  store_pack<Aligned, N>(dlogits.at(row, col), values, count, col > 0);
}

void cross_entropy_backward(const kassay_cross_entropy_backward_args& args, Call& call) {
  const Operand probs = call.input("probs", args.probs, {kAny, kAny});
  const Operand target = call.input("target", args.target, {probs.rows}, {.type = Type::u32});
  const Operand dloss = call.input("dloss", args.dloss, {probs.rows}, {.type = Type::f32});
  const Operand dlogits = call.output("dlogits", args.dlogits, {probs.rows, probs.cols},
                                      {.optional = true, .over = {&probs}});
  if (!call.ready()) return;
  with_storage(call, [&]<class T>() {
    const Size packs_per_row = ceil_div(dlogits.cols, kPackSize<T>);
    call.launch(in_whole_packs({probs, dlogits}, kPackBytes) ? gradient_kernel<T, true>
                                                             : gradient_kernel<T, false>,
                {ceil_div(dlogits.rows * packs_per_row, kThreads), kThreads}, probs, target, dloss,
                dlogits, dlogits.rows, dlogits.cols, Divisor(packs_per_row), args.accumulate != 0);
  });
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(cross_entropy_backward)
