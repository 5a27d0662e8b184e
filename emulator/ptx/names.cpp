#include "ptx/names.hpp"

#include <cxxabi.h>

#include <cctype>
#include <charconv>
#include <cstdlib>
#include <memory>

namespace kassay::emulator::ptx {
namespace {

bool is_name_letter(unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; }

// What follows the last scope or result type, up to the parameters.
std::string_view innermost_name(std::string_view text) {
  int depth = 0;
  std::size_t end = text.size();
  for (std::size_t at = text.size(); at-- > 0;) {
    const char letter = text[at];
    if (letter == ')' || letter == '>') ++depth;
    if (letter == '(' || letter == '<') --depth;
    if (depth != 0) continue;
    if (letter == '(' && end == text.size()) end = at;
    if (letter == ':' || letter == ' ') return text.substr(at + 1, end - at - 1);
  }
  return text.substr(0, end);
}

std::string without_scopes(std::string_view text) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  std::string name;
  while (!text.empty()) {
    if (text.starts_with(kAnonymous)) {
      text.remove_prefix(kAnonymous.size());
    } else if (text.starts_with("::") && !name.empty() && is_name_letter(name.back())) {
      while (!name.empty() && is_name_letter(name.back())) name.pop_back();
      text.remove_prefix(2);
    } else {
      name += text.front();
      text.remove_prefix(1);
    }
  }
  return name;
}

}  // namespace

std::string readable_name(std::string_view symbol) {
  std::string name(symbol);
  // A short C name, such as "f", would be taken for a type.
  if (!symbol.starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  if (demangled) return without_scopes(innermost_name(demangled.get()));
  // It refuses long names, such as CUTLASS's. The template's own name comes before the first 'I'.
  std::string_view own;
  for (std::string_view rest = symbol.substr(symbol.starts_with("_ZN") ? 3 : 2);;) {
    std::size_t length = 0;
    rest.remove_prefix(std::from_chars(rest.data(), rest.data() + rest.size(), length).ptr -
                       rest.data());
    if (length == 0 || length > rest.size())
      return rest.starts_with('I') && !own.empty() ? std::string(own) + "<...>" : name;
    own = rest.substr(0, length);
    rest.remove_prefix(length);
  }
}

}  // namespace kassay::emulator::ptx
