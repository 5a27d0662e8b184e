// A kernel and the functions that it calls, decoded once and ready to run.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "machine/lanes.hpp"
#include "ptx/syntax.hpp"

namespace kassay::emulator {

struct Instruction;
struct Warp;
using Handler = void (*)(const Instruction&, Warp&, Mask);
using RowIndex = u16;

// The rows that every program has.
inline constexpr RowIndex kZeroRow = 0;
inline constexpr RowIndex kSinkRow = 1;      // takes results that nothing reads
inline constexpr RowIndex kExchangeRow = 2;  // two rows: what a lane offers to a warp collective
inline constexpr RowIndex kCarryRow = 4;
inline constexpr RowIndex kFrameRow = 5;    // local address of the running function's frame
inline constexpr RowIndex kScratchRow = 6;  // eight rows of scratch for the unwritten-value checker
inline constexpr RowIndex kFirstFreeRow = 14;

// How unwritten bits pass from an instruction's inputs to its outputs.
enum class Flow : u8 {
  whole,    // any bit spoils the whole result
  halves,   // the same, for each half of a packed pair
  packs,    // input 0 becomes the high half, and input 1 the low
  copy,     // output i is input i
  bitwise,  // bits are moved, selected or combined one by one
  logic,    // the same, in ways that no compiler uses only to repack registers
  swapped,  // compares what a compare-and-swap found with what it expected
  control,  // the inputs steer execution
  memory,   // inputs 0 and 1 are an address, and the access carries the rest
  lanes,    // data crosses lanes, so the handler reports it
};

// What the passes over a program need to know about an instruction.
enum class Role : u8 {
  other,
  branch,    // to `offset`
  transfer,  // any other change of place: a call, a return, a jump through a table
  barrier,   // of a block, with no vote
  product,   // this and the rest are floating-point, and name no rounding
  sum,
  difference,
  negation,
};

// What the memory model makes of an access.
using Semantics = u8;
inline constexpr Semantics kStrong = 1;    // atomic or volatile, or a load that passes the L1 by
inline constexpr Semantics kVolatile = 2;  // and not a look at a flag
inline constexpr Semantics kBlockScope = 4;
inline constexpr Semantics kAcquires = 8;
inline constexpr Semantics kReleases = 16;
inline constexpr Semantics kNonCoherent = 32;  // ld.global.nc
inline constexpr Semantics kWarpWide = 64;     // a matrix instruction's, made by all lanes as one
inline constexpr Semantics kBypassesL1 = 128;
// Both bits together: a strong load of data, which races as a plain load does but needs no acquire.
inline constexpr Semantics kData = kStrong | kBypassesL1;
constexpr bool is_data(Semantics semantics) { return (semantics & kData) == kData; }
// Both bits together: the scope of a cluster.
inline constexpr Semantics kClusterScope = kBlockScope | kWarpWide;
enum class Scope : u8 { block, cluster, device };
constexpr Scope scope_of(Semantics semantics) {
  return (semantics & kBlockScope) == 0 ? Scope::device
         : (semantics & kWarpWide) == 0 ? Scope::block
                                        : Scope::cluster;
}
inline constexpr unsigned kSemanticsShift = 8;  // in the `mode` of a memory instruction

struct Instruction {
  Handler execute = nullptr;
  RowIndex guard = kZeroRow;  // kZeroRow: none
  bool guard_negated : 1 = false;
  bool touches_unwritten : 1 = false;  // it reads or writes a row that starts out unwritten
  bool is_tested : 1 = false;   // what it loads steers a branch; known where any access is strong
  bool holds_rows : 1 = false;  // a wgmma, which uses its registers until it is waited for
  bool commits_products : 1 = false;
  bool may_overhang : 1 = false;  // it may update part of a word, whose rest is out of bounds
  Flow flow = Flow::whole;
  u8 input_count = 0;
  u8 output_count = 0;
  Space space = Space::generic;
  Role role = Role::other;
  std::array<RowIndex, 12> in{};
  std::array<RowIndex, 8> out{kSinkRow, kSinkRow};
  u32 mode = 0;     // modifiers, in the handler's own encoding
  u32 ordinal = 0;  // PTX instructions before this one; some become several of these
  s64 offset = 0;   // of an address; or a branch target, or an index into a table of the program
  Handler inner = nullptr;  // what a wrapping handler goes on to call

  [[nodiscard]] std::span<const RowIndex> inputs() const { return {in.data(), input_count}; }
  [[nodiscard]] std::span<const RowIndex> outputs() const { return {out.data(), output_count}; }
};

struct Origin {
  u32 line = 0;
  ptx::SourceLine source;
  ptx::SourceLine call_site;
};

// A row that is filled before a block starts.
struct SpecialRow {
  RowIndex row = 0;
  unsigned axis = 0;
  bool follows_block = false;  // otherwise it is the same for all blocks of a launch
  void (*fill)(Row&, const Warp&, unsigned axis) = nullptr;
};

// An argument or result of a call: bytes of the frame, or a register.
struct Slot {
  u64 size = 0;
  u64 frame_offset = 0;
  std::vector<RowIndex> rows;
};

struct Callee {
  u64 address = 0;  // as a function pointer
  u32 entry = 0;
  u32 end = 0;  // its last step is a return that the PTX does not have
  u64 frame_size = 0;
  std::vector<Slot> parameters;
  std::vector<Slot> results;
  std::vector<RowIndex> rows;  // all that it writes, which a recursive call must save
};

struct CallSite {
  std::size_t caller = 0;
  std::vector<Slot> arguments;
  std::vector<Slot> results;
};

struct SharedVariable {
  std::string name;
  u64 offset = 0;
  u64 size = 0;
};

struct Program {
  std::string symbol;
  std::string name;  // as findings give it
  u64 digest = 0;    // of its PTX and its callees'
  std::vector<Instruction> code;
  std::vector<Origin> origins;  // one for each instruction
  std::map<u32, std::string_view> files;

  unsigned row_count = kFirstFreeRow;
  std::vector<std::pair<RowIndex, u32>> constants;
  std::vector<SpecialRow> specials;
  std::vector<Mask> unwritten_at_start;  // for each row

  std::vector<Callee> functions;  // the kernel first
  std::vector<CallSite> calls;
  std::vector<std::vector<u32>> jump_tables;
  std::vector<std::string> missing_functions;

  std::vector<SharedVariable> shared;
  u64 static_shared_bytes = 0;  // as a device counts them, without our gaps
  u64 dynamic_shared_offset = 0;
  std::vector<std::pair<RowIndex, u32>> shared_addresses;  // those of `constants`
  bool uses_reserved_shared = false;
  bool is_asynchronous = false;  // it has mbarriers, bulk copies, wgmma or a cluster's barrier
  bool uses_async_proxy = false;
  bool has_relaxed_arrivals = false;
  u32 registers_at_entry = 0;  // where the kernel's directives fix them
  u64 local_bytes = 0;         // for each thread
};

}  // namespace kassay::emulator
