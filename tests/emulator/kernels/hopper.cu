// The faults of Hopper's asynchronous instructions. Each launcher copies 512 small whole numbers
// from x to y, and has its fault when `faulty` is not 0.
#include <cooperative_groups.h>
#include <cuda.h>

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace {

constexpr int kCount = 512;
constexpr int kThreads = 128;
constexpr int kBytes = 4 * kCount;

__device__ unsigned shared_address(const void* pointer) {
  return __cvta_generic_to_shared(pointer);
}
__device__ void fence_proxy() { asm volatile("fence.proxy.async;" ::: "memory"); }

__device__ void copy_by_threads(float* to, const float* from, int count = kCount) {
  for (int i = threadIdx.x; i < count; i += kThreads) to[i] = from[i];
}

struct Mbarrier {
  __device__ void initialise(bool meets = true) {
    if (threadIdx.x == 0)
      asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(shared_address(this)) : "memory");
    fence_proxy();
    if (meets) __syncthreads();
  }
  __device__ void expect(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(this)),
                 "r"(bytes)
                 : "memory");
  }
  __device__ void expect_without_arriving(int bytes) {
    asm volatile("mbarrier.expect_tx.shared.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(bytes)
                 : "memory");
  }
  __device__ void load(float* to, const float* from, int bytes) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(shared_address(to)),
        "l"(from), "r"(bytes), "r"(shared_address(this))
        : "memory");
  }
  __device__ void load(float* to, const CUtensorMap* map, int row) {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, "
        "{0, %2}], [%3];" ::"r"(shared_address(to)),
        "l"(map), "r"(row), "r"(shared_address(this))
        : "memory");
  }
  __device__ bool try_wait(int parity) {
    int is_over;
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
        : "=r"(is_over)
        : "r"(shared_address(this)), "r"(parity)
        : "memory");
    return is_over != 0;
  }
  __device__ void wait(int parity) {
    while (!try_wait(parity)) {
    }
  }

  unsigned long long state;
};

__device__ void store_in_bulk(float* to, const float* from, int bytes) {
  asm volatile(
      "cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2; cp.async.bulk.commit_group;" ::
          "l"(to),
      "r"(shared_address(from)), "r"(bytes)
      : "memory");
}
__device__ void wait_until_read() { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }

enum class Load {
  sound,
  stale_parity,
  one_try,
  too_few_bytes,
  too_many_bytes,
  early_refill,
  early_use,
  unused_prefetch
};

// Two halves go through one buffer, each as two copies.
template <Load kFault>
__global__ void load_halves(const float* x, float* y) {
  __shared__ alignas(128) float tile[kCount / 2];
  __shared__ Mbarrier full;
  full.initialise(kFault != Load::early_use);
  for (int half = 0; half < (kFault == Load::unused_prefetch ? 3 : 2); ++half) {
    if (threadIdx.x == 0) {
      full.expect(kFault == Load::too_few_bytes    ? kBytes / 4
                  : kFault == Load::too_many_bytes ? kBytes
                                                   : kBytes / 2);
      for (int part = 0; part < 2; ++part)
        full.load(tile + part * kCount / 4, x + (half % 2 * 2 + part) * kCount / 4, kBytes / 4);
    }
    if (half == 2) return;
    if (kFault == Load::one_try) {
      full.try_wait(half);
    } else {
      full.wait(kFault == Load::stale_parity ? 0 : half);
    }
    copy_by_threads(y + half * kCount / 2, tile, kCount / 2);
    if (kFault != Load::early_refill) __syncthreads();
  }
}

enum class Expect { before_arrival, before_copy, after_copy, by_other_warp };

// The second half is expected apart from the arrival, and something must keep the phase open.
template <Expect kWhen>
__global__ void expect_twice(const float* x, float* y) {
  __shared__ alignas(128) float tile[kCount];
  __shared__ Mbarrier full;
  full.initialise();
  const auto expect_if = [&](Expect when) {
    if (kWhen == when) full.expect_without_arriving(kBytes / 2);
  };
  if (threadIdx.x == 0) {
    expect_if(Expect::before_arrival);
    full.expect(kBytes / 2);
    expect_if(Expect::before_copy);
    full.load(tile, x, kBytes / 2);
    expect_if(Expect::after_copy);
  }
  if (threadIdx.x == (kWhen == Expect::by_other_warp ? 32 : 0)) {
    expect_if(Expect::by_other_warp);
    full.load(tile + kCount / 2, x + kCount / 2, kBytes / 2);
  }
  full.wait(0);
  copy_by_threads(y, tile);
}

