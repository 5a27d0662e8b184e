// Each granule remembers its last store and two of its readers. Forgetting the other readers can
// hide a race, but cannot invent one.
#include "check/races.hpp"

#include <fmt/core.h>

namespace kassay::emulator {
namespace {

// A granule is as large as the smallest access so far, so vector accesses cost one history each.
void fit_granule(Region& region, unsigned size) {
  const unsigned shift = std::countr_zero(size);
  if (region.history && region.granule_shift <= shift) return;
  const u64 count = region.size >> shift;
  Buffer<History> finer(count);
  if (region.history) {
    for (u64 i = 0; i < count; ++i) {
      const History& coarse = region.history[i >> (region.granule_shift - shift)];
      if ((coarse.write | coarse.read) != 0) finer[i] = coarse;
    }
  }
  region.history = std::move(finer);
  region.granule_shift = shift;
}

class RaceCheck {
 public:
  RaceCheck(Findings& findings, const Order& order, Site site, const Access& access)
      : findings_(findings),
        order_(order),
        site_(site),
        access_(access),
        first_(Stamp::of(order.now(), site.warp.block->index, site.warp.thread(0))) {
    const BlockOrder& block = site.warp.block->order;
    const Time settled = access.region->space == Space::shared
                             ? std::max(block.barrier, block.started)
                             : order.launch_started();
    horizon_ = Stamp::of(settled, 0, 0).bits;
  }

  template <class Visit>
  void for_each_granule(Visit visit) const {
    const unsigned shift = access_.region->granule_shift;
    const unsigned granules = access_.size >> shift;
    History* const histories = access_.region->history.get();
    for (const unsigned lane : Lanes{access_.lanes}) {
      History* const history = histories + (access_.offsets[lane] >> shift);
      const Stamp self{first_.bits + (lane << 2)};
      visit(history[0], self, lane);
      for (unsigned i = 1; i < granules; ++i) visit(history[i], self, lane);
    }
  }

  void load(History& history, Stamp self, unsigned lane) const {
    if (is_rival(history.write, self) && (history.write & Stamp::kSilent) == 0) {
      require_order(Stamp{history.write}, "store", lane);
    }
    // Of two earlier readers, keep the one that it takes the wider barrier to order.
    if (is_rival(history.read, self)) {
      const Stamp read{history.read};
      const Stamp other{history.other_read};
      if (other.bits < horizon_ || other.same_warp(self) || !read.same_block(self) ||
          (other.same_block(self) && !read.same_warp(self))) {
        history.other_read = history.read;
      }
    }
    history.read = self.bits;
  }

  void strong_load(History& history, Stamp self, unsigned lane) const {
    if ((history.write & Stamp::kStrong) != 0) {
      history.write = 0;  // whoever has seen a flag may go on to use the word plainly
    } else if (is_rival(history.write, self) && (history.write & Stamp::kSilent) == 0) {
      require_order(Stamp{history.write}, "store", lane);
    }
  }

  void store(History& history, Stamp self, unsigned lane) const {
    const u64 strong = access_.strong ? Stamp::kStrong : 0;
    if (!has_lane(access_.changed, lane)) {
      if (access_.kind == Access::Kind::update) return strong_load(history, self, lane);
      // Storing the value that is already there disturbs nobody. It must not hide this thread's
      // own earlier store, though.
      if (history.write < horizon_ || !self.same_thread(Stamp{history.write})) {
        history.write = self.bits | strong | Stamp::kSilent;
      }
      return;
    }
    if (is_rival(history.write, self) && (history.write & strong) == 0) {
      require_order(Stamp{history.write}, "store", lane);
    }
    if (is_rival(history.read, self)) require_order(Stamp{history.read}, "load", lane);
    if (is_rival(history.other_read, self)) require_order(Stamp{history.other_read}, "load", lane);
    history.write = self.bits | strong;
  }

 private:
  [[nodiscard]] bool is_rival(u64 stamp, Stamp self) const {
    return stamp >= horizon_ && !self.same_thread(Stamp{stamp});
  }

  [[gnu::noinline]] void require_order(Stamp earlier, const char* what, unsigned lane) const {
    if (order_.precedes(earlier, site_.warp, lane) || findings_.has(Fault::race)) return;
    const Launch& launch = *site_.warp.launch;
    findings_.add(
        Fault::race,
        fmt::format("{} races with a {} by {}", describe_access(launch.program, access_, lane),
                    what, describe_thread(launch, earlier.block(), earlier.thread())),
        site_, lane);
  }

  Findings& findings_;
  const Order& order_;
  Site site_;
  const Access& access_;
  Stamp first_;
  u64 horizon_ = 0;  // stamps below this are ordered before everything that runs now
};

}  // namespace

void check_races(Findings& findings, Order& order, Site site, const Access& access) {
  const bool reads = access.kind != Access::Kind::store;
  const bool writes = access.kind != Access::Kind::load;
  if (access.strong && reads) {
    for (const unsigned lane : Lanes{access.lanes}) order.acquire(site.warp, access.data(lane));
  }
  fit_granule(*access.region, access.size);
  const RaceCheck check(findings, order, site, access);
  if (writes) {
    check.for_each_granule([&](auto&&... granule) { check.store(granule...); });
  } else if (access.strong) {
    check.for_each_granule([&](auto&&... granule) { check.strong_load(granule...); });
  } else {
    check.for_each_granule([&](auto&&... granule) { check.load(granule...); });
  }
  if (access.strong && writes) {
    for (const unsigned lane : Lanes{access.lanes}) order.release(site.warp, access.data(lane));
  }
}

}  // namespace kassay::emulator
