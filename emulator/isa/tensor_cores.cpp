// mma.sync.
#include "isa/collectives.hpp"
#include "isa/floats.hpp"
#include "isa/matrices.hpp"
#include "isa/ordinary_products.hpp"
#include "isa/small_floats.hpp"

namespace kassay::emulator {
namespace {

constexpr std::size_t kColumns = 8;
using Line = std::array<double, kColumns>;

// An operand as numbers. B is indexed by row too, although its fragment is laid out by column.
template <std::size_t Rows, std::size_t Columns>
struct Matrix {
  std::array<std::array<double, Columns>, Rows> values;
  std::array<std::array<double, Columns>, Rows> scales;  // what the exponent stands for; 0 for zero
  std::array<u32, 16> spoiled{};  // unwritten elements, in each line of the fragment
  Source source = 0;
};
using MatrixA = Matrix<16, 32>;
using MatrixB = Matrix<32, kColumns>;
using MatrixC = Matrix<16, kColumns>;

PerLane<double> element_values(Type type, const Row& low, const Row& high, unsigned shift) {
  PerLane<double> values;
  const auto convert = [&](auto value_of) {
    for (unsigned lane = 0; lane < kLanes; ++lane)
      values[lane] = value_of(low[lane] >> shift, high[lane]);
    return values;
  };
  switch (type) {
    case Type::f16: return convert([](u32 bits, u32) { return Float16::widen(bits); });
    case Type::bf16: return convert([](u32 bits, u32) { return BFloat16::widen(bits); });
    case Type::tf32: return convert([](u32 bits, u32) { return float_from(bits & ~0x1fffU); });
    case Type::f32: return convert([](u32 bits, u32) { return float_from(bits); });
    case Type::f64:
      return convert([](u32 bits, u64 top) { return std::bit_cast<double>(top << 32 | bits); });
    case Type::s8: return convert([](u32 bits, u32) { return static_cast<s8>(bits); });
    case Type::u8: return convert([](u32 bits, u32) { return static_cast<u8>(bits); });
    default: return convert([](u32 bits, u32) { return static_cast<s32>(bits); });
  }
}

// Calls visit(index, line, position) for each element that lane 0 holds. Lane 4g + t holds the one
// that is g lines and t runs further on.
template <class Visit>
void for_each_element(unsigned lines, unsigned length, unsigned run, Visit visit) {
  unsigned index = 0;
  for (unsigned position = 0; position < length; position += 4 * run) {
    for (unsigned line = 0; line < lines; line += 8) {
      for (unsigned i = 0; i < run; ++i) visit(index++, line, position + i);
    }
  }
}

unsigned run_of(Type type) { return std::max(4 / size_of(type), 1U); }
unsigned rows_for(unsigned elements, Type type) { return elements * size_of(type) / 4 / kLanes; }

// Takes its registers from the front of `inputs`.
template <class Elements>
void read_matrix(Elements& matrix, const Warp& warp, std::span<const RowIndex>& inputs, Type type,
                 unsigned lines, unsigned length, unsigned run) {
  constexpr bool kByColumn = std::is_same_v<Elements, MatrixB>;
  const unsigned size = size_of(type);
  const double least_scale = type == Type::f16 ? 0x1p-14 : 0x1p-126;
  for_each_element(lines, length, run, [&](unsigned index, unsigned line, unsigned position) {
    const RowIndex low = inputs[index * size / 4];
    const RowIndex high = inputs[index * size / 4 + size / 8];
    const unsigned shift = 8 * (index * size % 4);
    const PerLane<double> values = element_values(type, warp[low], warp[high], shift);
    PerLane<double> scales;
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      const auto power =
          std::bit_cast<double>(std::bit_cast<u64>(values[lane]) & 0x7ff0000000000000);
      scales[lane] = values[lane] == 0 ? 0 : power > least_scale ? power : least_scale;
    }
#pragma GCC unroll 4
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      const unsigned row = kByColumn ? position + lane % 4 * run : line + lane / 4;
      const unsigned column = kByColumn ? line + lane / 4 : position + lane % 4 * run;
      matrix.values[row][column] = values[lane];
      matrix.scales[row][column] = scales[lane];
    }
    for (const unsigned lane : Lanes{warp.shadow.lanes(low) | warp.shadow.lanes(high)}) {
      const u32 unwritten = (warp.shadow.bits(low, lane) | warp.shadow.bits(high, lane)) >> shift;
      if (unwritten << (32 - 8 * std::min(size, 4U)) == 0) continue;
      matrix.spoiled[line + lane / 4] |= 1U << (position + lane % 4 * run);
      matrix.source = warp.shadow.source(low);
    }
  });
  inputs = inputs.subspan(rows_for(lines * length, type));
}

