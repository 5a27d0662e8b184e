// Each 16 bytes remember their last asynchronous write, and their last read by each of three
// agents.
#include "check/async_races.hpp"

#include <fmt/core.h>

#include <cstring>

namespace kassay::emulator {
namespace {

using Agent = AsyncAccess::Agent;

AsyncHistory* async_histories_of(Region& region) {
  Buffer<AsyncHistory>& histories = region.accesses.asynchronous;
  if (!histories) histories = Buffer<AsyncHistory>(region.size / 16 + 1);
  return histories.get();
}

const char* name_of(Agent agent) {
  return agent == Agent::product  ? "a wgmma"
         : agent == Agent::thread ? "an asynchronous copy"
                                  : "a bulk copy";
}

const char* remedy_for(Agent agent, bool writes) {
  if (agent == Agent::product)
    return "run wgmma.wait_group for it, and then a barrier, before its buffer is reused";
  if (agent != Agent::store) {
    return "wait for the phase of its mbarrier, with the right parity, and expect all of its bytes "
           "in that phase";
  }
  return writes ? "its thread must commit it and run cp.async.bulk.wait_group, without .read, and "
                  "then tell the others"
                : "its thread must commit it and run cp.async.bulk.wait_group.read, and then tell "
                  "the others";
}

}  // namespace

void AsyncRaces::start_launch() {
  if (accesses_.empty() && sightings_.size() == 1 && fences_.empty() && maps_released_.empty() &&
      maps_acquired_.empty())
    return;
  first_ = next_access();
  accesses_ = {};
  sightings_.resize(1);
  fences_.clear();
  maps_released_.clear();
  maps_acquired_.clear();
}

Counter AsyncRaces::made(Counter& counter) {
  if (counter == 0) {
    counter = sightings_.size();
    sightings_.emplace_back();
  }
  return counter;
}

void AsyncRaces::saw(Completion completion, const Warp& warp, Mask lanes) {
  if (completion.counter != 0)
    sightings_[completion.counter].push_back({order_.event(warp, lanes), completion.count});
}

std::span<const AsyncRaces::Sighting> AsyncRaces::sightings_after(Counter counter,
                                                                  Time time) const {
  const std::vector<Sighting>& all = sightings_[counter];
  return {std::ranges::upper_bound(all, time, {},
                                   [](const Sighting& each) { return each.event.stamp.time(); }),
          all.end()};
}

bool AsyncRaces::was_over(const AsyncAccess& access, Time time) const {
  for (const Sighting& sighting : sightings_after(access.done.counter, access.issued.time())) {
    if (sighting.count >= access.done.count) return sighting.event.stamp.time() < time;
  }
  return false;
}

Mask AsyncRaces::lanes_after(Completion completion, Time since, const Warp& warp, Mask lanes,
                             Strength strength) {
  const std::span later = sightings_after(completion.counter, since);
  Mask after = 0;
  for (const bool through_flags : {false, true}) {
    for (const Sighting& sighting : later) {
      if (sighting.count < completion.count) continue;
      after |= order_.lanes_after(sighting.event, warp, lanes & ~after, strength, through_flags);
      if (after == lanes) return after;
    }
  }
  return after;
}

Mask AsyncRaces::lanes_after(u32 number, const Region& region, bool writes, const Warp& warp,
                             Mask lanes) {
  const AsyncAccess& access = (*this)[number];
  const Strength strength =
      writes && region.space == Space::global ? Strength::stores : Strength::steps;
  const Mask after = lanes_after(access.done, access.issued.time(), warp, lanes, strength);
  if (after == lanes) return after;
  return after | lanes_after(access.or_done, access.issued.time(), warp, lanes & ~after, strength);
}

u32 AsyncRaces::issue(Site site, unsigned lane, AsyncAccess access) {
  access.issued = order_.event(site.warp, lane_bit(lane)).first();
  access.pc = &site.instruction - site.warp.launch->program.code.data();
  accesses_.push_back(access);
  return next_access() - 1;
}

u32 AsyncRaces::first_in(const Region& region) const {
  return region.owner != nullptr ? region.owner->cluster->first_async_access : first_;
}

std::string AsyncRaces::describe_rival(const Launch& launch, u32 number, bool writes) const {
  const AsyncAccess& rival = (*this)[number];
  return fmt::format("races with {} that may still be {} it, issued by {} at {}; {}",
                     name_of(rival.agent), writes ? "writing" : "reading",
                     describe_thread(launch, rival.issued.block(), rival.issued.thread()),
                     describe_line(launch.program, rival.pc), remedy_for(rival.agent, writes));
}

void AsyncRaces::check(Site site, Access& access) {
  Region& region = *access.region;
  if (access.kind == Access::Kind::landing || findings_.has(Fault::race)) return;
  const Launch& launch = *site.warp.launch;
  const u32 first = first_in(region);
  std::array<std::pair<u32, Mask>, 4> known{};  // the last answer for each place of a history
  const auto is_over = [&](u32 number, unsigned place, unsigned lane) {
    auto& [asked, lanes] = known[place];
    if (std::exchange(asked, number) != number)
      lanes = lanes_after(number, region, place == 0, site.warp, access.lanes);
    return has_lane(lanes, lane);
  };
  const AsyncHistory* const histories = async_histories_of(region);
  for (const unsigned lane : Lanes{access.lanes}) {
    const AsyncHistory& history = histories[access.offset(lane) / 16];
    if (!has_lane(access.changed, lane) &&
        (history.write < first ||
         (history.write == known[0].first && has_lane(known[0].second, lane))))
      continue;
    const u16 bytes = access.bytes_of_sixteen(lane);
    const auto finding = [&](u32 number, bool writes) {
      return describe(Fault::race,
                      describe_access(launch.program, access, lane) + " " +
                          describe_rival(launch, number, writes),
                      site, lane);
    };
    const auto report = [&](u32 number, bool writes) {
      if (!findings_.repeats(Fault::race, site)) findings_.add(finding(number, writes));
    };
    if (history.write >= first && (history.written & bytes) != 0 &&
        (!(*this)[history.write].reduces || access.kind != Access::Kind::update) &&
        !is_over(history.write, 0, lane)) {
      if (access.kind != Access::Kind::load) {
        if (access.kind == Access::Kind::update || has_lane(access.changed, lane))
          return report(history.write, true);
        continue;
      }
      races_.follow(site, access, lane, (history.written & bytes) >> access.offset(lane) % 16,
                    [&] { return finding(history.write, true); });
    }
    if (!has_lane(access.changed, lane) || (history.read & bytes) == 0) continue;
    for (unsigned place = 0; place < history.reads.size(); ++place) {
      const u32 read = history.reads[place];
      if (read >= first && !is_over(read, place + 1, lane)) return report(read, false);
    }
  }
}

// Compares the pieces of an asynchronous access with what came before, and enters them.
class AsyncRaces::Comparison {
 public:
  Comparison(AsyncRaces& checker, Site site, u32 number, Access& part)
      : checker_(checker),
        site_(site),
        number_(number),
        own_(checker[number]),
        lane_(own_.issued.thread() % kLanes),
        part_(part),
        region_(*part.region),
        first_(checker.first_in(region_)),
        writes_(part.kind != Access::Kind::load) {}

