// What streams, events and the host order, as a table of launchers.
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <memory>

#include "support.hpp"

extern "C" decltype(cudaMemsetAsync) cudaMemsetAsync_ptsz;

using namespace kassay::emulator;
using namespace kassay::emulator::test;

namespace {

struct Streams : Fixture {
  Streams() {
    cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
    cudaStreamCreate(&blocking);
    cudaEventCreate(&event);
    cudaMalloc(reinterpret_cast<void**>(&scratch), 512);
    cudaMemset(scratch, 0, 512);
    cudaMallocHost(reinterpret_cast<void**>(&pinned), 512);
  }
  ~Streams() {
    cudaFreeHost(pinned);
    cudaFree(scratch);
    cudaEventDestroy(event);
    cudaStreamDestroy(blocking);
    cudaStreamDestroy(side);
  }

  // to[2i] = from[2i] + 1, for two threads.
  void increment(cudaStream_t where, int* to, const int* from) {
    static const void* const kernel = load_kernel(kernel_with_body(
        "mad.wide.u32 %a, %tid.x, 8, %a; mad.wide.u32 %b, %tid.x, 8, %b;\n"
        "ld.global.b32 %r0, [%b]; add.u32 %r0, %r0, 1;\nst.global.b32 [%a], %r0;"));
    std::array<void*, 2> arguments{static_cast<void*>(&to), static_cast<void*>(&from)};
    BOOST_TEST(cudaLaunchKernel(kernel, 1, 2, arguments.data(), 0, where) == cudaSuccess);
  }
  void order(cudaStream_t first, cudaStream_t second) {
    cudaEventRecord(event, first);
    cudaStreamWaitEvent(second, event);
  }
  Observation after(const std::function<void()>& launcher) {
    cudaMemset(scratch, 0, 512);
    return observe([&] {
      launcher();
      return cudaSuccess;
    });
  }

