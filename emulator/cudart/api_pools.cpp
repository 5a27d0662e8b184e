// The runtime API: memory pools. Each allocation has bounds of its own, so a pool holds no memory.
#include "cudart/api.hpp"
#include "cudart/per_thread.hpp"

using namespace kassay::emulator;

namespace {

struct Pool {};

Handles<Pool>& pools() {
  static auto& all = *new Handles<Pool>;
  return all;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the toolkit abbreviates.
extern "C" {

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) {
  return api_result(pool, [&](Device&) {
    require(device == 0, Status::invalid_device);
    static auto* const own = pools().add<cudaMemPool_t>({});
    return own;
  });
}
cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* pool, int device) {
  return cudaDeviceGetDefaultMemPool(pool, device);
}
cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  return api_result(pool, [&](Device& device) {
    require(properties != nullptr);
    if (properties->location.type != cudaMemLocationTypeDevice)
      device.refuse_as_unsupported("a memory pool that is not on the device");
    require(properties->location.id == 0, Status::invalid_device);
    return pools().add<cudaMemPool_t>({});
  });
}
cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  return api_call([&](Device&) { pools().remove(pool); });
}
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, std::size_t) {
  return api_call([&](Device&) { pools()[pool]; });
}
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr, void* value) {
  return api_call([&](Device&) {
    pools()[pool];
    require(value != nullptr);
  });
}
cudaError_t cudaMallocFromPoolAsync(void** pointer, std::size_t size, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  return api_result(pointer, [&](Device& device) {
    pools()[pool];
    return pointer_to(device.allocate_in_order(size, stream));
  });
}
KASSAY_PER_THREAD(cudaMallocFromPoolAsync, _ptsz, 4);

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
