#include "check/conflict.hpp"

#include <fmt/core.h>

namespace kassay::emulator {
namespace {

const char* explain(Rule rule) {
  switch (rule) {
    case Rule::lanes:
      return "the lanes of a warp need not run in step: put __syncwarp() between, or in Triton "
             "tl.debug_barrier()";
    case Rule::collective:
      return "a shuffle, a vote or a matrix instruction orders no memory: put __syncwarp() between";
    case Rule::volatiles: return "volatile is no barrier within a warp: put __syncwarp() between";
    case Rule::warps:
      return "nothing orders the two warps: put __syncthreads() between, or in Triton "
             "tl.debug_barrier()";
    case Rule::cluster:
      return "nothing orders the two blocks of the cluster: put cluster.sync() between, or an "
             "arrival with .release.cluster and a wait";
    case Rule::blocks:
      return "nothing orders the two blocks: use an atomic, or put __threadfence() after the first "
             "access and before the flag that announces it";
    case Rule::acquire:
      return "the flag between them is read with no acquire, so the load may get stale data: put "
             "__threadfence() after reading the flag";
    case Rule::scope:
      return "an access with the scope of a block or a cluster is not atomic for blocks outside "
             "it: drop _block, .cta or .cluster";
    case Rule::atomic:
      return "a plain load tests what an atomic changes: make the load atomic or volatile, and if "
             "it needs the final value, put a barrier or a fenced flag between";
    case Rule::non_coherent:
      return "ld.global.nc need not see what its own launch wrote: use a plain load, without __ldg "
             "or const __restrict__";
  }
  return "";
}

}  // namespace

Finding describe_race(Site site, const Access& access, unsigned lane, const OtherAccess& other,
                      Rule rule) {
  const Launch& launch = *site.warp.launch;
  return describe(
      Fault::race,
      fmt::format("{} races with a {} by {}{}; {}", describe_access(launch.program, access, lane),
                  other.is_store ? "store" : "load",
                  describe_thread(launch, other.block, other.thread),
                  other.pc ? " at " + describe_line(launch.program, *other.pc) : "", explain(rule)),
      site, lane);
}

}  // namespace kassay::emulator
