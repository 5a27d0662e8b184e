// One call of an op. A spec says everything about it but the numbers; a case has those too.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "contracts/contract/contract.hpp"

namespace kassay {

// A set of an operand's axes.
using Axes = std::uint32_t;
inline constexpr Axes kAllAxes = ~Axes{0};
constexpr Axes axis_bit(std::size_t axis) { return Axes{1} << axis; }

// How an operand lies in memory. Counts are of elements.
struct Slot {
  DType type = DType::f32;
  Size offset = 0;   // from an address aligned to 256 bytes
  Size padding = 0;  // after each row, if that axis is padded
  std::string over;  // the input whose memory this output shares
  // Unless 0: this axis and the one before it change places in memory. Only a function is given
  // such an input, and its caller makes the copy, so `strides` knows nothing of it.
  Size transposed = 0;
  Axes padded_axes = 0;  // those whose strides grow; none stands for that of the rows

  bool operator==(const Slot&) const = default;

  // Of an operand with that many axes.
  [[nodiscard]] Axes growing_axes(std::size_t count) const {
    if (padding == 0 || count < 2) return 0;
    return padded_axes == 0 ? axis_bit(count - 2) : padded_axes & (axis_bit(count - 1) - 1);
  }
  // The unused items of the next axis that follow each item of this one, as in a slice. An outer
  // axis has only a few, whose number varies with the padding.
  [[nodiscard]] Size gap_of(std::size_t axis, std::size_t count) const {
    if ((growing_axes(count) & axis_bit(axis)) == 0) return 0;
    return axis + 2 == count ? padding : 1 + padding % 5;
  }
  void lie_over(const std::string& name, const Slot& input) {
    *this = {type, input.offset, input.padding, name, 0, input.padded_axes};
  }
  void pack() { *this = {.type = type, .over = over}; }
};

struct CaseSpec {
  const Contract* contract = nullptr;
  DType dtype = DType::f32;
  Scope settings;      // dimensions and parameters
  ByName<Slot> slots;  // the operands that are present
  Data data = Data::normal;
  std::uint64_t seed = 0;  // of the values and of the emulator's schedules

  bool operator==(const CaseSpec&) const = default;

  [[nodiscard]] Size integer(const std::string& name) const {
    return std::get<Size>(settings.at(name));
  }
  [[nodiscard]] bool has(const std::string& operand) const { return slots.contains(operand); }
  [[nodiscard]] bool accumulates() const;
  // The storage type of its operands of the second type.
  [[nodiscard]] DType second_type() const;
  // The operands of the op itself that are present, in the contract's order.
  [[nodiscard]] std::vector<const Operand*> present() const;
  [[nodiscard]] Shape shape(const std::string& operand) const;
  [[nodiscard]] Shape strides(const std::string& operand) const;
  // Whether the case holds values for the operand. It does for an output that is updated or
  // accumulates.
  [[nodiscard]] bool has_values(const Operand& operand) const;
  // Everything that an expression can name.
  [[nodiscard]] Scope scope() const;
  // Elements of the largest operand, or a share of the operations if that is more.
  [[nodiscard]] Size work() const;

  // Why the contract does not allow it, if it does not.
  [[nodiscard]] std::optional<std::string> flaw() const;
  // "rows=2 cols=3 eps=1e-05, with gamma, x at offset 1, normal values"
  [[nodiscard]] std::string describe() const;
};

struct Case : CaseSpec {
  ByName<Tensor> tensors;  // already rounded to their slots' types
};

// from_json throws an InputError or a nlohmann::json::exception on anything that is no spec.
void to_json(nlohmann::json& json, const CaseSpec& spec);
void from_json(const nlohmann::json& json, CaseSpec& spec);

}  // namespace kassay
