#include "fuzz/generate/compact_suite.hpp"

#include <limits>
#include <ranges>
#include <span>

#include "compare/values/values.hpp"
#include "fuzz/generate/draw.hpp"
#include "fuzz/generate/named_cases.hpp"

namespace kassay {
namespace {

// In each band of block sizes, one that fills whole vectors or one that does not.
constexpr auto kCompactWidths = std::to_array<Size>(
    {1, 2, 7, 16, 33, 64, 128, 129, 256, 500, 1024, 1025, 2560, 4096, 4099, 14336});
constexpr auto kCompactLengths = std::to_array<Size>({1, 2, 16, 33, 64, 130, 257, 1025});
constexpr auto kCompactCounts = std::to_array<Size>({1, 4, 7});

constexpr Size kSequenceTile = 128;

constexpr Size kBaseWork = 6000;
constexpr Size kSweptWork = 45'000;
constexpr Size kTiledWork = 160'000;

class CompactSuite {
 public:
  CompactSuite(const Candidate& candidate, DType dtype, std::uint64_t seed)
      : candidate_(candidate),
        contract_(*candidate.contract),
        dtype_(dtype),
        place_(std::ranges::find(candidate.dtypes, dtype) - candidate.dtypes.begin()),
        random_(Random(seed).branch(name_of(dtype))),
        first_turn_(seed) {
    const std::vector<std::string> last = forward().operands.front().shapes.front().back().names();
    for (const Dimension& dimension : contract_.dimensions) {
      if (candidate.fixed.contains(dimension.name)) continue;
      open_.push_back(&dimension);
      if (contains(last, dimension.name)) width_ = &dimension;
    }
  }

  std::vector<CaseSpec> all() {
    add_values();
    add_options();
    add_layouts();
    for (const Dimension* dimension : open_) add_sweep(*dimension);
    turn_ = 0;
    // Several tiles along every axis at once, whole and ragged.
    add(sized({}, kTiledWork, 128), Data::normal);
    add(sized({}, kTiledWork, open_.size() <= 2 ? 300 : 136), Data::normal);
    if (place_ == 0) add_extremes();
    add_named_cases();
    add_long_sequences();
    if (place_ == 0 && !candidate_.runs_on_host()) {
      add_crowded_grids();
      add_large_counts();
    }
    return std::move(specs_);
  }

  [[nodiscard]] const ByName<Size>& wanted() const { return wanted_; }

  std::vector<CaseSpec> survey() {
    for (const Size size : {0, 64, 16, 128, 256, 4}) {
      turn_ = 0;
      CaseConstraints constraints = sized({}, size == 0 ? kBaseWork : kSweptWork, size);
      for (const Operand& operand : contract_.case_operands)
        constraints.presence[operand.name] = true;
      for (const Parameter& parameter : contract_.case_parameters)
        constraints.parameters.emplace(parameter.name,
                                       parameter.presence_of.empty() ? parameter.fallback : "1");
      add(constraints, Data::normal);
    }
    return std::move(specs_);
  }

 private:
  [[nodiscard]] const Contract& forward() const {
    return contract_.forward != nullptr ? *contract_.forward : contract_;
  }

  [[nodiscard]] static Size longest(const Dimension& dimension) {
    return dimension.tried_up_to.value_or(dimension.costly ? 257 : kCompactWidths.back());
  }

  [[nodiscard]] Size work_of(const ByName<Size>& sizes) const {
    CaseSpec spec{.contract = &contract_, .settings = candidate_.fixed};
    spec.settings.insert(sizes.begin(), sizes.end());
    for (const Parameter& parameter : contract_.case_parameters)
      spec.settings.try_emplace(parameter.name, parameter.fallback.evaluate(spec.settings));
    return spec.work();
  }

