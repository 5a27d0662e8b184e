// Asynchronous copies and products, clusters and dependent launch: each fault, and its sound twin.
#include <cuda.h>

#include <numeric>

#include "support.hpp"

using namespace kassay::emulator;
using namespace kassay::emulator::test;

namespace {

struct Hopper : Fixture {
  Hopper() {
    control().emulate("h100");
    std::iota(values.begin(), values.end(), 1);
    x = input("x", values);
    y = output("y", values.size());
  }
  ~Hopper() { control().emulate("a100"); }

  Observation call(const char* name, int faulty) {
    const auto launcher = reinterpret_cast<void (*)(const float*, float*, int, cudaStream_t)>(
        symbol(HOPPER_KERNELS, name));
    return observe([&] {
      launcher(x, y, faulty, stream);
      return cudaGetLastError();
    });
  }

  // In every schedule. A fault of timing may also end in a hang.
  void twins(const char* name, Fault fault, const std::vector<std::string>& words) {
    for (watch.schedule_seed = 0; watch.schedule_seed < 6; ++watch.schedule_seed) {
      BOOST_TEST_CONTEXT(name << ", seed " << watch.schedule_seed) {
        cudaMemset(y, 0, 4 * values.size());
        BOOST_TEST(is_quiet(call(name, 0)));
        BOOST_TEST(holds(y, values));
        Observation seen = call(name, 1);
        if (seen.findings.size() > 1)
          std::erase_if(seen.findings, [&](const Finding& each) { return each.fault != fault; });
        BOOST_TEST(finds(seen, fault, words));
      }
    }
  }

  Observation run_body(const std::string& body, Shape shape = {}) {
    return run(load_kernel(for_hopper(kernel_with_body(body))), shape, x, y);
  }
  static std::string for_hopper(std::string ptx) {
    return ptx.replace(ptx.find("sm_80"), 5, "sm_90a");
  }

  std::vector<float> values = std::vector<float>(512);
  float* x;
  float* y;
};

const std::string kTile = ".shared .align 1024 .b8 tile[2048]; .shared .align 8 .b64 full;";
const std::string kWait =
    "again: mbarrier.try_wait.parity.shared.b64 %p0, [full], 0; @!%p0 bra again;";

}  // namespace

BOOST_FIXTURE_TEST_SUITE(hopper, Hopper)

BOOST_AUTO_TEST_CASE(data_is_read_before_its_phase) {
  twins("load_halves_stale_parity", Fault::race, {"copy"});
  twins("load_halves_one_try", Fault::race, {"a bulk copy"});
}

BOOST_AUTO_TEST_CASE(a_wrong_byte_count) {
  twins("load_halves_too_few_bytes", Fault::race,
        {"wrong byte count", "expects 512 bytes", "bring 1024"});
  twins("load_halves_too_many_bytes", Fault::deadlock,
        {"wrong byte count", "expects 2048 bytes", "only 1024"});
  twins("expect_after_copy", Fault::race, {"before the expect_tx", "thread (0,0,0)"});
  twins("expect_by_other_warp", Fault::race, {"mbarrier"});
}

BOOST_AUTO_TEST_CASE(a_missing_proxy_fence) {
  twins("store_halves_no_fence", Fault::race, {"a bulk copy that reads", "fence.proxy.async"});
  twins("multiply_by_identity_no_fence", Fault::race, {"a wgmma that reads", "fence.proxy.async"});
  twins("map_not_acquired", Fault::race, {"fence.proxy.tensormap::generic.acquire"});
  twins("map_acquired_early", Fault::race, {"acquire after the release"});
}

BOOST_AUTO_TEST_CASE(a_buffer_is_reused_too_early) {
  twins("load_halves_early_refill", Fault::race, {"a bulk copy"});
  twins("store_halves_early_reuse", Fault::race, {"may still be reading", "wait_group.read"});
  twins("multiply_by_identity_early_reuse", Fault::race, {"a wgmma that may still be reading"});
}

BOOST_AUTO_TEST_CASE(accumulators_are_touched_before_their_wait) {
  for (const std::string use : {"sums", "negation", "magnitude"}) {
    twins(("multiply_by_identity_early_" + use).c_str(), Fault::race,
          {"an accumulator", "wgmma.wait_group"});
  }
}

