// A GPU or the emulator, through whichever CUDA runtime was loaded first. The harness links none:
// the first library with the runtime's soname is the one that candidates then get.
#pragma once

#include <cuda_runtime_api.h>

#include <filesystem>
#include <map>

#include "compare/device/device.hpp"
#include "compare/device/shared_library.hpp"

// The runtime's function of that name, with its declared type.
#define KASSAY_CUDA(device, function) (device).find<decltype(&(function))>(#function)

namespace kassay {

class CudaDevice final : public Device {
 public:
  // Both throw an InputError that says why there is no such device.
  static std::unique_ptr<CudaDevice> gpu();
  static std::unique_ptr<CudaDevice> emulated(const std::filesystem::path& runtime,
                                              const std::string& gpu);

  explicit CudaDevice(const SharedLibrary& runtime);

  [[nodiscard]] Kind kind() const override {
    return control_ != nullptr ? Kind::emulator : Kind::gpu;
  }
  DeviceMemory allocate(std::size_t bytes) override;
  DeviceMemory recycle(std::size_t bytes) override;
  void upload(std::byte* to, std::span<const std::byte> from) override;
  void download(std::span<std::byte> to, const std::byte* from) override;
  Execution execute(const Enqueue& enqueue, emulator::Watch watch, bool on_stream) override;
  Enqueue capture(const Enqueue& enqueue) override;
  Enqueue side_by_side(const Enqueue& first, const Enqueue& second) override;
  void copy_late(std::byte* to, const std::byte* from, std::size_t bytes) override;
  [[nodiscard]] bool usable() const override { return usable_; }

  // Lets other threads use the same GPU, each through a device of its own. Copies then go on while
  // another thread holds the device lock.
  void share();

  // For code that gets its memory from a framework, whose own captures may allocate.
  void allow_allocation_in_capture() { captures_allocate_ = true; }
  // From inside a call: what the code's caller has seen, for execute() to give with the emulator's.
  static void report(emulator::Finding finding);

  [[nodiscard]] cudaDeviceProp properties() const;
  [[nodiscard]] cudaStream_t stream() const { return stream_; }
  // Null on a GPU.
  [[nodiscard]] emulator::Control* control() const { return control_; }

  // Loads a library of kernels. Throws an InputError, with the fix, for one that cannot run here.
  const SharedLibrary& load(const std::filesystem::path& path);

  // "cudaErrorInvalidValue (invalid argument)", or nothing for success.
  [[nodiscard]] std::string describe(cudaError_t error) const;
  // Throws a DeviceError unless it is success.
  void require(cudaError_t error) const;

  // `name` must be a string literal.
  template <class Pointer>
  Pointer find(const char* name) const {
    return reinterpret_cast<Pointer>(find_function(name));
  }

 private:
  using Function = void (*)();
  Function find_function(const char* name) const;
  void copy_beside(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind);

  SharedLibrary runtime_;
  emulator::Control* control_ = nullptr;
  cudaStream_t stream_ = nullptr;
  cudaStream_t copy_stream_ = nullptr;    // while it is shared
  DeviceMemory pinned_;                   // the same
  cudaStream_t second_stream_ = nullptr;  // once calls have run side by side
  cudaEvent_t event_ = nullptr;           // the same
  bool usable_ = true;
  bool captures_allocate_ = false;
  std::map<std::filesystem::path, SharedLibrary> libraries_;
  mutable std::map<const char*, Function> functions_;
  std::multimap<std::size_t, DeviceMemory> spare_;  // by size
};

}  // namespace kassay