struct Matrices {
  ProductShape shape;
  MatrixA a;
  MatrixB b;
  MatrixC c;
};

// Right for f64 and exact for integers. For the rest it settles infinities and NaNs.
Line chained_sums(const Matrices& x, unsigned row) {
  Line sums = x.c.values[row];
  for (unsigned i = 0; i < x.shape.k; ++i) {
#pragma GCC unroll 2
    for (unsigned j = 0; j < kColumns; ++j)
      sums[j] = std::fma(x.a.values[row][i], x.b.values[i][j], sums[j]);
  }
  return sums;
}

// A tensor core multiplies exactly, lines all terms up with the largest exponent, cuts each off 25
// bits below it, and adds them at once. This gives an H100's bits.
Line tensor_core_sums(const Matrices& x, unsigned row) {
  Line largest = x.c.scales[row];
  for (unsigned i = 0; i < x.shape.k; ++i) {
#pragma GCC unroll 2
    for (unsigned j = 0; j < kColumns; ++j) {
      const double scale = x.a.scales[row][i] * x.b.scales[i][j];
      largest[j] = scale > largest[j] ? scale : largest[j];
    }
  }
  Line units;
  Line sums;
  for (unsigned j = 0; j < kColumns; ++j) {
    units[j] = largest[j] == 0 ? 1 : 0x1p25 / largest[j];
    sums[j] = std::trunc(x.c.values[row][j] * units[j]);
  }
  for (unsigned i = 0; i < x.shape.k; ++i) {
#pragma GCC unroll 2
    for (unsigned j = 0; j < kColumns; ++j)
      sums[j] += std::trunc(x.a.values[row][i] * x.b.values[i][j] * units[j]);
  }
  const Line chained = chained_sums(x, row);
  for (unsigned j = 0; j < kColumns; ++j)
    sums[j] = std::isfinite(chained[j]) ? sums[j] / units[j] + 0 : chained[j];
  return sums;
}

u64 result_bits(const ProductShape& shape, double sum) {
  if (shape.d == Type::f64) return std::bit_cast<u64>(sum);
  if (shape.d == Type::f16) return half_of_sum(sum);
  if (shape.d == Type::s32) {
    return static_cast<u32>(
        static_cast<s64>(shape.saturates ? std::clamp(sum, -0x1p31, 0x1p31 - 1) : sum));
  }
  const auto nearest = static_cast<float>(sum);
  const u32 overshot = u32{std::abs(nearest) > std::abs(sum)} & u32{std::abs(sum) < 0x1p128};
  return bits_of(canonical(nearest)) - overshot;  // rounds towards zero
}

