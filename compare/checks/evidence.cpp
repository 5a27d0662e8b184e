#include "compare/checks/evidence.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>

namespace kassay {
namespace {

// Octaves with none judged between them are one range.
std::vector<std::string> unjudged_ranges(const Octaves& octaves) {
  std::vector<std::string> ranges;
  for (std::uint64_t rest = octaves.drawn & ~octaves.judged; rest != 0;) {
    const std::uint64_t first = rest & -rest;
    const std::uint64_t judged_above = octaves.judged & -first;
    const std::uint64_t range = rest & ((judged_above & -judged_above) - 1);
    const std::uint64_t last = std::bit_floor(range);
    ranges.push_back(first / 2 + 1 == last ? fmt::to_string(last)
                                           : fmt::format("{} to {}", first / 2 + 1, last));
    rest &= ~range;
  }
  return ranges;
}

}  // namespace

void Evidence::add(const CaseSpec& spec, const CaseEvidence& of_case) {
  for (const auto& [output, is_judged] : of_case) {
    for (const Dimension& dimension : spec.contract->dimensions) {
      // The gradient of a norm of one or two values is nothing but what cancels. A contract would
      // say so, but a traced op has none.
      if (spec.contract->is_traced && !is_judged && spec.integer(dimension.name) <= 2) continue;
      const auto octave = std::bit_ceil(static_cast<std::uint64_t>(spec.integer(dimension.name)));
      Octaves& octaves = outputs[output][dimension.name];
      octaves.drawn |= octave;
      if (is_judged) octaves.judged |= octave;
    }
  }
}

void Evidence::add(const Evidence& other) {
  for (const auto& [output, dimensions] : other.outputs) {
    for (const auto& [dimension, octaves] : dimensions) {
      outputs[output][dimension].drawn |= octaves.drawn;
      outputs[output][dimension].judged |= octaves.judged;
    }
  }
}

std::vector<std::string> Evidence::holes() const {
  std::vector<std::string> found;
  for (const auto& [output, dimensions] : outputs) {
    std::vector<std::string> places;
    for (const auto& [dimension, octaves] : dimensions) {
      if (const auto ranges = unjudged_ranges(octaves); !ranges.empty())
        places.push_back(fmt::format("{} {}", dimension, fmt::join(ranges, ", ")));
    }
    if (!places.empty())
      found.push_back(fmt::format("{} at {}", output, fmt::join(places, " and ")));
  }
  return found;
}

}  // namespace kassay
