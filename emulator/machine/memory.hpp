// Device memory. A generic address is a tag that no host accepts, a slot, and an offset from the
// middle of that slot, so even a wild index still names the allocation that it started from.
// Pinned and managed memory keeps its host address.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "machine/access_history.hpp"
#include "machine/gpus.hpp"
#include "machine/sparse_pages.hpp"
#include "ptx/syntax.hpp"

namespace kassay::emulator {

struct Block;
struct Instruction;

inline constexpr unsigned kSlotShift = 38;
inline constexpr u64 kSlotCount = 1 << 16;
inline constexpr u64 kAddressTag = 0x0280'0000'0000'0000;

constexpr u64 slot_base(u64 slot) {
  return kAddressTag + (slot << kSlotShift) + (u64{1} << (kSlotShift - 1));
}
constexpr u64 slot_of(u64 address) { return (address - kAddressTag) >> kSlotShift; }
constexpr bool is_device_address(u64 address) { return slot_of(address) < kSlotCount; }

inline constexpr u64 kSharedSlot = 0;
inline constexpr u64 kLocalSlot = 1;
inline constexpr u64 kParameterSlot = 2;
inline constexpr u64 kFunctionSlot = 3;
inline constexpr u64 kFirstAllocationSlot = 4;

// The generic address of offset 0 in a space. Global and constant addresses are already generic.
constexpr u64 window_of(Space space) {
  switch (space) {
    case Space::shared:
    case Space::cluster: return slot_base(kSharedSlot);
    case Space::local: return slot_base(kLocalSlot);
    case Space::parameter: return slot_base(kParameterSlot);
    default: return 0;
  }
}

// What the checkers know of one byte.
enum ByteState : u8 {
  kUnwritten = 0,
  kWritten = 1,
  kDerived = 2,  // written, but with a value that came from unwritten data
  kPadding = 4,
};

enum class Host : u8 { none, pinned, managed, registered };

// An allocation, a block's shared memory, a warp's local memory, or a launch's parameters.
struct Region {
  Region() = default;
  Region(Space space, u64 size, std::string name);
  Region(u64 size, std::string name, SparseContents contents);

  // The state of every byte. A region that is written all over has no need of them until asked.
  u8* states() { return states_ && !all_written ? states_.get() : spell_out_states(); }
  void set_states(u64 offset, u64 count, ByteState state);

  std::string name;
  Space space = Space::global;
  Host host = Host::none;  // how the host can address it too
  u64 address = 0;         // of an allocation
  Block* owner = nullptr;  // of shared memory
  u64 size = 0;
  Buffer<u8> data;
  std::unique_ptr<SparsePages> sparse;  // if set, it owns the data and the states

  u64 begin = 0;  // accessible bytes
  u64 end = 0;
  u64 origin = 0;  // findings count offsets from here
  bool writable = true;
  bool is_operand = false;
  bool is_result = false;
  bool all_written = false;

  const Instruction* last_store = nullptr;  // for a listener, which clears it after each launch
  AccessHistory accesses;
  StreamHistory streams;
  Buffer<u32> page_saved_in;  // the last launch whose undo log has each page

 private:
  u8* spell_out_states();

  Buffer<u8> states_;
};

class GlobalMemory {
 public:
  explicit GlobalMemory(const Gpu& gpu) : gpu_(gpu) {}

  // Throws std::bad_alloc.
  u64 allocate(u64 size, std::string name, Space space = Space::global);
  u64 allocate_sparse(u64 size, std::string name, SparseContents contents);
  // Pinned or managed memory. It has pages to itself.
  u64 allocate_on_host(u64 size, std::string name, Host kind);
  void register_host(u64 address, u64 size, std::string name);
  bool release(u64 address);

  // The allocation whose slot holds this address, in bounds or not.
  [[nodiscard]] Region* find_on_device(u64 address) const {
    const u64 index = slot_of(address) - kFirstAllocationSlot;
    return index < regions_.size() ? regions_[index].get() : nullptr;
  }
  [[nodiscard]] Region* find(u64 address) const {
    return is_device_address(address) ? find_on_device(address) : find_on_host(address);
  }
  static u64 offset_of(u64 address) { return address - slot_base(slot_of(address)); }
  [[nodiscard]] const Gpu& gpu() const { return gpu_; }
  [[nodiscard]] u64 bytes_in_use() const { return bytes_in_use_; }

  template <class Visit>
  void for_each(Visit visit) {
    for (const auto& region : regions_) {
      if (region) visit(*region);
    }
    for_each_on_host(visit);
  }
  template <class Visit>
  void for_each_on_host(Visit visit) {
    for (auto& [address, entry] : on_host_) visit(entry.region);
  }

 private:
  struct HostRegion {
    Region region;
    u64 reach = 0;  // where its addresses end, with those that count as overruns
    std::shared_ptr<void> pages;
  };

  u64 give_slot(std::unique_ptr<Region> region);
  [[nodiscard]] Region* find_on_host(u64 address) const;

  const Gpu& gpu_;
  std::vector<std::unique_ptr<Region>> regions_;
  mutable std::map<u64, HostRegion> on_host_;
  std::deque<u64> released_;
  u64 bytes_in_use_ = 0;
};

inline u64 address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }
inline void* pointer_to(u64 address) { return std::bit_cast<void*>(address); }

}  // namespace kassay::emulator
