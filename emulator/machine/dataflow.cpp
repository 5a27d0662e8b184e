#include "machine/dataflow.hpp"

#include <algorithm>
#include <optional>

namespace kassay::emulator {
namespace {

// Reads on from a load, in the order of the text. Returns whether is_wanted(pc, is_guard) holds for
// an instruction that depends on the loaded value, by its guard or by an input.
template <class IsWanted>
bool reaches(const Program& program, u32 load, IsWanted is_wanted) {
  constexpr u32 kFurthest = 4096;
  const std::span<const RowIndex> loaded = program.code[load].outputs();
  std::vector<RowIndex> rows(loaded.begin(), loaded.end());
  const auto depends = [&](RowIndex row) { return std::ranges::find(rows, row) != rows.end(); };
  const u32 end = std::min<std::size_t>(program.code.size(), load + kFurthest);
  for (u32 pc = load + 1; pc < end && !rows.empty(); ++pc) {
    const Instruction& instruction = program.code[pc];
    const bool by_guard = depends(instruction.guard);
    const bool by_input = std::ranges::any_of(instruction.inputs(), depends) ||
                          (instruction.flow == Flow::lanes && depends(kExchangeRow));
    if ((by_guard || by_input) && is_wanted(pc, by_guard)) return true;
    for (const RowIndex row : instruction.outputs()) {
      if (!by_guard && !by_input) {
        if (instruction.guard == kZeroRow) std::erase(rows, row);
      } else if (!depends(row)) {
        rows.push_back(row);
      }
    }
  }
  return false;
}

std::optional<u32> first_use(const Program& program, u32 load) {
  std::optional<u32> found;
  reaches(program, load, [&](u32 user, bool by_guard) {
    if (by_guard || program.code[user].flow >= Flow::control) found = user;
    return found.has_value();
  });
  return found;
}

bool jumps_back(const Program& program, u32 pc) {
  return program.code[pc].role == Role::branch && program.code[pc].offset <= pc;
}

// The first loop whose going on the loaded value decides, from its head to its last jump.
std::span<const Instruction> loop_decided_by(const Program& program, u32 load) {
  std::span<const Instruction> loop;
  reaches(program, load, [&](u32 user, bool by_guard) {
    if (!by_guard || program.code[user].role != Role::branch) return false;
    // A branch forwards counts if it leaves a loop, or skips one whose first look was peeled off.
    u32 last = user;
    while (!jumps_back(program, last)) {
      if (++last >= program.code[user].offset) return false;
    }
    loop = std::span(program.code).first(last + 1).subspan(program.code[last].offset);
    return true;
  });
  return loop;
}

}  // namespace

bool decides_a_loop(const Program& program, u32 pc) {
  return !loop_decided_by(program, pc).empty();
}

bool decides_a_loop_of_barriers(const Program& program, u32 pc) {
  return std::ranges::count(loop_decided_by(program, pc), Role::barrier, &Instruction::role) != 0;
}

bool feeds_a_collective(const Program& program, u32 pc) {
  // Triton has every lane load a scalar, and keeps a warp's lanes together. So any of its loads is
  // as good as one that does.
  const auto file = program.files.find(program.origins[pc].source.file);
  if (file != program.files.end() && file->second.ends_with(".py")) return true;
  return reaches(program, pc,
                 [&](u32 user, bool) { return program.code[user].flow == Flow::lanes; });
}

bool is_used(const Program& program, u32 pc) { return first_use(program, pc).has_value(); }

bool is_used_before_a_flag(const Program& program, u32 pc) {
  const auto may_raise_flag = [](const Instruction& step) {
    return step.flow == Flow::memory && step.input_count > 2 && step.space != Space::shared &&
           (step.mode >> kSemanticsShift & kStrong) != 0;
  };
  const std::optional<u32> use = first_use(program, pc);
  return use && std::none_of(&program.code[pc], &program.code[*use], may_raise_flag);
}

}  // namespace kassay::emulator