enum class Store { sound, no_fence, early_reuse, early_exit };

template <Store kFault>
__global__ void store_halves(const float* x, float* y) {
  __shared__ alignas(128) float tile[kCount / 2];
  for (int half = 0; half < 2; ++half) {
    copy_by_threads(tile, x + half * kCount / 2, kCount / 2);
    if (kFault != Store::no_fence) fence_proxy();
    __syncthreads();
    if (threadIdx.x == 0) {
      store_in_bulk(y + half * kCount / 2, tile, kBytes / 2);
      if (kFault != (half == 0 ? Store::early_reuse : Store::early_exit)) wait_until_read();
    }
    __syncthreads();
  }
}

enum class Product { sound, no_fence, early_reuse, early_sums, early_negation, early_magnitude };

// x is 64 rows of 8, and is multiplied by the identity.
template <Product kFault>
__global__ void multiply_by_identity(const float* x, float* y) {
  __shared__ alignas(128) float a[kCount];
  __shared__ alignas(128) float b[64];
  const auto place = [](int i) { return i / 64 * 64 + i % 8 / 4 * 32 + i / 8 % 8 * 4 + i % 4; };
  const auto descriptor = [](const float* matrix) {
    return shared_address(matrix) / 16 | 8ULL << 16 | 16ULL << 32;
  };
  for (int i = threadIdx.x; i < kCount; i += kThreads) a[place(i)] = x[i];
  if (threadIdx.x < 64) b[place(threadIdx.x)] = threadIdx.x % 9 == 0 ? 1 : 0;
  if (kFault != Product::no_fence) fence_proxy();
  __syncthreads();
  float sums[4] = {};
  asm volatile(
      "wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32 {%0, %1, %2, "
      "%3}, %4, %5, 1, 1, 1; wgmma.commit_group.sync.aligned;"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "l"(descriptor(a)), "l"(descriptor(b))
      : "memory");
  const auto wait = [&] {
    asm volatile("wgmma.wait_group.sync.aligned 0;"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])::"memory");
  };
  if (kFault == Product::early_negation)
    asm volatile("xor.b32 %0, %0, 0x80000000;" : "+f"(sums[0]));
  if (kFault == Product::early_magnitude)
    asm volatile("and.b32 %0, %0, 0x7fffffff;" : "+f"(sums[0]));
  if (kFault != Product::early_reuse && kFault != Product::early_sums) wait();
  __syncthreads();
  if (kFault != Product::early_sums) static_cast<volatile float*>(a)[threadIdx.x] = -1;
  if (kFault == Product::early_reuse) wait();
  float* const own = y + threadIdx.x / 32 * 128 + threadIdx.x % 32 * 2;
  for (int i = 0; i < 4; ++i) own[i / 2 * 64 + i % 2] = sums[i];
  wait();
}

enum class Exchange { sound, early_exit, no_barrier, early_start };

// Each block of a pair gets its half from the other.
template <Exchange kFault>
__global__ void __cluster_dims__(2) exchange_halves(const float* x, float* y) {
  __shared__ float tile[kCount / 2];
  __shared__ int visitor;
  const cooperative_groups::cluster_group cluster = cooperative_groups::this_cluster();
  const int other = 1 - cluster.block_rank();
  if (kFault != Exchange::early_start) cluster.sync();
  if (threadIdx.x == 0) *cluster.map_shared_rank(&visitor, other) = 1;
  copy_by_threads(tile, x + other * kCount / 2, kCount / 2);
  kFault == Exchange::no_barrier ? __syncthreads() : cluster.sync();
  copy_by_threads(y + cluster.block_rank() * kCount / 2, cluster.map_shared_rank(tile, other),
                  kCount / 2);
  if (kFault != Exchange::early_exit) cluster.sync();
}

__device__ float between[kCount];

