// What does not depend on the state: a warpgroup loads a chunk, normalises its keys, and works out
// its factors, P and the inverse of I + L. Each warp has 16 steps.
#pragma once

#include "cuda/delta/sm90/scan.cuh"

namespace kassay::cuda::sm90 {

template <class T, int Width>
class Preparer {
 public:
  __device__ Preparer(const Scans<T>& p, ScanShared<Width>& shared, int index, int warp)
      : p_(p), shared_(shared), index_(index), warp_(warp) {}

  // The preparers take the block's chunks in turn.
  __device__ __forceinline__ void run() {
    unsigned step = 0;
    for (unsigned index = blockIdx.x; index < p_.jobs; index += gridDim.x) {
      const ScanJob job(p_, index);
      for (int turn = (index_ - step) % kPreparers; turn < job.chunks; turn += kPreparers)
        prepare(job, turn, step + turn);
      step += job.chunks;
    }
  }

 private:
  static constexpr int kCopyingWarp = 0;
  static constexpr int kGatesWarp = 1;

  __device__ __forceinline__ void prepare(const ScanJob& job, int turn, unsigned step) {
    const int stage = step % kScanStages;
    const unsigned parity = step / kScanStages % 2;
    ChunkTiles<Width>& tiles = shared_.tiles[stage];
    ChunkFactors& factors = shared_.factors[stage];
    const SpanTokens tokens = job.tokens_at(turn);
    const bool has_queries = job.pass.yield != Yield::residuals;
    const bool goes_back = job.goes_back();

    Gates gates{};
    if (warp_ == kGatesWarp) gates = Gates::load(p_.x, tokens, job.track.value_head);
    shared_.free[stage].wait(parity ^ 1);
    if (warp_ == kGatesWarp) set_factors(factors, gates, goes_back);
    load(job, tokens, stage, has_queries);
    if (turn + kPreparers < job.chunks) fetch_ahead(job, job.tokens_at(turn + kPreparers));
    p_.all_mapped ? shared_.loaded[stage].wait(parity) : sync();

    // Going back, the queries are terms of the state's gradient, and so need their true lengths.
    Floats<2> query_by{{1, 1}};
    if (p_.shape.l2norm) {
#pragma unroll 1
      for (int pass = 0; pass < (has_queries ? 2 : 1); ++pass)
        query_by = normalise(pass == 0 ? tiles.k : tiles.q, pass == 0 || goes_back);
    }
    fence_for_async_reads();
    sync();
    write_triangle(tiles, factors);
    __syncwarp();
    invert_diagonal(tiles.inverse);
    sync();
    // The first warp has the least of P, and the most of the inverse.
    if (has_queries) write_p(tiles, factors, query_by);
    invert_below_diagonal(tiles.inverse);
    fence_for_async_reads();
    shared_.ready[stage].arrive();
  }

  __device__ void sync() const { sync_threads(1 + kScanners + index_); }

  __device__ Window key_rows(const ScanJob& job, SpanTokens tokens) const {
    return {tokens.first * p_.shape.heads + job.track.head, tokens.count};
  }
  __device__ Window value_rows(const ScanJob& job, SpanTokens tokens) const {
    return {tokens.first * p_.shape.value_heads + job.track.value_head, tokens.count};
  }
  __device__ int first_byte(const ScanJob& job, int scanner) const {
    return (job.track.part * p_.scanners + scanner) * kBoxBytes;
  }

  __device__ __forceinline__ void load(const ScanJob& job, SpanTokens tokens, int stage,
                                       bool has_queries) const {
    ChunkTiles<Width>& tiles = shared_.tiles[stage];
    const Window keys = key_rows(job, tokens);
    const Window values = value_rows(job, tokens);
    if (!p_.all_mapped) {
      gather<T, kGroupThreads>(tiles.k, p_.k, keys, 0);
      if (has_queries) gather<T, kGroupThreads>(tiles.q, p_.q, keys, 0);
#pragma unroll 1
      for (int i = 0; i < p_.scanners; ++i)
        gather<T, kGroupThreads>(tiles.in[i], job.pass.in, values, first_byte(job, i));
    } else if (warp_ == kCopyingWarp && is_elected()) {
      shared_.loaded[stage].arrive_expecting((has_queries ? 2 : 1) * sizeof tiles.k);
      Copier(shared_.loaded[stage]).tile(tiles.k, p_.k, keys);
      if (has_queries) Copier(shared_.loaded[stage]).tile(tiles.q, p_.q, keys);
      shared_.ready[stage].arrive_expecting(p_.scanners * sizeof tiles.in[0]);
#pragma unroll 1
      for (int i = 0; i < p_.scanners; ++i)
        Copier(shared_.ready[stage]).tile(tiles.in[i], job.pass.in, values, first_byte(job, i));
    }
    __syncwarp();
  }

