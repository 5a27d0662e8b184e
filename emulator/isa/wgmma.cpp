// wgmma. Each warp computes its 16 rows as soon as it issues one. The checkers count its shared
// memory and registers as in use until wgmma.wait_group, which also waits for the other three
// warps.
#include <charconv>
#include <cstring>

#include "isa/collectives.hpp"
#include "isa/memory.hpp"
#include "isa/product_sums.hpp"
#include "machine/tensor_map.hpp"

namespace kassay::emulator {
namespace {

constexpr unsigned kGroupWarps = 4;
constexpr unsigned kWarpRows = 16;

// In the `mode` of the first step, above the count of columns.
constexpr u32 kColumnBits = 0x1ff;
constexpr u32 kNegatesA = 0x200;
constexpr u32 kNegatesB = 0x400;
constexpr u32 kTransposesA = 0x800;
constexpr u32 kTransposesB = 0x1000;
constexpr u32 kHoldsA = 0x2000;

// The first step of a wgmma leaves its factors here for the others. Nothing runs between them.
Factors& current_factors() {
  static Factors factors;
  return factors;
}

struct MatrixDescriptor {
  explicit MatrixDescriptor(u64 bits)
      : start((bits & 0x3fff) * 16),
        leading((bits >> 16 & 0x3fff) * 16),
        stride((bits >> 32 & 0x3fff) * 16),
        first_row(bits >> 49 & 7),
        width(bits >> 62 == 0 ? 16 : 256 >> (bits >> 62)) {}

  // Of 16 bytes along the sum: the first or second half of a line.
  [[nodiscard]] u32 along(u32 line, u32 half) const {
    return placed(line / 8 * stride + line % 8 * width + half * (width == 16 ? leading : 16));
  }
  // Of one term of eight lines, where the matrix is transposed.
  [[nodiscard]] u32 across(u32 line, u32 term) const {
    const bool is_plain = width == 16;
    return placed((2 * line >> std::countr_zero(width)) * (is_plain ? stride : leading) +
                  (2 * line & (width - 1)) + term % 8 * width +
                  term / 8 * (is_plain ? leading : stride));
  }

  u32 start;
  u32 leading;
  u32 stride;
  u32 first_row;
  u32 width;  // of the swizzle

