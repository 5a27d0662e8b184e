// What does not depend on the state: a warpgroup loads a chunk, and works out its factors, P and
// the inverse of I + L. Each warp has 16 steps. A scan mostly waits for this.
#pragma once

#include "cuda/delta/sm90/scan.cuh"

namespace kassay::cuda::sm90 {

template <class T, int Width>
class Preparer {
 public:
  __device__ Preparer(const Scans<T>& p, ScanShared<Width>& shared, int group, int warp)
      : p_(p), shared_(shared), group_(group), warp_(warp) {}

  // The preparers take the block's chunks in turn.
  __device__ __forceinline__ void run() {
    unsigned step = group_ - p_.scanners;
    int turn = step;
    for (unsigned index = blockIdx.x; find_job(p_, index); index += gridDim.x) {
      const ScanJob job(p_, index);
      for (; turn < job.chunks(); turn += preparers(), step += preparers())
        prepare(job, turn, step);
      turn -= job.chunks();
    }
  }

 private:
  using enum ChunkFactors::Factor;
  // What each warp starts on before the tiles are there.
  enum Errand { kLoadKeys, kLoadGates, kLoadValues, kFetchAhead };

  // Of rows g and g + 8.
  struct Normalisers {
    Floats<2> query{{1, 1}}, key{{1, 1}};
  };

  __device__ int preparers() const { return kScanGroups - p_.scanners; }
  __device__ Triangle& triangle() const { return shared_.triangle_of(group_); }

  __device__ __forceinline__ void prepare(const ScanJob& job, int turn, unsigned step) {
    const int stage = step % ScanShared<Width>::kStages;
    const unsigned parity = step / ScanShared<Width>::kStages % 2;
    ChunkTiles<Width>& tiles = shared_.tiles[stage];
    ChunkFactors& factors = shared_.factors[stage];
    const SpanTokens tokens = job.tokens_at(turn);
    const bool has_queries = job.pass.yield != Yield::residuals;

    if (warp_ == kLoadGates) {
      const Gates gates = Gates::load(p_.x, tokens, job.value_head);
      shared_.free[stage].wait(parity ^ 1);
      set_factors(factors, gates, job.goes_back());
    } else {
      if (warp_ == kFetchAhead && turn + preparers() < job.chunks())
        fetch_ahead(job, job.tokens_at(turn + preparers()), has_queries);
      shared_.free[stage].wait(parity ^ 1);
    }
    load(job, tokens, stage, has_queries);
    if (p_.all_mapped) shared_.loaded[stage].wait(parity);
    sync();

    Normalisers by;
    Slab<kSpan> dots;
    if (p_.shape.l2norm && has_queries) {
      multiply(dots, tiles.q, tiles.q);
      by.query = normalisers(dots, tokens.count);
    }
    for (bool is_raw = p_.shape.l2norm;; is_raw = false) {
      multiply(dots, tiles.k, tiles.k);
      if (!is_raw) break;
      by.key = normalisers(dots, tokens.count);
      if (fold_or_rewrite(by, tiles, factors, job.goes_back())) break;
    }
    write_triangle(dots, factors, by.key);
    __syncwarp();
    invert_diagonal(tiles.inverse);
    sync();
    // The first warp has the least of P, and the most of the inverse.
    if (has_queries) {
      multiply(dots, tiles.q, tiles.k);
      write_p(tiles.p, dots, factors, by.query);
    }
    invert_below_diagonal(tiles.inverse);
    fence_for_async_reads();
    shared_.ready[stage].arrive();
  }

  __device__ void sync() const { sync_threads(1 + opaque(group_)); }
  __device__ bool sync_and_agree(bool vote) const {
    int all;
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %1, 0; bar.red.and.pred p, %2, %3, p;"
        "selp.b32 %0, 1, 0, p; }"
        : "=r"(all)
        : "r"(int{vote}), "r"(1 + opaque(group_)), "n"(kGroupThreads)
        : "memory");
    return all != 0;
  }

