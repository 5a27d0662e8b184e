// CUTLASS's GEMMs for Hopper, one for each VARIANT. The first is warp-specialised, in clusters of
// two by two. As a program, it prints a digest of one product.
#include <cutlass/cutlass.h>

#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cstdio>
#include <cute/tensor.hpp>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
#include <tuple>
#include <vector>

namespace gemm = cutlass::gemm;
namespace epilogue = cutlass::epilogue;
using cute::_1, cute::_2, cute::_64, cute::_128, cute::Shape;
using Rows = cutlass::layout::RowMajor;
using Columns = cutlass::layout::ColumnMajor;

template <class Element, class LayoutOfB, class Tile, class Cluster, class Loop, class End,
          class Tiles = void>
struct Variant {
  using Factor = Element;
  static constexpr int kRun = 16 / sizeof(Element);
  using Epilogue = typename epilogue::collective::CollectiveBuilder<
      cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Tile, Cluster,
      epilogue::collective::EpilogueTileAuto, float, float, float, Rows, 4, float, Rows, 4,
      End>::CollectiveOp;
  using Mainloop = typename gemm::collective::CollectiveBuilder<
      cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Element, Rows, kRun, Element, LayoutOfB,
      kRun, float, Tile, Cluster,
      gemm::collective::StageCountAutoCarveout<sizeof(typename Epilogue::SharedStorage)>,
      Loop>::CollectiveOp;
  using Gemm = gemm::device::GemmUniversalAdapter<
      gemm::kernel::GemmUniversal<Shape<int, int, int, int>, Mainloop, Epilogue, Tiles>>;
};

using Square = Shape<_128, _128, _64>;
using Cooperative = gemm::KernelTmaWarpSpecializedCooperative;
using Together = epilogue::TmaWarpSpecializedCooperative;
using Chosen = std::tuple_element_t<
    VARIANT,
    std::tuple<
        Variant<cutlass::half_t, Rows, Square, Shape<_2, _2, _1>, Cooperative, Together>,
        Variant<cutlass::bfloat16_t, Columns, Shape<_64, _128, _64>, Shape<_2, _1, _1>,
                gemm::KernelTmaWarpSpecializedPingpong, epilogue::TmaWarpSpecialized>,
        Variant<cutlass::float_e4m3_t, Columns, Shape<_128, _128, _128>, Shape<_1, _2, _1>,
                Cooperative, Together>,
        Variant<cutlass::tfloat32_t, Rows, Shape<_128, _128, cute::_32>, Shape<_2, _1, _1>,
                Cooperative, Together>,
        Variant<cutlass::half_t, Columns, Square, Shape<_1, _1, _1>,
                gemm::KernelCpAsyncWarpSpecializedCooperative, epilogue::NoSmemWarpSpecialized>,
        Variant<cutlass::half_t, Columns, Square, Shape<_2, _1, _1>, gemm::KernelTma,
                epilogue::NoSmemWarpSpecialized>,
        Variant<cutlass::half_t, Columns, Square, Shape<_2, _1, _1>, Cooperative, Together,
                gemm::StreamKScheduler>>>;
using Gemm = Chosen::Gemm;
using Factor = Chosen::Factor;

template <class Stride>
Stride stride_of(int pitch) {
  Stride stride{};
  if constexpr (cute::is_static_v<std::decay_t<decltype(cute::get<0>(stride))>>) {
    cute::get<1>(stride) = pitch;
  } else {
    cute::get<0>(stride) = pitch;
  }
  return stride;
}

extern "C" int call_gemm(const Factor* a, const Factor* b, float* c, int m, int n, int k,
                         float alpha, float beta, void* workspace, cudaStream_t stream) {
  using Kernel = Gemm::GemmKernel;
  const auto of_c = stride_of<Kernel::StrideC>(n);
  const int pitch_of_b = std::is_same_v<Gemm::LayoutB, Rows> ? n : k;
  const Gemm::Arguments arguments{
      gemm::GemmUniversalMode::kGemm,
      {m, n, k, 1},
      {a, stride_of<Kernel::StrideA>(k), b, stride_of<Kernel::StrideB>(pitch_of_b)},
      {{alpha, beta}, c, of_c, c, of_c}};
  return static_cast<int>(Gemm().run(arguments, workspace, stream));
}

template <class T>
T* drawn(std::size_t count) {
  static unsigned state = 1;
  std::vector<T> values(count);
  for (T& value : values)
    value = T(static_cast<float>((state = state * 1664525 + 1013904223) >> 16) / 16384 - 2);
  T* on_device = nullptr;
  cudaMalloc(&on_device, count * sizeof(T));
  cudaMemcpy(on_device, values.data(), count * sizeof(T), cudaMemcpyHostToDevice);
  return on_device;
}

int main() {
  constexpr int m = 328, n = 400, k = 1168;
  const Factor* const a = drawn<Factor>(m * k);
  const Factor* const b = drawn<Factor>(n * k);
  float* const c = drawn<float>(m * n);
  void* workspace = nullptr;
  cudaMalloc(&workspace, 64 << 20);
  const int status = call_gemm(a, b, c, m, n, k, 1.5F, 0.5F, workspace, nullptr);
  std::vector<unsigned> bits(m * n);
  const cudaError_t error = cudaMemcpy(bits.data(), c, 4 * bits.size(), cudaMemcpyDeviceToHost);
  unsigned long long digest = 0;
  for (const unsigned word : bits) digest = digest * 1000003 + word;
  std::printf("CUTLASS variant %d %016llx\n", VARIANT, digest);
  return status != 0 || error != cudaSuccess;
}
