// All the gradients of one span and one head of q and k, by two warpgroups. See spans.cu.
#pragma once

#include "cuda/delta/sm90/spans.cuh"

namespace kassay::cuda::sm90 {

template <class T, int Width>
class SpanConsumer {
 public:
  __device__ SpanConsumer(const Spans<T>& p, SpanShared<Width>& shared, int warp)
      : p_(p), shared_(shared), group_(warp / kGroupWarps), warp_(warp % kGroupWarps) {}

  __device__ __forceinline__ void run(const SpanJob& job) {
    load_keys(job);
    Array<Half, 2> totals{};
    for (Size head = job.head * p_.group; head < (job.head + 1) * p_.group; ++head, ++heads_) {
      shared_.gate_ring.wait(heads_);
      Shares shares{};
      through_values(job.tokens, head, shares);
      pair_steps(job.tokens, head, shares.pairs);
      within_span(shares);
      for_each_sum<1, kHalf>([&](int, int, int block, int index) {
        totals[0][block][index] += shares.dquery[block][index];
        totals[1][block][index] += shares.written[block][index] + shares.recalled[block][index];
      });
      sync();
      if (group_ == 0 && warp_ == 0) differentiate_decays(job.tokens, head);
      shared_.gate_ring.release(heads_);
    }
    store_keys(job, totals);
  }

 private:
  static constexpr int kHalf = Width / 2;
  using Half = Slab<kHalf>;

  // Of one value head. The first warpgroup's pairs are the reads, and the second's the recalls.
  struct Shares {
    Slab<kSpan> pairs;
    Half dquery, recalled, written;  // the second times −β
  };

  __device__ static void sync() { sync_threads<kConsumerThreads>(1); }
  __device__ const SpanGates& gates() const { return shared_.gates[heads_ % kSpanStages]; }
  __device__ Size key_row(const SpanJob& job, int half) const {
    return (job.tokens.first + row_in_panel(warp_, half)) * p_.shape.heads + job.head;
  }

  // The warpgroup's columns, as a right operand whose terms run down from `row`.
  __device__ Descriptor own_half(const StepTile<Width>& tile, int row) const {
    return tile.down(row, group_ * kHalf / kBoxColumns).after(group_ * kHalf % kBoxColumns * 2);
  }

  // Of rows g and g + 8, over the warpgroup's columns.
  __device__ __forceinline__ Floats<2> dots(StepTile<Width>& keys, const Half& sums) const {
    Floats<2> own{};
#pragma unroll
    for (int i = 0; i < kHalf / 16; ++i)
      add_dots<T>(own, load_square(keys, 16 * warp_, group_ * kHalf + 16 * i), square_of(sums, i));
    return generate<2>([&](int half) { return sum_of_lanes(own[half], 4); });
  }

  __device__ void set_rows(PerStep& to, const Floats<2>& values) const {
    if (lane_place() < 2)
      to.values[row_in_panel(warp_, lane_place())] = lane_place() == 0 ? values[0] : values[1];
  }

