// A contract: everything that the harness knows about an op. vocabulary.hpp has the words that
// contracts are written in.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "contracts/contract/check.hpp"
#include "contracts/types/data.hpp"
#include "contracts/types/dtype.hpp"
#include "contracts/types/expression.hpp"

namespace kassay {

template <class Real>
class Values;
class Budget;
class UnfusedCalls;
class Random;

// The only sizes that a dimension can have, such as the lengths of an FFT.
struct Listed {
  std::string words;
  std::vector<Size> sizes;  // ascending
  // The op also has every other size up to this, which a binding asks for with `any_size`.
  Size others_up_to = 0;
};

struct Dimension {
  std::string name;
  Size least = 0;
  std::optional<Size> tried_up_to;  // for sizes that are small by nature, such as a stencil's
  Size multiple_of = 1;
  // Each position costs a tile of work, however small the other sizes are. So the suite's size
  // sweep ends early, and an outer one stays near 1 unless it is being tried.
  bool costly = false;
  bool outer = false;   // it only counts planes or heads, so the suite tries fewer sizes
  bool passed = false;  // no operand's shape tells it, so the C struct has a field for it

  std::optional<Listed> only;
  // A dimension that it mostly exceeds in the cases drawn, since the op does little otherwise.
  std::string mostly_above;
  // A dimension that must divide it, as the heads of keys divide those of queries.
  std::string groups;

  // Whether it can have that size, though `only` does not list it.
  [[nodiscard]] bool is_other_size(Size size) const;
  // The least size that it can have from `size` on, or else its largest. Other sizes do not count.
  [[nodiscard]] Size at_least(Size size) const;
  // The largest size that it can have up to `size`, or else its least.
  [[nodiscard]] Size at_most(Size size) const;
};

struct Parameter {
  // `derived` is a name for an expression of the settings before it. It is never passed or chosen.
  enum class Kind { real, flag, choice, segment, integer, derived };

  std::string name;
  Kind kind = Kind::real;
  Expression fallback = "0";               // its default; a choice's is its first word
  Expression domain = "1";                 // names this parameter alone
  std::vector<double> tried;               // real: other values for the suite
  std::vector<Expression> tried_integers;  // integer: the same, from the settings before it
  std::vector<std::string> choices;        // choice: the words, whose values count from 0
  std::string divides;                     // segment: the dimension that it cuts up
  std::vector<std::string> presence_of;  // flag: the operands that are present just when it is set
  bool is_extent = false;                // integer: a shape tells it, so it is never passed
  bool only_bounds_indices = false;      // so it varies even for a kernel that is not told it
  bool is_type = false;  // choice: of dtypes or `storage`; an operand's type tells it
};

struct Interval {
  double low = 0;
  double high = 0;
};

struct Operand {
  // saved: an input that the forward op produced. updated: an output whose old values are inputs.
  enum class Role { input, saved, output, updated };
  enum class Content { reals, logits, scales, lengths, offsets, indices, distinct_indices };

  std::string name;
  Role role = Role::input;
  std::vector<std::vector<Expression>> shapes;  // one, or one for each choice of `shaped_by`
  std::string shaped_by;
  std::optional<DType> type;  // none: the case's storage type
  bool second_type = false;   // any storage type, the same for all such operands of a call
  std::string typed_by;       // the choice that names its type
  bool optional = false;
  std::optional<Expression> when_absent;  // the value that the reference then sees throughout
  Content content = Content::reals;
  std::optional<Expression> longest;    // integers: the largest that is in range
  bool may_be_none = false;             // indices: −1 is in range
  std::string or_setting;               // indices: a parameter whose value is in range as well
  std::optional<Interval> range;        // reals
  bool any_value = false;               // reals: NaN and infinities are in the domain
  bool zero_rows = false;               // reals: a row of zeros is a case of its own
  std::vector<std::string> over;        // inputs that this output may be written over
  std::vector<std::string> needed_for;  // the only outputs that depend on this input; empty for all
  std::optional<Expression> traffic;    // elements that must move, where that is not each once
  std::optional<Expression> read_when;  // updated: elsewhere it is a plain output

