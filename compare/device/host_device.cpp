#include <cstring>
#include <new>

#include "compare/device/device.hpp"
#include "compare/device/watchdog.hpp"

namespace kassay {
namespace {

class HostDevice final : public Device {
 public:
  [[nodiscard]] Kind kind() const override { return Kind::host; }

  DeviceMemory allocate(std::size_t bytes) override {
    constexpr std::align_val_t kAlignment{256};
    return {static_cast<std::byte*>(operator new(bytes, kAlignment)),
            [](std::byte* memory) { operator delete(memory, kAlignment); }};
  }

  void upload(std::byte* to, std::span<const std::byte> from) override {
    std::memcpy(to, from.data(), from.size());
  }
  void download(std::span<std::byte> to, const std::byte* from) override {
    std::memcpy(to.data(), from, to.size());
  }

  Execution execute(const Enqueue& enqueue, emulator::Watch /*watch*/,
                    bool /*on_stream*/) override {
    const TimedCall timed;
    return {.error = enqueue(nullptr)};
  }

  Enqueue capture(const Enqueue& /*enqueue*/) override {
    return [](void*) { return "host code cannot be captured"; };
  }
};

}  // namespace

std::unique_ptr<Device> make_host_device() { return std::make_unique<HostDevice>(); }

}  // namespace kassay
