// Finds the PTX in the container that nvcc embeds in a library. NVIDIA does not document the
// format; docs/emulator.md gives the layout as observed.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace kassay::emulator::ptx {

class FatbinError : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct EmbeddedPtx {
  enum class Compression { none, zstd, lz4 };
  std::string_view payload;
  Compression compression = Compression::none;
  std::uint64_t text_size = 0;
  std::uint32_t architecture = 0;

  [[nodiscard]] std::string text() const;
};

// Reads no further than the first byte that differs, so it is safe on a short C string.
bool is_fatbin(const char* image);
// The bytes of a fat binary in memory, as far as its own header says that it reaches.
std::string_view fatbin_at(const char* image);
// The newest PTX that an sm_80 device can run, or else the oldest that there is.
std::optional<EmbeddedPtx> find_ptx(std::string_view fatbin);

}  // namespace kassay::emulator::ptx
