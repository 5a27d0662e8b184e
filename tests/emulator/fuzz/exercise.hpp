// What the fuzzers and the property test do with one input. Any way out of these functions other
// than their result is a fault of the emulator.
#pragma once

#include <string>
#include <string_view>

namespace kassay::emulator::test {

struct Outcome {
  enum class Kind { malformed, unsupported, stopped, finished };
  Kind kind = Kind::finished;
  std::string detail;  // the error, or the bytes that the kernel left

  bool operator==(const Outcome&) const = default;
};

// Reads the text, and runs its first kernel briefly with a small buffer behind every pointer.
Outcome exercise_ptx(std::string_view text);
Outcome exercise_fatbin(std::string_view bytes);

}  // namespace kassay::emulator::test