  // The dimensions that are not pinned get `each`, or sizes that differ and fill no tile. They
  // shrink to meet the work, but not so far that the op has nothing left to do.
  [[nodiscard]] CaseConstraints sized(const ByName<Size>& pinned, Size most_work,
                                      Size each = 0) const {
    CaseConstraints constraints{.sizes = pinned, .most_work = most_work, .aligned = true};
    std::vector<const Dimension*> movable;
    Size count = 0;
    for (const Dimension* dimension : open_) {
      const Size ragged = dimension == width_ ? (longest(*dimension) > 1024 ? 100 : 40)
                          : open_.size() <= 2 ? 5
                                              : 19 + 2 * count;
      const Size size = dimension->outer ? 2 + count % 2 : each > 0 ? each : ragged;
      ++count;
      if (constraints.sizes
              .emplace(dimension->name, dimension->at_least(std::min(size, longest(*dimension))))
              .second)
        movable.push_back(dimension);
    }
    const auto size = [&](const Dimension* dimension) -> Size& {
      return constraints.sizes.at(dimension->name);
    };
    while (!movable.empty() && work_of(constraints.sizes) > most_work) {
      // Where axes tie, the width goes first: the others are the ones that come in several tiles.
      const auto largest = std::ranges::max_element(movable, {}, [&](const Dimension* one) {
        return size(one) * (one == width_ && each > 0 ? 4 : 1);
      });
      const Size halved = (*largest)->at_least(std::max<Size>((size(*largest) + 1) / 2, 3));
      if (halved < size(*largest)) {
        size(*largest) = halved;
      } else {
        movable.erase(largest);
      }
    }
    return constraints;
  }

  // Null if the candidate takes no such case. `pinned` must keep its size. `limit` is how far the
  // candidate's own sizes may take the work.
  CaseSpec* add(CaseConstraints constraints, std::optional<Data> data,
                const std::string& pinned = {}, Size limit = kMostCompactWork) {
    if (!pinned.empty()) wanted_[pinned] = std::max(wanted_[pinned], constraints.sizes.at(pinned));
    constraints.data = data;
    // Such an option would blunt a case that is there for another reason.
    if (contract_.is_traced) {
      for (const std::string& name : contract_.gained)
        constraints.parameters.emplace(name, contract_.parameter(name)->fallback);
    }
    const Random random = random_.branch(draws_++);
    std::optional<CaseSpec> spec = draw_spec(candidate_, dtype_, constraints, random);
    if (!spec) {
      // The sizes may have to agree in a way that only `needs`, or the reference, knows.
      std::erase_if(constraints.sizes, [&](const auto& size) { return size.first != pinned; });
      constraints.least_size = 2;
      spec = draw_spec(candidate_, dtype_, constraints, random);
    }
    if (!spec || (spec->work() > std::max(limit, constraints.most_work) && !specs_.empty() &&
                  spec->work() > 4 * specs_.front().work()))
      return nullptr;
    spec->seed = spec->seed / kTurns * kTurns + (first_turn_ + turn_++) % kTurns;
    return &specs_.emplace_back(std::move(*spec));
  }

  // So few cases would seldom have zeros, say, in two inputs at once.
  void add_with_inputs_alike(Data data) {
    const auto is_real = [](const Operand& operand) {
      return operand.is_input() && !operand.holds_integers();
    };
    if (!contract_.is_traced || specs_.empty() || specs_.back().data != data ||
        std::ranges::count_if(forward().operands, is_real) < 2)
      return;
    CaseSpec spec = specs_.back();
    if (draws_inputs_alike(spec)) return;
    while (!draws_inputs_alike(spec)) spec.seed += kTurns;
    specs_.push_back(std::move(spec));
  }

  void add_values() {
    const CaseConstraints base = sized({}, kBaseWork);
    for (std::uint64_t index = 0; const Data data : data_kinds(candidate_)) {
      turn_ = place_ == 0 ? index : index / 4;
      ++index;
      add(base, data);
      if (place_ == 0 && data != Data::normal && data != Data::integers)
        add_with_inputs_alike(data);
      // Each draw of these has one scale, of several.
      if (data != Data::small && data != Data::large && data != Data::masked) continue;
      --turn_;
      add(base, data);
    }
  }

  void add_options() {
    const CaseConstraints base = sized({}, kBaseWork);
    const auto try_value = [&](const Parameter& parameter, const Expression& value) {
      CaseConstraints constraints = base;
      constraints.parameters.emplace(parameter.name, value);
      turn_ = 0;
      add(constraints, Data::normal);
    };
    for (const Parameter& parameter : contract_.parameters) {
      if (candidate_.defaulted.contains(parameter.name) ||
          candidate_.fixed.contains(parameter.name))
        continue;
      for (const double value : parameter.tried) try_value(parameter, to_string(value));
      for (const Expression& value : parameter.tried_integers) try_value(parameter, value);
      const Size choices =
          parameter.kind == Parameter::Kind::flag ? 2 : std::ssize(parameter.choices);
      for (Size choice = 0; choice < choices; ++choice) try_value(parameter, to_string(choice));
    }
    if (std::ranges::none_of(contract_.operands, &Operand::optional)) return;
    for (const bool on : {false, true}) add(with_every_option(contract_, base, on), Data::normal);
  }

