// One PTX instruction while it is decoded. A decoder takes the modifiers that it knows, in any
// order, and builds the instruction from steps; a modifier left over makes it unsupported.
#pragma once

#include <initializer_list>

#include "isa/lanewise.hpp"
#include "isa/symbols.hpp"

namespace kassay::emulator {

// What an instruction needs from the kernel around it.
class KernelContext {
 public:
  virtual u32 label(std::string_view name) = 0;  // an id, which becomes an address at the end
  virtual std::vector<u32> label_list(std::string_view name) = 0;
  [[nodiscard]] virtual const ptx::Function* function(std::string_view name) const = 0;
  // Has the function decoded too, if it has a body. Returns its address.
  virtual u64 require(const ptx::Function& function) = 0;
  virtual void require_address_taken_functions() = 0;
  [[nodiscard]] virtual std::size_t current_function() const = 0;

 protected:
  ~KernelContext() = default;
};

// The handler and width of one step.
struct Step {
  Handler handler;
  bool wide;
};
template <auto Function, Sweep Over = Sweep::all>
inline constexpr Step kStep{Lanewise<Function, Over>::run, Lanewise<Function, Over>::kWide};
template <auto Function>
inline constexpr Step kScalarStep = kStep<Function, Sweep::active>;

// ld, st and cvt may use a register that is wider than their type.
enum class Fit { exact, wider };

class Form {
 public:
  using Values = std::initializer_list<Value>;

  Form(const ptx::Operation& operation, Program& program, Symbols& symbols, KernelContext& context);
  void finish();

  [[nodiscard]] std::string_view opcode() const { return operation_.opcode; }
  [[nodiscard]] std::size_t modifiers_left() const { return modifiers_.size(); }
  bool take(std::string_view modifier);
  // Whether a modifier is followed at once by one that starts with `next`.
  [[nodiscard]] bool has_before(std::string_view modifier, std::string_view next) const;
  // Returns the rest of it.
  std::string_view take_starting_with(std::string_view start);
  std::optional<unsigned> take_one(std::initializer_list<std::string_view> modifiers);
  unsigned require_one(std::initializer_list<std::string_view> modifiers);
  [[nodiscard]] Type peek_type() const;
  Type take_type();
  Type take_type(std::initializer_list<Type> allowed);
  Space take_space();

  [[nodiscard]] std::size_t operand_count() const { return operation_.operands.size(); }
  const ptx::Operand& operand(std::size_t index);
  // The parts of {a, b}, of a|b or of a vector register; any other operand alone.
  std::vector<ptx::Operand> parts(std::size_t index);
  Value read(const ptx::Operand& operand, Type type, Fit fit = Fit::exact);
  Value read(std::size_t index, Type type) { return read(operand(index), type); }
  Value target(const ptx::Operand& operand, Type type, Fit fit = Fit::exact);
  Location address(const ptx::Operand& written, Space space);
  Location address(std::size_t index, Space space) { return address(operand(index), space); }
  u32 literal(std::size_t index);
  Value constant(u64 bits) { return symbols.constant(bits); }

  Instruction& emit(Handler handler, Flow flow, Values outputs, Values inputs);
  [[nodiscard]] Instruction& last() const { return program.code.back(); }
  // Adds a step, and returns its result.
  Value apply(Step step, Values inputs, Flow flow = Flow::whole, u32 mode = 0);
  void copy(Values to, Values from);
  // Makes `value` the result of the instruction: operand 0.
  void result(Type type, Value value) { assign(target(operand(0), type), value); }
  void assign(Value to, Value value);
  // The usual shape: a result and `count` sources of one type.
  void simple(Step step, Type type, unsigned count, Flow flow = Flow::whole, u32 mode = 0);
  // Extends the low `type` of a row to fill a register, with its sign if it has one.
  Value extend(Value value, Type type, bool wide);

  [[noreturn]] void unsupported() const;
  [[noreturn]] void malformed(const std::string& cause) const;

  Program& program;
  Symbols& symbols;
  KernelContext& context;

 private:
  void check_fit(const ptx::Operand& operand, const Register& found, Type type, Fit fit) const;
  Value read_address_of(const ptx::Operand& operand, Type type);

  const ptx::Operation& operation_;
  std::vector<std::string_view> modifiers_;
  std::size_t operands_used_ = 0;
  RowIndex guard_ = kZeroRow;
  std::optional<std::size_t> retargetable_;  // the last step, while only a temporary has its result
};

void add_input(Instruction& instruction, Value value);
void add_output(Instruction& instruction, Value value);
// What copies each input to the output of the same place.
Handler copier_of(unsigned rows);

// Each family of instructions lists its opcodes. An opcode such as `add` is in two families, and
// the instruction's first type picks one.
struct Opcode {
  std::string_view name;
  void (*decode)(Form&);
};
using Opcodes = std::vector<Opcode>;
// These decode arithmetic on a pair of f32 or of 16-bit integers. They return false for any other.
bool decode_float_pair(Form& form);
bool decode_integer_pair(Form& form);
Opcodes integer_opcodes();
Opcodes float_opcodes();
Opcodes approximate_opcodes();
Opcodes bit_opcodes();
Opcodes comparison_opcodes();
Opcodes conversion_opcodes();
Opcodes move_opcodes();
Opcodes memory_opcodes();
Opcodes atomic_opcodes();
Opcodes async_copy_opcodes();
Opcodes collective_opcodes();
Opcodes matrix_opcodes();
Opcodes tensor_core_opcodes();
Opcodes wmma_opcodes();
Opcodes video_opcodes();
Opcodes mbarrier_opcodes();
Opcodes fence_opcodes();
Opcodes cluster_opcodes();
Opcodes tensor_map_opcodes();
Opcodes wgmma_opcodes();
Opcodes control_opcodes();
Opcodes call_opcodes();

}  // namespace kassay::emulator
