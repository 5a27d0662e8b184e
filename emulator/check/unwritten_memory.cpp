// Unwritten data on its way into and out of memory.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "check/unwritten.hpp"

namespace kassay::emulator {
namespace {

// Only this many spoiled stores keep their details; the rest are still found by their bytes.
constexpr std::size_t kDetailedStores = 256;

template <class Chunk>
constexpr Chunk repeated(ByteState state) {
  return static_cast<Chunk>(0x0101010101010101 * state);
}

// The bits in which the states of `count` chunks, at offset_of(0) and on, differ from `state`.
template <class Chunk, class OffsetOf>
Chunk differences(const u8* states, ByteState state, unsigned count, OffsetOf offset_of) {
  Chunk bits = 0;
#pragma GCC unroll 8
  for (unsigned index = 0; index < count; ++index) {
    Chunk chunk;
    std::memcpy(&chunk, states + offset_of(index), sizeof chunk);
    bits |= chunk ^ repeated<Chunk>(state);
  }
  return bits;
}

// Whether every byte of all 32 lanes is in that state. Idle lanes mostly repeat an active one.
bool is_all(const Access& access, ByteState state) {
  const u8* const states = access.region->states() + access.span.start;
  if (access.dense) {
    using Line = u64 __attribute__((vector_size(kLanes)));
    Line bits{};
    for (std::size_t start = 0; start < access.span.size(); start += kLanes) {
      Line line;
      std::memcpy(&line, states + start, sizeof line);
      bits |= line ^ repeated<u64>(state);
    }
    return (bits[0] | bits[1] | bits[2] | bits[3]) == 0;
  }
  const auto of_lane = [&](unsigned lane) { return access.distances[lane]; };
  switch (access.size) {
    case 1: return differences<u8>(states, state, kLanes, of_lane) == 0;
    case 2: return differences<u16>(states, state, kLanes, of_lane) == 0;
    case 4: return differences<u32>(states, state, kLanes, of_lane) == 0;
    default:
      u64 bits = 0;
      for (u32 start = 0; start < access.size; start += sizeof bits)
        bits |= differences<u64>(states + start, state, kLanes, of_lane);
      return bits == 0;
  }
}

// Calls visit(lane, states) for the states of each lane's bytes, eight at most at a time.
template <class Visit>
void for_each_chunk(const Access& access, Visit visit) {
  u8* const first = access.region->states() + access.span.start;
  const auto in_chunks_of = [&]<class Chunk>(Chunk) {
    const unsigned size = sizeof(Chunk) < 8 ? sizeof(Chunk) : access.size;
    for (const unsigned lane : Lanes{access.lanes}) {
      for (unsigned start = 0; start < size; start += sizeof(Chunk)) {
        u8* const place = first + access.distances[lane] + start;
        Chunk chunk;
        std::memcpy(&chunk, place, sizeof chunk);
        visit(lane, chunk, place);
      }
    }
  };
  switch (access.size) {
    case 1: return in_chunks_of(u8{});
    case 2: return in_chunks_of(u16{});
    case 4: return in_chunks_of(u32{});
    default: return in_chunks_of(u64{});
  }
}

// The lanes of which some byte is in another state.
Mask lanes_not_in(const Access& access, ByteState state) {
  Mask lanes = 0;
  for_each_chunk(access, [&]<class Chunk>(unsigned lane, Chunk chunk, u8*) {
    lanes |= Mask{chunk != repeated<Chunk>(state)} << lane;
  });
  return lanes;
}

// Returns the lanes that hit padding.
Mask mark_written(Access& access) {
  if (access.region->all_written) return 0;
  u8* const states = access.region->states();
  if (access.dense && is_all(access, kUnwritten)) {
    std::memset(states + access.span.start, kWritten, access.span.size());
    access.changed = kAllLanes;
    access.fresh = true;
    return 0;
  }
  if (is_all(access, kWritten)) return 0;
  // Lane by lane, so that of several lanes that store to one place only the first changes it.
  Mask changed = 0;
  Mask padding = 0;
  u64 seen = 0;
  for_each_chunk(access, [&]<class Chunk>(unsigned lane, Chunk chunk, u8* place) {
    constexpr auto kAllWritten = repeated<Chunk>(kWritten);
    std::memcpy(place, &kAllWritten, sizeof chunk);
    changed |= Mask{chunk != kAllWritten} << lane;
    if ((chunk & repeated<Chunk>(kPadding)) != 0) padding |= lane_bit(lane);
    seen |= chunk;
  });
  access.changed |= changed;
  access.fresh = seen == kUnwritten;
  return padding;
}

bool has_derived(Region& region, u64 offset, u64 size) {
  return !region.all_written && std::memchr(region.states() + offset, kDerived, size) != nullptr;
}

}  // namespace

Mask lanes_not_written(const Access& access) {
  if (access.region->all_written || is_all(access, kWritten)) return access.racing;
  return access.racing | lanes_not_in(access, kWritten);
}

template <class Describe>
Source UnwrittenChecker::source_for(const void* key, Describe describe) {
  const auto [entry, added] = source_by_instruction_.try_emplace(key, sources_.size());
  if (added) sources_.push_back({Fault::unwritten_value, describe()});
  return entry->second;
}

Source UnwrittenChecker::absent_lane(Site site) {
  return source_for(&site.instruction, [&] {
    return fmt::format("a lane that took no part in the shuffle at PTX line {}",
                       line_of(site.warp.launch->program, site.instruction));
  });
}

Word UnwrittenChecker::inspect(Site site, const Access& access, unsigned lane, unsigned start,
                               unsigned size) {
  Word word;
  if (has_lane(access.racing, lane) &&
      (access.racing_bytes[lane] >> start & ((1U << size) - 1)) != 0)
    return {.unwritten = ~0U >> (32 - 8 * size), .source = access.race};
  if (access.region->all_written) return word;
  const u64 offset = access.offset(lane) + start;
  const u8* states = access.region->states() + offset;
  for (unsigned byte = 0; byte < size; ++byte) {
    if (states[byte] == kWritten) continue;
    word.unwritten |= 0xffU << 8 * byte;
    if (states[byte] == kDerived) {
      if (const Source known = source_by_byte_[access.data(lane) + start + byte]; known != 0)
        word.source = known;
      continue;
    }
    if (byte > 0 && states[byte - 1] == states[byte]) continue;
    word.source = source_for(&site.instruction, [&] {
      const Program& program = site.warp.launch->program;
      return fmt::format("{} loaded at PTX line {} (first at {})",
                         states[byte] == kPadding ? "padding" : "unwritten memory",
                         line_of(program, site.instruction),
                         describe_place(program, *access.region, offset + byte));
    });
  }
  return word;
}

void UnwrittenChecker::mark(Site site, const Access& access, unsigned lane, unsigned start,
                            unsigned size, const Word& word) {
  if (word.unwritten << (32 - 8 * size) == 0) return;
  Region& region = *access.region;
  const u64 offset = access.offset(lane) + start;
  for (unsigned byte = 0; byte < size; ++byte) {
    if ((word.unwritten >> 8 * byte & 0xff) == 0) continue;
    region.states()[offset + byte] = kDerived;
    source_by_byte_.set(access.data(lane) + start + byte, follows_unknown_data ? 0 : word.source);
  }
  if (follows_unknown_data) return;
  const Finding& source = sources_[word.source];
  // Memory that is no operand outlives the call, so a race that ends there matters too.
  if (source.fault == Fault::race && region.space == Space::global && !region.is_operand &&
      spoiled_.size() < kDetailedStores) {
    spoiled_.push_back({&region, offset, size, source});
  }
  if (!region.is_result) return;
  if (std::ranges::find(spoiled_results_, &region) == spoiled_results_.end()) {
    spoiled_results_.push_back(&region);
  }
  if (spoiled_.size() >= kDetailedStores) return;
  if (source.fault == Fault::race) return spoiled_.push_back({&region, offset, size, source});
  const std::string what =
      fmt::format("{} gets a value that comes from {}",
                  describe_place(site.warp.launch->program, region, offset), source.message);
  spoiled_.push_back({&region, offset, size, describe(Fault::unwritten_value, what, site, lane)});
}

void UnwrittenChecker::loaded(Site site, const Access& access, const Layout& layout) {
  const Mask lanes = lanes_not_written(access);
  // Most are the padding of a tile, of which no byte was ever written.
  if (lanes != 0 && access.racing == 0 && layout.piece == 4 &&
      (lanes & lanes_not_in(access, kUnwritten)) == 0) {
    const Source source = inspect(site, access, first_lane(lanes), 0, 4).source;
    for (const RowIndex row : layout.rows) site.warp.shadow.spoil(row, lanes, source);
    return;
  }
  for (const unsigned lane : Lanes{lanes}) {
    for (unsigned i = 0; i < layout.rows.size(); ++i) {
      const Word word = inspect(site, access, lane, i * layout.piece, layout.piece);
      site.warp.shadow.set(layout.rows[i], lane, word.unwritten, word.source);
    }
  }
}

void UnwrittenChecker::stored(Site site, Access& access, const Layout& layout) {
  if (const Mask padding = mark_written(access); padding != 0) {
    findings_.stop(Fault::out_of_bounds,
                   describe_access(site.warp.launch->program, access, first_lane(padding)) +
                       " is out of bounds: those bytes are not part of it",
                   site, first_lane(padding));
  }
  const RegisterShadow& shadow = site.warp.shadow;
  for (unsigned i = 0; i < layout.rows.size(); ++i) {
    const RowIndex row = layout.rows[i];
    for (const unsigned lane : Lanes{shadow.lanes(row) & access.lanes}) {
      mark(site, access, lane, i * layout.piece, layout.piece,
           {.unwritten = shadow.bits(row, lane), .source = shadow.source(row)});
    }
  }
}

void UnwrittenChecker::updated(Site site, Access& access, const Layout& operands,
                               const Layout& results, bool overwrites) {
  RegisterShadow& shadow = site.warp.shadow;
  Mask spoiled = lanes_not_written(access);
  for (const RowIndex row : operands.rows) spoiled |= shadow.lanes(row) & access.lanes;
  if (spoiled == 0) return;
  // Lanes may update the same word, so each must see what the one before it left.
  const Mask lanes = access.lanes;
  access.dense = false;
  for (const unsigned lane : Lanes{lanes}) {
    Word old;
    Word fresh;
    for (unsigned start = 0; start < access.size && old.unwritten == 0; start += results.piece) {
      old = inspect(site, access, lane, start, results.piece);
    }
    if (!overwrites && old.unwritten != 0) fresh = {.unwritten = ~0U, .source = old.source};
    for (const RowIndex row : operands.rows) {
      if (shadow.bits(row, lane) != 0) fresh = {.unwritten = ~0U, .source = shadow.source(row)};
    }
    access.lanes = lane_bit(lane);
    if (access.swaps && access.size == 4 && old.unwritten != 0 &&
        old.unwritten == shadow.bits(operands.rows[0], lane)) {
      swapped(site, access, operands, results.rows[0], old);
      continue;
    }
    stored(site, access, {});
    for (unsigned i = 0; i < results.rows.size(); ++i) {
      mark(site, access, lane, i * results.piece, results.piece, fresh);
      shadow.set(results.rows[i], lane, old.unwritten != 0 ? ~0U : 0, old.source);
    }
  }
  access.lanes = lanes;
}

// This is how half a word is updated. The other half is only written back, and stays as it was.
void UnwrittenChecker::swapped(Site site, Access& access, const Layout& operands, RowIndex result,
                               Word old) {
  const unsigned lane = first_lane(access.lanes);
  Warp& warp = site.warp;
  warp.shadow.set(result, lane, old.unwritten, old.source);
  old.value = warp[result][lane];
  if (old.value != warp[operands.rows[0]][lane]) return;
  const RowIndex offered = operands.rows[2];
  Word fresh{warp[offered][lane], warp.shadow.bits(offered, lane), warp.shadow.source(offered)};
  u8* const states = access.region->states() + access.offset(lane);
  std::array<u8, 4> before{};
  std::copy_n(states, before.size(), before.begin());
  u32 kept = 0;
  for (unsigned byte = 0; byte < before.size(); ++byte) {
    const u32 bits = 0xffU << 8 * byte;
    if (before[byte] == kWritten || (fresh.unwritten & bits) == 0 ||
        ((fresh.value ^ old.value) & bits) != 0)
      continue;
    kept |= bits;
    if (before[byte] == kPadding) states[byte] = kUnwritten;  // so that it is no store to padding
  }
  stored(site, access, {});
  for (unsigned byte = 0; byte < before.size(); ++byte) {
    if ((kept >> 8 * byte & 1) != 0) states[byte] = before[byte];
  }
  fresh.unwritten &= ~kept;
  mark(site, access, lane, 0, 4, fresh);
}

void UnwrittenChecker::copied(Region& to, u64 to_offset, Region& from, u64 from_offset, u64 size) {
  if (from.all_written) return to.set_states(to_offset, size, kWritten);
  u8* const target = to.states() + to_offset;
  std::memmove(target, from.states() + from_offset, size);
  std::replace_if(target, target + size, [](u8 state) { return state != kWritten; }, kDerived);
  const auto* const first = static_cast<const u8*>(std::memchr(target, kDerived, size));
  if (first == nullptr || follows_unknown_data) return;
  const u64 skipped = first - target;
  for (u64 byte = skipped; byte < size && !source_by_byte_.empty(); ++byte) {
    if (target[byte] != kDerived) continue;
    if (const Source source = source_by_byte_[&from.data[from_offset + byte]]; source != 0)
      source_by_byte_.set(&to.data[to_offset + byte], source);
  }
  if (!to.is_result) return;
  spoiled_results_.push_back(&to);
  if (race_behind(&to.data[to_offset + skipped]) != nullptr) return;
  spoiled_.push_back(
      {&to,
       to_offset + skipped,
       1,
       {Fault::unwritten_value,
        fmt::format("byte {} of {} is copied from byte {} of {}, which holds unwritten data",
                    to_offset + skipped - to.origin, to.name, from_offset + skipped - from.origin,
                    from.name)}});
}

const Finding* UnwrittenChecker::race_behind(const u8* byte) const {
  const Finding* const origin = origin_of(byte);
  return origin != nullptr && origin->fault == Fault::race ? origin : nullptr;
}

void UnwrittenChecker::copied_to_host(Region& from, u64 offset, u64 size) {
  if (race_by_instruction_.empty() || !has_derived(from, offset, size)) return;
  for (u64 byte = offset; byte < offset + size; ++byte) {
    if (from.states()[byte] != kDerived) continue;
    if (const Finding* race = race_behind(&from.data[byte])) return findings_.add(*race);
  }
}

void UnwrittenChecker::rewind(Checkpoint to) {
  spoiled_.resize(to.stores);
  spoiled_results_.resize(to.results);
}

void UnwrittenChecker::forget(const Region& region) {
  std::erase(spoiled_results_, &region);
  std::erase_if(spoiled_, [&](const Spoiled& store) { return store.region == &region; });
}

void UnwrittenChecker::finish() {
  for (const Spoiled& store : spoiled_) {
    if (has_derived(*store.region, store.offset, store.size)) findings_.add(store.finding);
  }
  for (Region* region : spoiled_results_) {
    if (!has_derived(*region, 0, region->size)) continue;
    const u8* const states = region->states();
    const u64 offset = std::find(states, states + region->size, kDerived) - states;
    if (const Finding* race = race_behind(&region->data[offset])) {
      findings_.add(*race);
      continue;
    }
    findings_.add({Fault::unwritten_value,
                   fmt::format("byte {} of {} holds a value that comes from unwritten data",
                               offset - region->origin, region->name)});
  }
  spoiled_.clear();
  spoiled_results_.clear();
  sources_.resize(1);
  source_by_instruction_ = {};
  race_by_instruction_ = {};
  source_by_byte_ = {};
}

}  // namespace kassay::emulator