  // Asks L2 for this preparer's next chunk, since a stage is idle while it loads.
  __device__ void fetch_ahead(const ScanJob& job, SpanTokens tokens) const {
    const auto ask = [](const Boxes& from, Window window, int byte) {
      const int2 rows = window.coordinates(from);
      asm volatile(
          "cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, %4}];" ::"l"(&from.map),
          "r"(byte), "r"(rows.x), "r"(rows.y), "n"(kFar));
    };
    if (warp_ == kCopyingWarp && p_.all_mapped && is_elected()) {
#pragma unroll
      for (int byte = 0; byte < 2 * Width; byte += kBoxBytes) {
        ask(p_.k, key_rows(job, tokens), byte);
        if (job.pass.yield != Yield::residuals) ask(p_.q, key_rows(job, tokens), byte);
      }
    }
    const int step = threadIdx.x % kGroupThreads - kSpan;
    if (step >= 0 && step < tokens.count) {
      prefetch(p_.x.beta.at(tokens.first + step, job.track.value_head));
      p_.x.g.visit(tokens.first + step, job.track.value_head,
                   [](const void* element) { prefetch(element); });
    }
    __syncwarp();
  }

  __device__ void set_factors(ChunkFactors& factors, const Gates& gates, bool goes_back) const {
    const float of_chunk = __shfl_sync(kAllLanes, gates.log_decay[1], kWarp - 1);
    const auto decay = generate<2>([&](int i) { return power_of_two(gates.log_decay[i]); });
    const auto of_row = generate<2>([&](int i) { return goes_back ? gates.beta[i] : 1.0F; });
    const auto of_column = generate<2>([&](int i) { return goes_back ? 1.0F : gates.beta[i]; });
    factors.log_decay.set([&](int i) { return gates.log_decay[i]; });
    factors.of_row.set([&](int i) { return of_row[i]; });
    factors.of_column.set([&](int i) { return of_column[i]; });
    factors.recall.set([&](int i) { return -of_row[i] * decay[i]; });
    factors.read.set([&](int i) { return goes_back ? p_.shape.scale * decay[i] : decay[i]; });
    factors.tail.set(
        [&](int i) { return of_column[i] * power_of_two(of_chunk - gates.log_decay[i]); });
    if (lane_index() == kWarp - 1) factors.decay = decay[1];
  }

  // Returns what rows g and g + 8 have yet to be multiplied by.
  __device__ __forceinline__ Floats<2> normalise(StepTile<Width>& tile, bool in_place) const {
    const auto rows =
        generate<Width / 16>([&](int i) { return load_square(tile, 16 * warp_, 16 * i); });
    Square products{};
#pragma unroll
    for (const Fragment& f : rows.items) add_product<T>(products, f, as_transposed_right(f));
    const Floats<2> by = normalisers_from(products, p_.shape);
    if (!in_place) return by;
    __syncwarp();
#pragma unroll
    for (int i = 0; i < Width / 16; ++i) {
      const Floats<8> wide = widened<T>(rows[i]);
      store_square(tile, 16 * warp_, 16 * i, generate<4>([&](int pair) {
                     return rounded_pair<T>(wide[2 * pair] * by[pair % 2],
                                            wide[2 * pair + 1] * by[pair % 2]);
                   }));
    }
    return {{1, 1}};
  }

