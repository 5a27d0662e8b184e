// Evaluation. The grammar is in expression_parser.cpp.
#include "contracts/types/expression.hpp"

#include <fmt/format.h>

#include <cmath>
#include <limits>

#include "contracts/types/error.hpp"

namespace kassay {
namespace {

using Node = Expression::Node;

Number truth(bool value) { return Size{value ? 1 : 0}; }

// Two letters tell the operators and functions apart, and a switch on them is quick.
constexpr int key_of(std::string_view symbol) {
  return symbol[0] * 256 + (symbol.size() > 1 ? symbol[1] : 0);
}

Size arithmetic(int key, Size a, Size b) {
  // 128 bits hold any result, so overflow is one test.
  const __int128 wide = a;
  __int128 result = 0;
  if (key == key_of("+")) {
    result = wide + b;
  } else if (key == key_of("-")) {
    result = wide - b;
  } else if (key == key_of("*")) {
    result = wide * b;
  } else if (b == 0) {
    throw InputError("it divides by zero");
  } else if (key == key_of("%")) {
    result = wide % b;
  } else {
    const bool rounds_up = key == key_of("ceil_div") && wide % b != 0 && (a < 0) == (b < 0);
    result = wide / b + (rounds_up ? 1 : 0);
  }
  if (result != static_cast<Size>(result)) throw InputError("it overflows 64 bits");
  return static_cast<Size>(result);
}

double arithmetic(int key, double a, double b) {
  switch (key) {
    case key_of("+"): return a + b;
    case key_of("-"): return a - b;
    case key_of("*"): return a * b;
    case key_of("%"): return std::fmod(a, b);
    case key_of("/"): return a / b;
    default: return std::ceil(a / b);
  }
}

template <class Type>
Number apply(int key, Type a, Type b) {
  switch (key) {
    case key_of("=="): return truth(a == b);
    case key_of("!="): return truth(a != b);
    case key_of("<"): return truth(a < b);
    case key_of("<="): return truth(a <= b);
    case key_of(">"): return truth(a > b);
    case key_of(">="): return truth(a >= b);
    case key_of("min"): return std::min(a, b);
    case key_of("max"): return std::max(a, b);
    default: return arithmetic(key, a, b);
  }
}

Number value_of(const Node& node, const Scope& scope) {
  if (node.symbol.empty()) return node.literal;
  if (node.operands.empty()) {
    const auto found = scope.find(node.symbol);
    if (found == scope.end()) throw InputError(fmt::format("{} has no value", node.symbol));
    return found->second;
  }
  const auto operand = [&](std::size_t index) { return value_of(node.operands[index], scope); };
  const auto holds = [&](std::size_t index) { return as_real(operand(index)) != 0; };
  const int key = key_of(node.symbol);
  if (key == key_of("?")) return operand(holds(0) ? 1 : 2);
  if (key == key_of("&&")) return truth(holds(0) && holds(1));
  if (key == key_of("||")) return truth(holds(0) || holds(1));
  const Number a = operand(0);
  if (key == key_of("sqrt")) {
    if (as_real(a) < 0) throw InputError("it takes the root of a negative number");
    return std::sqrt(as_real(a));
  }
  const Number b = operand(1);
  if (std::holds_alternative<Size>(a) && std::holds_alternative<Size>(b))
    return apply(key, std::get<Size>(a), std::get<Size>(b));
  return apply(key, as_real(a), as_real(b));
}

template <class Use>
void for_each_leaf(const Node& node, const Use& use) {
  if (node.operands.empty()) use(node);
  for (const Node& operand : node.operands) for_each_leaf(operand, use);
}

}  // namespace

double as_real(const Number& number) {
  return std::visit([](auto value) { return static_cast<double>(value); }, number);
}

std::string to_string(const Number& number) {
  return std::visit([](auto value) { return fmt::to_string(value); }, number);
}

Number Expression::evaluate(const Scope& scope) const {
  try {
    return value_of(root_, scope);
  } catch (const InputError& error) {
    std::string values;
    for (const std::string& name : names()) {
      const auto found = scope.find(name);
      if (found != scope.end()) values += fmt::format(" {}={}", name, to_string(found->second));
    }
    throw InputError(fmt::format("cannot evaluate '{}'{}{}: {}", text_, values.empty() ? "" : " at",
                                 values, error.what()));
  }
}

Size Expression::integer(const Scope& scope) const {
  const Number number = evaluate(scope);
  if (const Size* whole = std::get_if<Size>(&number)) return *whole;
  const double real = std::get<double>(number);
  if (real == std::trunc(real) && std::abs(real) <= 0x1p53) return static_cast<Size>(real);
  throw InputError(fmt::format("'{}' is {}, and must be an integer", text_, real));
}

std::vector<std::string> Expression::names() const {
  std::vector<std::string> names;
  for_each_leaf(root_, [&](const Node& leaf) {
    if (!leaf.symbol.empty() && std::ranges::count(names, leaf.symbol) == 0)
      names.push_back(leaf.symbol);
  });
  return names;
}

std::vector<Size> Expression::integer_literals() const {
  std::vector<Size> literals;
  for_each_leaf(root_, [&](const Node& leaf) {
    const Size* whole = std::get_if<Size>(&leaf.literal);
    if (leaf.symbol.empty() && whole != nullptr) literals.push_back(*whole);
  });
  return literals;
}

}  // namespace kassay
