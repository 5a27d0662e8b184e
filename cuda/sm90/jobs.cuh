// The persistent schedule. Blocks stay, and each one's producer takes jobs and tells its consumers.
#pragma once

#include "cuda/sm90/ring.cuh"

namespace kassay::cuda::sm90 {

// Calls visit(index) for this block's share of the jobs, by the whole producer warp. They are dealt
// back and forth among the clusters, of one or two blocks. Where their lengths are not known at
// launch, single blocks draw them from a counter that starts at zero.
template <class Visit>
__device__ __forceinline__ void for_each_job(unsigned count, std::uint32_t* counter,
                                             unsigned cluster, Visit visit) {
  const unsigned takers = gridDim.x >> cluster / 2;
  const unsigned own = blockIdx.x >> cluster / 2;
  for (unsigned round = 0;; ++round) {
    unsigned index = round * takers + (round % 2 == 0 ? own : takers - 1 - own);
    if (counter != nullptr && round > 0)
      index = takers + __shfl_sync(kAllLanes, lane_index() == 0 ? atomicAdd(counter, 1) : 0, 0);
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
