#include "isa/bulk_transfer.hpp"

#include <cstring>

#include "isa/formats.hpp"

namespace kassay::emulator {

unsigned BulkTransfer::add(u64 to, u32 size) {
  if (size != size_ || pieces_ == kAllLanes) finish();
  size_ = size;
  const unsigned piece = std::countr_one(pieces_);
  pieces_ |= lane_bit(piece);
  targets_.set(piece, to);
  return piece;
}

void BulkTransfer::copy(u64 from, u64 to, u32 size) {
  const unsigned piece = add(to, size);
  copied_ |= lane_bit(piece);
  sources_.set(piece, from);
}

void BulkTransfer::put(std::span<const u8> bytes, u64 to) {
  std::ranges::copy(bytes, data_[add(to, bytes.size())].begin());
}

void BulkTransfer::put(std::span<const Word> words, u64 to) {
  const unsigned piece = add(to, 4 * words.size());
  spoiled_ |= lane_bit(piece);
  std::ranges::copy(words, unwritten_[piece].begin());
  for (std::size_t i = 0; i < words.size(); ++i)
    std::memcpy(&data_[piece][4 * i], &words[i].value, 4);
}

void BulkTransfer::finish() {
  read();
  write();
  pieces_ = copied_ = spoiled_ = 0;
}

void BulkTransfer::read() {
  Monitor& monitor = site_.warp.launch->monitor;
  Access access = access_of(Access::Kind::load, size_);
  monitor.for_each_region(site_, from_.space, sources_, copied_, access, [&] {
    monitor.accessed_asynchronously(site_, lane_, from_.number, access);
    for (const unsigned piece : Lanes{access.lanes}) {
      std::memcpy(data_[piece].data(), access.data(piece), size_);
      if (!rounds_to_tf32) continue;
      auto words = std::bit_cast<std::array<u32, 4>>(data_[piece]);
      for (u32& word : words) word = nearest_tf32(word);
      std::memcpy(data_[piece].data(), words.data(), size_);
    }
    for (const unsigned piece : Lanes{lanes_not_written(access)}) {
      spoiled_ |= lane_bit(piece);
      for (u32 start = 0; start < size_; start += 4)
        unwritten_[piece][start / 4] =
            monitor.unwritten.inspect(site_, access, piece, start, std::min(size_, 4U));
    }
  });
}

void BulkTransfer::write() {
  Monitor& monitor = site_.warp.launch->monitor;
  const bool reduces = reduction_.update != nullptr;
  const u32 part = std::min(size_, 4U);
  Access access = access_of(reduces ? Access::Kind::update : Access::Kind::store, size_);
  monitor.for_each_region(site_, to_.space, targets_, pieces_, access, [&] {
    for (const unsigned piece : Lanes{reduces ? lanes_not_written(access) : 0}) {
      if (!has_lane(spoiled_, piece)) unwritten_[piece] = {};
      spoiled_ |= lane_bit(piece);
      for (u32 start = 0; start < size_; start += 4) {
        const Word old = monitor.unwritten.inspect(site_, access, piece, start, part);
        if (old.unwritten != 0) unwritten_[piece][start / 4] = old;
      }
    }
    for (const unsigned piece : Lanes{access.lanes}) {
      u8* const fresh = data_[piece].data();
      for (u32 start = 0; reduces && start < size_; start += reduction_.size) {
        UpdateInputs inputs{.global = access.region->space == Space::global};
        std::memcpy(&inputs.old, access.data(piece) + start, reduction_.size);
        std::memcpy(&inputs.b, fresh + start, reduction_.size);
        const u64 result = reduction_.update(inputs);
        std::memcpy(fresh + start, &result, reduction_.size);
      }
      access.changed |= Mask{std::memcmp(access.data(piece), fresh, size_) != 0} << piece;
      std::memcpy(access.data(piece), fresh, size_);
    }
    monitor.unwritten.stored(site_, access, {});
    for (const unsigned piece : Lanes{access.lanes & spoiled_}) {
      for (u32 start = 0; start < size_; start += 4)
        monitor.unwritten.mark(site_, access, piece, start, part, unwritten_[piece][start / 4]);
    }
    monitor.accessed_asynchronously(site_, lane_, to_.number, access);
  });
}

}  // namespace kassay::emulator