  void run() {
    if (checker_.findings_.has(Fault::race)) return;
    AccessHistory& accesses = checker_.races_.current_history(site_.warp, region_);
    const Parts parts = part_.parts();
    const bool meets_threads =
        accesses.stored.overlaps(parts) || (writes_ && accesses.loaded.overlaps(parts));
    if (meets_threads) RaceChecker::enter_all(region_);
    // Neighbours mostly have one history, and a read then does the same to all of them.
    AsyncHistory* const histories = async_histories_of(region_);
    std::optional<AsyncHistory> last;
    AsyncHistory entered{};
    for (const unsigned piece : Lanes{part_.lanes}) {
      AsyncHistory& history = histories[part_.offset(piece) / 16];
      const bool is_same = last && std::memcmp(&*last, &history, sizeof history) == 0;
      if ((!is_same && !follows_agents(history, piece)) ||
          (meets_threads && !follows_threads(accesses, piece)))
        return;
      if (is_same) {
        history = entered;
        continue;
      }
      if (!writes_ && part_.size == 16 && part_.racing == 0) last = history;
      enter(history, part_.bytes_of_sixteen(piece));
      entered = history;
      if (part_.racing != 0) last.reset();
    }
  }

  void enter(AsyncHistory& history, u16 bytes) const {
    const auto is_alike = [&](u32 other) {
      return other >= first_ && checker_[other].done.counter == own_.done.counter;
    };
    if (writes_) {
      const bool adds = bytes != 0xffff && is_alike(history.write) &&
                        checker_[history.write].done.count == own_.done.count;
      history.written = adds ? history.written | bytes : bytes;
      history.write = number_;
      return;
    }
    u32* oldest = history.reads.data();
    if (std::ranges::max(history.reads) < first_) history.read = 0;
    history.read |= bytes;
    for (u32& read : history.reads) {
      if (is_alike(read)) {
        if (checker_[read].done.count < own_.done.count) read = number_;
        return;
      }
      if (read < *oldest) oldest = &read;
    }
    *oldest = number_;
  }

