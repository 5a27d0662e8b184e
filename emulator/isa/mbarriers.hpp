// What copies need of the mbarrier that they signal.
#pragma once

#include "isa/memory.hpp"

namespace kassay::emulator {

// An mbarrier that a lane has named.
struct NamedMbarrier {
  Block& owner;
  u32 offset;
  Mbarrier& state;
};

// Stops the launch unless an initialised mbarrier is there. `lanes` all name it.
NamedMbarrier find_mbarrier(Site site, Mask lanes, Space space, u64 address, bool is_asynchronous);
// A copy sets out with bytes for the current phase. Returns when it will be known to be over.
Completion send_bytes(Site site, unsigned lane, const NamedMbarrier& barrier, u64 bytes);
// The arrival of cp.async.mbarrier.arrive, for lanes whose copies have landed.
void arrive_for_copies(Site site, Mask lanes, const NamedMbarrier& barrier, bool counts);

// Calls visit(lanes, barrier) for each mbarrier that inputs 0 and 1 name.
template <class Visit>
void for_each_mbarrier(Site site, Mask lanes, Visit visit) {
  const Addresses addresses = addresses_of(site.instruction, site.warp);
  while (lanes != 0) {
    const unsigned first = first_lane(lanes);
    Mask same = 0;
    for (const unsigned lane : Lanes{lanes})
      same |= Mask{addresses.low[lane] == addresses.low[first]} << lane;
    visit(same, find_mbarrier(site, same, site.instruction.space, addresses[first], false));
    lanes &= ~same;
  }
}

// Takes the space and type, which must be the last modifiers.
Location take_mbarrier(Form& form, std::size_t operand);

}  // namespace kassay::emulator
