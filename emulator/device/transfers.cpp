#include "device/transfers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace kassay::emulator {
namespace {

using Effect = StreamRaceChecker::Effect;

// The bytes behind an address. Pageable host memory has no region.
struct Bytes {
  Region* region;
  u64 offset;
  u8* data;
};

void refuse_copy(Device& device, const Region& region, u64 offset, u64 size, Fault fault,
                 const char* why) {
  if (region.is_operand || device.listener != nullptr) {
    device.monitor.findings.add(
        {fault, fmt::format("a copy or fill of {} bytes at byte {} of {} {}", size,
                            static_cast<s64>(offset - region.origin), region.name, why)});
  }
  require(fault == Fault::write_to_input);
}

Bytes resolve(Device& device, u64 address, u64 size, bool writes) {
  Region* const region = device.memory.find(address);
  if (region == nullptr && !is_device_address(address))
    return {nullptr, 0, static_cast<u8*>(pointer_to(address))};
  require(region != nullptr);
  const u64 offset = address - region->address;
  const bool outside =
      offset < region->begin || offset > region->end || size > region->end - offset;
  if (outside || (writes && region->is_operand && !region->all_written && !region->sparse &&
                  std::memchr(region->states() + offset, kPadding, size) != nullptr)) {
    refuse_copy(device, *region, offset, size, Fault::out_of_bounds, "is out of bounds");
  }
  if (writes && region->is_operand && !region->writable) {
    refuse_copy(device, *region, offset, size, Fault::write_to_input, "writes to an input");
  }
  return {region, offset, region->data.get() + offset};
}

bool is_written(const Bytes& bytes, u64 size) {
  if (bytes.region->all_written) return true;
  const u8* const states = bytes.region->states() + bytes.offset;
  return std::all_of(states, states + size, [](u8 state) { return state == kWritten; });
}

// `is_there` says whether the target holds those bytes already.
template <class IsThere>
void note_store(Monitor& monitor, const Bytes& target, u64 size, IsThere is_there) {
  if (target.region == nullptr || !monitor.is_watching()) return;
  monitor.transferred(*target.region, {target.offset, target.offset + size},
                      is_written(target, size) && is_there() ? Effect::rewrites : Effect::changes);
}

SparsePages* pages_of(const Bytes& bytes) {
  return bytes.region != nullptr ? bytes.region->sparse.get() : nullptr;
}

void hold(const Bytes& bytes, u64 size, bool stores) {
  if (SparsePages* const pages = pages_of(bytes))
    pages->hold({bytes.offset, bytes.offset + size}, stores);
}

void copy_row(Device& device, u64 to, u64 from, u64 size) {
  Monitor& monitor = device.monitor;
  const Bytes source = resolve(device, from, size, false);
  const Bytes target = resolve(device, to, size, true);
  if (source.region != nullptr && to != from &&
      Interval{to, to + size}.overlaps({from, from + size})) {
    monitor.findings.add(
        {Fault::race, fmt::format("a copy of {} bytes within {} overlaps itself, which CUDA leaves "
                                  "undefined: copy through another buffer",
                                  size, source.region->name)});
  }
  for (SparsePages* const pages : {pages_of(source), pages_of(target)}) {
    if (pages != nullptr) pages->make_room();
  }
  hold(source, size, false);
  hold(target, size, true);
  if (monitor.sample.has_left_out() && source.region != nullptr && !is_device_address(to) &&
      !is_written(source, size))
    device.note_unsupported(kHostNeedsAllBlocks);
  if (source.region != nullptr)
    monitor.transferred(*source.region, {source.offset, source.offset + size}, Effect::reads);
  note_store(monitor, target, size,
             [&] { return std::memcmp(target.data, source.data, size) == 0; });
  std::memmove(target.data, source.data, size);
  if (source.region != nullptr && target.region != nullptr) {
    monitor.unwritten.copied(*target.region, target.offset, *source.region, source.offset, size);
  } else if (source.region != nullptr) {
    monitor.unwritten.copied_to_host(*source.region, source.offset, size);
  } else if (target.region != nullptr) {
    target.region->set_states(target.offset, size, kWritten);
  }
  if (source.region == nullptr || device.listener == nullptr) return;
  device.listener->copied(*source.region, {source.offset, source.offset + size}, target.region,
                          target.data);
}

void fill_row(Device& device, u64 to, u8 value, u64 size) {
  const Bytes target = resolve(device, to, size, true);
  if (SparsePages* const pages = pages_of(target))
    return pages->fill({target.offset, target.offset + size}, value);
  note_store(device.monitor, target, size, [&] {
    return std::all_of(target.data, target.data + size, [=](u8 byte) { return byte == value; });
  });
  std::memset(target.data, value, size);
  target.region->set_states(target.offset, size, kWritten);
}

// Calls move(row, offset, size) for each row. Of a transfer too large for sparse memory it picks
// pieces from the first to the last, and the rest of the target becomes unknown.
template <class Move>
void for_each_piece(Device& device, Span to, Area area, bool is_copy, Move move) {
  constexpr u64 kMostBytes = 16 << 20;
  constexpr u64 kMostRows = 1 << 12;
  constexpr u64 kPieces = 64;
  const Region* const region = device.memory.find(to.address);
  if (region == nullptr || !region->sparse ||
      (area.height <= kMostRows && (!is_copy || area.width * area.height <= kMostBytes))) {
    for (u64 row = 0; row < area.height; ++row) move(row, 0, area.width);
    return;
  }
  const u64 extent = (area.height - 1) * to.pitch + area.width;
  const u64 start = resolve(device, to.address, extent, true).offset;
  region->sparse->fill({start, start + extent}, std::nullopt);
  device.monitor.sample.note_left_out();
  const u64 size = std::min(area.width, SparsePages::kPageBytes);
  for (u64 piece = 0; piece <= kPieces; ++piece)
    move((area.height - 1) * piece / kPieces, (area.width - size) * piece / kPieces, size);
}

bool is_operand(Device& device, u64 address) {
  const Region* const region = device.memory.find(address);
  return region != nullptr && region->is_operand;
}

void issue(Device& device, std::optional<StreamHandle> stream, bool touches_operand,
           bool host_waits, Work work) {
  device.require_healthy();
  device.add_to_digest(0);
  if (touches_operand && device.is_dry_run()) return;
  if (!stream) device.streams.forbid_capture();
  work.is_housekeeping = !stream;
  const StreamHandle where = stream.value_or(nullptr);
  device.streams.issue(where, std::move(work));
  if (host_waits && !device.streams[where].capture) device.streams.synchronise(where);
}

}  // namespace

