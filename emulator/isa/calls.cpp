// call, ret and exit. Each function has rows of its own, and a frame in local memory.
#include "isa/calls.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "check/monitor.hpp"
#include "isa/interpreter.hpp"
#include "isa/printing.hpp"
#include "machine/limits.hpp"
#include "ptx/names.hpp"

namespace kassay::emulator {
namespace {

void read_rows(const Warp& warp, unsigned lane, const std::vector<RowIndex>& rows,
               std::vector<Word>& words) {
  words.clear();
  for (const RowIndex row : rows)
    words.push_back({warp[row][lane], warp.shadow.bits(row, lane), warp.shadow.source(row)});
}

void write_rows(Warp& warp, unsigned lane, const std::vector<RowIndex>& rows,
                const std::vector<Word>& words) {
  for (std::size_t i = 0; i < std::min(rows.size(), words.size()); ++i) {
    warp[rows[i]][lane] = words[i].value;
    warp.shadow.set(rows[i], lane, words[i].unwritten, words[i].source);
  }
}

u64 local_offset(const Warp& warp, unsigned lane, const Slot& slot) {
  return lane * warp.local.end + warp[kFrameRow][lane] + slot.frame_offset;
}

using Contents = std::vector<std::vector<Word>>;

// Calls visit(word, its bytes, their states, how many) on each word of a slot in the frame.
template <class Words, class Visit>
void for_each_word(Warp& warp, unsigned lane, const Slot& slot, Words& words, Visit visit) {
  const u64 offset = local_offset(warp, lane, slot);
  u8* const data = &warp.local.data[offset];
  u8* const states = warp.local.states() + offset;
  for (u64 byte = 0; byte < std::min(slot.size, 4 * words.size()); byte += 4) {
    if (slot.size - byte >= 4) {
      visit(words[byte / 4], data + byte, states + byte, std::integral_constant<u64, 4>());
    } else {
      visit(words[byte / 4], data + byte, states + byte, slot.size - byte);
    }
  }
}

// `contents` keeps its room from lane to lane.
void read_slots(Warp& warp, unsigned lane, const std::vector<Slot>& slots, Contents& contents) {
  contents.resize(slots.size());
  for (std::size_t i = 0; i < slots.size(); ++i) {
    read_rows(warp, lane, slots[i].rows, contents[i]);
    if (!slots[i].rows.empty()) continue;
    contents[i].resize((slots[i].size + 3) / 4);
    for_each_word(warp, lane, slots[i], contents[i],
                  [](Word& word, const u8* data, const u8* states, auto size) {
                    u32 unwritten = 0;
                    for (u64 byte = 0; byte < size; ++byte)
                      unwritten |= states[byte] != kWritten ? 0xffU << 8 * byte : 0;
                    word.unwritten = unwritten;
                    std::memcpy(&word.value, data, size);
                  });
  }
}

void write_slots(Warp& warp, unsigned lane, const std::vector<Slot>& slots,
                 const Contents& contents) {
  for (std::size_t i = 0; i < std::min(slots.size(), contents.size()); ++i) {
    write_rows(warp, lane, slots[i].rows, contents[i]);
    if (!slots[i].rows.empty()) continue;
    for_each_word(
        warp, lane, slots[i], contents[i], [](Word word, u8* data, u8* states, auto size) {
          std::memcpy(data, &word.value, size);
          for (u64 byte = 0; byte < size; ++byte)
            states[byte] = (word.unwritten >> 8 * byte & 0xff) != 0 ? kUnwritten : kWritten;
        });
  }
}

// Inputs 0 and 1 hold the callee's address.
void call(const Instruction& instruction, Warp& warp, Mask lanes) {
  const Program& program = warp.launch->program;
  Findings& findings = warp.launch->monitor.findings;
  const CallSite& site = program.calls[instruction.offset];
  warp.has_called = true;
  Contents arguments;
  for (const unsigned lane : Lanes{lanes}) {
    const auto callee =
        std::ranges::find(program.functions.begin() + 1, program.functions.end(),
                          warp.wide(instruction.in[0], instruction.in[1], lane), &Callee::address);
    if (callee == program.functions.end()) {
      findings.stop(Fault::unsupported, "a call through a pointer that this kernel did not take",
                    {instruction, warp}, lane);
    }
    std::vector<CallFrame>& stack = warp.calls[lane];
    const u64 frame = warp[kFrameRow][lane] + program.functions[site.caller].frame_size;
    if (stack.size() >= kMaxCallDepth || frame + callee->frame_size > program.local_bytes) {
      findings.stop(Fault::trap, "the call stack overflows", {instruction, warp}, lane);
    }
    CallFrame entered{warp.running.pc, static_cast<std::size_t>(instruction.offset),
                      static_cast<std::size_t>(callee - program.functions.begin())};
    if (std::ranges::count(stack, entered.callee, &CallFrame::callee) != 0) {
      read_rows(warp, lane, callee->rows, entered.saved);
    }
    stack.push_back(std::move(entered));
    read_slots(warp, lane, site.arguments, arguments);
    warp[kFrameRow][lane] = frame;
    write_slots(warp, lane, callee->parameters, arguments);
    warp.fork({callee->entry, lane_bit(lane), warp.running.depth + 1});
  }
}

void return_from_call(const Instruction&, Warp& warp, Mask lanes) {
  const Program& program = warp.launch->program;
  Contents results;
  for (const unsigned lane : Lanes{lanes}) {
    const CallFrame frame = std::move(warp.calls[lane].back());
    warp.calls[lane].pop_back();
    const Callee& callee = program.functions[frame.callee];
    const CallSite& site = program.calls[frame.site];
    read_slots(warp, lane, callee.results, results);
    write_rows(warp, lane, callee.rows, frame.saved);
    warp[kFrameRow][lane] -= program.functions[site.caller].frame_size;
    write_slots(warp, lane, site.results, results);
    warp.fork({frame.return_pc, lane_bit(lane), warp.running.depth - 1});
  }
}

void exit_thread(const Instruction&, Warp& warp, Mask lanes) { exit_lanes(warp, lanes); }

void call_printf(const Instruction& instruction, Warp& warp, Mask lanes) {
  const CallSite& site = warp.launch->program.calls[instruction.offset];
  for (const unsigned lane : Lanes{lanes}) {
    Contents arguments;
    read_slots(warp, lane, site.arguments, arguments);
    const auto address = [](std::vector<Word>& words) {
      words.resize(2);
      return words[0].value | u64{words[1].value} << 32;
    };
    const u32 count =
        print({instruction, warp}, lane, address(arguments[0]), address(arguments[1]));
    write_slots(warp, lane, site.results, {{Word{count}}});
  }
}

// A function without a body stops only the launch that reaches it.
void call_missing(const Instruction& instruction, Warp& warp, Mask lanes) {
  const std::string& name = warp.launch->program.missing_functions[instruction.offset];
  const bool asserts = name == "__assertfail";
  warp.launch->monitor.findings.stop(asserts ? Fault::trap : Fault::unsupported,
                                     asserts ? "an assertion failed" : "a call to " + name,
                                     {instruction, warp}, first_lane(lanes));
}

Slot slot_for(Value value) {
  return value.wide ? Slot{.rows = {value.low, value.high}} : Slot{.rows = {value.low}};
}

std::optional<Slot> find_slot(Symbols& symbols, const ptx::Operand& operand) {
  if (const std::optional<Register> found = symbols.find_register(operand))
    return slot_for(found->value);
  const std::optional<Location> variable = symbols.find_variable(operand.name);
  if (!variable || variable->space != Space::local) return std::nullopt;
  return Slot{variable->size, static_cast<u64>(variable->offset)};
}

// Reads a list in parentheses, if operand `index` is one.
std::vector<Slot> take_slots(Form& form, std::size_t& index, bool are_results) {
  std::vector<Slot> slots;
  if (index >= form.operand_count() || form.operand(index).kind != ptx::Operand::Kind::list)
    return slots;
  for (const ptx::Operand& item : form.operand(index++).items) {
    const std::optional<Register> found = form.symbols.find_register(item);
    if (are_results && found && found->read_only) form.malformed("cannot write a special register");
    if (item.kind == ptx::Operand::Kind::literal && !are_results) {
      slots.push_back(slot_for(form.symbols.constant(item.literal.bits, true)));
    } else if (const std::optional<Slot> slot = find_slot(form.symbols, item)) {
      slots.push_back(*slot);
    } else {
      form.malformed(fmt::format("passes '{}', which is not a register or a .param", item.name));
    }
  }
  return slots;
}

void decode_call(Form& form) {
  form.take("uni");
  CallSite site{.caller = form.context.current_function()};
  std::size_t next = 0;
  site.results = take_slots(form, next, true);
  const ptx::Operand& target = form.operand(next++);
  site.arguments = take_slots(form, next, false);

  const ptx::Function* function = form.context.function(target.name);
  if (function == nullptr) {
    form.read(target, Type::u64);
    form.operand(next);  // the prototype
    form.context.require_address_taken_functions();
  } else if (function->is_kernel || function->parameters.size() != site.arguments.size() ||
             function->results.size() != site.results.size()) {
    form.malformed(fmt::format("does not match the declaration of '{}'", target.name));
  } else if (!function->body && target.name == "vprintf" && site.arguments.size() == 2) {
    form.emit(call_printf, Flow::control, {}, {}).offset = std::ssize(form.program.calls);
    return form.program.calls.push_back(std::move(site));
  } else if (!function->body) {
    form.emit(call_missing, Flow::control, {}, {}).offset =
        std::ssize(form.program.missing_functions);
    form.program.missing_functions.push_back(ptx::readable_name(target.name));
    return;
  }
  Instruction& instruction = form.emit(call, Flow::control, {}, {form.read(target, Type::u64)});
  instruction.role = Role::transfer;
  instruction.offset = std::ssize(form.program.calls);
  form.program.calls.push_back(std::move(site));
}

void decode_return(Form& form) {
  form.take("uni");
  const bool exits = form.opcode() == "exit" || form.context.current_function() == 0;
  form.emit(exits ? exit_thread : return_from_call, Flow::control, {}, {}).role = Role::transfer;
}

}  // namespace

std::vector<Slot> declare_slots(Symbols& symbols, const std::vector<ptx::Variable>& variables) {
  std::vector<Slot> slots;
  for (const ptx::Variable& variable : variables) {
    symbols.declare(variable);
    slots.push_back(find_slot(symbols, {ptx::Operand::Kind::name, variable.name}).value_or(Slot{}));
  }
  return slots;
}

Opcodes call_opcodes() {
  return {{"call", decode_call}, {"ret", decode_return}, {"exit", decode_return}};
}

}  // namespace kassay::emulator
