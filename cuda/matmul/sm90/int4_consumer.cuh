// A consumer of a product with 4-bit weights: it unpacks, multiplies and stores.
//
// Lane 4g + t has columns 2g and 2g + 1 of its warp's 16, and byte t of each of their words.
#pragma once

#include "cuda/matmul/sm90/int4_column.cuh"
#include "cuda/matmul/sm90/int4_tiling.cuh"

namespace kassay::cuda::sm90::nibbles {

// What a lane has of a run, for its two columns.
struct PackedRun {
  Array<uint2, kRunTerms / 8> words;
  std::uint32_t scales, zeros;
};

// The sums of one segment, where groups are multiples of Span. A warp may be alone on its
// scheduler, so it reads each run while it unpacks the one before, with no branch between.
template <class T, class Shape, int Span>
__device__ __forceinline__ void multiply(const Packed& p, typename Shape::Shared& shared, int own,
                                         int first, unsigned& step, Slab<Shape::kTokens>& sums) {
  // The shuffle tells the compiler that all lanes agree, which keeps descriptors out of registers.
  const unsigned first_step = step = __shfl_sync(kAllLanes, step, 0);
  const unsigned last_step = step + (min(p.segment, p.k - first) - 1) / Shape::kTerms;
  int group = 0;  // in its stage
  int left_in_group = p.group_size - first % p.group_size;
  const auto read = [&](unsigned from, int run) {
    const auto& stage = shared.stages[from % Shape::kStages];
    if (run == 0) {
      shared.ring.wait(from);
      group = 0;
    }
    PackedRun packed{generate<kRunTerms / 8>([&](int row) {
      return stage.words.template read<uint2>(run * kRunTerms / 8 + row, 4 * own);
    })};
    if (run * kRunTerms % Span == 0) {
      packed.scales = stage.scales.template read<std::uint32_t>(group, 2 * own);
      if (p.zeros.data != nullptr)
        packed.zeros = stage.zeros.template read<std::uint8_t>(group, own / 2);
      group += left_in_group == Span;
      left_in_group = left_in_group == Span ? p.group_size : left_in_group - Span;
    }
    return packed;
  };
  const auto finish = [&] {
    if constexpr (!Shape::kByWarps) wait_for_groups<0>(sums);
    shared.ring.release(last_step);
    step = last_step + 1;
  };

  PackedRun next = read(step, 0);
  Column<T> left, right;
#pragma unroll 1
  for (; step <= last_step; ++step) {
    const auto& a = shared.stages[step % Shape::kStages].a;
    Array<Fragment, 2 * Shape::kBatch> weights;
#pragma unroll
    for (int run = 0; run < Shape::kRuns; ++run) {
      const auto [words, scales, zeros] = next;
      next = run + 1 < Shape::kRuns ? read(step, run + 1) : read(min(step + 1, last_step), 0);
      if (run * kRunTerms % Span == 0) {
        left = {__byte_perm(scales, 0, 0x1010), (zeros & 15) + p.zero_offset};
        right = {__byte_perm(scales, 0, 0x3232), (zeros >> 4) + p.zero_offset};
      }
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const uint2 early = words[2 * i];
        const uint2 late = words[2 * i + 1];
        weights[run % Shape::kBatch * 2 + i] =
            Fragment{{left.weights(early.x), right.weights(early.y), left.weights(late.x),
                      right.weights(late.y)}};
      }
      if ((run + 1) % Shape::kBatch != 0) continue;
      if constexpr (Shape::kByWarps) {
        const Fragment tokens =
            load_blocks(shared_address(a.strips[run / 2]) +
                        swizzled(lane_index() % 8, run % 2 * 64 + lane_index() / 8 * 16));
        multiply_add<T>(sums[0], weights[0], tokens, 0);
        multiply_add<T>(sums[0], weights[1], tokens, 1);
      } else {
        start_group(
            [&] {
#pragma unroll
              for (int i = 0; i < 2 * Shape::kBatch; ++i)
                start_product<T>(sums, weights[i],
                                 a.along(0, (2 * (run + 1 - Shape::kBatch) + i) * kStepBytes));
            },
            weights);
        wait_for_groups<1>();
      }
      if (run + 1 == Shape::kBatch && step != first_step) shared.ring.release(step - 1);
      // The rest of a very short sum is padding.
      if (Span == kRunTerms && run + 1 < Shape::kRuns && (run + 1) * kRunTerms >= p.k)
        return finish();
    }
  }
  finish();
}

// A lane's part of a tile of y: two columns, for each of some tokens.
template <class T, class Shape>
class Output {
 public:
  __device__ Output(const Packed& p, int2 corner, int own)
      : p_(p),
        token_(corner.x + 2 * lane_place()),
        col_(corner.y + own),
        is_whole_(corner.x + Shape::kTokens <= p.m && corner.y + Shape::kCols <= p.n &&
                  p.y.is_in_pairs()),
        bias_(p.y.biases_at(min(col_, p.n - 2))) {}

