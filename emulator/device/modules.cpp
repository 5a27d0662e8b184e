#include "device/modules.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <ranges>

#include "device/status.hpp"
#include "isa/decoder.hpp"
#include "machine/limits.hpp"
#include "ptx/error.hpp"
#include "ptx/machine_code.hpp"

namespace kassay::emulator {

const ptx::Function& Kernel::declaration() {
  if (declaration_ == nullptr) {
    const auto& functions = module_.syntax().functions;
    const auto found = functions.find(name_);
    require(found != functions.end() && found->second.is_kernel && found->second.body,
            Status::invalid_device_function);
    declaration_ = &found->second;
  }
  return *declaration_;
}

const Program& Kernel::program() {
  if (!program_) program_ = decode(declaration(), module_.linker());
  return *program_;
}

bool Kernel::is_supported() {
  try {
    program();
    return true;
  } catch (const Unsupported&) {
    return false;
  }
}

const std::vector<Mutant>& Kernel::mutants() {
  if (!mutants_) mutants_ = list_mutants(declaration(), module_.linker());
  return *mutants_;
}

const Program& Kernel::mutated_program(std::size_t index) {
  if (!mutated_ || mutated_->first != index) {
    mutated_.emplace(index, decode(declaration(), module_.linker(),
                                   {.replacement = &mutants()[index].replacement}));
  }
  return mutated_->second;
}

std::optional<unsigned> Kernel::registers() {
  if (!registers_) registers_ = module_.count_registers(*this);
  return *registers_;
}

u64 Kernel::max_dynamic_shared_bytes() {
  return dynamic_shared_limit.value_or(kDefaultSharedBytes - program().static_shared_bytes);
}

void Kernel::forget_code() {
  declaration_ = nullptr;
  registers_.reset();
  program_.reset();
  mutants_.reset();
  mutated_.reset();
  dynamic_shared_limit.reset();
  cluster_set_by_host = {};
  allows_large_clusters = false;
}

Module::~Module() {
  for (const auto& [name, address] : managed_) memory_.release(address);
}

void Module::forget_code() {
  for (auto& [name, kernel] : kernels_) kernel.forget_code();
  register_counts_.reset();
  linker_.reset();
  syntax_.reset();
  if (!code_.empty()) text_.reset();
}

// Machine code for this GPU is the truth. That for another GPU is close, and saves running ptxas
// when the count cannot decide whether a block fits.
std::optional<unsigned> Module::count_registers(Kernel& kernel) {
  constexpr unsigned kWellWithinAnyBlock = 48;  // 1024 threads may have 64
  const unsigned capability = memory_.gpu().capability;
  const ptx::EmbeddedCode* const machine_code = choose(false);
  if (machine_code != nullptr && !register_counts_) {
    try {
      register_counts_ = ptx::register_counts(machine_code->bytes());
    } catch (const ptx::FatbinError&) {
      register_counts_.emplace();
    }
  }
  std::optional<unsigned> count;
  if (register_counts_ && register_counts_->contains(kernel.name()))
    count = register_counts_->at(kernel.name());
  if (count && (ptx::runs_on(machine_code->target, capability) || kernel.has_launch_bounds() ||
                *count <= kWellWithinAnyBlock))
    return count;
  std::string target = fmt::format("sm_{}", std::max(capability, syntax().target));
  if (syntax().target_suffix != 0) target += syntax().target_suffix;
  const std::optional<unsigned> compiled = ptx::registers_from_ptxas(*text_, kernel.name(), target);
  return compiled ? compiled : count;
}

u64 Module::add_managed(const std::string& name, u64 size) {
  return managed_[name] = memory_.allocate_on_host(size, ptx::readable_name(name), Host::managed);
}

const ptx::Module& Module::syntax() {
  if (!has_ptx()) {
    throw ptx::FatbinError(
        "its library holds no PTX; add -gencode arch=compute_80,code=compute_80");
  }
  if (!text_) text_ = choose(true)->text();
  if (!syntax_) syntax_ = ptx::parse_module(*text_);
  return *syntax_;
}

Linker& Module::linker() {
  if (linker_) return *linker_;
  const Gpu& gpu = memory_.gpu();
  if (!gpu.runs_any_ptx &&
      !ptx::runs_on({syntax().target, syntax().target_suffix, true}, gpu.capability)) {
    throw ptx::FatbinError(fmt::format(
        "it has no PTX that the {0} can run; add -gencode arch=compute_{1},code=compute_{1}",
        gpu.name, gpu.capability));
  }
  linker_.emplace(syntax(), memory_);
  for (const auto& [name, address] : managed_) linker_->place_at(name, address);
  return *linker_;
}

Kernel& Module::kernel(const std::string& name) {
  return kernels_.try_emplace(name, *this, name).first->second;
}

// A library has named its kernels, which spares unpacking it.
bool Module::has_kernel(const std::string& name) {
  if (from_library) return kernels_.contains(name);
  const auto found = syntax().functions.find(name);
  return found != syntax().functions.end() && found->second.is_kernel && found->second.body;
}

std::vector<std::string> Module::kernel_names() {
  std::vector<std::string> names;
  if (from_library) {
    for (const auto& [name, kernel] : kernels_) names.push_back(name);
    return names;
  }
  for (const auto& [name, function] : syntax().functions) {
    if (function.is_kernel && function.body) names.emplace_back(name);
  }
  return names;
}

std::pair<u64, u64> Module::variable(const std::string& name) {
  const auto found = syntax().variables.find(name);
  require(found != syntax().variables.end() && found->second.space != Space::shared,
          Status::invalid_symbol);
  return {linker().address_of(found->second), found->second.size};
}

Module& Modules::register_fatbin(const char* image) {
  std::vector<ptx::EmbeddedCode> code;
  try {
    if (ptx::is_fatbin(image)) code = ptx::list_code(ptx::fatbin_at(image));
  } catch (const ptx::FatbinError&) {
    code.clear();  // registration cannot fail, so the library counts as one without PTX
  }
  Module& module = modules_.emplace_back(std::move(code), memory_);
  module.from_library = true;
  return module;
}

Module& Modules::load(const char* image) {
  std::string text;
  if (ptx::is_fatbin(image)) {
    const std::vector<ptx::EmbeddedCode> code = ptx::list_code(ptx::fatbin_at(image));
    const ptx::EmbeddedCode* const embedded =
        ptx::choose_code(code, true, memory_.gpu().capability);
    if (embedded == nullptr) throw ptx::FatbinError("the fat binary holds no PTX");
    text = embedded->text();
  } else {
    text.assign(image, strnlen(image, kMaxPtxBytes + 1));
  }
  std::list<Module> loaded;
  loaded.emplace_back(std::move(text), memory_).syntax();
  modules_.splice(modules_.end(), loaded);
  return modules_.back();
}

Module& Modules::module(const void* handle) {
  const auto found =
      std::ranges::find_if(modules_, [&](const Module& each) { return &each == handle; });
  require(found != modules_.end(), Status::invalid_resource_handle);
  return *found;
}

void Modules::forget_code() {
  for (Module& module : modules_) module.forget_code();
}

void Modules::unload(const void* handle) {
  const Module* const gone = &module(handle);
  std::erase_if(kernels_, [&](const auto& entry) { return &entry.second->module() == gone; });
  std::erase_if(variables_, [&](const auto& entry) { return entry.second.first == gone; });
  modules_.remove_if([&](const Module& each) { return &each == gone; });
}

Kernel& Modules::add_kernel(Module& module, const std::string& name, const void* host_function) {
  Kernel& kernel = module.kernel(name);
  kernels_[&kernel] = &kernel;
  if (host_function != nullptr) kernels_.try_emplace(host_function, &kernel);
  return kernel;
}

Kernel& Modules::kernel(const void* handle) {
  const auto found = kernels_.find(handle);
  require(found != kernels_.end(), Status::invalid_device_function);
  return *found->second;
}

Kernel* Modules::last_kernel_named(const std::string& name) {
  for (Module& module : std::views::reverse(modules_)) {
    if (module.has_kernel(name)) return &module.kernel(name);
  }
  return nullptr;
}

void Modules::add_variable(Module& module, std::string name, const void* host_variable) {
  variables_[host_variable] = {&module, std::move(name)};
}

std::pair<u64, u64> Modules::variable(const void* host_variable) {
  const auto found = variables_.find(host_variable);
  require(found != variables_.end(), Status::invalid_symbol);
  return found->second.first->variable(found->second.second);
}

ModuleCounts Modules::counts() const {
  ModuleCounts counts;
  for (const Module& module : modules_) {
    if (module.from_library) ++(module.has_ptx() ? counts.with_ptx : counts.without_ptx);
  }
  return counts;
}

}  // namespace kassay::emulator
