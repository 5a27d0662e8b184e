// The persistent schedule. Blocks stay, and each one's producer takes jobs and tells its consumers.
#pragma once

#include "cuda/sm90/ring.cuh"

namespace kassay::cuda::sm90 {

// How the first block of a pair tells the second what it has drawn. By one lane of each.
class SharedDraw {
 public:
  // By one thread, before publish_rings().
  __device__ void initialise() {
    sent_.initialise(1);
    taken_.initialise(1);
  }

  // Gives both blocks what draw() gives the first. Turns count from 0.
  template <class Draw>
  __device__ unsigned share(unsigned turn, Draw draw) {
    if (blockIdx.x % 2 == 0) {
      const unsigned drawn = draw();
      taken_.wait(turn % 2 ^ 1);
      send(drawn);
      return drawn;
    }
    sent_.wait(turn % 2);
    const unsigned drawn = value_;
    taken_.arrive_in(0);
    return drawn;
  }

 private:
  __device__ void send(unsigned drawn) {
    asm volatile(
        "{ .reg .b32 to, sent; mapa.shared::cluster.u32 to, %0, 1;"
        "mapa.shared::cluster.u32 sent, %1, 1;"
        "mbarrier.arrive.expect_tx.shared::cluster.b64 _, [sent], 4;"
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [to], %2, [sent]; }" ::"r"(
            shared_address(&value_)),
        "r"(sent_.address()), "r"(drawn)
        : "memory");
  }

  Barrier sent_, taken_;
  unsigned value_;
};

// Calls visit(index) for this block's share of the jobs, by the whole producer warp. They are dealt
// back and forth among the clusters, of one or two blocks, so that the last round starts with the
// first of them. Where their lengths are not known at launch, clusters draw them from a counter
// that starts at zero, and a pair then needs `of_pair`.
template <class Visit>
__device__ __forceinline__ void for_each_job(unsigned count, std::uint32_t* counter,
                                             unsigned cluster, Visit visit,
                                             SharedDraw* of_pair = nullptr) {
  const unsigned takers = gridDim.x >> cluster / 2;
  const unsigned own = blockIdx.x >> cluster / 2;
  const unsigned last_round = count <= takers ? 0 : (count - 1) / takers;
  const auto draw = [&] { return atomicAdd(counter, 1); };
  for (unsigned round = 0;; ++round) {
    unsigned index = round * takers + ((round ^ last_round) % 2 == 0 ? own : takers - 1 - own);
    if (counter != nullptr && round > 0) {
      if (lane_index() == 0) index = cluster == 1 ? draw() : of_pair->share(round - 1, draw);
      index = takers + __shfl_sync(kAllLanes, index, 0);
    }
    if (index >= count) return;
    visit(index);
  }
}

// A job may come with tiles, which its release frees. The job itself can be read until the second
// one after it is released.
template <class Job, int Stages>
class JobRing : public Ring<Stages, ReadBy::kThreads> {
 public:
  __device__ Barrier& post_with_tiles(unsigned number, const Job& job) {
    Barrier& full = this->acquire(number);
    if (is_elected()) jobs_[number % kKept] = job;
    return full;
  }
  __device__ void post(unsigned number, const Job& job, bool all_mapped = true) {
    Barrier& full = post_with_tiles(number, job);
    if (!all_mapped || is_elected()) full.arrive();
  }

  __device__ const Job& operator[](unsigned number) const { return jobs_[number % kKept]; }

 private:
  static constexpr int kKept = 4;
  static_assert(Stages + 2 <= kKept);

  Job jobs_[kKept];
};

}  // namespace kassay::cuda::sm90