BOOST_AUTO_TEST_CASE(shared_memory_is_used_outside_the_life_of_its_block) {
  twins("exchange_halves_early_exit", Fault::race, {"exit", "cluster.sync()"});
  twins("exchange_halves_early_start", Fault::race, {"may not have started"});
  twins("store_halves_early_exit", Fault::race, {"exits while a bulk copy may still be reading"});
  twins("load_halves_unused_prefetch", Fault::race, {"exits while this copy may still be writing"});
}

BOOST_AUTO_TEST_CASE(a_missing_barrier) {
  twins("exchange_halves_no_barrier", Fault::race, {"two blocks of the cluster"});
  twins("load_halves_early_use", Fault::race, {"may not be initialised"});
}

BOOST_AUTO_TEST_CASE(a_dependent_kernel_reads_before_it_waits) {
  twins("dependent_launch", Fault::race, {"a store by kernel produce", "griddepcontrol.wait"});
  twins("dependent_map", Fault::race, {"a store by kernel write_map"});
}

BOOST_AUTO_TEST_CASE(a_dependent_kernel_overwrites_what_a_copy_still_reads) {
  twins("dependent_store", Fault::race, {"a load by kernel consume_in_bulk"});
}

BOOST_AUTO_TEST_CASE(the_first_dependent_kernel_may_overlap_the_callers) {
  const auto with = [&](const std::string& wait) {
    const void* kernel = load_kernel(for_hopper(kernel_with_body(
        wait + "ld.global.f32 %f0, [%a]; griddepcontrol.wait; st.global.f32 [%b], %f0;")));
    cudaLaunchAttribute attribute{cudaLaunchAttributeProgrammaticStreamSerialization};
    attribute.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t how{1, 1, 0, stream, &attribute, 1};
    std::array<void*, 2> arguments{static_cast<void*>(&x), static_cast<void*>(&y)};
    return observe([&] { return cudaLaunchKernelExC(&how, kernel, arguments.data()); });
  };
  BOOST_TEST(is_quiet(with("griddepcontrol.wait;")));
  BOOST_TEST(finds(with(""), Fault::race, {"the caller's last kernel"}));
}

BOOST_AUTO_TEST_CASE(a_tensor_map_reaches_outside_its_allocation) {
  twins("map_past_the_end", Fault::out_of_bounds, {"byte 2048 of x", "tensor map"});
  twins("map_before_the_start", Fault::out_of_bounds, {"all outside its tensor"});
}

BOOST_AUTO_TEST_CASE(more_registers_are_taken_than_were_given_up) {
  twins("too_many_registers", Fault::deadlock, {"setmaxnreg.inc"});
}

BOOST_AUTO_TEST_CASE(a_copy_that_signals_an_mbarrier_is_late_for_its_own_thread_too) {
  const auto with = [&](const std::string& wait) {
    return run_body(
        kTile +
            "mbarrier.init.shared.b64 [full], 1; cp.async.ca.shared.global [tile], [%a], 4;"
            "cp.async.mbarrier.arrive.noinc.shared.b64 [full];" +
            wait + "ld.shared.f32 %f0, [tile]; st.global.f32 [%b], %f0;",
        {1, 1});
  };
  BOOST_TEST(is_quiet(with(kWait)));
  BOOST_TEST(is_quiet(with("cp.async.wait_all;")));
  BOOST_TEST(finds(with(""), Fault::race, {"an asynchronous copy"}));
}

BOOST_AUTO_TEST_CASE(unwritten_data_goes_through_copies_and_products) {
  const std::string store =
      "cp.async.bulk.global.shared::cta.bulk_group [%b], [tile], 16; cp.async.bulk.commit_group; "
      "cp.async.bulk.wait_group 0;";
  BOOST_TEST(finds(run_body(kTile + store, {1, 1}), Fault::unwritten_value, {"byte 0 of y"}));
  const std::string product =
      "mov.u64 %rd0, tile; shr.u64 %rd0, %rd0, 4; wgmma.fence.sync.aligned;"
      "wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32 {%f0, %f1, %f2, %f3}, %rd0, %rd0, 0, 1, "
      "1;"
      "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;";
  BOOST_TEST(is_quiet(run_body(kTile + product, {1, 128})));
  BOOST_TEST(finds(
      run_body(kTile + product +
                   "mov.u32 %r0, %tid.x; mad.wide.u32 %b, %r0, 4, %b; st.global.f32 [%b], %f0;",
               {1, 128}),
      Fault::unwritten_value, {"tile"}));
  BOOST_TEST(
      finds(run_body(kTile + product, {1, 64}), Fault::divergent_barrier, {"whole warpgroup"}));
}