  [[nodiscard]] bool is_output() const { return role >= Role::output; }
  [[nodiscard]] bool is_input() const { return role != Role::output; }
  [[nodiscard]] bool holds_integers() const { return content >= Content::lengths; }
  [[nodiscard]] bool holds_indices() const { return content >= Content::indices; }
  // The least entry that a tensor of integers can be given.
  [[nodiscard]] double least_integer() const { return type && is_signed(*type) ? -1 : 0; }
  [[nodiscard]] const std::vector<Expression>& axes(const Scope& scope) const;
  [[nodiscard]] Shape shape(const Scope& scope) const;
};

// Along `dimension`, items do not affect each other. An item is one position, or a segment.
// Where an operand holds offsets for the dimension's items, each also has its run of what those
// cut.
struct Independence {
  std::string dimension;
  std::string segment;
  Expression movable = "1";  // where an item gives the same result at any position in the batch
  Expression exists = "1";   // elsewhere, the items do affect each other
};

// A precondition on values. `impose` edits inputs until it holds, and leaves them alone if it does.
struct Assumption {
  std::string name;
  std::string words;
  std::function<void(Values<double>&)> impose;
};

// One generic function, at both precisions. One that takes only Values<double> serves as its own
// baseline: for integers that f32 cannot hold.
class Reference {
 public:
  template <class Function>
  Reference(Function function) : in_f64_(function) {
    if constexpr (std::is_invocable_v<Function, Values<float>&>) in_f32_ = function;
  }

  [[nodiscard]] bool has_f32() const { return static_cast<bool>(in_f32_); }
  void operator()(Values<double>& values) const { in_f64_(values); }
  void operator()(Values<float>& values) const { in_f32_(values); }

 private:
  std::function<void(Values<double>&)> in_f64_;
  std::function<void(Values<float>&)> in_f32_;
};

// A sum whose term is absent wherever all the inputs `of` hold `neutral`. They have one shape.
// spikes.hpp makes cases that have few other terms, and counts those.
struct Sum {
  std::vector<std::string> along;  // dimensions
  std::vector<std::string> of;
  double neutral = 0;
};

struct Sums {
  std::function<std::vector<Sum>(const Scope& settings)> list;
  // Where neutral inputs alone do not settle it: the most terms in any sum, given how many that
  // count finds.
  std::function<Size(const Values<double>& truth, Size counted)> recount;
};

struct BudgetRule {
  std::string words;
  std::function<void(Budget&)> apply;
};

// Other calls that must give the op's bits: unfused for fused, or resumed for whole.
struct Equivalence {
  std::string words;
  std::vector<std::string> ops;            // that it calls; the op itself may be one
  std::function<void(UnfusedCalls&)> run;  // see unfused.hpp
};

// Another function that goes by the op's name, and that a kernel may compute in its place.
struct Lookalike {
  std::string words;
  std::function<void(Values<double>&)> reference;
};

struct Contract {
  std::string name;
  std::string family;
  // For a backward op: the op that it differentiates, which lends it family, dtypes, dimensions,
  // independence and the domain of its inputs. Each operand dN is the gradient of the forward's N.
  const Contract* forward = nullptr;
  // Optional inputs of the forward that stay absent.
  std::vector<std::string> without;
  std::string meaning;
  std::vector<DType> dtypes{kUsualTypes.begin(), kUsualTypes.end()};
  std::vector<Dimension> dimensions;
  // The C struct holds the operands, the passed dimensions and the parameters, in this order.
  std::vector<Operand> operands;
  std::vector<Parameter> parameters;
  // Those of them that the op gained after a release. They end the struct instead, in this order,
  // so that callers with the shorter one go on working.
  std::vector<std::string> gained;
  std::vector<Expression> needs;     // conditions that tie several settings together
  std::optional<Assumption> domain;  // of the values, where no single operand's range says it
  // Turns the drawn inputs into ones with a structure that chance would not give, such as a chosen
  // spectrum. Saved cases need not have it.
  std::function<void(Values<double>&, Data, Random&)> arrange;
  std::vector<Independence> independent;  // the first is the batch
  Reference reference;
  // Where the reference would take too long. It is not run, and the budget judges by probes.
  std::optional<Expression> probed;
  BudgetRule budget;
  // Writes NaN over the input elements that may not reach any result.
  std::function<void(Values<double>&)> poison_ignored;
  std::vector<Assumption> assumptions;  // those that a binding may `assume`
  std::optional<Lookalike> lookalike;
  std::optional<Equivalence> equivalent;
  // The longest serial chain of additions in a kernel with our interface.
  std::optional<Expression> chain;
  // Such a kernel declares compute = "f32", but where this holds its tensor cores keep fewer bits.
  std::optional<Expression> on_short_tensor_cores;
  Sums sums;  // those that can be long
  Expression flops = "0";
  // For benchmarks: NAME=VALUE settings, the optional operands present, OPERAND=DTYPE for the
  // second type, and offset=ELEMENTS.
  std::vector<std::string> workloads;
  // For an op that tiles several axes: cases that span tiles along all of them at once, which the
  // suite runs in place of its one large case. They are NAME=VALUE settings, and values=KIND for
  // other data than normal. An operand's name alone makes it present. Dimensions that they leave
  // out are as small as can be.
  std::vector<std::string> required_cases;
  bool keeps_large_case = false;  // the required cases are for something else, and run beside it

