// Follows unwritten data through registers and memory, bit by bit. Loading it and computing with
// it are allowed. It is a finding only when it steers the kernel, or is in a result at the end.
// What a racing load returns is followed in the same way.
#pragma once

#include <unordered_map>

#include "check/byte_sources.hpp"
#include "check/findings.hpp"
#include "check/held_rows.hpp"
#include "check/pure_choice.hpp"

namespace kassay::emulator {

// The lanes of which some byte is unwritten, or races.
Mask lanes_not_written(const Access& access);

class UnwrittenChecker {
 public:
  explicit UnwrittenChecker(Findings& findings) : findings_(findings) {}

  void before(Site site, Mask lanes) {
    const Instruction& instruction = site.instruction;
    RegisterShadow& shadow = site.warp.shadow;
    if (!instruction.touches_unwritten && !shadow.has_spread()) [[likely]]
      return;
    if (site.warp.products.are_in_flight()) [[unlikely]]
      check_held_rows(findings_, site, lanes);
    Mask spoiled = shadow.lanes(instruction.in[0]) | shadow.lanes(instruction.in[1]) |
                   shadow.lanes(instruction.in[2]) | shadow.lanes(instruction.in[3]);
    for (unsigned i = 4; i < instruction.input_count; ++i)
      spoiled |= shadow.lanes(instruction.in[i]);
    if ((spoiled & lanes) != 0) {
      propagate(site, lanes);
    } else if (instruction.flow != Flow::lanes) {
      shadow.clear(instruction.out[0], lanes);
      for (unsigned i = 1; i < instruction.output_count; ++i)
        shadow.clear(instruction.out[i], lanes);
    }
  }
  void start_launch() { choices_ = {}; }
  // Deals with lanes whose guard is unwritten. Returns those that must not run the instruction.
  Mask unwritten_guard(Site site, Mask lanes);
  void steers(Site site, Mask lanes, Source source, const char* what);

  void loaded(Site site, const Access& access, const Layout& layout);
  // Sets `access.fresh`, and adds the lanes that wrote unwritten bytes to `access.changed`.
  void stored(Site site, Access& access, const Layout& layout);
  void updated(Site site, Access& access, const Layout& operands, const Layout& results,
               bool overwrites);
  // The unwritten bits of up to four bytes of one lane's access.
  Word inspect(Site site, const Access& access, unsigned lane, unsigned start, unsigned size);
  void mark(Site site, const Access& access, unsigned lane, unsigned start, unsigned size,
            const Word& word);
  void copied(Region& to, u64 to_offset, Region& from, u64 from_offset, u64 size);
  void copied_to_host(Region& from, u64 offset, u64 size);
  // Where a derived byte comes from, if that is known.
  [[nodiscard]] const Finding* origin_of(const u8* byte) const {
    const Source source = source_by_byte_[byte];
    return source != 0 ? &sources_[source] : nullptr;
  }
  Source absent_lane(Site site);
  // `describe` gives the finding that any use of the value will be.
  template <class Describe>
  Source racing_load(Site site, Describe describe) {
    const auto [entry, added] =
        race_by_instruction_.try_emplace(&site.instruction, sources_.size());
    if (added) sources_.push_back(describe());
    return entry->second;
  }

  struct Checkpoint {
    std::size_t stores = 0;
    std::size_t results = 0;
  };
  [[nodiscard]] Checkpoint checkpoint() const { return {spoiled_.size(), spoiled_results_.size()}; }
  void rewind(Checkpoint to);

  // Call before a region goes away.
  void forget(const Region& region);
  // Reports what is still in the results, and forgets everything.
  void finish();

  // The data may be what blocks outside a sample would have written. It is then no finding, and
  // throws Stopped where it would steer.
  bool follows_unknown_data = false;

 private:
  // Bytes of a result that hold unwritten data. They are a finding unless they are overwritten.
  struct Spoiled {
    Region* region;
    u64 offset;
    u64 size;
    Finding finding;
  };

  void propagate(Site site, Mask lanes);
  // One lane's compare-and-swap of a word, which expects unwritten bits just where `old` has them.
  void swapped(Site site, Access& access, const Layout& operands, RowIndex result, Word old);
  // The race that a derived byte comes from, if it does.
  [[nodiscard]] const Finding* race_behind(const u8* byte) const;
  template <class Describe>
  Source source_for(const void* key, Describe describe);

  Findings& findings_;
  // A race is a whole finding. The others only say where the data came from.
  std::vector<Finding> sources_{{Fault::unwritten_value, "a register that was never written"}};
  std::unordered_map<const void*, Source> race_by_instruction_;
  std::unordered_map<const void*, Source> source_by_instruction_;
  ByteSources source_by_byte_;
  std::unordered_map<const Instruction*, std::optional<PureChoice>> choices_;
  std::vector<Spoiled> spoiled_;
  std::vector<Region*> spoiled_results_;
};

}  // namespace kassay::emulator
