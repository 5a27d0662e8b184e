// cp.async. A copy reads its source at once, and lands as late as it may: at the wait. Until then
// its destination counts as unwritten.
#include <fmt/core.h>

#include <cstring>

#include "isa/memory.hpp"
#include "machine/limits.hpp"

namespace kassay::emulator {
namespace {

// Inputs 0 and 1 hold the source, 2 how many of its bytes to read, and 3 the destination.
void read_sources(const Instruction& instruction, Warp& warp, Mask lanes) {
  const Site site{instruction, warp};
  Monitor& monitor = warp.launch->monitor;
  const u32 size = instruction.mode & kSizeBits;
  const Row& counts = warp[instruction.in[2]];
  PerLane<u64> addresses = addresses_of(instruction, warp);
  const auto read = [&](Mask readers, u32 start, u32 count) {
    Access access = access_of(Access::Kind::load, count);
    monitor.for_each_region(site, Space::global, addresses, readers, access, [&] {
      for (const unsigned lane : Lanes{access.lanes}) {
        for (u32 done = 0; done < count; done += 4) {
          const u32 piece = std::min(count, 4U);
          Word part = monitor.unwritten.inspect(site, access, lane, done, piece);
          std::memcpy(&part.value, access.data(lane) + done, piece);
          Word& word = warp.copies[lane].back().words[(start + done) / 4];
          word = {word.value | part.value << 8 * (start % 4),
                  word.unwritten | part.unwritten << 8 * (start % 4),
                  std::max(word.source, part.source)};
        }
      }
      monitor.accessed(site, access);
    });
  };
  Mask whole = 0;
  for (const unsigned lane : Lanes{lanes}) {
    whole |= Mask{counts[lane] >= size} << lane;
    if (counts[lane] >= size || counts[lane] == 0) continue;
    if (addresses[lane] % size != 0) {
      monitor.findings.stop(Fault::misaligned,
                            fmt::format("the source of a {}-byte cp.async is misaligned", size),
                            site, lane);
    }
    for (u32 byte = 0; byte < counts[lane]; ++byte, ++addresses[lane])
      read(lane_bit(lane), byte, 1);
  }
  read(whole, 0, size);
}

void issue(const Instruction& instruction, Warp& warp, Mask lanes) {
  const Site site{instruction, warp};
  Monitor& monitor = warp.launch->monitor;
  for (const RowIndex row : instruction.inputs().subspan(2)) {
    monitor.unwritten.steers(site, warp.shadow.lanes(row) & lanes, warp.shadow.source(row),
                             "a cp.async");
  }
  Access access = access_of(Access::Kind::store, instruction.mode);
  PerLane<u64> destinations;
  std::ranges::copy(warp[instruction.in[3]], destinations.begin());
  warp.has_lane_state = true;
  for (const unsigned lane : Lanes{lanes}) {
    if (warp.copies[lane].size() >= kMaxPendingCopies) {
      monitor.findings.stop(
          Fault::unsupported,
          fmt::format("a thread with over {} copies in flight", kMaxPendingCopies), site, lane);
    }
    warp.copies[lane].push_back(
        {static_cast<u32>(destinations[lane]), access.size, warp.copy_group[lane]});
  }
  read_sources(instruction, warp, lanes);
  monitor.for_each_region(site, Space::shared, destinations, lanes, access, [&] {
    monitor.unwritten.stored(site, access, {});
    access.changed = 0;
    for (const unsigned lane : Lanes{lanes}) {
      // Threads may fetch the same data to the same place. The bytes go in now so that this shows.
      const PendingCopy& copy = warp.copies[lane].back();
      for (u32 start = 0; start < access.size; start += 4) {
        u8* const target = access.data(lane) + start;
        access.changed |= Mask{std::memcmp(target, &copy.words[start / 4].value, 4) != 0} << lane;
        std::memcpy(target, &copy.words[start / 4].value, 4);
      }
      access.region->set_states(access.offsets[lane], access.size, kUnwritten);
    }
    monitor.accessed(site, access);
  });
}

void commit(const Instruction&, Warp& warp, Mask lanes) {
  for (const unsigned lane : Lanes{lanes}) ++warp.copy_group[lane];
}

// `mode` is the number of newest groups that may stay in flight.
void wait(const Instruction& instruction, Warp& warp, Mask lanes) {
  const Site site{instruction, warp};
  Monitor& monitor = warp.launch->monitor;
  Access access = access_of(Access::Kind::store, 0);
  access.region = &warp.block->shared;
  for (const unsigned lane : Lanes{lanes}) {
    std::erase_if(warp.copies[lane], [&](const PendingCopy& copy) {
      if (warp.copy_group[lane] - copy.group <= instruction.mode) return false;
      access.size = copy.size;
      access.lanes = lane_bit(lane);
      access.offsets[lane] = copy.destination;
      access.changed = 0;
      monitor.stored(site, access, {});
      for (u32 start = 0; start < copy.size; start += 4) {
        std::memcpy(access.data(lane) + start, &copy.words[start / 4].value, 4);
        monitor.unwritten.mark(site, access, lane, start, 4, copy.words[start / 4]);
      }
      return true;
    });
  }
}

u32 sum(u32 a, u32 b) { return a + b; }
u32 size_unless(u32 size, u32 ignored) { return size & ~ignored; }

u32 constant_operand(Form& form, std::size_t index) {
  if (form.operand(index).kind != ptx::Operand::Kind::literal) form.malformed("needs a constant");
  return form.operand(index).literal.bits;
}

void decode_copy(Form& form) {
  if (!form.take_one({"shared", "shared::cta"}) || !form.take("global")) form.unsupported();
  const bool has_policy = take_cache_hints(form);
  if (form.modifiers_left() != 0) form.unsupported();
  const Location destination = form.address(0, Space::shared);
  const Location source = form.address(1, Space::global);
  const u32 size = constant_operand(form, 2);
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
  Instruction& instruction = emit_access(form, issue, source, size);
  add_input(instruction, count);
  add_input(instruction, target);
}

void decode_cp(Form& form) {
  form.require_one({"async"});
  const std::optional<unsigned> kind = form.take_one({"commit_group", "wait_all", "wait_group"});
  if (!kind) return decode_copy(form);
  if (*kind != 2) form.emit(commit, Flow::control, {}, {});
  if (*kind == 0) return;
  const u32 pending = *kind == 2 ? constant_operand(form, 0) : 0;
  form.emit(wait, Flow::control, {}, {}).mode = pending;
}

}  // namespace

Opcodes async_copy_opcodes() { return {{"cp", decode_cp}}; }

}  // namespace kassay::emulator