// The runtime's manual says which calls wait. A copy within the device never does, and one to
// pageable memory always does. cudaMemcpy from pageable memory counts as waiting, although the GPU
// may still be moving the last of it.
void issue_copy(Device& device, Span to, Span from, Area area, std::optional<StreamHandle> stream) {
  const bool within_device = is_device_address(to.address) && is_device_address(from.address);
  const bool host_waits = device.memory.find(to.address) == nullptr || (!stream && !within_device);
  const auto copy = [=, &device] {
    for_each_piece(device, to, area, true, [&](u64 row, u64 offset, u64 size) {
      copy_row(device, to.address + row * to.pitch + offset,
               from.address + row * from.pitch + offset, size);
    });
  };
  issue(device, stream, is_operand(device, to.address) || is_operand(device, from.address),
        host_waits, {"a copy", copy});
}

// cudaMemset waits only if it fills the host's memory.
void issue_fill(Device& device, Span to, int value, Area area, std::optional<StreamHandle> stream) {
  require(device.memory.find(to.address) != nullptr && area.width <= to.pitch);
  const auto fill = [=, &device] {
    for_each_piece(device, to, area, false, [&](u64 row, u64 offset, u64 size) {
      fill_row(device, to.address + row * to.pitch + offset, value, size);
    });
  };
  issue(device, stream, is_operand(device, to.address), !stream && !is_device_address(to.address),
        {"a fill", fill});
}

}  // namespace kassay::emulator
