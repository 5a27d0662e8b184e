#include "runtime.hpp"

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>

#include "kassay/emulator/control.hpp"

namespace conformance {
namespace {

// Finds a function of the runtime, with the type that the toolkit's header gives it.
#define CUDA(name) reinterpret_cast<decltype(&(name))>(find(#name))

class Runtime {
 public:
  explicit Runtime(const std::string& path) : library_(dlopen(path.c_str(), RTLD_NOW)) {
    if (library_ == nullptr) throw std::runtime_error(dlerror());
    if (void* const control = dlsym(library_, kassay::emulator::kControlSymbol))
      reinterpret_cast<kassay::emulator::ControlFunction>(control)()->emulate("h100");
    for (void*& buffer : buffers_) check(CUDA(cudaMalloc)(&buffer, kBufferBytes), "cudaMalloc");
  }

  std::string device() {
    cudaDeviceProp properties{};
    check(CUDA(cudaGetDeviceProperties)(&properties, 0), "cudaGetDeviceProperties");
    return properties.name;
  }

  Results results(const std::vector<Form>& forms) {
    const cudaLibrary_t module = load(module_for(forms));
    Results results;
    for (std::size_t index = 0; index < forms.size(); ++index) {
      const Form& form = forms[index];
      const std::vector<u64> operands = operands_for(form);
      std::vector<u64>& values = results[form.name];
      if (!values.empty()) throw std::logic_error("two forms are named " + form.name);
      values.resize(form.results.size() * kLanes);
      check(CUDA(cudaMemcpy)(buffers_[0], operands.data(), 8 * operands.size(),
                             cudaMemcpyHostToDevice),
            form.name);
      check(CUDA(cudaMemset)(buffers_[1], 0, 8 * values.size()), form.name);
      if (form.map) check(encode(*form.map), "the map of " + form.name);
      check(launch(kernel(module, fmt::format("form_{}", index)), kLanes / form.threads,
                   form.threads),
            form.name);
      check(CUDA(cudaMemcpy)(values.data(), buffers_[1], 8 * values.size(), cudaMemcpyDeviceToHost),
            form.name);
    }
    return results;
  }

  Results statuses() {
    const cudaLibrary_t module = load(
        ".version 8.1\n.target sm_80\n.address_size 64\n"
        ".visible .entry any() { ret; }\n"
        ".visible .entry bounded() .maxntid 64, 1, 1 { ret; }\n"
        ".visible .entry exact() .reqntid 64, 1, 1 { ret; }\n");
    const cudaKernel_t any = kernel(module, "any");
    Results found;
    const auto note = [&](const std::string& name, cudaError_t status) {
      found["status of " + name] = {status, CUDA(cudaGetLastError)()};
    };
    note("an empty grid", launch(any, 0, 32));
    note("an empty block", launch(any, 1, 0));
    note("grid y of 65535", launch(any, dim3(1, 65535), 1));
    note("grid y of 65536", launch(any, dim3(1, 65536), 1));
    note("grid z of 65536", launch(any, dim3(1, 1, 65536), 1));
    note("grid x of 2^31", launch(any, 1U << 31, 1));
    note("a block of 1025", launch(any, 1, 1025));
    note("a block of 32 by 33", launch(any, 1, dim3(32, 33)));
    note("block z of 65", launch(any, 1, dim3(1, 1, 65)));
    note("a block over .maxntid", launch(kernel(module, "bounded"), 1, 96));
    note("a block unlike .reqntid", launch(kernel(module, "exact"), 1, 32));
    note("48 KiB of shared memory", launch(any, 1, 32, 48 << 10));
    note("49 KiB of shared memory", launch(any, 1, 32, 49 << 10));
    note("asking for 1 MiB",
         CUDA(cudaFuncSetAttribute)(any, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20));
    note("asking for 64 KiB",
         CUDA(cudaFuncSetAttribute)(any, cudaFuncAttributeMaxDynamicSharedMemorySize, 64 << 10));
    note("64 KiB after asking", launch(any, 1, 32, 64 << 10));
    note("a huge cooperative grid",
         CUDA(cudaLaunchCooperativeKernel)(any, 100000, 32, nullptr, 0, nullptr));
    cudaKernel_t missing = nullptr;
    note("an unknown kernel", CUDA(cudaLibraryGetKernel)(&missing, module, "missing"));
    std::size_t offset = 0;
    note("a parameter past the last", CUDA(cudaFuncGetParamInfo)(any, 0, &offset, &offset));
    note("a fill past the end", CUDA(cudaMemset)(buffers_[0], 0, std::size_t{1} << 30));
    note("freeing the middle", CUDA(cudaFree)(static_cast<char*>(buffers_[0]) + 256));

    cudaStream_t stream = nullptr;
    check(CUDA(cudaStreamCreate)(&stream), "cudaStreamCreate");
    const auto during_capture = [&](const std::string& name, const auto& act) {
      check(CUDA(cudaStreamBeginCapture)(stream, cudaStreamCaptureModeGlobal), name);
      note(name + " in a capture", act());
      cudaGraph_t graph = nullptr;
      note("ending a capture after " + name, CUDA(cudaStreamEndCapture)(stream, &graph));
    };
    void* pointer = nullptr;
    during_capture("cudaMalloc", [&] { return CUDA(cudaMalloc)(&pointer, 16); });
    during_capture("cudaStreamSynchronize", [&] { return CUDA(cudaStreamSynchronize)(stream); });
    during_capture("cudaDeviceSynchronize", [&] { return CUDA(cudaDeviceSynchronize)(); });
    during_capture("the default stream", [&] { return launch(any, 1, 32); });
    return found;
  }

