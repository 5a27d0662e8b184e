// The gradients of q, k and the gates within one span, for one value head. With S the state at its
// start, D the state's gradient at its end, U the changes and X their gradients:
//
//   reads[t, s]   = d[t, s] scale dy[t]·U[s] for s ≤ t
//   recalls[t, s] = d[t, s] X[t]·U[s] for s < t
//
//   dQ       = d scale dY Sᵀ + reads K
//   recalled = d X Sᵀ + recalls K
//   written  = d[63, ·] U Dᵀ + readsᵀ Q − (β recalls)ᵀ K
//
//   dK = written − β recalled
//   dβ = X·v − k·recalled
//
// dg[t] sums every path that crosses step t: from S to D, from each earlier step to D, and into
// each step from t on, less those that also leave from there. A warp has 16 steps, and
// short sequences get fewer warps.

#include <algorithm>

#include "cuda/delta/backward.cuh"

namespace kassay::cuda {
namespace {

constexpr int kWarps = kSpan / 16;
constexpr int kThreads = kWarps * kWarp;

template <class T>
using Matrix = SharedMatrix<T, kSpan>;
// A warp's steps by 64 columns.
using Strip = Array<Square, kWarps>;

template <class T>
struct alignas(16) Tile {
  T elements[kSpan * Matrix<T>::kPitch];

  __device__ Matrix<T> matrix() { return {elements}; }
};

template <class T>
struct Shared {
  Tile<T> rows[3];
  Tile<T> reads, recalls;  // the second times −β
  float g[kSpan], log_decay[kSpan], beta[kSpan];
  float to_end[kSpan], into[kSpan], through;
};

template <class T>
struct Operands {
  DeltaOperands<T> forward;
  View<const T> dy, changes, dchanges;
  View<float> dqueries, dkeys;
  AnyView dg;
  View<T> dbeta;
  SavedStates states, dstates;
};

template <class Visit>
__device__ void for_each_square(int count, Visit visit) {
#pragma unroll
  for (int i = 0; i < kWarps; ++i) {
    if (i < count) visit(i);
  }
}

template <class T>
class Span {
 public:
  __device__ Span(const Operands<T>& x, const DeltaShape& shape, Shared<T>& shared, Size slot,
                  Size value_head, Size token, int steps, bool aligned)
      : x_(x),
        shape_(shape),
        shared_(shared),
        slot_(slot),
        value_head_(value_head),
        token_(token),
        steps_(steps),
        aligned_(aligned) {}

  __device__ void run() {
    load_gates();
    pair_steps();
    for (int key = 0; key < shape_.key_size; key += kSpan) differentiate_keys(key);
    differentiate_gates();
  }

 private:
  __device__ static int squares_in(int size) { return min((size + 15) / 16, kWarps); }
  __device__ int own_step(int half) const { return 16 * warp_ + lane_group() + 8 * half; }

  __device__ void fetch(Tile<T>& to, View<const T> from, Size heads, Size head, int col, int size,
                        bool aligned) {
    if (!is_live()) return;
    const int first = 16 * warp_;
    Feed<T, 16, kSpan, kWarp>(from.at((token_ + first) * heads + head, col), heads * from.stride,
                              steps_ - first, size - col, lane_index())
        .fetch(to.matrix().from_row(first), aligned);
  }

  // dy, the changes and their gradients.
  __device__ void fetch_values(int col) {
    const int size = shape_.value_size;
    fetch(shared_.rows[0], x_.dy, shape_.value_heads, value_head_, col, size, aligned_);
    fetch(shared_.rows[1], x_.changes, shape_.value_heads, value_head_, col, size, true);
    fetch(shared_.rows[2], x_.dchanges, shape_.value_heads, value_head_, col, size, true);
    finish_copies();
    __syncthreads();
  }

  __device__ void load_gates() {
    const int t = threadIdx.x;
    const bool has_step = t < 16 * squares_in(steps_);
    if (has_step) {
      const float g = t < steps_ ? x_.forward.g(token_ + t, value_head_) : 0;
      shared_.g[t] = g < kStrongestDecay ? kStrongestDecay : g;
      shared_.beta[t] =
          t < steps_ ? static_cast<float>(*x_.forward.beta.at(token_ + t, value_head_)) : 0;
    }
    __syncthreads();
    if (has_step) {
      float sum = 0;
      for (int s = 0; s < steps_; ++s) sum += s <= t ? shared_.g[s] : 0;
      shared_.log_decay[t] = sum;
    }
    __syncthreads();
  }

  __device__ void store(Tile<T>& to, int square, const Square& sums) {
    const Fragment f = as_left<T>(sums[0], sums[1]);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      T* pair = to.matrix().at(own_step(i % 2), 16 * square + i / 2 * 8 + 2 * lane_place());
      *reinterpret_cast<std::uint32_t*>(pair) = f[i];
    }
  }

