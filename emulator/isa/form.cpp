#include "isa/form.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ptx/error.hpp"

namespace kassay::emulator {
namespace {

using Kind = ptx::Operand::Kind;

u32 invert(u32 a) { return ~a; }
u32 sign_of(s32 a) { return a >> 31; }
template <class T>
s32 extended(T a) {
  return a;
}

template <unsigned Count>
void copy_rows(const Instruction& instruction, Warp& warp, Mask lanes) {
  for (int i = 0; i < int{Count}; ++i)
    assign(warp[instruction.out[i]], warp[instruction.in[i]], lanes);
}

}  // namespace

void add_input(Instruction& instruction, Value value) {
  instruction.in.at(instruction.input_count++) = value.low;
  if (value.wide) instruction.in.at(instruction.input_count++) = value.high;
}

void add_output(Instruction& instruction, Value value) {
  instruction.out.at(instruction.output_count++) = value.low;
  if (value.wide) instruction.out.at(instruction.output_count++) = value.high;
}

Handler copier_of(unsigned rows) {
  constexpr std::array kCopiers{copy_rows<0>, copy_rows<1>, copy_rows<2>, copy_rows<3>,
                                copy_rows<4>};
  return kCopiers.at(rows);
}

Form::Form(const ptx::Operation& operation, Program& program, Symbols& symbols,
           KernelContext& context)
    : program(program),
      symbols(symbols),
      context(context),
      operation_(operation),
      modifiers_(operation.modifiers) {
  symbols.line = operation.line;
  symbols.release_temporaries();
  if (operation.guard) guard_ = target({Kind::name, operation.guard->name}, Type::pred).low;
}

void Form::finish() {
  if (!modifiers_.empty()) unsupported();
  if (operands_used_ != operand_count()) {
    malformed(fmt::format("takes {} operands, and has {}", operands_used_, operand_count()));
  }
}

void Form::unsupported() const {
  throw Unsupported(operation_.line, "instruction " + operation_.spelling());
}

void Form::malformed(const std::string& cause) const {
  throw PtxError(operation_.line, operation_.spelling() + " " + cause);
}

bool Form::take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

bool Form::has_before(std::string_view modifier, std::string_view next) const {
  const auto found = std::ranges::find(modifiers_, modifier);
  return modifiers_.end() - found >= 2 && found[1].starts_with(next);
}

std::string_view Form::take_starting_with(std::string_view start) {
  for (const std::string_view modifier : modifiers_) {
    if (modifier.starts_with(start) && take(modifier)) return modifier.substr(start.size());
  }
  unsupported();
}

std::optional<unsigned> Form::take_one(std::initializer_list<std::string_view> modifiers) {
  for (const std::string_view& modifier : modifiers) {
    if (take(modifier)) return &modifier - modifiers.begin();
  }
  return std::nullopt;
}

unsigned Form::require_one(std::initializer_list<std::string_view> modifiers) {
  const std::optional<unsigned> taken = take_one(modifiers);
  if (!taken) unsupported();
  return *taken;
}

Type Form::peek_type() const {
  for (const std::string_view modifier : modifiers_) {
    if (const std::optional<Type> type = type_named(modifier)) return *type;
  }
  if (operation_.modifiers.empty()) malformed("needs a type");
  unsupported();
}

Type Form::take_type() {
  const Type type = peek_type();
  modifiers_.erase(std::ranges::find(modifiers_, type, type_named));
  return type;
}

Type Form::take_type(std::initializer_list<Type> allowed) {
  const Type type = take_type();
  if (std::ranges::find(allowed, type) == allowed.end()) unsupported();
  return type;
}

Space Form::take_space() {
  if (take("global")) return Space::global;
  if (take("const")) return Space::constant;
  if (take("local")) return Space::local;
  if (take_one({"shared", "shared::cta"})) return Space::shared;
  if (take("shared::cluster")) return Space::cluster;
  return take_one({"param", "param::entry", "param::func"}) ? Space::parameter : Space::generic;
}

const ptx::Operand& Form::operand(std::size_t index) {
  if (index >= operand_count())
    malformed(fmt::format("needs more than {} operands", operand_count()));
  operands_used_ = std::max(operands_used_, index + 1);
  return operation_.operands[index];
}

std::vector<ptx::Operand> Form::parts(std::size_t index) {
  const ptx::Operand& whole = operand(index);
  if (whole.kind == Kind::list || whole.kind == Kind::pair) {
    if (whole.items.empty()) malformed("has an empty list");
    return whole.items;
  }
  std::vector<ptx::Operand> elements = symbols.elements_of(whole);
  if (elements.empty()) elements.push_back(whole);
  return elements;
}

void Form::check_fit(const ptx::Operand& operand, const Register& found, Type type, Fit fit) const {
  const unsigned has = size_of(found.type);
  const unsigned needs = size_of(type);
  const bool may_be_wider = fit == Fit::wider || found.read_only || needs == 1;
  if ((found.type == Type::pred) != (type == Type::pred)) {
    malformed(fmt::format("needs {} where it has {}",
                          type == Type::pred ? "a predicate" : "a value", operand.name));
  }
  if (has < needs || (has > needs && !may_be_wider)) {
    malformed(fmt::format("needs {} bits, and {} has {}", 8 * needs, operand.name, 8 * has));
  }
}

Value Form::read_address_of(const ptx::Operand& operand, Type type) {
  const bool wide = size_of(type) == 8;
  if (const std::optional<Location> variable = symbols.find_variable(operand.name)) {
    const Value offset = symbols.constant(variable->offset + operand.literal.bits, wide);
    if (!wide && window_of(variable->space) == 0) unsupported();
    if (variable->base.low == kZeroRow) return offset;
    if (offset.low == kZeroRow) return {variable->base.low, kZeroRow, wide};
    return {apply(kStep<sum>, {variable->base, offset.low_half()}).low, kZeroRow, wide};
  }
  if (const ptx::Function* function = context.function(operand.name)) {
    return symbols.constant(context.require(*function), wide);
  }
  malformed(fmt::format("uses '{}', which is not declared", operand.name));
}

Value Form::read(const ptx::Operand& operand, Type type, Fit fit) {
  const bool wide = size_of(type) == 8;
  if (operand.kind == Kind::literal) {
    const bool integer = operand.literal.kind == ptx::Literal::Kind::integer;
    if (integer && (type == Type::f32 || type == Type::f64) && opcode() != "mov") {
      malformed("needs a floating-point constant, such as 1.0");
    }
    return symbols.constant(operand.literal.as(type), wide);
  }
  if (operand.kind == Kind::list && operand.items.size() == 1) {
    return read(operand.items[0], type, fit);
  }
  if (operand.kind != Kind::name) malformed("needs a register or a constant as an operand");
  const std::optional<Register> found = symbols.find_register(operand);
  if (!found) return read_address_of(operand, type);
  check_fit(operand, *found, type, fit);
  if (operand.literal.bits != 0) unsupported();
  if (operand.negated && type != Type::pred) malformed("can negate only a predicate");
  if (operand.negated) return apply(kStep<invert>, {found->value}, Flow::bitwise);
  return wide ? found->value : found->value.low_half();
}

Value Form::target(const ptx::Operand& operand, Type type, Fit fit) {
  if (operand.kind == Kind::list && operand.items.size() == 1) {
    return target(operand.items[0], type, fit);
  }
  if (operand.kind != Kind::name || operand.negated) malformed("needs a register for its result");
  if (operand.name == "_") return symbols.temporary(size_of(type) == 8);
  const std::optional<Register> found = symbols.find_register(operand);
  if (!found) malformed(fmt::format("uses '{}', which is not a declared register", operand.name));
  if (found->read_only) malformed(fmt::format("cannot write {}", operand.name));
  check_fit(operand, *found, type, fit);
  return found->value;
}

u32 Form::literal(std::size_t index) {
  if (operand(index).kind != Kind::literal) malformed("needs a constant");
  return operand(index).literal.bits;
}

Location Form::address(const ptx::Operand& written, Space space) {
  if (written.kind != Kind::address) malformed("needs an address in brackets");
  if (!written.items.empty()) unsupported();
  Location location{.space = space};
  if (written.name.empty()) {
    // An absolute address.
  } else if (const std::optional<Register> found = symbols.find_register(written)) {
    if (found->type == Type::pred || size_of(found->type) < 4)
      malformed("has too small an address");
    location.base = found->value;
    // A device function keeps its parameters in its frame.
    if (space == Space::parameter && context.current_function() != 0) {
      location.space = Space::local;
    }
  } else if (const std::optional<Location> variable = symbols.find_variable(written.name)) {
    location = *variable;
    const bool in_frame = space == Space::parameter && location.space == Space::local;
    const bool in_cluster = space == Space::cluster && location.space == Space::shared;
    if (space != Space::generic && space != location.space && !in_frame && !in_cluster) {
      malformed(fmt::format("names '{}', which is in another state space", written.name));
    }
  } else {
    malformed(fmt::format("uses '{}', which is not declared", written.name));
  }
  location.base = location.base.widened();
  location.offset = static_cast<s64>(location.offset + written.literal.bits);
  return location;
}

Instruction& Form::emit(Handler handler, Flow flow, Values outputs, Values inputs) {
  retargetable_.reset();
  program.origins.push_back({operation_.line, operation_.source, operation_.call_site});
  Instruction& instruction = program.code.emplace_back(Instruction{
      .execute = handler,
      .guard = guard_,
      .guard_negated = operation_.guard && operation_.guard->negated,
      .flow = flow,
  });
  for (const Value value : outputs) add_output(instruction, value);
  for (const Value value : inputs) add_input(instruction, value);
  return instruction;
}

Value Form::apply(Step step, Values inputs, Flow flow, u32 mode) {
  const Value value = symbols.temporary(step.wide);
  emit(step.handler, flow, {value}, inputs).mode = mode;
  retargetable_ = program.code.size() - 1;
  return value;
}

void Form::copy(Values to, Values from) {
  Instruction& instruction = emit(nullptr, Flow::copy, to, from);
  instruction.execute = copier_of(instruction.output_count);
}

void Form::assign(Value to, Value value) {
  if (retargetable_ && last().out[0] == value.low && last().output_count == (to.wide ? 2 : 1) &&
      (!to.wide || last().out[1] == value.high)) {
    last().output_count = 0;
    add_output(last(), to);
    retargetable_.reset();
    return;
  }
  copy({to}, {to.wide ? value.widened() : value.low_half()});
}

void Form::simple(Step step, Type type, unsigned count, Flow flow, u32 mode) {
  std::vector<Value> sources;
  for (unsigned i = 1; i <= count; ++i) sources.push_back(read(i, type));
  const Value value = apply(step, {}, flow, mode);
  for (const Value source : sources) add_input(last(), source);
  result(type, value);
}

Value Form::extend(Value value, Type type, bool wide) {
  if (size_of(type) == 8) return value;
  value = value.low_half();
  if (size_of(type) == 1) {
    value =
        apply(is_signed(type) ? kStep<extended<s8>> : kStep<extended<u8>>, {value}, Flow::bitwise);
  } else if (size_of(type) == 2) {
    value = apply(is_signed(type) ? kStep<extended<s16>> : kStep<extended<u16>>, {value},
                  Flow::bitwise);
  }
  if (!wide) return value;
  if (!is_signed(type)) return value.widened();
  return {value.low, apply(kStep<sign_of>, {value}, Flow::bitwise).low, true};
}

}  // namespace kassay::emulator
