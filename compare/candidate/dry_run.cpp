#include "compare/candidate/dry_run.hpp"

#include <array>
#include <cstring>

namespace kassay {
namespace {

// The padding in a kernel's parameters is whatever the stack held, so two calls that launch the
// same would differ by the calls before them.
[[gnu::noinline]] void clear_stack() {
  std::array<std::byte, 16384> unused;
  explicit_bzero(unused.data(), unused.size());
}

}  // namespace

Dispatch DryRuns::operator()(const CaseSpec& spec) const {
  // Each operand gets addresses of its own, further apart than any case is long. A workspace may be
  // longer, so it comes last.
  constexpr std::size_t kApart = std::size_t{1} << 32U;
  std::byte* next = memory_.get();
  Invocation invocation{.spec = &spec};
  for (const Operand* operand : spec.present()) {
    if (!loaded_.candidate.receives(*operand)) continue;
    const std::string& name = operand->name;
    const Slot& slot = spec.slots.at(name);
    next += kApart;
    invocation.operands[name] = slot.over.empty()
                                    ? Placement{next + slot.offset * info(slot.type).bytes,
                                                slot.type, spec.shape(name), spec.strides(name)}
                                    : invocation.operands.at(slot.over);
  }
  invocation.workspace = next + kApart;
  invocation.workspace_bytes = loaded_.launcher.workspace_bytes(invocation);
  const emulator::Watch watch{
      .operands = {{.address = reinterpret_cast<std::uint64_t>(memory_.get())}}, .dry_run = true};
  const Enqueue enqueue = loaded_.launcher.bind(invocation);
  Execution execution = loaded_.device.execute(
      [&](void* stream) {
        clear_stack();
        return enqueue(stream);
      },
      watch, false);
  return {std::move(execution.observed.launches), !execution.succeeded()};
}

}  // namespace kassay
