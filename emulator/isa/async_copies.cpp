// cp.async. A copy reads its source at once, and lands as late as it may: at the wait. Until then
// its destination counts as unwritten.
#include <fmt/core.h>

#include <cstring>

#include "isa/bulk_copies.hpp"
#include "isa/mbarriers.hpp"
#include "machine/limits.hpp"

namespace kassay::emulator {
namespace {

// Calls visit(lane, size) with the size as a constant, which spares a call of memcpy for each lane.
template <class Visit>
void for_each_lane(const Access& access, Visit visit) {
  const auto with = [&](auto size) {
    for (const unsigned lane : Lanes{access.lanes}) visit(lane, size);
  };
  switch (access.size) {
    case 4: return with(std::integral_constant<u32, 4>());
    case 16: return with(std::integral_constant<u32, 16>());
    default: return with(access.size);
  }
}

// Reads `size` bytes for each of `lanes` into the copy, at byte `start` of their data.
void read_source(Site site, const Addresses& addresses, Mask lanes, u32 start, u32 size,
                 PendingCopy& copy) {
  Monitor& monitor = site.warp.launch->monitor;
  Access access = access_of(Access::Kind::load, size | (site.instruction.mode & ~kSizeBits));
  monitor.for_each_region(site, Space::global, addresses, lanes, access, [&] {
    monitor.accessed(site, access);
    for_each_lane(access, [&](unsigned lane, auto bytes) {
      std::memcpy(&copy.data[lane][start], access.data(lane), bytes);
    });
    for (const unsigned lane : Lanes{lanes_not_written(access)}) {
      copy.spoiled |= lane_bit(lane);
      copy.unwritten.resize(std::size_t{4} * kLanes);
      for (u32 done = 0; done < size; done += 4) {
        const Word part = monitor.unwritten.inspect(site, access, lane, done, std::min(size, 4U));
        Word& word = copy.unwritten[4 * lane + (start + done) / 4];
        word.unwritten |= part.unwritten << 8 * (start % 4);
        word.source = std::max(word.source, part.source);
      }
    }
  });
}

// Inputs 0 and 1 hold the source, and 2 how many of its bytes to read. The rest are zeros.
void read_sources(Site site, PendingCopy& copy) {
  const Row& counts = site.warp[site.instruction.in[2]];
  Addresses addresses = addresses_of(site.instruction, site.warp);
  const auto lanes_with = [&](u32 least) {
    Row enough;
    for (unsigned lane = 0; lane < kLanes; ++lane) enough[lane] = counts[lane] >= least ? ~0U : 0;
    return true_lanes(enough) & copy.lanes;
  };
  const Mask whole = lanes_with(copy.size);
  for (const unsigned lane : Lanes{lanes_with(1) & ~whole}) {
    if (addresses.low[lane] % copy.size != 0) {
      site.warp.launch->monitor.findings.stop(
          Fault::misaligned,
          fmt::format("the source of a {}-byte cp.async is misaligned", copy.size), site, lane);
    }
    for (u32 byte = 0; byte < counts[lane]; ++byte, ++addresses.low[lane]) {
      read_source(site, addresses, lane_bit(lane), byte, 1, copy);
    }
  }
  read_source(site, addresses, whole, 0, copy.size, copy);
}

// Input 3 holds the destination.
void issue(const Instruction& instruction, Warp& warp, Mask lanes) {
  const Site site{instruction, warp};
  Monitor& monitor = warp.launch->monitor;
  require_written(site, lanes, "a cp.async");
  if (warp.copies.size() >= kMaxPendingCopies) {
    monitor.findings.stop(Fault::unsupported,
                          fmt::format("a warp with over {} copies in flight", kMaxPendingCopies),
                          site, first_lane(lanes));
  }
  Access access = access_of(Access::Kind::store, instruction.mode & kSizeBits);
  PendingCopy& copy = warp.copies.emplace_back();
  copy.lanes = lanes;
  copy.size = access.size;
  copy.groups = warp.copy_groups;
  copy.destinations = warp[instruction.in[3]];
  read_sources(site, copy);
  monitor.for_each_region(site, Space::shared, {copy.destinations}, lanes, access, [&] {
    monitor.unwritten.stored(site, access, {});
    // Threads may fetch the same data to the same place. The bytes go in now, so that this shows.
    access.changed = 0;
    u8* const states = access.region->states();
    for_each_lane(access, [&](unsigned lane, auto bytes) {
      u8* const target = access.data(lane);
      access.changed |= Mask{std::memcmp(target, copy.data[lane].data(), bytes) != 0} << lane;
      std::memcpy(target, copy.data[lane].data(), bytes);
      std::memset(states + access.offset(lane), kUnwritten, bytes);
    });
    monitor.accessed(site, access);
  });
}

void commit(const Instruction&, Warp& warp, Mask lanes) {
  for (const unsigned lane : Lanes{lanes}) ++warp.copy_groups[lane];
}

// With a `number`, only those who see that access end may use the data.
void land(Site site, const PendingCopy& copy, Mask lanes, u32 number = 0) {
  Monitor& monitor = site.warp.launch->monitor;
  Access access = access_of(Access::Kind::landing, copy.size | kBypassesL1 << kSemanticsShift);
  monitor.for_each_region(site, Space::shared, {copy.destinations}, lanes, access, [&] {
    for_each_lane(access, [&](unsigned lane, auto bytes) {
      std::memcpy(access.data(lane), copy.data[lane].data(), bytes);
    });
    monitor.stored(site, access, {});
    if (number != 0) monitor.asynchronous.landed(site, number, access);
    for (const unsigned lane : Lanes{lanes & copy.spoiled}) {
      for (u32 start = 0; start < copy.size; start += 4) {
        monitor.unwritten.mark(site, access, lane, start, 4, copy.unwritten[4 * lane + start / 4]);
      }
    }
  });
}

// `mode` is the number of newest groups that may stay in flight.
void wait(const Instruction& instruction, Warp& warp, Mask lanes) {
  for (PendingCopy& copy : warp.copies) {
    Row old;
    for (unsigned lane = 0; lane < kLanes; ++lane)
      old[lane] = warp.copy_groups[lane] - copy.groups[lane] > instruction.mode ? ~0U : 0;
    const Mask due = true_lanes(old) & lanes & copy.lanes;
    land({instruction, warp}, copy, due);
    copy.lanes &= ~due;
  }
  std::erase_if(warp.copies, [](const PendingCopy& copy) { return copy.lanes == 0; });
  if (warp.copy_waits.counter != 0)
    warp.launch->monitor.asynchronous.saw({warp.copy_waits.counter, ++warp.copy_waits.count}, warp,
                                          lanes);
}

// The copies are over at the end of the mbarrier's phase, or at the next wait for a group.
void arrive_when_landed(const Instruction& instruction, Warp& warp, Mask lanes) {
  const Site site{instruction, warp};
  AsyncRaces& races = warp.launch->monitor.asynchronous;
  for_each_mbarrier(site, lanes, [&](Mask same, const NamedMbarrier& barrier) {
    const u32 number =
        races.issue(site, first_lane(same),
                    {AsyncAccess::Agent::thread,
                     {races.made(barrier.state.counter), barrier.state.phases + 1},
                     {races.made(warp.copy_waits.counter), warp.copy_waits.count + 1}});
    for (PendingCopy& copy : warp.copies) {
      land(site, copy, copy.lanes & same, number);
      copy.lanes &= ~same;
    }
    arrive_for_copies(site, same, barrier, instruction.mode != 0);
  });
  std::erase_if(warp.copies, [](const PendingCopy& copy) { return copy.lanes == 0; });
}

u32 size_unless(u32 size, u32 ignored) { return size & ~ignored; }

void decode_copy(Form& form) {
  if (!form.take_one({"shared", "shared::cta"}) || !form.take("global")) form.unsupported();
  const Semantics semantics = form.take("cg") ? kBypassesL1 : 0;
  const bool has_policy = take_cache_hints(form);
  if (form.modifiers_left() != 0) form.unsupported();
  const Location destination = form.address(0, Space::shared);
  const Location source = form.address(1, Space::global);
  const u32 size = form.literal(2);
  if (size != 4 && size != 8 && size != 16) form.malformed("copies 4, 8 or 16 bytes");
  Value count = form.constant(size);
  if (form.operand_count() > (has_policy ? 4 : 3)) {
    const std::optional<Register> found = form.symbols.find_register(form.operand(3));
    count = found && found->type == Type::pred
                ? form.apply(kStep<size_unless>, {count, form.read(3, Type::pred)})
                : form.read(3, Type::u32);
  }
  if (has_policy) form.read(form.operand_count() - 1, Type::b64);
  const Value target =
      form.apply(kStep<sum>, {destination.base.low_half(), form.constant(destination.offset)});
  Instruction& instruction = emit_access(form, issue, source, size | semantics << kSemanticsShift);
  add_input(instruction, count);
  add_input(instruction, target);
}

void decode_cp(Form& form) {
  form.require_one({"async"});
  if (form.take("bulk")) return decode_bulk(form);
  if (form.take("mbarrier")) {
    form.require_one({"arrive"});
    const bool counts = form.take("noinc");
    emit_access(form, arrive_when_landed, take_mbarrier(form, 0), counts ? 1 : 0);
    return;
  }
  const std::optional<unsigned> kind = form.take_one({"commit_group", "wait_all", "wait_group"});
  if (!kind) return decode_copy(form);
  if (*kind != 2) form.emit(commit, Flow::control, {}, {});
  if (*kind == 0) return;
  const u32 pending = *kind == 2 ? form.literal(0) : 0;
  form.emit(wait, Flow::control, {}, {}).mode = pending;
}

}  // namespace

Opcodes async_copy_opcodes() { return {{"cp", decode_cp}}; }

}  // namespace kassay::emulator
