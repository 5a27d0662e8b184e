// ldmatrix, movmatrix and mma.sync. In a fragment, lanes 4g to 4g + 3 hold row g (or, of B, column
// g), each a run of neighbouring elements.
#include <cstring>

#include "isa/collectives.hpp"
#include "isa/floats.hpp"
#include "isa/memory.hpp"

namespace kassay::emulator {
namespace {

void require_whole_warp(const Instruction& instruction, Warp& warp, Mask lanes) {
  if (lanes == kAllLanes) return;
  warp.launch->monitor.findings.stop(Fault::divergent_barrier,
                                     "a matrix instruction is run by only part of a warp",
                                     {instruction, warp}, first_lane(lanes));
}

void write_fragment(Warp& warp, RowIndex row, const PerLane<Word>& words, bool transposed) {
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    Word word = words[lane];
    if (transposed) {
      const Word& low = words[lane % 4 * 8 + lane / 8];
      const Word& high = words[lane % 4 * 8 + 4 + lane / 8];
      const auto pair = [&](u32 Word::* part) {
        const unsigned shift = lane / 4 % 2 * 16;
        return (low.*part >> shift & 0xffff) | high.*part >> shift << 16;
      };
      word = {pair(&Word::value), pair(&Word::unwritten), std::max(low.source, high.source)};
    }
    warp[row][lane] = word.value;
    warp.shadow.set(row, lane, word.unwritten, word.source);
  }
}

// Lanes 8m to 8m + 7 give the addresses of the rows of matrix m. `mode` is 1 for .trans.
void load_matrices(const Instruction& instruction, Warp& warp, Mask lanes) {
  require_whole_warp(instruction, warp, lanes);
  const Site site{instruction, warp};
  Monitor& monitor = warp.launch->monitor;
  const Mask givers = kAllLanes >> (kLanes - 8 * instruction.output_count);
  monitor.unwritten.steers(site, warp.shadow.lanes(instruction.in[1]) & givers,
                           warp.shadow.source(instruction.in[1]), "an address");
  std::array<PerLane<Word>, 4> matrices;
  Access access = access_of(Access::Kind::load, 16);
  monitor.for_each_region(site, instruction.space, addresses_of(instruction, warp, 1), givers,
                          access, [&] {
                            const Mask spoiled = lanes_not_written(access);
                            for (const unsigned lane : Lanes{access.lanes}) {
                              for (unsigned start = 0; start < 16; start += 4) {
                                Word& word = matrices[lane / 8][lane % 8 * 4 + start / 4];
                                if (has_lane(spoiled, lane))
                                  word = monitor.unwritten.inspect(site, access, lane, start, 4);
                                std::memcpy(&word.value, access.data(lane) + start, 4);
                              }
                            }
                            monitor.accessed(site, access);
                          });
  monitor.order.synchronise_lanes(warp, lanes);
  for (unsigned i = 0; i < instruction.output_count; ++i) {
    write_fragment(warp, instruction.out[i], matrices[i], instruction.mode != 0);
  }
}

void move_matrix(const Instruction& instruction, Warp& warp, Mask lanes) {
  require_whole_warp(instruction, warp, lanes);
  const RowIndex row = instruction.in[1];
  PerLane<Word> words;
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    words[lane] = {warp[row][lane], warp.shadow.bits(row, lane), warp.shadow.source(row)};
  }
  write_fragment(warp, instruction.out[0], words, true);
}

// Packed into an instruction's `offset`.
struct alignas(s64) Shape {
  u8 m;
  u8 k;
  Type a;
  Type b;
  Type c;
  Type d;
  bool saturates;
  u8 unused;
};

// An operand as numbers, by its rows (for B, its columns).
struct Matrix {
  std::array<std::array<double, 32>, 16> values;
  std::array<u32, 16> spoiled{};  // a mask of elements
  Source source = 0;
};

double element_value(Type type, u64 bits) {
  switch (type) {
    case Type::f16: return Float16::widen(bits & 0xffff);
    case Type::bf16: return BFloat16::widen(bits & 0xffff);
    case Type::tf32: return float_from(bits & ~0x1fffU);
    case Type::f32: return float_from(bits);
    case Type::f64: return std::bit_cast<double>(bits);
    case Type::s8: return static_cast<s8>(bits);
    case Type::u8: return static_cast<u8>(bits);
    default: return static_cast<s32>(bits);
  }
}

