// The statements of one function.
#include <fmt/core.h>

#include <tuple>

#include "ptx/declarations.hpp"
#include "ptx/error.hpp"

namespace kassay::emulator::ptx {
namespace {

class BodyParser {
 public:
  explicit BodyParser(const Function& function) : lexer_(*function.body, function.line) {}

  std::vector<Statement> parse() && {
    while (!lexer_.at(Token::Kind::end)) {
      if (statements_.size() > kMaxStatements) {
        lexer_.fail(fmt::format("a kernel may have {} statements at most", kMaxStatements));
      }
      parse_statement();
    }
    return std::move(statements_);
  }

 private:
  using Position = std::tuple<std::uint32_t, std::uint32_t, std::uint32_t>;  // file, line, column

  void parse_statement() {
    if (lexer_.accept("{")) {
      if (++depth_ > kMaxNesting) lexer_.fail(fmt::format("nested deeper than {}", kMaxNesting));
      statements_.emplace_back(OpenScope{});
    } else if (lexer_.at("}") && depth_ > 0) {
      lexer_.next();
      --depth_;
      statements_.emplace_back(CloseScope{});
    } else if (lexer_.accept(".loc")) {
      parse_location();
    } else if (lexer_.at(".pragma") || lexer_.at(".callprototype") || lexer_.at(".calltargets")) {
      skip_statement(lexer_);
    } else if (lexer_.at(".file")) {
      skip_line(lexer_);
    } else if (const bool external = lexer_.accept(".extern"); at_state_space(lexer_)) {
      for (Variable& variable : parse_variables(lexer_)) {
        if (!variable.initial.empty()) {
          throw Unsupported(variable.line, "an initialised variable inside a function");
        }
        variable.external = external;
        statements_.emplace_back(std::move(variable));
      }
    } else if (!lexer_.accept(";")) {
      parse_label_or_operation();
    }
  }

  Position parse_position() {
    const std::uint32_t file = parse_count(lexer_);
    const std::uint32_t line = parse_count(lexer_);
    return {file, line, parse_count(lexer_)};
  }

  void parse_location() {
    const Position position = parse_position();
    source_ = {std::get<0>(position), std::get<1>(position)};
    call_site_ = source_;
    while (lexer_.accept(",")) {
      if (lexer_.accept("inlined_at")) {
        const Position caller = parse_position();
        const auto outer = call_sites_.find(caller);
        call_site_ = outer != call_sites_.end()
                         ? outer->second
                         : SourceLine{std::get<0>(caller), std::get<1>(caller)};
      } else {
        lexer_.expect("function_name");
        lexer_.next();
        if (lexer_.accept("+")) parse_count(lexer_);
      }
    }
    call_sites_[position] = call_site_;
  }

  void parse_label_or_operation() {
    Operation operation{.line = lexer_.peek().line, .source = source_, .call_site = call_site_};
    if (lexer_.accept("@")) {
      const bool negated = lexer_.accept("!");
      operation.guard = {.kind = Operand::Kind::name,
                         .name = lexer_.expect(Token::Kind::name, "a predicate"),
                         .negated = negated};
    }
    operation.opcode = lexer_.expect(Token::Kind::name, "an instruction");
    if (!operation.guard && lexer_.accept(":")) {
      return parse_label({.name = operation.opcode, .line = operation.line});
    }
    while (lexer_.at(Token::Kind::directive)) {
      operation.modifiers.push_back(lexer_.next().text.substr(1));
    }
    in_call_ = operation.opcode == "call";
    if (!lexer_.at(";")) {
      do {
        operation.operands.push_back(parse_operand());
      } while (lexer_.accept(","));
    }
    if (!lexer_.accept(";")) {
      throw PtxError(operation.line,
                     fmt::format("expected ',' or ';' after an operand of {}", operation.opcode));
    }
    statements_.emplace_back(std::move(operation));
  }

  void parse_label(Label label) {
    if (lexer_.accept(".branchtargets")) {
      do {
        label.targets.push_back(lexer_.expect(Token::Kind::name, "a label"));
      } while (lexer_.accept(","));
      lexer_.expect(";");
    }
    statements_.emplace_back(std::move(label));
  }

  Operand parse_scalar() {
    Operand operand{.negated = lexer_.accept("!")};
    if (!lexer_.at(Token::Kind::name) || lexer_.at("WARP_SZ")) {
      operand.literal = parse_literal(lexer_);
      if (operand.negated) return {.literal = {.bits = operand.literal.bits == 0}};
      return operand;
    }
    operand.kind = Operand::Kind::name;
    operand.name = lexer_.next().text;
    if (lexer_.at(Token::Kind::directive)) operand.component = lexer_.next().text;
    if (lexer_.at("+") || lexer_.at("-")) operand.literal.bits = parse_integer(lexer_);
    return operand;
  }

  Operand parse_list(std::string_view close) {
    Operand list{.kind = Operand::Kind::list};
    if (lexer_.accept(close)) return list;
    do {
      list.items.push_back(parse_scalar());
    } while (lexer_.accept(","));
    lexer_.expect(close);
    return list;
  }

  Operand parse_operand() {
    if (in_call_ && lexer_.accept("(")) return parse_list(")");
    if (lexer_.accept("[")) {
      Operand address = parse_scalar();
      address.kind = Operand::Kind::address;
      while (lexer_.accept(",")) {  // texture coordinates
        address.items.push_back(lexer_.accept("{") ? parse_list("}") : parse_scalar());
      }
      lexer_.expect("]");
      return address;
    }
    Operand first = lexer_.accept("{") ? parse_list("}") : parse_scalar();
    if (!lexer_.accept("|")) return first;
    return {.kind = Operand::Kind::pair, .items = {std::move(first), parse_scalar()}};
  }

  Lexer lexer_;
  std::vector<Statement> statements_;
  std::map<Position, SourceLine> call_sites_;
  SourceLine source_;
  SourceLine call_site_;
  int depth_ = 0;
  bool in_call_ = false;
};

}  // namespace

std::string Operation::spelling() const {
  std::string text(opcode);
  for (const std::string_view modifier : modifiers) (text += '.') += modifier;
  return text.substr(0, 120);
}

std::vector<Statement> parse_body(const Function& function) { return BodyParser(function).parse(); }

}  // namespace kassay::emulator::ptx
