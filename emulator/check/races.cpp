// Each granule remembers its last store, one atomic that overlaps it, and two of its readers.
// Forgetting the others can hide a race, but cannot invent one.
#include "check/races.hpp"

namespace kassay::emulator {
namespace {

// The granules take several times the region's size, and a kernel that streams through it never
// needs them. So deferred accesses are entered only once they are about as large as the region.
bool has_deferred_enough(const Region& region) {
  constexpr u64 kLeastBytes = 1 << 20;
  const AccessHistory& accesses = region.accesses;
  return accesses.deferred.size() * sizeof(Deferred) + accesses.distances.size() * sizeof(Row) >=
         std::max(region.size, kLeastBytes);
}

// Calls visit(history, stamp, lane). `distances` may be null for a dense access.
template <class Visit>
void for_each_granule(Region& region, const Deferred& access, const Row* distances, Visit visit) {
  Granules& granules = region.accesses.granules;
  granules.cover(region.size);
  const u64 start = access.start;
  const u64 stamp = access.stamp;
  const u32 size = access.size;
  for (const unsigned lane : Lanes{access.lanes}) {
    const u64 offset = start + (distances != nullptr ? (*distances)[lane] : lane * size);
    for (GranuleHistory& history : granules.of(offset, size))
      visit(history, Stamp{stamp + (lane << Stamp::kThreadShift)}, lane);
  }
}

bool is_rival(u64 stamp, Stamp self, u64 horizon) {
  return stamp >= horizon && !self.same_thread(Stamp{stamp});
}

// Of two earlier accesses, keeps the one that it takes the wider barrier to order.
inline void keep_farther(u64& kept, Stamp last, Stamp self, u64 horizon) {
  if (!is_rival(last.bits, self, horizon)) return;
  const Stamp other{kept};
  if (other.bits < horizon || other.same_warp(self) || !last.same_block(self) ||
      (other.same_block(self) && !last.same_warp(self))) {
    kept = last.bits;
  }
}

inline void remember_reader(GranuleHistory& history, Stamp self, u64 horizon) {
  keep_farther(history.other_read, Stamp{history.read}, self, horizon);
  history.read = self.bits;
}

void enter_deferred(Region& region) {
  AccessHistory& accesses = region.accesses;
  const u64 horizon = accesses.horizon;
  const Row* next_distances = accesses.distances.data();
  for (const Deferred& access : accesses.deferred) {
    const Row* const distances = access.dense ? nullptr : next_distances++;
    if (access.is_store) {
      for_each_granule(
          region, access, distances,
          [](GranuleHistory& history, Stamp self, unsigned) { history.write = self.bits; });
    } else {
      for_each_granule(region, access, distances,
                       [=](GranuleHistory& history, Stamp self, unsigned) {
                         remember_reader(history, self, horizon);
                       });
    }
  }
  accesses.clear_deferred();
}

void set_outline(Deferred& outline, const Warp& warp, const Access& access, Time now) {
  outline.stamp = Stamp::of(now, warp.block->index, warp.thread(0)).bits |
                  (access.is(kStrong) ? Stamp::kStrong : 0);
  outline.start = access.span.start;
  outline.lanes = access.lanes;
  outline.size = static_cast<u8>(access.size);
  outline.is_store = access.kind != Access::Kind::load;
  outline.dense = access.dense;
}

// Shared memory starts afresh at each barrier, and global memory at each launch.
void advance_horizon(AccessHistory& accesses, const Order& order, const Warp& warp, Space space) {
  const Time settled = space == Space::shared ? warp.block->order.horizon : order.launch_started();
  const u64 horizon = Stamp::of(settled, 0, 0).bits;
  if (std::exchange(accesses.horizon, horizon) == horizon) return;
  accesses.loaded = accesses.stored = {};
  accesses.clear_deferred();
}

// How far the warps of its own block have come, if all of these lanes know the same.
const Knowledge::Seen* seen_by_all(const Warp& warp, Mask lanes) {
  const WarpOrder& order = warp.order;
  const Knowledge* const known = order.known_to(lanes);
  if (known == nullptr || known->warps.empty() ||
      ((lanes & ~order.lanes_ahead) != 0 && known != order.known_to(lanes & ~order.lanes_ahead)))
    return nullptr;
  return &known->warps[std::size_t{warp.block->rank} * known->block_warps];
}

}  // namespace

// Compares an access with the histories of its granules, and enters it.
class RaceChecker::Comparison {
 public:
  Comparison(RaceChecker& checker, Site site, Access& access)
      : checker_(checker),
        site_(site),
        access_(access),
        horizon_(access.region->accesses.horizon),
        own_warp_(Stamp::of(site.warp.order.syncwarp, site.warp.block->index, site.warp.thread(0))),
        barrier_(access.is(kStrong) ? 0 : site.warp.block->order.barrier),
        seen_(access.is(kStrong) ? nullptr : seen_by_all(site.warp, access.lanes)) {}

