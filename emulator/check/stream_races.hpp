// Finds conflicting accesses of kernels, copies, fills and frees that no stream or event orders.
//
// While all work is on one stream, an operation leaves only the span that it touched. Once a second
// stream or an event is in use, each byte remembers its last accesses by each stream.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "check/findings.hpp"

namespace kassay::emulator {

// A set of operations that holds, with each, all before it on its stream. Operations are numbered
// in the order of their issue.
class StreamClock {
 public:
  static StreamClock up_to(u64 number) {
    StreamClock clock;
    clock.all_ = number;
    return clock;
  }
  [[nodiscard]] bool includes(u64 stream, u64 number) const {
    const auto last = last_.find(stream);
    return number <= all_ || (last != last_.end() && number <= last->second);
  }
  [[nodiscard]] bool includes(const StreamClock& other) const;
  void add(u64 stream, u64 number) { last_[stream] = number; }
  void join(const StreamClock& other);
  [[nodiscard]] const std::map<u64, u64>& by_stream() const { return last_; }

 private:
  u64 all_ = 0;  // every operation up to this one
  std::map<u64, u64> last_;
};

struct StreamOperation {
  std::string name;  // "kernel scale", "a copy"
  u64 stream = 0;    // 0 is the default stream
  u64 number = 0;
  bool marks_bytes = false;
  bool touched_operand = false;
  bool signals_host = false;  // with a strong store to its memory, which the host may poll
  std::string call_site;      // of a copy of pinned memory, under `run`
};

class StreamRaceChecker {
 public:
  StreamRaceChecker(Findings& findings, std::set<std::string>& unchecked)
      : findings_(findings), unchecked_(unchecked) {}

  void clear();
  void expect_concurrency() { is_concurrent_ = true; }
  void start(StreamOperation operation, const StreamClock& after);
  [[nodiscard]] const StreamOperation& operation(u32 index) const { return operations_[index]; }
  [[nodiscard]] const StreamOperation& current() const { return operations_.back(); }

  void note_call_site(std::string site) { operations_.back().call_site = std::move(site); }

  void accessed(Site site, const Access& access) {
    Region& region = *access.region;
    if (region.streams.operation != current_) enter(region);
    if (is_input(region)) return;
    Footprint& footprint = region.streams.footprints.back();
    (access.changed != 0 ? footprint.stored : footprint.loaded)
        .add(access.span, u64{access.size} * std::popcount(access.lanes));
    if (is_concurrent_ || region.host != Host::none) check_lanes(site, access);
  }
  enum class Effect : u8 {
    reads,
    changes,
    rewrites,  // stores what is there already, which conflicts only with a later change
  };
  void transferred(Region& region, Interval bytes, Effect effect);

 private:
  // An instruction of a kernel, or the whole of any other operation.
  struct Mark {
    u32 operation = 0;
    bool is_store = false;
    bool is_strong = false;
    std::string line;
  };
  struct Conflict {
    Mark with;
    u64 offset = 0;
  };

  // Nothing may write to one, so reads of it need no history.
  static bool is_input(const Region& region) { return region.is_operand && !region.writable; }
  [[nodiscard]] bool is_unordered(u32 operation) const;
  void enter(Region& region);
  void check_lanes(Site site, const Access& access);
  std::optional<Conflict> check_and_mark(Region& region, Interval bytes, Effect effect, u32 mark);
  [[nodiscard]] std::optional<Conflict> find_conflict(const StreamHistory& history, Interval bytes,
                                                      bool changes, bool is_strong) const;
  [[nodiscard]] std::string explain(const Mark& other) const;

  Findings& findings_;
  std::set<std::string>& unchecked_;
  std::vector<StreamOperation> operations_{1};
  u32 current_ = 0;
  StreamClock after_;
  bool is_concurrent_ = false;
  bool has_lost_marks_ = false;
  std::vector<Mark> marks_{1};
  std::vector<u32> mark_by_pc_;
};

}  // namespace kassay::emulator
