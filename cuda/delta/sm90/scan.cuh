// What the two roles of a scan share. scan.cu explains them.
#pragma once

#include "cuda/delta/sm90/steps.cuh"

namespace kassay::cuda::sm90 {

inline constexpr int kScanners = 2;
inline constexpr int kPreparers = 2;
inline constexpr int kScanStages = 3;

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
  int scanners;  // at work in a block
  unsigned parts, jobs_of_pass, jobs;
  bool all_mapped;
};

// One block's columns of one state, through one pass.
struct ScanJob {
  const Pass& pass;
  Track track;
  int chunks;

  template <class T>
  __device__ ScanJob(const Scans<T>& p, unsigned index)
      : pass(p.passes[index < p.jobs_of_pass ? 0 : 1]),
        track(p.shape.track(p.parts, index < p.jobs_of_pass ? index : index - p.jobs_of_pass)),
        chunks(static_cast<int>(ceil_div(track.end - track.first, kSpan))) {}

  __device__ bool goes_back() const { return pass.yield == Yield::dchanges; }
  __device__ int chunk_at(int turn) const { return goes_back() ? chunks - 1 - turn : turn; }
  __device__ SpanTokens tokens_at(int turn) const {
    const Size first = track.first + Size{chunk_at(turn)} * kSpan;
    return {first, pack_count<kSpan>(track.end - first)};
  }
};

template <int Width>
struct ChunkTiles {
  StepTile<Width> q, k;
  StepTile<> in[kScanners];
  // Transposed. It and p keep the zeros of their empty triangles from the kernel's start.
  StepTile<> inverse;
  StepTile<> p;
};

struct ChunkFactors {
  PerStep log_decay;
  PerStep of_row, of_column;  // of L: β and 1 going back, and otherwise 1 and β
  // What a scanner multiplies each step by.
  PerStep recall, read, tail;
  float decay;
};

// −L, while a preparer inverts I + L.
struct Triangle {
  alignas(16) float diagonal[kSquares][16][16];
  // The squares below those, transposed, as each lane's right operands.
  uint4 lower[kSquares * (kSquares - 1) / 2][kWarp];

  __device__ uint4& below(int row, int col) {
    return lower[row * (row - 1) / 2 + col][lane_index()];
  }
};

template <int Width>
struct ScanShared {
  ChunkTiles<Width> tiles[kScanStages];
  StepTile<> out[kScanners];
  Triangle triangles[kPreparers];
  ChunkFactors factors[kScanStages];
  // Of a stage: q and k are there; all is there and prepared; the scanners have done with it.
  Barrier loaded[kScanStages], ready[kScanStages], free[kScanStages];
};

}  // namespace kassay::cuda::sm90