  __device__ void pair_steps() {
    Strip reads{};
    Strip recalls{};
    for (int col = 0; col < shape_.value_size; col += kSpan) {
      // v borrows the tile of the reads.
      fetch(shared_.reads, x_.forward.v, shape_.value_heads, value_head_, col, shape_.value_size,
            aligned_);
      fetch_values(col);
      for (int c = 0; c < 16 * squares_in(shape_.value_size - col) && is_live(); c += 16) {
        const Fragment dy = shared_.rows[0].matrix().left(16 * warp_, c);
        const Fragment dchange = shared_.rows[2].matrix().left(16 * warp_, c);
        add_dots<T>(of_values_, dchange, shared_.reads.matrix().left(16 * warp_, c));
        for_each_square(warp_ + 1, [&](int i) {
          const Fragment change = shared_.rows[1].matrix().right_of_transpose(16 * i, c);
          add_product<T>(reads[i], dy, change);
          add_product<T>(recalls[i], dchange, change);
        });
      }
      __syncthreads();
    }
    for_each_square(is_live() ? warp_ + 1 : 0, [&](int i) {
      Square corrections;
      for_each_entry([&](int block, int index, int, int col) {
        const int t = own_step(index / 2);
        const int s = 16 * i + col;
        const float between = s <= t ? exponential(shared_.log_decay[t] - shared_.log_decay[s]) : 0;
        reads[i][block][index] *= shape_.scale * between;
        recalls[i][block][index] *= s < t ? between : 0;
        corrections[block][index] = -shared_.beta[t] * recalls[i][block][index];
      });
      store(shared_.reads, i, reads[i]);
      store(shared_.recalls, i, corrections);
      recalls_[i] = as_left<T>(recalls[i][0], recalls[i][1]);
    });
  }

  struct KeySums {
    Strip dquery, recalled, written;
  };

  __device__ KeySums through_states(int key) {
    KeySums sums{};
    for (int col = 0; col < shape_.value_size; col += kSpan) {
      fetch_values(col);
      for (int c = 0; c < 16 * squares_in(shape_.value_size - col) && is_live(); c += 16) {
        const auto own =
            generate<3>([&](int tile) { return shared_.rows[tile].matrix().left(16 * warp_, c); });
        const uint4* states = x_.states.at(slot_, value_head_, col + c) + key / 16 * kWarp;
        const uint4* dstates = x_.dstates.at(slot_, value_head_, col + c) + key / 16 * kWarp;
        for_each_square(squares_in(shape_.key_size - key), [&](int i) {
          const auto state = __builtin_bit_cast(Fragment, __ldg(states + i * kWarp));
          const auto dstate = __builtin_bit_cast(Fragment, __ldg(dstates + i * kWarp));
          if (warp_ == 0) add_product<T>(through_, as_transposed_right(state), dstate);
          add_product<T>(sums.dquery[i], own[0], state);
          add_product<T>(sums.written[i], own[1], dstate);
          add_product<T>(sums.recalled[i], own[2], state);
        });
      }
      __syncthreads();
    }
    return sums;
  }

  __device__ void differentiate_keys(int key) {
    KeySums sums = through_states(key);
    const Size head = shape_.by_group.divide(value_head_).quotient;
    fetch(shared_.rows[0], x_.forward.q, shape_.heads, head, key, shape_.key_size, aligned_);
    fetch(shared_.rows[1], x_.forward.k, shape_.heads, head, key, shape_.key_size, aligned_);
    finish_copies();
    __syncthreads();
    for_each_square(is_live() ? squares_in(shape_.key_size - key) : 0, [&](int i) {
      finish_square(16 * i, key, sums.dquery[i], sums.recalled[i], sums.written[i]);
    });
    __syncthreads();
  }

