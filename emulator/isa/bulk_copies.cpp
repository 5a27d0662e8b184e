// Bulk and tensor copies, and stores that signal an mbarrier. Each moves its data at once, and the
// checkers count it as running until a thread has seen it end.
#include "isa/bulk_copies.hpp"

#include <fmt/core.h>

#include <cstring>

#include "isa/mbarriers.hpp"
#include "isa/tensor_maps.hpp"

namespace kassay::emulator {
namespace {

// The inputs of a copy. A tensor copy has its map as the far address, and its coordinates last.
enum BulkInput : unsigned {
  kFarLow,
  kFarHigh,
  kNear,
  kSignal,
  kTargets,
  kImageOffsets,
  kDepthOffset,
  kBytes
};
constexpr unsigned kCoordinates = kBytes;

// Packed into an instruction's `offset`.
struct alignas(s64) BulkKind {
  enum class Route : u8 { load, store, to_other_block };
  Route route;
  u8 rank;  // 0 for a run of bytes
  bool is_im2col;
  bool multicasts;
  bool is_own;  // its shared addresses are .shared::cta
  bool reduces;
  UpdateKind operation;
  Type type;
};
using Route = BulkKind::Route;

Type type_of(Element element) {
  using enum Type;
  constexpr std::array kTypes{u8, u16, u32, s32, u64, s64, f16, f32, f32, f64, bf16, f32, f32};
  return kTypes[static_cast<std::size_t>(element)];
}

u64 add_singles_gradually(UpdateInputs x) {
  x.global = false;
  return update_for(UpdateKind::add, Type::f32)(x);
}

// One lane's copy.
class BulkCopy {
 public:
  BulkCopy(Site site, unsigned lane)
      : site_(site),
        lane_(lane),
        kind_(std::bit_cast<BulkKind>(site.instruction.offset)),
        monitor_(site.warp.launch->monitor),
        far_(input(kFarLow) | u64{input(kFarHigh)} << 32) {
    if (kind_.rank != 0) {
      TensorBox::Request request{far_, kind_.rank, kind_.is_im2col, kind_.route == Route::load};
      for (unsigned axis = 0; axis < kind_.rank; ++axis)
        request.coordinates[axis] = static_cast<s32>(input(kCoordinates + axis));
      request.offsets = {static_cast<u16>(input(kImageOffsets)),
                         static_cast<u16>(input(kImageOffsets) >> 16),
                         static_cast<u16>(input(kDepthOffset))};
      box_.emplace(site, lane, request);
      kind_.type = type_of(box_->element());
    }
    bytes_ = box_ ? box_->bytes() : input(kBytes);
    if (bytes_ % 16 != 0)
      stop(Fault::misaligned, fmt::format("of {} bytes is not a multiple of 16", bytes_));
    if (!kind_.reduces) return;
    reduction_ = {update_for(kind_.operation, kind_.type), size_of(kind_.type)};
    if (reduction_.update == nullptr)
      stop(Fault::trap, "has a reduction that its tensor's type lacks");
    if (kind_.type == Type::f32 &&
        (!box_ || (box_->element() != Element::f32_ftz && box_->element() != Element::tf32_ftz)))
      reduction_.update = add_singles_gradually;
  }

  void run() {
    if (kind_.route == Route::store) return store();
    const u32 near = input(kNear);
    const u32 signal = input(kSignal);
    if (!kind_.multicasts) return load(near, signal);
    for (const unsigned rank : Lanes{input(kTargets) & 0xffff})
      load(near % (1U << kRankShift) | rank << kRankShift,
           signal % (1U << kRankShift) | rank << kRankShift);
  }

 private:
  [[nodiscard]] u32 input(unsigned index) const {
    return site_.warp[site_.instruction.in[index]][lane_];
  }
  [[noreturn]] void stop(Fault fault, const std::string& what) const {
    monitor_.findings.stop(fault, (box_ ? "a tensor copy " : "a bulk copy ") + what, site_, lane_);
  }

