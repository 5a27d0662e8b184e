// The runtime API: allocation, copies and fills.
#include <algorithm>

#include "cudart/api.hpp"
#include "cudart/per_thread.hpp"
#include "device/transfers.hpp"

using namespace kassay::emulator;

namespace {

cudaError_t copy(Span to, Span from, u64 width, u64 height, cudaMemcpyKind kind,
                 std::optional<cudaStream_t> stream) {
  return api_call([&](Device& device) {
    if (width == 0 || height == 0) return;
    require(to.address != 0 && from.address != 0);
    require(width <= to.pitch && width <= from.pitch, Status::invalid_pitch_value);
    require(device.memory.find(to.address) != nullptr ||
            (kind != cudaMemcpyHostToDevice && kind != cudaMemcpyDeviceToDevice));
    require(device.memory.find(from.address) != nullptr ||
            (kind != cudaMemcpyDeviceToHost && kind != cudaMemcpyDeviceToDevice));
    issue_copy(device, to, from, {width, height}, stream);
  });
}

cudaError_t copy(void* to, const void* from, u64 size, cudaMemcpyKind kind,
                 std::optional<cudaStream_t> stream) {
  return copy({address_of(to), size}, {address_of(from), size}, size, 1, kind, stream);
}

cudaError_t fill(Span to, int value, u64 width, u64 height, std::optional<cudaStream_t> stream) {
  return api_call([&](Device& device) {
    if (width != 0 && height != 0) issue_fill(device, to, value, {width, height}, stream);
  });
}

template <class Copy>
cudaError_t with_symbol(const void* symbol, std::size_t offset, Copy copy_at) {
  void* start = nullptr;
  const cudaError_t error = cudaGetSymbolAddress(&start, symbol);
  return error != cudaSuccess ? error : copy_at(pointer_to(address_of(start) + offset));
}

cudaError_t allocate_on_host(void** pointer, std::size_t size, Host kind) {
  return api_result(pointer, [&](Device& device) {
    device.streams.forbid_capture();
    return pointer_to(device.allocate_on_host(size, kind));
  });
}

cudaError_t release(void* pointer, std::initializer_list<Host> kinds,
                    const void* caller = nullptr) {
  return api_call([&](Device& device) {
    if (pointer == nullptr) return;
    const Region* const region = device.memory.find(address_of(pointer));
    require(region != nullptr && std::ranges::count(kinds, region->host) != 0);
    device.release(address_of(pointer), caller);
  });
}

cudaError_t require_managed(const void* pointer) {
  return api_call([&](Device& device) {
    const Region* const region = device.memory.find(address_of(pointer));
    require(region != nullptr && region->host == Host::managed);
  });
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the toolkit abbreviates.
extern "C" {

cudaError_t cudaMalloc(void** pointer, std::size_t size) {
  return api_result(pointer, [&](Device& device) {
    device.streams.forbid_capture();
    return pointer_to(device.allocate(size));
  });
}
cudaError_t cudaMallocPitch(void** pointer, std::size_t* pitch, std::size_t width,
                            std::size_t height) {
  *pitch = round_up(width, 512);
  return cudaMalloc(pointer, *pitch * height);
}
cudaError_t cudaMallocAsync(void** pointer, std::size_t size, cudaStream_t stream) {
  return api_result(
      pointer, [&](Device& device) { return pointer_to(device.allocate_in_order(size, stream)); });
}
cudaError_t cudaMallocManaged(void** pointer, std::size_t size, unsigned) {
  return allocate_on_host(pointer, size, Host::managed);
}

cudaError_t cudaFree(void* pointer) {
  return release(pointer, {Host::none, Host::managed}, __builtin_return_address(0));
}
cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return api_call([&](Device& device) {
    if (pointer != nullptr) device.release_in_order(address_of(pointer), stream);
  });
}

cudaError_t cudaMallocHost(void** pointer, std::size_t size) {
  return allocate_on_host(pointer, size, Host::pinned);
}
cudaError_t cudaHostAlloc(void** pointer, std::size_t size, unsigned) {
  return cudaMallocHost(pointer, size);
}
cudaError_t cudaFreeHost(void* pointer) { return release(pointer, {Host::pinned}); }
cudaError_t cudaHostRegister(void* pointer, std::size_t size, unsigned) {
  return api_call([&](Device& device) {
    require(pointer != nullptr && size != 0 && !is_device_address(address_of(pointer)));
    require(device.memory.find(address_of(pointer)) == nullptr,
            Status::host_memory_already_registered);
    device.memory.register_host(address_of(pointer), size, "registered host memory");
  });
}
cudaError_t cudaHostUnregister(void* pointer) { return release(pointer, {Host::registered}); }
cudaError_t cudaHostGetDevicePointer(void** on_device, void* on_host, unsigned) {
  return api_result(on_device, [&](Device& device) {
    require(!is_device_address(address_of(on_host)) &&
            device.memory.find(address_of(on_host)) != nullptr);
    return on_host;
  });
}

// Where managed memory lies changes no result.
cudaError_t cudaMemPrefetchAsync(const void* pointer, std::size_t, cudaMemLocation, unsigned,
                                 cudaStream_t) {
  return require_managed(pointer);
}
cudaError_t cudaMemAdvise(const void* pointer, std::size_t, cudaMemoryAdvise, cudaMemLocation) {
  return require_managed(pointer);
}

cudaError_t cudaMemGetInfo(std::size_t* available, std::size_t* total) {
  *available = Device::instance().gpu.memory_bytes - Device::instance().memory.bytes_in_use();
  *total = Device::instance().gpu.memory_bytes;
  return cudaSuccess;
}
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return api_result(attributes, [&](Device& device) {
    cudaPointerAttributes found{};
    const Region* const region = device.memory.find(address_of(pointer));
    found.type = region == nullptr               ? cudaMemoryTypeUnregistered
                 : region->host == Host::none    ? cudaMemoryTypeDevice
                 : region->host == Host::managed ? cudaMemoryTypeManaged
                                                 : cudaMemoryTypeHost;
    found.device = region != nullptr ? 0 : cudaInvalidDeviceId;
    if (region != nullptr) found.devicePointer = const_cast<void*>(pointer);
    if (found.type != cudaMemoryTypeDevice) found.hostPointer = const_cast<void*>(pointer);
    return found;
  });
}

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t size, cudaMemcpyKind kind) {
  return copy(to, from, size, kind, std::nullopt);
}
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return copy(to, from, size, kind, stream);
}
cudaError_t cudaMemcpy2D(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
                         std::size_t width, std::size_t height, cudaMemcpyKind kind) {
  return copy({address_of(to), to_pitch}, {address_of(from), from_pitch}, width, height, kind,
              std::nullopt);
}
cudaError_t cudaMemcpy2DAsync(void* to, std::size_t to_pitch, const void* from,
                              std::size_t from_pitch, std::size_t width, std::size_t height,
                              cudaMemcpyKind kind, cudaStream_t stream) {
  return copy({address_of(to), to_pitch}, {address_of(from), from_pitch}, width, height, kind,
              stream);
}

