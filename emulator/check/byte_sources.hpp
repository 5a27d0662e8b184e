// Where the unwritten data in each derived byte came from, by the byte's address on the host.
#pragma once

#include <array>
#include <unordered_map>

#include "machine/memory.hpp"
#include "machine/shadow.hpp"

namespace kassay::emulator {

class ByteSources {
 public:
  [[nodiscard]] bool empty() const { return lines_.empty(); }

  // Zero where none is known.
  Source operator[](const u8* byte) const {
    const auto line = lines_.find(address_of(byte) / kLineBytes);
    return line != lines_.end() ? line->second[address_of(byte) % kLineBytes] : 0;
  }
  void set(const u8* byte, Source source) {
    if (source != 0 || (*this)[byte] != 0)
      lines_[address_of(byte) / kLineBytes][address_of(byte) % kLineBytes] = source;
  }

 private:
  static constexpr u64 kLineBytes = 64;

  std::unordered_map<u64, std::array<Source, kLineBytes>> lines_;
};

}  // namespace kassay::emulator
