// The two ways in which PTX is refused, and the limits on what is read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace kassay::emulator {

inline constexpr std::size_t kMaxPtxBytes = std::size_t{256} << 20;
inline constexpr int kMaxNesting = 64;
inline constexpr std::size_t kMaxStatements = 1'000'000;  // in a kernel and all that it calls
inline constexpr std::uint64_t kMaxVariableBytes = std::uint64_t{1} << 30;
inline constexpr std::uint64_t kMaxInitialiserBytes = std::uint64_t{64} << 20;  // in a module

class PtxError : public std::runtime_error {
 public:
  PtxError(std::uint32_t line, const std::string& cause)
      : std::runtime_error(std::to_string(line) + ": " + cause) {}
};

// PTX that may well be valid, but that the emulator cannot run.
class Unsupported : public std::runtime_error {
 public:
  Unsupported(std::uint32_t line, const std::string& what)
      : std::runtime_error(what + " at PTX line " + std::to_string(line)), line(line) {}

  std::uint32_t line;
};

}  // namespace kassay::emulator
