// Calls a library with our C interface, building each op's struct from its contract.
#include <dlpack/dlpack.h>
#include <fmt/format.h>

#include <bit>
#include <list>

#include "compare/candidate/launcher.hpp"
#include "compare/device/cuda_device.hpp"
#include "compare/device/watchdog.hpp"

namespace kassay {
namespace {

DLDataType dlpack_type(DType type) {
  return {info(type).names.dlpack, static_cast<std::uint8_t>(info(type).bits),
          static_cast<std::uint16_t>(info(type).lanes)};
}

bool is_left_out(const CaseSpec& spec, const std::string& field) {
  const Parameter* parameter = spec.contract->parameter(field);
  if (parameter == nullptr) return !spec.has(field);
  return as_real(spec.settings.at(field)) == as_real(parameter->fallback.evaluate(spec.settings));
}

// Every field has eight bytes: size, workspace, workspace_bytes, and then the contract's. Gained
// fields that the case does not use stay off the end, so that a library without them takes it.
class ArgumentStruct {
 public:
  explicit ArgumentStruct(const Invocation& invocation) : operands_(invocation.operands) {
    const CaseSpec& spec = *invocation.spec;
    words_ = {0, std::bit_cast<std::uint64_t>(invocation.workspace), invocation.workspace_bytes};
    std::vector<std::string> fields = spec.contract->fields();
    while (contains(spec.contract->gained, fields.back()) && is_left_out(spec, fields.back()))
      fields.pop_back();
    for (const std::string& name : fields) {
      if (spec.contract->operand(name) != nullptr) {
        const auto found = operands_.find(name);
        words_.push_back(
            found == operands_.end() ? 0 : std::bit_cast<std::uint64_t>(&describe(found->second)));
        continue;
      }
      const Parameter* parameter = spec.contract->parameter(name);
      words_.push_back(parameter != nullptr && parameter->kind == Parameter::Kind::real
                           ? std::bit_cast<std::uint64_t>(as_real(spec.settings.at(name)))
                           : spec.integer(name));
    }
    words_.front() = words_.size() * sizeof(std::uint64_t);
  }
  ArgumentStruct(const ArgumentStruct&) = delete;

  [[nodiscard]] const void* address() const { return words_.data(); }

 private:
  const DLTensor& describe(Placement& placement) {
    return tensors_.emplace_back(DLTensor{placement.data,
                                          {kDLCUDA, 0},
                                          static_cast<int>(placement.shape.size()),
                                          dlpack_type(placement.type),
                                          placement.shape.data(),
                                          placement.strides.data(),
                                          0});
  }

  ByName<Placement> operands_;
  std::list<DLTensor> tensors_;
  std::vector<std::uint64_t> words_;
};

class NativeLauncher final : public Launcher {
 public:
  NativeLauncher(CudaDevice& device, const Contract& contract, const NativeCode& code) {
    const SharedLibrary& library = device.load(code.library);
    const auto load = [&]<class Pointer>(Pointer& function, const std::string& symbol) {
      function = library.find<Pointer>(symbol);
      if (function != nullptr) return;
      throw InputError(
          fmt::format("{} has no symbol {}: select only the ops that it has, or tie other "
                      "launchers to ops with --bind",
                      code.library.string(), symbol));
    };
    load(run_, "kassay_" + contract.name);
    load(workspace_, "kassay_" + contract.name + "_workspace");
    load(last_error_, "kassay_last_error");
  }

  [[nodiscard]] std::size_t workspace_bytes(const Invocation& invocation) const override {
    // A query that is refused asks for nothing, and the call itself then gives the reason.
    const TimedCall timed;
    std::size_t bytes = 0;
    return workspace_(ArgumentStruct(invocation).address(), &bytes) == 0 ? bytes : 0;
  }

  [[nodiscard]] Enqueue bind(const Invocation& invocation) const override {
    return [this, arguments = std::make_shared<ArgumentStruct>(invocation)](void* stream) {
      const int status = run_(arguments->address(), stream);
      return status == 0 ? std::string() : fmt::format("returned {}: {}", status, last_error_());
    };
  }

 private:
  int (*run_)(const void*, void*) = nullptr;
  int (*workspace_)(const void*, std::size_t*) = nullptr;
  const char* (*last_error_)() = nullptr;
};

}  // namespace

std::unique_ptr<Launcher> make_native_launcher(CudaDevice& device, const Contract& contract,
                                               const NativeCode& code) {
  return std::make_unique<NativeLauncher>(device, contract, code);
}

}  // namespace kassay
