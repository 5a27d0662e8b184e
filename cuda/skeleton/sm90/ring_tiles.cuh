// A block's tiles of rows on their way through shared memory: a ring of stages, each with a buffer
// for what is read and one for what is written. The first warp also fetches, and the last also
// drains.
#pragma once

#include "cuda/skeleton/row_staging.cuh"
#include "cuda/skeleton/sm90/ring_walk.cuh"
#include "cuda/sm90/tile.cuh"

namespace kassay::cuda::sm90 {

// A tile's fetch works this out once, so that its rows need not.
struct alignas(kPackBytes) TilePlaces {
  unsigned starts[kRoles];  // in shared memory
  Size first_row;
  int rows;
};

// The whole block calls each member together.
class RingTiles {
 public:
  // The block has `bytes` of each row, from `first_byte` on. A barrier must come before start().
  __device__ RingTiles(const RingWalk& walk, int walker, Size first_byte, int bytes,
                       bool accumulates)
      : walk_(walk), accumulates_(accumulates), steps_(walk.tiles.size(walker)) {
    const int thread = thread_in_block();
    // Each thread that fetches arrives for itself, and once more for its copies of packs, as
    // compute-sanitizer needs: see docs/checks.md.
    if (thread == 0) initialise(state().full, (walk.has_short_rows ? 2 * warps() : 1) * kWarp);
    if (thread >= walk.present) return;
    // A pass that leaves summaries goes backwards, so that L2 has the first tiles for the next.
    const bool backwards = walk.summaries != nullptr;
    const Size first_row = Size{walker + (backwards ? steps_ - 1 : 0) * walk.walkers} * tile_rows();
    const Size row_step = Size{backwards ? -walk.walkers : walk.walkers} * tile_rows();
    if (thread == 0) {
      state().first_row = first_row;
      state().row_step = row_step;
    }
    Strip strip = walk.strips[thread];
    strip.data += first_row * strip.stride;
    strip.step = row_step * strip.stride;
    if (strip.role < kStatisticRoles) {
      strip.data += first_byte;
      strip.bytes = bytes;
    }
    state().strips[thread] = strip;
  }

  __device__ void start() const {
#pragma unroll 1
    for (int step = 0; step < kRingStages; ++step) fetch(step);
  }

  // Calls use(places) on each tile.
  template <class Use>
  __device__ void for_each(Use use) const {
#pragma unroll 1
    for (int step = 0; step < steps_; ++step) {
      state().full[stage(step)].wait(step / kRingStages & 1);
      use(state().places[stage(step)]);
      // After the barrier this tile's results are complete, and the next one's buffer is free.
      fence_for_async_reads();
      if (drains()) await_drains();
      __syncthreads();
      if (walk_.output_bytes > 0) drain(step);
      fetch(step + kRingStages);
    }
    if (drains()) await_drains();
  }

 private:
  struct State {
    Size first_row, row_step;
    Strip strips[kRoles];
    TilePlaces places[kRingStages];
    Barrier full[kRingStages];
  };
  __device__ static State& state() {
    __shared__ State own;
    return own;
  }

  __device__ static int warps() { return blockDim.x * blockDim.y / kWarp; }
  __device__ static int stage(unsigned step) { return step % kRingStages; }
  __device__ static int lane() { return thread_in_block() % kWarp; }
  __device__ bool drains() const { return warp_ + 1 == warps(); }
  __device__ int tile_rows() const { return walk_.turns * blockDim.y; }
  __device__ Size first_row(int step) const { return state().first_row + step * state().row_step; }

  // The buffers for results come last.
  __device__ TileTurn turn(int step, bool is_stored) const {
    const unsigned ring = (shared_address(staging()) + kLineBytes - 1) / kLineBytes * kLineBytes;
    return {step, static_cast<int>(min(walk_.rows - first_row(step), Size{tile_rows()})),
            ring + (is_stored ? kRingStages : stage(step)) * walk_.input_bytes +
                (is_stored && !walk_.stores_packs ? stage(step) : 0) * walk_.output_bytes};
  }

  __device__ void fetch(int step) const {
    if (step >= steps_ || (warp_ > 0 && !walk_.has_short_rows)) return;
    Barrier& full = state().full[stage(step)];
    if (walk_.has_short_rows) {
#pragma unroll 1
      for (int index = walk_.output_bytes > 0 ? 1 : 0; index < walk_.present; ++index)
        own_strip(index).fetch_packs(turn(step, false));
      asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(full.address())
                   : "memory");
    }
    int bytes = 0;
    // The lanes take the strips side by side, and so several runs of each at once.
    if (warp_ == 0 && lane() % kRoles < walk_.present) {
      const Strip strip = state().strips[lane() % kRoles];
      const bool is_stored = strip.role == kStoredRole;
      const TileTurn tile = turn(step, is_stored);
      TilePlaces& places = state().places[stage(step)];
      if (lane() < kRoles) places.starts[strip.role] = strip.start(tile);
      if (lane() == 0) {
        places.first_row = first_row(step);
        places.rows = tile.rows;
      }
      if (!is_stored || accumulates_) {
        strip.for_runs<kWarp / kRoles>(tile, lane() / kRoles, [&](const Run& run) {
          if (is_stored) return run.expect();
          bytes += run.fetch(strip.low, strip.high, full);
        });
      }
    }
    __syncwarp();
    full.arrive_expecting(bytes);
  }

  __device__ void drain(int step) const {
    if (walk_.stores_packs) {
      own_strip(0).drain_packs(turn(step, true));
      return __syncthreads();
    }
    if (!drains()) return;
    own_strip(0).for_runs<kWarp>(turn(step, true), lane(), [](const Run& run) { run.drain(); });
    __syncwarp();
  }

  __device__ static Strip own_strip(int index) { return state().strips[index]; }

  const RingWalk& walk_;
  bool accumulates_;
  int steps_;
  // Through a shuffle, which tells the compiler that all lanes agree.
  int warp_ = __shfl_sync(kAllLanes, thread_in_block() / kWarp, 0);
};

}  // namespace kassay::cuda::sm90