  // Calls use(i, square) for the warp's squares up to the diagonal. Element [t, s] is
  // by[t] d[t, s] of_column[s] rows[t]·k[s], and means nothing for s > t.
  template <class Use>
  __device__ __forceinline__ void pair_steps(const StepTile<Width>& rows, const StepTile<Width>& k,
                                             const ChunkFactors& factors, const Floats<2>& by,
                                             Use use) const {
    Slab<kSpan> dots;
    start_group(
        [&] {
#pragma unroll
          for (int byte = 0; byte < 2 * Width; byte += kStepBytes)
            start_product<T>(dots, rows.along(0, byte), k.along(0, byte), byte > 0);
        },
        dots);
    const Floats<2> log_decay = factors.log_decay.of_rows(warp_);
    wait_for_groups<0>(dots);
#pragma unroll
    for (int i = 0; i < kSquares; ++i) {
      if (i > warp_) break;
      Square square;
      for_each_entry([&](int block, int index, int, int) {
        const int own = 2 * i + block;
        const float between =
            power_of_two(log_decay[index / 2] - factors.log_decay.of_columns(own)[index]);
        square[block][index] =
            dots[own][index] * by[index / 2] * factors.of_column.of_columns(own)[index] * between;
      });
      use(i, square);
    }
  }

  __device__ __forceinline__ void write_triangle(const ChunkTiles<Width>& tiles,
                                                 const ChunkFactors& factors) const {
    Triangle& triangle = shared_.triangles[index_];
    const Floats<2> of_row = factors.of_row.of_rows(warp_);
    pair_steps(tiles.k, tiles.k, factors, {{-of_row[0], -of_row[1]}},
               [&](int i, const Square& square) {
                 if (i < warp_) {
                   triangle.below(warp_, i) =
                       __builtin_bit_cast(uint4, as_transposed_right(rounded<T>(square)));
                 } else {
                   for_each_entry([&](int block, int index, int row, int col) {
                     triangle.diagonal[i][row][col] = square[block][index];
                   });
                 }
               });
  }

  // Also completes `read`.
  __device__ __forceinline__ void write_p(ChunkTiles<Width>& tiles, ChunkFactors& factors,
                                          const Floats<2>& query_by) const {
    if (lane_place() < 2) {
      factors.read.values[row_in_panel(warp_, lane_place())] *=
          lane_place() == 0 ? query_by[0] : query_by[1];
    }
    pair_steps(tiles.q, tiles.k, factors, query_by, [&](int i, Square& square) {
      for_each_entry([&](int block, int index, int row, int col) {
        if (i == warp_ && col > row) square[block][index] = 0;
      });
      store_square(tiles.p, 16 * warp_, 16 * i, rounded<T>(square));
    });
  }

  // Lane s solves for column s of the warp's square, by forward substitution in f32.
  __device__ __forceinline__ void invert_diagonal(StepTile<>& inverse) const {
    const auto& negated = shared_.triangles[index_].diagonal[warp_];
    const int s = lane_index() % 16;
    Floats<16> column;
#pragma unroll
    for (int t = 0; t < 16; ++t) {
      column[t] = t == s ? 1.0F : 0.0F;
#pragma unroll
      for (int r = 0; r < t; ++r) column[t] = fmaf(negated[t][r], column[r], column[t]);
    }
    if (lane_index() >= 16) return;
#pragma unroll
    for (int t = 0; t < 16; t += 8)
      *reinterpret_cast<Words<T, 8>*>(element_of(inverse, 16 * warp_ + s, 16 * warp_ + t)) =
          Words<T, 8>::round(&column[t]);
  }

  // The same substitution, by squares, for the warp's column of them. Each square is worked out
  // from the rounded ones above it, and so makes up for their errors.
  __device__ __forceinline__ void invert_below_diagonal(StepTile<>& inverse) const {
    Triangle& triangle = shared_.triangles[index_];
    Array<Fragment, kSquares> column;
    column[0] = load_square(inverse, 16 * warp_, 16 * warp_);
#pragma unroll
    for (int down = 1; down < kSquares; ++down) {
      const int row = warp_ + down;
      if (row >= kSquares) break;
      const Fragment diagonal = as_transposed_right(load_square<true>(inverse, 16 * row, 16 * row));
      Square sum{};
#pragma unroll
      for (int above = 0; above < down; ++above) {
        add_product<T>(sum, column[above],
                       __builtin_bit_cast(Fragment, uint4{triangle.below(row, warp_ + above)}));
      }
      Square solved{};
      add_product<T>(solved, rounded<T>(sum), diagonal);
      column[down] = rounded<T>(solved);
      store_square(inverse, 16 * warp_, 16 * row, column[down]);
    }
  }

  const Scans<T>& p_;
  ScanShared<Width>& shared_;
  int index_, warp_;
};

}  // namespace kassay::cuda::sm90
