// Branches, barriers and traps.
#include <fmt/core.h>

#include "check/barriers.hpp"
#include "check/monitor.hpp"
#include "isa/clusters.hpp"
#include "isa/collectives.hpp"
#include "machine/limits.hpp"

namespace kassay::emulator {
namespace {

[[noreturn]] void stop(const Instruction& instruction, Warp& warp, unsigned lane,
                       const std::string& what) {
  warp.launch->monitor.findings.stop(Fault::trap, what, {instruction, warp}, lane);
}

void branch(const Instruction& instruction, Warp& warp, Mask lanes) {
  warp.jump(lanes, instruction.offset);
}

void branch_through_table(const Instruction& instruction, Warp& warp, Mask lanes) {
  const std::vector<u32>& table = warp.launch->program.jump_tables[instruction.offset];
  for (const unsigned lane : Lanes{lanes}) {
    const u32 index = warp[instruction.in[0]][lane];
    if (index >= table.size()) stop(instruction, warp, lane, "brx.idx is past the end of its list");
    warp.fork({table[index], lane_bit(lane), warp.running.depth});
  }
}

void trap(const Instruction& instruction, Warp& warp, Mask lanes) {
  stop(instruction, warp, first_lane(lanes), "the kernel ran a trap");
}

void sleep(const Instruction&, Warp& warp, Mask) { warp.pause(); }

void synchronise_members(const Instruction& instruction, Warp& warp, Mask lanes) {
  const Row& members = warp[instruction.in[0]];
  for (Mask rest = lanes; rest != 0;) {
    const Mask group = members[first_lane(rest)] | lane_bit(first_lane(rest));
    warp.launch->monitor.order.synchronise_lanes(warp, group & warp.live);
    rest &= ~group;
  }
}

constexpr u32 kPasses = 2;  // bar.arrive

// Inputs: the barrier's number, its count of threads or 0, and the predicate of a bar.red.
void arrive(const Instruction& instruction, Warp& warp, Mask lanes) {
  const u32 index = warp[instruction.in[0]][first_lane(lanes)];
  const u32 expected = warp[instruction.in[1]][first_lane(lanes)];
  if (index >= warp.block->barriers.size() || expected % kLanes != 0) {
    stop(instruction, warp, first_lane(lanes),
         fmt::format("there is no barrier {} for {} threads: the number must be below 16, and the "
                     "count a multiple of 32",
                     index, expected));
  }
  Barrier& barrier = warp.block->barriers[index];
  barrier.expected = expected;
  barrier.warps |= lane_bit(warp.index);
  barrier.voters += std::popcount(lanes);
  barrier.votes += std::popcount(true_lanes(warp[instruction.in[2]]) & lanes);
  warp.block->counted_barriers = warp.block->counted_barriers || expected != 0;
  if ((instruction.mode & kPasses) != 0) {
    barrier.passed |= lane_bit(warp.index);
    barrier.passes += lanes == warp.live ? kLanes : std::popcount(lanes);
    warp.launch->monitor.order.arrive(warp, index);
    warp.fork({warp.running.pc, lanes, warp.running.depth, Path::State::yielded});
  } else {
    warp.fork(
        {warp.running.pc, lanes, warp.running.depth, Path::State::barrier, static_cast<u8>(index)});
  }
}

u32 count_votes(const Barrier& barrier) { return barrier.votes; }
u32 all_voted(const Barrier& barrier) { return barrier.votes == barrier.voters ? ~0U : 0; }
u32 any_voted(const Barrier& barrier) { return barrier.votes != 0 ? ~0U : 0; }

template <u32 (*Tally)(const Barrier&)>
void leave_with(const Instruction& instruction, Warp& warp, Mask lanes) {
  const u32 index = warp[instruction.in[0]][first_lane(lanes)] % warp.block->barriers.size();
  assign(warp[instruction.out[0]], Tally(warp.block->barriers[index]), lanes);
}

void decode_barrier(Form& form) {
  if (form.take("cluster")) return decode_cluster_barrier(form);
  form.take("cta");
  if (form.opcode() == "bar" && form.take("warp")) {
    form.require_one({"sync"});
    return emit_syncwarp(form, form.read(0, Type::b32));
  }
  enum Kind : unsigned { kSync, kArrive, kReduce };
  const unsigned kind = form.require_one({"sync", "arrive", "red"});
  const bool aligned = form.take("aligned") || form.opcode() == "bar";
  const std::size_t first = kind == kReduce ? 1 : 0;
  const bool counted = kind == kArrive || form.operand_count() > (kind == kReduce ? 3 : 1);
  const Value index = form.read(first, Type::u32);
  const Value count = counted ? form.read(first + 1, Type::u32) : Value{};
  const Value vote = kind == kReduce ? form.read(counted ? 3 : 2, Type::pred) : Value{};
  Instruction& instruction = form.emit(arrive, Flow::control, {}, {index, count, vote});
  instruction.mode = (aligned ? kAlignedBarrier : 0) | (kind == kArrive ? kPasses : 0);
  if (kind == kSync && !counted) instruction.role = Role::barrier;
  if (kind != kReduce) return;
  constexpr std::array kTallies{leave_with<count_votes>, leave_with<all_voted>,
                                leave_with<any_voted>};
  const unsigned tally = form.require_one({"popc", "and", "or"});
  instruction.inner = kTallies[tally];
  add_output(instruction,
             form.target(form.operand(0), form.take_type({tally == 0 ? Type::u32 : Type::pred})));
}

void decode_bra(Form& form) {
  form.take("uni");
  const u32 label = form.context.label(form.operand(0).name);
  Instruction& instruction = form.emit(branch, Flow::control, {}, {});
  instruction.role = Role::branch;
  instruction.offset = label;
}

void decode_brx(Form& form) {
  form.require_one({"idx"});
  form.take("uni");
  Instruction& instruction =
      form.emit(branch_through_table, Flow::control, {}, {form.read(0, Type::u32)});
  instruction.role = Role::transfer;
  instruction.offset = std::ssize(form.program.jump_tables);
  form.program.jump_tables.push_back(form.context.label_list(form.operand(1).name));
}

void decode_trap(Form& form) { form.emit(trap, Flow::control, {}, {}); }

void decode_nanosleep(Form& form) {
  form.read(0, form.take_type({Type::u32}));
  form.emit(sleep, Flow::control, {}, {});
}

}  // namespace

void emit_syncwarp(Form& form, Value members) {
  emit_collective(form, synchronise_members, members);
}

Opcodes control_opcodes() {
  return {{"bra", decode_bra},
          {"brx", decode_brx},
          {"bar", decode_barrier},
          {"barrier", decode_barrier},
          {"trap", decode_trap},
          {"brkpt", decode_trap},
          {"nanosleep", decode_nanosleep}};
}

}  // namespace kassay::emulator