void multiply_matrices(const Instruction& instruction, Warp& warp, Mask lanes) {
  require_whole_warp(instruction, warp, lanes);
  const auto shape = std::bit_cast<ProductShape>(instruction.offset);
  std::span<const RowIndex> inputs = instruction.inputs().subspan(1);
  if (shape.d == Type::f32) {
    const std::size_t parts = rows_for(kColumns * shape.k, shape.b);
    if (multiply_ordinary(warp, {shape.a, inputs.first(2 * parts), inputs.subspan(2 * parts, parts),
                                 inputs.subspan(3 * parts), instruction.outputs()}))
      return;
  }
  Matrices x;
  x.shape = shape;
  read_matrix(x.a, warp, inputs, shape.a, shape.m, shape.k, run_of(shape.a));
  read_matrix(x.b, warp, inputs, shape.b, kColumns, shape.k, run_of(shape.b));
  read_matrix(x.c, warp, inputs, shape.c, shape.m, kColumns, 2);

  const bool chained = shape.d == Type::f64 || shape.d == Type::s32;
  u32 spoiled_columns = 0;
  for (unsigned j = 0; j < kColumns; ++j) spoiled_columns |= u32{x.b.spoiled[j] != 0} << j;
  std::array<Line, 16> sums;
  std::array<u32, 16> spoiled;
  for (unsigned row = 0; row < shape.m; ++row) {
    sums[row] = chained ? chained_sums(x, row) : tensor_core_sums(x, row);
    spoiled[row] = x.a.spoiled[row] != 0 ? ~0U : spoiled_columns | x.c.spoiled[row];
  }

  for (const RowIndex row : instruction.outputs()) {
    warp[row].fill(0);
    warp.shadow.clear(row, kAllLanes);
  }
  const unsigned size = size_of(shape.d);
  const Source source = std::max({x.a.source, x.b.source, x.c.source});
  for_each_element(shape.m, kColumns, 2, [&](unsigned index, unsigned line, unsigned position) {
    const unsigned shift = 8 * (index * size % 4);
    for (unsigned word = 0; word <= size / 8; ++word) {
      const RowIndex target = instruction.out[index * size / 4 + word];
      for (unsigned lane = 0; lane < kLanes; ++lane) {
        const unsigned row = line + lane / 4;
        const unsigned column = position + lane % 4 * 2;
        warp[target][lane] |= static_cast<u32>(result_bits(shape, sums[row][column]) >> 32 * word)
                              << shift;
        if (!has_lane(spoiled[row], column)) continue;
        warp.shadow.set(target, lane,
                        warp.shadow.bits(target, lane) | (size == 2 ? 0xffffU << shift : ~0U),
                        source);
      }
    }
  });
}

bool is_fp8(Type type) { return type == Type::e4m3 || type == Type::e5m2; }

ProductShape take_shape(Form& form) {
  constexpr std::array<std::array<u8, 2>, 6> kExtents{
      {{16, 4}, {16, 8}, {16, 16}, {16, 32}, {8, 4}, {8, 16}}};
  const auto [m, k] = kExtents[form.require_one(
      {"m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32", "m8n8k4", "m8n8k16"})];
  ProductShape shape{.m = m, .k = k, .saturates = form.take("satfinite")};
  shape.d = form.take_type({Type::f16, Type::f32, Type::f64, Type::s32});
  shape.a = form.take_type(
      {Type::f16, Type::bf16, Type::tf32, Type::f64, Type::s8, Type::u8, Type::e4m3, Type::e5m2});
  shape.b = is_integer(shape.a) ? form.take_type({Type::s8, Type::u8})
            : is_fp8(shape.a)   ? form.take_type({Type::e4m3, Type::e5m2})
                                : form.take_type({shape.a});
  shape.c = form.take_type({shape.d});
  const unsigned runs = k / (4 * run_of(shape.a));
  const bool fits =
      is_integer(shape.a) ? shape.d == Type::s32
      : shape.a == Type::f64
          ? shape.d == Type::f64 && (m == 16 || k == 4)
          : m == 16 && (shape.d == Type::f32 || shape.d == (is_fp8(shape.a) ? Type::f16 : shape.a));
  if (!fits || runs < 1 || runs > (shape.a == Type::f64 ? 4 : m / 8U) || !form.take("row") ||
      !form.take("col"))
    form.unsupported();
  return shape;
}