  __device__ Window key_rows(const ScanJob& job, SpanTokens tokens) const {
    return rows_of(tokens, p_.shape.heads, job.head);
  }
  __device__ Window value_rows(const ScanJob& job, SpanTokens tokens) const {
    return rows_of(tokens, p_.shape.value_heads, job.value_head);
  }
  __device__ int first_byte(const ScanJob& job, int scanner) const {
    return 2 * job.column + scanner * kBoxBytes;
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
      fence_for_async_reads();
    } else if (warp_ == kLoadKeys && is_elected()) {
      shared_.loaded[stage].arrive_expecting((has_queries ? 2 : 1) * sizeof tiles.k);
      if (has_queries) Copier(shared_.loaded[stage]).tile(tiles.q, p_.q, keys);
      Copier(shared_.loaded[stage]).tile(tiles.k, p_.k, keys);
    } else if (warp_ == kLoadValues && is_elected()) {
      shared_.ready[stage].arrive_expecting(p_.scanners * sizeof tiles.in[0]);
#pragma unroll 1
      for (int i = 0; i < p_.scanners; ++i)
        Copier(shared_.ready[stage]).tile(tiles.in[i], job.pass.in, values, first_byte(job, i));
    }
    __syncwarp();
  }

  // Asks L2 for this preparer's next chunk.
  __device__ void fetch_ahead(const ScanJob& job, SpanTokens tokens, bool has_queries) const {
    const auto ask = [&](const Boxes& from, int byte) {
      const int2 rows = key_rows(job, tokens).coordinates(p_.k);
      asm volatile(
          "cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, %4}];" ::"l"(&from.map),
          "r"(byte), "r"(rows.x), "r"(rows.y), "n"(kFar));
    };
    if (p_.all_mapped && is_elected()) {
#pragma unroll
      for (int byte = 0; byte < 2 * Width; byte += kBoxBytes) {
        ask(p_.k, byte);
        if (has_queries) ask(p_.q, byte);
      }
    }
#pragma unroll 1
    for (int step = lane_index(); step < tokens.count; step += kWarp) {
      prefetch(p_.x.beta.at(tokens.first + step, job.value_head));
      p_.x.g.visit(tokens.first + step, job.value_head,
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
    factors.by[kOfRow].set([&](int i) { return of_row[i]; });
    factors.by[kOfColumn].set([&](int i) { return of_column[i]; });
    factors.by[kRecall].set([&](int i) { return -of_row[i] * decay[i]; });
    factors.by[kRead].set([&](int i) { return goes_back ? p_.shape.scale * decay[i] : decay[i]; });
    factors.by[kTail].set(
        [&](int i) { return of_column[i] * power_of_two(of_chunk - gates.log_decay[i]); });
    if (lane_index() == kWarp - 1) factors.decay = decay[1];
  }

  __device__ __forceinline__ static void multiply(Slab<kSpan>& dots, const StepTile<Width>& rows,
                                                  const StepTile<Width>& columns) {
    Slab<kSpan> sums;
    start_group(
        [&] {
#pragma unroll
          for (int byte = 0; byte < 2 * Width; byte += kStepBytes)
            start_product<T>(sums, rows.along(0, byte), columns.along(0, byte), byte > 0);
        },
        sums);
    wait_for_groups<0>(sums);
    dots = sums;
  }

  // From the products of a tile's rows with each other.
  __device__ __forceinline__ Floats<2> normalisers(const Slab<kSpan>& dots, int steps) const {
    Square own = square_of(dots, 0);
#pragma unroll
    for (int i = 1; i < kSquares; ++i) {
      for_each_entry([&](int block, int index, int, int) {
        own[block][index] = i == warp_ ? dots[2 * i + block][index] : own[block][index];
      });
    }
    const Floats<2> by = normalisers_from(own, p_.shape);
    return generate<2>(
        [&](int half) { return row_in_panel(warp_, half) < steps ? by[half] : 1.0F; });
  }

  // The normalisers go into the factors, if all of them are near enough to 1: a scanner rounds its
  // products with them, and must neither overflow nor lose more to underflow than the budget has.
  // Otherwise this normalises the tiles themselves, and returns false. A query's normaliser is
  // part of such a product only going back.
  __device__ __forceinline__ bool fold_or_rewrite(Normalisers& by, ChunkTiles<Width>& tiles,
                                                  ChunkFactors& factors, bool goes_back) const {
    const auto are_near = [](const Floats<2>& x) {
      constexpr bool kIsNarrow = std::is_same_v<T, __half>;
      return fminf(x[0], x[1]) >= (kIsNarrow ? 0x1p-2F : 0x1p-7F) &&
             fmaxf(x[0], x[1]) <= (kIsNarrow ? 0x1p1F : 0x1p10F);
    };
    PerStep& own = factors.by[lane_place()];
    const Floats<2> plain = own.of_rows(warp_);
    const auto fold = [&] {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        own.values[row_in_panel(warp_, half)] =
            plain[half] * (lane_place() == kRead ? by.query[half] : by.key[half]);
      }
    };
    fold();
    if (sync_and_agree(are_near(by.key) && (!goes_back || are_near(by.query)))) return true;
    rewrite(tiles.k, by.key);
    if (goes_back) rewrite(tiles.q, by.query);
    fold();
    fence_for_async_reads();
    sync();
    return false;
  }

  __device__ __forceinline__ void rewrite(StepTile<Width>& tile, Floats<2>& by) const {
#pragma unroll 1
    for (int col = 0; col < Width; col += kBoxColumns) {
      const auto rows =
          generate<4>([&](int i) { return load_square(tile, 16 * warp_, col + 16 * i); });
      __syncwarp();
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const Floats<8> wide = widened<T>(rows[i]);
        store_square(tile, 16 * warp_, col + 16 * i, generate<4>([&](int pair) {
                       return rounded_pair<T>(wide[2 * pair] * by[pair % 2],
                                              wide[2 * pair + 1] * by[pair % 2]);
                     }));
      }
    }
    by = {{1, 1}};
  }

  // Calls use(i, square) for the warp's squares up to the diagonal. Element [t, s] is the dot
  // product times by[t], d[t, s] and the column's factor, and means nothing for s > t.
  template <class Use>
  __device__ __forceinline__ void weigh(const Slab<kSpan>& dots, const ChunkFactors& factors,
                                        const Floats<2>& by, Use use) const {
    const Floats<2> log_decay = factors.log_decay.of_rows(warp_);
#pragma unroll
    for (int i = 0; i < kSquares; ++i) {
      if (i > warp_) break;
      Square square;
      for_each_entry([&](int block, int index, int, int) {
        const int own = 2 * i + block;
        const float between =
            power_of_two(log_decay[index / 2] - factors.log_decay.of_columns(own)[index]);
        square[block][index] = dots[own][index] * by[index / 2] *
                               factors.by[kOfColumn].of_columns(own)[index] * between;
      });
      use(i, square);
    }
  }

  __device__ __forceinline__ void write_triangle(const Slab<kSpan>& dots,
                                                 const ChunkFactors& factors,
                                                 const Floats<2>& key_by) const {
    const Floats<2> of_row = factors.by[kOfRow].of_rows(warp_);
    const auto by = generate<2>([&](int half) { return -of_row[half] * key_by[half]; });
    weigh(dots, factors, by, [&](int i, const Square& square) {
      if (i < warp_) {
        triangle().below(warp_, i) =
            __builtin_bit_cast(uint4, as_transposed_right(rounded<T>(square)));
      } else {
        for_each_entry([&](int block, int index, int row, int col) {
          if (block <= index / 2) triangle().on_diagonal(i, row, col) = square[block][index];
        });
      }
    });
  }

  __device__ __forceinline__ void write_p(StepTile<>& p, const Slab<kSpan>& dots,
                                          const ChunkFactors& factors,
                                          const Floats<2>& query_by) const {
    weigh(dots, factors, query_by, [&](int i, Square& square) {
      for_each_entry([&](int block, int index, int row, int col) {
        if (i == warp_ && col > row) square[block][index] = 0;
      });
      store_square(p, 16 * warp_, 16 * i, rounded<T>(square));
    });
  }

  // Lane s solves for column s of the warp's square.
  __device__ __forceinline__ void invert_diagonal(StepTile<>& inverse) const {
    const int s = opaque(lane_index()) % 16U;
    const auto column =
        column_of_inverse<T>(s, [&](int t, int r) { return triangle().on_diagonal(warp_, t, r); });
    if (lane_index() >= 16) return;
#pragma unroll
    for (int t = 0; t < 16; t += 8)
      *reinterpret_cast<Words<T, 8>*>(element_of(inverse, 16 * warp_ + s, 16 * warp_ + t)) =
          Words<T, 8>::round(&column[t]);
  }

  // The same substitution, by squares, for the warp's column of them. Each square is worked out
  // from the rounded ones above it, and so makes up for their errors.
  __device__ __forceinline__ void invert_below_diagonal(StepTile<>& inverse) const {
    const int own = opaque(warp_);
    Array<Fragment, kSquares> column;
    column[0] = load_square(inverse, 16 * own, 16 * own);
#pragma unroll
    for (int down = 1; down < kSquares; ++down) {
      const int row = own + down;
      if (row >= kSquares) break;
      const Fragment diagonal = as_transposed_right(load_square<true>(inverse, 16 * row, 16 * row));
      Square sum{};
#pragma unroll
      for (int above = 0; above < down; ++above) {
        add_product<T>(sum, column[above],
                       __builtin_bit_cast(Fragment, uint4{triangle().below(row, own + above)}));
      }
      Square solved{};
      add_product<T>(solved, rounded<T>(sum), diagonal);
      column[down] = rounded<T>(solved);
      store_square(inverse, 16 * own, 16 * row, column[down]);
    }
  }

  const Scans<T>& p_;
  ScanShared<Width>& shared_;
  int group_, warp_;
};

}  // namespace kassay::cuda::sm90
