// Order through memory: PTX's release and acquire patterns. Fences, writes of flags and looks at
// them are only logged. The logs are searched when two accesses have no simpler order.
//
// Two things that the GPU guarantees count too, since sound code relies on them. A fence may be
// another thread's, if a barrier lies between it and the flag. And only a load that the L1 may
// serve needs an acquire.
#pragma once

#include <unordered_map>
#include <vector>

#include "check/position.hpp"

namespace kassay::emulator {

class Flags {
 public:
  void start_launch(const LaunchShape& shape);
  // `semantics` has kAcquires, kReleases and kBlockScope.
  void fence(const Position& where, Semantics semantics);
  // A strong access by one lane. `flag` is any pointer that is unique to the word.
  void write(const Warp& warp, unsigned lane, Time now, const void* flag, Semantics semantics);
  void look(const Warp& warp, unsigned lane, Time now, const void* flag, Semantics semantics);

  // Whether some chain of flags leads from an access to here.
  bool hands_over(Stamp access, const Position& here, bool needs_acquire);

 private:
  struct Event {
    Position where;
    Semantics semantics = 0;
    u64 search = 0;  // the last one that came here, and with which lanes
    Mask searched = 0;

    [[nodiscard]] Scope scope() const { return scope_of(semantics); }
  };
  struct Flag {
    std::unordered_map<u32, std::vector<Event>> writes;  // by block
    std::unordered_map<u32, std::size_t> last_look;      // by block and warp, into BlockLog::looks
    Time written = 0;
  };
  struct Look : Event {
    Flag* flag = nullptr;
  };
  // A chain that was found. Its ends usually serve the next access from that block as well.
  struct Chain {
    std::size_t look = 0;
    Scope scope = Scope::block;  // that the look must have
    Position fence;
  };
  struct BlockLog {
    std::vector<Event> fences;
    std::vector<Look> looks;
    std::unordered_map<u32, Chain> chains;  // by the block that they start from
  };
  class Search;

  static bool has_taken_effect(const BlockLog& log, const Look& look, const Position& here,
                               Scope scope, bool needs_acquire);

  std::unordered_map<u32, BlockLog> blocks_;
  std::unordered_map<const void*, Flag> flags_;
  LaunchShape shape_;
  u64 searches_ = 0;
};

}  // namespace kassay::emulator