  // The first warpgroup brings q, and the second k.
  __device__ __forceinline__ void load_keys(const SpanJob& job) {
    constexpr int kPacks = Width / 32;
    const View<const T> from = group_ == 0 ? p_.x.q : p_.x.k;
    const auto load = [&]<bool Aligned>() {
      return generate<2>([&](int half) {
        const int col = 8 * lane_place();
        const T* row = from.at(key_row(job, half), col);
        const int count =
            row_in_panel(warp_, half) < job.tokens.count ? p_.shape.key_size - col : 0;
        return generate<kPacks>([&](int i) {
          const Pack<T, 8, Aligned, Reuse::none> pack(row + 32 * i, 32 * i < count ? 8 : 0);
          if constexpr (Aligned) {
            return pack;
          } else {
            return Pack<T, 8, true, Reuse::none>(Words<T, 8>::round(pack));
          }
        });
      });
    };
    const auto packs =
        p_.keys_aligned ? load.template operator()<true>() : load.template operator()<false>();
    const auto squares = generate<2>([&](int half) {
      float sum = 0;
#pragma unroll
      for (int i = 0; i < 8 * kPacks; ++i)
        sum = fmaf(packs[half][i / 8][i % 8], packs[half][i / 8][i % 8], sum);
      return sum_of_lanes(sum, 4);
    });
    const auto by = generate<2>([&](int half) { return p_.shape.normaliser(squares[half]); });
    sync();
    set_rows(shared_.normalisers[group_], by);
    set_rows(shared_.is_unit[group_], generate<2>([&](int half) {
               return p_.shape.l2norm && squares[half] + p_.shape.eps > kLeastSquares ? 1.0F : 0.0F;
             }));
#pragma unroll
    for (int i = 0; i < Width / 16; ++i) {
      store_square(shared_.keys[group_], 16 * warp_, 16 * i, generate<4>([&](int block) {
                     const auto& pack = packs[block % 2][i / 2];
                     const int first = i % 2 * 4 + block / 2 * 2;
                     return rounded_pair<T>(by[block % 2] * pack[first],
                                            by[block % 2] * pack[first + 1]);
                   }));
    }
  }

  // All the sums over the values' columns, and dv.
  __device__ __forceinline__ void through_values(SpanTokens tokens, Size head, Shares& s) {
    float through = 0;
    for (int col = 0; col < p_.shape.value_size; col += kBoxColumns, ++step_) {
      ValueTiles<Width>& tiles = shared_.values[step_ % kSpanStages];
      const StepTile<>& paired = group_ == 0 ? tiles.dy : tiles.dchanges;
      shared_.value_ring.wait(step_);
      start_group(
          [&] {
#pragma unroll
            for (int term = 0; term < kBoxColumns; term += 16) {
              const Descriptor state = own_half(tiles.state, term);
              const Descriptor residuals = tiles.residuals.along(0, 2 * term);
              start_product<T>(s.pairs, paired.along(0, 2 * term), residuals);
              start_product<T, kAlong, kDown>(s.dquery, tiles.dy.along(0, 2 * term), state);
              start_product<T, kAlong, kDown>(s.recalled, tiles.dchanges.along(0, 2 * term), state);
              start_product<T, kAlong, kDown>(s.written, residuals, own_half(tiles.dstate, term));
            }
          },
          s.pairs, s.dquery, s.recalled, s.written);
      through += own_part_of_dot(tiles.state, tiles.dstate);
      if (p_.dv) store_dv(tiles.dchanges, tokens, head, col);
      wait_for_groups<0>(s.pairs, s.dquery, s.recalled, s.written);
      shared_.value_ring.release(step_);
    }
    through_ = sum_of_lanes(through, kWarp);
  }

  // As the loads of q and k do, this leaves L1 to the few registers that spill.
  __device__ void write(T* to, const Floats<8>& values) const {
    const auto words = Words<T, 8>::round(values);
    if (p_.gradients_aligned)
      return __stcs(reinterpret_cast<uint4*>(to), __builtin_bit_cast(uint4, words));
#pragma unroll
    for (int i = 0; i < 8; ++i)
      reinterpret_cast<std::uint16_t*>(to)[i] = static_cast<std::uint16_t>(words.element(i));
  }

  __device__ static Pack<T, 8, true> pack_at(const void* shared) {
    return Pack<T, 8, true>(*static_cast<const Words<T, 8>*>(shared));
  }

  __device__ static float own_part_of_dot(const StepTile<Width>& a, const StepTile<Width>& b) {
    float sum = 0;
#pragma unroll 2
    for (int i = 0; i < sizeof a / kPackBytes; i += kConsumerThreads) {
      const int pack = i + threadIdx.x;
      const auto first = pack_at(reinterpret_cast<const uint4*>(&a) + pack);
      const auto second = pack_at(reinterpret_cast<const uint4*>(&b) + pack);
#pragma unroll
      for (int e = 0; e < 8; ++e) sum = fmaf(first[e], second[e], sum);
    }
    return sum;
  }

