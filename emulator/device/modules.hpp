// The modules of a process. Nothing is unpacked, parsed or decoded until a kernel is needed.
#pragma once

#include <list>
#include <map>
#include <optional>
#include <unordered_map>

#include "isa/mutations.hpp"
#include "kassay/emulator/control.hpp"
#include "machine/program.hpp"
#include "ptx/fatbin.hpp"
#include "ptx/names.hpp"

namespace kassay::emulator {

class Module;

class Kernel {
 public:
  Kernel(Module& module, std::string name) : module_(module), name_(std::move(name)) {}

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::string readable_name() const { return ptx::readable_name(name_); }
  [[nodiscard]] Module& module() const { return module_; }
  // These two throw PtxError, Unsupported or FatbinError, and Refusal for an unknown name.
  const ptx::Function& declaration();
  const Program& program();
  // Decodes it too, but does not throw Unsupported.
  bool is_supported();
  const std::vector<Mutant>& mutants();
  // Keeps the last one that it decoded. `index` must be one of mutants().
  const Program& mutated_program(std::size_t index);

  // For each thread. Nothing if there is neither machine code nor ptxas to say.
  std::optional<unsigned> registers();
  // Whether the compiler was told the largest block, and so has made it fit.
  bool has_launch_bounds() {
    return declaration().max_threads != 0 || !declaration().required_threads.empty();
  }
  [[nodiscard]] u64 max_dynamic_shared_bytes();
  void forget_code();

  std::optional<u64> dynamic_shared_limit;  // once the host has set one
  std::array<u32, 3> cluster_set_by_host{};
  bool allows_large_clusters = false;

 private:
  Module& module_;
  std::string name_;
  const ptx::Function* declaration_ = nullptr;
  std::optional<std::optional<unsigned>> registers_;  // once asked for
  std::optional<Program> program_;
  std::optional<std::vector<Mutant>> mutants_;
  std::optional<std::pair<std::size_t, Program>> mutated_;
};

class Module {
 public:
  Module(std::string text, GlobalMemory& memory) : memory_(memory), text_(std::move(text)) {}
  // The fat binary must outlive the module. Without PTX, every kernel fails when it is needed.
  Module(std::vector<ptx::EmbeddedCode> code, GlobalMemory& memory)
      : memory_(memory), code_(std::move(code)) {}
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  [[nodiscard]] bool has_ptx() const { return text_ || choose(true) != nullptr; }
  [[nodiscard]] bool has_other_ptx_for(unsigned capability) const {
    return ptx::choose_code(code_, true, capability) != choose(true);
  }
  const ptx::Module& syntax();
  Linker& linker();
  Kernel& kernel(const std::string& name);
  bool has_kernel(const std::string& name);
  std::vector<std::string> kernel_names();
  // The address and size of a .global or .const variable.
  std::pair<u64, u64> variable(const std::string& name);
  // Gives a __managed__ variable memory that the host can address.
  u64 add_managed(const std::string& name, u64 size);
  void initialise_managed() {
    if (!managed_.empty()) linker();
  }
  std::optional<unsigned> count_registers(Kernel& kernel);
  // Call when the GPU changes.
  void forget_code();

  bool from_library = false;  // registered by a host library, not loaded through the API

 private:
  [[nodiscard]] const ptx::EmbeddedCode* choose(bool is_ptx) const {
    return ptx::choose_code(code_, is_ptx, memory_.gpu().capability);
  }

  GlobalMemory& memory_;
  std::vector<ptx::EmbeddedCode> code_;
  std::optional<std::map<std::string, unsigned>> register_counts_;
  std::map<std::string, u64> managed_;
  std::optional<std::string> text_;
  std::optional<ptx::Module> syntax_;
  std::optional<Linker> linker_;
  std::map<std::string, Kernel> kernels_;
};

class Modules {
 public:
  explicit Modules(GlobalMemory& memory) : memory_(memory) {}

  Module& register_fatbin(const char* image);
  Module& load(const char* image);  // PTX text or a fat binary
  void unload(const void* handle);
  Module& module(const void* handle);
  void forget_code();

  // A kernel answers to its own address, and to that of the host function that launches it.
  Kernel& add_kernel(Module& module, const std::string& name, const void* host_function = nullptr);
  Kernel& kernel(const void* handle);
  Kernel* last_kernel_named(const std::string& name);
  void add_variable(Module& module, std::string name, const void* host_variable);
  std::pair<u64, u64> variable(const void* host_variable);

  [[nodiscard]] ModuleCounts counts() const;

 private:
  GlobalMemory& memory_;
  std::list<Module> modules_;
  std::unordered_map<const void*, Kernel*> kernels_;
  std::unordered_map<const void*, std::pair<Module*, std::string>> variables_;
};

}  // namespace kassay::emulator
