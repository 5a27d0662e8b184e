#include "compare/contract/check.hpp"

#include <algorithm>

#include "compare/base/error.hpp"

namespace kassay {
namespace {

Check parse_from(Check first, std::string_view kind, std::string_view name) {
  const auto* const begin = kCheckNames.begin() + static_cast<int>(first);
  const auto* const found = std::find(begin, kCheckNames.end(), name);
  if (found == kCheckNames.end()) throw InputError(unknown(kind, name, {begin, kCheckNames.end()}));
  return static_cast<Check>(found - kCheckNames.begin());
}

}  // namespace

Check parse_check(std::string_view name) { return parse_from(Check::value, "check", name); }
Check parse_claim(std::string_view name) { return parse_from(Check::repeatable, "claim", name); }

}  // namespace kassay