__global__ void produce(const float* x) {
  cudaTriggerProgrammaticLaunchCompletion();
  copy_by_threads(between, x);
}

template <bool kWaits>
__global__ void consume(float* y) {
  if (kWaits) cudaGridDependencySynchronize();
  copy_by_threads(y, between);
  cudaGridDependencySynchronize();
  for (int i = threadIdx.x; i < kCount; i += kThreads) between[i] = -1;
}

// It triggers while its copy is in flight.
__global__ void consume_in_bulk(float* y) {
  __shared__ alignas(128) float tile[kCount];
  __shared__ Mbarrier full;
  full.initialise();
  if (threadIdx.x == 0) {
    full.expect(kBytes);
    full.load(tile, between, kBytes);
  }
  __syncthreads();
  cudaTriggerProgrammaticLaunchCompletion();
  full.wait(0);
  copy_by_threads(y, tile);
}

template <bool kWaits>
__global__ void overwrite() {
  if (kWaits) cudaGridDependencySynchronize();
  for (int i = threadIdx.x; i < kCount; i += kThreads) between[i] = -1;
}

// Boxes of 12 rows of 16, of which the last goes past the 32 rows of x.
constexpr int kBoxRows = 12;

__device__ void load_boxes(const CUtensorMap* map, float* y) {
  __shared__ alignas(128) float tile[3 * kBoxRows * 16];
  __shared__ Mbarrier full;
  full.initialise();
  if (threadIdx.x == 0) {
    full.expect(sizeof tile);
    for (int row = 0; row < 32; row += kBoxRows) full.load(tile + 16 * row, map, row);
  }
  full.wait(0);
  copy_by_threads(y, tile);
}

__global__ void load_tensor(const __grid_constant__ CUtensorMap map, float* y) {
  load_boxes(&map, y);
}

__global__ void load_zeros(const __grid_constant__ CUtensorMap map) {
  __shared__ alignas(128) float tile[kBoxRows * 16];
  __shared__ Mbarrier full;
  full.initialise();
  if (threadIdx.x == 0) {
    full.expect(sizeof tile);
    full.load(tile, &map, 32);
  }
  full.wait(0);
}

__device__ CUtensorMap map_on_device;

__device__ void acquire_map() {
  asm volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(&map_on_device)
               : "memory");
}

enum class Acquire { sound, never, before_release };

template <Acquire kFault>
__global__ void load_with_own_map(const __grid_constant__ CUtensorMap given, const float* x,
                                  float* y) {
  if (threadIdx.x == 0) {
    map_on_device = given;
    asm volatile("tensormap.replace.tile.global_address.b1024.b64 [%0], %1;" ::"l"(&map_on_device),
                 "l"(x)
                 : "memory");
    if (kFault == Acquire::before_release) acquire_map();
    asm volatile("fence.proxy.tensormap::generic.release.gpu;" ::: "memory");
    if (kFault == Acquire::sound) acquire_map();
  }
  load_boxes(&map_on_device, y);
}

__global__ void write_map(const __grid_constant__ CUtensorMap given) {
  map_on_device = {};
  asm volatile("" ::: "memory");
  map_on_device = given;
  asm volatile("fence.proxy.tensormap::generic.release.gpu;" ::: "memory");
}

template <bool kWaits>
__global__ void load_with_earlier_map(float* y) {
  if (kWaits) cudaGridDependencySynchronize();
  acquire_map();
  load_boxes(&map_on_device, y);
}

template <class... Arguments>
void launch_dependent(void (*kernel)(Arguments...), cudaStream_t stream, Arguments... arguments) {
  cudaLaunchAttribute attribute{cudaLaunchAttributeProgrammaticStreamSerialization};
  attribute.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t how{1, kThreads, 0, stream, &attribute, 1};
  cudaLaunchKernelEx(&how, kernel, arguments...);
}

CUtensorMap map_of(const float* x, cuuint64_t rows) {
  void* encode = nullptr;
  cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000, cudaEnableDefault);
  const cuuint64_t extents[] = {16, rows};
  const cuuint64_t stride = 64;
  const cuuint32_t box[] = {16, kBoxRows};
  const cuuint32_t steps[] = {1, 1};
  CUtensorMap map{};
  reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(encode)(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32,
                                                              2, const_cast<float*>(x), extents,
                                                              &stride, box, steps, {}, {}, {}, {});
  return map;
}

