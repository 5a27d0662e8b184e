// Compilers copy and repack accumulators in PTX, and ptxas takes those moves out again. So a move
// is no use of the sums: its result is in flight too.
#include "check/held_rows.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace kassay::emulator {
namespace {

using Use = Products::Use;

void report_held(Findings& findings, Site site, Mask lanes, const Products::HeldRow& held,
                 const char* verb) {
  if (findings.repeats(Fault::race, site)) return;
  const Program& program = site.warp.launch->program;
  findings.add(
      Fault::race,
      fmt::format("{} of the wgmma at {} is {} while that may still be running: commit it, and "
                  "run wgmma.wait_group for its group first",
                  held.use == Use::factors ? "a register of A" : "an accumulator",
                  describe_line(program, held.by - program.code.data()), verb),
      site, first_lane(lanes));
}

// Triton adds up its fp8 products between a wgmma and its commit, with no branch in between. No
// wait could serve there, and ptxas makes such a wgmma synchronous.
bool is_before_its_commit(Site site, const Products::HeldRow& held) {
  if (held.group <= site.warp.products.committed || held.by > &site.instruction) return false;
  const std::span<const Instruction> code = site.warp.launch->program.code;
  const auto ends_run = [](const Instruction& one) {
    return one.commits_products || one.role == Role::branch || one.role == Role::transfer;
  };
  const auto end = std::find_if(code.begin() + (held.by - code.data()), code.end(), ends_run);
  return end != code.end() && end->commits_products && &site.instruction < &*end;
}

}  // namespace

void check_held_rows(Findings& findings, Site site, Mask lanes) {
  const auto& [instruction, warp] = site;
  if (instruction.holds_rows) return;
  Products& products = warp.products;
  const bool moves = (instruction.flow == Flow::copy || instruction.flow == Flow::bitwise) &&
                     instruction.out[0] != kExchangeRow;
  Products::HeldRow moved;
  for (const RowIndex row : instruction.inputs()) {
    const Products::HeldRow& held = products.rows[row];
    if (held.group <= products.completed || held.use == Use::factors) continue;
    if (!moves && is_before_its_commit(site, held)) continue;
    if (!moves) return report_held(findings, site, lanes, held, "read");
    if (held.group > moved.group) moved = {held.group, Use::copy_of_sums, held.by};
  }
  for (unsigned i = 0; i < instruction.output_count; ++i) {
    Products::HeldRow& held = products.rows[instruction.out[i]];
    if (held.group <= products.completed || held.use == Use::copy_of_sums) {
      held = moved;
    } else if (held.use == Use::sums && moved.group != 0) {
      held.group = moved.group;
    } else if (instruction.flow != Flow::copy ||
               warp[instruction.out[i]] != warp[instruction.in[i]]) {
      return report_held(findings, site, lanes, held, "written");
    }
  }
}

void hold_rows(Findings& findings, Site site, std::span<const RowIndex> rows, Use use) {
  Products& products = site.warp.products;
  for (const RowIndex row : rows) {
    Products::HeldRow& held = products.rows[row];
    if (use == Use::factors && held.use != Use::factors && held.group > products.completed)
      report_held(findings, site, kAllLanes, held, "read");
    held = {products.issued, use, &site.instruction};
  }
}

}  // namespace kassay::emulator