  void run(const Deferred& outline) {
    const auto on = [&](Mask lanes, auto visit) {
      Deferred part = outline;
      part.lanes = lanes;
      for_each_granule(*access_.region, part, &access_.distances, visit);
    };
    const u64 horizon = horizon_;
    const auto load = [this, horizon](GranuleHistory& history, Stamp self, unsigned lane) {
      if (is_rival(history.write, self, horizon) && (history.write & Stamp::kSilent) == 0 &&
          !is_settled(Stamp{history.write})) {
        load_after_store(history, Stamp{history.write}, lane);
      }
      if (is_rival(history.other_write, self, horizon) && !is_settled(Stamp{history.other_write}))
        load_after_store(history, Stamp{history.other_write}, lane);
      remember_reader(history, self, horizon);
    };
    // Storing the value that is already there disturbs nobody. It must not hide this thread's own
    // earlier store, though.
    const auto silent_store = [horizon](GranuleHistory& history, Stamp self, unsigned) {
      if (history.write < horizon || !self.same_thread(Stamp{history.write}))
        history.write = self.bits | Stamp::kSilent;
    };
    const auto store = [this, horizon](GranuleHistory& history, Stamp self, unsigned lane) {
      if (is_rival(history.write, self, horizon) && !is_settled(Stamp{history.write}))
        store_after_store(Stamp{history.write}, lane);
      if (!is_blind_update()) {
        history.other_write = 0;
      } else if ((history.write & (Stamp::kStrong | Stamp::kSilent)) == Stamp::kStrong) {
        keep_farther(history.other_write, Stamp{history.write}, self, horizon);
      }
      // A loop around a swap starts from a plain load, and is right whatever that load sees.
      history.write = self.bits | (access_.swaps ? Stamp::kSilent : 0);
      if (access_.swaps) return;
      for (u64* read : {&history.read, &history.other_read}) {
        if (is_rival(*read, self, horizon) && !is_settled(Stamp{*read}))
          store_after_load(*read, lane);
      }
    };
    const Mask unchanged = access_.lanes & ~access_.changed;
    on(access_.changed, store);
    if (access_.kind == Access::Kind::store) return on(unchanged, silent_store);
    if (!access_.is(kStrong | kNonCoherent) || is_data(access_.semantics))
      return on(unchanged, load);
    on(unchanged, [this](GranuleHistory& history, Stamp self, unsigned lane) {
      special_load(history, self, lane);
    });
  }

 private:
  // An atomic that does not test its result cannot know which others came before it.
  [[nodiscard]] bool is_blind_update() const {
    return access_.kind == Access::Kind::update && !site_.instruction.is_tested;
  }

  // Most rivals are of the same block, from before a barrier, a warp's barrier or an mbarrier.
  [[nodiscard]] bool is_settled(Stamp earlier) const {
    const Time time = earlier.time();
    return earlier.same_block(own_warp_) &&
           (time < barrier_ || (earlier.same_warp(own_warp_) && time < own_warp_.time()) ||
            (seen_ != nullptr &&
             time < seen_[earlier.thread() / kLanes][static_cast<u8>(Strength::stores)].all));
  }

