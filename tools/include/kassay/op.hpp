// Ops of one's own: shapes and an f64 forward. docs/own-ops.md is the manual.
//
// Later versions keep source that is written against this header compiling, and add fields only at
// the ends of structs. A plugin must be compiled again for each version.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "kassay/version.hpp"

namespace kassay::oracle {

// A view of packed, row-major values. Indices and lengths are whole numbers.
struct Tensor {
  double* data = nullptr;
  std::vector<std::int64_t> shape;

  [[nodiscard]] std::int64_t size() const {
    std::int64_t count = 1;
    for (const std::int64_t length : shape) count *= length;
    return count;
  }
  double& operator[](std::int64_t flat) const { return data[flat]; }
  // One index for each axis.
  template <class... Indices>
  double& operator()(Indices... indices) const {
    if (sizeof...(indices) != shape.size())
      throw std::out_of_range("a tensor needs one index for each axis");
    std::int64_t flat = 0;
    auto length = shape.begin();
    ((flat = flat * *length++ + static_cast<std::int64_t>(indices)), ...);
    return data[flat];
  }
};

// One case's operands, dimensions and parameters, by name. Outputs start as zeros.
class Call {
 public:
  Call(std::map<std::string, Tensor> tensors, std::map<std::string, double> settings,
       std::string dtype = "f32")
      : tensors_(std::move(tensors)), settings_(std::move(settings)), dtype_(std::move(dtype)) {}

  // False for an optional operand that is absent.
  [[nodiscard]] bool has(const std::string& operand) const { return tensors_.contains(operand); }
  // The case's storage type.
  [[nodiscard]] const std::string& dtype() const { return dtype_; }

  const Tensor& operator[](const std::string& operand) const { return find(tensors_, operand); }
  [[nodiscard]] std::int64_t size(const std::string& dimension) const {
    return static_cast<std::int64_t>(find(settings_, dimension));
  }
  [[nodiscard]] double parameter(const std::string& name) const { return find(settings_, name); }

  [[nodiscard]] const std::map<std::string, Tensor>& tensors() const { return tensors_; }
  [[nodiscard]] const std::map<std::string, double>& settings() const { return settings_; }

 private:
  template <class Value>
  static const Value& find(const std::map<std::string, Value>& values, const std::string& name) {
    const auto found = values.find(name);
    if (found == values.end())
      throw std::out_of_range("the op has nothing named '" + name + "' here");
    return found->second;
  }

  std::map<std::string, Tensor> tensors_;
  std::map<std::string, double> settings_;
  std::string dtype_;
};

struct Operand {
  std::string name;
  std::string shape;  // as in "rows, 2 * cols"; each name in it is a dimension of the op
  std::optional<std::pair<double, double>> within = {};  // an input's domain; ±10^4 without
  std::string dtype = {};          // any of kassay's types; the case's without
  std::string indices_below = {};  // makes it u32 indices, as in "cols"
  std::string lengths_up_to = {};  // makes it u32 lengths
  std::string offsets_into = {};   // makes it u32 offsets, which rise from 0 to that dimension
  bool optional = false;           // cases have it and lack it
  std::string over = {};           // an output that is written in place of this input
  bool logits = false;             // an input that may hold −∞, though not in a whole row
  bool several_right = false;      // an output that only the op's `valid` judges
  std::string or_parameter = {};   // indices also take its value, as in "ignore_index"
  bool distinct = false;           // indices have no duplicates
};

struct Parameter {
  std::string name;
  double value = 0;                // its default
  std::vector<double> tried = {};  // other values for the suite
  bool is_integer = false;         // then shapes and `needs` may name it
};

using Function = std::function<void(const Call&)>;
// Sets the largest error of each output element in `bounds`, where `u` is the unit roundoff of the
// kernel's arithmetic. The rounding to the output's type comes on top.
using BudgetFunction = std::function<void(const Call& truth, const Call& bounds, double u)>;
// Why a kernel's outputs are no right answer, or nothing.
using ValidityTest = std::function<std::string(const Call& truth, const Call& got)>;

struct Op {
  std::string name;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::vector<Parameter> parameters = {};
  std::string independent = {};         // a dimension whose items do not affect each other
  std::vector<std::string> needs = {};  // conditions on the sizes, as in "cols % 2 == 0"
  Function forward;
  // If set, there is also an op NAME_backward, from the inputs and a dY for each output Y to a dX
  // for each real input X.
  Function backward = {};
  BudgetFunction budget = {};               // of the forward; estimated without
  std::vector<std::string> workloads = {};  // for benchmarks, as in "rows=4096 cols=768"
  // For results with several right answers. It judges the outputs marked `several_right`; with no
  // mark, those that hold integers, or else all.
  ValidityTest valid = {};
  std::vector<std::string> dtypes = {};  // the storage types; f32, f16 and bf16 without
};

}  // namespace kassay::oracle

// Makes a shared library a plugin with these ops, as in KASSAY_PLUGIN(swiglu, geglu).
#define KASSAY_PLUGIN(...)                                                        \
  extern "C" [[gnu::visibility("default")]] const char* kassay_plugin_version() { \
    return KASSAY_PLUGIN_VERSION;                                                 \
  }                                                                               \
  extern "C" [[gnu::visibility("default")]] void kassay_plugin_ops(               \
      std::vector<kassay::oracle::Op>* ops) {                                     \
    *ops = {__VA_ARGS__};                                                         \
  }