  __device__ void store(const Slab<Shape::kTokens>& sums) const {
    if (is_whole_) {
      View<std::uint16_t> y = p_.y.from(token_, col_);
#pragma unroll
      for (int i = 0; i < Shape::kLaneTokens; i += 2, y.data = anchored(y.at(8, 0))) {
        *reinterpret_cast<std::uint32_t*>(y.at(0, 0)) = rounded(pair_of(sums, i));
        *reinterpret_cast<std::uint32_t*>(y.at(1, 0)) = rounded(pair_of(sums, i + 1));
      }
    } else {
#pragma unroll
      for (int i = 0; i < Shape::kLaneTokens; ++i) store(i, pair_of(sums, i));
      __syncwarp();
    }
  }

  // Each block of a pair adds the other's sums to its own, for every second token.
  __device__ void store_with_other_block(const Slab<Shape::kTokens>& sums,
                                         typename Shape::Shared& shared) const {
    // The sums go over the stages.
    asm volatile("bar.sync 1, %0;" ::"n"(Shape::kWarps * kWarp) : "memory");
#pragma unroll
    for (int i = 0; i < Shape::kLaneTokens; ++i) shared.sums[i][threadIdx.x] = pair_of(sums, i);
    sync_cluster();
    const unsigned rank = blockIdx.x % 2;
    const auto totals = generate<Shape::kLaneTokens / 2>([&](int i) {
      const float2& here = shared.sums[2 * i + rank][threadIdx.x];
      float2 there;
      asm volatile(
          "{ .reg .b32 there; mapa.shared::cluster.u32 there, %2, %3;"
          "ld.shared::cluster.v2.f32 {%0, %1}, [there]; }"
          : "=f"(there.x), "=f"(there.y)
          : "r"(shared_address(&here)), "r"(1 - rank)
          : "memory");
      return float2{here.x + there.x, here.y + there.y};
    });
    // Neither may exit while the other reads.
    sync_cluster();
#pragma unroll
    for (int i = 0; i < Shape::kLaneTokens / 2; ++i) store(2 * i + rank, totals[i]);
  }

 private:
  __device__ static float2 pair_of(const Slab<Shape::kTokens>& sums, int i) {
    return {sums[i / 2][i % 2], sums[i / 2][2 + i % 2]};
  }
  __device__ int row_of(unsigned i) const { return token_ + i / 2 * 8 + i % 2; }
  __device__ std::uint32_t rounded(float2 pair) const {
    return rounded_pair<T>(pair.x + bias_.x, pair.y + bias_.y);
  }
  __device__ void store(int i, float2 pair) const {
    if (row_of(i) < p_.m && col_ < p_.n) p_.y.store_pair(row_of(i), col_, rounded(pair));
  }

  const Packed& p_;
  int token_, col_;
  bool is_whole_;
  float2 bias_;
};

template <class T, class Shape>
__device__ __forceinline__ void consume(const Packed& p, typename Shape::Shared& shared, int warp) {
  const int own = 16 * warp + 2 * lane_group();
  const int end = p.end_of_terms();
  unsigned step = 0;
#pragma unroll 1
  for (unsigned index = p.first_tile(); p.has_tile(index); index += gridDim.x) {
    const Output<T, Shape> output(p, p.corner_of<Shape>(index), own);
    Slab<Shape::kTokens> sums;
    Array<float4, Shape::kHeld> held;
    const auto earlier = [&](int block) -> float4& {
      if (block < Shape::kHeld) return held[block];
      return shared.earlier[(block - Shape::kHeld) * Shape::kWarps * kWarp + threadIdx.x];
    };
#pragma unroll 1
    for (int term = p.first_term();; term += p.segment) {
      sums = {};
      pin(sums);
      if (term < end && p.group_size % Shape::kUsualSpan == 0 && p.k >= Shape::kTerms) {
        multiply<T, Shape, Shape::kUsualSpan>(p, shared, own, term, step, sums);
      } else if (term < end) {
        multiply<T, Shape, kRunTerms>(p, shared, own, term, step, sums);
      }
      if (term + p.segment >= end) break;
#pragma unroll
      for (int block = 0; block < Shape::kBlocks; ++block)
        earlier(block) = __builtin_bit_cast(float4, sums[block]);
    }
    if (p.cluster > 1) return output.store_with_other_block(sums, shared);
    if (p.segment < p.k) {
#pragma unroll
      for (int block = 0; block < Shape::kBlocks; ++block) {
        const auto first = __builtin_bit_cast(Sums, earlier(block));
        sums[block] = generate<4>([&](int i) { return first[i] + sums[block][i]; });
      }
    }
    output.store(sums);
  }
}

}  // namespace kassay::cuda::sm90::nibbles