// Each half of the rows is a chain of the smallest products.
void emit_f64_products(Form& form, ProductShape shape, std::span<const Value> sources,
                       std::span<const Value> results) {
  const std::size_t parts = shape.k / 4;
  shape.m = 8;
  shape.k = 4;
  std::array<Value, 4> sums;
  for (std::size_t half = 0; half < 2; ++half) {
    std::span<const Value> start = sources.subspan(3 * parts + 2 * half, 2);
    for (std::size_t i = 0; i < 2; ++i) sums[2 * half + i] = form.symbols.temporary(true);
    const std::span<const Value> own = std::span(sums).subspan(2 * half, 2);
    for (std::size_t part = 0; part < parts; ++part, start = own)
      emit_product(
          form, shape,
          std::array{sources[2 * part + half], sources[2 * parts + part], start[0], start[1]}, own);
  }
  for (std::size_t i = 0; i < sums.size(); ++i) form.copy({results[i]}, {sums[i]});
}

float add_start(float sum, float start) { return canonical(sum + start); }
float add_half_start(float sum, float start) { return sum + start; }

// An H100 widens fp8 to f16, multiplies the low pairs of the registers and then the high ones, and
// adds C last.
void emit_fp8_products(Form& form, ProductShape shape, std::span<const Value> sources,
                       std::span<const Value> results) {
  const std::size_t of_a = shape.k / 8;
  const std::size_t factors = of_a + of_a / 2;
  const ProductShape halves{shape.m, static_cast<u8>(shape.k / 2), Type::f16, Type::f16, shape.c,
                            shape.d};
  std::vector<Value> sums(results.size());
  for (const unsigned first : {0, 2}) {
    std::vector<Value> widened;
    widened.reserve(sources.size());
    for (std::size_t i = 0; i < factors; ++i)
      widened.push_back(widen_fp8_pair(form, i < of_a ? shape.a : shape.b, sources[i], first));
    for (Value& sum : sums) widened.push_back(std::exchange(sum, form.symbols.temporary(false)));
    emit_product(form, halves, widened, sums);
  }
  const bool is_single = shape.d == Type::f32;
  for (std::size_t i = 0; i < sums.size(); ++i) {
    sums[i] = form.apply(is_single ? kStep<add_start> : half_step<add_half_start>(Type::f16x2),
                         {sums[i], sources[factors + i]}, is_single ? Flow::whole : Flow::halves,
                         mode_for(Type::f16x2));
  }
  for (std::size_t i = 0; i < sums.size(); ++i) form.copy({results[i]}, {sums[i]});
}

void decode_mma(Form& form) {
  const ProductShape shape = take_shape(form);
  take_aligned(form);
  const Type word = shape.d == Type::f64 ? Type::b64 : Type::b32;
  const auto parts = [&](std::size_t operand, unsigned elements, Type type) {
    return fragment(form, operand, rows_for(elements, type) * 4 / size_of(word));
  };
  std::vector<Value> sources;
  for (const auto& group : {parts(1, shape.m * shape.k, shape.a), parts(2, 8 * shape.k, shape.b),
                            parts(3, shape.m * 8, shape.c)}) {
    for (const ptx::Operand& part : group) sources.push_back(form.read(part, word));
  }
  std::vector<Value> results;
  for (const ptx::Operand& part : parts(0, shape.m * 8, shape.d))
    results.push_back(form.target(part, word));
  if (is_fp8(shape.a)) return emit_fp8_products(form, shape, sources, results);
  if (shape.a == Type::f64 && shape.m == 16)
    return emit_f64_products(form, shape, sources, results);
  emit_product(form, shape, sources, results);
}

}  // namespace

void emit_product(Form& form, ProductShape shape, std::span<const Value> sources,
                  std::span<const Value> results) {
  Instruction& instruction = emit_collective(form, multiply_matrices, form.constant(kAllLanes));
  instruction.offset = std::bit_cast<s64>(shape);
  for (const Value source : sources) add_input(instruction, source);
  for (const Value result : results) add_output(instruction, result);
}

Opcodes tensor_core_opcodes() { return {{"mma", decode_mma}}; }

}  // namespace kassay::emulator
