#include "check/dependent_launch.hpp"

#include <fmt/core.h>

namespace kassay::emulator {

// A few entries stay, empty, since allocating them again is much of a small launch's time.
void DependentLaunches::clear() {
  constexpr std::size_t kMostKept = 8;
  if (running_.size() > kMostKept) running_.clear();
  for (auto& [stream, running] : running_) running.kernels.clear();
}

void DependentLaunches::follow_caller(u64 stream, u64 number, const Region* first_input) {
  Running& running = running_[stream];
  running.number = number;
  running.kernels.clear();
  running.kernels.emplace_back();
  first_input_ = first_input;
}

void DependentLaunches::start_operation(u64 stream, u64 number, const StreamClock& finished) {
  stream_ = stream;
  overlapped_.kernels.clear();
  std::swap(overlapped_, running_[stream]);
  if (finished.includes(stream, overlapped_.number)) overlapped_.kernels.clear();
  overlapped_.number = number;
}

void DependentLaunches::follow_unseen_kernel(std::string name, std::vector<Interval> stored) {
  overlapped_.kernels = {{.name = std::move(name), .stored = std::move(stored)}};
  std::swap(running_[stream_], overlapped_);
}

void DependentLaunches::start_launch(const Launch& launch) {
  is_active_ = launch.shape.is_dependent && !overlapped_.kernels.empty();
  current_ = {launch.program.name, {order_.launch_started()}, {asynchronous_.next_access()}};
  early_triggers_ = 0;
}

// If all its blocks let the next kernel start before they wait, that may overlap earlier ones too.
void DependentLaunches::end_launch(const Launch& launch) {
  constexpr std::size_t kLongestChain = 16;
  std::vector<Kernel>& kernels = overlapped_.kernels;
  if (!std::exchange(is_active_, false) || early_triggers_ != launch.shape.grid.count())
    kernels.clear();
  if (kernels.size() == kLongestChain) kernels.erase(kernels.begin());
  current_.times.end = order_.tick();
  current_.async_accesses.end = asynchronous_.next_access();
  for (u32 number = current_.async_accesses.start;
       !current_.triggers.empty() && number < current_.async_accesses.end; ++number) {
    const AsyncAccess& access = asynchronous_[number];
    const auto trigger = current_.triggers.find(access.issued.block());
    if (access.agent == AsyncAccess::Agent::load && trigger != current_.triggers.end() &&
        !asynchronous_.was_over(access, trigger->second))
      current_.outlasting.insert(current_.outlasting.end(), number);
  }
  kernels.push_back(std::move(current_));
  std::swap(running_[stream_], overlapped_);
}

void DependentLaunches::trigger(const Warp& warp) {
  const Block& block = *warp.block;
  if (current_.triggers.try_emplace(block.index & Stamp::kBlockMask, order_.tick()).second &&
      std::ranges::none_of(block.warps, &Warp::waited_for_grids))
    ++early_triggers_;
}

void DependentLaunches::wait(Warp& warp, Mask lanes) {
  if (!is_active_ || (lanes & ~warp.waited_for_grids) == 0) return;
  warp.waited_for_grids |= lanes;
  asynchronous_.saw({asynchronous_.made(warp.block->cluster->grid_waits), 1}, warp, lanes);
}

// A kernel's stores may be late even if it never triggers. Its loads are over when it does.
DependentLaunches::Conflict DependentLaunches::conflict_of(const Access& access,
                                                           unsigned lane) const {
  const Region& region = *access.region;
  const AccessHistory& accesses = region.accesses;
  const u64 offset = access.offset(lane);
  const bool changes = has_lane(access.changed, lane);
  if (access.kind == Access::Kind::store && !changes) return {};
  for (const Kernel& kernel : overlapped_.kernels) {
    if (kernel.name.empty() && &region == first_input_) return {&kernel, true};
    const auto is_in = [](Interval range, u64 point) { return range.overlaps({point, point + 1}); };
    if (std::ranges::any_of(kernel.stored,
                            [&](Interval part) { return is_in(part, region.address + offset); }))
      return {&kernel, true};
    if (accesses.asynchronous) {
      const AsyncHistory& history = accesses.asynchronous[offset / 16];
      if (is_in(kernel.async_accesses, history.write) &&
          (history.written & access.bytes_of_sixteen(lane)) != 0)
        return {&kernel, true};
      if (changes && (history.read & access.bytes_of_sixteen(lane)) != 0 &&
          std::ranges::any_of(history.reads,
                              [&](u32 read) { return kernel.outlasting.contains(read); }))
        return {&kernel, false};
    }
    for (const GranuleHistory& history : accesses.granules.around(offset, access.size)) {
      if (is_in(kernel.times, Stamp{history.write}.time()) &&
          (history.write & Stamp::kSilent) == 0) {
        return {&kernel, true,
                (history.write & Stamp::kStrong) != 0 && access.is(kStrong) &&
                    !is_data(access.semantics)};
      }
      for (const Stamp read : {Stamp{history.read}, Stamp{history.other_read}}) {
        const auto trigger = changes ? kernel.triggers.find(read.block()) : kernel.triggers.end();
        if (trigger != kernel.triggers.end() &&
            is_in({trigger->second, kernel.times.end}, read.time()))
          return {&kernel, false};
      }
    }
  }
  return {};
}

void DependentLaunches::check(Site site, Access& access, Mask lanes, bool is_asynchronous) {
  Region& region = *access.region;
  Warp& warp = site.warp;
  if (region.space != Space::global) return;
  // The earlier kernel's deferred accesses would be dropped at this launch's first.
  if (!region.accesses.deferred.empty() &&
      Stamp{region.accesses.horizon}.time() < order_.launch_started())
    RaceChecker::enter_all(region);
  Mask early = lanes & ~warp.waited_for_grids;
  if (early != 0) {
    warp.waited_for_grids |= asynchronous_.lanes_after({warp.block->cluster->grid_waits, 1}, 0,
                                                       warp, early, Strength::steps);
    early &= ~warp.waited_for_grids;
  }
  if (early == 0) return;
  const Program& program = warp.launch->program;
  if (overlapped_.kernels.front().name.empty() && region.is_operand && &region != first_input_) {
    unchecked_.insert(
        fmt::format("whether the caller's last kernel is done with {}, which {} uses before "
                    "griddepcontrol.wait",
                    region.name, program.name));
  }
  for (const unsigned lane : Lanes{is_asynchronous ? access.lanes : early}) {
    const Conflict conflict = conflict_of(access, lane);
    if (conflict.with == nullptr) continue;
    if (conflict.is_flag) {
      // A look at that kernel's flag is taken for a wait of the kernels' own making.
      if (site.instruction.is_tested) return wait(warp, early);
      continue;
    }
    const auto finding = [&] {
      const std::string& name = conflict.with->name;
      return describe(
          Fault::race,
          fmt::format("{} races with a {} by {}, which a dependent launch may overlap: put "
                      "griddepcontrol.wait, or cudaGridDependencySynchronize(), before it",
                      describe_access(program, access, lane), conflict.is_store ? "store" : "load",
                      name.empty() ? "the caller's last kernel" : "kernel " + name),
          site, is_asynchronous ? first_lane(lanes) : lane);
    };
    if (access.kind == Access::Kind::load && !is_asynchronous) {
      races_.follow(site, access, lane, 0xffff, finding);
    } else {
      if (!findings_.repeats(Fault::race, site)) findings_.add(finding());
      return;
    }
  }
}

}  // namespace kassay::emulator