  // The edit is given each operand that is not written over another, and its number among those.
  template <class Edit>
  void add_layout(Edit edit) {
    turn_ = 0;
    CaseSpec* const spec = add(sized({}, kBaseWork), Data::normal);
    if (spec == nullptr) return;
    const CaseSpec packed = *spec;
    for (Size index = 0; const Operand* operand : spec->present()) {
      Slot& slot = spec->slots.at(operand->name);
      if (slot.over.empty()) {
        edit(operand->name, slot, packed.shape(operand->name).size() > 1, index++);
      } else {
        slot.offset = spec->slots.at(slot.over).offset;
        slot.padding = spec->slots.at(slot.over).padding;
      }
    }
    if (*spec == packed || spec->flaw() || candidate_.unsupported_reason(*spec)) specs_.pop_back();
  }

  void add_layouts() {
    const auto pad = [&](const std::string& name, Slot& slot, bool has_rows, Size index) {
      if (has_rows && candidate_.strided.contains(name))
        slot.padding = std::max<Size>(candidate_.least_displacement(slot.type), 16) * (index + 1);
    };
    add_layout(pad);
    add_layout([&](const std::string& name, Slot& slot, bool, Size) {
      if (candidate_.transposed.contains(name))
        slot.transposed = candidate_.transposed.at(name).back();
    });
    if (place_ != 0) return;
    add_layout([&](const std::string& name, Slot& slot, bool has_rows, Size) {
      slot.offset = candidate_.least_displacement(slot.type);
      if (has_rows && candidate_.strided.contains(name)) slot.padding = slot.offset;
    });
    for (const auto& entry : candidate_.transposed) {
      for (const Size axis : entry.second) {
        if (candidate_.transposed.size() == 1 && axis == entry.second.back()) continue;
        add_layout([&](const std::string& name, Slot& slot, bool, Size) {
          if (name == entry.first) slot.transposed = axis;
        });
      }
    }
  }

  // The first dtype gets every size, and the others take turns. All get the longest.
  void add_sweep(const Dimension& dimension) {
    const std::span<const Size> all = dimension.outer ? std::span<const Size>(kCompactCounts)
                                      : &dimension == width_
                                          ? std::span<const Size>(kCompactWidths)
                                          : std::span<const Size>(kCompactLengths);
    std::set<Size> sizes{dimension.at_least(0)};
    for (const Size size : all) {
      sizes.insert(dimension.at_least(std::min(size, longest(dimension))));
      if (candidate_.any_size && dimension.is_other_size(size)) sizes.insert(size);
    }
    if (contains(candidate_.where.names(), dimension.name)) {
      for (const Size size : candidate_.where.integer_literals()) {
        if (size > 0 && size <= kMostCompactWork / 3) sizes.insert(size);
      }
    }
    for (Size index = 0; const Size size : sizes) {
      const bool is_last = size == *sizes.rbegin() && !dimension.outer;
      const bool has_turn = (index++ + place_) % 2 == 0;
      if (place_ != 0 && !has_turn && !is_last) continue;
      const CaseConstraints constraints = sized({{dimension.name, size}}, kSweptWork);
      add(constraints, Data::normal, dimension.name);
      if (!is_last) continue;
      // A long sum of like terms shows a narrow accumulator, and values far apart a lost rescaling.
      for (const Data data : {Data::positive, place_ == 0 ? Data::outliers : Data::constant}) {
        --turn_;
        add(constraints, data, dimension.name);
      }
    }
    if (dimension.outer) return;
    // Whether it adds a case makes no difference to the others.
    const std::pair before(draws_, turn_);
    add_longest_that_fits(dimension, sizes);
    std::tie(draws_, turn_) = before;
  }