// Its three warpgroups start with 168 registers each.
template <int kTaken>
__global__ void __launch_bounds__(3 * kThreads, 1) share_registers(const float* x, float* y) {
  if (threadIdx.x < kThreads) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    copy_by_threads(y, x);
    __syncthreads();
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kTaken));
    __syncthreads();
  }
}

}  // namespace

#define LAUNCHER(name) EXPORT void name(const float* x, float* y, int faulty, cudaStream_t stream)
#define TWINS(name, kernel, sound, fault, blocks, threads)                               \
  LAUNCHER(name) {                                                                       \
    (faulty != 0 ? kernel<fault> : kernel<sound>)<<<blocks, threads, 0, stream>>>(x, y); \
  }
#define FAULT(kernel, Kind, fault, blocks) \
  TWINS(kernel##_##fault, kernel, Kind::sound, Kind::fault, blocks, kThreads)

FAULT(load_halves, Load, stale_parity, 1)
FAULT(load_halves, Load, one_try, 1)
FAULT(load_halves, Load, too_few_bytes, 1)
FAULT(load_halves, Load, too_many_bytes, 1)
FAULT(load_halves, Load, early_refill, 1)
FAULT(load_halves, Load, early_use, 1)
FAULT(load_halves, Load, unused_prefetch, 1)
FAULT(store_halves, Store, no_fence, 1)
FAULT(store_halves, Store, early_reuse, 1)
FAULT(store_halves, Store, early_exit, 1)
FAULT(multiply_by_identity, Product, no_fence, 1)
FAULT(multiply_by_identity, Product, early_reuse, 1)
FAULT(multiply_by_identity, Product, early_sums, 1)
FAULT(multiply_by_identity, Product, early_negation, 1)
FAULT(multiply_by_identity, Product, early_magnitude, 1)
FAULT(exchange_halves, Exchange, early_exit, 2)
FAULT(exchange_halves, Exchange, no_barrier, 2)
FAULT(exchange_halves, Exchange, early_start, 2)
TWINS(expect_after_copy, expect_twice, Expect::before_copy, Expect::after_copy, 1, kThreads)
TWINS(expect_by_other_warp, expect_twice, Expect::before_arrival, Expect::by_other_warp, 1,
      kThreads)
TWINS(too_many_registers, share_registers, 232, 240, 1, 3 * kThreads)

LAUNCHER(dependent_launch) {
  produce<<<1, kThreads, 0, stream>>>(x);
  launch_dependent(faulty != 0 ? consume<false> : consume<true>, stream, y);
}

LAUNCHER(dependent_store) {
  produce<<<1, kThreads, 0, stream>>>(x);
  consume_in_bulk<<<1, kThreads, 0, stream>>>(y);
  launch_dependent(faulty != 0 ? overwrite<false> : overwrite<true>, stream);
}

LAUNCHER(dependent_map) {
  write_map<<<1, 1, 0, stream>>>(map_of(x, 32));
  launch_dependent(faulty != 0 ? load_with_earlier_map<false> : load_with_earlier_map<true>, stream,
                   y);
}

LAUNCHER(map_past_the_end) {
  load_tensor<<<1, kThreads, 0, stream>>>(map_of(x, faulty != 0 ? 36 : 32), y);
}

LAUNCHER(map_before_the_start) {
  load_zeros<<<1, kThreads, 0, stream>>>(map_of(faulty != 0 ? x - 16 : x, 32));
  load_tensor<<<1, kThreads, 0, stream>>>(map_of(x, 32), y);
}

LAUNCHER(map_not_acquired) {
  (faulty != 0
       ? load_with_own_map<Acquire::never>
       : load_with_own_map<Acquire::sound>)<<<1, kThreads, 0, stream>>>(map_of(y, 32), x, y);
}

LAUNCHER(map_acquired_early) {
  (faulty != 0
       ? load_with_own_map<Acquire::before_release>
       : load_with_own_map<Acquire::sound>)<<<1, kThreads, 0, stream>>>(map_of(y, 32), x, y);
}
