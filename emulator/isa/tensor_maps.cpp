#include "isa/tensor_maps.hpp"

#include <fmt/core.h>

#include <cstring>

#include "isa/collectives.hpp"
#include "isa/formats.hpp"

namespace kassay::emulator {
namespace {

constexpr u32 kPieceBytes = 16;

void decode_replace(Form& form) {
  struct Field {
    u32 offset;
    u32 size;
    u32 count = 0;  // of a field for each axis
  };
  static constexpr std::array<Field, 10> kFields{{{offsetof(TensorMap, address), 8},
                                                  {offsetof(TensorMap, last_axis), 1},
                                                  {offsetof(TensorMap, element), 1},
                                                  {offsetof(TensorMap, interleave), 1},
                                                  {offsetof(TensorMap, swizzle), 1},
                                                  {offsetof(TensorMap, fills_with_nan), 1},
                                                  {offsetof(TensorMap, strides), 8, 4},
                                                  {offsetof(TensorMap, extents), 4, 5},
                                                  {offsetof(TensorMap, box), 4, 5},
                                                  {offsetof(TensorMap, steps), 1, 5}}};
  const Field field = kFields[form.require_one(
      {"global_address", "rank", "elemtype", "interleave_layout", "swizzle_mode", "fill_mode",
       "global_stride", "global_dim", "box_dim", "element_stride"})];
  if (!form.take("tile") || !form.take("b1024")) form.unsupported();
  const Type type = form.take_type({field.size == 8 ? Type::b64 : Type::b32});
  Location place = form.address(0, form.take_space());
  const u32 axis = field.count != 0 ? form.literal(1) : 0;
  const Value value = form.read(field.count != 0 ? 2 : 1, type);
  if (axis >= TensorMap::kMaxRank) form.malformed("needs an axis from 0 to 4");
  if (axis != 0 && axis == field.count) return;  // CUTLASS sets a stride after the last axis
  place.offset += field.offset + axis * field.size;
  emit_store(form, place, field.size, value);
}

void fill_lane_words(const Instruction& instruction, Warp& warp, Mask) {
  for (unsigned lane = 0; lane < kLanes; ++lane) warp[instruction.out[0]][lane] = 4 * lane;
}
u64 moved_by(u64 address, u32 bytes) { return address + bytes; }

// Each lane copies one word.
void decode_copy_of_map(Form& form) {
  for (const char* modifier :
       {"global", "shared::cta", "tensormap::generic", "release", "sync", "aligned"})
    form.require_one({modifier});
  take_ordering(form);
  Location to = form.address(0, Space::global);
  Location from = form.address(1, Space::shared);
  if (form.literal(2) != sizeof(TensorMap)) form.malformed("copies 128 bytes");
  emit_syncwarp(form, form.constant(kAllLanes));
  const Value words = form.apply({fill_lane_words, false}, {});
  for (Location* place : {&to, &from})
    place->base = form.apply(kStep<moved_by>, {place->base, words});
  emit_store(form, to, 4, emit_load_of_word(form, from));
  emit_release_of_maps(form);
  emit_syncwarp(form, form.constant(kAllLanes));
}

void decode_tensormap(Form& form) {
  form.require_one({"replace", "cp_fenceproxy"}) == 0 ? decode_replace(form)
                                                      : decode_copy_of_map(form);
}

}  // namespace

TensorBox::TensorBox(Site site, unsigned lane, const Request& request)
    : site_(site), lane_(lane), request_(request) {
  read_map();
  check_map();
  row_bytes_ = map_.box[0] * size_of(map_.element);
  pitch_ = map_.swizzle != 0 ? kPieceBytes << map_.swizzle : row_bytes_;
  if (request.is_im2col) rows_ = map_.box[1];
  for (unsigned axis = 1; axis < request.rank && !request.is_im2col; ++axis)
    rows_ *= (map_.box[axis] + map_.steps[axis] - 1) / map_.steps[axis];
  if (row_bytes_ % kPieceBytes != 0 || row_bytes_ > pitch_)
    stop(Fault::trap,
         "has a box whose rows are no multiple of 16 bytes, or are wider than its swizzle");
  if (shared_bytes() > site.warp.block->shared.size)
    stop(Fault::out_of_bounds,
         fmt::format("has a box of {} bytes, which is more than the block's shared memory",
                     shared_bytes()));
  if (request.coordinates[0] * s64{size_of(map_.element)} % kPieceBytes != 0)
    stop(Fault::misaligned,
         fmt::format("starts at {} on its first axis, which must be a multiple of 16 bytes",
                     request.coordinates[0]));
  if (!request.loads && std::ranges::min(request.coordinates) < 0)
    stop(Fault::trap, "stores at a negative coordinate, which only a load may have");
}

void TensorBox::stop(Fault fault, const std::string& what) const {
  site_.warp.launch->monitor.findings.stop(fault, "a tensor copy " + what, site_, lane_);
}

void TensorBox::read_map() {
  Monitor& monitor = site_.warp.launch->monitor;
  if (slot_of(request_.map) == kLocalSlot || slot_of(request_.map) == kSharedSlot)
    stop(Fault::out_of_bounds,
         "has its map in local or shared memory: pass it as a const __grid_constant__ parameter, "
         "or keep it in global memory");
  if (request_.map % TensorMap::kAlignment != 0)
    stop(Fault::misaligned, "has a map that is not aligned to 64 bytes");
  const Access access =
      locate_one(site_, lane_, Space::generic, request_.map, TensorMap::kAlignment);
  locate_one(site_, lane_, Space::generic, request_.map + TensorMap::kAlignment,
             TensorMap::kAlignment);
  std::memcpy(&map_, access.data(lane_), sizeof map_);
  monitor.read_tensor_map(site_, lane_, access);
}

void TensorBox::check_map() const {
  bool is_valid = map_.element <= Element::tf32_ftz && map_.swizzle <= 3 &&
                  map_.last_axis < TensorMap::kMaxRank && map_.address % kPieceBytes == 0;
  for (unsigned axis = 0; is_valid && axis <= map_.last_axis; ++axis) {
    const u32 most = map_.is_im2col != 0 && axis == 1 ? 1024 : 256;
    is_valid = map_.steps[axis] - 1U < 8 &&
               (map_.box[axis] - 1 < most || (map_.is_im2col != 0 && axis > 1)) &&
               (axis == 0 || map_.strides[axis - 1] % kPieceBytes == 0);
  }
  if (!is_valid) {
    stop(Fault::trap,
         "has no valid tensor map: check what cuTensorMapEncodeTiled returned, or each field that "
         "the kernel replaced");
  }
  if (map_.last_axis + 1U != request_.rank || (map_.is_im2col != 0) != request_.is_im2col) {
    stop(Fault::trap, fmt::format("of {} axes has a{} map of {}", request_.rank,
                                  map_.is_im2col != 0 ? "n im2col" : " tiled", map_.last_axis + 1));
  }
  if (map_.interleave != 0 || map_.steps[0] != 1)
    stop(Fault::unsupported, "whose map is interleaved, or has steps on its first axis");
}

// Rows go through a tile axis by axis. Pixels go on through the corners of one image after another.
void TensorBox::advance(Place& place) const {
  for (unsigned axis = 1; axis < request_.rank; ++axis) {
    place[axis] += map_.steps[axis];
    if (axis + 1 == request_.rank) return;
    const s64 first = request_.is_im2col ? map_.lower[axis - 1] : request_.coordinates[axis];
    const s64 end =
        request_.is_im2col ? map_.extent(axis) + map_.upper[axis - 1] : first + map_.box[axis];
    if (place[axis] < end) return;
    place[axis] = first;
  }
}

void TensorBox::move(BulkTransfer& transfer, u32 shared) const {
  transfer.rounds_to_tf32 = request_.loads && map_.element >= Element::tf32;
  if (request_.loads && is_all_outside()) check_start();
  Place place{};
  std::ranges::copy(request_.coordinates, place.begin());
  for (u64 row = 0; row < rows_; ++row, shared += pitch_) {
    Place moved = place;
    for (unsigned axis = 1; axis + 1 < request_.rank; ++axis)
      moved[axis] += request_.offsets[axis - 1];
    move_row(transfer, moved, shared);
    advance(place);
  }
  transfer.finish();
}

void TensorBox::move_row(BulkTransfer& transfer, const Place& place, u32 shared) const {
  const u32 size = size_of(map_.element);
  u64 address = map_.address + place[0] * size;
  // The bytes of the row that are inside the tensor.
  s64 first = std::clamp<s64>(-place[0] * size, 0, row_bytes_);
  s64 end = std::clamp<s64>((map_.extent(0) - place[0]) * size, 0, row_bytes_);
  for (unsigned axis = 1; axis < request_.rank; ++axis) {
    address += place[axis] * map_.strides[axis - 1];
    if (place[axis] < 0 || place[axis] >= map_.extent(axis)) first = end = 0;
  }
  // An H100 stores the whole of the 16 bytes in which the first axis ends.
  if (!request_.loads) end = static_cast<s64>(round_up(end, kPieceBytes));
  if (first < end) check_reach(address + first, end - first);
  std::array<u16, kPieceBytes / 2> fill{};
  if (map_.fills_with_nan != 0) fill.fill(kFillNan);
  for (u32 byte = 0, count = 0; byte < row_bytes_; byte += count) {
    const bool is_ragged = byte / kPieceBytes == end / kPieceBytes && end % kPieceBytes != 0;
    count = is_ragged ? size : kPieceBytes;
    const u32 near = swizzled(shared + byte, kPieceBytes << map_.swizzle);
    if (byte >= first && byte < end) {
      request_.loads ? transfer.copy(address + byte, near, count)
                     : transfer.copy(near, address + byte, count);
    } else if (request_.loads) {
      transfer.put({reinterpret_cast<const u8*>(fill.data()), count}, near);
    }
  }
}

bool TensorBox::is_all_outside() const {
  for (unsigned axis = 0; axis < request_.rank && !request_.is_im2col; ++axis) {
    const s64 first = request_.coordinates[axis];
    if (first >= map_.extent(axis) || first + map_.box[axis] <= 0) return true;
  }
  return false;
}

// For such a box an H200 reads at the map's own address, and faults if no page is there. An empty
// tensor may start at the very end of an allocation.
void TensorBox::check_start() const {
  if (const Region* const region = site_.warp.launch->memory.find(map_.address)) {
    const u64 offset = map_.address - region->address;
    if (offset >= region->begin && offset <= region->end) return;
  }
  stop(Fault::out_of_bounds,
       "has a box that is all outside its tensor, for which the GPU reads at the address of the "
       "tensor map, and that is in no live allocation");
}

// A map may describe more than there is, so long as no copy goes there.
void TensorBox::check_reach(u64 first, u64 bytes) const {
  const Launch& launch = *site_.warp.launch;
  const Region* const region = launch.memory.find(first);
  if (region == nullptr)
    stop(Fault::out_of_bounds, fmt::format("goes to address {:#x}, which is in no live allocation: "
                                           "check the address and strides of its tensor map",
                                           first));
  const u64 offset = first - region->address;
  const bool starts_inside = offset >= region->begin && offset < region->end;
  if (starts_inside && bytes <= region->end - offset) return;
  stop(Fault::out_of_bounds,
       fmt::format("{} {}, which is out of bounds (it spans {} bytes): the extents or strides of "
                   "its tensor map reach outside the allocation",
                   request_.loads ? "reads" : "writes",
                   describe_place(launch.program, *region, starts_inside ? region->end : offset),
                   region->end - region->begin));
}

Opcodes tensor_map_opcodes() { return {{"tensormap", decode_tensormap}}; }

}  // namespace kassay::emulator