  [[nodiscard]] std::optional<Logged> logged(Stamp earlier) const {
    return checker_.logged(earlier);
  }
  [[nodiscard]] Semantics semantics_of(Stamp earlier) const {
    const std::optional<Logged> entry = logged(earlier);
    return entry ? entry->semantics : earlier.bits & Stamp::kStrong;
  }
  [[nodiscard]] OtherAccess other(Stamp earlier, bool is_store) const {
    const std::optional<Logged> entry = logged(earlier);
    return {is_store, earlier.block(), earlier.thread(),
            entry ? std::optional<u32>(entry->pc) : std::nullopt};
  }
  [[nodiscard]] Scope scope_to(Stamp earlier) const {
    return site_.warp.launch->shape.scope_between(earlier.block(), own_warp_.block());
  }
  [[nodiscard]] bool may_overlap_with(Stamp earlier, Semantics ignored = 0) const {
    return (earlier.bits & Stamp::kStrong) != 0 &&
           may_overlap(semantics_of(earlier), access_.semantics & ~ignored, scope_to(earlier),
                       earlier.same_warp(own_warp_));
  }

  [[nodiscard]] bool is_plain_test_of_an_atomic(Stamp earlier) const {
    const std::optional<Logged> entry = logged(earlier);
    const auto is_atomic = [](Semantics each) { return (each & (kStrong | kVolatile)) == kStrong; };
    if (!entry) return false;
    if (!access_.is(kStrong)) return site_.instruction.is_tested && is_atomic(entry->semantics);
    return is_atomic(access_.semantics) && (entry->semantics & kStrong) == 0 &&
           site_.warp.launch->program.code[entry->pc].is_tested;
  }

  // The rule that the two accesses break, if they do.
  std::optional<Rule> broken_rule(Stamp earlier, unsigned lane) const {
    const Warp& warp = site_.warp;
    const bool same_block = earlier.same_block(own_warp_);
    if (same_block && earlier.time() < warp.block->order.barrier) return std::nullopt;
    if (checker_.findings_.has(Fault::race)) return std::nullopt;
    const bool cached = access_.kind == Access::Kind::load && !access_.is(kBypassesL1) &&
                        (!access_.is(kStrong) || scope_of(access_.semantics) < scope_to(earlier));
    if (checker_.order_.precedes(earlier, warp, lane, cached)) return std::nullopt;
    const Semantics both = semantics_of(earlier) & access_.semantics;
    const bool needs_only_acquire = cached && !earlier.same_warp(own_warp_) &&
                                    checker_.order_.precedes(earlier, warp, lane, false);
    if (needs_only_acquire) return Rule::acquire;
    if (is_plain_test_of_an_atomic(earlier)) return Rule::atomic;
    if (earlier.same_warp(own_warp_)) {
      if ((both & kWarpWide) != 0) return std::nullopt;
      if ((both & kVolatile) != 0) return Rule::volatiles;
      return earlier.time() < warp.order.collective ? Rule::collective : Rule::lanes;
    }
    if (same_block) return Rule::warps;
    const bool is_narrow = ((semantics_of(earlier) | access_.semantics) & kBlockScope) != 0;
    if ((both & kStrong) != 0 && is_narrow) return Rule::scope;
    return scope_to(earlier) == Scope::cluster ? Rule::cluster : Rule::blocks;
  }

  void report(Stamp earlier, bool is_store, unsigned lane, Rule rule) {
    if (checker_.findings_.repeats(Fault::race, site_)) return;
    checker_.findings_.add(describe_race(site_, access_, lane, other(earlier, is_store), rule));
  }

  void racing_load(const GranuleHistory& history, Stamp store, unsigned lane, Rule rule) {
    if (access_.kind != Access::Kind::load) return report(store, true, lane, rule);
    const std::span own = access_.region->accesses.granules.of(access_.offset(lane), access_.size);
    const u32 bytes = access_.size / own.size();
    checker_.follow(site_, access_, lane, ((1U << bytes) - 1) << bytes * (&history - own.data()),
                    other(store, true), rule);
  }

  [[gnu::noinline]] void load_after_store(const GranuleHistory& history, Stamp store,
                                          unsigned lane) {
    if (const std::optional<Rule> rule = broken_rule(store, lane))
      racing_load(history, store, lane, *rule);
  }

