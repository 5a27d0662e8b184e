#include "fuzz/generate/compact_suite.hpp"

#include <ranges>
#include <span>

#include "compare/values/values.hpp"
#include "fuzz/generate/draw.hpp"
#include "fuzz/generate/named_cases.hpp"
#include "fuzz/generate/sequence_cases.hpp"

namespace kassay {
namespace {

// In each band of block sizes, one that fills whole vectors or one that does not.
constexpr auto kCompactWidths = std::to_array<Size>(
    {1, 2, 7, 16, 33, 64, 128, 129, 256, 500, 1024, 1025, 2560, 4096, 4099, kLongestCompactWidth});
constexpr auto kCompactLengths = std::to_array<Size>({1, 2, 16, 33, 64, 130, 257, 1025});
constexpr auto kCompactCounts = std::to_array<Size>({1, 4, 7});

constexpr Size kSweptWork = 45'000;

class CompactSuite : public SequenceCases {
 public:
  using SequenceCases::SequenceCases;

  std::vector<CaseSpec> all() {
    add_values();
    add_options();
    add_layouts();
    seeks_half_blocks_ = true;
    for (const Dimension* dimension : open_) add_sweep(*dimension);
    seeks_half_blocks_ = false;
    add_groups();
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
    while (!draws_inputs_alike(spec)) spec.seed += 2 * kTurns;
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

  void add_layouts() {
    const CaseConstraints base = sized({}, kBaseWork);
    add_plain_layouts(base);
    if (place_ != 0) return;
    add_layout(base, [&](CaseSpec& spec, const std::string& name, Slot& slot, Size) {
      slot.offset = candidate_.least_displacement(slot.type);
      candidate_.pad(spec, name, slot.offset);
    });
    // As a slice of a cache is, or of a fused projection.
    const auto has_outer_axes = [](const Operand& operand) {
      return operand.shapes.front().size() > 2;
    };
    if (std::ranges::any_of(contract_.operands, has_outer_axes)) {
      for (const Axes axis : {axis_bit(0), axis_bit(1)}) add_padded(base, axis);
    }
    for (const auto& entry : candidate_.transposed) {
      for (const Size axis : entry.second) {
        if (candidate_.transposed.size() == 1 && axis == entry.second.back()) continue;
        add_layout(base, [&](CaseSpec&, const std::string& name, Slot& slot, Size) {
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

  // Groups of one often have their own code. Others may be no power of two, or pass a tile of 16.
  void add_groups() {
    for (const Dimension* dimension : open_) {
      if (dimension->groups.empty()) continue;
      for (const Size each : {1, 7, 20}) {
        if (place_ != 0 && each != 1) continue;
        turn_ = 0;
        add(sized({{dimension->groups, 2}, {dimension->name, 2 * each}}, kSweptWork), Data::normal);
      }
    }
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
};

}  // namespace

std::vector<CaseSpec> compact_suite(const Candidate& candidate, DType dtype, std::uint64_t seed) {
  return CompactSuite(candidate, dtype, seed).all();
}

CompactWishes wishes_of_compact_suite(const Candidate& candidate, DType dtype, std::uint64_t seed) {
  CompactSuite suite(candidate, dtype, seed);
  suite.all();
  return suite.wishes();
}

std::vector<CaseSpec> survey_cases(const Candidate& candidate, DType dtype) {
  return CompactSuite(candidate, dtype, 0).survey();
}

}  // namespace kassay
