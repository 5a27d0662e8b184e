// What the stand-in libcudart offers beyond the CUDA runtime API. The harness loads the stand-in
// by path, looks up `kControlSymbol`, and brackets each call of a launcher with begin() and end().
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace kassay::emulator {

struct ByteRange {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

// A tensor inside an allocation of its own. Bytes of that allocation before the first range or
// after the last are out of bounds. Bytes between ranges are padding: they read as unwritten, and
// may not be written.
struct WatchedOperand {
  std::string name;
  std::uint64_t address = 0;      // device address of the first element
  std::vector<ByteRange> ranges;  // from `address`, ascending; none for an empty tensor
  bool writable = false;
  bool initialised = true;  // false: whatever it holds counts as unwritten
  bool result = false;      // a value computed from unwritten data may not end up here
};

// Which blocks of a launch run. Unless it is all, no race or use of unwritten data is looked for,
// and whatever the other blocks might have stored becomes unknown.
enum class Blocks {
  all,
  sample,            // the last, the first and random ones, for a short while
  conclusive_sample  // the same, until Observation::sample_is_conclusive can hold
};

struct Watch {
  std::vector<WatchedOperand> operands;
  std::uint64_t schedule_seed = 0;  // picks the order of blocks and warps
  std::uint64_t step_budget = 0;    // warp instructions that one block may run; 0 is the default
  const void* stream = nullptr;     // the stream that all work must be ordered on; null for any
  std::string mutated_kernel;       // its launches run a mutant until end(); empty for none
  std::size_t mutation = 0;         // index into Control::mutations(mutated_kernel)
  bool dry_run = false;  // launches are checked and listed, and nothing touches an operand
  Blocks blocks = Blocks::all;
  void (*on_block)(bool is_first) = nullptr;  // as each block or cluster of a launch starts
};

enum class Fault {
  out_of_bounds,
  misaligned,
  write_to_input,
  unwritten_value,
  race,
  divergent_barrier,
  deadlock,
  step_budget,
  trap,
  wrong_stream,
  unsupported,  // the emulator's gap and not the kernel's: an instruction, or a kernel without PTX
};

struct Finding {
  Fault fault = Fault::trap;
  std::string message;  // one line: what happened, kernel, block, thread, operand, offset, PTX line
  std::string source;   // "file:line" when the PTX has line information
};

struct Coverage {
  std::string kernel;  // its name in the PTX
  // For each PTX instruction of the kernel and then of the functions that it calls, in order: run
  // by some thread with its guard true.
  std::vector<bool> reached;
};

struct Mutation {
  std::string kind;             // bound, barrier, store, term, operator, constant or precision
  std::size_t instruction = 0;  // index into Coverage::reached
  std::string change;           // "setp.lt.s32 -> setp.le.s32, PTX line 120"
  std::string source;           // "file:line" when the PTX has line information
};

struct ListedLaunch {
  std::string kernel;  // its name in the PTX
  std::uint64_t block_threads = 0;
  std::uint64_t dynamic_shared_bytes = 0;
  std::uint64_t blocks = 0;
  bool is_in_clusters = false;  // of several blocks
};

struct Observation {
  std::vector<Finding> findings;  // the first of each kind
  bool completed = true;          // false when a finding stopped a launch, so outputs mean nothing
  std::uint64_t thread_instructions = 0;
  std::vector<Coverage> coverage;      // one for each kernel that ran
  std::vector<ListedLaunch> launches;  // of a dry run
  bool left_out_blocks = false;
  // If no block that ran came to the end of a sparse allocation, then no other block would.
  bool sample_is_conclusive = true;
};

// Gives the first contents of a sparse allocation, from an offset on. The bytes come zeroed.
using SparseContents = std::function<void(std::uint64_t offset, std::span<std::byte> bytes)>;

struct SparseUse {
  std::vector<ByteRange> stored;  // pages that were stored to and are still held, ascending
  bool end_was_loaded = false;    // some of its last 128th
  bool end_was_stored = false;
};

// Fat binaries registered so far by the libraries in this process.
struct ModuleCounts {
  int with_ptx = 0;
  int without_ptx = 0;
};

// A GPU architecture that a library holds code for.
struct Target {
  unsigned architecture = 0;  // 80 for sm_80
  char suffix = 0;            // 'a', 'f' or none
  bool is_ptx = false;

  auto operator<=>(const Target&) const = default;
};

struct LibraryCode {
  std::vector<Target> targets;   // distinct, sorted
  std::vector<Target> emulated;  // the PTX that this device would run
  bool relocatable = false;      // built with -rdc
  // Those of each source file, among which the runtime chooses. Each set is given once.
  std::vector<std::vector<Target>> of_modules;
};

class Control {
 public:
  // Forgets earlier findings and errors, sticky ones included.
  virtual void begin(const Watch& watch) = 0;
  // Forgets errors too, so the operands can be read back after a fault.
  virtual Observation end() = 0;
  [[nodiscard]] virtual ModuleCounts modules() const = 0;
  // Why the last cudaLibraryLoadData or cudaLibraryGetKernel failed, as "LINE: cause".
  [[nodiscard]] virtual std::string load_error() const = 0;
  // The faults that can be planted in a loaded kernel, always in the same order. None if no
  // kernel of that name can run. Of several with one name, this is about the last loaded.
  virtual std::vector<Mutation> mutations(const std::string& kernel) = 0;
  // The length of that kernel's coverage; 0 if it cannot run.
  virtual std::size_t instruction_count(const std::string& kernel) = 0;
  // Every kernel of the source file that it was compiled from, itself included.
  virtual std::vector<std::string> kernels_beside(const std::string& kernel) = 0;
  // Reads the file without loading it. The answer is empty for a file that it cannot read.
  [[nodiscard]] virtual LibraryCode code_in(const std::string& library) const = 0;
  // The GPUs that can be emulated. The default is the first.
  [[nodiscard]] virtual std::vector<std::string> gpus() const = 0;
  // Becomes that GPU, or returns false if there is none of that name. Call it before any launcher:
  // device variables start afresh, and libraries remember what they have been told of the device.
  virtual bool emulate(const std::string& gpu) = 0;
  // What the last watch could not check, in a phrase each. This is scope, and no finding.
  [[nodiscard]] virtual std::vector<std::string> unchecked() const = 0;
  // Device memory that holds only the pages that were used last, and does not count against the
  // GPU's. With no contents it starts unwritten. cudaFree releases it. Null if it is too large.
  virtual void* allocate_sparse(std::uint64_t size, SparseContents contents) = 0;
  // What watches have done with the sparse allocation that holds this address.
  [[nodiscard]] virtual SparseUse use_of(const void* address) const = 0;
  // Copies bytes out of one, and says of each whether it is what all blocks would have left there.
  virtual std::vector<bool> read_sparse(const void* address, std::span<std::byte> bytes) = 0;

 protected:
  ~Control() = default;
};

// Exported by the stand-in with C linkage.
inline constexpr const char* kControlSymbol = "kassay_emulator_control";
using ControlFunction = Control* (*)();

}  // namespace kassay::emulator