  // By its ends, so that a finding names the thread that issued the copy.
  void check_range(Space space, u64 address, u64 bytes) const {
    if (bytes == 0) return;
    locate_one(site_, lane_, space, address, 16);
    locate_one(site_, lane_, space, address + bytes - 16, 16);
  }

  void move(BulkTransfer::End near_end, u32 near, BulkTransfer::End far_end) {
    const bool stores = kind_.route == Route::store;
    if (box_ && near % 128 != 0)
      stop(Fault::misaligned,
           fmt::format(
               "needs shared memory that is aligned to 128 bytes, and its address is {} past that",
               near % 128));
    check_range(near_end.space, near, box_ ? box_->shared_bytes() : bytes_);
    BulkTransfer transfer(site_, lane_, stores ? near_end : far_end, stores ? far_end : near_end,
                          reduction_);
    if (box_) return box_->move(transfer, near);
    check_range(far_end.space, far_, bytes_);
    for (u64 byte = 0; byte < bytes_; byte += 16)
      stores ? transfer.copy(near + byte, far_ + byte, 16)
             : transfer.copy(far_ + byte, near + byte, 16);
    transfer.finish();
  }

  u32 issue(AsyncAccess::Agent agent, Completion done) {
    return monitor_.asynchronous.issue(site_, lane_, {agent, done, {}, kind_.reduces});
  }

  void load(u32 near, u32 signal) {
    const Space space = kind_.is_own ? Space::shared : Space::cluster;
    const NamedMbarrier barrier = find_mbarrier(site_, lane_bit(lane_), space, signal, true);
    if (bytes_ != 0 && locate_one(site_, lane_, space, near, 1).region->owner != &barrier.owner)
      stop(Fault::trap, "must signal an mbarrier of the block that it writes to");
    if (bytes_ == 0) return;
    const Completion done = send_bytes(site_, lane_, barrier, bytes_);
    const u32 number = issue(AsyncAccess::Agent::load, done);
    const bool is_from_block = kind_.route == Route::to_other_block;
    if (is_from_block) site_.warp.block->asynchrony.last_sources[done.counter] = number;
    move({space, number}, near, {is_from_block ? Space::shared : Space::global, number});
  }

  void store() {
    BlockAsynchrony& asynchrony = site_.warp.block->asynchrony;
    BulkGroups& groups = asynchrony.bulk_groups[site_.warp.thread(lane_)];
    const auto until = [&](Counter& counter) {
      return issue(AsyncAccess::Agent::store,
                   {monitor_.asynchronous.made(counter), groups.committed + 1});
    };
    const u32 read = until(groups.read);
    asynchrony.last_sources[groups.read] = read;
    move({Space::shared, read}, input(kNear), {Space::global, until(groups.written)});
  }

