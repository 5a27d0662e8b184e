// The parts of the grammar that modules and bodies share.
#pragma once

#include <vector>

#include "ptx/lexer.hpp"
#include "ptx/syntax.hpp"

namespace kassay::emulator::ptx {

// A number, or a constant integer expression.
Literal parse_literal(Lexer& lexer);
std::uint64_t parse_integer(Lexer& lexer);
// A lone number, where a following '>' or '-' is not an operator.
std::uint64_t parse_count(Lexer& lexer);

bool at_state_space(const Lexer& lexer);
// `.param .align 8 .b8 name[16]`
Variable parse_parameter(Lexer& lexer);
// `.reg .f32 a, b<4>;` or `.global .u32 table[] = {1, 2};`
std::vector<Variable> parse_variables(Lexer& lexer);

void skip_statement(Lexer& lexer);
void skip_line(Lexer& lexer);

}  // namespace kassay::emulator::ptx