  __device__ void store_dv(StepTile<>& dchanges, SpanTokens tokens, Size head, int first) const {
    const int col = threadIdx.x % 8 * 8;
    const int count = first + col < p_.shape.value_size ? tokens.count : 0;
    const auto store = [&](int step) {
      const auto pack = pack_at(element_of(dchanges, step, col));
      const float beta = gates().beta.values[step];
      if (step >= count) return;
      write(p_.dv.at((tokens.first + step) * p_.shape.value_heads + head, first + col),
            generate<8>([&](int i) { return beta * pack[i]; }));
    };
    store(threadIdx.x / 8);
    store(threadIdx.x / 8 + kSpan / 2);
    __syncwarp();
  }

  // Shares the pairs, and writes dβ from the diagonal of the recalls.
  __device__ __forceinline__ void pair_steps(SpanTokens tokens, Size head,
                                             const Slab<kSpan>& pairs) {
    const Floats<2> log_decay = gates().log_decay.of_rows(warp_);
    const Floats<2> beta = gates().beta.of_rows(warp_);
    const auto of_row =
        generate<2>([&](int half) { return group_ == 0 ? p_.shape.scale : -beta[half]; });
    // How far a lane's first element of a block lies below that block's diagonal.
    const int below = lane_group() - 2 * lane_place();
    Floats<2> diagonal{};
#pragma unroll
    for (int i = 0; i < kSquares; ++i) {
      Square square{};
      if (i <= warp_) {
        for_each_entry([&](int block, int index, int, int) {
          const int own = 2 * i + block;
          const float between =
              power_of_two(log_decay[index / 2] - gates().log_decay.of_columns(own)[index]) *
              gates().beta.of_columns(own)[index];
          square[block][index] = pairs[own][index] * between * of_row[index / 2];
        });
      }
      if (i == warp_) {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const Sums& sums = pairs[2 * i + half];
          diagonal[half] = below == 0 ? sums[2 * half] : sums[2 * half + 1];
          if (below < group_) square[half][2 * half] = 0;
          if (below <= group_) square[half][2 * half + 1] = 0;
          square[1][half] = 0;
        }
      }
      store_square(shared_.pairs[group_], 16 * warp_, 16 * i, rounded<T>(square));
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int step = row_in_panel(warp_, half);
      if (group_ == 1 && p_.dbeta && lane_place() == lane_group() / 2 && step < tokens.count)
        *p_.dbeta.at(tokens.first + step, head) = static_cast<T>(diagonal[half]);
    }
    fence_for_async_reads();
    sync();
  }

  // Completes the shares, and leaves the terms of dg.
  __device__ __forceinline__ void within_span(Shares& s) {
    auto& [queries, keys] = shared_.keys;
    auto& [reads, recalls] = shared_.pairs;
    const Floats<2> log_decay = gates().log_decay.of_rows(warp_);
    const Floats<2> beta = gates().beta.of_rows(warp_);
    const float of_span = gates().log_decay.values[kSpan - 1];
    const auto decay = generate<2>([&](int half) { return power_of_two(log_decay[half]); });
    const auto tail =
        generate<2>([&](int half) { return power_of_two(of_span - log_decay[half]); });
    for_each_sum<1, kHalf>([&](int, int half, int block, int index) {
      s.dquery[block][index] *= p_.shape.scale * decay[half];
      s.recalled[block][index] *= -beta[half] * decay[half];
      s.written[block][index] *= beta[half] * tail[half];
    });
    const Floats<2> to_end = dots(keys, s.written);
    start_group(
        [&] {
#pragma unroll
          for (int step = 0; step < kSpan; step += 16) {
            const Descriptor own_keys = own_half(keys, step);
            start_product<T, kAlong, kDown>(s.dquery, reads.along(0, 2 * step), own_keys);
            start_product<T, kDown, kDown>(s.written, reads.down(step), own_half(queries, step));
            start_product<T, kAlong, kDown>(s.recalled, recalls.along(0, 2 * step), own_keys);
            start_product<T, kDown, kDown>(s.written, recalls.down(step), own_keys);
          }
        },
        s.dquery, s.recalled, s.written);
    wait_for_groups<0>(s.dquery, s.recalled, s.written);
    const Floats<2> read = dots(queries, s.dquery);
    const Floats<2> recalled = dots(keys, s.recalled);
    const Floats<2> written = dots(keys, s.written);
    set_rows(shared_.to_end[group_], to_end);
    set_rows(shared_.into[group_], generate<2>([&](int half) {
               return read[half] + recalled[half] - (written[half] - to_end[half]);
             }));
    if (lane_index() == 0) shared_.through[threadIdx.x / kWarp] = through_ * power_of_two(of_span);
  }