  void add_cluster_statuses(Results& found) {
    const cudaLibrary_t module = load(
        ".version 8.1\n.target sm_90\n.address_size 64\n"
        ".visible .entry any() { ret; }\n"
        ".visible .entry pair() .explicitcluster .reqnctapercluster 2, 1, 1 { ret; }\n"
        ".visible .entry explicit() .explicitcluster { ret; }\n"
        ".visible .entry few() .maxclusterrank 2 { ret; }\n");
    const auto note = [&](const std::string& name, cudaError_t status, int value = 0) {
      found["status of " + name] = {status, CUDA(cudaGetLastError)(), static_cast<unsigned>(value)};
    };
    cudaLaunchAttribute attribute{.id = cudaLaunchAttributeClusterDimension};
    const auto shape = [&](dim3 grid, dim3 cluster, unsigned threads = 32, std::size_t bytes = 0) {
      attribute.val.clusterDim = {cluster.x, cluster.y, cluster.z};
      return cudaLaunchConfig_t{grid, threads, bytes, nullptr, &attribute, 1};
    };
    const auto in_clusters = [&](const std::string& name, dim3 grid, dim3 cluster) {
      const cudaLaunchConfig_t how = shape(grid, cluster);
      return CUDA(cudaLaunchKernelExC)(&how, kernel(module, name), nullptr);
    };
    const cudaKernel_t any = kernel(module, "any");
    for (const unsigned size : {0, 1, 3, 5, 8, 10, 16})
      note(fmt::format("240 blocks in clusters of {}", size), in_clusters("any", 240, size));
    note("clusters of 0 by 0 by 0", in_clusters("any", 4, dim3(0, 0, 0)));
    note("3 blocks in clusters of 2", in_clusters("any", 3, 2));
    note("2 by 3 blocks in clusters of 2 by 2", in_clusters("any", dim3(2, 3), dim3(2, 2)));
    note("3 blocks in pairs", launch(kernel(module, "pair"), 3, 32));
    note("pairs in clusters of 2", in_clusters("pair", 4, 2));
    note("pairs in clusters of 4", in_clusters("pair", 4, 4));
    note("explicit clusters of no size", launch(kernel(module, "explicit"), 4, 32));
    note("clusters over .maxclusterrank", in_clusters("few", 4, 4));
    const auto largest = [&](const std::string& name) {
      int size = 0;
      const cudaLaunchConfig_t how{240, 32};
      const cudaError_t status = CUDA(cudaOccupancyMaxPotentialClusterSize)(&size, any, &how);
      note(name, status, size);
    };
    largest("the largest portable cluster");
    note("allowing large clusters",
         CUDA(cudaFuncSetAttribute)(any, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
    largest("the largest cluster");
    for (const unsigned size : {10, 16, 20})
      note(fmt::format("allowed clusters of {}", size), in_clusters("any", 240, size));
    check(CUDA(cudaFuncSetAttribute)(any, cudaFuncAttributeMaxDynamicSharedMemorySize, 200 << 10),
          "");
    // How many fit of a larger size depends on which multiprocessors the card lacks.
    for (const unsigned size : {1, 2}) {
      for (const unsigned kibibytes : {100, 200, 0}) {
        int count = 0;
        const cudaLaunchConfig_t how = shape(240 * size, size, 128, kibibytes << 10);
        const cudaError_t status = CUDA(cudaOccupancyMaxActiveClusters)(&count, any, &how);
        note(fmt::format("resident clusters of {} with {} KiB", size, kibibytes), status, count);
      }
    }
  }

  void add_tensor_map_statuses(Results& found) {
    const auto note = [&](const std::string& name, const std::function<void(TensorMap&)>& change) {
      TensorMap map{CU_TENSOR_MAP_DATA_TYPE_FLOAT16, {64, 8, 4}, {128, 1024}, {16, 4, 2}};
      change(map);
      found["status of a tensor map " + name] = {encode(map)};
    };
    using Map = TensorMap&;
    note("that is plain", [](Map) {});
    note("of rank 0", [](Map map) { map.extents.clear(); });
    note("of rank 6", [](Map map) {
      map = {0, {16, 1, 1, 1, 1, 1}, {16, 16, 16, 16, 16}, {16, 1, 1, 1, 1, 1}};
    });
    for (const int type : {12, 13, 16})
      note(fmt::format("of type {}", type), [=](Map map) { map.type = type; });
    for (const u64 offset : {8, 16})
      note(fmt::format("at byte {}", offset), [=](Map map) { map.offset = offset; });
    for (const u64 extent : {u64{0}, u64{1}, u64{1} << 32, (u64{1} << 32) + 1})
      note(fmt::format("with an extent of {}", extent), [=](Map map) { map.extents[2] = extent; });
    for (const u64 stride : {u64{0}, u64{16}, u64{136}, (u64{1} << 40) - 16, u64{1} << 40})
      note(fmt::format("with a stride of {}", stride), [=](Map map) { map.strides[0] = stride; });
    for (const unsigned width : {0, 4, 12, 128, 256, 264})
      note(fmt::format("with a box {} wide", width), [=](Map map) { map.box[0] = width; });
    for (const unsigned depth : {4, 5, 6, 7, 8, 9, 16, 256})
      note(fmt::format("with a box of {} times 32 KiB", depth),
           [=](Map map) { map.box = {64, 256, depth}; });
    for (const unsigned rows : {226, 227, 228, 229})
      note(fmt::format("with a box of {} KiB", rows), [=](Map map) { map.box = {256, rows, 2}; });
    for (const unsigned step : {0, 8, 9}) {
      for (const unsigned axis : {0, 1})
        note(fmt::format("with step {} on axis {}", step, axis),
             [=](Map map) { map.steps[axis] = step; });
    }
    for (const int swizzle : {1, 2, 3, 4, 7}) {
      for (const unsigned width : {16, 32, 64, 72}) {
        note(fmt::format("with swizzle {}, {} wide", swizzle, width), [=](Map map) {
          map.swizzle = swizzle;
          map.box[0] = width;
        });
      }
    }
    for (const int interleave : {1, 2, 3}) {
      for (const int swizzle : {0, 1, 3}) {
        note(fmt::format("with interleave {} and swizzle {}", interleave, swizzle), [=](Map map) {
          map.interleave = interleave;
          map.swizzle = swizzle;
        });
      }
    }
    note("of rank 2, interleaved", [](Map map) {
      map.extents.pop_back();
      map.interleave = 1;
    });
    for (const int type : {1, 6}) {
      note(fmt::format("of type {}, filled with NaN", type), [=](Map map) {
        map.type = type;
        map.fill = 1;
      });
    }
    for (const auto& [lower, upper, pixels] : {std::array{-1, -1, 8},
                                               {4, -4, 8},
                                               {4, -3, 8},
                                               {-32769, 0, 8},
                                               {0, 0, 0},
                                               {0, 0, 1024},
                                               {0, 0, 1025}}) {
      note(fmt::format("for im2col from {} to {}, of {} pixels", lower, upper, pixels),
           [&](Map map) {
             map.lower = {lower};
             map.upper = {upper};
             map.box[1] = pixels;
           });
    }
  }

  // Each as its status and its value, and then the properties as words.
  Results attributes() {
    // These say where the card is plugged in, and who made its board.
    constexpr std::array kOfTheMachine{cudaDevAttrPciBusId, cudaDevAttrPciDeviceId,
                                       cudaDevAttrPciDomainId, cudaDevAttrHostNumaId,
                                       cudaDevAttrGpuPciSubsystemId};
    constexpr std::array kBytesOfTheMachine{
        offsetof(cudaDeviceProp, pciBusID), offsetof(cudaDeviceProp, pciDeviceID),
        offsetof(cudaDeviceProp, pciDomainID), offsetof(cudaDeviceProp, hostNumaId),
        offsetof(cudaDeviceProp, gpuPciSubsystemID)};
    Results found;
    for (int number = 1; number < cudaDevAttrMax; ++number) {
      if (std::ranges::count(kOfTheMachine, number) != 0) continue;
      int value = 0;
      const cudaError_t status =
          CUDA(cudaDeviceGetAttribute)(&value, static_cast<cudaDeviceAttr>(number), 0);
      found[fmt::format("attribute {}", number)] = {status, static_cast<unsigned>(value)};
    }
    cudaDeviceProp properties{};
    check(CUDA(cudaGetDeviceProperties)(&properties, 0), "cudaGetDeviceProperties");
    std::array<unsigned, sizeof properties / sizeof(unsigned)> words{};
    std::memcpy(words.data(), &properties, sizeof properties);
    for (std::size_t byte = offsetof(cudaDeviceProp, totalGlobalMem);
         byte < offsetof(cudaDeviceProp, reserved); byte += sizeof(unsigned)) {
      if (std::ranges::count(kBytesOfTheMachine, byte) == 0)
        found[fmt::format("property at byte {}", byte)] = {words[byte / sizeof(unsigned)]};
    }
    return found;
  }

 private:
  static constexpr std::size_t kBufferBytes = 512 * kLanes;

  void* find(const char* name) {
    void* const function = dlsym(library_, name);
    if (function == nullptr) throw std::runtime_error(fmt::format("the runtime has no {}", name));
    return function;
  }
  void check(cudaError_t status, const std::string& what) {
    if (status != cudaSuccess)
      throw std::runtime_error(what + ": " + CUDA(cudaGetErrorName)(status));
  }
  template <class Function>
  Function* from_driver(const char* name) {
    void* function = nullptr;
    check(
        CUDA(cudaGetDriverEntryPointByVersion)(name, &function, 12000, cudaEnableDefault, nullptr),
        name);
    return reinterpret_cast<Function*>(function);
  }
  cudaError_t encode(const TensorMap& map) {
    const auto type = static_cast<CUtensorMapDataType>(map.type);
    const auto interleave = static_cast<CUtensorMapInterleave>(map.interleave);
    const auto swizzle = static_cast<CUtensorMapSwizzle>(map.swizzle);
    const auto fill = static_cast<CUtensorMapFloatOOBfill>(map.fill);
    void* const address = static_cast<char*>(buffers_[2]) + map.offset;
    std::vector<u64> strides = map.strides;
    strides.push_back(0);  // the driver wants a pointer even for rank 1
    return static_cast<cudaError_t>(
        map.lower.empty()
            ? from_driver<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled")(
                  &map_, type, map.extents.size(), address, map.extents.data(), strides.data(),
                  map.box.data(), map.steps.data(), interleave, swizzle, {}, fill)
            : from_driver<decltype(cuTensorMapEncodeIm2col)>("cuTensorMapEncodeIm2col")(
                  &map_, type, map.extents.size(), address, map.extents.data(), strides.data(),
                  map.lower.data(), map.upper.data(), map.box[0], map.box[1], map.steps.data(),
                  interleave, swizzle, {}, fill));
  }
  cudaLibrary_t load(const std::string& text) {
    cudaLibrary_t module = nullptr;
    texts_.push_back(text);  // a GPU's runtime may read it later
    check(CUDA(cudaLibraryLoadData)(&module, texts_.back().c_str(), nullptr, nullptr, 0, nullptr,
                                    nullptr, 0),
          "loading PTX");
    return module;
  }
  cudaKernel_t kernel(cudaLibrary_t module, const std::string& name) {
    cudaKernel_t found = nullptr;
    check(CUDA(cudaLibraryGetKernel)(&found, module, name.c_str()), name);
    return found;
  }
  cudaError_t launch(cudaKernel_t function, dim3 grid, dim3 block, std::size_t shared_bytes = 0) {
    std::array<void*, 4> arguments{nullptr, nullptr, nullptr, &map_};
    for (std::size_t i = 0; i < buffers_.size(); ++i)
      arguments[i] = static_cast<void*>(&buffers_[i]);
    return CUDA(cudaLaunchKernel)(function, grid, block, arguments.data(), shared_bytes, nullptr);
  }

  CUtensorMap map_{};
  void* library_;
  std::array<void*, 3> buffers_{};  // sources, results, scratch
  std::vector<std::string> texts_;
};

}  // namespace

Run run_forms(const std::string& runtime_path, const std::vector<Form>& forms, bool only_forms) {
  Runtime runtime(runtime_path);
  if (only_forms) return {runtime.device(), runtime.results(forms)};
  Run run{runtime.device(), runtime.results(forms), runtime.statuses(), runtime.attributes()};
  runtime.add_cluster_statuses(run.statuses);
  runtime.add_tensor_map_statuses(run.statuses);
  return run;
}

}  // namespace conformance