  const int* x = input<int>("x", {1, 2, 3, 4});
  int* y = inout<int>("y", {0, 0, 0, 0});
  int* scratch = nullptr;
  int* pinned = nullptr;
  cudaStream_t side = nullptr;
  cudaStream_t blocking = nullptr;
  cudaEvent_t event = nullptr;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(streams, Streams)

BOOST_AUTO_TEST_CASE(a_side_stream_must_be_forked_after_its_producer) {
  const auto launcher = [&](bool forks_early) {
    if (forks_early) order(stream, side);
    increment(stream, scratch, x);
    if (!forks_early) order(stream, side);
    increment(side, y, scratch);
    order(side, stream);
  };
  const auto replayed = [&](bool forks_early) {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    launcher(forks_early);
    BOOST_REQUIRE(cudaStreamEndCapture(stream, &graph) == cudaSuccess);
    cudaGraphInstantiate(&executable, graph);
    return after([&] { cudaGraphLaunch(executable, stream); });
  };
  const std::vector<std::string> words{"races with a store by kernel test at PTX line 4", "event"};
  BOOST_TEST(is_quiet(after([&] { launcher(false); })));
  BOOST_TEST(finds(after([&] { launcher(true); }), Fault::race, words));
  BOOST_TEST(is_quiet(replayed(false)));
  BOOST_TEST(finds(replayed(true), Fault::race, words));
}

BOOST_AUTO_TEST_CASE(streams_may_share_reads_and_interleave_stores) {
  const auto with_offset = [&](int offset) {
    return after([&] {
      order(stream, side);
      increment(stream, y, x);
      increment(side, y + offset, x + 1);
      order(side, stream);
    });
  };
  BOOST_TEST(is_quiet(with_offset(1)));
  cudaMemset(y, 0, 16);
  BOOST_TEST(finds(with_offset(0), Fault::race, {"byte 0 of y"}));
}

BOOST_AUTO_TEST_CASE(which_calls_on_the_default_stream_wait) {
  const std::array<int, 4> values{5, 6, 7, 8};
  const auto then_use = [&](const std::function<void()>& prepare) {
    return after([&] {
      prepare();
      increment(stream, scratch, scratch);
    });
  };
  BOOST_TEST(finds(then_use([&] { cudaMemset(scratch, 0, 16); }), Fault::race,
                   {"store by a fill", "cudaMemset"}));
  BOOST_TEST(finds(then_use([&] { cudaMemset(scratch, 1, 16); }), Fault::race, {"a fill"}));
  BOOST_TEST(finds(then_use([&] { cudaMemcpy(scratch, scratch + 8, 16, cudaMemcpyDefault); }),
                   Fault::race, {"a copy"}));
  BOOST_TEST(is_quiet(then_use([&] { cudaMemset(scratch + 4, 1, 16); })));
  BOOST_TEST(is_quiet(then_use([&] { cudaMemsetAsync(scratch, 1, 16, stream); })));
  BOOST_TEST(
      is_quiet(then_use([&] { cudaMemcpy(scratch, values.data(), 16, cudaMemcpyDefault); })));
  BOOST_TEST(is_quiet(then_use([&] {
    increment(nullptr, scratch, scratch);
    cudaDeviceSynchronize();
  })));
  BOOST_TEST(finds(after([&] {
                     increment(stream, scratch, x);
                     cudaMemcpy(pinned, scratch, 4, cudaMemcpyDefault);
                   }),
                   Fault::race, {"a copy", "kernel test"}));
}

BOOST_AUTO_TEST_CASE(the_default_stream_joins_blocking_streams) {
  watch.stream = nullptr;
  const auto between = [&](cudaStream_t where) {
    return after([&] {
      cudaMemset(scratch, 1, 16);
      increment(where, scratch, scratch);
      increment(nullptr, y, scratch);
    });
  };
  BOOST_TEST(is_quiet(between(blocking)));
  BOOST_TEST(finds(between(side), Fault::race));
}

BOOST_AUTO_TEST_CASE(the_per_thread_stream_joins_only_the_default_one) {
  watch.stream = nullptr;
  for (const auto fill : {+[](void* to) { cudaMemsetAsync(to, 1, 16, cudaStreamPerThread); },
                          +[](void* to) { cudaMemsetAsync_ptsz(to, 1, 16, nullptr); }}) {
    const auto then_on = [&](cudaStream_t where) {
      return after([&] {
        fill(scratch);
        increment(where, y, scratch);
      });
    };
    BOOST_TEST(is_quiet(then_on(cudaStreamPerThread)));
    BOOST_TEST(is_quiet(then_on(nullptr)));
    BOOST_TEST(finds(then_on(blocking), Fault::race, {"a fill"}));
  }
}

BOOST_AUTO_TEST_CASE(a_large_allocation_is_tracked_across_streams) {
  constexpr std::size_t kCount = 20 << 20;
  int* large = nullptr;
  BOOST_REQUIRE(cudaMalloc(reinterpret_cast<void**>(&large), kCount * 4) == cudaSuccess);
  int* const last = large + kCount - 4;
  const auto with_offset = [&](int offset) {
    return after([&] {
      order(stream, side);
      increment(stream, last, x);
      increment(side, last + offset, x + 1);
      order(side, stream);
    });
  };
  BOOST_TEST(finds(with_offset(0), Fault::race, {"neither stream waits"}));
  BOOST_TEST(is_quiet(with_offset(1)));
  BOOST_TEST(control().unchecked().empty());
  cudaFree(large);
}

BOOST_AUTO_TEST_CASE(only_a_query_that_succeeds_joins) {
  for (const bool by_event : {false, true}) {
    const auto with_queries = [&](const std::vector<cudaError_t>& answers) {
      return after([&] {
        order(stream, side);
        increment(side, y, x);
        cudaEventRecord(event, side);
        for (const cudaError_t answer : answers)
          BOOST_TEST((by_event ? cudaEventQuery(event) : cudaStreamQuery(side)) == answer);
        BOOST_TEST(cudaGetLastError() == cudaSuccess);
      });
    };
    BOOST_TEST(finds(with_queries({cudaErrorNotReady}), Fault::wrong_stream, {"never waits"}));
    BOOST_TEST(is_quiet(with_queries({cudaErrorNotReady, cudaSuccess, cudaSuccess})));
  }
}

BOOST_AUTO_TEST_CASE(a_free_must_come_after_every_use) {
  const auto with_join = [&](bool joins_first) {
    return after([&] {
      void* memory = nullptr;
      cudaMallocAsync(&memory, 16, stream);
      order(stream, side);
      increment(side, static_cast<int*>(memory), x);
      if (joins_first) order(side, stream);
      cudaFreeAsync(memory, stream);
      order(side, stream);
    });
  };
  BOOST_TEST(is_quiet(with_join(true)));
  BOOST_TEST(finds(with_join(false), Fault::race, {"cudaFreeAsync"}));
}

BOOST_AUTO_TEST_CASE(two_streams_may_upload_the_same_table) {
  watch.stream = nullptr;
  const auto with_second = [&](int second) {
    return after([&] {
      for (const auto& [where, value] : {std::pair{stream, 1}, std::pair{side, second}}) {
        const std::array<int, 4> table{value, value, value, value};
        cudaMemcpyAsync(scratch, table.data(), 16, cudaMemcpyDefault, where);
        increment(where, where == side ? y : y + 1, scratch);
      }
    });
  };
  BOOST_TEST(is_quiet(with_second(1)));
  BOOST_TEST(finds(with_second(2), Fault::race, {"a copy"}));
}

BOOST_AUTO_TEST_CASE(the_host_must_wait_before_it_uses_pinned_memory) {
  volatile int* const host = pinned;
  int seen = 0;
  const auto read_back = [&](int index, bool waits) {
    return after([&] {
      increment(stream, scratch, x);
      cudaMemcpyAsync(pinned, scratch, 4, cudaMemcpyDeviceToHost, stream);
      if (waits) cudaStreamSynchronize(stream);
      seen = host[index];
    });
  };
  BOOST_TEST(is_quiet(read_back(0, true)));
  BOOST_TEST(seen == 2);
  BOOST_TEST(is_quiet(read_back(1, false)));
  BOOST_TEST(finds(read_back(0, false), Fault::wrong_stream, {"the host uses byte 0", "a copy"}));
  const auto reuse = [&](bool overwrites) {
    return after([&] {
      host[0] = 41;
      increment(stream, y, pinned);
      seen = host[0];
      if (overwrites) host[0] = 0;
    });
  };
  BOOST_TEST(is_quiet(reuse(false)));
  BOOST_TEST(holds(y, {42}));
  BOOST_TEST(finds(reuse(true), Fault::wrong_stream, {"overwrites", "kernel test"}));
}

BOOST_AUTO_TEST_CASE(registered_memory_is_watched_where_it_fills_a_page) {
  const std::size_t page = sysconf(_SC_PAGESIZE);
  const std::unique_ptr<void, decltype(&std::free)> pages(std::aligned_alloc(page, 2 * page),
                                                          std::free);
  char* const bytes = static_cast<char*>(pages.get());
  BOOST_REQUIRE(cudaHostRegister(bytes, page + 4, 0) == cudaSuccess);
  const auto read_back = [&](char* to, bool waits) {
    return after([&] {
      increment(stream, scratch, x);
      cudaMemcpyAsync(to, scratch, 4, cudaMemcpyDeviceToHost, stream);
      if (waits) cudaStreamSynchronize(stream);
      BOOST_TEST(char{*static_cast<volatile char*>(to)} == 2);
    });
  };
  BOOST_TEST(is_quiet(read_back(bytes, true)));
  BOOST_TEST(finds(read_back(bytes, false), Fault::wrong_stream, {"byte 0 of registered"}));
  BOOST_TEST(control().unchecked().empty());
  BOOST_TEST(is_quiet(read_back(bytes + page, false)));
  BOOST_TEST(control().unchecked().at(0).ends_with("only part of a page"));
  cudaHostUnregister(bytes);
}

BOOST_AUTO_TEST_CASE(kernels_reach_the_host_memory_that_the_runtime_knows) {
  int* managed = nullptr;
  BOOST_REQUIRE(cudaMallocManaged(reinterpret_cast<void**>(&managed), 16) == cudaSuccess);
  std::array<int, 4> pageable{};
  BOOST_REQUIRE(cudaHostRegister(&pageable[1], 12, 0) == cudaSuccess);
  managed[2] = 6;
  BOOST_TEST(is_quiet(after([&] { increment(stream, &pageable[1], managed); })));
  BOOST_TEST(pageable[3] == 7);
  BOOST_TEST(finds(after([&] { increment(stream, managed + 2, x); }), Fault::out_of_bounds,
                   {"byte 16 of 16 bytes of managed memory"}));
  BOOST_TEST(cudaHostUnregister(&pageable[1]) == cudaSuccess);
  BOOST_TEST(finds(after([&] { increment(stream, y, &pageable[1]); }), Fault::out_of_bounds));
  BOOST_TEST(cudaFree(managed) == cudaSuccess);
}

BOOST_AUTO_TEST_CASE(a_host_function_must_follow_the_copy_that_it_reads) {
  const auto on = [&](cudaStream_t where) {
    return after([&] {
      cudaMemcpyAsync(pinned, x, sizeof(int), cudaMemcpyDeviceToHost, stream);
      cudaLaunchHostFunc(where, [](void* word) { ++*static_cast<int*>(word); }, pinned);
      order(where, stream);
    });
  };
  BOOST_TEST(on(stream).findings.empty());
  BOOST_TEST(finds(on(side), Fault::wrong_stream, {"the host uses byte 0"}));
}

BOOST_AUTO_TEST_CASE(a_host_function_may_tell_the_host_that_a_copy_is_done) {
  bool is_done = false;
  const Observation seen = after([&] {
    cudaMemcpyAsync(pinned, x, sizeof(int), cudaMemcpyDeviceToHost, stream);
    cudaLaunchHostFunc(stream, [](void* flag) { *static_cast<bool*>(flag) = true; }, &is_done);
    BOOST_TEST((is_done && pinned[0] == 1));
  });
  BOOST_TEST(seen.findings.empty());
}

BOOST_AUTO_TEST_CASE(a_copy_may_not_overlap_itself) {
  const auto from = [&](int first) {
    return after(
        [&] { cudaMemcpyAsync(y, y + first, 2 * sizeof(int), cudaMemcpyDefault, stream); });
  };
  BOOST_TEST(from(0).findings.empty());
  BOOST_TEST(finds(from(1), Fault::race, {"overlaps itself"}));
  BOOST_TEST(from(2).findings.empty());
}

BOOST_AUTO_TEST_CASE(a_pool_gives_memory_in_the_order_of_a_stream) {
  cudaMemPool_t pool = nullptr;
  BOOST_REQUIRE(cudaDeviceGetDefaultMemPool(&pool, 0) == cudaSuccess);
  std::uint64_t kept = ~std::uint64_t{0};
  BOOST_TEST(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept) == cudaSuccess);
  const auto with = [&](std::size_t bytes) {
    return after([&] {
      int* between = nullptr;
      cudaMallocFromPoolAsync(reinterpret_cast<void**>(&between), bytes, pool, stream);
      increment(stream, between, x);
      cudaFreeAsync(between, stream);
    });
  };
  BOOST_TEST(is_quiet(with(12)));
  BOOST_TEST(finds(with(8), Fault::out_of_bounds));
}

BOOST_AUTO_TEST_CASE(a_graph_is_updated_from_one_of_the_same_shape) {
  const auto captured = [&](const int* from, int launches) {
    cudaGraph_t graph = nullptr;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    for (int launch = 0; launch < launches; ++launch) increment(stream, y, from);
    cudaStreamEndCapture(stream, &graph);
    return graph;
  };
  cudaGraphExec_t executable = nullptr;
  cudaGraphExecUpdateResultInfo info{};
  cudaGraphInstantiate(&executable, captured(y, 1));
  BOOST_TEST(cudaGraphExecUpdate(executable, captured(x, 1), &info) == cudaSuccess);
  BOOST_TEST(cudaGraphExecUpdate(executable, captured(y, 2), &info) ==
             cudaErrorGraphExecUpdateFailure);
  BOOST_TEST(info.result == cudaGraphExecUpdateErrorTopologyChanged);
  cudaGetLastError();
  BOOST_TEST(is_quiet(after([&] { cudaGraphLaunch(executable, stream); })));
  BOOST_TEST(holds(y, {2, 0, 4, 0}));
}

BOOST_AUTO_TEST_SUITE_END()