// Calls visit(row, column, lane, index), where `index` counts the elements that the lane holds.
template <class Visit>
void for_each_element(unsigned rows, unsigned columns, unsigned run, Visit visit) {
  unsigned index = 0;
  for (unsigned column = 0; column < columns; column += 4 * run) {
    for (unsigned row = 0; row < rows; row += 8) {
      for (unsigned i = 0; i < run; ++i, ++index) {
        for (unsigned lane = 0; lane < kLanes; ++lane) {
          visit(row + lane / 4, column + lane % 4 * run + i, lane, index);
        }
      }
    }
  }
}

unsigned run_of(Type type) { return std::max(4 / size_of(type), 1U); }
unsigned rows_for(unsigned elements, Type type) { return elements * size_of(type) / 4 / kLanes; }

// Takes its registers from the front of `inputs`.
Matrix read_matrix(const Warp& warp, std::span<const RowIndex>& inputs, Type type, unsigned rows,
                   unsigned columns, unsigned run) {
  Matrix matrix;
  const unsigned size = size_of(type);
  for_each_element(
      rows, columns, run, [&](unsigned row, unsigned column, unsigned lane, unsigned index) {
        const RowIndex low = inputs[index * size / 4];
        const RowIndex high = inputs[index * size / 4 + size / 8];
        const unsigned shift = 8 * (index * size % 4);
        matrix.values[row][column] = element_value(type, warp.wide(low, high, lane) >> shift);
        const u32 unwritten = (warp.shadow.bits(low, lane) | warp.shadow.bits(high, lane)) >> shift;
        if (unwritten << (32 - 8 * std::min(size, 4U)) == 0) return;
        matrix.spoiled[row] |= 1U << column;
        matrix.source = warp.shadow.source(low);
      });
  inputs = inputs.subspan(rows_for(rows * columns, type));
  return matrix;
}

// The power of two that a value's exponent field stands for; 0 for a zero.
double scale_of(double value, Type type) {
  const auto power = std::bit_cast<double>(std::bit_cast<u64>(value) & 0x7ff0000000000000);
  return value == 0 ? 0 : std::max(power, type == Type::f16 ? 0x1p-14 : 0x1p-126);
}

// A tensor core multiplies exactly, lines all terms up with the largest exponent, cuts each off 25
// bits below it, and adds them at once. This is the H100's way; an A100 keeps one bit fewer.
double tensor_core_sum(const Shape& shape, const double* a, const double* b, double c) {
  double largest = scale_of(c, shape.c);
  double plain = c;
  for (unsigned i = 0; i < shape.k; ++i) {
    largest = std::max(largest, scale_of(a[i], shape.a) * scale_of(b[i], shape.b));
    plain += a[i] * b[i];
  }
  if (!std::isfinite(plain)) return plain;
  if (largest == 0) return 0;
  const double units = 0x1p25 / largest;
  double sum = std::trunc(c * units);
  for (unsigned i = 0; i < shape.k; ++i) sum += std::trunc(a[i] * b[i] * units);
  return sum == 0 ? 0 : sum / units;
}

u64 dot_product(const Shape& shape, const double* a, const double* b, double c) {
  if (shape.d == Type::f64 || shape.d == Type::s32) {
    for (unsigned i = 0; i < shape.k; ++i) c = std::fma(a[i], b[i], c);
    if (shape.d == Type::f64) return std::bit_cast<u64>(c);
    return static_cast<u32>(
        static_cast<s64>(shape.saturates ? std::clamp(c, -0x1p31, 0x1p31 - 1) : c));
  }
  const double sum = tensor_core_sum(shape, a, b, c);
  if (shape.d == Type::f16) return Float16::narrow(round_to_odd(sum));
  const auto nearest = static_cast<float>(sum);
  const bool overshot = std::abs(nearest) > std::abs(sum) && std::abs(sum) < 0x1p128;
  return bits_of(canonical(nearest)) - (overshot ? 1 : 0);
}

void multiply_matrices(const Instruction& instruction, Warp& warp, Mask lanes) {
  require_whole_warp(instruction, warp, lanes);
  const auto shape = std::bit_cast<Shape>(instruction.offset);
  std::span<const RowIndex> inputs = instruction.inputs().subspan(1);
  const Matrix a = read_matrix(warp, inputs, shape.a, shape.m, shape.k, run_of(shape.a));
  const Matrix b = read_matrix(warp, inputs, shape.b, 8, shape.k, run_of(shape.b));
  const Matrix c = read_matrix(warp, inputs, shape.c, shape.m, 8, 2);
  for (const RowIndex row : instruction.outputs()) {
    warp[row].fill(0);
    warp.shadow.clear(row, kAllLanes);
  }
  const unsigned size = size_of(shape.d);
  for_each_element(
      shape.m, 8, 2, [&](unsigned row, unsigned column, unsigned lane, unsigned index) {
        const u64 bits = dot_product(shape, a.values[row].data(), b.values[column].data(),
                                     c.values[row][column]);
        const bool spoiled =
            a.spoiled[row] != 0 || b.spoiled[column] != 0 || has_lane(c.spoiled[row], column);
        const unsigned shift = 8 * (index * size % 4);
        for (unsigned word = 0; word <= size / 8; ++word) {
          const RowIndex target = instruction.out[index * size / 4 + word];
          warp[target][lane] |= static_cast<u32>(bits >> 32 * word) << shift;
          if (!spoiled) continue;
          warp.shadow.set(target, lane,
                          warp.shadow.bits(target, lane) | (size == 2 ? 0xffffU << shift : ~0U),
                          std::max({a.source, b.source, c.source}));
        }
      });
}

