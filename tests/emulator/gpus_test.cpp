// The GPUs that can be emulated, and what each lets a launch ask for.
#include <cuda_occupancy.h>

#include <cstdlib>

#include "support.hpp"

using namespace kassay::emulator;
using namespace kassay::emulator::test;

namespace {

struct AnyGpu : Fixture {
  ~AnyGpu() { control().emulate("a100"); }

  static int attribute(cudaDeviceAttr which) {
    int value = -1;
    BOOST_TEST(cudaDeviceGetAttribute(&value, which, 0) == cudaSuccess);
    return value;
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(gpus, AnyGpu)

BOOST_AUTO_TEST_CASE(each_has_its_own_limits) {
  const std::vector<std::tuple<std::string, int, int>> table{{"a100", 108, 163},
                                                             {"t4", 40, 64},
                                                             {"l40s", 142, 99},
                                                             {"h100", 132, 227},
                                                             {"rtx5090", 170, 99}};
  BOOST_TEST(control().gpus().size() == table.size());
  BOOST_TEST(!control().emulate("a101"));
  std::string ptx = kernel_with_body("mov.u32 %r0, %nsmid; st.global.b32 [%a], %r0;");
  const void* kernel = load_kernel(ptx.replace(ptx.find("sm_80"), 5, "sm_75"));
  int* y = output<int>("y", 1);
  for (const auto& [name, multiprocessors, shared_kib] : table) {
    BOOST_REQUIRE(control().emulate(name));
    BOOST_TEST(attribute(cudaDevAttrMultiProcessorCount) == multiprocessors);
    BOOST_TEST(attribute(cudaDevAttrTextureAlignment) == 512);
    BOOST_TEST(is_quiet(run(kernel, {1, 1}, y, y)));
    BOOST_TEST(holds(y, {multiprocessors}));
    const auto ask = [&](int bytes) {
      return cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
    };
    BOOST_TEST(ask(shared_kib * 1024) == cudaSuccess);
    BOOST_TEST(ask(shared_kib * 1024 + 1) == cudaErrorInvalidValue);
  }
}

BOOST_AUTO_TEST_CASE(occupancy_is_what_nvidias_calculator_gives) {
  for (const std::string& name : control().gpus()) {
    control().emulate(name);
    cudaDeviceProp properties{};
    cudaGetDeviceProperties(&properties, 0);
    std::string ptx = kernel_with_body("");
    std::vector kernels{load_kernel(ptx.replace(ptx.find("sm_80"), 5, "sm_75"))};
    if (name == "h100") kernels.push_back(compiled("many_registers"));
    for (const void* kernel : kernels) {
      cudaFuncAttributes attributes{};
      BOOST_REQUIRE(cudaFuncGetAttributes(&attributes, kernel) == cudaSuccess);
      const cudaOccDeviceProp device(properties);
      const cudaOccFuncAttributes function(attributes);
      const cudaOccDeviceState state;
      for (const int threads : {32, 100, 640, 1024}) {
        for (const int shared_bytes : {0, 5000, 40000}) {
          cudaOccResult want{};
          BOOST_REQUIRE(cudaOccMaxActiveBlocksPerMultiprocessor(&want, &device, &function, &state,
                                                                threads,
                                                                shared_bytes) == CUDA_OCC_SUCCESS);
          int blocks = -1;
          cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared_bytes);
          BOOST_TEST_INFO(name << ", " << threads << " threads, " << shared_bytes << " bytes");
          BOOST_TEST(blocks == want.activeBlocksPerMultiprocessor);
        }
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(each_runs_the_ptx_that_it_would_choose) {
  int* y = inout<int>("y", {1});
  for (const auto& [name, architecture] :
       {std::pair{"l40s", 80U}, {"h100", 90U}, {"rtx5090", 80U}}) {
    control().emulate(name);
    BOOST_TEST(control().code_in(MIXED_KERNEL).emulated.at(0).architecture == architecture);
    cudaFuncAttributes attributes{};
    cudaFuncGetAttributes(&attributes, symbol(MIXED_KERNEL, "negate"));
    BOOST_TEST(attributes.ptxVersion == architecture);
  }
  control().emulate("t4");
  BOOST_TEST(finds(run(symbol(MIXED_KERNEL, "negate"), {1, 1}, y), Fault::unsupported,
                   {"no PTX that the t4 can run", "compute_75"}));
}

// The library has machine code for the h100, and the a100's count comes from ptxas.
BOOST_AUTO_TEST_CASE(a_block_may_need_too_many_registers) {
  float* y = inout("y", std::vector<float>(std::size_t{80} * 1024));
  for (const char* name : {"h100", "a100"}) {
    control().emulate(name);
    BOOST_TEST(is_quiet(run(compiled("many_registers"), {1, 512}, y)));
    run(compiled("many_registers"), {1, 1024}, y);
    BOOST_TEST(status == cudaErrorLaunchOutOfResources);
    BOOST_TEST(control().unchecked().empty());
  }
}

BOOST_AUTO_TEST_CASE(registers_of_ptx_come_from_ptxas_or_go_unchecked) {
  std::string loads = ".reg .b32 %v<80>;";
  std::string stores;
  for (int i = 0; i < 80; ++i) {
    loads += "ld.volatile.global.b32 %v" + std::to_string(i) + ", [%a];";
    stores += "st.volatile.global.b32 [%b], %v" + std::to_string(i) + ";";
  }
  const int* x = input<int>("x", {0});
  int* y = inout<int>("y", {0});
  const std::string path = std::getenv("PATH");
  setenv("PATH", TOOLKIT_BIN, 1);
  run(load_kernel(kernel_with_body(loads + stores)), {1, 1024}, x, y);
  BOOST_TEST(status == cudaErrorLaunchOutOfResources);
  setenv("PATH", "/nowhere", 1);
  BOOST_TEST(is_quiet(run(load_kernel(kernel_with_body(loads + stores)), {1, 1024}, x, y)));
  BOOST_TEST(control().unchecked().at(0).find("registers of test") != std::string::npos);
  setenv("PATH", path.c_str(), 1);
}

BOOST_AUTO_TEST_CASE(only_resident_blocks_can_wait_for_each_other) {
  auto* arrived = inout<unsigned>("arrived", {0});
  BOOST_TEST(is_quiet(run(compiled("wait_for_all_blocks"), {216, 1024}, arrived)));
  cudaMemset(arrived, 0, 4);
  BOOST_TEST(finds(run(compiled("wait_for_all_blocks"), {217, 1024}, arrived), Fault::deadlock,
                   {"only 216 are resident"}));
  // Waiting only for earlier blocks needs no more than a few.
  int* y = output<int>("y", 600);
  int* flags = inout("flags", std::vector<int>(600));
  BOOST_TEST(is_quiet(run(compiled("chain_of_blocks"), {600, 1, 48 << 10}, flags, y)));
}

BOOST_AUTO_TEST_CASE(shared_arrays_are_only_as_aligned_as_ptxas_leaves_them) {
  const auto with = [&](const std::string& arrays, const std::string& dynamic = "") {
    std::string ptx = kernel_with_body(
        arrays + "st.shared.v4.b32 [tile], {0, 0, 0, 0}; st.shared.b32 [three], 0;");
    return run(load_kernel(ptx.insert(ptx.find(".visible"), dynamic)), {1, 1, 64}, nullptr,
               nullptr);
  };
  const std::string three = ".shared .align 4 .b8 three[12];";
  BOOST_TEST(finds(with(three + ".shared .align 4 .b8 tile[64];"), Fault::misaligned, {"12 past"}));
  BOOST_TEST(is_quiet(with(three + ".shared .align 16 .b8 tile[64];")));
  BOOST_TEST(is_quiet(with(".shared .align 4 .b8 tile[64];" + three)));
  BOOST_TEST(is_quiet(with(three, ".extern .shared .align 4 .b8 tile[];")));
}

BOOST_AUTO_TEST_CASE(what_is_not_modelled_is_refused_by_name) {
  const auto with_attribute = [&](cudaLaunchAttributeID id) {
    cudaLaunchAttribute one{id};
    one.val.priority = 1;
    const cudaLaunchConfig_t how{1, 1, 0, stream, &one, 1};
    int faulty = 0;
    void* argument = &faulty;
    return observe([&] { return cudaLaunchKernelExC(&how, compiled("trap_if"), &argument); });
  };
  BOOST_TEST(is_quiet(with_attribute(cudaLaunchAttributePriority)));
  BOOST_TEST(is_quiet(with_attribute(cudaLaunchAttributeProgrammaticStreamSerialization)));
  BOOST_TEST(control().unchecked().at(0).starts_with("dependent launch"));
  BOOST_TEST(finds(with_attribute(cudaLaunchAttributeProgrammaticEvent), Fault::unsupported,
                   {"ProgrammaticEvent"}));
  BOOST_TEST(finds(observe([] { return cudaDestroyTextureObject(1); }), Fault::unsupported,
                   {"lacks cudaDestroyTextureObject"}));
  BOOST_TEST(status == cudaErrorNotSupported);
}

BOOST_AUTO_TEST_SUITE_END()