 private:
  // A refill that brings the same bytes is still too early. Elsewhere it disturbs nobody.
  [[nodiscard]] bool disturbs_readers(unsigned piece) const {
    return writes_ && (region_.space == Space::shared || has_lane(part_.changed, piece));
  }

  bool is_over(u32 number, unsigned place) {
    if (number < first_ || number == number_ || over_[place] == number) return true;
    if (checker_.lanes_after(number, region_, place == 0, site_.warp, lane_bit(lane_)) == 0)
      return false;
    over_[place] = number;
    return true;
  }

  // A product may read rows that it has no use for, so what it reads is followed. Returns whether
  // to go on.
  template <class Describe>
  bool races(unsigned piece, Describe describe_rival) {
    const auto finding = [&] {
      return describe(
          Fault::race,
          fmt::format("{} {} {} {}", name_of(own_.agent), writes_ ? "that writes" : "that reads",
                      describe_place(site_.warp.launch->program, region_, part_.offset(piece)),
                      describe_rival()),
          site_, lane_);
    };
    if (own_.agent == Agent::product) {
      checker_.races_.follow(site_, part_, piece, 0xffff, finding);
      return true;
    }
    if (!checker_.findings_.repeats(Fault::race, site_)) checker_.findings_.add(finding());
    return false;
  }

  bool follows_agents(const AsyncHistory& history, unsigned piece) {
    const Launch& launch = *site_.warp.launch;
    const u16 bytes = part_.bytes_of_sixteen(piece);
    if (history.write >= first_ && (history.written & bytes) != 0 &&
        (!writes_ || has_lane(part_.changed, piece)) &&
        !(writes_ && own_.reduces && checker_[history.write].reduces) && !is_over(history.write, 0))
      return races(piece, [&] { return checker_.describe_rival(launch, history.write, true); });
    if (!disturbs_readers(piece) || (history.read & bytes) == 0) return true;
    for (unsigned place = 0; place < history.reads.size(); ++place) {
      if (!is_over(history.reads[place], place + 1))
        return races(piece,
                     [&] { return checker_.describe_rival(launch, history.reads[place], false); });
    }
    return true;
  }

  [[nodiscard]] bool is_after(Stamp earlier, Strength strength) const {
    return checker_.order_.lanes_after(WarpEvent::of(earlier), site_.warp, lane_bit(lane_),
                                       strength) != 0;
  }

