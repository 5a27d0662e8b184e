#include <algorithm>
#include <limits>

#include "isa/passes.hpp"

namespace kassay::emulator {
namespace {

struct Lifetime {
  static constexpr u32 kUnseen = std::numeric_limits<u32>::max();
  u32 first = kUnseen;
  u32 last = 0;
  bool pinned =
      false;  // it outlives its basic block or a wgmma, or may be read before it is written
};

template <class Visit>
void for_each_row_outside_code(Program& program, Visit visit) {
  for (auto& constant : program.constants) visit(constant.first);
  for (auto& address : program.shared_addresses) visit(address.first);
  for (SpecialRow& special : program.specials) visit(special.row);
  for_each_slot_row(program, visit);
}

std::vector<Lifetime> find_lifetimes(Program& program) {
  const std::vector<u32> blocks = number_basic_blocks(program);
  std::vector<Lifetime> lifetimes(program.row_count);
  for (RowIndex row = 0; row < kFirstFreeRow; ++row) lifetimes[row].pinned = true;
  for_each_row_outside_code(program, [&](RowIndex row) { lifetimes[row].pinned = true; });
  for (u32 pc = 0; pc < program.code.size(); ++pc) {
    const auto touch = [&](RowIndex row, bool overwrites) {
      Lifetime& lifetime = lifetimes[row];
      if (lifetime.first == Lifetime::kUnseen) {
        lifetime.first = pc;
        lifetime.pinned = lifetime.pinned || !overwrites;
      }
      lifetime.last = pc;
      lifetime.pinned = lifetime.pinned || blocks[pc] != blocks[lifetime.first];
    };
    const Instruction& instruction = program.code[pc];
    touch(instruction.guard, false);
    for (const RowIndex row : instruction.inputs()) touch(row, false);
    for (const RowIndex row : instruction.outputs()) touch(row, instruction.guard == kZeroRow);
    for (const RowIndex row : instruction.inputs())
      lifetimes[row].pinned = lifetimes[row].pinned || instruction.holds_rows;
  }
  return lifetimes;
}

// Every row that a function writes, but for the reserved ones.
void list_callee_rows(Program& program) {
  for (std::size_t index = 1; index < program.functions.size(); ++index) {
    Callee& callee = program.functions[index];
    std::vector<RowIndex>& rows = callee.rows;
    const auto add = [&](std::span<const RowIndex> more) {
      rows.insert(rows.end(), more.begin(), more.end());
    };
    for (u32 pc = callee.entry; pc < callee.end; ++pc) add(program.code[pc].outputs());
    for (const Slot& slot : callee.parameters) add(slot.rows);
    for (const CallSite& call : program.calls) {
      if (call.caller != index) continue;
      for (const Slot& slot : call.results) add(slot.rows);
    }
    std::ranges::sort(rows);
    rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
    std::erase_if(rows, [](RowIndex row) { return row < kFirstFreeRow; });
  }
}

}  // namespace

std::vector<u32> number_basic_blocks(const Program& program) {
  std::vector<u32> blocks(program.code.size() + 1);
  for (u32 pc = 0; pc < program.code.size(); ++pc) {
    const Instruction& instruction = program.code[pc];
    if (instruction.role == Role::branch) blocks[instruction.offset] = 1;
    if (instruction.role == Role::branch || instruction.role == Role::transfer) blocks[pc + 1] = 1;
  }
  for (const std::vector<u32>& table : program.jump_tables) {
    for (const u32 target : table) blocks[target] = 1;
  }
  for (std::size_t pc = 1; pc < blocks.size(); ++pc) blocks[pc] += blocks[pc - 1];
  return blocks;
}

void share_rows(Program& program) {
  const std::vector<Lifetime> lifetimes = find_lifetimes(program);
  std::vector<RowIndex> renamed(program.row_count);
  unsigned count = 0;
  for (std::size_t row = 0; row < lifetimes.size(); ++row) {
    if (lifetimes[row].pinned) renamed[row] = count++;
  }
  std::vector<RowIndex> vacant;
  std::vector<bool> placed(program.row_count);
  for (u32 pc = 0; pc < program.code.size(); ++pc) {
    Instruction& instruction = program.code[pc];
    for (const RowIndex row : instruction.outputs()) {
      if (lifetimes[row].pinned || placed[row]) continue;
      if (vacant.empty()) vacant.push_back(count++);
      renamed[row] = vacant.back();
      placed[row] = true;
      vacant.pop_back();
    }
    const auto rename = [&](RowIndex& row) {
      if (placed[row] && lifetimes[row].last == pc) {
        vacant.push_back(renamed[row]);
        placed[row] = false;
      }
      row = renamed[row];
    };
    rename(instruction.guard);
    std::ranges::for_each(instruction.in, rename);
    std::ranges::for_each(instruction.out, rename);
  }
  for_each_row_outside_code(program, [&](RowIndex& row) { row = renamed[row]; });
  program.row_count = count;
  list_callee_rows(program);
}

}  // namespace kassay::emulator
