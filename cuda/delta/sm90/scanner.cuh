// What does depend on the state: a warpgroup takes 64 of its columns through the prepared chunks.
// It holds them transposed, as f32 sums, so that every result is the left operand of the next
// product where it lies. The rows of every slab are those columns.
#pragma once

#include "cuda/delta/sm90/scan.cuh"

namespace kassay::cuda::sm90 {

template <class T, int Width>
class Scanner {
 public:
  __device__ Scanner(const Scans<T>& p, ScanShared<Width>& shared, int index, int warp)
      : p_(p), shared_(shared), index_(index), warp_(warp) {}

  __device__ __forceinline__ void run() {
    for (unsigned index = blockIdx.x; find_job(p_, index); index += gridDim.x) {
      const ScanJob job(p_, index);
      state_ = {};
      move_state<true>(job, job.pass.first_state);
      if (job.pass.yield == Yield::outputs) {
        for (int turn = 0; turn < job.chunks(); ++turn, ++step_) advance<true>(job, turn);
      } else if (job.pass.yield == Yield::residuals) {
        for (int turn = 0; turn < job.chunks(); ++turn, ++step_) advance<false>(job, turn);
      } else {
        for (int turn = 0; turn < job.chunks(); ++turn, ++step_) retreat(job, turn);
      }
      move_state<false>(job, job.pass.last_state);
    }
    wait_for_copy();
  }

 private:
  using Steps = Slab<kSpan>;
  using RoundedSteps = Array<Fragment, kSquares>;
  using RoundedState = Array<Fragment, Width / 16>;

  template <bool GivesOutputs>
  __device__ __forceinline__ void advance(const ScanJob& job, int turn) {
    const int stage = take_stage();
    ChunkTiles<Width>& tiles = shared_.tiles[stage];
    const ChunkFactors& factors = shared_.factors[stage];

    Steps recalled;
    Steps out;
    if constexpr (GivesOutputs) {
      recall_and_read(recalled, out, tiles);
    } else {
      recall_and_save(recalled, tiles, job, turn);
    }
    RoundedSteps errors = generate<kSquares>([&](int i) {
      const Floats<8> values = own_values(tiles, i);
      return round_square(i, [&](int block, int index) {
        return fmaf(factors.by[ChunkFactors::kRecall].of_columns(block)[index],
                    recalled[block][index], values[block % 2 * 4 + index]);
      });
    });

    Steps residuals;
    start<kDown>(residuals, errors, tiles.inverse, false);
    if constexpr (GivesOutputs) multiply(out, factors.by[ChunkFactors::kRead]);
    decay(factors.decay);
    wait_for_groups<0>(residuals, errors);
    RoundedSteps result = rounded_squares<T>(residuals);
    multiply(residuals, factors.by[ChunkFactors::kTail]);
    RoundedSteps lasting = rounded_squares<T>(residuals);

    if constexpr (GivesOutputs) start<kAlong>(out, result, tiles.p, true);
    start<kDown>(state_, lasting, tiles.k, true);
    if constexpr (GivesOutputs) {
      wait_for_groups<1>(out, result);
      store(job, turn, generate<kSquares>([&](int i) {
              return round_square(
                  i, [&](int block, int index) { return p_.shape.scale * out[block][index]; });
            }));
    } else {
      store(job, turn, result);
    }
    wait_for_groups<0>(state_, lasting);
    shared_.free[stage].arrive();
  }