  // The fence may be the writer's or anybody's between.
  bool is_fenced(Stamp store) {
    if (last_fence_ != nullptr && last_fence_->follows(store, last_fence_->lanes)) return true;
    const u32 space = region_.space == Space::shared ? kFencesShared : kFencesGlobal;
    for (const bool through_flags : {false, true}) {
      for (const u32 block : {store.block(), own_.issued.block()}) {
        const std::vector<ProxyFence>& fences = checker_.fences_[block];
        const auto time = [](const ProxyFence& fence) { return fence.where.at; };
        for (const auto& [where, spaces] :
             std::span(std::ranges::upper_bound(fences, store.time(), {}, time), fences.end())) {
          if ((spaces & space) == 0 ||
              !(through_flags ? checker_.order_.precedes(store, where, false)
                              : where.follows(store, where.lanes)) ||
              checker_.order_.lanes_after(where.event(), site_.warp, lane_bit(lane_),
                                          Strength::steps, through_flags) == 0)
            continue;
          last_fence_ = &where;
          return true;
        }
      }
    }
    return false;
  }

  // NVIDIA's own kernels have no fence after cp.async, whose data passes the thread by.
  [[nodiscard]] bool needs_fence(Stamp store) const {
    const std::optional<RaceChecker::Logged> entry = checker_.races_.logged(store);
    return own_.agent != Agent::thread && (!writes_ || own_.reduces) && entry &&
           (entry->semantics & kBypassesL1) == 0;
  }

  // For a store that is known to be ordered: whether those of the other lanes then are too.
  [[nodiscard]] bool is_behind_barrier(Stamp store) const {
    if (!needs_fence(store))
      return store.same_block(own_.issued) && store.time() < site_.warp.block->order.barrier;
    return last_fence_->lanes == kAllLanes && last_fence_->follows(store, kAllLanes) &&
           store.block() == last_fence_->block &&
           (store.time() < last_fence_->barrier || store.thread() / kLanes == last_fence_->warp);
  }

  bool races_with_thread(unsigned piece, Stamp other, bool is_store) {
    return races(piece, [&] {
      const Launch& launch = *site_.warp.launch;
      const std::optional<RaceChecker::Logged> entry = checker_.races_.logged(other);
      const char* remedy =
          !is_store ? "the buffer is still in use: wait at a barrier, or at an mbarrier at which "
                      "its readers arrive"
          : !is_after(other, Strength::stores)
              ? "nothing orders the two: put fence.proxy.async after the store, and then a barrier"
              : "the async proxy need not see a thread's store: put fence.proxy.async, for that "
                "memory, after the store and before the barrier";
      return fmt::format("races with a {} by {}{}; {}", is_store ? "store" : "load",
                         describe_thread(launch, other.block(), other.thread()),
                         entry ? " at " + describe_line(launch.program, entry->pc) : "", remedy);
    });
  }

  bool follows_threads(AccessHistory& accesses, unsigned piece) {
    if (accesses.granules.around(part_.offset(piece), part_.size).empty()) return true;
    for (GranuleHistory& history : accesses.granules.of(part_.offset(piece), part_.size)) {
      const Stamp store{history.write};
      const bool both_atomic = own_.reduces && writes_ && (store.bits & Stamp::kStrong) != 0;
      if (store.bits >= accesses.horizon && (store.bits & Stamp::kSilent) == 0 && !both_atomic &&
          store.time() != ordered_time_ && store.bits != ordered_store_) {
        if (!(needs_fence(store) ? is_fenced(store) : is_after(store, Strength::stores)))
          return races_with_thread(piece, store, true);
        ordered_store_ = store.bits;
        if (is_behind_barrier(store)) ordered_time_ = store.time();
      }
      if (!disturbs_readers(piece)) continue;
      for (const u64 read : {history.read, history.other_read}) {
        if (read < accesses.horizon || read == ordered_reads_[0] || read == ordered_reads_[1])
          continue;
        if (!is_after(Stamp{read}, Strength::steps))
          return races_with_thread(piece, Stamp{read}, false);
        ordered_reads_ = {read, ordered_reads_[0]};
      }
      if (!own_.reduces) history = {};
    }
    return true;
  }