 private:
  [[nodiscard]] u32 placed(u32 offset) const {
    return swizzled((start + offset) % (1U << 18), width, first_row);
  }
};

// Reads lines from shared memory, 16 at a time, and keeps line i at `place_of(i)`.
template <bool Transposed, std::size_t Places, class PlaceOf>
void read_lines(Site site, u32 number, const MatrixDescriptor descriptor, u32 first, u32 count,
                Factor<Places>& factor, PlaceOf place_of) {
  Monitor& monitor = site.warp.launch->monitor;
  Access access = access_of(Access::Kind::load, 16);
  Addresses addresses{};
  for (u32 done = 0; done < count; done += 16) {
    const auto line_of = [&](unsigned piece) {
      return done + (Transposed ? piece / 16 * 8 : piece / 2);
    };
    for (unsigned piece = 0; piece < kLanes; ++piece) {
      addresses.low[piece] = Transposed ? descriptor.across(first + line_of(piece), piece % 16)
                                        : descriptor.along(first + line_of(piece), piece % 2);
    }
    monitor.for_each_region(
        site, Space::shared, addresses, count - done < 16 ? 0xffff : kAllLanes, access, [&] {
          monitor.accessed_asynchronously(site, 0, number, access);
          for (const unsigned piece : Lanes{access.lanes}) {
            const u8* const data = access.data(piece);
            for (std::size_t i = 0; i < (Transposed ? 8 : 0); ++i)
              std::memcpy(reinterpret_cast<u8*>(
                              &factor.words[piece % 16 / 2][place_of(line_of(piece) + i)]) +
                              std::size_t{piece} % 2 * 2,
                          data + 2 * i, 2);
            for (std::size_t i = 0; i < (Transposed ? 0 : 4); ++i)
              std::memcpy(&factor.words[std::size_t{piece} % 2 * 4 + i][place_of(line_of(piece))],
                          data + 4 * i, 4);
          }
          for (const unsigned piece : Lanes{lanes_not_written(access)}) {
            for (unsigned i = 0; i < 8; ++i) {
              const Word word = monitor.unwritten.inspect(site, access, piece, 2 * i, 2);
              if (word.unwritten == 0) continue;
              factor.spoil(place_of(line_of(piece) + (Transposed ? i : 0)), word.source);
              if (!Transposed && word.source != 0) break;  // all eight are of one line
            }
          }
        });
  }
}

template <class... Arguments>
void read_factor(bool is_transposed, Arguments&&... arguments) {
  is_transposed ? read_lines<true>(arguments...) : read_lines<false>(arguments...);
}

void read_held_rows(Site site, std::span<const RowIndex> rows, Factor<64>& a) {
  const Warp& warp = site.warp;
  hold_rows(warp.launch->monitor.findings, site, rows, Products::Use::factors);
  for (unsigned i = 0; i < rows.size(); ++i) {
    const auto place_of = [&](unsigned lane) { return i % 2 * kLanes + lane / 4 * 4; };
    for (unsigned lane = 0; lane < kLanes; ++lane)
      a.words[i / 2 * 4 + lane % 4][place_of(lane)] = warp[rows[i]][lane];
    for (const unsigned lane : Lanes{warp.shadow.lanes(rows[i])})
      a.spoil(place_of(lane), warp.shadow.source(rows[i]));
  }
}

// Inputs: the members, whether to add, B's descriptor, and A's descriptor or registers.
void read_factors(const Instruction& instruction, Warp& warp, Mask lanes) {
  require_whole_warp(instruction, warp, lanes);
  const Site site{instruction, warp};
  Monitor& monitor = warp.launch->monitor;
  const Mode mode{instruction.mode};
  const std::span<const RowIndex> of_a = instruction.inputs().subspan(4);
  if ((warp.index | (kGroupWarps - 1)) >= warp.block->warps.size())
    monitor.findings.stop(Fault::divergent_barrier, "wgmma needs a whole warpgroup of 128 threads",
                          site, 0);
  for (const RowIndex row : instruction.inputs().first(mode.has(kHoldsA) ? 4 : 6))
    monitor.unwritten.steers(site, warp.shadow.lanes(row), warp.shadow.source(row), "a wgmma");
  Products& products = warp.products;
  products.issued = products.committed + 1;
  products.rows.resize(warp.launch->program.row_count);
  warp.shadow.look_at_every_instruction();
  Warpgroup& group = warp.block->asynchrony.warpgroups[warp.index / kGroupWarps];
  const u32 number = monitor.asynchronous.issue(
      site, 0,
      {AsyncAccess::Agent::product, {monitor.asynchronous.made(group.counter), products.issued}});

  Factors& factors = current_factors();
  factors.shape = std::bit_cast<ProductShape>(instruction.offset);
  factors.adds = warp[instruction.in[1]][0] != 0;
  factors.a.is_spoiled = factors.b.is_spoiled = false;
  if (mode.has(kHoldsA)) {
    read_held_rows(site, of_a, factors.a);
  } else {
    read_factor(mode.has(kTransposesA), site, number,
                MatrixDescriptor(warp.wide(of_a[0], of_a[1], 0)),
                warp.index % kGroupWarps * kWarpRows, kWarpRows, factors.a,
                [](unsigned row) { return 4 * row; });
  }
  for (unsigned place = 0; place < 4 * kWarpRows; place += 4) {
    for (auto& words : factors.a.words) std::fill_n(&words[place + 1], 3, words[place]);
    std::fill_n(&factors.a.spoiled[place + 1], 3, factors.a.spoiled[place]);
  }
  const u32 columns = mode.bits & kColumnBits;
  read_factor(mode.has(kTransposesB), site, number,
              MatrixDescriptor(warp.wide(instruction.in[2], instruction.in[3], 0)), 0, columns,
              factors.b, [](unsigned column) { return Factors::place_of(column); });
  factors.a.convert(factors.shape.a, 4 * kWarpRows, mode.has(kNegatesA));
  factors.b.convert(factors.shape.b,
                    factors.a.is_finite() ? factors.b.without_padding(columns) : columns,
                    mode.has(kNegatesB));
}

// `mode` is the index of its first accumulator.
void add_product(const Instruction& instruction, Warp& warp, Mask) {
  hold_rows(warp.launch->monitor.findings, {instruction, warp}, instruction.outputs(),
            Products::Use::sums);
  accumulate(current_factors(), warp, instruction.outputs(), instruction.mode);
}

void commit_products(const Instruction& instruction, Warp& warp, Mask lanes) {
  require_whole_warp(instruction, warp, lanes);
  Warpgroup& group = warp.block->asynchrony.warpgroups[warp.index / kGroupWarps];
  warp.launch->monitor.order.release(warp, lanes, group.groups[++warp.products.committed], 0,
                                     Scope::block);
  ++warp.launch->changes;
}

// `mode` is the number of newest groups that may stay in flight.
void wait_for_products(const Instruction& instruction, Warp& warp, Mask lanes) {
  Products& products = warp.products;
  if (products.committed <= products.completed + u64{instruction.mode}) return;
  const u32 due = products.committed - instruction.mode;
  const std::span others =
      std::span(warp.block->warps).subspan(warp.index - warp.index % kGroupWarps);
  const std::span members = others.first(std::min<std::size_t>(others.size(), kGroupWarps));
  if (std::ranges::any_of(members, [&](const Warp& each) { return each.products.committed < due; }))
    return warp.retry(instruction, Blocked::On::warpgroup);
  Monitor& monitor = warp.launch->monitor;
  Warpgroup& group = warp.block->asynchrony.warpgroups[warp.index / kGroupWarps];
  products.completed = due;
  monitor.order.acquire(warp, lanes, group.groups[due]);
  monitor.asynchronous.saw({group.counter, due}, warp, lanes);
  u32 oldest = due;
  for (const Warp& each : members) oldest = std::min(oldest, each.products.completed);
  group.groups.erase(group.groups.begin(), group.groups.upper_bound(oldest));
}

void meet_for_products(const Instruction& instruction, Warp& warp, Mask lanes) {
  require_whole_warp(instruction, warp, lanes);
}

// "m64n128k16"
std::pair<ProductShape, u32> take_product_shape(Form& form) {
  const std::string_view extents = form.take_starting_with("m64n");
  u32 columns = 0;
  const char* const rest =
      std::from_chars(extents.data(), extents.data() + extents.size(), columns).ptr;
  ProductShape shape{.m = kWarpRows, .saturates = form.take("satfinite")};
  shape.c = shape.d = form.take_type({Type::f16, Type::f32, Type::s32});
  shape.a = form.take_type(
      {Type::f16, Type::bf16, Type::tf32, Type::e4m3, Type::e5m2, Type::s8, Type::u8});
  const bool is_bytes = size_of(shape.a) == 1;
  shape.b = !is_bytes             ? form.take_type({shape.a})
            : is_integer(shape.a) ? form.take_type({Type::s8, Type::u8})
                                  : form.take_type({Type::e4m3, Type::e5m2});
  shape.k = 32 / size_of(shape.a);
  if (columns == 0 || columns > 256 || columns % 8 != 0 ||
      extents.substr(rest - extents.data()) != "k" + std::to_string(shape.k) ||
      is_integer(shape.a) != is_integer(shape.d) ||
      (shape.d == Type::f16 && !is_bytes && shape.a != Type::f16))
    form.unsupported();
  return {shape, columns};
}

void decode_async_product(Form& form) {
  auto [shape, mode] = take_product_shape(form);
  take_aligned(form);
  std::vector<Value> sums;
  for (const ptx::Operand& part : fragment(form, 0, mode * size_of(shape.d) / 8))
    sums.push_back(form.target(part, Type::b32));
  std::vector<Value> of_a;
  if (form.operand(1).kind == ptx::Operand::Kind::list) {
    mode |= kHoldsA;
    for (const ptx::Operand& part : fragment(form, 1, 4))
      of_a.push_back(form.read(part, Type::b32));
  } else {
    of_a.push_back(form.read(1, Type::b64));
  }
  const Value of_b = form.read(2, Type::b64);
  const Value adds = form.read(3, Type::pred);
  std::size_t next = 4;
  for (const u32 flag : {kNegatesA, kNegatesB}) {
    if (!is_integer(shape.a) && static_cast<s32>(form.literal(next++)) < 0) mode |= flag;
  }
  for (const u32 flag : {kTransposesA, kTransposesB}) {
    if (size_of(shape.a) == 2 && (flag == kTransposesB || of_a.size() == 1) &&
        form.literal(next++) != 0)
      mode |= flag;
  }
  Instruction& first = emit_collective(form, read_factors, form.constant(kAllLanes));
  first.mode = mode;
  first.offset = std::bit_cast<s64>(shape);
  first.holds_rows = true;
  for (const Value value : {adds, of_b}) add_input(first, value);
  for (const Value value : of_a) add_input(first, value);
  for (std::size_t index = 0; index < sums.size(); ++index) {
    if (index % Instruction().out.size() == 0) {
      form.emit(add_product, Flow::lanes, {}, {}).mode = index;
      form.last().holds_rows = true;
    }
    add_input(form.last(), sums[index]);
    add_output(form.last(), sums[index]);
  }
}

void decode_wgmma(Form& form) {
  enum Kind : unsigned { kProduct, kFence, kCommit, kWait };
  const unsigned kind = form.require_one({"mma_async", "fence", "commit_group", "wait_group"});
  form.program.is_asynchronous = form.program.uses_async_proxy = true;
  if (kind == kProduct) return decode_async_product(form);
  emit_aligned(form, kind == kCommit ? commit_products : meet_for_products).commits_products =
      kind == kCommit;
  if (kind == kWait) form.emit(wait_for_products, Flow::control, {}, {}).mode = form.literal(0);
}

}  // namespace

Opcodes wgmma_opcodes() { return {{"wgmma", decode_wgmma}}; }

}  // namespace kassay::emulator
