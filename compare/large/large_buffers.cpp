#include "compare/large/large_buffers.hpp"

#include <climits>

#include "compare/device/cuda_device.hpp"

namespace kassay {
namespace {

// An operand that does not grow is one item.
struct ItemBytes {
  std::size_t outer, item;

  ItemBytes(const std::optional<ItemLayout>& layout, Size elements, DType type)
      : outer(layout ? layout->outer : 1),
        item((layout ? layout->run : elements) * info(type).bytes) {}
};

}  // namespace

LargeBuffers::LargeBuffers(const LoadedCandidate& loaded, CudaDevice& device,
                           const LargeCase& large, const Spread& spread)
    : candidate_(loaded.candidate),
      device_(device),
      large_(large),
      spread_(spread),
      call_(loaded, spread, [&](const Buffer& buffer) {
        return device.allocate(buffer.before + buffer.size + kGuardBytes);
      }) {}

void LargeBuffers::copy(const Pitched& to, const Pitched& from, std::size_t width,
                        std::size_t height) const {
  constexpr std::size_t kLargestPitch = INT_MAX;
  if (height > 1 && std::max(to.pitch, from.pitch) <= kLargestPitch) {
    return device_.require(KASSAY_CUDA(device_, cudaMemcpy2D)(
        to.data, to.pitch, from.data, from.pitch, width, height, cudaMemcpyDeviceToDevice));
  }
  for (std::size_t line = 0; line < height; ++line) {
    device_.require(KASSAY_CUDA(device_, cudaMemcpy)(
        to.data + line * to.pitch, from.data + line * from.pitch, width, cudaMemcpyDeviceToDevice));
  }
}

void LargeBuffers::fill(const Buffer& buffer) {
  const auto set = [&](std::byte* first, std::byte value, std::size_t size) {
    device_.require(KASSAY_CUDA(device_, cudaMemset)(first, static_cast<int>(value), size));
  };
  set(buffer.data() - kGuardBytes, kFiniteFill, kGuardBytes);
  set(buffer.data() + buffer.size, kFiniteFill, kGuardBytes);
  set(buffer.data(), buffer.initialised ? std::byte{0} : kFiniteFill, buffer.size);
  if (!spread_.tensors.contains(buffer.name) || buffer.size == 0) return;

  const Tensor& tensor = spread_.tensors.at(buffer.name);
  const DType type = spread_.spec.slots.at(buffer.name).type;
  DeviceMemory& small = small_[buffer.name];
  if (!small) {
    Storage<std::byte> bytes(tensor.size() * info(type).bytes);
    encode(type, tensor.values, bytes.data());
    small = device_.allocate(bytes.size());
    device_.upload(small.get(), bytes);
  }
  const std::optional<ItemLayout> layout = large_.layout(buffer.name);
  const auto [outer, item] = ItemBytes(layout, tensor.size(), type);
  const Pitched from{small.get(), spread_.items() * item};
  const Pitched to{buffer.data(), spread_.count * item};
  if (!layout) return copy(to, from, item, 1);
  if (spread_.filler != Filler::zeros) {
    const std::size_t period = spread_.period() * item;
    copy(to, from, period, outer);
    // Each copy doubles what is there.
    for (std::size_t done = period; done < to.pitch; done *= 2)
      copy(to.after(done), to, std::min(done, to.pitch - done), outer);
  }
  for (Size own = 0; own < spread_.items(); ++own)
    copy(to.after(spread_.positions[own] * item), from.after(own * item), item, outer);
}

void LargeBuffers::restore() {
  for (std::size_t index = 0; index < call_.buffers.size(); ++index) {
    if (call_.buffers[index].initialised && call_.watch.operands[index].writable)
      fill(call_.buffers[index]);
  }
  device_.require(KASSAY_CUDA(device_, cudaStreamSynchronize)(nullptr));
}

Stored LargeBuffers::read(const std::string& output) const {
  const Placement& placement = call_.invocation.operands.at(output);
  Stored stored{placement.type, large_.small().shape(output)};
  stored.bytes.resize(element_count(stored.shape) * info(placement.type).bytes);
  const std::optional<ItemLayout> layout = large_.layout(output);
  if (!layout) {
    device_.download(stored.bytes, placement.data);
    return stored;
  }
  const auto [outer, item] = ItemBytes(layout, element_count(stored.shape), placement.type);
  const DeviceMemory small = device_.allocate(stored.bytes.size());
  const Pitched from{placement.data, spread_.count * item};
  const Pitched to{small.get(), spread_.items() * item};
  for (Size own = 0; own < spread_.items(); ++own)
    copy(to.after(own * item), from.after(spread_.positions[own] * item), item, outer);
  device_.download(stored.bytes, small.get());
  return stored;
}

bool LargeBuffers::guards_are_intact(const Buffer& buffer) const {
  std::array<std::byte, kGuardBytes> band{};
  return std::ranges::all_of(std::array{buffer.data() - kGuardBytes, buffer.data() + buffer.size},
                             [&](std::byte* first) {
                               device_.download(band, first);
                               return std::ranges::count(band, kFiniteFill) == std::ssize(band);
                             });
}

Run LargeBuffers::run(const std::vector<std::string>& outputs) {
  for (const Buffer& buffer : call_.buffers) fill(buffer);
  Run result{device_.execute(call_.enqueue, call_.watch, candidate_.takes_stream())};
  if (!result.execution.succeeded() || !device_.usable()) return result;
  for (const Buffer& buffer : call_.buffers) {
    if (!guards_are_intact(buffer)) result.stray_write = "wrote outside " + buffer.name;
  }
  for (const std::string& output : outputs) result.outputs[output] = read(output);
  return result;
}

}  // namespace kassay
