// A matrix as the copy engine sees it: in boxes of some rows by 128 bytes, from any row on.
#pragma once

#include <cuda.h>

#include "cuda/common/call.hpp"

namespace kassay::cuda::sm90 {

inline constexpr int kBoxBytes = 128;
inline constexpr int kFar = 1 << 30;

struct BoxOptions {
  // Boxes are this wide instead, for a PlainTile. Their map then counts in words.
  int plain_bytes = 0;
  // L2 fetches lines in pairs, which slows a stream that asks for both anyway.
  bool fetches_ahead = true;
};

// A box can end at any row, such as the last of a sequence, with zeros for the rest. For that, a
// map has three axes of rows. The first ends at kFar, and a box of n rows starts n before that. The
// second slides it along the matrix. The last, always at kFar, takes the first one's kFar rows off
// again, modulo 2^64. Starting the map before the matrix instead would fault: for a box with
// no rows, the copy engine reads at the start of the map.
struct Boxes {
  CUtensorMap map{};
  char* data = nullptr;
  Size pitch = 0;  // in bytes
  Size step = 1;   // rows of the matrix from one row of a box to the next
  int bytes = 0;   // of a row
  int rows = 0;    // of a box
  // Otherwise the copy engine cannot take the matrix, and threads have to move its boxes.
  bool is_mapped = false;

  Boxes() = default;
  Boxes(const Tensor& matrix, int box_rows, Size row_step = 1, BoxOptions options = {});
};

}  // namespace kassay::cuda::sm90
