// The barriers of a ring of buffers, which the producer fills and every consumer warp releases.
// Both sides count their steps from 0, and step n uses buffer n % Stages.
#pragma once

#include "cuda/sm90/roles.cuh"

namespace kassay::cuda::sm90 {

class Barrier {
 public:
  __device__ void initialise(int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address()), "r"(arrivals) : "memory");
  }
  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(address()) : "memory");
  }
  // At the same barrier of another block in the cluster.
  __device__ void arrive_in(unsigned rank) {
    asm volatile(
        "{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1;"
        "mbarrier.arrive.shared::cluster.b64 _, [there]; }" ::"r"(address()),
        "r"(rank)
        : "memory");
  }
  // The phase also waits for copies of that many bytes.
  __device__ void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address()), "r"(bytes)
                 : "memory");
  }
  __device__ void wait(unsigned parity) {
    asm volatile(
        "{ .reg .pred over; again: mbarrier.try_wait.parity.shared.b64 over, [%0], %1;"
        "@!over bra again; }" ::"r"(address()),
        "r"(parity)
        : "memory");
  }
  __device__ std::uint32_t address() const { return shared_address(&state_); }

 private:
  std::uint64_t state_;
};

// By one thread. Where several lanes initialise a barrier each, compute-sanitizer loses track of
// them, and its synccheck hangs.
template <int Count>
__device__ void initialise(Barrier (&barriers)[Count], int arrivals) {
#pragma unroll
  for (Barrier& barrier : barriers) barrier.initialise(arrivals);
}

// Who reads a ring's buffers. Where threads do, each lane releases for itself: compute-sanitizer
// reports a race with the next fill if one lane arrives for a warp, even after __syncwarp().
enum class ReadBy { kTensorCores, kThreads };

template <int Stages, ReadBy Readers = ReadBy::kTensorCores>
class Ring {
 public:
  // By one thread, before publish_rings(). `all_mapped` is as for fill().
  __device__ void initialise(int releasing_warps, bool all_mapped = true) {
    for (int stage = 0; stage < Stages; ++stage) {
      full_[stage].initialise(all_mapped ? 1 : kWarp);
      empty_[stage].initialise(releasing_warps * (kEveryLane ? kWarp : 1));
    }
  }

  // Waits until the buffer is free, and gives the barrier that tells of its new contents. A new
  // barrier counts as having ended a phase of parity 1.
  __device__ Barrier& acquire(unsigned step) {
    empty_[step % Stages].wait(step / Stages % 2 ^ 1);
    return full_[step % Stages];
  }

  __device__ void wait(unsigned step) { full_[step % Stages].wait(step / Stages % 2); }
  __device__ void release(unsigned step) {
    if (kEveryLane || is_elected()) empty_[step % Stages].arrive();
  }
  // Where each block of a cluster fills a part of the buffer in all of them.
  __device__ void release(unsigned step, unsigned cluster) {
    static_assert(!kEveryLane);
    if (cluster == 1) return release(step);
    if (lane_index() < cluster) empty_[step % Stages].arrive_in(lane_index());
  }

 private:
  static constexpr bool kEveryLane = Readers == ReadBy::kThreads;

  Barrier full_[Stages];
  Barrier empty_[Stages];
};

__device__ inline void publish_rings(unsigned cluster = 1) {
  if (cluster == 1) return __syncthreads();
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  sync_cluster();
}

}  // namespace kassay::cuda::sm90
