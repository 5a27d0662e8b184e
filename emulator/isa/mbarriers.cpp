// mbarrier. The block keeps each one's state, and its eight bytes of memory hold only a mark that
// shows whether something has overwritten it.
//
// Bytes land as late as they may: a phase that waits for copies ends only once a thread has asked
// about it in vain. By then all copies that the phase could have had are on their way.
#include "isa/mbarriers.hpp"

#include <fmt/core.h>

#include <cstring>

namespace kassay::emulator {
namespace {

constexpr u64 kMbarrierMark = 0x7265'6972'7261'626d;
constexpr u32 kLargestCount = (1 << 20) - 1;

// In `mode`, beside the semantics.
constexpr u32 kDrops = 1;
constexpr u32 kCompletes = 1;

[[noreturn]] void stop_at_mbarrier(Fault fault, Site site, unsigned lane, const Block& owner,
                                   u32 offset, const std::string& what) {
  const Launch& launch = *site.warp.launch;
  launch.monitor.findings.stop(
      fault,
      fmt::format("the mbarrier at {} {}", describe_place(launch.program, owner.shared, offset),
                  what),
      site, lane);
}

bool has_all_it_needs(const Mbarrier& state) {
  return state.pending == 0 && state.bytes_in_flight == state.expected_bytes;
}

bool follows(Site site, unsigned lane, const LateExpectation& expectation) {
  return site.warp.launch->monitor.order.lanes_after(expectation.event, site.warp, lane_bit(lane),
                                                     Strength::steps) != 0;
}

void add_surplus(Site site, unsigned lane, Mbarrier& state, s64 bytes) {
  for (LateExpectation& each : state.late_expectations) {
    if (follows(site, lane, each)) each.surplus += bytes;
  }
}

void end_phase(Site site, unsigned lane, const NamedMbarrier& barrier) {
  Launch& launch = *site.warp.launch;
  Mbarrier& state = barrier.state;
  for (const auto& [event, at, surplus] : std::exchange(state.late_expectations, {})) {
    if (surplus > 0) continue;
    stop_at_mbarrier(
        Fault::race, site, lane, barrier.owner, barrier.offset,
        fmt::format("may end its phase {} before the expect_tx by {} at {}, and so with a wrong "
                    "byte count: expect bytes before an arrival that the phase needs",
                    state.phases,
                    describe_thread(launch, event.stamp.block(), event.first().thread()),
                    describe_line(launch.program, at - launch.program.code.data())));
  }
  ++launch.changes;
  ++state.phases;
  state.pending = state.expected;
  state.expected_bytes = state.bytes_in_flight = 0;
  state.last_copy = nullptr;
  state.was_asked = false;
  state.completed = std::make_shared<Knowledge>(state.arrivals);
}

void settle(Site site, unsigned lane, const NamedMbarrier& barrier) {
  Mbarrier& state = barrier.state;
  ++site.warp.launch->changes;
  if (state.pending != 0) return;
  if (state.last_copy == nullptr) {
    if (state.expected_bytes == 0) end_phase(site, lane, barrier);
  } else if (state.bytes_in_flight > state.expected_bytes) {
    stop_at_mbarrier(
        Fault::race, site, lane, barrier.owner, barrier.offset,
        fmt::format("has a wrong byte count: its phase expects {} bytes, and its copies bring {}, "
                    "so it may end before they have landed",
                    state.expected_bytes, state.bytes_in_flight));
  }
}

// Returns the token: the phase, and the arrivals that it still lacked.
u64 count_arrivals(Site site, unsigned lane, const NamedMbarrier& barrier, u32 count, u32 bytes,
                   bool drops) {
  Mbarrier& state = barrier.state;
  if (state.last_copy != nullptr && has_all_it_needs(state)) end_phase(site, lane, barrier);
  if (count > state.pending) {
    stop_at_mbarrier(
        Fault::race, site, lane, barrier.owner, barrier.offset,
        fmt::format("gets more than the {} arrivals of its phase {}, which expects {} bytes and "
                    "has {} on the way: check its count",
                    state.expected, state.phases, state.expected_bytes, state.bytes_in_flight));
  }
  const u64 token = u64{state.phases} << 32 | state.pending;
  std::erase_if(state.late_expectations,
                [&](const LateExpectation& each) { return follows(site, lane, each); });
  state.expected_bytes += bytes;
  state.pending -= count;
  if (drops) state.expected -= count;
  settle(site, lane, barrier);
  return token;
}

void release_to(Site site, Mask lanes, const NamedMbarrier& barrier, Semantics semantics) {
  Warp& warp = site.warp;
  warp.launch->monitor.order.release(warp, lanes, barrier.state.arrivals, semantics,
                                     &barrier.owner == warp.block ? Scope::block : Scope::cluster);
}

// Input 2 is the count.
void initialise_mbarrier(const Instruction& instruction, Warp& warp, Mask lanes) {
  const Site site{instruction, warp};
  Monitor& monitor = warp.launch->monitor;
  require_written(site, lanes, "an mbarrier");
  Access access = access_of(Access::Kind::store, sizeof kMbarrierMark);
  monitor.for_each_region(
      site, instruction.space, addresses_of(instruction, warp), lanes, access, [&] {
        if (access.region->owner == nullptr)
          monitor.findings.stop(Fault::trap, "an mbarrier must be in shared memory", site,
                                first_lane(access.lanes));
        Block& owner = *access.region->owner;
        for (const unsigned lane : Lanes{access.lanes}) {
          const u32 count = warp[instruction.in[2]][lane];
          if (count - 1 >= kLargestCount) {
            stop_at_mbarrier(Fault::trap, site, lane, owner, access.offset(lane),
                             fmt::format("is given a count of {}, which must be from 1 to {}",
                                         count, kLargestCount));
          }
          access.changed |= Mask{std::memcmp(access.data(lane), &kMbarrierMark, access.size) != 0}
                            << lane;
          std::memcpy(access.data(lane), &kMbarrierMark, access.size);
          owner.asynchrony.mbarriers[access.offset(lane)] = {
              .expected = count,
              .pending = count,
              .initialised = monitor.order.event(warp, lane_bit(lane))};
        }
        monitor.stored(site, access, {});
      });
}

// Input 2 is the count, and 3 the bytes to expect.
void arrive_at_mbarrier(const Instruction& instruction, Warp& warp, Mask lanes) {
  const Site site{instruction, warp};
  require_written(site, lanes, "an mbarrier");
  for_each_mbarrier(site, lanes, [&](Mask same, const NamedMbarrier& barrier) {
    release_to(site, same, barrier, instruction.mode >> kSemanticsShift);
    for (const unsigned lane : Lanes{same}) {
      const u64 token =
          count_arrivals(site, lane, barrier, warp[instruction.in[2]][lane],
                         warp[instruction.in[3]][lane], (instruction.mode & kDrops) != 0);
      warp[instruction.out[0]][lane] = token;
      warp[instruction.out[1]][lane] = token >> 32;
    }
  });
}

// expect_tx and complete_tx. Input 2 is the bytes.
void count_bytes(const Instruction& instruction, Warp& warp, Mask lanes) {
  const Site site{instruction, warp};
  Monitor& monitor = warp.launch->monitor;
  require_written(site, lanes, "an mbarrier");
  for_each_mbarrier(site, lanes, [&](Mask same, const NamedMbarrier& barrier) {
    for (const unsigned lane : Lanes{same}) {
      const s64 given = warp[instruction.in[2]][lane];
      const s64 bytes = (instruction.mode & kCompletes) != 0 ? -given : given;
      if (bytes > 0 && monitor.is_watching())
        barrier.state.late_expectations.push_back(
            {monitor.order.event(warp, lane_bit(lane)), &instruction});
      add_surplus(site, lane, barrier.state, -bytes);
      barrier.state.expected_bytes += bytes;
      settle(site, lane, barrier);
    }
  });
}

// Input 2 is a parity, or the phase of a token.
void test_mbarrier(const Instruction& instruction, Warp& warp, Mask lanes) {
  const Site site{instruction, warp};
  Monitor& monitor = warp.launch->monitor;
  require_written(site, lanes, "an mbarrier");
  Mask passed = 0;
  for_each_mbarrier(site, lanes, [&](Mask same, const NamedMbarrier& barrier) {
    Mbarrier& state = barrier.state;
    if (&barrier.owner != warp.block)
      stop_at_mbarrier(Fault::trap, site, first_lane(same), barrier.owner, barrier.offset,
                       "is another block's, and only that block may wait at it");
    const auto lanes_past = [&] {
      Mask past = 0;
      for (const unsigned lane : Lanes{same})
        past |= ((warp[instruction.in[2]][lane] ^ state.phases) & 1) << lane;
      return past;
    };
    if (lanes_past() != same && state.last_copy != nullptr && has_all_it_needs(state) &&
        std::exchange(state.was_asked, true))
      end_phase(site, first_lane(same), barrier);
    const Mask past = lanes_past();
    if (past != same) {
      warp.note_blocked(
          {&instruction, Blocked::On::mbarrier, barrier.offset, first_lane(same & ~past)});
    } else if (warp.blocked.offset == barrier.offset) {
      warp.blocked = {};
    }
    passed |= past;
    if (past == 0 || !state.completed) return;
    monitor.order.acquire(warp, past, *state.completed);
    monitor.asynchronous.saw({state.counter, state.phases}, warp, past);
  });
  assign(warp[instruction.out[0]], 0, lanes);
  assign(warp[instruction.out[0]], ~0U, passed);
}

void decode_wait_at_mbarrier(Form& form) {
  const bool by_parity = form.take("parity");
  take_ordering(form);
  const Location object = take_mbarrier(form, 1);
  const Value phase = by_parity ? form.read(2, Type::u32) : form.read(2, Type::b64).high_half();
  if (form.operand_count() > 3) form.read(3, Type::u32);  // how long it may wait
  const Value result = form.target(form.operand(0), Type::pred);
  Instruction& instruction = emit_access(form, test_mbarrier, object, 0);
  add_input(instruction, phase);
  add_output(instruction, result);
}

void decode_arrival(Form& form, bool drops) {
  const bool expects = form.take("expect_tx");
  form.take("noComplete");
  const Semantics semantics = take_arrival_ordering(form, kBlockScope);
  const Location object = take_mbarrier(form, 1);
  if (object.space != Space::shared) form.program.has_relaxed_arrivals = true;
  const Value given = form.operand_count() > 2 ? form.read(2, Type::u32) : form.constant(1);
  const Value count = expects ? form.constant(1) : given;
  const Value token = form.target(form.operand(0), Type::b64);
  Instruction& instruction = emit_access(form, arrive_at_mbarrier, object,
                                         semantics << kSemanticsShift | (drops ? kDrops : 0));
  add_input(instruction, count);
  add_input(instruction, expects ? given : Value{});
  add_output(instruction, token);
}

void decode_mbarrier(Form& form) {
  if (form.take_one({"test_wait", "try_wait"})) return decode_wait_at_mbarrier(form);
  if (const auto drops = form.take_one({"arrive", "arrive_drop"}))
    return decode_arrival(form, *drops != 0);
  enum Kind : unsigned { kInit, kExpect, kComplete, kInvalidate, kPendingCount };
  const unsigned kind =
      form.require_one({"init", "expect_tx", "complete_tx", "inval", "pending_count"});
  if (kind == kPendingCount)
    return form.result(Type::b32, form.read(1, form.take_type({Type::b64})).low_half());
  take_ordering(form);
  const Location object = take_mbarrier(form, 0);
  if (kind == kInvalidate) return;
  const Value count = form.read(1, Type::u32);
  add_input(emit_access(form, kind == kInit ? initialise_mbarrier : count_bytes, object,
                        kind == kComplete ? kCompletes : 0),
            count);
}

}  // namespace

NamedMbarrier find_mbarrier(Site site, Mask lanes, Space space, u64 address, bool is_asynchronous) {
  Monitor& monitor = site.warp.launch->monitor;
  const unsigned lane = first_lane(lanes);
  const Access access = locate_one(site, lane, space, address, sizeof kMbarrierMark);
  if (access.region->owner == nullptr)
    monitor.findings.stop(Fault::trap, "an mbarrier must be in shared memory", site, lane);
  Block& owner = *access.region->owner;
  const u32 offset = access.offset(lane);
  monitor.visited(site, lanes, owner, is_asynchronous);
  const auto found = owner.asynchrony.mbarriers.find(offset);
  if (found == owner.asynchrony.mbarriers.end() ||
      (monitor.is_watching() && monitor.order.lanes_after(found->second.initialised, site.warp,
                                                          lanes, Strength::steps) != lanes)) {
    stop_at_mbarrier(
        Fault::race, site, lane, owner, offset,
        "may not be initialised yet: run mbarrier.init, and then a barrier of all that use it");
  }
  if (std::memcmp(access.data(lane), &kMbarrierMark, sizeof kMbarrierMark) != 0)
    stop_at_mbarrier(Fault::race, site, lane, owner, offset,
                     "has been overwritten by a store or a copy");
  return {owner, offset, found->second};
}

Completion send_bytes(Site site, unsigned lane, const NamedMbarrier& barrier, u64 bytes) {
  Mbarrier& state = barrier.state;
  const Completion done{site.warp.launch->monitor.asynchronous.made(state.counter),
                        state.phases + 1};
  state.bytes_in_flight += static_cast<s64>(bytes);
  state.last_copy = &site.instruction;
  add_surplus(site, lane, state, static_cast<s64>(bytes));
  settle(site, lane, barrier);
  return done;
}

// Without .noinc, the instruction adds the arrival that it then makes.
void arrive_for_copies(Site site, Mask lanes, const NamedMbarrier& barrier, bool counts) {
  release_to(site, lanes, barrier, kReleases | kBlockScope);
  for (const unsigned lane : Lanes{counts ? lanes : 0})
    count_arrivals(site, lane, barrier, 1, 0, false);
}

Location take_mbarrier(Form& form, std::size_t operand) {
  const Space space = form.take_space();
  form.take_type({Type::b64});
  if (form.modifiers_left() != 0) form.unsupported();
  form.program.is_asynchronous = true;
  return form.address(operand, space);
}

Opcodes mbarrier_opcodes() { return {{"mbarrier", decode_mbarrier}}; }

}  // namespace kassay::emulator
