// The kernels and the launcher of decoding. decoding_runs.cuh has the method.
//
// Check: kassay check attention paged_attention

#include "cuda/attention/decoding_runs.cuh"

namespace kassay::cuda {
namespace {

using namespace decoding;

template <class T, int Width>
__global__ void __launch_bounds__(Shared<T, Width, PlainTiles<T, Width>>::kWarps* kWarp,
                                  Width * sizeof(T) == 128 ? 4 : 3)
    decoding_kernel(View<const T> q, const __grid_constant__ Work p) {
  decode<T, Width, PlainTiles<T, Width>>(q, p);
}

__global__ void __launch_bounds__(kMostJoiningWarps* kWarp)
    join_kernel(const __grid_constant__ Work p) {
  join(p);
}

}  // namespace

Partials claim_partials(Call& call, const Tensor& q, Size capacity) {
  const Size count = capacity > kShortRun ? q.rows * most_runs(capacity) : 0;
  return {call.scratch(count * q.cols), call.scratch(count)};
}

void run_decoding(const Call& call, const Tensor& q, const Tensor& y, const Tensor& lse,
                  const Decoding& d, const Partials& partials) {
  if (q.rows == 0) return;
  const Size runs = most_runs(d.capacity);
  const Size row_tiles = ceil_div(Size{d.queries} * d.group, kRows);
  const Size shares = std::min(
      runs, std::max(kEnoughBlocks / (q.shape[0] * d.caches.kv_heads * row_tiles), kLeastShares));
  const Work p{d,
               partials,
               y,
               lse,
               Divisor(lse.cols),
               Divisor32(d.caches.page_size),
               Divisor32(d.group),
               Divisor32(d.caches.kv_heads),
               Divisor32(row_tiles),
               Divisor32(shares),
               static_cast<unsigned>(runs),
               static_cast<unsigned>(row_tiles),
               static_cast<unsigned>(d.caches.kv_heads),
               static_cast<unsigned>(shares),
               in_whole_packs({q}, kPackBytes),
               d.table.data == nullptr || d.caches.page_size % kTile == 0};
  if (is_hopper() && d.caches.is_quantized && call.storage() != Type::f32) {
    run_codes_on_hopper(call, q, p);
  } else {
    with_storage(call, [&]<class T>() {
      with_width(d.head_size, [&]<int Width>() {
        launch_runs<T, Width, PlainTiles<T, Width>>(call, decoding_kernel<T, Width>, q, p);
      });
    });
  }
  if (runs == 1) return;
  const unsigned warps = lanes_for(ceil_div(runs, kBatch), kMostJoiningWarps);
  const Launch shape{q.rows * ceil_div(d.head_size, kJoinedCols), kWarp, warps,
                     warps * kWarp * sizeof(Joined)};
  is_hopper() ? join_on_hopper(call, shape, p) : call.launch(join_kernel, shape, p);
}

}  // namespace kassay::cuda
