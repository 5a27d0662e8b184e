#include "device/device.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "device/launch_limits.hpp"
#include "isa/symbols.hpp"
#include "kassay/emulator/profiles.hpp"

namespace kassay::emulator {
namespace {

Status error_for(Fault fault) {
  switch (fault) {
    case Fault::out_of_bounds: return Status::illegal_address;
    case Fault::misaligned: return Status::misaligned_address;
    case Fault::deadlock:
    case Fault::step_budget: return Status::launch_timeout;
    case Fault::unsupported: return Status::not_supported;
    default: return Status::launch_failure;
  }
}

std::vector<u8> pack_arguments(const ptx::Function& kernel, void** arguments) {
  const std::vector<u64> offsets = lay_out_parameters(kernel);
  std::vector<u8> bytes(offsets.back());
  for (std::size_t i = 0; i < kernel.parameters.size(); ++i) {
    require(arguments != nullptr && arguments[i] != nullptr);
    std::memcpy(bytes.data() + offsets[i], arguments[i], kernel.parameters[i].size);
  }
  return bytes;
}

// The answer is empty when no kernel of that name can be read.
template <class Question>
std::invoke_result_t<Question, Kernel&> ask_kernel(Modules& modules, const std::string& name,
                                                   Question question) try {
  Kernel* const named = modules.last_kernel_named(name);
  if (named == nullptr) return {};
  return question(*named);
} catch (const std::runtime_error&) {
  return {};
} catch (const Refusal&) {
  return {};
}

}  // namespace

Device& Device::instance() {
  static Device& device = *[] {
    auto* const made = new Device;
    if (make_listener != nullptr) made->listener = make_listener(*made);
    return made;
  }();
  return device;
}

void Device::watch_operand(const WatchedOperand& operand) {
  Region* const region = memory.find(operand.address);
  if (region == nullptr) return;  // an empty tensor may have no memory at all
  const u64 origin = operand.address - region->address;
  const auto inside = [&](u64 offset) { return std::min(origin + offset, region->size); };
  const std::vector<ByteRange>& ranges = operand.ranges;
  operands_.push_back(operand.address);
  region->name = operand.name;
  region->origin = origin;
  region->begin = inside(ranges.empty() ? 0 : ranges.front().offset);
  region->end = inside(ranges.empty() ? 0 : ranges.back().offset + ranges.back().size);
  region->writable = operand.writable;
  region->is_operand = true;
  region->is_result = operand.result;
  if (region->sparse) return;
  if (operand.initialised && ranges.size() <= 1)
    return region->set_states(0, region->size, kWritten);
  region->set_states(0, region->size, kPadding);
  for (const ByteRange& range : ranges) {
    region->set_states(inside(range.offset),
                       inside(range.offset + range.size) - inside(range.offset),
                       operand.initialised ? kWritten : kUnwritten);
  }
}

void Device::unwatch_operands() {
  for (const u64 address : std::exchange(operands_, {})) {
    Region* const region = memory.find(address);
    if (region == nullptr || !region->is_operand) continue;
    region->origin = region->begin = 0;
    region->end = region->size;
    region->writable = true;
    region->all_written = !region->sparse;
    region->is_operand = region->is_result = false;
  }
}

void Device::begin(const Watch& watch) {
  end();
  monitor.watch_began(watch.blocks, watch.schedule_seed);
  monitor.unchecked.clear();
  scheduler_.seed(watch.schedule_seed);
  scheduler_.on_block = watch.on_block;
  mutated_kernel_ = watch.mutated_kernel;
  mutation_ = watch.mutation;
  dry_run_ = watch.dry_run;
  digest_ = 0;
  if (watch.step_budget != 0) step_budget_ = watch.step_budget;
  for (const WatchedOperand& operand : watch.operands) watch_operand(operand);
  try {
    const auto input = std::ranges::find_if(watch.operands, &WatchedOperand::initialised);
    streams.watch(watch.stream,
                  input != watch.operands.end() ? memory.find(input->address) : nullptr);
  } catch (const Refusal& refusal) {
    note_error(refusal.status);
  }
}

Observation Device::end() {
  const bool left_out_blocks = monitor.sample.has_left_out();
  const bool is_conclusive = monitor.sample.is_conclusive();
  streams.end_watch();
  monitor.watch_ended(memory);
  unwatch_operands();
  recover();
  step_budget_ = kDefaultStepBudget;
  mutated_kernel_.clear();
  dry_run_ = false;
  return {monitor.findings.take(),
          std::exchange(completed_, true),
          monitor.thread_instructions,
          std::exchange(coverage_, {}),
          std::exchange(launches_, {}),
          left_out_blocks,
          is_conclusive};
}

std::vector<Mutation> Device::mutations(const std::string& kernel) {
  return ask_kernel(loaded, kernel, [](Kernel& named) {
    std::vector<Mutation> found;
    for (const Mutant& mutant : named.mutants()) found.push_back(mutant.mutation);
    return found;
  });
}

std::size_t Device::instruction_count(const std::string& kernel) {
  return ask_kernel(loaded, kernel,
                    [](Kernel& named) { return named.program().code.back().ordinal; });
}

std::vector<std::string> Device::kernels_beside(const std::string& kernel) {
  return ask_kernel(loaded, kernel, [](Kernel& named) { return named.module().kernel_names(); });
}

std::vector<std::string> Device::gpus() const {
  std::vector<std::string> names;
  for (const Gpu& each : emulator::gpus()) names.emplace_back(each.name);
  return names;
}

bool Device::emulate(const std::string& name) {
  const auto found = std::ranges::find(emulator::gpus(), name, &Gpu::name);
  if (found == emulator::gpus().end()) return false;
  const bool changes = found->name != gpu.name || gpu.runs_any_ptx;
  gpu = *found;
  if (changes) loaded.forget_code();
  return true;
}

const Program& Device::program_to_run(Kernel& kernel) {
  if (kernel.name() != mutated_kernel_) return kernel.program();
  if (mutation_ >= kernel.mutants().size()) {
    refuse_as_unsupported(fmt::format("{} has no mutation {}", kernel.readable_name(), mutation_));
  }
  return kernel.mutated_program(mutation_);
}

void Device::add_coverage(const Launch& launch) {
  const Program& program = launch.program;
  const std::size_t instructions = program.code.back().ordinal;
  auto coverage = std::ranges::find_if(coverage_, [&](const Coverage& known) {
    return known.kernel == program.symbol && known.reached.size() == instructions;
  });
  if (coverage == coverage_.end())
    coverage = coverage_.insert(coverage, {program.symbol, std::vector<bool>(instructions)});
  for (const Callee& function : program.functions) {
    for (u32 pc = function.entry; pc + 1 < function.end; ++pc) {
      if (launch.reached[pc] != 0) coverage->reached[program.code[pc].ordinal] = true;
    }
  }
}

u64 Device::allocate(u64 size) {
  require_healthy();
  if (size == 0) return 0;
  std::string name = fmt::format("an allocation of {} bytes", size);
  return monitor.sample.is_active() ? memory.allocate_sparse(size, std::move(name), {})
                                    : memory.allocate(size, std::move(name));
}

void* Device::allocate_sparse(u64 size, SparseContents contents) try {
  return pointer_to(memory.allocate_sparse(size, "a sparse allocation", std::move(contents)));
} catch (const std::bad_alloc&) {
  return nullptr;
}

SparseUse Device::use_of(const void* address) const {
  return memory.find(address_of(address))->sparse->use();
}

std::vector<bool> Device::read_sparse(const void* address, std::span<std::byte> bytes) {
  const u64 place = address_of(address);
  return memory.find(place)->sparse->read(GlobalMemory::offset_of(place), bytes);
}

u64 Device::allocate_on_host(u64 size, Host kind) {
  require_healthy();
  const char* name = kind == Host::pinned ? "pinned" : "managed";
  return size == 0 ? 0
                   : memory.allocate_on_host(size, fmt::format("{} bytes of {} memory", size, name),
                                             kind);
}

void Device::forget(u64 address) {
  if (const Region* region = memory.find(address)) {
    monitor.released(*region);
    if (listener != nullptr) listener->released(*region);
  }
  require(memory.release(address));
}

void Device::release(u64 address, const void* caller) {
  streams.forbid_capture();
  if (listener == nullptr || listener->release_waits(caller)) streams.synchronise_all();
  forget(address);
}

// To other streams, an allocation or a free is a store to all of the memory.
u64 Device::allocate_in_order(u64 size, StreamHandle stream) {
  const bool is_captured = streams[stream].capture != nullptr;
  const u64 address = allocate(size);
  if (address == 0 || is_captured) return address;
  const auto claim = [&] {
    monitor.transferred(*memory.find(address), {0, size}, StreamRaceChecker::Effect::changes);
  };
  streams.issue(stream, {"cudaMallocAsync", claim, true});
  return address;
}

void Device::release_in_order(u64 address, StreamHandle stream) {
  require(memory.find_on_device(address) != nullptr && GlobalMemory::offset_of(address) == 0);
  // A graph uses the memory at each replay, so it goes when the last copy of the graph does.
  const std::shared_ptr<void> owner(pointer_to(address), [this](void* kept) {
    if (memory.find(address_of(kept)) != nullptr) forget(address_of(kept));
  });
  const auto discard = [this, owner] {
    Region* const region = memory.find(address_of(owner.get()));
    if (region == nullptr) return;
    monitor.transferred(*region, {0, region->size}, StreamRaceChecker::Effect::changes);
    if (!region->sparse) region->set_states(0, region->size, kUnwritten);
  };
  streams.issue(stream, {"cudaFreeAsync", discard, true});
}

void Device::note_unsupported(const std::string& what) {
  monitor.findings.add({Fault::unsupported, what});
  completed_ = false;
}

void Device::refuse_as_unsupported(const std::string& what) {
  note_unsupported(what);
  throw Refusal{Status::not_supported};
}

Status Device::last_error(bool clear) {
  const Status error = last_error_;
  if (clear) last_error_ = Status::success;
  return error;
}

void Device::launch(Kernel& kernel, LaunchShape shape, void** arguments, StreamHandle stream) {
  require_healthy();
  if (listener != nullptr) listener->launch_requested(kernel);
  check_extents(shape);
  try {
    kernel.program();
  } catch (const std::runtime_error& cause) {
    refuse_as_unsupported(
        fmt::format("the emulator cannot run {}: {}", kernel.readable_name(), cause.what()));
  }
  settle_cluster(gpu, kernel, shape);
  // CUB asks for it on any GPU, and also with PTX that is too old to have the wait.
  if (shape.is_dependent && kernel.module().syntax().target < 90) {
    shape.is_dependent = false;
    note_unchecked("dependent launch, which needs PTX for sm_90 or later");
  }
  if (!check_against_kernel(gpu, kernel, shape)) {
    note_unchecked(fmt::format(
        "whether the registers of {} fit its block (no machine code, and no ptxas on the PATH)",
        kernel.program().name));
  }
  // By handle, since a graph may outlive the kernel's module.
  const auto work = [this, handle = &kernel, shape,
                     parameters = pack_arguments(kernel.declaration(), arguments)] {
    run(loaded.kernel(handle), shape, parameters);
  };
  streams.issue(stream, {"kernel " + kernel.program().name, work});
}

void Device::run(Kernel& kernel, const LaunchShape& shape, const std::vector<u8>& parameters) {
  if (fault_ != Status::success) return;
  if (dry_run_) {
    launches_.push_back({kernel.program().symbol, shape.block.count(), shape.dynamic_shared_bytes,
                         shape.grid.count(), shape.cluster.count() > 1});
    for (const Extent& extent : {shape.grid, shape.block, shape.cluster}) {
      for (const u32 size : extent.axes) add_to_digest(size);
    }
    for (const u64 value : {kernel.program().digest, shape.dynamic_shared_bytes,
                            u64{shape.cooperative}, u64{shape.is_dependent}})
      add_to_digest(value);
    for (const u8 byte : parameters) add_to_digest(byte);
    return;
  }
  if (gpu.runs_any_ptx && (told_capability || kernel.module().has_other_ptx_for(90)))
    note_unchecked(kHopperScope);
  Launch launch{program_to_run(kernel),
                shape,
                gpu,
                memory,
                monitor,
                Region(Space::parameter, parameters.size(), "the parameters")};
  std::ranges::copy(parameters, launch.parameters.data.get());
  launch.parameters.all_written = true;
  launch.parameters.writable = false;
  launch.step_budget = step_budget_;
  launch.blocks_per_multiprocessor = [&] {
    return resident_blocks_per_multiprocessor(gpu, kernel, shape.block.count(),
                                              shape.dynamic_shared_bytes);
  };
  if (shape.cooperative) {
    constexpr u64 kWorkspaceBytes = 64;
    if (grid_workspace_ == 0)
      grid_workspace_ = memory.allocate(kWorkspaceBytes, "the grid's barrier");
    Region& workspace = *memory.find(grid_workspace_);
    std::memset(workspace.data.get(), 0, kWorkspaceBytes);
    workspace.all_written = true;
    launch.grid_workspace = grid_workspace_;
  }
  if (listener != nullptr) listener->launch_started(launch);
  try {
    scheduler_.run(launch, listener);
  } catch (const Stopped& stopped) {
    fault_ = error_for(stopped.fault);
    completed_ = false;
  }
  add_coverage(launch);
  if (listener != nullptr) listener->launch_ended(launch, fault_ == Status::success);
  if (launch.printed.empty()) return;
  std::fwrite(launch.printed.data(), 1, launch.printed.size(), stdout);
  std::fflush(stdout);
}

}  // namespace kassay::emulator
