#include "isa/mutations.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "check/findings.hpp"

namespace kassay::emulator {
namespace {

using ptx::Operation;
using Words = std::initializer_list<std::string_view>;

bool is_one_of(std::string_view word, Words words) { return std::ranges::count(words, word) != 0; }

// The faults that fit one instruction.
class Mutator {
 public:
  Mutator(const Operation& operation, std::size_t index, std::string source,
          std::vector<Mutant>& mutants)
      : operation_(operation), index_(index), source_(std::move(source)), mutants_(mutants) {
    for (const std::string_view modifier : operation.modifiers) {
      if (!type_) type_ = type_named(modifier);
    }
  }

  void plant_all() {
    drop_barrier();
    if (!type_) return;
    shift_bound();
    drop_store();
    drop_term();
    swap_operator();
    nudge_constants();
    lose_precision();
  }

 private:
  [[nodiscard]] bool is(Words opcodes) const { return is_one_of(operation_.opcode, opcodes); }
  [[nodiscard]] bool has(std::string_view modifier) const {
    return std::ranges::any_of(operation_.modifiers,
                               [&](std::string_view own) { return own.starts_with(modifier); });
  }

  void add(const char* kind, std::vector<Operation> operations, const std::string& becomes) {
    mutants_.push_back(
        {{kind, index_,
          fmt::format("{} -> {}, PTX line {}", operation_.spelling(), becomes, operation_.line),
          source_},
         {index_, std::move(operations)}});
  }
  void add(const char* kind, const Operation& changed) { add(kind, {changed}, changed.spelling()); }

  // The result becomes a copy of one operand.
  [[nodiscard]] Operation copy_of(std::size_t operand) const {
    Operation copy = operation_;
    copy.opcode = "mov";
    copy.modifiers = {std::array{"b16", "b32", "b64"}[size_of(*type_) / 4]};
    if (*type_ == Type::f64) copy.modifiers = {"f64"};  // so that an f32 constant is widened
    copy.operands = {operation_.operands[0], operation_.operands[operand]};
    return copy;
  }

  void shift_bound() {
    if (!is({"setp"}) || !is_integer(*type_)) return;
    constexpr std::array<std::string_view, 8> kPairs{"lt", "le", "gt", "ge",
                                                     "lo", "ls", "hi", "hs"};
    for (std::size_t i = 0; i < kPairs.size(); ++i) {
      if (!has(kPairs[i])) continue;
      Operation changed = operation_;
      std::ranges::replace(changed.modifiers, kPairs[i], kPairs[i ^ 1]);
      add("bound", changed);
    }
  }

  void drop_barrier() {
    if (is({"bar", "barrier"}) && has("sync")) add("barrier", {}, "nothing");
    const bool waits = is({"wgmma"}) || (is({"cp"}) && has("bulk"));
    if ((waits && has("wait_group")) || (is({"fence"}) && has("proxy")) ||
        (is({"griddepcontrol"}) && has("wait")))
      add("barrier", {}, "nothing");
    if (!is({"mbarrier"}) || !(has("try_wait") || has("test_wait"))) return;
    Operation over = operation_;
    over.opcode = "mov";
    over.modifiers = {"pred"};
    over.operands = {operation_.operands[0], {.literal = {.bits = 1}}};
    add("barrier", {over}, "a phase that is always over");
  }

  void drop_store() {
    if (is({"st", "red"}) && !has("param")) add("store", {}, "nothing");
    if (is({"atom"}) && has("add")) add("store", {copy_of(2)}, "nothing");
  }

  void drop_term() {
    if (!is_float(*type_)) return;
    if (is({"add", "sub"})) add("term", {copy_of(1)}, "its first term");
    if (is({"add"})) add("term", {copy_of(2)}, "its second term");
    if (!is({"fma", "mad"})) return;
    add("term", {copy_of(3)}, "its addend");
    Operation product = operation_;
    product.opcode = "mul";
    product.operands.pop_back();
    std::erase(product.modifiers, "relu");
    add("term", product);
  }

  void swap_operator() {
    constexpr std::array<std::string_view, 6> kPairs{"add", "sub", "min", "max", "and", "or"};
    const auto* const found = std::ranges::find(kPairs, operation_.opcode);
    Operation changed = operation_;
    if (found != kPairs.end()) changed.opcode = kPairs[(found - kPairs.begin()) ^ 1];
    if (is({"mul"}) && is_float(*type_)) changed.opcode = "add";
    if (changed.opcode != operation_.opcode) add("operator", changed);
  }

  void nudge_constants() {
    constexpr double kFactor = 1.0003;
    for (std::size_t i = 0; i < operation_.operands.size(); ++i) {
      const ptx::Operand& operand = operation_.operands[i];
      if (operand.kind != ptx::Operand::Kind::literal ||
          operand.literal.kind == ptx::Literal::Kind::integer)
        continue;
      const auto value = std::bit_cast<double>(operand.literal.as(Type::f64));
      ptx::Literal nudged{ptx::Literal::Kind::f64, std::bit_cast<u64>(value * kFactor)};
      if (operand.literal.kind == ptx::Literal::Kind::f32)
        nudged = {operand.literal.kind, nudged.as(Type::f32)};
      if (!std::isfinite(value) || nudged.bits == operand.literal.bits) continue;
      Operation changed = operation_;
      changed.operands[i].literal = nudged;
      add("constant", {changed}, fmt::format("{:.7g} for its {:.7g}", value * kFactor, value));
    }
  }

  // TF32 has 11 significant bits, and the range of f32.
  void lose_precision() {
    if (*type_ != Type::f32 || !is({"add", "sub", "mul", "fma", "mad", "div", "rcp", "sqrt",
                                    "rsqrt", "ex2", "lg2", "sin", "cos", "tanh"})) {
      return;
    }
    Operation rounding = copy_of(0);
    rounding.opcode = "cvt";
    rounding.modifiers = {"rna", "tf32", "f32"};
    if (rounding.operands[0].name != "_")
      add("precision", {operation_, rounding}, "its result in 11 bits");
  }

  const Operation& operation_;
  std::size_t index_;
  std::string source_;
  std::vector<Mutant>& mutants_;
  std::optional<Type> type_;
};

}  // namespace

std::vector<Mutant> list_mutants(const ptx::Function& kernel, Linker& linker) {
  std::vector<Operation> operations;
  const Program program = decode(kernel, linker, {.seen = &operations});
  std::vector<Mutant> mutants;
  for (std::size_t index = 0; index < operations.size(); ++index) {
    const Operation& operation = operations[index];
    const Origin origin{operation.line, operation.source, operation.call_site};
    Mutator(operation, index, describe_source(program, origin), mutants).plant_all();
  }
  return mutants;
}

}  // namespace kassay::emulator
