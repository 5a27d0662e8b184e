#include "machine/memory.hpp"

#include <sys/mman.h>

#include <cstring>

namespace kassay::emulator {

Region::Region(Space space, u64 size, std::string name)
    : name(std::move(name)), space(space), size(size), data(round_up(size, 4)), end(size) {
  // The rest of the last word is a value that few swaps store, so that an overrun changes it.
  std::memset(data.get() + size, 0xa5, round_up(size, 4) - size);
}

Region::Region(u64 size, std::string name, SparseContents contents)
    : name(std::move(name)),
      size(size),
      sparse(std::make_unique<SparsePages>(size, std::move(contents))),
      end(size),
      states_(Buffer<u8>::borrowed(sparse->states())) {
  data = Buffer<u8>::borrowed(sparse->data());
}

u8* Region::spell_out_states() {
  if (!states_) states_ = Buffer<u8>(round_up(size, 4));
  if (all_written) std::memset(states_.get(), kWritten, size);
  all_written = false;
  return states_.get();
}

void Region::set_states(u64 offset, u64 count, ByteState state) {
  if (state == kWritten && !sparse && (all_written || count == size)) {
    all_written = true;
    return;
  }
  if (count == size) all_written = false;
  std::memset(states() + offset, state, count);
}

u64 GlobalMemory::give_slot(std::unique_ptr<Region> region) {
  // A released slot rests for a while, so that a stale pointer is caught.
  constexpr std::size_t kResting = 32;
  const bool reuse = released_.size() > kResting;
  const u64 index = reuse ? released_.front() : regions_.size();
  if (index + kFirstAllocationSlot >= kSlotCount) throw std::bad_alloc();
  if (reuse) {
    released_.pop_front();
  } else {
    regions_.emplace_back();
  }
  region->address = slot_base(index + kFirstAllocationSlot);
  regions_[index] = std::move(region);
  return slot_base(index + kFirstAllocationSlot);
}

u64 GlobalMemory::allocate(u64 size, std::string name, Space space) {
  if (size > gpu_.memory_bytes - std::min(bytes_in_use_, gpu_.memory_bytes)) throw std::bad_alloc();
  const u64 address = give_slot(std::make_unique<Region>(space, size, std::move(name)));
  bytes_in_use_ += size;
  return address;
}

u64 GlobalMemory::allocate_sparse(u64 size, std::string name, SparseContents contents) {
  if (size == 0 || size >= u64{1} << (kSlotShift - 1)) throw std::bad_alloc();
  return give_slot(std::make_unique<Region>(size, std::move(name), std::move(contents)));
}

u64 GlobalMemory::allocate_on_host(u64 size, std::string name, Host kind) {
  constexpr u64 kOverrunBytes = 4096;
  if (size > gpu_.memory_bytes) throw std::bad_alloc();
  const u64 mapped = size + kOverrunBytes;
  void* const start =
      mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  register_host(address_of(start), size, std::move(name));
  HostRegion& entry = on_host_.at(address_of(start));
  entry.region.host = kind;
  entry.reach += kOverrunBytes;
  entry.pages = {start, [mapped](void* pages) { munmap(pages, mapped); }};
  return address_of(start);
}

void GlobalMemory::register_host(u64 address, u64 size, std::string name) {
  HostRegion& entry = on_host_[address];
  entry.reach = address + size;
  Region& region = entry.region;
  region.name = std::move(name);
  region.host = Host::registered;
  // An offset must be as aligned as its address.
  region.begin = region.origin = address % 256;
  region.address = address - region.begin;
  region.size = region.end = region.begin + size;
  region.data = Buffer<u8>::borrowed(static_cast<u8*>(pointer_to(region.address)));
  region.all_written = true;  // the host's stores go unseen
}

Region* GlobalMemory::find_on_host(u64 address) const {
  const auto next = on_host_.upper_bound(address);
  if (next == on_host_.begin()) return nullptr;
  HostRegion& entry = std::prev(next)->second;
  return address < entry.reach ? &entry.region : nullptr;
}

bool GlobalMemory::release(u64 address) {
  if (!is_device_address(address)) return on_host_.erase(address) != 0;
  const Region* region = find(address);
  if (region == nullptr || offset_of(address) != 0) return false;
  const u64 index = slot_of(address) - kFirstAllocationSlot;
  if (!region->sparse) bytes_in_use_ -= region->size;
  regions_[index].reset();
  released_.push_back(index);
  return true;
}

}  // namespace kassay::emulator