  // A look at a flag, a non-coherent load, or an atomic that changes nothing.
  void special_load(GranuleHistory& history, Stamp self, unsigned lane) {
    const Stamp store{history.write};
    const bool is_loud = store.bits >= horizon_ && (store.bits & Stamp::kSilent) == 0;
    if (access_.is(kNonCoherent)) {
      if (is_loud) racing_load(history, store, lane, Rule::non_coherent);
    } else if (store.bits >= horizon_ && may_overlap_with(store)) {
      if (is_blind_update()) return;
      // Whoever has seen a flag may go on to use the word plainly.
      history.other_write = 0;
      if (!self.same_thread(store)) history.write = 0;
      if (!access_.is(kVolatile)) return;
    } else if (is_loud && !self.same_thread(store) && !is_settled(store)) {
      load_after_store(history, store, lane);
    }
    if (access_.kind == Access::Kind::load) remember_reader(history, self, horizon_);
  }

  // In Triton, shared memory is the compiler's. It has every thread that holds a copy of a value
  // store it, and after a butterfly reduction the copies differ in their rounding. Any will do.
  [[nodiscard]] bool stores_a_copy_of(Stamp earlier) const {
    const Program& program = site_.warp.launch->program;
    if (access_.region->space != Space::shared || !program.shared.empty()) return false;
    const std::optional<Logged> entry = logged(earlier);
    if (!entry || &program.code[entry->pc] != &site_.instruction) return false;
    const auto file = program.files.find(program.origins[entry->pc].source.file);
    return file != program.files.end() && file->second.ends_with(".py");
  }

  [[gnu::noinline]] void store_after_store(Stamp earlier, unsigned lane) {
    if (may_overlap_with(earlier, kVolatile) || stores_a_copy_of(earlier)) return;
    if (const std::optional<Rule> rule = broken_rule(earlier, lane))
      report(earlier, true, lane, *rule);
  }

  [[gnu::noinline]] void store_after_load(u64& read, unsigned lane) {
    const Stamp earlier{read};
    if (may_overlap_with(earlier)) {
      read = 0;  // it was a look at a flag that is now raised
      return;
    }
    if (!earlier.same_warp(own_warp_) &&
        checker_.order_.lanes_after(WarpEvent::of(earlier), site_.warp, lane_bit(lane),
                                    Strength::steps, false) != 0)
      return;
    const std::optional<Rule> rule = broken_rule(earlier, lane);
    if (!rule || (earlier.same_warp(own_warp_) && is_over(earlier, lane))) return;
    if (!earlier.same_block(own_warp_) && is_announced(earlier, lane)) return;
    LateStores& late = checker_.late_stores_;
    const bool is_followed = checker_.second_run_ ? late.has(site_, access_, lane)
                                                  : late.add(site_, access_, lane,
                                                             !earlier.same_block(own_warp_), *rule);
    if (!is_followed) return report(earlier, false, lane, *rule);
    if (!checker_.second_run_ && !checker_.unjudged_)
      checker_.unjudged_ = describe_race(site_, access_, lane, other(earlier, false), *rule);
  }

  // A load by another lane of this warp cannot be overtaken if this lane took part in it, or has
  // waited for its value. Nor can it if the two have met since, and overwrite the word together.
  [[nodiscard]] bool is_over(Stamp load, unsigned lane) const {
    const std::optional<Logged> entry = logged(load);
    if (!entry) return false;
    if ((entry->semantics & kWarpWide) != 0) return true;
    const unsigned loader = load.thread() % kLanes;
    const bool stores_too =
        has_lane(access_.lanes, loader) && access_.offset(loader) == access_.offset(lane);
    return load.time() < site_.warp.order.collective &&
           (stores_too || checker_.feeds_a_collective_(site_.warp.launch->program, entry->pc));
  }

  // Nor can one by another block, if that block has used the value and then raised a flag. CUB
  // compacts in place on the strength of this.
  bool is_announced(Stamp load, unsigned lane) {
    const std::optional<Logged> entry = logged(load);
    return entry && checker_.is_used_before_a_flag_(site_.warp.launch->program, entry->pc) &&
           checker_.order_.finished_load_precedes(load, site_.warp, lane);
  }

