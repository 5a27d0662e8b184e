#include "compare/checks/stage.hpp"

#include <fmt/format.h>

#include <cstring>

#include "compare/candidate/transfer.hpp"

namespace kassay {
namespace {

// Warp instructions that one block may run before it counts as hung. A sound kernel that does a
// whole case in one thread takes about a hundred for each element.
constexpr std::uint64_t kStepsForAnyCase = 2'000'000;
constexpr std::uint64_t kStepsPerElement = 1000;

std::size_t extent(const std::vector<emulator::ByteRange>& ranges) {
  return ranges.empty() ? 0 : ranges.back().offset + ranges.back().size;
}

}  // namespace

double Stored::value(Size index) const {
  double result = 0;
  decode(type, element(index).data(), {&result, 1});
  return result;
}

Stage::Stage(const Contender& contender, const Case& subject, std::size_t guard_bytes)
    : contender_(contender),
      case_(subject),
      guard_bytes_(guard_bytes),
      invocation_{.recipe = &subject} {
  for (const Operand* operand : subject.present()) {
    if (!contender.candidate.receives(*operand)) continue;
    const std::string& name = operand->name;
    const Slot& slot = subject.slots.at(name);
    Buffer& buffer =
        slot.over.empty()
            ? add_buffer(name, {nullptr, slot.type, subject.shape(name), subject.strides(name)},
                         slot.offset)
            : *std::ranges::find(buffers_, slot.over, &Buffer::name);
    if (operand->is_output()) buffer.output = name;
    buffer.writable = operand->is_output() || contains(contender.candidate.clobbers, name);
    invocation_.operands[name] = buffer.placement;
  }
  invocation_.workspace_bytes = contender.launcher.workspace_bytes(invocation_);
  Buffer& workspace = add_buffer(
      "workspace", {nullptr, DType::u8, {static_cast<Size>(invocation_.workspace_bytes)}, {1}}, 0);
  workspace.writable = true;
  invocation_.workspace = workspace.placement.data;
  enqueue_ = contender.launcher.bind(invocation_);
}

Stage::Buffer& Stage::add_buffer(const std::string& name, Placement placement, Size offset) {
  Buffer buffer{.name = name,
                .start = guard_bytes_ + offset * info(placement.type).bytes,
                .ranges = element_ranges(placement)};
  buffer.image.resize(buffer.start + extent(buffer.ranges) + guard_bytes_);
  buffer.memory = contender_.device.allocate(std::max<std::size_t>(buffer.image.size(), 1));
  buffer.placement = std::move(placement);
  buffer.placement.data = buffer.memory.get() + buffer.start;
  return buffers_.emplace_back(std::move(buffer));
}

bool Stage::is_cleared(const Buffer& buffer) const {
  return contains(contender_.candidate.zeroed, buffer.name);
}

bool Stage::is_initialised(const Buffer& buffer) const {
  return case_.tensors.contains(buffer.name) || is_cleared(buffer);
}

void Stage::fill(Buffer& buffer, const RunOptions& options) {
  const ByName<Tensor>& tensors = (options.values != nullptr ? *options.values : case_).tensors;
  in_parallel(std::ssize(buffer.image), [&](Size first, Size count) {
    std::fill_n(buffer.image.data() + first, count, options.fill);
  });
  Placement in_image = buffer.placement;
  in_image.data = buffer.image.data() + buffer.start;
  if (tensors.contains(buffer.name)) {
    write_tensor(tensors.at(buffer.name), in_image);
  } else if (is_cleared(buffer)) {
    write_tensor(Tensor(in_image.shape, 0), in_image);
  }
  contender_.device.upload(buffer.memory.get(), buffer.image);
}

void Stage::prepare(const RunOptions& options) {
  for (Buffer& buffer : buffers_) fill(buffer, options);
}

void Stage::run_on_fresh_memory() {
  for (Buffer& buffer : buffers_) {
    if (is_initialised(buffer)) fill(buffer, {});
  }
  contender_.device.execute(enqueue_, watch(0), false);
}

emulator::Watch Stage::watch(std::uint64_t schedule) const {
  emulator::Watch result{.schedule_seed = case_.seed + schedule,
                         .step_budget = kStepsForAnyCase + kStepsPerElement * case_.work()};
  for (const Buffer& buffer : buffers_) {
    result.operands.push_back({.name = buffer.name,
                               .address = reinterpret_cast<std::uint64_t>(buffer.placement.data),
                               .ranges = buffer.ranges,
                               .writable = buffer.writable,
                               .initialised = is_initialised(buffer),
                               .result = !buffer.output.empty()});
  }
  return result;
}

void Stage::collect(const Buffer& buffer, Run& run) const {
  Storage<std::byte> after(buffer.image.size());
  contender_.device.download(after, buffer.memory.get());

  const auto expect_unchanged = [&](std::size_t begin, std::size_t end) {
    if (!run.stray_write.empty() ||
        std::memcmp(&after[begin], &buffer.image[begin], end - begin) == 0)
      return;
    while (after[begin] == buffer.image[begin]) ++begin;
    const Size offset = static_cast<Size>(begin) - static_cast<Size>(buffer.start);
    const bool inside = offset >= 0 && offset < static_cast<Size>(extent(buffer.ranges));
    const char* place = !inside           ? "outside"
                        : buffer.writable ? "between the rows of"
                                          : "to the input";
    run.stray_write = fmt::format("wrote {} {}, at byte {} of its {}", place, buffer.name, offset,
                                  extent(buffer.ranges));
  };
  Stored stored{buffer.placement.type, buffer.placement.shape};
  std::size_t checked = 0;
  for (const emulator::ByteRange& range :
       buffer.writable ? std::span(buffer.ranges) : std::span<const emulator::ByteRange>()) {
    const std::byte* first = &after[buffer.start + range.offset];
    expect_unchanged(checked, buffer.start + range.offset);
    checked = buffer.start + range.offset + range.size;
    if (buffer.output.empty()) continue;
    stored.bytes.resize(stored.bytes.size() + range.size);
    std::memcpy(stored.bytes.data() + stored.bytes.size() - range.size, first, range.size);
  }
  expect_unchanged(checked, after.size());
  if (!buffer.output.empty()) run.outputs[buffer.output] = std::move(stored);
}

Run Stage::run(const RunOptions& options) {
  prepare(options);
  Run result{contender_.device.execute(options.instead != nullptr ? *options.instead : enqueue_,
                                       watch(options.schedule),
                                       contender_.candidate.takes_stream())};
  if (!result.execution.observed.completed || !contender_.device.usable()) return result;
  for (const Buffer& buffer : buffers_) collect(buffer, result);
  return result;
}

}  // namespace kassay
