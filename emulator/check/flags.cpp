#include "check/flags.hpp"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

namespace kassay::emulator {
namespace {

// Those of a log's events that lie after one time, and no later than another.
template <class Events>
auto between(Events& events, Time after, Time until) {
  const auto time = [](const auto& event) { return event.where.at; };
  return std::span(std::ranges::upper_bound(events, after, {}, time),
                   std::ranges::upper_bound(events, std::max(after, until), {}, time));
}

constexpr std::array kScopes{Scope::block, Scope::cluster, Scope::device};

u32 block_of(const Warp& warp) { return warp.block->index & Stamp::kBlockMask; }

}  // namespace

// Walks back from a look at a flag to a fence that follows the access.
class Flags::Search {
 public:
  // A shallow search follows a single flag.
  Search(Flags& flags, Stamp access, bool deep)
      : flags_(flags), access_(access), deep_(deep), id_(++flags.searches_) {}

  // Only writes from just as far away as `scope` are tried.
  std::optional<Position> from(const Look& look, Scope scope) {
    try_writes(look, scope);
    while (!found_ && !pending_.empty()) {
      const Look& next = *pending_.back();
      pending_.pop_back();
      for (const Scope each : kScopes) {
        if (each <= next.scope()) try_writes(next, each);
      }
    }
    return found_;
  }

 private:
  bool is_new(Event& event, Mask lanes) const {
    if (std::exchange(event.search, id_) != id_) event.searched = 0;
    return (lanes & ~std::exchange(event.searched, event.searched | lanes)) != 0;
  }

  void try_writes(const Look& look, Scope scope) {
    if (scope == Scope::cluster && flags_.shape_.cluster.count() == 1) return;
    const auto try_block = [&](u32 block, std::vector<Event>& writes) {
      if (flags_.shape_.scope_between(block, look.where.block) != scope) return;
      for (Event& write : between(writes, access_.time(), look.where.at) | std::views::reverse) {
        if (found_) return;
        if (write.scope() >= scope) try_fences(write, scope);
      }
    };
    auto& writes = look.flag->writes;
    if (deep_) {
      for (auto& [block, of_block] : writes) try_block(block, of_block);
    } else if (const auto own = writes.find(access_.block()); own != writes.end()) {
      try_block(own->first, own->second);
    }
  }

  void try_fences(Event& write, Scope scope) {
    const Position& where = write.where;
    if (scope == Scope::device && !is_new(write, where.lanes)) return;
    BlockLog& log = flags_.blocks_[where.block];
    if ((write.semantics & kReleases) != 0) try_fence(log, where, where.lanes);
    for (Event& fence : between(log.fences, access_.time(), where.at)) {
      if (found_) return;
      if ((fence.semantics & kReleases) == 0 || fence.scope() < scope) continue;
      const Mask lanes = where.lanes_before(fence.where, where.lanes);
      if (is_new(fence, lanes)) try_fence(log, fence.where, lanes);
    }
  }

  void try_fence(BlockLog& log, const Position& fence, Mask lanes) {
    if (fence.follows(access_, lanes)) {
      found_ = fence;
      found_->lanes = lanes;
    }
    if (found_ || !deep_) return;
    for (Look& look : between(log.looks, access_.time(), fence.at)) {
      if (fence.lanes_before(look.where, lanes) != 0 && is_new(look, kAllLanes))
        pending_.push_back(&look);
    }
  }

  Flags& flags_;
  Stamp access_;
  bool deep_;
  u64 id_;
  std::vector<const Look*> pending_;
  std::optional<Position> found_;
};

void Flags::start_launch(const LaunchShape& shape) {
  shape_ = shape;
  if (!blocks_.empty()) blocks_.clear();
  if (!flags_.empty()) flags_.clear();
}

void Flags::fence(const Position& where, Semantics semantics) {
  blocks_[where.block].fences.push_back({where, semantics});
}

void Flags::write(const Warp& warp, unsigned lane, Time now, const void* flag,
                  Semantics semantics) {
  const auto log = blocks_.find(block_of(warp));
  const Time fenced =
      log == blocks_.end() || log->second.fences.empty() ? 0 : log->second.fences.back().where.at;
  const bool releases = (semantics & kReleases) != 0;
  if (!releases && fenced == 0) return;
  Flag& written = flags_[flag];
  std::vector<Event>& writes = written.writes[block_of(warp)];
  if (!writes.empty() && writes.back().where.warp == warp.index &&
      writes.back().semantics == semantics) {
    Position& last = writes.back().where;
    if (last.at == now) last.lanes |= lane_bit(lane);
    const bool nothing_new =
        !releases && last.at > std::max({fenced, warp.order.collective, warp.block->order.barrier});
    if (has_lane(last.lanes, lane) && (last.at == now || nothing_new)) return;
  }
  writes.push_back({Position::of(warp, lane_bit(lane), now), semantics});
  written.written = now;
}

void Flags::look(const Warp& warp, unsigned lane, Time now, const void* flag, Semantics semantics) {
  const auto found = flags_.find(flag);
  if (found == flags_.end()) return;
  std::vector<Look>& looks = blocks_[block_of(warp)].looks;
  const auto [last, is_first] =
      found->second.last_look.try_emplace(block_of(warp) * kLanes + warp.index);
  if (!is_first && looks[last->second].semantics == semantics) {
    Position& where = looks[last->second].where;
    if (where.at == now) where.lanes |= lane_bit(lane);
    if (has_lane(where.lanes, lane) && where.at >= found->second.written) return;
  }
  last->second = looks.size();
  looks.push_back({{Position::of(warp, lane_bit(lane), now), semantics}, &found->second});
}

bool Flags::has_taken_effect(const BlockLog& log, const Look& look, const Position& here,
                             Scope scope, bool needs_acquire) {
  if (look.scope() < scope || here.lanes_before(look.where, here.lanes) == 0) return false;
  if (!needs_acquire || (look.semantics & kAcquires) != 0) return true;
  return std::ranges::any_of(between(log.fences, look.where.at, here.at), [&](const Event& fence) {
    const Mask lanes = here.lanes_before(fence.where, here.lanes);
    return (fence.semantics & kAcquires) != 0 && fence.scope() >= scope && lanes != 0 &&
           fence.where.lanes_before(look.where, lanes) != 0;
  });
}

bool Flags::hands_over(Stamp access, const Position& here, bool needs_acquire) {
  const auto found = blocks_.find(here.block);
  if (found == blocks_.end()) return false;
  BlockLog& log = found->second;
  if (const auto known = log.chains.find(access.block()); known != log.chains.end()) {
    const Chain& chain = known->second;
    if (chain.fence.follows(access, chain.fence.lanes) &&
        has_taken_effect(log, log.looks[chain.look], here, chain.scope, needs_acquire)) {
      return true;
    }
  }
  const Scope direct = shape_.scope_between(access.block(), here.block);
  for (const bool deep : {false, true}) {
    Search search(*this, access, deep);
    for (const Look& look : between(log.looks, access.time(), here.at) | std::views::reverse) {
      if (!deep && !look.flag->writes.contains(access.block())) continue;
      for (const Scope scope : kScopes) {
        if ((!deep && scope != direct) || !has_taken_effect(log, look, here, scope, needs_acquire))
          continue;
        const std::optional<Position> fence = search.from(look, scope);
        if (!fence) continue;
        log.chains[access.block()] = {static_cast<std::size_t>(&look - log.looks.data()), scope,
                                      *fence};
        return true;
      }
    }
  }
  return false;
}

}  // namespace kassay::emulator
