// Unwritten data on its way from register to register.
#include <fmt/core.h>

#include <algorithm>

#include "check/unwritten.hpp"

namespace kassay::emulator {
namespace {

constexpr unsigned kScratchInputs = 6;

// For instructions that move, select or combine single bits: a result bit is unwritten if it
// changes when the unwritten input bits do. Running the instruction itself answers that exactly,
// with no second copy of its meaning.
void propagate_bits(const Instruction& instruction, Warp& warp, Mask lanes, Source source) {
  Instruction trial = instruction;
  for (unsigned i = 0; i < trial.input_count; ++i) trial.in[i] = kScratchRow + i;
  for (unsigned i = 0; i < trial.output_count; ++i) trial.out[i] = kScratchRow + kScratchInputs + i;

  std::array<Row, kScratchInputs> unwritten;
  unsigned spoiled_inputs = 0;
  for (unsigned i = 0; i < trial.input_count; ++i) {
    unwritten[i] = warp.shadow.bits_of_lanes(instruction.in[i], lanes);
    if ((warp.shadow.lanes(instruction.in[i]) & lanes) != 0) spoiled_inputs |= 1U << i;
  }
  const auto run = [&](unsigned raised_inputs) {
    for (unsigned i = 0; i < trial.input_count; ++i) {
      const u32 raised = (raised_inputs >> i & 1) != 0 ? ~0U : 0;
      const Row& given = warp[instruction.in[i]];
      Row& tried = warp[trial.in[i]];
      KASSAY_INDEPENDENT_LANES
      for (unsigned lane = 0; lane < kLanes; ++lane)
        tried[lane] = select(raised, given[lane], unwritten[i][lane]);
    }
    trial.execute(trial, warp, kAllLanes);
    return std::array{warp[trial.out[0]], warp[trial.out[1]]};
  };
  const std::array<Row, 2> baseline = run(0);
  std::array<Row, 2> changed{};
  for (unsigned subset = spoiled_inputs; subset != 0; subset = (subset - 1) & spoiled_inputs) {
    const std::array<Row, 2> results = run(subset);
    for (unsigned i = 0; i < trial.output_count; ++i) {
      for (unsigned lane = 0; lane < kLanes; ++lane) {
        changed[i][lane] |= results[i][lane] ^ baseline[i][lane];
      }
    }
  }
  for (unsigned i = 0; i < trial.output_count; ++i)
    warp.shadow.set_lanes(instruction.out[i], lanes, changed[i], source);
}

u32 spoiled_halves(const Instruction& instruction, const RegisterShadow& shadow, unsigned lane) {
  u32 high = 0;
  u32 low = 0;
  if (instruction.flow == Flow::packs) {
    high = shadow.bits(instruction.in[0], lane);
    low = shadow.bits(instruction.in[1], lane);
  } else {
    for (const RowIndex row : instruction.inputs()) {
      high |= shadow.bits(row, lane) >> 16;
      low |= shadow.bits(row, lane) & 0xffff;
    }
  }
  return (high != 0 ? 0xffff0000 : 0) | (low != 0 ? 0xffff : 0);
}

}  // namespace

void UnwrittenChecker::steers(Site site, Mask lanes, Source source, const char* what) {
  if (lanes == 0) return;
  if (follows_unknown_data) throw Stopped{Fault::unwritten_value};
  if (findings_.repeats(sources_[source].fault, site)) return;
  if (sources_[source].fault == Fault::race) return findings_.add(sources_[source]);
  findings_.add(Fault::unwritten_value,
                fmt::format("{} depends on {}", what, sources_[source].message), site,
                first_lane(lanes));
}

Mask UnwrittenChecker::unwritten_guard(Site site, Mask lanes) {
  const Instruction& instruction = site.instruction;
  Warp& warp = site.warp;
  const Program& program = warp.launch->program;
  const Source source = warp.shadow.source(instruction.guard);
  const u32 pc = &instruction - program.code.data();
  const auto [known, is_new] = choices_.try_emplace(&instruction);
  if (is_new) known->second = pure_choice_at(program, pc);
  const std::optional<PureChoice>& choice = known->second;
  if (!choice) {
    steers(site, lanes, source,
           instruction.flow == Flow::memory ? "whether memory is accessed" : "a branch");
    return 0;
  }
  // Whichever way these lanes would go, all that they might compute is unwritten.
  for (const RowIndex row : choice->rows) warp.shadow.spoil(row, lanes, source);
  if (instruction.role == Role::branch) warp.fork({choice->end, lanes, warp.running.depth});
  return lanes;
}

void UnwrittenChecker::propagate(Site site, Mask lanes) {
  const Instruction& instruction = site.instruction;
  RegisterShadow& shadow = site.warp.shadow;
  Mask spoiled = 0;
  Source source = 0;
  for (const RowIndex row :
       instruction.inputs().first(instruction.flow == Flow::memory ? 2 : instruction.input_count)) {
    if ((shadow.lanes(row) & lanes) == 0) continue;
    spoiled |= shadow.lanes(row) & lanes;
    source = std::max(source, shadow.source(row));
  }
  switch (instruction.flow) {
    case Flow::lanes: return;
    case Flow::copy:
      for (unsigned i = 0; i < instruction.output_count; ++i) {
        shadow.copy(instruction.out[i], instruction.in[i], lanes);
      }
      return;
    case Flow::bitwise:
    case Flow::logic: propagate_bits(instruction, site.warp, spoiled, source); break;
    case Flow::halves:
    case Flow::packs:
      for (const unsigned lane : Lanes{spoiled}) {
        shadow.set(instruction.out[0], lane, spoiled_halves(instruction, shadow, lane), source);
      }
      break;
    case Flow::control: steers(site, spoiled, source, "a branch or barrier"); break;
    case Flow::memory:
      steers(site, spoiled, source, "an address");
      spoiled = 0;
      break;
    case Flow::swapped:
      for (const unsigned lane : Lanes{spoiled}) {
        if (shadow.bits(instruction.in[0], lane) == shadow.bits(instruction.in[1], lane))
          spoiled &= ~lane_bit(lane);
      }
      [[fallthrough]];
    case Flow::whole:
      for (const RowIndex row : instruction.outputs()) shadow.spoil(row, spoiled, source);
      break;
  }
  for (const RowIndex row : instruction.outputs()) shadow.clear(row, lanes & ~spoiled);
}

}  // namespace kassay::emulator
