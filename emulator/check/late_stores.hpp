// Stores that race with an earlier load. Such a race matters only if the load's value is used, and
// by the time of the store that value is long gone. So the launch is run again, and this time the
// loads that those stores will race with are followed.
#pragma once

#include <unordered_map>

#include "check/conflict.hpp"

namespace kassay::emulator {

class LateStores {
 public:
  struct Store {
    OtherAccess access;
    Semantics semantics = 0;
    Meetings meetings;
    u16 bytes = 0;               // of its 16
    bool across_blocks = false;  // some load that it races with is another block's
    Rule rule = Rule::lanes;
  };

  // Returns false if there is no room.
  bool add(Site site, const Access& access, unsigned lane, bool across_blocks, Rule rule);
  [[nodiscard]] bool has(Site site, const Access& access, unsigned lane) const;
  // The bytes of a lane's load that a store will race with, a bit for each, and that store.
  [[nodiscard]] std::pair<u16, const Store*> racing_with(Site site, const Access& load,
                                                         unsigned lane,
                                                         bool is_over_at_a_collective) const;
  [[nodiscard]] bool empty() const { return stores_.empty(); }
  void clear() {
    if (!empty()) stores_ = {};
  }

 private:
  std::unordered_multimap<u64, Store> stores_;  // by the aligned 16 bytes that they lie in
};

// Whether two accesses are strong enough for each other to need no order.
bool may_overlap(Semantics first, Semantics second, Scope apart, bool same_warp);

}  // namespace kassay::emulator
