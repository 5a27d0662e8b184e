// What the two roles of a scan share. scan.cu explains them.
#pragma once

#include "cuda/common/divisor32.cuh"
#include "cuda/delta/sm90/steps.cuh"

namespace kassay::cuda::sm90 {

// Those of a block's warpgroups that do not scan are its preparers.
inline constexpr int kScanGroups = 4;
inline constexpr int kMostScanners = 2;

enum class Yield { outputs, residuals, dchanges };

// For dchanges it runs from each sequence's end: `in` is dy, and the states are their gradients.
struct Pass {
  Boxes in, out;
  AnyView first_state, last_state;
  void* saved_states;  // null for outputs
  Yield yield;
};

template <class T>
struct Scans {
  Boxes q, k;
  Pass passes[2];
  DeltaOperands<T> x;
  DeltaShape shape;
  int scanners;
  Divisor32 by_parts, by_value_heads, by_group;
  unsigned jobs_of_pass, jobs;
  bool skips_short, all_mapped;
};

// One block's columns of one state, through one pass. In 64 bits, this would spill.
struct ScanJob {
  const Pass& pass;
  int item, head, value_head;
  int column;
  int first, steps;  // tokens

  template <class T>
  __device__ ScanJob(const Scans<T>& p, unsigned index)
      : pass(p.passes[index < p.jobs_of_pass ? 0 : 1]) {
    const auto [state, part] =
        p.by_parts.divide(index < p.jobs_of_pass ? index : index - p.jobs_of_pass);
    item = p.by_value_heads.quotient(state);
    value_head = state - item * p.by_value_heads.value();
    head = p.by_group.quotient(value_head);
    column = part * p.scanners * kBoxColumns;
    first = static_cast<int>(p.shape.start_of(item));
    steps = static_cast<int>(p.shape.start_of(item + 1)) - first;
  }

  __device__ bool goes_back() const { return pass.yield == Yield::dchanges; }
  __device__ Size state_row(const DeltaShape& shape) const {
    return (item * shape.value_heads + value_head) * shape.key_size;
  }
  __device__ int chunks() const { return (steps + kSpan - 1U) / kSpan; }
  __device__ int chunk_at(int turn) const { return goes_back() ? chunks() - 1 - turn : turn; }
  __device__ SpanTokens tokens_at(int turn) const {
    const int step = chunk_at(turn) * kSpan;
    return {first + step, min(steps - step, kSpan)};
  }
};

// Moves on to the block's first job from `index` that is not skipped, if there is one.
template <class T>
__device__ bool find_job(const Scans<T>& p, unsigned& index) {
  for (; p.skips_short && index < p.jobs; index += kWarp * gridDim.x) {
    const unsigned own = index + opaque(lane_index()) * gridDim.x;
    const unsigned kept =
        __ballot_sync(kAllLanes, own < p.jobs && ScanJob(p, own).steps > kShortSteps);
    if (kept == 0) continue;
    index += (__ffs(kept) - 1) * gridDim.x;
    break;
  }
  return index < p.jobs;
}

template <int Width>
struct ChunkTiles {
  StepTile<Width> q, k;
  StepTile<> in[kMostScanners];
  // Transposed. It and p keep the zeros of their empty triangles from the kernel's start.
  StepTile<> inverse;
  StepTile<> p;
};

struct ChunkFactors {
  // What each step is multiplied by. The first three include its key's normaliser, and the fourth
  // its query's. L and P have β in their columns, except going back, where L has it in its rows.
  enum Factor { kOfColumn, kRecall, kTail, kRead, kOfRow, kCount };

  PerStep by[kCount];
  PerStep log_decay;
  float decay;
};

// −L, while a preparer inverts I + L.
struct Triangle {
  // The three blocks of each square on the diagonal that are not all above it.
  alignas(16) float diagonal[kSquares][3][8][8];
  // The squares below those, transposed, as each lane's right operands.
  uint4 lower[kSquares * (kSquares - 1) / 2][kWarp];

  __device__ float& on_diagonal(int square, int row, int col) {
    return diagonal[square][row / 8 + col / 8][row % 8][col % 8];
  }
  __device__ uint4& below(int row, int col) {
    return lower[row * (row - 1) / 2U + col][lane_index()];
  }
};

template <int Width>
struct ScanShared {
  static constexpr int kStages = Width == 64 ? 4 : 3;

  ChunkTiles<Width> tiles[kStages];
  StepTile<> out[kMostScanners];
  Triangle triangles[kScanGroups - kMostScanners];
  ChunkFactors factors[kStages];
  // Of a stage: q and k are there; all is there and prepared; the scanners have done with it.
  Barrier loaded[kStages], ready[kStages], free[kStages];

  // A warpgroup that could have scanned uses the buffer that it would have had.
  __device__ Triangle& triangle_of(int group) {
    static_assert(sizeof(Triangle) <= sizeof out[0]);
    return group < kMostScanners ? reinterpret_cast<Triangle&>(out[group])
                                 : triangles[group - kMostScanners];
  }
};

}  // namespace kassay::cuda::sm90
