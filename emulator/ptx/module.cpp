// The top level of a PTX module.
#include <fmt/core.h>

#include <charconv>

#include "ptx/declarations.hpp"
#include "ptx/error.hpp"

namespace kassay::emulator::ptx {
namespace {

std::vector<Variable> parse_parameter_list(Lexer& lexer) {
  std::vector<Variable> parameters;
  if (!lexer.accept("(") || lexer.accept(")")) return parameters;
  do {
    parameters.push_back(parse_parameter(lexer));
  } while (lexer.accept(","));
  lexer.expect(")");
  return parameters;
}

void parse_tuning_directive(Lexer& lexer, Function& function) {
  const Token directive = lexer.next();
  if (directive.text == ".pragma") return skip_statement(lexer);
  std::vector<std::uint64_t> values;
  if (lexer.at(Token::Kind::number)) {
    do {
      values.push_back(std::min<std::uint64_t>(parse_count(lexer), 1 << 20));
    } while (lexer.accept(","));
  }
  values.resize(3, 1);
  if (directive.text == ".maxntid") function.max_threads = values[0] * values[1] * values[2];
  if (directive.text == ".reqntid") function.required_threads = values;
  if (directive.text == ".maxnreg") function.max_registers = values[0];
  if (directive.text == ".minnctapersm") function.min_blocks = values[0];
  if (directive.text == ".reqnctapercluster") function.required_cluster = values;
  if (directive.text == ".maxclusterrank") function.max_cluster_blocks = values[0];
  if (directive.text == ".explicitcluster") function.needs_cluster = true;
  if (directive.text == ".blocksareclusters") function.blocks_are_clusters = true;
}

void parse_function(Lexer& lexer, Module& module) {
  Function function{.is_kernel = lexer.next().text == ".entry"};
  if (!function.is_kernel) function.results = parse_parameter_list(lexer);
  function.name = lexer.expect(Token::Kind::name, "a function name");
  function.parameters = parse_parameter_list(lexer);
  while (lexer.at(Token::Kind::directive)) parse_tuning_directive(lexer, function);
  function.line = lexer.peek().line;
  if (!lexer.accept(";")) function.body = lexer.skip_braces();

  Function& known = module.functions[function.name];
  if (known.body && function.body) {
    throw PtxError(function.line, fmt::format("'{}' is defined twice", function.name));
  }
  if (!known.body) known = std::move(function);
}

void parse_header(Lexer& lexer, Module& module) {
  lexer.expect(".version");
  lexer.expect(Token::Kind::number, "a version such as 7.0");
  lexer.expect(".target");
  do {
    const std::string_view target = lexer.expect(Token::Kind::name, "a target such as sm_80");
    if (target.starts_with("sm_")) {
      std::from_chars(target.data() + 3, target.data() + target.size(), module.target);
      if (target.ends_with('a') || target.ends_with('f')) module.target_suffix = target.back();
    }
  } while (lexer.accept(","));
  if (lexer.accept(".address_size")) {
    const std::uint32_t line = lexer.peek().line;
    if (parse_count(lexer) != 64) throw PtxError(line, "CUDA 13 needs .address_size 64");
  }
}

void parse_file(Lexer& lexer, Module& module) {
  const std::uint64_t index = parse_count(lexer);
  const std::string_view quoted = lexer.expect(Token::Kind::string, "a file name");
  module.files[index] = quoted.substr(1, quoted.size() - 2);
  while (lexer.accept(",")) parse_count(lexer);  // time stamp and size
}

}  // namespace

Module parse_module(std::string_view text) {
  if (text.size() > kMaxPtxBytes) throw PtxError(1, "a module may hold 256 MiB of PTX at most");
  if (constexpr std::string_view mark = "\xef\xbb\xbf"; text.starts_with(mark)) {
    text.remove_prefix(mark.size());
  }
  Lexer lexer(text, 1);
  Module module;
  parse_header(lexer, module);
  std::uint64_t initial_bytes = 0;
  while (!lexer.at(Token::Kind::end)) {
    const bool external = lexer.accept(".extern");
    const bool is_visible =
        lexer.accept(".visible") || lexer.accept(".weak") || lexer.accept(".common");
    if (lexer.at(".entry") || lexer.at(".func")) {
      parse_function(lexer, module);
    } else if (at_state_space(lexer)) {
      for (Variable& variable : parse_variables(lexer)) {
        if (variable.space == Space::reg || variable.space == Space::parameter ||
            variable.space == Space::local) {
          throw PtxError(variable.line, fmt::format("'{}' must be in a function", variable.name));
        }
        initial_bytes += variable.initial.size();
        variable.external = external;
        variable.is_visible = is_visible;
        module.variables[variable.name] = std::move(variable);
      }
      if (initial_bytes > kMaxInitialiserBytes)
        lexer.fail("initial values may take 64 MiB at most");
    } else if (lexer.accept(".file")) {
      parse_file(lexer, module);
    } else if (lexer.accept(".section")) {
      lexer.next();
      lexer.skip_braces();
    } else if (lexer.at(".pragma") || lexer.at(".alias")) {
      skip_statement(lexer);
    } else {
      lexer.fail_expecting("a declaration such as .entry");
    }
  }
  return module;
}

}  // namespace kassay::emulator::ptx
