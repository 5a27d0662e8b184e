// Tells a look at a flag, which may race, from a load of data, which needs a release like any
// other. The code says which: a flag is tested, and data is stored.
#include <set>
#include <utility>

#include "isa/memory.hpp"
#include "isa/passes.hpp"
#include "machine/dataflow.hpp"

namespace kassay::emulator {
namespace {

enum class Purpose : u8 {
  test,    // it steers a branch, and no floating-point arithmetic lies between
  result,  // it is stored outside the block
};

bool has_semantics(const Instruction& instruction, Semantics any) {
  return instruction.flow == Flow::memory && (instruction.mode >> kSemanticsShift & any) != 0;
}

bool may_be_within_block(Space space) {
  return space == Space::shared || space == Space::local || space == Space::generic;
}

// For each instruction, the last one that it can follow: itself, or the end of the loops around it.
std::vector<u32> ends_of_loops(const Program& program) {
  std::vector<u32> ends(program.code.size());
  for (u32 pc = 0; pc < ends.size(); ++pc) {
    const Instruction& instruction = program.code[pc];
    ends[pc] = pc;
    if (instruction.role == Role::branch && instruction.offset <= pc) ends[instruction.offset] = pc;
  }
  for (u32 start = 0; start < ends.size();) {
    u32 end = ends[start];
    for (u32 pc = start; pc <= end; ++pc) end = std::max(end, ends[pc]);
    for (; start <= end; ++start) ends[start] = end;
  }
  return ends;
}

// Which instructions give a value that may serve one purpose. It walks the code backwards until
// nothing changes. Shared and local memory count as one variable, and all that enters a call is
// used.
class Uses {
 public:
  Uses(Program& program, Purpose purpose)
      : program_(program),
        purpose_(purpose),
        loop_ends_(ends_of_loops(program)),
        found_(program.code.size()),
        anywhere_(program.row_count),
        memory_until_(program.calls.empty() ? 0 : program.code.size()) {
    for_each_slot_row(program, [&](RowIndex row) { anywhere_[row] = true; });
    const std::vector<u32> blocks = number_basic_blocks(program);
    while (std::exchange(has_grown_, false)) {
      for (u32 pc = program.code.size(); pc-- != 0;) {
        visit(pc);
        if (pc == 0 || blocks[pc - 1] != blocks[pc]) leave_block();
      }
    }
  }

  [[nodiscard]] bool has(u32 pc) const { return found_[pc]; }

 private:
  void want(std::span<const RowIndex> rows) {
    for (const RowIndex row : rows) {
      if (!anywhere_[row]) in_block_.insert(row);
    }
  }

  void leave_block() {
    for (const RowIndex row : std::exchange(in_block_, {})) anywhere_[row] = has_grown_ = true;
  }

  void visit(u32 pc) {
    const Instruction& instruction = program_.code[pc];
    for (const RowIndex row : instruction.outputs()) {
      if (anywhere_[row] || in_block_.contains(row)) found_[pc] = true;
      if (instruction.guard == kZeroRow) in_block_.erase(row);
    }
    if (purpose_ == Purpose::test) want({&instruction.guard, 1});
    if (instruction.flow == Flow::memory) return visit_access(pc);
    if (instruction.flow == Flow::control && purpose_ == Purpose::test) want(instruction.inputs());
    if (!found_[pc] || (purpose_ == Purpose::test && instruction.role >= Role::product)) return;
    want(instruction.inputs());
    if (instruction.flow == Flow::lanes) want({&kExchangeRow, 1});
  }

  void visit_access(u32 pc) {
    const Instruction& access = program_.code[pc];
    const bool within_block = may_be_within_block(access.space);
    if (found_[pc] && within_block && memory_until_ < loop_ends_[pc]) {
      memory_until_ = loop_ends_[pc];
      has_grown_ = true;
    }
    const bool may_leave_block = access.space == Space::global || access.space == Space::generic;
    if ((within_block && pc < memory_until_) || (may_leave_block && purpose_ == Purpose::result))
      want(access.inputs().subspan(2));
  }

  const Program& program_;
  Purpose purpose_;
  std::vector<u32> loop_ends_;
  std::vector<bool> found_;
  std::vector<bool> anywhere_;   // rows that some basic block wants from another
  std::set<RowIndex> in_block_;  // those that the rest of this one wants
  std::size_t memory_until_;     // what is stored before this instruction is wanted
  bool has_grown_ = true;
};

// In `if (s[j] > s[i]) s[i] = s[j]`, a volatile s[j] is loaded twice, and only the second is kept.
bool is_loaded_again_for(const Uses& uses, const Program& program, u32 first) {
  constexpr u32 kFurthest = 16;
  const Instruction& load = program.code[first];
  for (u32 pc = first + 1; pc < program.code.size() && pc <= first + kFurthest; ++pc) {
    const Instruction& next = program.code[pc];
    if (next.flow < Flow::control || next.role == Role::branch) continue;
    if (next.flow != Flow::memory || next.input_count != 2) return false;
    if (name_one_address(next, load)) return uses.has(pc);
  }
  return false;
}

// Nobody spins on a shared word that ends a loop of barriers, as `changed` does in a search for a
// fixed point. So `volatile` excuses none of its races.
void make_plain_what_ends_barriers(Program& program) {
  const auto is_volatile_shared = [](const Instruction& access) {
    return has_semantics(access, kVolatile) && access.space == Space::shared;
  };
  for (u32 pc = 0; pc < program.code.size(); ++pc) {
    const Instruction load = program.code[pc];
    if (!is_volatile_shared(load) || load.input_count != 2 ||
        !decides_a_loop_of_barriers(program, pc))
      continue;
    for (Instruction& access : program.code) {
      if (is_volatile_shared(access) && name_one_address(access, load))
        access.mode &= ~((kStrong | kVolatile) << kSemanticsShift);
    }
  }
}

}  // namespace

void tell_flags_from_data(Program& program) {
  if (std::ranges::none_of(program.code, [](auto& each) { return has_semantics(each, kStrong); }))
    return;
  make_plain_what_ends_barriers(program);
  const Uses tests(program, Purpose::test);
  const Uses results(program, Purpose::result);
  bool follows_a_flag = false;
  for (u32 pc = 0; pc < program.code.size(); ++pc) {
    Instruction& access = program.code[pc];
    if (access.flow != Flow::memory) continue;
    access.is_tested = tests.has(pc);
    if (!has_semantics(access, kStrong)) continue;
    // An atomic load says that any value will do, unless a flag was to announce the final one.
    const bool is_atomic = (access.mode & kReadsAtomically) != 0;
    const bool may_be_data = is_atomic ? follows_a_flag : access.input_count == 2;
    // Blocks have barriers, so a shared word that is both tested and kept is data, as in a maximum.
    const bool is_in_block = !is_atomic && access.space == Space::shared;
    const bool is_flag = access.is_tested && !is_in_block;
    const bool is_kept =
        results.has(pc) || (is_in_block && is_loaded_again_for(results, program, pc));
    if (may_be_data && !has_semantics(access, kAcquires | kBlockScope) && !is_flag && is_kept &&
        !decides_a_loop(program, pc)) {
      access.mode |= kData << kSemanticsShift;
    }
    follows_a_flag = follows_a_flag || access.is_tested;
  }
}

}  // namespace kassay::emulator
