#include "device/host_guard.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <utility>

namespace kassay::emulator {
namespace {

HostGuard* active_guard = nullptr;

u64 page_bytes() {
  static const u64 bytes = sysconf(_SC_PAGESIZE);
  return bytes;
}

Interval pages_of(Interval addresses) {
  return {addresses.start / page_bytes() * page_bytes(), round_up(addresses.end, page_bytes())};
}

// Empty if there is none.
Interval whole_pages_in(Interval addresses) {
  const u64 start = std::min(round_up(addresses.start, page_bytes()), addresses.end);
  return {start, std::max(start, addresses.end / page_bytes() * page_bytes())};
}

std::span<const u8> bytes_at(Interval addresses) {
  return {static_cast<const u8*>(pointer_to(addresses.start)), addresses.size()};
}

void allow(Interval addresses, int protection) {
  const Interval pages = pages_of(addresses);
  mprotect(pointer_to(pages.start), pages.size(), protection);
}

}  // namespace

void HostGuard::watch_load(Range range) {
  const Interval all = range.addresses;
  const Interval inner = whole_pages_in(all);
  for (const Interval end : {Interval{all.start, inner.start}, Interval{inner.end, all.end}}) {
    range.addresses = end;
    const std::span bytes = bytes_at(end);
    if (!bytes.empty()) copies_.push_back({range, {bytes.begin(), bytes.end()}});
  }
  range.addresses = inner;
  if (inner.size() != 0) ranges_.push_back(range);
}

void HostGuard::watch_store(Range range) {
  const Region& region = *range.region;
  const u64 region_end = region.address + region.size;
  Interval& all = range.addresses;
  // The pages at the ends of registered memory hold other things too, perhaps the stack.
  if (region.host == Host::registered) {
    const Interval own = whole_pages_in({region.address + region.begin, region_end});
    if (all.start < own.start || all.end > own.end) {
      monitor_.unchecked.insert(
          "whether the host waits before it uses registered memory that fills only part of a page");
    }
    all = {std::max(all.start, own.start), std::min(all.end, own.end)};
    if (all.start >= all.end) return;
  }
  if (const Interval inner = whole_pages_in(all); inner.size() != 0)
    all = {inner.start, all.end == region_end ? all.end : inner.end};
  ranges_.push_back(range);
}

void HostGuard::protect(const StreamClock& finished) {
  lift();
  memory_.for_each_on_host([&](const Region& region) {
    for (const Footprint& footprint : region.streams.footprints) {
      const StreamOperation& operation = monitor_.streams.operation(footprint.operation);
      if (operation.signals_host || finished.includes(operation.stream, operation.number)) continue;
      for (const bool is_store : {false, true}) {
        for (const Interval bytes :
             (is_store ? footprint.stored : footprint.loaded).certain_parts()) {
          if (bytes.end == 0) continue;
          const Range range{{region.address + bytes.start, region.address + bytes.end},
                            &region,
                            footprint.operation,
                            is_store};
          is_store ? watch_store(range) : watch_load(range);
        }
      }
    }
  });
  if (ranges_.empty()) return;
  std::ranges::sort(ranges_, {},
                    [](const Range& range) { return std::pair{range.is_store, range.operation}; });
  for (const Range& range : ranges_) allow(range.addresses, range.is_store ? PROT_NONE : PROT_READ);
  active_guard = this;
  struct sigaction action{};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &action, &previous_);
}

void HostGuard::report(const Range& range, u64 address) {
  const StreamOperation& operation = monitor_.streams.operation(range.operation);
  monitor_.findings.add(
      {Fault::wrong_stream,
       fmt::format("the host {} byte {} of {} while {} may still be {} it; the work is only "
                   "queued: wait for its stream or an event first",
                   range.is_store ? "uses" : "overwrites", address - range.region->address,
                   range.region->name, operation.name, range.is_store ? "writing" : "reading"),
       operation.call_site});
}

void HostGuard::lift() {
  for (const Range& range : ranges_) allow(range.addresses, PROT_READ | PROT_WRITE);
  if (!ranges_.empty()) sigaction(SIGSEGV, &previous_, nullptr);
  if (const Range* const range = touched_) report(*range, touched_at_);
  for (const auto& [range, before] : copies_) {
    const std::span now = bytes_at(range.addresses);
    if (touched_ != nullptr || std::ranges::equal(now, before)) continue;
    report(range, address_of(&*std::ranges::mismatch(now, before).in1));
    break;
  }
  touched_ = nullptr;
  ranges_.clear();
  copies_.clear();
}

// On a page that may not even be read, a fault does not tell a read from a write. There, only
// what the device stores to is a certain conflict.
bool HostGuard::handle(u64 address) {
  const Interval byte{address, address + 1};
  const auto on_page = [&](const Range& range) { return pages_of(range.addresses).overlaps(byte); };
  const auto strictest = std::find_if(ranges_.rbegin(), ranges_.rend(), on_page);
  if (strictest == ranges_.rend()) return false;
  for (const Range& range : ranges_) {
    if (touched_ != nullptr || range.is_store != strictest->is_store ||
        !range.addresses.overlaps(byte))
      continue;
    touched_ = &range;
    touched_at_ = address;
  }
  allow(byte, PROT_READ | PROT_WRITE);
  return true;
}

// Any other fault happens again on return, and then goes to whoever had the signal before.
void HostGuard::on_fault(int signal, siginfo_t* info, void*) {
  if (!active_guard->handle(address_of(info->si_addr)))
    sigaction(signal, &active_guard->previous_, nullptr);
}

}  // namespace kassay::emulator
