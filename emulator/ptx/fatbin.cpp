#include "ptx/fatbin.hpp"

#include <fcntl.h>
#include <lz4.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <memory>
#include <set>

#include "ptx/elf.hpp"
#include "ptx/error.hpp"

namespace kassay::emulator::ptx {
namespace {

constexpr std::string_view kMagic = "\x50\xed\x55\xba";
constexpr std::size_t kHeaderSize = 16;
constexpr std::size_t kEntryHeaderSize = 64;
constexpr std::uint16_t kPtxKind = 1;
constexpr std::uint16_t kMachineCodeKind = 2;
constexpr std::uint64_t kZstdFlag = 0x8000;
constexpr std::uint64_t kLz4Flag = 0x2000;
constexpr std::uint64_t kOneArchitectureFlag = 0x100000;
constexpr std::uint64_t kOneFamilyFlag = 0x200000;

EmbeddedCode read_entry(std::string_view header, std::string_view payload) {
  const auto flags = field<std::uint64_t>(header, 40);
  EmbeddedCode entry{.target = {.architecture = field<std::uint32_t>(header, 28),
                                .is_ptx = field<std::uint16_t>(header, 0) == kPtxKind},
                     .payload = payload,
                     .size = payload.size()};
  if ((flags & kOneFamilyFlag) != 0) entry.target.suffix = 'f';
  if ((flags & kOneArchitectureFlag) != 0) entry.target.suffix = 'a';
  if ((flags & (kZstdFlag | kLz4Flag)) != 0) {
    entry.compression =
        (flags & kZstdFlag) != 0 ? EmbeddedCode::Compression::zstd : EmbeddedCode::Compression::lz4;
    entry.payload = slice(payload, 0, field<std::uint32_t>(header, 16));
    entry.size = field<std::uint64_t>(header, 56);
  }
  return entry;
}

// Libraries run to gigabytes, of which only the headers are wanted.
std::shared_ptr<void> map_file(const std::string& path, std::size_t size) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  void* const start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (descriptor >= 0) close(descriptor);
  if (start == MAP_FAILED) throw FatbinError("the file cannot be read");
  return {start, [size](void* mapped) { munmap(mapped, size); }};
}

// The linker puts them one after another, with zeros between.
std::vector<std::string_view> fatbins_in(std::string_view section) {
  std::vector<std::string_view> fatbins;
  for (std::size_t at = 0; (at = section.find_first_not_of('\0', at)) != section.npos;) {
    const auto size = field<std::uint64_t>(section, at + 8);
    fatbins.push_back(
        section.substr(at, kHeaderSize + slice(section, at + kHeaderSize, size).size()));
    at += fatbins.back().size();
  }
  return fatbins;
}

}  // namespace

std::string EmbeddedCode::bytes() const {
  if (std::max(size, payload.size()) > kMaxPtxBytes) {
    throw FatbinError("a module may hold 256 MiB of PTX at most");
  }
  std::string bytes(compression == Compression::none ? payload : std::string_view{});
  bytes.resize(size);
  bool intact = true;
  if (compression == Compression::zstd) {
    intact = ZSTD_decompress(bytes.data(), size, payload.data(), payload.size()) == size;
  } else if (compression == Compression::lz4) {
    intact = LZ4_decompress_safe(payload.data(), bytes.data(), static_cast<int>(payload.size()),
                                 static_cast<int>(size)) == static_cast<int>(size);
  }
  if (!intact) throw FatbinError("the compressed PTX in the fat binary is damaged");
  return bytes;
}

std::string EmbeddedCode::text() const {
  std::string text = bytes();
  text.resize(std::strlen(text.c_str()));
  return text;
}

bool is_fatbin(const char* image) { return std::strncmp(image, kMagic.data(), kMagic.size()) == 0; }

std::string_view fatbin_at(const char* image) {
  return {image, kHeaderSize + field<std::uint64_t>({image, kHeaderSize}, 8)};
}

std::vector<EmbeddedCode> list_code(std::string_view fatbin) {
  if (!fatbin.starts_with(kMagic)) throw FatbinError("not a fat binary");
  std::vector<EmbeddedCode> entries;
  for (auto rest = slice(fatbin, kHeaderSize, field<std::uint64_t>(fatbin, 8)); !rest.empty();) {
    const std::string_view header = slice(rest, 0, field<std::uint32_t>(rest, 4));
    if (header.size() < kEntryHeaderSize) throw FatbinError("a fat binary entry has no header");
    const std::string_view payload = slice(rest, header.size(), field<std::uint64_t>(header, 8));
    const auto kind = field<std::uint16_t>(header, 0);
    if (kind == kPtxKind || kind == kMachineCodeKind)
      entries.push_back(read_entry(header, payload));
    rest.remove_prefix(header.size() + payload.size());
  }
  return entries;
}

bool runs_on(Target target, unsigned capability) {
  if (target.suffix == 'a') return target.architecture == capability;
  const bool needs_family = target.suffix == 'f' || !target.is_ptx;
  return target.architecture <= capability &&
         (!needs_family || target.architecture / 10 == capability / 10);
}

const EmbeddedCode* choose_code(const std::vector<EmbeddedCode>& code, bool is_ptx,
                                unsigned capability) {
  const auto merit = [&](Target target) {
    const bool runs = runs_on(target, capability);
    const int architecture = static_cast<int>(target.architecture);
    return std::tuple(runs, runs ? architecture : -architecture, runs == (target.suffix != 0));
  };
  const EmbeddedCode* best = nullptr;
  for (const EmbeddedCode& entry : code) {
    if (entry.target.is_ptx == is_ptx &&
        (best == nullptr || merit(entry.target) > merit(best->target)))
      best = &entry;
  }
  return best;
}

LibraryCode code_in_library(const std::string& path, unsigned capability) try {
  const std::size_t size = std::filesystem::file_size(path);
  const std::shared_ptr<void> file = map_file(path, size);
  auto sections = elf_sections({static_cast<const char*>(file.get()), size});
  std::set<Target> targets;
  std::set<Target> emulated;
  std::set<std::vector<Target>> of_modules;
  for (const std::string_view fatbin : fatbins_in(sections[".nv_fatbin"])) {
    const std::vector<EmbeddedCode> code = list_code(fatbin);
    std::vector<Target> own;
    own.reserve(code.size());
    for (const EmbeddedCode& entry : code) own.push_back(entry.target);
    targets.insert(own.begin(), own.end());
    of_modules.insert(own);
    if (const EmbeddedCode* chosen = choose_code(code, true, capability))
      emulated.insert(chosen->target);
  }
  // What -rdc leaves in this section is never run: the device linker has made machine code of it.
  return {{targets.begin(), targets.end()},
          {emulated.begin(), emulated.end()},
          !sections["__nv_relfatbin"].empty(),
          {of_modules.begin(), of_modules.end()}};
} catch (const std::runtime_error&) {
  return {};
}

}  // namespace kassay::emulator::ptx