  AsyncRaces& checker_;
  Site site_;
  u32 number_;
  AsyncAccess own_;
  unsigned lane_;
  Access& part_;
  Region& region_;
  u32 first_;
  bool writes_;
  // The last answers.
  std::array<u32, 4> over_{};
  Time ordered_time_ = 0;
  u64 ordered_store_ = 0;
  std::array<u64, 2> ordered_reads_{};
  const Position* last_fence_ = nullptr;
};

void AsyncRaces::check(Site site, u32 number, Access& part) {
  Comparison(*this, site, number, part).run();
}

void AsyncRaces::landed(Site site, u32 number, const Access& access) {
  Access part = access;
  const Comparison comparison(*this, site, number, part);
  for (const unsigned lane : Lanes{access.lanes})
    comparison.enter(async_histories_of(*access.region)[access.offset(lane) / 16],
                     access.bytes_of_sixteen(lane));
}

void AsyncRaces::fence_proxy(const Warp& warp, Mask lanes, u32 spaces) {
  const Position where = Position::of(warp, lanes, order_.tick());
  fences_[where.block].push_back({where, spaces});
}

void AsyncRaces::release_maps(const Warp& warp) {
  maps_released_[warp.block->index & Stamp::kBlockMask].push_back(order_.tick());
}

void AsyncRaces::acquire_map(const Warp& warp, unsigned lane, u64 address) {
  maps_acquired_[address].push_back(order_.event(warp, lane_bit(lane)));
}

void AsyncRaces::check_map(Site site, unsigned lane, Region& region, u64 offset) {
  constexpr u64 kMapBytes = 128;
  const AccessHistory& accesses = races_.current_history(site.warp, region);
  if (!accesses.stored.span.overlaps({offset, offset + kMapBytes})) return;
  RaceChecker::enter_all(region);
  Stamp store;
  for (u64 byte = offset; byte < offset + kMapBytes; byte += 16) {
    for (const GranuleHistory& history : accesses.granules.around(byte, 16)) {
      if ((history.write & Stamp::kSilent) == 0) store.bits = std::max(store.bits, history.write);
    }
  }
  if (store.bits < accesses.horizon) return;
  const std::vector<WarpEvent>& acquires = maps_acquired_[region.address + offset];
  const std::vector<Time>& releases = maps_released_[store.block()];
  const auto release = std::ranges::upper_bound(releases, store.time());
  const bool is_released = release != releases.end();
  const bool is_ordered =
      store.same_warp(Stamp::of(0, site.warp.block->index, site.warp.thread(0))) ||
      order_.lanes_after(WarpEvent::of(store), site.warp, lane_bit(lane), Strength::steps) != 0;
  const bool is_acquired =
      is_released && std::any_of(acquires.rbegin(), acquires.rend(), [&](const WarpEvent& acquire) {
        return acquire.stamp.time() > *release &&
               order_.lanes_after(acquire, site.warp, lane_bit(lane), Strength::steps) != 0;
      });
  if ((is_ordered && is_acquired) || findings_.repeats(Fault::race, site)) return;
  findings_.add(
      Fault::race,
      fmt::format(
          "the tensor map at {} was written in this launch, and the copy may get a stale "
          "one: put {}",
          describe_place(site.warp.launch->program, region, offset),
          !is_released ? "fence.proxy.tensormap::generic.release after the store"
          : !is_acquired
              ? "fence.proxy.tensormap::generic.acquire after the release, and before the copy"
              : "a barrier between the release and the acquire"),
      site, lane);
}

void AsyncRaces::end_block(Block& block) {
  const Launch& launch = *block.warps.front().launch;
  for (const auto& [counter, number] : block.asynchrony.last_sources) {
    const auto knows = [&, source = number](const Warp& warp) {
      return lanes_after(source, block.shared, false, warp, kAllLanes) != 0;
    };
    if (std::ranges::any_of(block.warps, knows)) continue;
    const AsyncAccess& copy = (*this)[number];
    findings_.add(
        Fault::race,
        fmt::format("the block exits while a bulk copy may still be reading its shared memory: {}",
                    copy.agent == Agent::store
                        ? "commit it, and run cp.async.bulk.wait_group.read first"
                        : "end with a barrier of the cluster, after the other block has waited for "
                          "the copy"),
        {launch.program.code[copy.pc], block.warps[copy.issued.thread() / kLanes]},
        copy.issued.thread() % kLanes);
  }
}

}  // namespace kassay::emulator
