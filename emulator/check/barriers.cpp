#include "check/barriers.hpp"

#include <fmt/core.h>

namespace kassay::emulator {

// Lanes of one warp may never meet from two aligned barriers. Whole warps may, as producers and
// consumers do; that is a fault only if some then exit while others wait at one more barrier,
// which shows that they were out of step.
void check_barrier(Findings& findings, Block& block, unsigned barrier) {
  const Program& program = block.warps.front().launch->program;
  const bool whole_block = block.barriers[barrier].expected == 0;
  const Instruction* first_in_block = nullptr;
  const Instruction* rival = nullptr;
  unsigned waiting_warps = 0;
  for (Warp& warp : block.warps) {
    const Instruction* first_in_warp = nullptr;
    for (const Path& path : warp.parked) {
      if (path.state != Path::State::barrier || path.barrier != barrier) continue;
      const Instruction* here = &program.code[path.pc - 1];
      if ((here->mode & kAlignedBarrier) == 0) continue;
      if (first_in_warp == nullptr) first_in_warp = here;
      if (first_in_block == nullptr) first_in_block = here;
      if (here != first_in_block) rival = here;
      if (here != first_in_warp) {
        findings.add(Fault::divergent_barrier,
                     fmt::format("divergent barrier: other lanes of the warp wait at PTX line {}",
                                 line_of(program, *first_in_warp)),
                     {*here, warp}, first_lane(path.lanes));
      }
    }
    if (first_in_warp == nullptr) continue;
    ++waiting_warps;
  }
  if (!whole_block || first_in_block == nullptr) return;

  Mismatch& mismatch = block.mismatch;
  if (mismatch.first != nullptr && waiting_warps < mismatch.warps) {
    Warp& warp = block.warps[first_lane(block.barriers[barrier].warps)];
    findings.add(Fault::divergent_barrier,
                 fmt::format("divergent barrier: warps met from the barriers at PTX lines {} and "
                             "{}, and some then exited without this one",
                             line_of(program, *mismatch.first), line_of(program, *mismatch.second)),
                 {*first_in_block, warp}, 0);
  }
  mismatch = rival != nullptr ? Mismatch{first_in_block, rival, waiting_warps} : Mismatch{};
}

}  // namespace kassay::emulator