  // Where the candidate's own sizes made the end of a sweep too costly, one case stands for it.
  void add_longest_that_fits(const Dimension& dimension, const std::set<Size>& sizes) {
    for (const Size size : std::views::reverse(sizes)) {
      const auto reaches = [&](const CaseSpec& spec) {
        return spec.integer(dimension.name) >= size;
      };
      if (std::ranges::any_of(specs_, reaches)) return;
      const CaseSpec* const spec =
          add(sized({{dimension.name, size}}, kSweptWork),
              place_ == 0 ? Data::normal : Data::positive, dimension.name, kMostForcedWork);
      if (spec == nullptr) continue;
      // `where` may have moved it back among those that have run.
      if (spec->work() <= kMostCompactWork) specs_.pop_back();
      return;
    }
  }

  void add_named_cases() {
    const bool has_own_sizes = !candidate_.fixed.empty() || !candidate_.where.names().empty();
    for (const std::string& settings : contract_.required_cases) {
      const CaseConstraints constraints = required_case(contract_, settings);
      add(constraints, constraints.data, {},
          has_own_sizes && place_ == 0 ? kMostForcedWork : kMostCompactWork);
    }
    for (const std::string& workload : contract_.workloads) {
      if (const auto constraints = small_workload(contract_, workload, random_))
        add(*constraints, Data::normal);
    }
  }

