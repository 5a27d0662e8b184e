// A stretched case in device memory. It is filled there, and only its small case comes back.
#pragma once

#include "compare/large/large_call.hpp"

namespace kassay {

class LargeBuffers {
 public:
  // All must outlive it. Throws a DeviceError when memory is short, and an InputError when a
  // binding's arguments cannot hold the sizes.
  LargeBuffers(const LoadedCandidate& loaded, CudaDevice& device, const LargeCase& large,
               const Spread& spread);

  // The outputs have the shapes of the small case.
  Run run(const std::vector<std::string>& outputs);

  // For further calls after a run: what makes one, and what gives the operands that it reads and
  // overwrites their values back.
  [[nodiscard]] const Enqueue& enqueue() const { return call_.enqueue; }
  void restore();

 private:
  using Buffer = LargeCall::Buffer;

  // Lines of bytes on the device, `pitch` apart.
  struct Pitched {
    std::byte* data;
    std::size_t pitch;

    [[nodiscard]] Pitched after(std::size_t bytes) const { return {data + bytes, pitch}; }
  };

  void fill(const Buffer& buffer);
  void copy(const Pitched& to, const Pitched& from, std::size_t width, std::size_t height) const;
  [[nodiscard]] Stored read(const std::string& output) const;
  [[nodiscard]] bool guards_are_intact(const Buffer& buffer) const;

  const Candidate& candidate_;
  CudaDevice& device_;
  const LargeCase& large_;
  const Spread& spread_;
  LargeCall call_;
  ByName<DeviceMemory> small_;  // the small case's operands
};

}  // namespace kassay
