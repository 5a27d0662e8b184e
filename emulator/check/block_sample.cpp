#include "check/block_sample.hpp"

#include <cstring>

#include "check/unwritten.hpp"
#include "machine/dataflow.hpp"

namespace kassay::emulator {
namespace {

constexpr u64 kZones = SparsePages::kZones;
constexpr double kConclusiveChance = 1e-9;

// In warp instructions.
constexpr u64 kLaunchSteps = 1 << 19;
constexpr u64 kConclusiveLaunchSteps = 1 << 26;
// A launcher may split its work into thousands of launches. Past the first number only the last
// block of each runs, and past the second none.
constexpr u64 kStepsOfFullShares = 1 << 24;
constexpr u64 kCallSteps = 1 << 27;

}  // namespace

bool BlockSample::has_had_its_share(const Launch& launch) const {
  const u64 started = launch_.started.size();
  if (started == launch.shape.clusters().count() || steps_ + launch.steps > kCallSteps) return true;
  if (started == 0) return false;
  if (blocks_ == Blocks::conclusive_sample && launch.steps < kConclusiveLaunchSteps &&
      launch_.miss_chance > kConclusiveChance && !launch_.is_opaque && !launch_.talks)
    return false;
  constexpr u64 kHopelessGrid = 1 << 14;
  constexpr u64 kEnoughBlocks = 256;
  return launch.steps > kLaunchSteps || steps_ > kStepsOfFullShares ||
         (launch.shape.clusters().count() > kHopelessGrid && started >= kEnoughBlocks);
}

// The blocks before the last take turns with random ones: a later launch may need all that they
// store, and the last may be idle.
std::optional<u64> BlockSample::next_block(const Launch& launch) {
  constexpr u64 kTurnsOfNeighbours = 64;
  if (has_had_its_share(launch)) return std::nullopt;
  const u64 count = launch.shape.clusters().count();
  const u64 turn = launch_.started.size();
  u64 block = turn == 1                                    ? 0
              : turn % 2 == 0 && turn < kTurnsOfNeighbours ? count - 1 - turn / 2
                                                           : random_() % count;
  while (!launch_.started.insert(block).second) block = random_() % count;
  return block;
}

void BlockSample::note_strong_access(Site site) {
  const Program& program = site.warp.launch->program;
  const auto [entry, is_new] = launch_.result_is_used.try_emplace(&site.instruction);
  if (is_new) entry->second = is_used(program, &site.instruction - program.code.data());
  launch_.talks = launch_.talks || entry->second;
}

// A loop whose counter wraps goes round the same zones for ever, and has shown all after one round.
void BlockSample::note_zone(Site site, const Access& access) {
  auto visit = std::ranges::find(visits_, access.region, &Visit::region);
  if (visit == visits_.end()) visit = visits_.insert(visit, {access.region});
  const SparsePages& pages = *access.region->sparse;
  const u64 zone = pages.zone_of(access.span.start);
  visit->zones.set(zone);
  if (site.warp.index != 0) return;
  visit->furthest_zone = std::max(visit->furthest_zone, zone);
  if (zone != 0 || visit->furthest_zone < kZones / 8 || pages.end_was_touched() ||
      visit->zones.count() <= visit->furthest_zone)
    return;
  has_gone_round_ = true;
  throw Stopped{Fault::step_budget};
}

void BlockSample::accessed(Site site, const Access& access) {
  constexpr u64 kMostUnknownLoads = 1 << 14;
  Region& region = *access.region;
  if (region.space != Space::global) return;
  const bool loads = access.kind == Access::Kind::load;
  if (!loads) launch_.stored.insert(&region);
  if (region.writable && access.is(kStrong) && access.kind != Access::Kind::store)
    note_strong_access(site);
  if (loads && lanes_not_written(access) != 0 && ++unknown_loads_ > kMostUnknownLoads)
    throw Stopped{Fault::unwritten_value};
  if (!region.sparse) return;
  if (access.kind == Access::Kind::store && access.dense) {
    region.sparse->note_store(access.span);
  } else if (access.kind == Access::Kind::store) {
    for (const unsigned lane : Lanes{access.lanes})
      region.sparse->note_store({access.offset(lane), access.offset(lane) + access.size});
  }
  note_zone(site, access);
}

// A block counts for the zones that it touched in the large operands. One that touched none counts
// for a small part of a zone, since every block of a faulty launch may be idle.
void BlockSample::end_block(bool finished) {
  constexpr u64 kLargeBytes = u64{1} << 31;
  constexpr double kShareOfIdleBlock = 1.0 / kZones;
  std::optional<std::size_t> zones;
  for (const Visit& visit : std::exchange(visits_, {})) {
    launch_.touched.insert(visit.region);
    visit.region->sparse->end_block(finished);
    if (visit.region->size >= kLargeBytes)
      zones = std::min(zones.value_or(kZones - 1), visit.zones.count());
  }
  launch_.miss_chance *= 1 - (zones ? static_cast<double>(*zones) : kShareOfIdleBlock) / kZones;
  launch_.finished += finished ? 1 : 0;
  if (!std::exchange(has_gone_round_, false) && !finished) launch_.is_opaque = true;
  unknown_loads_ = 0;
}

void BlockSample::end_launch(const Launch& launch, Findings& findings) {
  LaunchState state = std::exchange(launch_, {});
  steps_ += launch.steps;
  const bool is_partial = state.finished != launch.shape.clusters().count();
  if (is_partial) {
    has_left_out_ = true;
    const bool all_started = state.started.size() == launch.shape.clusters().count();
    if (state.is_opaque || state.talks || (!all_started && state.miss_chance > kConclusiveChance))
      is_conclusive_ = false;
    // The other blocks may store wherever the parameters point.
    for (u64 offset = 0; offset + sizeof(u64) <= launch.parameters.size; offset += sizeof(u64)) {
      u64 address = 0;
      std::memcpy(&address, &launch.parameters.data[offset], sizeof address);
      Region* const region = launch.memory.find_on_device(address);
      if (region != nullptr && region->sparse && region->writable) state.stored.insert(region);
    }
  }
  for (Region* const region : state.touched) {
    if (!is_partial || state.talks) region->sparse->end_launch(false);
  }
  if (!is_partial) return;
  for (Region* const region : state.stored) {
    if (region->sparse) {
      region->sparse->end_launch(true);
    } else if (region->host == Host::none) {
      region->set_states(0, region->size, kDerived);
    } else {
      findings.add({Fault::unsupported, kHostNeedsAllBlocks});
    }
  }
}

}  // namespace kassay::emulator
