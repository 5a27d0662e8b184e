#include "ptx/declarations.hpp"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <charconv>
#include <span>

#include "ptx/error.hpp"

namespace kassay::emulator {
namespace {

struct TypeFacts {
  std::string_view name;
  unsigned size;
};
// In the order of Type.
constexpr std::array<TypeFacts, 22> kTypes{{
    {"pred", 4}, {"b8", 1},  {"b16", 2},   {"b32", 4},  {"b64", 8},    {"u8", 1},
    {"u16", 2},  {"u32", 4}, {"u64", 8},   {"s8", 1},   {"s16", 2},    {"s32", 4},
    {"s64", 8},  {"f16", 2}, {"f16x2", 4}, {"bf16", 2}, {"bf16x2", 4}, {"tf32", 4},
    {"f32", 4},  {"f64", 8}, {"e4m3", 1},  {"e5m2", 1},
}};

}  // namespace

std::optional<Type> type_named(std::string_view name) {
  for (std::size_t i = 0; i < kTypes.size(); ++i) {
    if (kTypes[i].name == name) return static_cast<Type>(i);
  }
  return std::nullopt;
}

unsigned size_of(Type type) { return kTypes[static_cast<std::size_t>(type)].size; }

namespace ptx {
namespace {

Literal parse_number(Lexer& lexer) {
  if (lexer.accept("WARP_SZ")) return {.bits = 32};
  if (!lexer.at(Token::Kind::number)) lexer.fail_expecting("a number");
  std::string_view text = lexer.peek().text;
  const auto convert = [&](std::string_view digits, auto& value, auto... base) {
    const auto result = std::from_chars(digits.begin(), digits.end(), value, base...);
    if (result.ec != std::errc{} || result.ptr != digits.end())
      lexer.fail_expecting("a valid number");
  };
  const char prefix = text.size() > 2 && text[0] == '0' ? static_cast<char>(text[1] | 0x20) : '\0';
  Literal literal;
  if (prefix == 'f' || prefix == 'd') {
    if (text.size() != (prefix == 'f' ? 10 : 18)) lexer.fail_expecting("8 or 16 hex digits");
    literal.kind = prefix == 'f' ? Literal::Kind::f32 : Literal::Kind::f64;
    convert(text.substr(2), literal.bits, 16);
  } else if (prefix != 'x' && text.find_first_of(".eE") != std::string_view::npos) {
    double value = 0;
    convert(text, value);
    literal = {Literal::Kind::f64, std::bit_cast<std::uint64_t>(value)};
  } else {
    if (text.ends_with('U')) text.remove_suffix(1);
    if (prefix == 'x' || prefix == 'b') {
      convert(text.substr(2), literal.bits, prefix == 'x' ? 16 : 2);
    } else {
      convert(text, literal.bits, text[0] == '0' ? 8 : 10);
    }
  }
  lexer.next();
  return literal;
}

Literal parse_expression(Lexer& lexer, int weakest, int depth);

Literal parse_unary(Lexer& lexer, int depth) {
  if (depth > kMaxNesting) lexer.fail(fmt::format("nested deeper than {}", kMaxNesting));
  if (lexer.accept("+")) return parse_unary(lexer, depth + 1);
  if (lexer.accept("~")) return {.bits = ~parse_unary(lexer, depth + 1).bits};
  if (lexer.accept("-")) {
    const Literal value = parse_unary(lexer, depth + 1);
    if (value.kind == Literal::Kind::integer) return {.bits = -value.bits};
    return {value.kind, value.bits ^ (1ULL << (value.kind == Literal::Kind::f32 ? 31 : 63))};
  }
  if (!lexer.accept("(")) return parse_number(lexer);
  const Literal inner = parse_expression(lexer, 1, depth + 1);
  lexer.expect(")");
  return inner;
}

int precedence(std::string_view symbol) {
  if (symbol == "*" || symbol == "/") return 6;
  if (symbol == "+" || symbol == "-") return 5;
  if (symbol == "<<" || symbol == ">>") return 4;
  if (symbol == "&") return 3;
  if (symbol == "^") return 2;
  return symbol == "|" ? 1 : 0;
}

Literal parse_expression(Lexer& lexer, int weakest, int depth) {
  Literal left = parse_unary(lexer, depth);
  while (precedence(lexer.peek().text) >= weakest) {
    const std::string_view symbol = lexer.next().text;
    const Literal right = parse_expression(lexer, precedence(symbol) + 1, depth + 1);
    if (left.kind != Literal::Kind::integer || right.kind != Literal::Kind::integer) {
      throw Unsupported(lexer.peek().line, "arithmetic on floating-point constants");
    }
    const auto a = static_cast<std::int64_t>(left.bits);
    const auto b = static_cast<std::int64_t>(right.bits);
    switch (symbol[0]) {
      case '*': left.bits *= right.bits; break;
      case '+': left.bits += right.bits; break;
      case '-': left.bits -= right.bits; break;
      case '&': left.bits &= right.bits; break;
      case '^': left.bits ^= right.bits; break;
      case '|': left.bits |= right.bits; break;
      case '<': left.bits <<= right.bits % 64; break;
      case '>': left.bits = a >> (right.bits % 64); break;
      default:
        if (b == 0) lexer.fail("division by zero in a constant");
        left.bits = b == -1 ? -left.bits : a / b;
    }
  }
  return left;
}

std::optional<Space> space_named(std::string_view directive) {
  if (directive == ".reg") return Space::reg;
  if (directive == ".param") return Space::parameter;
  if (directive == ".local") return Space::local;
  if (directive == ".shared") return Space::shared;
  if (directive == ".global") return Space::global;
  if (directive == ".const") return Space::constant;
  return std::nullopt;
}

// Everything before the name.
Variable parse_qualifiers(Lexer& lexer) {
  if (!at_state_space(lexer)) lexer.fail_expecting("a state space such as .param or .reg");
  Variable variable{.line = lexer.peek().line};
  variable.space = *space_named(lexer.next().text);
  std::optional<Type> type;
  bool pointee = false;  // after .ptr, a space and an alignment describe what is pointed to
  while (lexer.at(Token::Kind::directive)) {
    const std::string_view word = lexer.next().text;
    if (word == ".align") {
      const std::uint64_t alignment = parse_count(lexer);
      if (!std::has_single_bit(alignment) || alignment > 65536) {
        lexer.fail("an alignment must be a power of two up to 65536");
      }
      if (!pointee) variable.alignment = alignment;
    } else if (word == ".v2" || word == ".v4") {
      variable.vector = word[2] - '0';
    } else if (word == ".ptr") {
      pointee = true;
    } else if (word == ".attribute") {
      while (!lexer.accept(")") && !lexer.at(Token::Kind::end)) lexer.next();
    } else if (const auto named = type_named(word.substr(1))) {
      type = named;
    } else if (word == ".texref" || word == ".surfref" || word == ".samplerref") {
      type = Type::b64;  // the instructions that use them are refused by name
    } else if (word == ".b128") {
      type = Type::b64;  // its instructions are decoded as those of a pair
      variable.vector = 2;
    } else if (!pointee || !space_named(word)) {
      throw PtxError(variable.line, fmt::format("unknown type or qualifier '{}'", word));
    }
  }
  if (!type) lexer.fail_expecting("a type");
  variable.type = *type;
  variable.size = std::uint64_t{size_of(*type)} * variable.vector;
  variable.alignment = std::max(variable.alignment, variable.size);
  return variable;
}

// Returns the bytes from one element to the next at each level of an initialiser's braces.
std::vector<std::uint64_t> parse_declarator(Lexer& lexer, Variable& variable) {
  variable.name = lexer.expect(Token::Kind::name, "a name");
  if (lexer.accept("<")) {
    variable.range = parse_count(lexer);
    lexer.expect(">");
  }
  std::vector<std::uint64_t> extents;
  while (lexer.accept("[")) {
    if (extents.size() >= kMaxNesting) lexer.fail("too many array dimensions");
    extents.push_back(lexer.at("]") ? 0 : parse_integer(lexer));
    lexer.expect("]");
  }
  if (variable.vector > 1) extents.push_back(variable.vector);
  std::vector<std::uint64_t> strides(extents.size());
  variable.size = size_of(variable.type);
  for (std::size_t level = extents.size(); level-- > 0;) {
    strides[level] = variable.size;
    variable.size *= std::min(extents[level], kMaxVariableBytes + 1);
    if (variable.size > kMaxVariableBytes) lexer.fail("a variable may hold 1 GiB at most");
  }
  return strides;
}

void parse_initialiser(Lexer& lexer, Variable& variable, std::span<const std::uint64_t> strides,
                       std::uint64_t offset) {
  if (!strides.empty()) {
    lexer.expect("{");
    if (lexer.accept("}")) return;
    do {
      parse_initialiser(lexer, variable, strides.subspan(1), offset);
      offset += strides.front();
    } while (lexer.accept(","));
    lexer.expect("}");
    return;
  }
  const unsigned size = size_of(variable.type);
  if (variable.size != 0 && offset + size > variable.size) lexer.fail("too many initial values");
  if (offset + size > kMaxInitialiserBytes) lexer.fail("initial values may take 64 MiB at most");
  variable.initial.resize(std::max(variable.initial.size(), offset + size));
  if (!lexer.at(Token::Kind::name)) {
    const std::uint64_t bits = parse_literal(lexer).as(variable.type);
    if (lexer.at("(")) throw Unsupported(variable.line, "a masked address in an initialiser");
    for (unsigned byte = 0; byte < size; ++byte) variable.initial[offset + byte] = bits >> 8 * byte;
    return;
  }
  if (size != 8) lexer.fail("an address needs a 64-bit element");
  const bool wrapped = lexer.accept("generic") && lexer.accept("(");
  Relocation relocation{offset, lexer.expect(Token::Kind::name, "a name")};
  if (wrapped) lexer.expect(")");
  if (lexer.at("+")) relocation.addend = parse_integer(lexer);
  variable.relocations.push_back(relocation);
}

}  // namespace

std::uint64_t Literal::as(Type type) const {
  if (kind == Kind::f32 && type == Type::f64) {
    return std::bit_cast<std::uint64_t>(
        double{std::bit_cast<float>(static_cast<std::uint32_t>(bits))});
  }
  if (kind == Kind::f64 && size_of(type) == 4) {
    return std::bit_cast<std::uint32_t>(static_cast<float>(std::bit_cast<double>(bits)));
  }
  if (type == Type::pred) return bits != 0 ? ~std::uint32_t{0} : 0;
  return bits;
}

Literal parse_literal(Lexer& lexer) { return parse_expression(lexer, 1, 0); }

std::uint64_t parse_integer(Lexer& lexer) {
  const Literal literal = parse_literal(lexer);
  if (literal.kind != Literal::Kind::integer) lexer.fail("expected an integer");
  return literal.bits;
}

std::uint64_t parse_count(Lexer& lexer) {
  const Literal literal = parse_number(lexer);
  if (literal.kind != Literal::Kind::integer) lexer.fail("expected an integer");
  return literal.bits;
}

bool at_state_space(const Lexer& lexer) { return space_named(lexer.peek().text).has_value(); }

Variable parse_parameter(Lexer& lexer) {
  Variable variable = parse_qualifiers(lexer);
  if (variable.space != Space::parameter && variable.space != Space::reg) {
    lexer.fail("a parameter must be .param or .reg");
  }
  parse_declarator(lexer, variable);
  return variable;
}

std::vector<Variable> parse_variables(Lexer& lexer) {
  const Variable qualifiers = parse_qualifiers(lexer);
  std::vector<Variable> variables;
  std::uint64_t initial_bytes = 0;
  do {
    Variable& variable = variables.emplace_back(qualifiers);
    const std::vector<std::uint64_t> strides = parse_declarator(lexer, variable);
    if (lexer.accept("=")) {
      if (variable.space != Space::global && variable.space != Space::constant) {
        lexer.fail("only .global and .const variables take initial values");
      }
      parse_initialiser(lexer, variable, strides, 0);
      variable.size = std::max(variable.size, variable.initial.size());
      initial_bytes += variable.initial.size();
      if (initial_bytes > kMaxInitialiserBytes)
        lexer.fail("initial values may take 64 MiB at most");
    }
  } while (lexer.accept(","));
  lexer.expect(";");
  return variables;
}

void skip_statement(Lexer& lexer) {
  while (!lexer.at(";") && !lexer.at(Token::Kind::end)) lexer.next();
  lexer.expect(";");
}

void skip_line(Lexer& lexer) {
  const std::uint32_t line = lexer.peek().line;
  while (lexer.peek().line == line && !lexer.at(Token::Kind::end)) lexer.next();
}

}  // namespace ptx
}  // namespace kassay::emulator
