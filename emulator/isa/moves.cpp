// mov, with its packing forms, and conversions between address spaces.
#include "isa/form.hpp"

namespace kassay::emulator {
namespace {

u32 join(u32 low, u32 high, Mode bits) {
  const u32 mask = (1U << bits.bits) - 1;
  return (low & mask) | (high & mask) << bits.bits;
}
u32 field(u32 word, u32 mask, Mode start) { return word >> start.bits & mask; }

u64 offset_by(u64 address, u64 offset) { return address + offset; }
bool is_in_slot(u64 address, Mode slot) { return slot_of(address) == slot.bits; }

// Time passes with the instructions that the launch has run.
void read_clock(const Instruction& instruction, Warp& warp, Mask lanes) {
  const u64 time = warp.launch->steps;
  warp.block->repetition.forget();
  for (unsigned i = 0; i < instruction.output_count; ++i) {
    assign(warp[instruction.out[i]], static_cast<u32>(time >> 32 * i), lanes);
  }
}

Type part_type(Form& form, Type whole, std::size_t parts) {
  const std::size_t size = size_of(whole) / parts;
  if ((parts != 2 && parts != 4) || size == 0 || whole == Type::pred) {
    form.malformed("cannot have that many parts");
  }
  return std::array{Type::b8, Type::b16, Type::b32}[size / 2];
}

void decode_pack(Form& form, Type type, const std::vector<ptx::Operand>& parts) {
  const Type each = part_type(form, type, parts.size());
  std::vector<Value> values;
  values.reserve(parts.size());
  for (const ptx::Operand& part : parts) values.push_back(form.read(part, each));
  for (u32 bits = 8 * size_of(each); bits < 32 && values.size() > 1; bits *= 2) {
    for (std::size_t i = 0; i < values.size() / 2; ++i) {
      values[i] = form.apply(kStep<join>, {values[2 * i], values[2 * i + 1]}, Flow::bitwise, bits);
    }
    values.resize(values.size() / 2);
  }
  form.result(type, values.size() == 2 ? Value{values[0].low, values[1].low, true} : values[0]);
}

void decode_unpack(Form& form, Type type, const std::vector<ptx::Operand>& parts) {
  const Type each = part_type(form, type, parts.size());
  const Value whole = form.read(1, type);
  if (each == Type::b32) {
    return form.copy({form.target(parts[0], each), form.target(parts[1], each)}, {whole});
  }
  const u32 bits = 8 * size_of(each);
  for (u32 i = 0; i < parts.size(); ++i) {
    const Value word = i * bits < 32 ? whole.low_half() : whole.high_half();
    const Value target = form.target(parts[i], each);
    form.assign(target, form.apply(kStep<field>, {word, form.constant((1U << bits) - 1)},
                                   Flow::bitwise, i * bits % 32));
  }
}

void decode_mov(Form& form) {
  const bool is_b128 = form.take("b128");  // a register of that size is a vector of two
  const std::optional<unsigned> vector = is_b128 ? 0U : form.take_one({"v2", "v4"});
  const Type type = is_b128 ? Type::b64 : form.take_type();
  const std::vector<ptx::Operand> targets = form.parts(0);
  const std::vector<ptx::Operand> sources = form.parts(1);
  if (vector) {
    if (targets.size() != 2U << *vector || sources.size() != targets.size()) {
      form.malformed("needs a vector of that length on each side");
    }
    std::vector<Value> values;
    for (const ptx::Operand& source : sources) {
      values.push_back(form.symbols.temporary(size_of(type) == 8));
      form.copy({values.back()}, {form.read(source, type)});
    }
    for (std::size_t i = 0; i < values.size(); ++i)
      form.copy({form.target(targets[i], type)}, {values[i]});
    return;
  }
  if (targets.size() > 1) return decode_unpack(form, type, targets);
  if (sources.size() > 1) return decode_pack(form, type, sources);
  const std::string_view name = sources[0].name;
  if (name == "%clock" || name == "%clock64" || name == "%globaltimer" ||
      name == "%globaltimer_lo") {
    form.emit(read_clock, Flow::whole, {form.target(targets[0], type)}, {});
    return;
  }
  form.result(type, form.read(1, type));
}

void decode_cvta(Form& form) {
  const bool to_space = form.take("to");
  Space space = form.take_space();
  if (space == Space::generic) form.unsupported();
  if (space == Space::parameter && form.context.current_function() != 0) space = Space::local;
  const Type type = form.take_type({Type::u64});
  const Value address = form.read(1, type);
  const u64 window = window_of(space);
  if (window == 0) return form.result(type, address);
  form.result(type,
              form.apply(kStep<offset_by>,
                         {address, form.symbols.constant(to_space ? -window : window, true)}));
}

template <Space Wanted>
void is_in_space(const Instruction& instruction, Warp& warp, Mask lanes) {
  for (const unsigned lane : Lanes{lanes}) {
    const u64 address = warp.wide(instruction.in[0], instruction.in[1], lane);
    const Region* region = warp.launch->memory.find(address);
    const bool constant = region != nullptr && region->space == Space::constant;
    const bool windowed = slot_of(address) == kSharedSlot || slot_of(address) == kLocalSlot;
    const bool is_own = slot_of(address) == kSharedSlot &&
                        static_cast<u32>(address) >> kRankShift == warp.block->rank;
    const bool holds = Wanted == Space::shared     ? is_own
                       : Wanted == Space::constant ? constant
                                                   : !constant && !windowed;
    warp[instruction.out[0]][lane] = holds ? ~0U : 0;
  }
}

void decode_isspacep(Form& form) {
  const Space space = form.take_space();
  if (space == Space::generic) form.unsupported();
  Step step = kScalarStep<is_in_slot>;
  if (space == Space::shared) step.handler = is_in_space<Space::shared>;
  if (space == Space::global) step.handler = is_in_space<Space::global>;
  if (space == Space::constant) step.handler = is_in_space<Space::constant>;
  form.result(Type::pred,
              form.apply(step, {form.read(1, Type::u64)}, Flow::whole, slot_of(window_of(space))));
}

}  // namespace

Opcodes move_opcodes() {
  return {{"mov", decode_mov}, {"cvta", decode_cvta}, {"isspacep", decode_isspacep}};
}

}  // namespace kassay::emulator
