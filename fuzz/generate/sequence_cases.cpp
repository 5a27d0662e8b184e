#include "fuzz/generate/sequence_cases.hpp"

#include <limits>

namespace kassay {
namespace {

constexpr Size kSequenceTile = 128;
constexpr Size kPastTile = kSequenceTile + 9;

// Those that pick one of a few ways, each of which may have its own loop over the tiles.
std::vector<Size> ways_of(const Parameter& parameter) {
  constexpr Size kMostWays = 4;
  if (parameter.kind == Parameter::Kind::flag) return {0, 1};
  std::vector<Size> ways;
  for (const Expression& value : parameter.tried_integers) {
    const Size way = value.names().empty() ? value.integer({}) : kMostWays;
    if (way >= 0 && way < kMostWays) ways.push_back(way);
  }
  return ways;
}

}  // namespace

// The largest value of each integer parameter, of those that could be a window.
ByName<Size> SequenceCases::possible_windows() const {
  constexpr Size kNarrowest = 16;
  constexpr Size kWidest = 1024;
  ByName<Size> windows;
  for (const Parameter& parameter : contract_.parameters) {
    if (parameter.kind != Parameter::Kind::integer) continue;
    std::vector<Expression> values = parameter.tried_integers;
    values.push_back(parameter.fallback);
    for (const Expression& value : values) {
      const Size size = value.names().empty() ? value.integer({}) : 0;
      if (size >= kNarrowest && size <= kWidest)
        windows[parameter.name] = std::max(windows[parameter.name], size);
    }
  }
  return windows;
}

// A kernel skips the tiles before a window. One query's window here begins with the last key of
// a tile, whether or not the window counts the query itself.
void SequenceCases::add_window_edges(const std::string& queries, const std::string& keys) {
  for (const auto& [name, size] : possible_windows()) {
    for (const Size before : {kSequenceTile - 1, kSequenceTile}) {
      CaseConstraints constraints = sized({{queries, 1}, {keys, before + size}}, kTiledWork);
      constraints.parameters.emplace(name, to_string(size));
      turn_ = 0;
      add(constraints, Data::normal);
    }
  }
}

// A tile of a sequence has up to 128 tokens, and what is carried from one to the next shows in
// the third. Those cases cost too much for a sweep, so each dtype gets one with the least batch.
void SequenceCases::add_long_sequences() {
  Size length = 2 * kSequenceTile + kPastTile;
  ByName<Expression> windows;
  for (const auto& [name, size] : possible_windows()) {
    if (size + kPastTile < length) continue;
    length = size + kPastTile;
    windows.insert_or_assign(name, to_string(size));
  }
  ByName<Size> sizes;
  std::vector<std::string> sequences;
  for (const Dimension* dimension : open_) {
    const auto is_long = [&](const CaseSpec& spec) {
      return spec.integer(dimension->name) >= length;
    };
    if (dimension->outer) {
      sizes[dimension->name] = dimension->at_least(1);
    } else if (dimension->costly ||
               (longest(*dimension) >= length && std::ranges::none_of(specs_, is_long))) {
      sizes[dimension->name] = dimension->at_least(length);
      sequences.push_back(dimension->name);
    }
  }
  if (sequences.size() <= 2) {
    if (!sequences.empty()) add_long_case(sizes, sequences.front(), windows);
    if (sequences.size() == 2 && place_ == 0) add_window_edges(sequences[0], sequences[1]);
    if (!sequences.empty() && place_ == 0) add_later_items(sequences);
    return;
  }
  for (const std::string& sequence : sequences) {
    ByName<Size> alone = sizes;
    std::erase_if(alone, [&](const auto& size) {
      return size.first != sequence && contains(sequences, size.first);
    });
    add_long_case(alone, sequence, windows);
  }
}

void SequenceCases::add_long_case(const ByName<Size>& sizes, const std::string& sequence,
                                  const ByName<Expression>& windows) {
  CaseConstraints constraints = sized(sizes, kTiledWork);
  constraints.most_work = kMostForcedWork;
  constraints.parameters = windows;
  const auto add_with = [&](Data data) {
    turn_ = 0;
    if (CaseSpec* const spec = add(constraints, data, sequence)) lengthen_items(*spec);
  };
  add_with(Data::normal);
  const auto has_range_above = [&](double least) {
    return std::ranges::any_of(contract_.case_operands, [&](const Operand& operand) {
      return operand.is_input() && operand.range && operand.range->high > least;
    });
  };
  if (place_ != 0 || !has_range_above(-std::numeric_limits<double>::infinity())) return;
  // A state lasts only where its decay is at an end of its range, which may be the lower.
  if (contract_.forward == nullptr) add_with(Data::negative);
  // These have weak gates and a few strong ones, so that a wrong decay between tiles shows.
  add_with(Data::sparse);
  if (has_range_above(0)) add_with(Data::integers);
}

// A later tile of a later item has strides and a start of its own. Each option gets a turn there.
void SequenceCases::add_later_items(const std::vector<std::string>& sequences) {
  ByName<Size> sizes;
  for (const Dimension* dimension : open_) {
    if (dimension->outer)
      sizes[dimension->name] = dimension->at_least(dimension->groups.empty() ? 2 : 4);
    if (!contains(sequences, dimension->name)) continue;
    const bool is_split = std::ranges::any_of(contract_.case_operands, [&](const Operand& operand) {
      return operand.content == Operand::Content::offsets &&
             contains(operand.longest->names(), dimension->name);
    });
    sizes[dimension->name] = dimension->at_least(is_split ? 2 * kPastTile + 32 : kPastTile);
  }
  CaseConstraints plain = sized(sizes, kTiledWork);
  plain.most_work = kMostForcedWork;
  for (const Parameter& parameter : contract_.parameters) {
    if (parameter.kind != Parameter::Kind::derived && parameter.kind != Parameter::Kind::segment)
      plain.parameters.emplace(parameter.name, parameter.fallback);
  }
  const auto add_with = [&](const CaseConstraints& constraints) {
    turn_ = 0;
    if (CaseSpec* const spec = add(constraints, Data::normal, sequences.front()))
      lengthen_items(*spec);
  };
  add_with(plain);
  for (const Parameter& parameter : contract_.parameters) {
    if (candidate_.defaulted.contains(parameter.name) || candidate_.fixed.contains(parameter.name))
      continue;
    for (const Size way : ways_of(parameter)) {
      if (to_string(way) == parameter.fallback.text()) continue;
      CaseConstraints other = plain;
      other.parameters.insert_or_assign(parameter.name, to_string(way));
      add_with(other);
    }
  }
}

}  // namespace kassay