cudaError_t cudaMemset(void* to, int value, std::size_t size) {
  return fill({address_of(to), size}, value, size, 1, std::nullopt);
}
cudaError_t cudaMemsetAsync(void* to, int value, std::size_t size, cudaStream_t stream) {
  return fill({address_of(to), size}, value, size, 1, stream);
}
cudaError_t cudaMemset2D(void* to, std::size_t pitch, int value, std::size_t width,
                         std::size_t height) {
  return fill({address_of(to), pitch}, value, width, height, std::nullopt);
}
cudaError_t cudaMemset2DAsync(void* to, std::size_t pitch, int value, std::size_t width,
                              std::size_t height, cudaStream_t stream) {
  return fill({address_of(to), pitch}, value, width, height, stream);
}

cudaError_t cudaGetSymbolAddress(void** pointer, const void* symbol) {
  return api_result(
      pointer, [&](Device& device) { return pointer_to(device.loaded.variable(symbol).first); });
}
cudaError_t cudaGetSymbolSize(std::size_t* size, const void* symbol) {
  return api_result(size, [&](Device& device) { return device.loaded.variable(symbol).second; });
}
cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, std::size_t size,
                               std::size_t offset, cudaMemcpyKind kind) {
  return with_symbol(symbol, offset,
                     [&](void* to) { return copy(to, from, size, kind, std::nullopt); });
}
cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, std::size_t size,
                                    std::size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
  return with_symbol(symbol, offset, [&](void* to) { return copy(to, from, size, kind, stream); });
}
cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, std::size_t size, std::size_t offset,
                                 cudaMemcpyKind kind) {
  return with_symbol(symbol, offset,
                     [&](void* from) { return copy(to, from, size, kind, std::nullopt); });
}
cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, std::size_t size,
                                      std::size_t offset, cudaMemcpyKind kind,
                                      cudaStream_t stream) {
  return with_symbol(symbol, offset,
                     [&](void* from) { return copy(to, from, size, kind, stream); });
}

KASSAY_PER_THREAD(cudaMallocAsync, _ptsz, 3);
KASSAY_PER_THREAD(cudaFreeAsync, _ptsz, 2);
KASSAY_ALIAS(cudaMemPrefetchAsync, _ptsz);
KASSAY_PER_THREAD(cudaMemcpy, _ptds, 4);
KASSAY_PER_THREAD(cudaMemcpyAsync, _ptsz, 5);
KASSAY_PER_THREAD(cudaMemcpy2D, _ptds, 7);
KASSAY_PER_THREAD(cudaMemcpy2DAsync, _ptsz, 8);
KASSAY_PER_THREAD(cudaMemset, _ptds, 3);
KASSAY_PER_THREAD(cudaMemsetAsync, _ptsz, 4);
KASSAY_PER_THREAD(cudaMemset2D, _ptds, 5);
KASSAY_PER_THREAD(cudaMemset2DAsync, _ptsz, 6);
KASSAY_PER_THREAD(cudaMemcpyToSymbol, _ptds, 5);
KASSAY_PER_THREAD(cudaMemcpyToSymbolAsync, _ptsz, 6);
KASSAY_PER_THREAD(cudaMemcpyFromSymbol, _ptds, 5);
KASSAY_PER_THREAD(cudaMemcpyFromSymbolAsync, _ptsz, 6);

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