  Site site_;
  unsigned lane_;
  BulkKind kind_;
  Monitor& monitor_;
  u64 far_;
  std::optional<TensorBox> box_;
  u64 bytes_ = 0;
  Reduction reduction_;
};

void copy_in_bulk(const Instruction& instruction, Warp& warp, Mask lanes) {
  require_written({instruction, warp}, lanes, "a bulk copy");
  for (const unsigned lane : Lanes{lanes}) BulkCopy({instruction, warp}, lane).run();
}

void commit_bulk_group(const Instruction&, Warp& warp, Mask lanes) {
  for (const unsigned lane : Lanes{lanes})
    ++warp.block->asynchrony.bulk_groups[warp.thread(lane)].committed;
}

// `mode` is the number of newest groups that may stay in flight. An `offset` of 1 is .read.
void wait_for_bulk_groups(const Instruction& instruction, Warp& warp, Mask lanes) {
  AsyncRaces& races = warp.launch->monitor.asynchronous;
  for (const unsigned lane : Lanes{lanes}) {
    const BulkGroups& groups = warp.block->asynchrony.bulk_groups[warp.thread(lane)];
    if (groups.committed <= instruction.mode) continue;
    races.saw({groups.read, groups.committed - instruction.mode}, warp, lane_bit(lane));
    if (instruction.offset == 0)
      races.saw({groups.written, groups.committed - instruction.mode}, warp, lane_bit(lane));
  }
}

// Inputs 0 and 1 are the target, 2 the mbarrier, and the rest the data.
void store_and_signal(const Instruction& instruction, Warp& warp, Mask lanes) {
  const Site site{instruction, warp};
  Monitor& monitor = warp.launch->monitor;
  const auto kind = std::bit_cast<BulkKind>(instruction.offset);
  const std::span<const RowIndex> rows = instruction.inputs().subspan(3);
  for (const unsigned lane : Lanes{lanes}) {
    const u64 address = warp.wide(instruction.in[0], instruction.in[1], lane);
    const NamedMbarrier barrier =
        find_mbarrier(site, lane_bit(lane), Space::cluster, warp[instruction.in[2]][lane], true);
    std::array<Word, 4> words;
    for (std::size_t i = 0; i < rows.size(); ++i)
      words[i] = {warp[rows[i]][lane], warp.shadow.bits(rows[i], lane),
                  warp.shadow.source(rows[i])};
    if (locate_one(site, lane, instruction.space, address, 4 * rows.size()).region->owner !=
        &barrier.owner)
      monitor.findings.stop(
          Fault::trap,
          "an asynchronous store must signal an mbarrier of the block that it writes to", site,
          lane);
    const u32 number = monitor.asynchronous.issue(site, lane,
                                                  {AsyncAccess::Agent::thread,
                                                   send_bytes(site, lane, barrier, 4 * rows.size()),
                                                   {},
                                                   kind.reduces});
    BulkTransfer transfer(
        site, lane, {}, {instruction.space, number},
        {kind.reduces ? update_for(kind.operation, kind.type) : nullptr, size_of(kind.type)});
    transfer.put(std::span(words).first(rows.size()), address);
    transfer.finish();
  }
}

u64 with_offset(u64 address, u64 offset) { return address + offset; }
u32 pack_offsets(u32 low, u32 high) { return (low & 0xffff) | high << 16; }

Value whole_address(Form& form, const Location& place) {
  if (place.offset == 0) return place.base;
  return form.apply(kStep<with_offset>, {place.base, form.symbols.constant(place.offset, true)});
}

// "[map, {x, y}]"
Value read_tensor(Form& form, std::size_t operand, unsigned rank, std::vector<Value>& coordinates) {
  ptx::Operand map = form.operand(operand);
  const std::vector<ptx::Operand> rest = std::exchange(map.items, {});
  if (rest.size() != 1) form.malformed("needs a tensor map and its coordinates");
  for (const ptx::Operand& item : rest[0].kind == ptx::Operand::Kind::list ? rest[0].items : rest)
    coordinates.push_back(form.read(item, Type::b32));
  if (coordinates.size() != rank) form.malformed("needs a coordinate for each axis");
  Location place = form.address(map, Space::generic);
  place.offset += static_cast<s64>(window_of(place.space));
  return whole_address(form, place);
}

BulkKind take_bulk_kind(Form& form) {
  BulkKind kind{.reduces = form.take("reduce")};
  if (form.take("tensor")) {
    kind.rank = 1 + form.require_one({"1d", "2d", "3d", "4d", "5d"});
    kind.is_im2col = form.take_one({"tile", "im2col", "im2col_no_offs"}).value_or(0) != 0;
  }
  if (kind.reduces) {
    kind.operation = take_update_kind(form);
    form.take("noftz");
    if (kind.rank == 0) kind.type = form.take_type();
    if (kind.rank == 0 && update_for(kind.operation, kind.type) == nullptr) form.unsupported();
  }
  kind.multicasts = form.take("multicast::cluster");
  const bool stores = form.require_one({"mbarrier::complete_tx::bytes", "bulk_group"}) == 1;
  kind.is_own = !form.take("shared::cluster");
  const bool is_global = form.take("global");
  if (form.take_one({"shared::cta", "shared"}).has_value() != (kind.is_own || !is_global) ||
      (!is_global && (stores || kind.rank != 0)))
    form.unsupported();
  kind.route = stores ? Route::store : is_global ? Route::load : Route::to_other_block;
  return kind;
}

void decode_bulk_copy(Form& form) {
  const BulkKind kind = take_bulk_kind(form);
  const bool has_policy = take_cache_hints(form);
  if (form.modifiers_left() != 0) form.unsupported();
  const bool stores = kind.route == Route::store;
  const auto shared_address = [&](std::size_t operand) {
    return whole_address(form, form.address(operand, Space::shared)).low_half();
  };
  std::vector<Value> last;
  const Value far =
      kind.rank != 0
          ? read_tensor(form, stores ? 0 : 1, kind.rank, last)
          : whole_address(form, form.address(stores ? 0 : 1, kind.route == Route::to_other_block
                                                                 ? Space::shared
                                                                 : Space::global));
  const Value near = shared_address(stores ? 1 : 0);
  std::size_t next = 2;
  if (kind.rank == 0) last.push_back(form.read(next++, Type::u32));
  const Value signal = stores ? Value{} : shared_address(next++);
  std::vector<Value> offsets;
  if (kind.is_im2col && !stores) {
    for (const ptx::Operand& part : form.parts(next++))
      offsets.push_back(form.read(part, Type::b16));
    if (offsets.size() + 2 != kind.rank)
      form.malformed("needs an offset for each axis of an image");
  }
  offsets.resize(3);
  const Value image =
      kind.is_im2col ? form.apply(kStep<pack_offsets>, {offsets[0], offsets[1]}) : Value{};
  const Value targets = kind.multicasts ? form.read(next++, Type::b16) : Value{};
  if (has_policy) form.read(next, Type::b64);
  Instruction& instruction =
      form.emit(copy_in_bulk, Flow::memory, {}, {far, near, signal, targets, image, offsets[2]});
  instruction.space = Space::global;
  instruction.offset = std::bit_cast<s64>(kind);
  for (const Value value : last) add_input(instruction, value);
  form.program.is_asynchronous = form.program.uses_async_proxy = true;
}

}  // namespace

void decode_bulk(Form& form) {
  if (form.take("prefetch")) {
    while (form.take_one({"tensor", "1d", "2d", "3d", "4d", "5d", "L2", "global", "tile", "im2col",
                          "L2::cache_hint"})) {
    }
    form.operand(std::max<std::size_t>(form.operand_count(), 1) - 1);
  } else if (form.take("commit_group")) {
    form.program.is_asynchronous = true;
    form.emit(commit_bulk_group, Flow::control, {}, {});
  } else if (form.take("wait_group")) {
    form.program.is_asynchronous = true;
    Instruction& instruction = form.emit(wait_for_bulk_groups, Flow::control, {}, {});
    instruction.mode = form.literal(0);
    instruction.offset = form.take("read");
  } else {
    decode_bulk_copy(form);
  }
}

void decode_async_store(Form& form) {
  form.require_one({"mbarrier::complete_tx::bytes"});
  take_ordering(form);
  const Space space = form.take("shared::cluster") ? Space::cluster : Space::generic;
  BulkKind kind{.reduces = form.opcode() == "red"};
  if (kind.reduces) kind.operation = take_update_kind(form);
  const unsigned count = form.take("v4") ? 4 : form.take("v2") ? 2 : 1;
  kind.type = form.take_type();
  if (size_of(kind.type) < 4 || count * size_of(kind.type) > 16 || form.modifiers_left() != 0 ||
      (kind.reduces && update_for(kind.operation, kind.type) == nullptr))
    form.unsupported();
  const Location target = form.address(0, space);
  const Value address = whole_address(form, target);
  const Value signal = whole_address(form, form.address(2, space)).low_half();
  std::vector<Value> values;
  for (const ptx::Operand& part : form.parts(1)) values.push_back(form.read(part, kind.type));
  if (values.size() != count) form.malformed("needs as many registers as its vector has elements");
  Instruction& instruction = form.emit(store_and_signal, Flow::memory, {}, {address, signal});
  instruction.space = target.space;
  instruction.offset = std::bit_cast<s64>(kind);
  for (const Value value : values) add_input(instruction, value);
  form.program.is_asynchronous = true;
}

}  // namespace kassay::emulator
