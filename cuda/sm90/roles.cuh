// Who does what in a block. Its first warpgroups are consumers, which multiply. The warp after them
// is the producer, which keeps them supplied with tiles.
#pragma once

#include "cuda/common/large_shared.hpp"
#include "cuda/common/mma.cuh"

namespace kassay::cuda::sm90 {

inline constexpr int kGroupWarps = 4;
inline constexpr int kGroupThreads = kGroupWarps * kWarp;
// Of a warpgroup's product; each warp has 16.
inline constexpr int kGroupRows = 64;
inline constexpr int kSharedLimit = 227 * 1024;

// Through a shuffle, which tells the compiler that all lanes agree.
__device__ inline int warp_index() { return __shfl_sync(kAllLanes, threadIdx.x / kWarp, 0); }

// True in one lane, always the same.
__device__ inline bool is_elected() {
  int elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}

// With `Registers`, the producer comes with a whole warpgroup, which gives up its registers so that
// each consumer can have that many.
template <int Consumers, int Registers = 0>
struct Roles {
  static constexpr int kConsumers = Consumers;
  static constexpr int kWarps = Consumers * kGroupWarps;
  static constexpr int kThreads = (kWarps + (Registers > 0 ? kGroupWarps : 1)) * kWarp;

  // Calls produce() or consume(warp).
  template <class Produce, class Consume>
  __device__ __forceinline__ static void split(Produce produce, Consume consume) {
    constexpr int kAtLaunch = 65536 / kThreads / 8 * 8;
    constexpr int kLeft = (Consumers + 1) * kAtLaunch - Consumers * Registers;
    const int warp = warp_index();
    if (warp >= kWarps) {
      if constexpr (Registers > 0) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kLeft));
      if (warp == kWarps) produce();
    } else {
      if constexpr (Registers > 0)
        asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
      consume(warp);
    }
  }
};

// The consumers issue their products in turn, so that one's other work falls under the next one's
// products. All must take the same number of turns.
template <int Consumers>
class Turns {
 public:
  __device__ explicit Turns(int group) : group_(group) {
    if (group == Consumers - 1) pass();
  }
  __device__ void take() const {
    asm volatile("bar.sync %0, %1;" ::"r"(1 + group_), "n"(2 * kGroupThreads) : "memory");
  }
  __device__ void pass() const {
    const int next = group_ + 1 == Consumers ? 0 : group_ + 1;
    asm volatile("bar.arrive %0, %1;" ::"r"(1 + next), "n"(2 * kGroupThreads) : "memory");
  }
  __device__ void finish() const {
    if (group_ == 0) take();
  }

 private:
  int group_;
};

__device__ inline void sync_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// Between a kernel and one that is launched early.
__device__ inline void wait_for_last_kernel() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
__device__ inline void let_next_kernel_start() {
  asm volatile("griddepcontrol.launch_dependents;");
}

// The block's shared memory, which is all dynamic. A swizzle needs that alignment.
template <class Layout>
__device__ Layout& shared_as() {
  extern __shared__ __align__(1024) char tiles[];
  return *reinterpret_cast<Layout*>(tiles);
}

template <class Layout, class Parameters>
void launch_with_layout(const Call& call, void (*kernel)(Parameters), Launch shape,
                        const Parameters& parameters) {
  static_assert(sizeof(Layout) <= kSharedLimit);
  shape.shared_bytes = sizeof(Layout);
  allow_shared(kernel, sizeof(Layout));
  call.launch(kernel, shape, parameters);
}

}  // namespace kassay::cuda::sm90
