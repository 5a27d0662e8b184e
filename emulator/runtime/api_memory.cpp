// The runtime API: allocation, copies and fills.
#include <fmt/core.h>

#include <cstring>

#include "runtime/device.hpp"

using namespace kassay::emulator;

namespace {

// Rows of bytes, on the host or on the device.
struct Span {
  u64 address;
  u64 pitch;
};

// The bytes behind an address. Host memory has no region.
struct Bytes {
  Region* region;
  u64 offset;
  u8* data;
};

void refuse_copy(Device& device, const Region& region, u64 offset, u64 size, Fault fault,
                 const char* why) {
  if (region.is_operand) {
    device.monitor.findings.add(
        {fault, fmt::format("a copy or fill of {} bytes at byte {} of {} {}", size,
                            static_cast<s64>(offset - region.origin), region.name, why)});
  }
  require(fault == Fault::write_to_input);
}

Bytes resolve(Device& device, u64 address, u64 size, bool writes) {
  if (!is_device_address(address)) return {nullptr, 0, static_cast<u8*>(pointer_to(address))};
  Region* const region = device.memory.find(address);
  require(region != nullptr);
  const u64 offset = GlobalMemory::offset_of(address);
  const bool outside =
      offset < region->begin || offset > region->end || size > region->end - offset;
  if (outside || (writes && region->is_operand && !region->all_written &&
                  std::memchr(region->states() + offset, kPadding, size) != nullptr)) {
    refuse_copy(device, *region, offset, size, Fault::out_of_bounds, "is out of bounds");
  }
  if (writes && region->is_operand && !region->writable) {
    refuse_copy(device, *region, offset, size, Fault::write_to_input, "writes to an input");
  }
  return {region, offset, region->data.get() + offset};
}

bool is_operand(Device& device, u64 address) {
  const Region* region = device.memory.find(address);
  return region != nullptr && region->is_operand;
}

// With no stream the call blocks, and matters to the watch only if it touches an operand.
void issue(Device& device, std::optional<cudaStream_t> stream, bool touches_operand,
           const char* name, Work work) {
  device.require_healthy();
  if (!stream) device.streams.forbid_capture();
  device.streams.issue(stream.value_or(nullptr), stream || touches_operand ? name : "",
                       std::move(work));
  if (!stream) device.streams.synchronise(nullptr);
}

cudaError_t copy(Span to, Span from, u64 width, u64 height, cudaMemcpyKind kind,
                 std::optional<cudaStream_t> stream) {
  return api_call([&](Device& device) {
    if (width == 0 || height == 0) return;
    require(to.address != 0 && from.address != 0);
    require(width <= to.pitch && width <= from.pitch, cudaErrorInvalidPitchValue);
    require(is_device_address(to.address) ||
            (kind != cudaMemcpyHostToDevice && kind != cudaMemcpyDeviceToDevice));
    require(is_device_address(from.address) ||
            (kind != cudaMemcpyDeviceToHost && kind != cudaMemcpyDeviceToDevice));
    issue(device, stream, is_operand(device, to.address) || is_operand(device, from.address),
          "a copy", [=, &device] {
            for (u64 row = 0; row < height; ++row) {
              const Bytes source = resolve(device, from.address + row * from.pitch, width, false);
              const Bytes target = resolve(device, to.address + row * to.pitch, width, true);
              std::memmove(target.data, source.data, width);
              if (target.region == nullptr) continue;
              if (source.region == nullptr) {
                target.region->set_states(target.offset, width, kWritten);
              } else {
                device.monitor.unwritten.copied(*target.region, target.offset, *source.region,
                                                source.offset, width);
              }
            }
          });
  });
}

cudaError_t copy(void* to, const void* from, u64 size, cudaMemcpyKind kind,
                 std::optional<cudaStream_t> stream) {
  return copy({address_of(to), size}, {address_of(from), size}, size, 1, kind, stream);
}

cudaError_t fill(Span to, int value, u64 width, u64 height, std::optional<cudaStream_t> stream) {
  return api_call([&](Device& device) {
    if (width == 0 || height == 0) return;
    require(is_device_address(to.address) && width <= to.pitch);
    issue(device, stream, is_operand(device, to.address), "a fill", [=, &device] {
      for (u64 row = 0; row < height; ++row) {
        const Bytes target = resolve(device, to.address + row * to.pitch, width, true);
        std::memset(target.data, value, width);
        target.region->set_states(target.offset, width, kWritten);
      }
    });
  });
}

template <class Copy>
cudaError_t with_symbol(const void* symbol, std::size_t offset, Copy copy_at) {
  void* start = nullptr;
  const cudaError_t error = cudaGetSymbolAddress(&start, symbol);
  return error != cudaSuccess ? error : copy_at(pointer_to(address_of(start) + offset));
}

void* allocate(Device& device, u64 size) {
  device.require_healthy();
  return size == 0 ? nullptr
                   : pointer_to(device.memory.allocate(
                         size, fmt::format("an allocation of {} bytes", size)));
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the toolkit abbreviates.
extern "C" {

cudaError_t cudaMalloc(void** pointer, std::size_t size) {
  return api_result(pointer, [&](Device& device) {
    device.streams.forbid_capture();
    return allocate(device, size);
  });
}
cudaError_t cudaMallocPitch(void** pointer, std::size_t* pitch, std::size_t width,
                            std::size_t height) {
  *pitch = round_up(width, 512);
  return cudaMalloc(pointer, *pitch * height);
}
cudaError_t cudaMallocAsync(void** pointer, std::size_t size, cudaStream_t) {
  return api_result(pointer, [&](Device& device) { return allocate(device, size); });
}
cudaError_t cudaMallocManaged(void**, std::size_t, unsigned) {
  return api_call([](Device& device) { device.refuse_as_unsupported("managed memory"); });
}

cudaError_t cudaFree(void* pointer) {
  return api_call([&](Device& device) {
    if (pointer == nullptr) return;
    device.streams.forbid_capture();
    device.streams.synchronise_all();
    device.release(address_of(pointer));
  });
}
cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return api_call([&](Device& device) {
    if (pointer == nullptr) return;
    if (!device.streams[stream].capture) return device.release(address_of(pointer));
    // A graph uses the memory at each replay, so it goes when the last copy of the graph does.
    const std::shared_ptr<void> owner(
        pointer, [&device](void* kept) { device.memory.release(address_of(kept)); });
    device.streams.issue(stream, "", [&device, owner] {
      if (Region* region = device.memory.find(address_of(owner.get())))
        region->set_states(0, region->size, kUnwritten);
    });
  });
}

cudaError_t cudaMallocHost(void** pointer, std::size_t size) {
  return api_result(pointer, [&](Device&) { return operator new(size, std::align_val_t{256}); });
}
cudaError_t cudaHostAlloc(void** pointer, std::size_t size, unsigned) {
  return cudaMallocHost(pointer, size);
}
cudaError_t cudaFreeHost(void* pointer) {
  operator delete(pointer, std::align_val_t{256});
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* available, std::size_t* total) {
  *available = kMaxAllocationBytes - Device::instance().memory.bytes_in_use();
  *total = kMaxAllocationBytes;
  return cudaSuccess;
}
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return api_result(attributes, [&](Device& device) {
    cudaPointerAttributes found{};
    const bool on_device = device.memory.find(address_of(pointer)) != nullptr;
    found.type = on_device ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered;
    found.device = on_device ? 0 : cudaInvalidDeviceId;
    (on_device ? found.devicePointer : found.hostPointer) = const_cast<void*>(pointer);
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

KASSAY_ALIAS(cudaMallocAsync, _ptsz);
KASSAY_ALIAS(cudaFreeAsync, _ptsz);
KASSAY_ALIAS(cudaMemcpy, _ptds);
KASSAY_ALIAS(cudaMemcpyAsync, _ptsz);
KASSAY_ALIAS(cudaMemcpy2D, _ptds);
KASSAY_ALIAS(cudaMemcpy2DAsync, _ptsz);
KASSAY_ALIAS(cudaMemset, _ptds);
KASSAY_ALIAS(cudaMemsetAsync, _ptsz);
KASSAY_ALIAS(cudaMemset2D, _ptds);
KASSAY_ALIAS(cudaMemset2DAsync, _ptsz);
KASSAY_ALIAS(cudaMemcpyToSymbol, _ptds);
KASSAY_ALIAS(cudaMemcpyToSymbolAsync, _ptsz);
KASSAY_ALIAS(cudaMemcpyFromSymbol, _ptds);
KASSAY_ALIAS(cudaMemcpyFromSymbolAsync, _ptsz);

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
