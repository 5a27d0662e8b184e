// What the Python module calls in libkassay_oracle. It is internal, and needs only the standard
// library, so that the module compiles anywhere in seconds. Bad input throws std::invalid_argument.
#pragma once

#include <span>
#include <variant>

#include "compare/candidate/key_value.hpp"
#include "kassay/oracle.hpp"
#include "kassay/reference.hpp"
#include "tools/runner/inferred.hpp"
#include "tools/runner/plan.hpp"

namespace kassay::bridge {

template <class Value>
using Named = std::map<std::string, Value>;
using Sizes = std::vector<std::int64_t>;
using Settings = Named<std::string>;
// A dimension or parameter as Python has it. A choice is its word.
using Setting = std::variant<bool, std::int64_t, double, std::string>;

struct OperandInfo {
  std::string name;
  bool is_input = false;
  bool is_output = false;
  bool optional = false;
  bool holds_integers = false;
  std::size_t axes = 0;  // the fewest that it can have
};

struct OpInfo {
  std::string meaning;
  std::vector<OperandInfo> operands;
  std::vector<std::string> settings;
  std::vector<std::string> dtypes;
};

// A row of the table of dtypes.
struct TypeInfo {
  std::string in_arrays;  // its name in NumPy and PyTorch
  std::string in_safetensors;
  std::size_t bytes = 0;
};

Named<TypeInfo> types();
std::vector<std::string> op_names();
OpInfo op_info(const std::string& op);
void declare(const oracle::Op& op, const Inferred& inferred);

// Both take expressions with commas between them, such as a shape.
std::vector<std::string> names_in(const std::string& expressions);
Sizes evaluate(const std::string& expressions, const Named<std::int64_t>& settings);

// Strides count elements.
struct View {
  std::uintptr_t address = 0;
  std::string dtype;
  Sizes shape;
  Sizes strides;
  std::int64_t transposed = 0;  // unless 0, the caller swaps this axis and the one before in memory
};

// The types and packed shapes of all operands that are given, or are among the outputs.
Named<View> plan(const std::string& op, const Named<View>& given, const Settings& settings,
                 const std::vector<std::string>& outputs);
// On the GPU. With no workspace it only returns the bytes that the call needs.
std::size_t launch(const std::string& op, const Named<View>& operands, const Settings& settings,
                   std::optional<View> workspace, std::uintptr_t stream);

// One call of a candidate. On the host, each operand has at least 256 bytes to spare around it.
struct FunctionCall {
  Named<View> operands;
  Named<Setting> settings;
  std::string dtype;
  std::uint64_t turn = 0;  // for what takes turns across cases
  std::uintptr_t stream = 0;
};

// Why a call failed, if it has a message.
struct Complaint {
  // `unsupported`: the emulator could not run it.
  enum class Kind { status, stream, unwritten, unsupported };

  Kind kind = Kind::status;
  std::string message;
  std::string source;
};

// `store` rounds packed values into an output on the host.
using Store = std::function<void(const std::string& output, std::span<const double> values)>;
using Function = std::function<Complaint(const FunctionCall&, const Store&)>;

// What a binding's keys cannot say.
struct FunctionTraits {
  bool is_on_device = false;
  bool is_emulated = false;
  Named<Sizes> transposed;         // for each input, what View::transposed may be
  std::vector<std::string> scope;  // what of it is not judged, in words
  Named<Sizes>
      padded;  // for each operand, the axes whose strides may grow; -1 for that of the rows
};

// From the keys of one [[kernel]] table, for a plan's `functions`.
struct BoundFunction {
  std::shared_ptr<const Candidate> candidate;
};
BoundFunction bind(const KeyValue::Table& keys, const FunctionTraits& traits,
                   const Function& function);

// A case outside any run. Its operands have no addresses.
struct Sample {
  FunctionCall call;
  Named<std::vector<double>> values;  // of the inputs, packed
};
// One of a few plain cases, on which to try the function; none past the last.
std::optional<Sample> survey_sample(const BoundFunction& function, const std::string& dtype,
                                    std::size_t index);
// None if the function does not take it.
std::optional<Sample> workload_sample(const BoundFunction& function, const std::string& dtype,
                                      const std::string& workload);

// In a worker: the time between a pause and its end does not count toward a call's timeout.
void pause_clock(bool begins);
// The environment of a process that has the emulator in place of CUDA.
Named<std::string> emulator_variables(const std::string& gpu, const std::string& scratch);

// A report, as the command would give it.
struct Judgement {
  bool passed = false;
  bool interrupted = false;
  std::string notes;
  std::string tables;
  std::string findings;
  std::string summary;  // the totals and the gaps
  std::string json;
};

Judgement judge(Plan plan);
// Of a run that could not begin.
Judgement not_judged(const std::string& what, const std::string& why, const std::string& remedy);
// Of the reports in these files together.
Judgement merged(const std::vector<std::string>& files);

}  // namespace kassay::bridge
