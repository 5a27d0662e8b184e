// The names of the checks. Those from `repeatable` on are claims, run only when they are made.
#pragma once

#include <array>
#include <string>
#include <string_view>

namespace kassay {

enum class Check {
  value,
  memory,
  race,
  status,
  isolation,
  stream,
  gradient,
  repeatable,
  batch_invariant,
  layout_invariant,
  graph_safe,
  equivalent,
};

inline constexpr std::array<std::string_view, 12> kCheckNames{
    "value",           "memory",           "race",       "status",
    "isolation",       "stream",           "gradient",   "repeatable",
    "batch_invariant", "layout_invariant", "graph_safe", "equivalent"};

inline std::string name_of(Check check) {
  return std::string(kCheckNames.at(static_cast<std::size_t>(check)));
}
inline bool is_claim(Check check) { return check >= Check::repeatable; }

// Both throw an InputError that lists the choices.
Check parse_check(std::string_view name);
Check parse_claim(std::string_view name);

}  // namespace kassay
