// All the threads of a cluster as one team.
#pragma once

#include "cuda/common/team.cuh"
#include "cuda/sm90/ring.cuh"

namespace kassay::cuda::sm90 {

inline constexpr int kMostCluster = 16;
inline constexpr int kMostPortableCluster = 8;

// In two of Hopper's groups, of 16 and 18 multiprocessors, with `blocks` to each multiprocessor.
inline unsigned clusters_under_way(unsigned cluster, unsigned blocks) {
  return 16 * blocks / cluster + 18 * blocks / cluster;
}

// Proportional to the rows that they finish in a given time. Blocks that share a multiprocessor
// hide each other's waits, and small clusters wait less.
inline double cluster_rate(unsigned cluster, unsigned blocks) {
  return clusters_under_way(cluster, blocks) * (1 - 0.15 / blocks) * (1 - 0.012 * cluster);
}

// Large clusters gain little, and compute-sanitizer's synccheck fails on many of them at once. So
// they serve only rows that no portable cluster holds.
inline double portable_first(unsigned cluster, double rate) {
  return cluster <= kMostPortableCluster ? rate : rate / 1000;
}

__device__ inline int cluster_index() {
  int index;
  asm("mov.u32 %0, %%clusterid.x;" : "=r"(index));
  return index;
}
__device__ inline int cluster_rank() {
  int rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}
__device__ inline int cluster_blocks() {
  int blocks;
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(blocks));
  return blocks;
}

__device__ inline int thread_in_block() { return threadIdx.y * blockDim.x + threadIdx.x; }

class ClusterTeam {
 public:
  // The whole cluster makes it together, and then calls start() before anything else.
  __device__ explicit ClusterTeam(bool is_needed = true) {
    if (!is_needed) return;
    if (thread_in_block() == 0) initialise(mail().full, cluster_blocks());
    asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed;" ::
                     : "memory");
  }
  __device__ void start() {
    asm volatile("barrier.cluster.wait;" ::: "memory");
    __syncthreads();
  }

  // Gives every thread the cluster's results, with the same bits: balanced trees over the lanes,
  // the warps and the blocks. The first warp sends its block's to all of them.
  //
  // Calls alternate between two inboxes. A block hears from all before it sends again, and each
  // sends after a barrier of its own, so by then all have read the inbox that comes next. The
  // warps' results alternate too, since compute-sanitizer sees no order from their reading to the
  // sending.
  template <class Combine, int K>
  __device__ Floats<K> reduce(Combine combine, Floats<K> values) {
    const int lane = threadIdx.x % kWarp;
    Pair(&of_warps)[kWarp] = mail().of_warps[turn_ % 2];
    Pair* const inbox = mail().of_blocks[turn_ % 2];
    Barrier& full = mail().full[turn_ % 2];
    const auto combine_all = [&]<int Most>(const Pair(&pairs)[Most], int count) {
      const Pair own = pairs[lane % Most];
      return butterfly<Most>(combine, generate<K>([&](int i) {
                               return lane % Most < count ? own.values[i] : Combine::kIdentity;
                             }));
    };

    values = butterfly<kWarp>(combine, values);
    if (lane == 0) of_warps[warp_] = {{values[0], values[K - 1]}};
    __syncthreads();
    if (warp_ == 0) {
      values = combine_all(of_warps, blockDim.x * blockDim.y / kWarp);
      if (lane < cluster_blocks())
        send(lane, inbox[cluster_rank()], full, values[0], values[K - 1]);
    }
    full.wait(turn_ / 2 % 2);
    return combine_all(mail().of_blocks[turn_++ % 2], cluster_blocks());
  }

 private:
  struct alignas(8) Pair {
    float values[2];
  };
  struct Mail {
    Pair of_warps[2][kWarp];
    Pair of_blocks[2][kMostCluster];
    Barrier full[2];
  };

  __device__ static Mail& mail() {
    __shared__ Mail own;
    return own;
  }

  template <int Width, class Combine, int K>
  __device__ static Floats<K> butterfly(Combine combine, Floats<K> values) {
#pragma unroll
    for (int distance = 1; distance < Width; distance *= 2) {
#pragma unroll
      for (float& value : values.items)
        value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
    }
    return values;
  }

  // To the same place and barrier in another block.
  __device__ static void send(int rank, Pair& place, Barrier& full, float first, float second) {
    asm volatile(
        "{ .reg .b32 to, full; mapa.shared::cluster.u32 to, %0, %2;"
        "mapa.shared::cluster.u32 full, %1, %2;"
        "mbarrier.arrive.expect_tx.shared::cluster.b64 _, [full], 8;"
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [to], {%3, %4}, [full];"
        "}" ::"r"(shared_address(&place)),
        "r"(full.address()), "r"(rank), "r"(__float_as_uint(first)), "r"(__float_as_uint(second))
        : "memory");
  }

  // Through a shuffle, which tells the compiler that all lanes agree.
  int warp_ = __shfl_sync(kAllLanes, thread_in_block() / kWarp, 0);
  unsigned turn_ = 0;
};

}  // namespace kassay::cuda::sm90
