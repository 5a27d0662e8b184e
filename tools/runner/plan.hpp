// What to run. The command line, C++ and Python each fill one in. It needs only the standard
// library, and docs/commands.md has the option that goes with each field.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace kassay {

struct Candidate;

// The width of the offsets that --large overflows. Tests choose a narrower one, to run all blocks.
inline constexpr int kOffsetBits = 32;

struct Plan {
  enum class Kind { check, fuzz, replay, mutate, bench };

  Kind kind = Kind::check;

  // Which kernels.
  std::vector<std::string> ops;
  std::vector<std::string> plugins;
  std::vector<std::string> bindings;
  std::string library;
  // Of this process, beside those of the bindings.
  std::vector<std::shared_ptr<const Candidate>> functions;
  std::vector<std::string> candidates;
  std::vector<std::string> dtypes;

  // On which cases.
  std::uint64_t seed = 0;
  std::string corpus;
  std::vector<std::string> workloads;  // for check and bench
  bool large = false;
  int offset_bits = kOffsetBits;
  std::vector<std::string> required;

  // For fuzz. With neither limit, it runs for a minute.
  std::uint64_t fuzz_cases = 0;
  double fuzz_seconds = 0;
  bool guided = false;
  std::uint64_t shard = 0;
  std::uint64_t shards = 1;
  std::string resume;

  // For replay: saved cases, or with `op` files of tensors.
  std::vector<std::string> cases;
  std::string op;
  std::vector<std::string> mappings;
  std::vector<std::string> settings;

  // For mutate.
  std::size_t sample = 200;
  std::vector<std::string> mutant_kinds;  // none means all
  bool longer = false;

  // For bench.
  std::vector<std::string> peers;
  bool sweep = false;

  // Where and how.
  std::string device = "auto";
  std::vector<std::string> emulate;  // GPUs, each of which gets the whole run on the emulator
  bool sanitize = false;
  int jobs = 0;              // 0 leaves it to the device
  double timeout = 0;        // in seconds; likewise
  std::string installation;  // the folder above bin/ and lib/

  // What it leaves behind.
  std::string findings = "kassay-findings";
  std::string report_file;  // that the caller will write; a bad one is refused before any case runs
  std::string program = "kassay";  // as typed, for replay commands
  // In place of such a command, a call in the caller's language: before and after the quoted file.
  std::pair<std::string, std::string> replay_call;
};

}  // namespace kassay
