// atom and red. The lanes of a warp take their turns in order.
#include "isa/atomics.hpp"

#include <cstring>

#include "isa/bulk_copies.hpp"
#include "isa/floats.hpp"
#include "isa/matrices.hpp"
#include "isa/passes.hpp"

namespace kassay::emulator {
namespace {

u64 add(UpdateInputs x) { return x.old + x.b; }
u64 keep_bits(UpdateInputs x) { return x.old & x.b; }
u64 set_bits(UpdateInputs x) { return x.old | x.b; }
u64 toggle_bits(UpdateInputs x) { return x.old ^ x.b; }
u64 exchange(UpdateInputs x) { return x.b; }
u64 compare_and_swap(UpdateInputs x) { return x.old == x.b ? x.c : x.old; }
u64 increment(UpdateInputs x) { return x.old >= x.b ? 0 : x.old + 1; }
u64 decrement(UpdateInputs x) { return x.old == 0 || x.old > x.b ? x.b : x.old - 1; }
template <class T>
u64 minimum(UpdateInputs x) {
  return std::min(static_cast<T>(x.old), static_cast<T>(x.b));
}
template <class T>
u64 maximum(UpdateInputs x) {
  return std::max(static_cast<T>(x.old), static_cast<T>(x.b));
}
// The unit in the L2 cache flushes subnormals. Shared memory does not go through it.
u64 add_singles(UpdateInputs x) {
  const float a = float_from(x.old);
  const float b = float_from(x.b);
  return bits_of(canonical(x.global ? flush(flush(a) + flush(b)) : a + b));
}
u64 add_doubles(UpdateInputs x) {
  const auto old = std::bit_cast<double>(x.old);
  const auto b = std::bit_cast<double>(x.b);
  if (!x.global) return std::bit_cast<u64>(std::isnan(old) ? old + 0 : old + b);
  return std::isnan(b)     ? x.b
         : std::isnan(old) ? x.old
                           : std::bit_cast<u64>(old + b);  // NaNs pass untouched
}
template <class Format>
u64 add_halves(UpdateInputs x) {
  const auto sum = [&](unsigned shift) {
    return Format::narrow(Format::widen(x.old >> shift & 0xffff) +
                          Format::widen(x.b >> shift & 0xffff));
  };
  return sum(0) | sum(16) << 16;
}

template <class Format, bool Largest>
u64 extreme_halves(UpdateInputs x) {
  const auto pick = [&](unsigned shift) -> u64 {
    const float a = Format::widen(x.old >> shift & 0xffff);
    const float b = Format::widen(x.b >> shift & 0xffff);
    const bool keeps =
        std::isnan(b) || (Largest ? a > b : a < b) || (a == b && std::signbit(a) != Largest);
    return Format::narrow(keeps ? a : b);
  };
  return pick(0) | pick(16) << 16;
}
template <class Format>
Update update_of_halves(UpdateKind kind) {
  if (kind == UpdateKind::add) return add_halves<Format>;
  return kind == UpdateKind::minimum   ? extreme_halves<Format, false>
         : kind == UpdateKind::maximum ? extreme_halves<Format, true>
                                       : nullptr;
}

// Above the other bits of `mode`.
constexpr unsigned kUpdateShift = 20;
constexpr unsigned kUpdatedTypeShift = 24;
UpdateKind kind_of(const Instruction& instruction) {
  return static_cast<UpdateKind>(instruction.mode >> kUpdateShift & 15);
}

// Inputs 2 and 3 hold b, and 4 and 5 hold c. The outputs get the old value. An update of 16 bytes
// has four inputs for each.
void run_update(const Instruction& instruction, Warp& warp, Mask lanes) {
  const Site site{instruction, warp};
  Monitor& monitor = warp.launch->monitor;
  const auto type = static_cast<Type>(instruction.mode >> kUpdatedTypeShift);
  const Update update = update_for(kind_of(instruction), type);
  Access access = access_of(Access::Kind::update, instruction.mode);
  access.swaps = update == compare_and_swap;
  const auto operand = [&](unsigned input, unsigned lane) {
    return warp.wide(instruction.in[input], instruction.in[input + 1], lane);
  };
  const u64 mask = ~u64{0} >> (64 - 8 * std::min(access.size, 8U));
  monitor.for_each_region(
      site, instruction.space, addresses_of(instruction, warp), lanes, access, [&] {
        if (is_half(type) && access.region->owner != nullptr &&
            access.region->owner != warp.block) {
          monitor.findings.stop(Fault::unsupported,
                                "an atomic on 16-bit floats in another block, which a Hopper GPU "
                                "was seen to add as integers",
                                site, first_lane(access.lanes));
        }
        for (const unsigned lane : Lanes{access.lanes}) {
          std::array<u64, 2> old{};
          std::memcpy(old.data(), access.data(lane), access.size);
          std::array<u64, 2> fresh{operand(2, lane), operand(4, lane)};
          if (access.size < 16) {
            fresh = {mask & update({old[0], mask & fresh[0], fresh[1],
                                    access.region->space == Space::global})};
          } else if (access.swaps) {
            fresh = old == fresh ? std::array{operand(6, lane), operand(8, lane)} : old;
          }
          if (instruction.may_overhang)
            check_overhang(monitor.findings, site, access, lane, old[0] ^ fresh[0]);
          std::memcpy(access.data(lane), fresh.data(), access.size);
          access.changed |= Mask{fresh != old} << lane;
          for (unsigned i = 0; i < instruction.output_count; ++i) {
            warp[instruction.out[i]][lane] = old[i / 2] >> 32 * (i % 2);
          }
        }
        // An update that changes nothing is a look at a flag, such as a lock that is taken.
        if (access.changed != access.lanes) warp.poll();
        if (access.changed == 0 && instruction.is_tested && access.region->space == Space::global)
          warp.look_outside();
        monitor.unwritten.updated(site, access, {instruction.inputs().subspan(2)},
                                  {instruction.outputs(), std::min(access.size, 4U)},
                                  update == exchange);
        monitor.accessed(site, access);
      });
}

// The elements of a vector are updated one by one, but it must be aligned as a whole.
void check_vector(const Instruction& instruction, Warp& warp, Mask lanes) {
  Access access = access_of(Access::Kind::load, instruction.mode);
  warp.launch->monitor.for_each_region({instruction, warp}, instruction.space,
                                       addresses_of(instruction, warp), lanes, access, [] {});
}

void decode_atomic(Form& form) {
  if (form.take("async")) return decode_async_store(form);
  const bool returns = form.opcode() == "atom";
  const Semantics semantics = kStrong | take_ordering(form);
  const Space space = form.take_space();
  const bool has_policy = take_cache_hints(form);
  const std::optional<unsigned> vector = form.take_one({"v2", "v4", "v8"});
  const bool is_b128 = !vector && form.take("b128");
  const unsigned count = vector ? 2U << *vector : is_b128 ? 2 : 1;
  const Type type = is_b128 ? Type::b64 : form.take_type();
  const UpdateKind kind = take_update_kind(form);
  const bool swaps = kind == UpdateKind::swap;
  if (is_half(type)) form.require_one({"noftz"});
  if (type == Type::pred || size_of(type) == 1 || update_for(kind, type) == nullptr ||
      count * size_of(type) > 16 || (is_b128 && !swaps && kind != UpdateKind::exchange) ||
      form.modifiers_left() != 0)
    form.unsupported();

  std::size_t next = returns ? 1 : 0;
  Location address = form.address(next++, space);
  const auto read = [&] {
    std::vector<Value> values;
    for (const ptx::Operand& part : fragment(form, next++, count))
      values.push_back(form.read(part, type).widened());
    return values;
  };
  const std::vector<Value> b = read();
  const std::vector<Value> c = swaps ? read() : std::vector(count, Value{}.widened());
  if (has_policy) form.read(next, Type::b64);
  const bool only_reads = (kind == UpdateKind::add || kind == UpdateKind::set_bits) &&
                          b[0].low == kZeroRow && b[0].high == kZeroRow;
  const u32 mode =
      semantics << kSemanticsShift | (only_reads && count == 1 ? kReadsAtomically : 0) |
      static_cast<u32>(kind) << kUpdateShift | static_cast<u32>(type) << kUpdatedTypeShift;
  if (vector) emit_access(form, check_vector, address, count * size_of(type));
  std::vector<Value> old;
  const unsigned together = is_b128 ? 2 : 1;
  for (unsigned first = 0; first < count; first += together, address.offset += size_of(type)) {
    Instruction& instruction =
        emit_access(form, run_update, address, mode | together * size_of(type));
    for (const std::vector<Value>* operands : {&b, &c}) {
      for (unsigned i = 0; i < together; ++i) add_input(instruction, (*operands)[first + i]);
    }
    for (unsigned i = 0; i < together; ++i)
      add_output(instruction, old.emplace_back(form.symbols.temporary(size_of(type) == 8)));
  }
  if (!returns) return;
  const std::vector<ptx::Operand> results = fragment(form, 0, count);
  for (unsigned i = 0; i < count; ++i) form.assign(form.target(results[i], type), old[i]);
}

}  // namespace

UpdateKind take_update_kind(Form& form) {
  return static_cast<UpdateKind>(
      form.require_one({"add", "and", "or", "xor", "exch", "cas", "inc", "dec", "min", "max"}));
}

Update update_for(UpdateKind kind, Type type) {
  if (is_half(type))
    return is_bfloat(type) ? update_of_halves<BFloat16>(kind) : update_of_halves<Float16>(kind);
  if (is_float(type)) {
    if (kind != UpdateKind::add) return nullptr;
    return type == Type::f32 ? add_singles : type == Type::f64 ? add_doubles : nullptr;
  }
  if (kind == UpdateKind::minimum)
    return type == Type::s32 ? minimum<s32> : type == Type::s64 ? minimum<s64> : minimum<u64>;
  if (kind == UpdateKind::maximum)
    return type == Type::s32 ? maximum<s32> : type == Type::s64 ? maximum<s64> : maximum<u64>;
  constexpr std::array kUpdates{add,      keep_bits,        set_bits,  toggle_bits,
                                exchange, compare_and_swap, increment, decrement};
  return kUpdates[static_cast<u8>(kind)];
}

void find_tests_of_swaps(Program& program) {
  constexpr std::size_t kFurthest = 32;
  const std::span code(program.code);
  for (std::size_t pc = 0; pc < code.size(); ++pc) {
    if (code[pc].execute != run_update || kind_of(code[pc]) != UpdateKind::swap ||
        code[pc].output_count != 1)
      continue;
    const RowIndex expected = code[pc].in[2];
    std::vector<RowIndex> found{code[pc].out[0]};
    const auto is_found = [&](RowIndex row) { return std::ranges::count(found, row) != 0; };
    for (Instruction& next : code.subspan(pc + 1, std::min(kFurthest, code.size() - pc - 1))) {
      if (next.flow == Flow::whole && next.input_count == 2 &&
          ((next.in[0] == expected && is_found(next.in[1])) ||
           (next.in[1] == expected && is_found(next.in[0])))) {
        next.flow = Flow::swapped;
        break;
      }
      const bool copies = next.flow == Flow::copy && is_found(next.in[0]);
      for (const RowIndex row : next.outputs()) std::erase(found, row);
      if (copies) found.push_back(next.out[0]);
    }
  }
}

void find_swaps_within_words(Program& program) {
  constexpr std::size_t kFurthest = 64;
  const std::span code(program.code);
  for (std::size_t pc = 0; pc < code.size(); ++pc) {
    Instruction& swap = code[pc];
    if (swap.execute != run_update || kind_of(swap) != UpdateKind::swap ||
        (swap.mode & kSizeBits) != 4)
      continue;
    for (Instruction& load : code.first(pc).last(std::min(kFurthest, pc))) {
      if (load.flow == Flow::memory && load.input_count == 2 && (load.mode & kSizeBits) == 4 &&
          name_one_address(load, swap))
        load.may_overhang = swap.may_overhang = true;
    }
  }
}

Opcodes atomic_opcodes() { return {{"atom", decode_atomic}, {"red", decode_atomic}}; }

}  // namespace kassay::emulator
