// The latest accesses to each piece of a region. Within a page, a granule is as large as the
// smallest access so far, so a vector access costs one history and an untouched page none.
#pragma once

#include <span>
#include <vector>

#include "machine/buffer.hpp"
#include "machine/lanes.hpp"

namespace kassay::emulator {

// As stamps.
struct GranuleHistory {
  u64 write;
  u64 other_write;  // an atomic that the last one overlaps without knowing of it
  u64 read;
  u64 other_read;
};

// An access is aligned to its size, which is a power of two.
class Granules {
 public:
  // Before the first call of `of`.
  void cover(u64 region_bytes) {
    if (!pages_) pages_ = Buffer<Page>(region_bytes / kPageBytes + 1);
  }

  // Those that make up just these bytes.
  [[gnu::always_inline]] std::span<GranuleHistory> of(u64 offset, u32 size) {
    Page& page = pages_[offset / kPageBytes];
    if (page.count * size < kPageBytes) [[unlikely]]
      divide(page, size);
    return {page.at(offset), page.count * size / kPageBytes};
  }

  // Those that hold any of these bytes, as they stand.
  [[nodiscard]] std::span<const GranuleHistory> around(u64 offset, u32 size) const {
    if (!pages_) return {};
    const Page& page = pages_[offset / kPageBytes];
    return {page.at(offset), (page.count * size + kPageBytes - 1) / kPageBytes};
  }

 private:
  static constexpr u32 kPageBytes = 1024;
  struct Page {
    GranuleHistory* granules;
    u32 count;
    u32 owner;  // index into `buffers_`

    [[nodiscard]] GranuleHistory* at(u64 offset) const {
      return granules + offset % kPageBytes * count / kPageBytes;
    }
  };

  [[gnu::noinline]] void divide(Page& page, u32 size) {
    const u32 count = kPageBytes / size;
    Buffer<GranuleHistory> finer(count);
    for (u32 index = 0; page.count != 0 && index < count; ++index)
      finer[index] = *page.at(u64{index} * size);
    if (page.count == 0) {
      page.owner = buffers_.size();
      buffers_.emplace_back();
    }
    page.granules = finer.get();
    page.count = count;
    buffers_[page.owner] = std::move(finer);
  }

  Buffer<Page> pages_;
  std::vector<Buffer<GranuleHistory>> buffers_;
};

}  // namespace kassay::emulator