BOOST_AUTO_TEST_CASE(sums_may_be_read_only_just_before_their_commit) {
  const std::string product = kTile +
                              "mov.u64 %rd0, tile; shr.u64 %rd0, %rd0, 4; wgmma.fence.sync.aligned;"
                              "wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32 {%f0, %f1, %f2, "
                              "%f3}, %rd0, %rd0, 0, 1, 1;";
  const std::string read = "add.f32 %f4, %f0, %f1;";
  const std::string commit = "wgmma.commit_group.sync.aligned;";
  const std::string wait = "wgmma.wait_group.sync.aligned 0;";
  BOOST_TEST(is_quiet(run_body(product + read + commit + wait, {1, 128})));
  BOOST_TEST(finds(run_body(product + commit + read + commit + wait, {1, 128}), Fault::race));
  BOOST_TEST(finds(run_body(product + wait + read, {1, 128}), Fault::race));
}

BOOST_AUTO_TEST_CASE(what_a_gpu_traps_on) {
  const auto load = [&](const std::string& copy) {
    return run_body(
        kTile + "mbarrier.init.shared.b64 [full], 1; cp.async.bulk" + copy + ", [full];", {1, 1});
  };
  const std::string spaces = ".shared::cluster.global.mbarrier::complete_tx::bytes ";
  BOOST_TEST(finds(load(spaces + "[tile], [%a], 24"), Fault::misaligned, {"multiple of 16"}));
  BOOST_TEST(finds(load(spaces + "[tile+8], [%a], 16"), Fault::misaligned));
  BOOST_TEST(finds(load(spaces + "[tile], [%a+2032], 32"), Fault::out_of_bounds, {"of x"}));
  BOOST_TEST(finds(load(".tensor.1d" + spaces + "[tile], [%a, {0}]"), Fault::trap,
                   {"no valid tensor map"}));
  BOOST_TEST(
      finds(run_body(kTile + "mbarrier.init.shared.b64 [full], 1; st.shared.u32 [full], 0;" + kWait,
                     {1, 1}),
            Fault::race, {"overwritten"}));
  BOOST_TEST(
      finds(run_body("red.global.add.v2.f32 [%b+4], {%f0, %f1};", {1, 1}), Fault::misaligned));
}

BOOST_AUTO_TEST_CASE(a_warp_that_arrives_and_then_waits_counts_twice) {
  const auto with = [&](const std::string& count) {
    return run_body(
        "mov.u32 %r0, %tid.x; setp.lt.u32 %p0, %r0, 64; @!%p0 ret; setp.lt.u32 %p0, %r0, 32; "
        "bar.arrive 1, " +
            count + "; @%p0 bar.sync 1, " + count + ";",
        {1, 256});
  };
  BOOST_TEST(is_quiet(with("96")));
  BOOST_TEST(finds(with("128"), Fault::deadlock));
}

BOOST_AUTO_TEST_CASE(tcgen05_is_refused_by_name) {
  BOOST_TEST(
      finds(run_body("tcgen05.fence::before_thread_sync;"), Fault::unsupported, {"tcgen05.fence"}));
}

BOOST_AUTO_TEST_CASE(other_functions_of_the_driver_are_gaps) {
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion("cuCtxSynchronize", &function, 12000, cudaEnableDefault,
                                   nullptr);
  BOOST_REQUIRE(function != nullptr);
  const auto call = [&] {
    return static_cast<cudaError_t>(reinterpret_cast<CUresult (*)()>(function)());
  };
  BOOST_TEST(finds(observe(call), Fault::unsupported, {"lacks cuCtxSynchronize"}));
}

BOOST_AUTO_TEST_SUITE_END()
