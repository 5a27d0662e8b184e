#include "ptx/lexer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "ptx/error.hpp"

namespace kassay::emulator::ptx {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$';
}
bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

}  // namespace

Lexer::Lexer(std::string_view text, std::uint32_t first_line) : text_(text), line_(first_line) {
  ahead_ = scan();
}

Token Lexer::next() { return std::exchange(ahead_, scan()); }

bool Lexer::accept(std::string_view text) {
  if (!at(text)) return false;
  next();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) fail_expecting(fmt::format("'{}'", text));
}

std::string_view Lexer::expect(Token::Kind kind, std::string_view what) {
  if (!at(kind)) fail_expecting(what);
  return next().text;
}

void Lexer::fail(const std::string& cause) const { throw PtxError(ahead_.line, cause); }

void Lexer::fail_expecting(std::string_view what) const {
  if (at(Token::Kind::end)) fail(fmt::format("expected {}, but the text ends", what));
  fail(fmt::format("expected {}, found '{}'", what, ahead_.text.substr(0, 80)));
}

std::string_view Lexer::skip_braces() {
  if (!at("{")) fail_expecting("'{'");
  const std::size_t start = position_;
  for (int depth = 1; depth > 0;) {
    skip_plain_text();
    if (position_ >= text_.size()) fail("this '{' is never closed");
    const char c = text_[position_];
    if (c == '"') {
      skip_string();
    } else if (c != '/' || !skip_comment()) {
      depth += static_cast<int>(c == '{') - static_cast<int>(c == '}');
      ++position_;
    }
  }
  const std::string_view inside = text_.substr(start, position_ - 1 - start);
  next();
  return inside;
}

// Up to the next brace, quote or slash. Most of a module is line information without any of them.
void Lexer::skip_plain_text() {
  constexpr std::size_t kRun = 32;
  const auto is_mark = [](char c) { return c == '{' || c == '}' || c == '"' || c == '/'; };
  for (; position_ + kRun <= text_.size(); position_ += kRun) {
    std::uint8_t marks = 0;
    std::uint8_t lines = 0;
    for (const char c : std::string_view(&text_[position_], kRun)) {
      marks += is_mark(c);
      lines += c == '\n';
    }
    if (marks != 0) break;
    line_ += lines;
  }
  for (; position_ < text_.size() && !is_mark(text_[position_]); ++position_)
    line_ += text_[position_] == '\n';
}

bool Lexer::skip_comment() {
  if (character() != '/') return false;
  if (character(1) == '/') {
    position_ = std::min(text_.find('\n', position_), text_.size());
    return true;
  }
  if (character(1) != '*') return false;
  const std::size_t end = text_.find("*/", position_ + 2);
  if (end == std::string_view::npos) throw PtxError(line_, "this comment is never closed");
  line_ += std::count(text_.begin() + position_, text_.begin() + end, '\n');
  position_ = end + 2;
  return true;
}

void Lexer::skip_string() {
  for (++position_; character() != '"'; position_ += character() == '\\' ? 2 : 1) {
    if (character() == '\n' || character() == '\0') {
      throw PtxError(line_, "this string is never closed");
    }
  }
  ++position_;
}

void Lexer::skip_number() {
  const bool decimal = character() != '0' || !is_word(character(1)) || is_digit(character(1));
  while (is_word(character()) || character() == '.') {
    const bool exponent = decimal && (character() == 'e' || character() == 'E');
    position_ += exponent && (character(1) == '+' || character(1) == '-') ? 2 : 1;
  }
}

Token Lexer::scan() {
  do {
    for (; is_space(character()); ++position_) line_ += character() == '\n';
  } while (skip_comment());
  if (position_ >= text_.size()) return {.line = line_};

  const std::size_t start = position_;
  const char first = character();
  auto kind = Token::Kind::punctuation;
  if (is_digit(first)) {
    kind = Token::Kind::number;
    skip_number();
  } else if (is_word(first) || first == '%') {
    kind = Token::Kind::name;
    for (++position_; is_word(character());) ++position_;
  } else if (first == '.' && is_word(character(1))) {
    kind = Token::Kind::directive;
    for (++position_; is_word(character()) || (character() == ':' && character(1) == ':');) {
      position_ += character() == ':' ? 2 : 1;
    }
  } else if (first == '"') {
    kind = Token::Kind::string;
    skip_string();
  } else if (first == '#') {
    throw PtxError(line_, "preprocessor directives must be expanded first, as by cpp -P");
  } else if (first > ' ' && first <= '~') {
    position_ += (first == '<' || first == '>') && character(1) == first ? 2 : 1;
  } else {
    throw PtxError(line_, fmt::format("unexpected byte 0x{:02x}; PTX is ASCII text",
                                      static_cast<unsigned char>(first)));
  }
  return {kind, text_.substr(start, position_ - start), line_};
}

}  // namespace kassay::emulator::ptx