  __device__ void finish_square(int col, int key, Square& dquery, Square& recalled,
                                Square& written) {
    const Matrix<T> q = shared_.rows[0].matrix();
    const Matrix<T> k = shared_.rows[1].matrix();
    const auto log_decay = generate<2>([&](int half) { return shared_.log_decay[own_step(half)]; });
    const float of_span = shared_.log_decay[steps_ - 1];
    for_each_entry([&](int block, int index, int, int) {
      const float decay = exponential(log_decay[index / 2]);
      dquery[block][index] *= shape_.scale * decay;
      recalled[block][index] *= decay;
      written[block][index] *= exponential(of_span - log_decay[index / 2]);
    });
    Square within{};
    for_each_square(squares_in(steps_), [&](int other) {
      const Fragment keys = k.right(16 * other, col);
      if (other <= warp_) {
        add_product<T>(dquery, shared_.reads.matrix().left(16 * warp_, 16 * other), keys);
        add_product<T>(recalled, recalls_[other], keys);
      }
      if (other < warp_) return;
      add_product<T>(within, shared_.reads.matrix().left_of_transpose(16 * other, 16 * warp_),
                     q.right(16 * other, col));
      add_product<T>(within, shared_.recalls.matrix().left_of_transpose(16 * other, 16 * warp_),
                     keys);
    });
    const Fragment own_keys = k.left(16 * warp_, col);
    add_dots<T>(read_, q.left(16 * warp_, col), dquery);
    add_dots<T>(recalled_, own_keys, recalled);
    add_dots<T>(to_end_, own_keys, written);
    add_dots<T>(within_, own_keys, within);
    for_each_entry([&](int block, int index, int, int c) {
      const int t = own_step(index / 2);
      if (index % 2 != 0 || t >= steps_ || key + col + c >= shape_.key_size) return;
      const auto dkey = [&](int i) {
        return fmaf(-shared_.beta[t], recalled[block][i], written[block][i] + within[block][i]);
      };
      const Size row = (token_ + t) * shape_.value_heads + value_head_;
      *reinterpret_cast<float2*>(x_.dqueries.at(row, key + col + c)) = {dquery[block][index],
                                                                        dquery[block][index | 1]};
      *reinterpret_cast<float2*>(x_.dkeys.at(row, key + col + c)) = {dkey(index), dkey(index | 1)};
    });
  }

  __device__ void differentiate_gates() {
    if (warp_ == 0) {
      float trace = 0;
      for_each_entry([&](int block, int index, int row, int col) {
        trace += row == col ? through_[block][index] : 0;
      });
      trace = sum_of_lanes(trace, kWarp);
      if (lane_index() == 0) shared_.through = trace;
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (!is_live()) break;
      const int t = own_step(half);
      const float into =
          sum_of_lanes(fmaf(-shared_.beta[t], recalled_[half], read_[half]) - within_[half], 4);
      const float to_end = sum_of_lanes(to_end_[half], 4);
      const float dbeta = sum_of_lanes(of_values_[half] - recalled_[half], 4);
      if (lane_place() != 0 || t >= steps_) continue;
      shared_.into[t] = into;
      shared_.to_end[t] = to_end;
      if (x_.dbeta) *x_.dbeta.at(token_ + t, value_head_) = static_cast<T>(dbeta);
    }
    __syncthreads();
    const int t = threadIdx.x;
    if (t >= steps_ || !x_.dg) return;
    float sum = shared_.through * exponential(shared_.log_decay[steps_ - 1]);
    for (int s = 0; s < steps_; ++s) sum += s < t ? shared_.to_end[s] : shared_.into[s];
    x_.dg.visit(token_ + t, value_head_, [&]<class G>(G* dg) { *dg = static_cast<G>(sum); });
  }

  __device__ bool is_live() const { return 16 * warp_ < steps_; }

  const Operands<T>& x_;
  const DeltaShape& shape_;
  Shared<T>& shared_;
  Size slot_, value_head_, token_;
  int steps_;
  bool aligned_;
  int warp_ = threadIdx.x / kWarp;
  Array<Fragment, kWarps> recalls_{};
  // Dot products, for the warp's steps: X·v, q·dQ, and k times `recalled` and both parts of
  // `written`.
  Floats<2> of_values_{}, read_{}, recalled_{}, to_end_{}, within_{};
  Square through_{};  // its trace is S·D
};

template <class T>
__global__ void __launch_bounds__(kThreads, 3)
    spans_kernel(Operands<T> x, DeltaShape shape, bool aligned) {
  __shared__ Shared<T> shared;
  const auto [slot, value_head] = shape.by_value_heads.divide(blockIdx.x);
  const auto [token, steps] = tokens_of_slot(shape, slot);
  if (steps > 0) Span<T>(x, shape, shared, slot, value_head, token, steps, aligned).run();
}

template <class T>
void launch_spans(const Call& call, const DeltaBackward& p) {
  const DeltaProblem& f = p.forward;
  const Size warps = std::clamp<Size>(ceil_div(f.shape.steps, 16), 1, kWarps);
  call.launch(spans_kernel<T>,
              {p.slots * f.shape.value_heads, static_cast<unsigned>(warps * kWarp)},
              {DeltaOperands<T>(f), p.dy, p.changes, p.dchanges, p.dqueries, p.dkeys, p.dg, p.dbeta,
               p.states, p.dstates},
              f.shape, in_whole_packs({f.q, f.k, f.v, p.dy}, kPackBytes));
}

}  // namespace

void differentiate_spans(const Call& call, const DeltaBackward& p) {
  (call.storage() == Type::f16 ? launch_spans<__half> : launch_spans<__nv_bfloat16>)(call, p);
}

}  // namespace kassay::cuda