  __device__ __forceinline__ void retreat(const ScanJob& job, int turn) {
    const int stage = take_stage();
    ChunkTiles<Width>& tiles = shared_.tiles[stage];
    const ChunkFactors& factors = shared_.factors[stage];

    Steps lasting;
    recall_and_save(lasting, tiles, job, turn);
    Steps direct;
    start_group(
        [&] {
#pragma unroll
          for (int t = 0; t < kSpan; t += 16)
            start_product<T, kDown, kDown>(direct, tiles.in[index_].down(t), tiles.p.down(t),
                                           t > 0);
        },
        direct);
    RoundedSteps reads = generate<kSquares>([&](int i) {
      const Floats<8> dy = own_values(tiles, i);
      return round_square(i, [&](int block, int index) {
        return factors.by[ChunkFactors::kRead].of_columns(block)[index] * dy[block % 2 * 4 + index];
      });
    });
    wait_for_groups<0>(direct);
    RoundedSteps uncorrected = generate<kSquares>([&](int i) {
      return round_square(i, [&](int block, int index) {
        return fmaf(factors.by[ChunkFactors::kTail].of_columns(block)[index], lasting[block][index],
                    p_.shape.scale * direct[block][index]);
      });
    });

    Steps dchanges;
    start<kAlong>(dchanges, uncorrected, tiles.inverse, false);
    decay(factors.decay);
    wait_for_groups<0>(dchanges, uncorrected);
    const RoundedSteps result = rounded_squares<T>(dchanges);
    multiply(dchanges, factors.by[ChunkFactors::kRecall]);
    RoundedSteps recalls = rounded_squares<T>(dchanges);
    start_group(
        [&] {
#pragma unroll
          for (int i = 0; i < kSquares; ++i) {
            start_product<T, kDown>(state_, reads[i], tiles.q.down(16 * i));
            start_product<T, kDown>(state_, recalls[i], tiles.k.down(16 * i));
          }
        },
        state_, reads, recalls);
    store(job, turn, result);
    wait_for_groups<0>(state_, reads, recalls);
    shared_.free[stage].arrive();
  }

  // There are only registers to round 64 keys at a time.
  __device__ __forceinline__ void recall_and_read(Steps& recalled, Steps& out,
                                                  const ChunkTiles<Width>& tiles) {
#pragma unroll
    for (int key = 0; key < Width; key += 64) {
      auto state = generate<4>([&](int i) { return rounded<T>(square_of(state_, key / 16 + i)); });
      start_group(
          [&] {
#pragma unroll
            for (int i = 0; i < 4; ++i) {
              const int byte = 2 * key + i * kStepBytes;
              start_product<T>(recalled, state[i], tiles.k.along(0, byte), byte > 0);
              start_product<T>(out, state[i], tiles.q.along(0, byte), byte > 0);
            }
          },
          recalled, out, state);
      wait_for_groups<0>(recalled, out, state);
    }
  }

  __device__ __forceinline__ void recall_and_save(Steps& recalled, const ChunkTiles<Width>& tiles,
                                                  const ScanJob& job, int turn) {
    RoundedState state = rounded_squares<T>(state_);
    start<kAlong>(recalled, state, tiles.k, false);
    save(job, turn, state);
    wait_for_groups<0>(recalled, state);
  }

  __device__ int take_stage() const {
    const int stage = step_ % ScanShared<Width>::kStages;
    shared_.ready[stage].wait(step_ / ScanShared<Width>::kStages % 2);
    return stage;
  }

  // Starts sums = left · right + (adds ? sums : 0), as one group.
  template <Terms Right, int Blocks, int Count, int Bytes>
  __device__ __forceinline__ static void start(Array<Sums, Blocks>& sums,
                                               Array<Fragment, Count>& left,
                                               const Tile<kSpan, Bytes>& right, bool adds) {
    start_group(
        [&] {
#pragma unroll
          for (int i = 0; i < Count; ++i) {
            start_product<T, Right>(
                sums, left[i], Right == kDown ? right.down(16 * i) : right.along(0, i * kStepBytes),
                adds || i > 0);
          }
        },
        sums, left);
  }

  // Square i of a slab whose elements are make(block, index).
  template <class Make>
  __device__ __forceinline__ static Fragment round_square(int i, Make make) {
    return rounded<T>(generate<2>([&](int half) {
      return generate<4>([&](int index) { return make(2 * i + half, index); });
    }));
  }

  __device__ __forceinline__ static void multiply(Steps& sums, const PerStep& by) {
    for_each_sum<1, kSpan>(
        [&](int, int, int block, int index) { sums[block][index] *= by.of_columns(block)[index]; });
  }

  __device__ __forceinline__ void decay(float by) {
    for_each_sum<1, Width>([&](int, int, int block, int index) { state_[block][index] *= by; });
  }

  __device__ Floats<8> own_values(ChunkTiles<Width>& tiles, int square) const {
    return widened<T>(load_square<true>(tiles.in[index_], 16 * square, 16 * warp_));
  }

  __device__ int first_column(const ScanJob& job) const {
    return job.column + index_ * kBoxColumns;
  }
  __device__ int own_column(const ScanJob& job) const { return first_column(job) + 16 * warp_; }