Instruction& emit_aligned(Form& form, Handler handler) {
  if (!form.take("sync") || !form.take("aligned") || form.modifiers_left() != 0) form.unsupported();
  return emit_collective(form, handler, form.constant(kAllLanes));
}

std::vector<ptx::Operand> fragment(Form& form, std::size_t operand, std::size_t registers) {
  std::vector<ptx::Operand> parts = form.parts(operand);
  if (parts.size() != registers)
    form.malformed("has a fragment with the wrong number of registers");
  return parts;
}

void decode_ldmatrix(Form& form) {
  form.require_one({"m8n8"});
  const unsigned count = 1U << form.require_one({"x1", "x2", "x4"});
  const bool transposed = form.take("trans");
  form.take_type({Type::b16});
  const Location address = form.address(1, form.take_space());
  Instruction& instruction = emit_aligned(form, load_matrices);
  instruction.space = address.space;
  instruction.offset = address.offset;
  instruction.mode = transposed;
  add_input(instruction, address.base);
  for (const ptx::Operand& part : fragment(form, 0, count))
    add_output(instruction, form.target(part, Type::b32));
}

void decode_movmatrix(Form& form) {
  if (!form.take("m8n8") || !form.take("trans")) form.unsupported();
  form.take_type({Type::b16});
  const Value source = form.read(1, Type::b32);
  Instruction& instruction = emit_aligned(form, move_matrix);
  add_input(instruction, source);
  add_output(instruction, form.target(form.operand(0), Type::b32));
}

Shape take_shape(Form& form) {
  constexpr std::array<std::array<u8, 2>, 6> kExtents{
      {{16, 4}, {16, 8}, {16, 16}, {16, 32}, {8, 4}, {8, 16}}};
  const auto [m, k] = kExtents[form.require_one(
      {"m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32", "m8n8k4", "m8n8k16"})];
  Shape shape{.m = m, .k = k, .saturates = form.take("satfinite")};
  shape.d = form.take_type({Type::f16, Type::f32, Type::f64, Type::s32});
  shape.a = form.take_type({Type::f16, Type::bf16, Type::tf32, Type::f64, Type::s8, Type::u8});
  shape.b = is_integer(shape.a) ? form.take_type({Type::s8, Type::u8}) : form.take_type({shape.a});
  shape.c = form.take_type({shape.d});
  const unsigned runs = k / (4 * run_of(shape.a));
  const bool fits = is_integer(shape.a) ? shape.d == Type::s32
                    : shape.a == Type::f64
                        ? shape.d == Type::f64 && m == 8
                        : m == 16 && (shape.d == Type::f32 || shape.d == shape.a);
  if (!fits || runs < 1 || runs > m / 8U || !form.take("row") || !form.take("col"))
    form.unsupported();
  return shape;
}

void decode_mma(Form& form) {
  const Shape shape = take_shape(form);
  const Type word = shape.d == Type::f64 ? Type::b64 : Type::b32;
  const auto parts = [&](std::size_t operand, unsigned elements, Type type) {
    return fragment(form, operand, rows_for(elements, type) * 4 / size_of(word));
  };
  std::vector<Value> sources;
  for (const auto& group : {parts(1, shape.m * shape.k, shape.a), parts(2, 8 * shape.k, shape.b),
                            parts(3, shape.m * 8, shape.c)}) {
    for (const ptx::Operand& part : group) sources.push_back(form.read(part, word));
  }
  Instruction& instruction = emit_aligned(form, multiply_matrices);
  instruction.offset = std::bit_cast<s64>(shape);
  for (const Value source : sources) add_input(instruction, source);
  for (const ptx::Operand& part : parts(0, shape.m * 8, shape.d))
    add_output(instruction, form.target(part, word));
}

}  // namespace

Opcodes matrix_opcodes() {
  return {{"ldmatrix", decode_ldmatrix}, {"movmatrix", decode_movmatrix}, {"mma", decode_mma}};
}

}  // namespace kassay::emulator
