// Tensor maps as kernels read and change them, and the boxes that they describe.
#pragma once

#include "isa/bulk_transfer.hpp"
#include "machine/tensor_map.hpp"

namespace kassay::emulator {

// What one tensor copy moves.
class TensorBox {
 public:
  struct Request {
    u64 map = 0;  // a generic address
    unsigned rank = 0;
    bool is_im2col = false;
    bool loads = false;
    std::array<s32, TensorMap::kMaxRank> coordinates{};
    std::array<u16, 3> offsets{};  // of im2col
  };

  // Stops the launch where a GPU would trap.
  TensorBox(Site site, unsigned lane, const Request& request);

  [[nodiscard]] Element element() const { return map_.element; }
  [[nodiscard]] u64 bytes() const { return rows_ * row_bytes_; }  // as an mbarrier counts them
  [[nodiscard]] u64 shared_bytes() const { return (rows_ - 1) * pitch_ + row_bytes_; }
  void move(BulkTransfer& transfer, u32 shared) const;

 private:
  using Place = std::array<s64, TensorMap::kMaxRank>;

  [[noreturn]] void stop(Fault fault, const std::string& what) const;
  void read_map();
  void check_map() const;
  void advance(Place& place) const;
  void move_row(BulkTransfer& transfer, const Place& place, u32 shared) const;
  [[nodiscard]] bool is_all_outside() const;
  void check_start() const;
  void check_reach(u64 first, u64 bytes) const;

  Site site_;
  unsigned lane_;
  Request request_;
  TensorMap map_{};
  u64 rows_ = 1;
  u32 row_bytes_ = 0;
  u32 pitch_ = 0;  // in shared memory
};

}  // namespace kassay::emulator
