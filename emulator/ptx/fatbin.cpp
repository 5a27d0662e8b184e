#include "ptx/fatbin.hpp"

#include <lz4.h>
#include <zstd.h>

#include <cstring>

#include "ptx/error.hpp"

namespace kassay::emulator::ptx {
namespace {

constexpr std::string_view kMagic = "\x50\xed\x55\xba";
constexpr std::size_t kHeaderSize = 16;
constexpr std::size_t kEntryHeaderSize = 64;
constexpr std::uint16_t kPtxKind = 1;
constexpr std::uint64_t kZstdFlag = 0x8000;
constexpr std::uint64_t kLz4Flag = 0x2000;

std::string_view slice(std::string_view bytes, std::uint64_t offset, std::uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    throw FatbinError("the fat binary is cut short");
  }
  return bytes.substr(offset, size);
}

template <class T>
T field(std::string_view bytes, std::size_t offset) {
  T value;
  slice(bytes, offset, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

EmbeddedPtx read_entry(std::string_view header, std::string_view payload) {
  EmbeddedPtx entry{.payload = payload,
                    .text_size = payload.size(),
                    .architecture = field<std::uint32_t>(header, 28)};
  if (const auto flags = field<std::uint64_t>(header, 40); (flags & (kZstdFlag | kLz4Flag)) != 0) {
    entry.compression =
        (flags & kZstdFlag) != 0 ? EmbeddedPtx::Compression::zstd : EmbeddedPtx::Compression::lz4;
    entry.payload = slice(payload, 0, field<std::uint32_t>(header, 16));
    entry.text_size = field<std::uint64_t>(header, 56);
  }
  return entry;
}

bool is_better(std::uint32_t architecture, std::uint32_t than) {
  return than > 80 ? architecture < than : architecture > than && architecture <= 80;
}

}  // namespace

std::string EmbeddedPtx::text() const {
  if (std::max(text_size, payload.size()) > kMaxPtxBytes) {
    throw FatbinError("a module may hold 256 MiB of PTX at most");
  }
  std::string text(compression == Compression::none ? payload : std::string_view{});
  text.resize(text_size);
  bool intact = true;
  if (compression == Compression::zstd) {
    intact = ZSTD_decompress(text.data(), text.size(), payload.data(), payload.size()) == text_size;
  } else if (compression == Compression::lz4) {
    intact = LZ4_decompress_safe(payload.data(), text.data(), static_cast<int>(payload.size()),
                                 static_cast<int>(text_size)) == static_cast<int>(text_size);
  }
  if (!intact) throw FatbinError("the compressed PTX in the fat binary is damaged");
  text.resize(std::strlen(text.c_str()));
  return text;
}

bool is_fatbin(const char* image) { return std::strncmp(image, kMagic.data(), kMagic.size()) == 0; }

std::string_view fatbin_at(const char* image) {
  return {image, kHeaderSize + field<std::uint64_t>({image, kHeaderSize}, 8)};
}

std::optional<EmbeddedPtx> find_ptx(std::string_view fatbin) {
  if (!fatbin.starts_with(kMagic)) throw FatbinError("not a fat binary");
  std::optional<EmbeddedPtx> best;
  for (auto rest = slice(fatbin, kHeaderSize, field<std::uint64_t>(fatbin, 8)); !rest.empty();) {
    const std::string_view header = slice(rest, 0, field<std::uint32_t>(rest, 4));
    if (header.size() < kEntryHeaderSize) throw FatbinError("a fat binary entry has no header");
    const std::string_view payload = slice(rest, header.size(), field<std::uint64_t>(header, 8));
    if (field<std::uint16_t>(header, 0) == kPtxKind) {
      const EmbeddedPtx entry = read_entry(header, payload);
      if (!best || is_better(entry.architecture, best->architecture)) best = entry;
    }
    rest.remove_prefix(header.size() + payload.size());
  }
  return best;
}

}  // namespace kassay::emulator::ptx