  // By one warp, whose lane l has steps 2l and 2l + 1.
  __device__ void differentiate_decays(SpanTokens tokens, Size head) const {
    if (!p_.dg) return;
    const int first = 2 * lane_index();
    const auto both = [&](const PerStep(&parts)[2]) {
      return generate<2>(
          [&](int i) { return parts[0].values[first + i] + parts[1].values[first + i]; });
    };
    const auto reversed = [](float value) { return __shfl_xor_sync(kAllLanes, value, kWarp - 1); };
    const Floats<2> to_end = both(shared_.to_end);
    const Floats<2> into = both(shared_.into);
    float others = Gates::sum_of_earlier_lanes(to_end[0] + to_end[1]) +
                   reversed(Gates::sum_of_earlier_lanes(reversed(into[0] + into[1]))) + into[1];
    for (const float through : shared_.through) others += through;
    p_.dg.visit(tokens.first + first, head, [&]<class G>(G* dg) {
      if (first < tokens.count) dg[0] = static_cast<G>(others + into[0]);
      if (first + 1 < tokens.count) dg[p_.dg.stride] = static_cast<G>(others + to_end[0]);
    });
    __syncwarp();
  }

  // Through the norm's backward, which takes away the part along a row.
  __device__ __forceinline__ void store_keys(const SpanJob& job, const Array<Half, 2>& totals) {
#pragma unroll
    for (int which = 0; which < 2; ++which)
      set_rows(shared_.along[which][group_], dots(shared_.keys[which], totals[which]));
    sync();
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      const View<T> to = which == 0 ? p_.dq : p_.dk;
      if (!to) continue;
      const Floats<2> by = shared_.normalisers[which].of_rows(warp_);
      const auto along = generate<2>([&](int half) {
        const int step = row_in_panel(warp_, half);
        const auto& parts = shared_.along[which];
        return shared_.is_unit[which].values[step] != 0
                   ? parts[0].values[step] + parts[1].values[step]
                   : 0;
      });
#pragma unroll
      for (int i = 0; i < kHalf / 32; ++i) {
        const int first = group_ * kHalf + 32 * i;
        const auto units = generate<2>([&](int square) {
          return widened<T>(load_square(shared_.keys[which], 16 * warp_, first + 16 * square));
        });
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const int col = first + 8 * lane_place();
          const auto values = generate<8>([&](int e) {
            const int index = 2 * half + e % 2;
            return by[half] * fmaf(-along[half], units[e / 4][e / 2 % 2 * 4 + index],
                                   totals[which][4 * i + e / 2][index]);
          });
          if (row_in_panel(warp_, half) < job.tokens.count && col < p_.shape.key_size)
            write(to.at(key_row(job, half), col), values);
        }
      }
    }
  }

  const Spans<T>& p_;
  SpanShared<Width>& shared_;
  int group_, warp_;
  unsigned heads_ = 0, step_ = 0;  // of the two rings
  float through_ = 0;              // the warp's part of S·D
};

}  // namespace kassay::cuda::sm90
