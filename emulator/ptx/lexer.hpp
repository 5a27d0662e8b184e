#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kassay::emulator::ptx {

struct Token {
  // `ld.global.f32` is a name and two directives, so spaces between them do not matter.
  enum class Kind { end, name, directive, number, string, punctuation };
  Kind kind = Kind::end;
  std::string_view text;  // a directive keeps its dot, a string its quotes
  std::uint32_t line = 0;
};

// Reads PTX with one token of look-ahead. Every failure is a PtxError.
class Lexer {
 public:
  Lexer(std::string_view text, std::uint32_t first_line);

  [[nodiscard]] const Token& peek() const { return ahead_; }
  [[nodiscard]] bool at(Token::Kind kind) const { return ahead_.kind == kind; }
  [[nodiscard]] bool at(std::string_view text) const { return ahead_.text == text; }
  Token next();
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string_view expect(Token::Kind kind, std::string_view what);

  // At "{": returns the text up to its "}" without tokenising it, which keeps big modules cheap.
  std::string_view skip_braces();

  [[noreturn]] void fail(const std::string& cause) const;
  [[noreturn]] void fail_expecting(std::string_view what) const;

 private:
  [[nodiscard]] char character(std::size_t ahead = 0) const {
    return position_ + ahead < text_.size() ? text_[position_ + ahead] : '\0';
  }
  void skip_plain_text();
  bool skip_comment();
  void skip_string();
  void skip_number();
  Token scan();

  std::string_view text_;
  std::size_t position_ = 0;
  std::uint32_t line_;
  Token ahead_;
};

}  // namespace kassay::emulator::ptx