  // The loop takes 32 keys at a time and rotates the registers, as unrolling it would double the
  // kernel.
  template <bool Loads>
  __device__ __forceinline__ void move_state(const ScanJob& job, const AnyView& memory) {
    const int columns = p_.shape.value_size - own_column(job);
    if (!memory || columns <= 0) return;
#pragma unroll 1
    for (int key = 0; key < Width; key += 32) {
      const Size row = job.state_row(p_.shape) + key + 2 * lane_place();
      memory.visit(row, own_column(job) + lane_group(), [&]<class S>(S* first) {
#pragma unroll
        for (int block = 0; block < 4; ++block, first += 8 * memory.stride) {
          first = anchored(first);
          S* const rows[2] = {first, anchored(first + memory.stride)};
#pragma unroll
          for (int index = 0; index < 4; ++index) {
            const int col = index / 2 * 8;
            const bool exists = key + 8 * block < p_.shape.key_size && col < columns;
            if constexpr (Loads) {
              state_[block][index] = static_cast<float>(exists ? rows[index % 2][col] : S{});
            } else if (const auto value = static_cast<S>(state_[block][index]); exists) {
              rows[index % 2][col] = value;
            }
          }
        }
      });
      state_ = generate<Width / 8>([&](int block) { return state_[(block + 4) % (Width / 8)]; });
    }
  }

  __device__ __forceinline__ void save(const ScanJob& job, int turn,
                                       const RoundedState& state) const {
    const DeltaShape& shape = p_.shape;
    const Size slot = job.first / kSpan + job.item + job.chunk_at(turn);
    const Size row = (slot * shape.value_heads + job.value_head) * shape.value_size +
                     own_column(job) + lane_group();
    auto* to = static_cast<uint4*>(job.pass.saved_states) + row * (Width / 8) + lane_place();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (own_column(job) + 8 * half >= shape.value_size) break;
#pragma unroll
      for (int i = 0; i < Width / 16; i += 2) {
        __stwb(to + half * Width + 2 * i, uint4{state[i][half], state[i][2 + half],
                                                state[i + 1][half], state[i + 1][2 + half]});
      }
    }
  }

  __device__ static bool is_leader() { return threadIdx.x % kGroupThreads == 0; }
  __device__ static void wait_for_copy() {
    if (is_leader()) asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
    __syncwarp();
  }

  // A warp has only 32 bytes of each step, so the whole warpgroup fills one buffer.
  __device__ __forceinline__ void store(const ScanJob& job, int turn,
                                        const RoundedSteps& result) const {
    StepTile<>& buffer = shared_.out[index_];
    wait_for_copy();
    sync_threads(1 + index_);
#pragma unroll
    for (int i = 0; i < kSquares; ++i) store_square<true>(buffer, 16 * i, 16 * warp_, result[i]);
    fence_for_async_reads();
    sync_threads(1 + index_);

    const Boxes& to = job.pass.out;
    const SpanTokens tokens = job.tokens_at(turn);
    const Window window = rows_of(tokens, p_.shape.value_heads, job.value_head);
    const int byte = 2 * first_column(job);
    if (!to.is_mapped) {
      scatter(buffer, to, window, byte);
    } else if (is_leader()) {
      const int2 rows = window.coordinates(to);
      asm volatile(
          "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %5}], [%4];"
          "cp.async.bulk.commit_group;" ::"l"(&to.map),
          "r"(byte), "r"(rows.x), "r"(rows.y), "r"(shared_address(&buffer)), "n"(kFar)
          : "memory");
    }
    __syncwarp();
  }

  __device__ static void scatter(StepTile<>& buffer, const Boxes& to, Window window, int byte) {
    const int col = threadIdx.x % kBoxColumns;
    if (byte + 2 * col >= to.bytes) return;
#pragma unroll 1
    for (int row = threadIdx.x / kBoxColumns % 2; row < window.count; row += 2) {
      reinterpret_cast<T*>(to.data + (window.first + row * to.step) * to.pitch + byte)[col] =
          *reinterpret_cast<const T*>(element_of(buffer, row, col));
    }
  }

  const Scans<T>& p_;
  ScanShared<Width>& shared_;
  int index_, warp_;
  unsigned step_ = 0;
  Slab<Width> state_;
};

}  // namespace kassay::cuda::sm90
