#include "exercise.hpp"

#include <algorithm>
#include <cstring>

#include "check/monitor.hpp"
#include "device/scheduler.hpp"
#include "isa/decoder.hpp"
#include "isa/symbols.hpp"
#include "ptx/error.hpp"
#include "ptx/fatbin.hpp"
#include "ptx/machine_code.hpp"

namespace kassay::emulator::test {
namespace {

Outcome run(const ptx::Function& kernel, const Program& program, GlobalMemory& memory) {
  constexpr u64 kBufferBytes = 4096;
  const std::vector<u64> offsets = lay_out_parameters(kernel);
  Monitor monitor;
  monitor.watch_began(Blocks::all, 0);
  monitor.operation_started({}, {}, {});
  Launch launch{program,      {{{2, 1, 1}}, {{64, 1, 1}}, 256},
                memory.gpu(), memory,
                monitor,      Region(Space::parameter, offsets.back(), "the parameters")};
  launch.parameters.all_written = true;
  launch.parameters.writable = false;
  launch.step_budget = 3000;
  std::vector<const Region*> buffers;
  for (std::size_t i = 0; i < kernel.parameters.size(); ++i) {
    u64 argument = 40;
    if (kernel.parameters[i].size == 8) {
      argument = memory.allocate(kBufferBytes, "a buffer");
      Region& buffer = *memory.find(argument);
      for (u64 byte = 0; byte < kBufferBytes; ++byte) buffer.data[byte] = byte % 61;
      buffer.set_states(0, kBufferBytes / 2, kWritten);
      buffer.is_result = true;
      buffers.push_back(&buffer);
    }
    std::memcpy(&launch.parameters.data[offsets[i]], &argument,
                std::min<u64>(kernel.parameters[i].size, 8));
  }
  try {
    Scheduler().run(launch, nullptr);
  } catch (const Stopped&) {
    return {Outcome::Kind::stopped};
  }
  monitor.unwritten.finish();
  Outcome outcome;
  for (const Region* buffer : buffers)
    outcome.detail.append(buffer->data.get(), buffer->data.get() + kBufferBytes);
  return outcome;
}

}  // namespace

Outcome exercise_ptx(std::string_view text) {
  try {
    const ptx::Module module = ptx::parse_module(text);
    GlobalMemory memory(gpus().front());
    Linker linker(module, memory);
    for (const auto& [name, function] : module.functions) {
      if (function.is_kernel && function.body)
        return run(function, decode(function, linker), memory);
    }
    return {};
  } catch (const PtxError& error) {
    return {Outcome::Kind::malformed, error.what()};
  } catch (const Unsupported& gap) {
    return {Outcome::Kind::unsupported, gap.what()};
  }
}

Outcome exercise_fatbin(std::string_view bytes) {
  try {
    const std::vector<ptx::EmbeddedCode> code = ptx::list_code(bytes);
    if (const ptx::EmbeddedCode* machine = ptx::choose_code(code, false, 80))
      ptx::register_counts(machine->bytes());
    const ptx::EmbeddedCode* const embedded = ptx::choose_code(code, true, 80);
    return embedded ? Outcome{.detail = embedded->text()} : Outcome{Outcome::Kind::unsupported};
  } catch (const ptx::FatbinError& error) {
    return {Outcome::Kind::malformed, error.what()};
  }
}

}  // namespace kassay::emulator::test