  // The largest value of each integer parameter, of those that could be a window.
  [[nodiscard]] ByName<Size> possible_windows() const {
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
  void add_window_edges(const std::string& queries, const std::string& keys) {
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
  void add_long_sequences() {
    constexpr Size kPastTile = kSequenceTile + 9;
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

  void add_long_case(const ByName<Size>& sizes, const std::string& sequence,
                     const ByName<Expression>& windows) {
    CaseConstraints constraints = sized(sizes, kTiledWork);
    constraints.most_work = kMostForcedWork;
    constraints.parameters = windows;
    const auto add_with = [&](Data data) {
      turn_ = 0;
      add(constraints, data, sequence);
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

  void add_extremes() {
    constexpr Size kVocabulary = 50257;
    constexpr Size kSplitVocabulary = 128256;
    constexpr Size kPastGrid = 65537;
    ByName<Size> ones;
    for (const Dimension* dimension : open_) ones[dimension->name] = 1;
    add(sized(ones, kBaseWork), Data::normal);
    if (open_.empty() || open_.size() > 2) return;
    // A kernel goes through a vocabulary in blocks, and a mask may cover whole ones. Five rows get
    // every kind of mask.
    const bool has_labels = std::ranges::any_of(contract_.operands, &Operand::holds_indices);
    if (width_ != nullptr && contains(data_kinds(candidate_), Data::masked))
      add(sized({{width_->name, has_labels ? kVocabulary : std::min<Size>(4099, longest(*width_))}},
                kMostCompactWork),
          Data::masked, width_->name, kMostForcedWork);
    // Past 65536 logits, a loss often has another kernel, which splits the row.
    const auto is_label = [&](const Operand& operand) {
      return operand.holds_indices() && contains(operand.longest->names(), width_->name);
    };
    if (width_ != nullptr && longest(*width_) > 1025 &&
        std::ranges::any_of(contract_.case_operands, is_label))
      add(sized({{width_->name, kSplitVocabulary}}, 0), Data::normal, width_->name,
          kMostForcedWork);
    const Dimension& tall = *open_.front();
    if (contract_.forward == nullptr && contract_.dimensions.size() <= 2 && longest(tall) > 1025 &&
        (&tall != width_ || contract_.dimensions.size() == 1))
      add(sized({{tall.name, kPastGrid}}, 0), Data::normal, tall.name, kMostForcedWork);
  }

  // The last two of its dimensions that can be long, if it has two.
  [[nodiscard]] std::vector<const Dimension*> plane_of(const Operand& operand) const {
    std::vector<const Dimension*> plane;
    for (const Expression& axis : operand.shapes.front()) {
      for (const Dimension* dimension : open_) {
        if (contains(axis.names(), dimension->name) && !contains(plane, dimension) &&
            !dimension->outer && !dimension->costly && longest(*dimension) > 1024)
          plane.push_back(dimension);
      }
    }
    if (plane.size() < 2) return {};
    return {plane.end() - 2, plane.end()};
  }

  // The operand's other axes, and the outer ones, are as short as can be. False if it is too
  // costly.
  bool add_plane(const Operand& operand, Size rows, Size cols) {
    ByName<Size> pinned;
    for (const Dimension* dimension : open_) {
      const auto has_it = [&](const Expression& axis) {
        return contains(axis.names(), dimension->name);
      };
      if (dimension->outer || std::ranges::any_of(operand.shapes.front(), has_it))
        pinned[dimension->name] = dimension->at_least(1);
    }
    const std::vector<const Dimension*> plane = plane_of(operand);
    pinned[plane[0]->name] = plane[0]->at_least(rows);
    pinned[plane[1]->name] = plane[1]->at_least(cols);
    CaseConstraints constraints = sized(pinned, rows * cols * 5 / 4);
    if (work_of(constraints.sizes) > kMostForcedWork) return false;
    turn_ = 0;
    return add(constraints, Data::normal, {}, kMostForcedWork) != nullptr;
  }

  // A grid that stops at the number of multiprocessors goes round again only with more rows or
  // tiles than that, and wide rows often have a grid of their own.
  void add_crowded_grids() {
    // 120 tiles of 128 by 256, 112 of 128 by 128, or 132 of 64 by 64. The last group of eight rows
    // of tiles is short.
    constexpr std::array<std::pair<Size, Size>, 3> kManyTiles{
        {{1160, 2824}, {776, 1928}, {712, 648}}};
    const std::vector<Operand>& operands = forward().operands;
    if (!plane_of(operands.front()).empty()) add_plane(operands.front(), 139, 4096);
    const Operand& result = *std::ranges::find_if(operands, &Operand::is_output);
    const auto is_streamed = [&](const Operand& operand) {
      return operand.is_input() && std::ranges::is_permutation(plane_of(operand), plane_of(result));
    };
    if (plane_of(result).empty() || std::ranges::any_of(operands, is_streamed)) return;
    for (const auto& [rows, cols] : kManyTiles) {
      if (add_plane(result, rows, cols)) return;
    }
  }

  // A table of groups, an index and a count of splits may each have room for too few.
  void add_large_counts() {
    constexpr Size kPastExperts = 130;
    constexpr Size kPastShortIndex = 131101;
    constexpr Size kContext = 16521;
    const auto is_indexed = [&](const Dimension& dimension) {
      return std::ranges::any_of(contract_.case_operands, [&](const Operand& operand) {
        return operand.holds_indices() && contains(operand.longest->names(), dimension.name);
      });
    };
    const auto add_with = [&](ByName<Size> pinned, const Dimension& dimension, Size size) {
      pinned[dimension.name] = dimension.at_least(size);
      const CaseConstraints constraints = sized(pinned, kMostCompactWork);
      turn_ = 0;
      if (work_of(constraints.sizes) <= kMostForcedWork)
        add(constraints, Data::normal, {}, kMostForcedWork);
    };
    ByName<Size> one_token;
    const Dimension* context = nullptr;
    for (const Dimension* dimension : open_) {
      if (dimension->outer || dimension->costly)
        one_token[dimension->name] = dimension->at_least(1);
      if (dimension->costly) context = dimension;
      if (dimension->outer) {
        add_with({}, *dimension, kPastExperts);
      } else if (dimension != width_ && longest(*dimension) > 1024 && is_indexed(*dimension)) {
        add_with({}, *dimension, kPastShortIndex);
      }
    }
    if (context != nullptr && longest(*context) > 1024 && contract_.forward == nullptr)
      add_with(one_token, *context, kContext);
  }

  const Candidate& candidate_;
  const Contract& contract_;
  DType dtype_;
  Size place_;  // of the dtype, among the candidate's
  Random random_;
  std::uint64_t first_turn_;
  std::vector<const Dimension*> open_;
  const Dimension* width_ = nullptr;  // the first input's last axis
  std::uint64_t draws_ = 0;
  std::uint64_t turn_ = 0;
  std::vector<CaseSpec> specs_;
  ByName<Size> wanted_;
};

}  // namespace

std::vector<CaseSpec> compact_suite(const Candidate& candidate, DType dtype, std::uint64_t seed) {
  return CompactSuite(candidate, dtype, seed).all();
}

ByName<Size> longest_wanted_by_compact_suite(const Candidate& candidate, DType dtype,
                                             std::uint64_t seed) {
  CompactSuite suite(candidate, dtype, seed);
  suite.all();
  return suite.wanted();
}

std::vector<CaseSpec> survey_cases(const Candidate& candidate, DType dtype) {
  return CompactSuite(candidate, dtype, 0).survey();
}

}  // namespace kassay