  RaceChecker& checker_;
  Site site_;
  Access& access_;
  u64 horizon_;
  Stamp own_warp_;  // when it last synchronised
  // A strong access goes without these two, since meeting another changes a granule's history.
  Time barrier_;
  const Knowledge::Seen* seen_;
};

void RaceChecker::follow(Site site, Access& load, unsigned lane, u16 bytes,
                         const OtherAccess& store, Rule rule) {
  follow(site, load, lane, bytes, [&] { return describe_race(site, load, lane, store, rule); });
}

std::optional<RaceChecker::Logged> RaceChecker::logged(Stamp access) const {
  if (order_.now() - access.time() >= kLogLength) return std::nullopt;
  const u32 entry = log_[access.time() % kLogLength];
  return Logged{entry % (1U << kLoggedPcBits), static_cast<Semantics>(entry >> kLoggedPcBits)};
}

AccessHistory& RaceChecker::current_history(const Warp& warp, Region& region) {
  advance_horizon(region.accesses, order_, warp, region.space);
  return region.accesses;
}

void RaceChecker::enter_all(Region& region) { enter_deferred(region); }

// Structs are kept off the usual path: copying one that was just built stalls the processor.
void RaceChecker::check(const Instruction& instruction, Warp& warp, Access& access) {
  Region& region = *access.region;
  AccessHistory& accesses = region.accesses;
  advance_horizon(accesses, order_, warp, region.space);
  const bool writes = access.kind != Access::Kind::load;
  const Parts parts = access.parts();
  const bool harmless =
      writes ? access.fresh && !access.is(kStrong) && !accesses.loaded.overlaps(parts)
             : !accesses.stored.overlaps(parts);
  (writes ? accesses.stored : accesses.loaded).include(parts);
  if (access.is(kStrong) &&
      (region.space == Space::shared || accesses.stored.span.overlaps(access.span)))
    order_.strong_access(warp, access);

  const Time now = order_.tick();
  const u32 pc = &instruction - warp.launch->program.code.data();
  log_[now % kLogLength] = pc | u32{access.semantics} << kLoggedPcBits;
  if (harmless || access.kind == Access::Kind::landing) {
    set_outline(accesses.deferred.emplace_back(), warp, access, now);
    if (!access.dense) accesses.distances.push_back(access.distances);
    accesses.deferred_parts.include(parts);
    if (has_deferred_enough(region)) enter_deferred(region);
  } else {
    compare(instruction, warp, access, now);
  }
  if (second_run_ && !writes) follow_late_stores(instruction, warp, access);
}

[[gnu::noinline]] void RaceChecker::compare(const Instruction& instruction, Warp& warp,
                                            Access& access, Time now) {
  if (access.region->accesses.deferred_parts.overlaps(access.parts()))
    enter_deferred(*access.region);
  Deferred outline;
  set_outline(outline, warp, access, now);
  Comparison(*this, {instruction, warp}, access).run(outline);
}

[[gnu::noinline]] void RaceChecker::follow_late_stores(const Instruction& instruction, Warp& warp,
                                                       Access& load) {
  const Site site{instruction, warp};
  const Program& program = warp.launch->program;
  const bool is_over_at_a_collective =
      feeds_a_collective_(program, &instruction - program.code.data());
  for (const unsigned lane : Lanes{load.lanes}) {
    if (const auto [bytes, store] =
            late_stores_.racing_with(site, load, lane, is_over_at_a_collective);
        bytes != 0)
      follow(site, load, lane, bytes, store->access, store->rule);
  }
}

void RaceChecker::start_second_run() {
  second_run_ = true;
  unjudged_.reset();
}

void RaceChecker::end_launch() {
  if (unjudged_) findings_.add(*std::exchange(unjudged_, std::nullopt));
  second_run_ = false;
  late_stores_.clear();
  feeds_a_collective_ = {};
  is_used_before_a_flag_ = {};
}

}  // namespace kassay::emulator
