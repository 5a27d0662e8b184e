// A candidate: one implementation of an op, with what it supports and what it claims. This is only
// the description; launcher.hpp loads the code.
#pragma once

#include <filesystem>
#include <set>
#include <variant>

#include "compare/case/case.hpp"
#include "contracts/contract/budget.hpp"
#include "contracts/types/error.hpp"

namespace kassay {

// One entry of a binding's `args`.
struct Argument {
  enum class Kind { operand, scalar, array, stream, null, workspace };

  Kind kind = Kind::null;
  std::string operand;
  DType type = DType::u64;
  std::vector<Expression> values;
};

// The reference in f32, on the host.
struct CpuCode {};

// A library with our C interface.
struct NativeCode {
  std::filesystem::path library;
};

struct Invocation;
// Code of this process. It returns why it failed, or nothing.
using HostFunction = std::function<std::string(const Invocation&, void* stream)>;

// A launcher in a library, a kernel in a PTX file or a function of this process, as a binding
// describes it.
struct BoundCode {
  static constexpr std::uintmax_t kLargestPtx = std::uintmax_t{64} << 20U;

  std::filesystem::path file;
  bool is_ptx = false;
  std::string symbol;
  std::vector<Argument> arguments;
  Expression workspace = "0";
  bool returns_status = true;
  std::vector<Expression> grid;
  std::vector<Expression> block;
  Expression shared = "0";
  HostFunction function;
  bool is_on_device = false;  // the function takes a device's memory, and launches kernels
};

// `unstated` is f32, with the liberties that kernels for half types take: see Precision.
enum class Compute { f32, tf32, bf16, f16, unstated };

struct KnownFailure {
  std::string origin;
  Check check = Check::value;
  std::string reason;
  Expression where = "1";
  std::vector<Data> data;  // empty for all kinds
  std::filesystem::path saved_case;

  [[nodiscard]] bool covers(const CaseSpec& spec) const;
};

struct Candidate {
  // Among the strides that it is told, that of the rows, however many axes there are.
  static constexpr Axes kRows = axis_bit(31);

  std::string name;
  std::string origin;        // "file:line" of its binding, for messages
  std::string binding_text;  // of its [[kernel]] table
  const Contract* contract = nullptr;
  std::variant<CpuCode, NativeCode, BoundCode> code;

  std::vector<DType> dtypes;
  ByName<DType> stored_as;
  Scope fixed;
  std::set<std::string> defaulted;             // parameters that it is not told
  ByName<bool> presence;                       // optional operands that it always or never takes
  std::set<std::string> strided;               // operands of which it is told a stride
  ByName<Axes> told_strides;                   // of those; only kRows if one is not listed
  ByName<std::vector<Size>> transposed;        // what each input's Slot::transposed may be
  std::optional<ByName<std::string>> inplace;  // none: in place or not, as the case has it
  std::vector<std::string> clobbers;
  std::vector<std::string> zeroed;
  Expression where = "1";
  std::vector<std::string> assume;
  std::optional<Expression> chain;
  Size align = 1;
  bool any_size = false;  // it takes the sizes that a dimension has beside those listed
  bool fast_math = false;
  Compute compute = Compute::unstated;
  std::vector<Check> claims;
  std::vector<Candidate> partners;  // the kernels of other ops that `equivalent` holds it against
  std::vector<KnownFailure> expect;
  std::vector<std::string> out_of_scope;  // what of it this device cannot run, in words
  bool is_emulated_function = false;

  [[nodiscard]] bool is_bound() const { return std::holds_alternative<BoundCode>(code); }
  [[nodiscard]] bool computes_in_f32() const {
    return compute == Compute::f32 || compute == Compute::unstated;
  }
  [[nodiscard]] bool is_function() const {
    return is_bound() && std::get<BoundCode>(code).function;
  }
  [[nodiscard]] bool is_device_function() const {
    return is_function() && std::get<BoundCode>(code).is_on_device;
  }
  [[nodiscard]] bool runs_on_host() const {
    return std::holds_alternative<CpuCode>(code) || (is_function() && !is_device_function());
  }
  // Each case may compile a kernel and emulate it, or run a plain function many times. So it gets
  // fewer, and less shrinking.
  [[nodiscard]] bool has_costly_cases() const {
    return is_emulated_function || static_cast<bool>(contract->defined_at);
  }
  // The library or PTX file; empty for code on the host.
  [[nodiscard]] std::filesystem::path code_file() const;
  // Whether the operand's memory is handed to the code at all.
  [[nodiscard]] bool receives(const Operand& operand) const;
  [[nodiscard]] bool takes_stream() const;
  // The kernels that may take a step of its `equivalent` chain. For its own op, that is itself.
  [[nodiscard]] std::vector<const Candidate*> partners_for(const std::string& op) const;
  // `second` is the choice for operands of the second type, which a binding does not grant.
  [[nodiscard]] DType type_of(const Operand& operand, const CaseSpec& spec, DType second) const;
  // The fewest elements that an operand can be moved by and stay aligned enough.
  [[nodiscard]] Size least_displacement(DType type) const {
    return std::max<Size>(align / static_cast<Size>(info(type).bytes), 1);
  }
  // After a change to `told_strides`. An output that is written in place shares its input's.
  void settle_strides();
  // Pads those of the wanted axes whose strides it is told, and packs the others.
  void pad(CaseSpec& spec, const std::string& operand, Size elements, Axes wanted = kAllAxes) const;
  [[nodiscard]] Precision precision(const CaseSpec& spec) const;
  // Sets the parameters that are derived, or that it is not told, whose defaults may follow the
  // sizes.
  void restore_defaults(CaseSpec& spec) const;
  // Whether an entry of `expect` says that the check fails on the case.
  [[nodiscard]] bool expects(Check check, const CaseSpec& spec) const;
  // Why it cannot be given the case, if it cannot.
  [[nodiscard]] std::optional<std::string> unsupported_reason(const CaseSpec& spec) const;
};

// Names the binding in a complaint about it.
template <class Body>
auto on_behalf_of(const Candidate& candidate, Body body) {
  try {
    return body();
  } catch (const InputError& error) {
    if (candidate.origin.empty()) throw;
    throw InputError(candidate.origin + ": " + error.what());
  }
}

// The kinds of data that mean something to the op and are in the candidate's domain. Spikes are
// not among them, since they follow a case with a long sum and are never drawn.
std::vector<Data> data_kinds(const Candidate& candidate);

Candidate native_candidate(const Contract& contract, const std::filesystem::path& library);
Candidate cpu_candidate(const Contract& contract);

}  // namespace kassay