  bool has_kernel = true;  // in our library
  // Its reference is a user's function whose steps are recorded. The budget then comes from noisy
  // replays, and a backward's reference from differentiating the forward.
  bool is_traced = false;
  // Whether the reference takes these settings, where `needs` cannot say.
  std::function<bool(const Scope& settings)> defined_at;

  // Filled in by declare(): the op's own, and those that only its forward has, which a case needs
  // in order to produce saved inputs and to differentiate.
  std::vector<Operand> case_operands;
  std::vector<Parameter> case_parameters;

  // Null when the op has none of that name.
  [[nodiscard]] const Operand* operand(std::string_view name) const;
  [[nodiscard]] const Parameter* parameter(std::string_view name) const;
  // The flag that says whether the operand is present; null when it has none.
  [[nodiscard]] const Parameter* presence_flag(const std::string& operand) const;
  // None where it is the case's storage type, or its second type.
  [[nodiscard]] std::optional<DType> own_type(const Operand& operand, const Scope& settings) const;
  // The value of the operand's `typed_by` under which it has that type.
  [[nodiscard]] std::optional<Size> choice_of_type(const Operand& operand, DType type) const;
  // The value of the operand's `or_setting`. A default that follows the sizes stands for none.
  [[nodiscard]] std::optional<double> extra_index(const Operand& operand,
                                                  const Scope& settings) const;
  // The operands and settings that the C struct holds, in its order.
  [[nodiscard]] std::vector<std::string> fields() const;
  [[nodiscard]] bool is_probed(const Scope& settings) const {
    return probed && probed->holds(settings);
  }
  // Whether the check means anything for this op.
  [[nodiscard]] bool admits(Check check) const;
  // What every kernel with our interface promises.
  [[nodiscard]] std::vector<Check> claims() const;
  // Names that expressions can use beside dimensions and parameters: choices and dtype codes.
  [[nodiscard]] Scope constants() const;
};

// Adds an op to the catalogue, in place of any of that name. Ours call it from an initialiser at
// namespace scope.
const Contract& declare(Contract contract);

// Sorted by family, then name.
std::vector<const Contract*> catalogue();
// Throws an InputError that suggests the nearest name.
const Contract& find_contract(std::string_view name);

template <class Item>
std::vector<std::string> names_of(const std::vector<Item>& items) {
  std::vector<std::string> names;
  names.reserve(items.size());
  for (const Item& item : items) names.push_back(item.name);
  return names;
}

// Null when there is none.
template <class Item>
const Item* find_named(const std::vector<Item>& items, std::string_view name) {
  const auto found = std::ranges::find(items, name, &Item::name);
  return found == items.end() ? nullptr : &*found;
}

template <class Range, class Item>
bool contains(const Range& range, const Item& item) {
  return std::ranges::find(range, item) != std::ranges::end(range);
}

}  // namespace kassay
