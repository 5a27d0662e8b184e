// The C interface as a program calls it, on the emulator: what the suite does not reach.
#include <cuda_runtime_api.h>

#include <boost/test/unit_test.hpp>
#include <cmath>
#include <list>
#include <numeric>

#include "kassay/kernels.h"

namespace {

// Views into one array of floats that counts up from 0.
class Arena {
 public:
  static constexpr int kFloats = 1 << 15;

  Arena() {
    std::vector<float> values(kFloats);
    std::iota(values.begin(), values.end(), 0.0F);
    BOOST_REQUIRE(cudaMalloc(&memory, sizeof(float) * kFloats) == cudaSuccess);
    cudaMemcpy(memory, values.data(), sizeof(float) * kFloats, cudaMemcpyHostToDevice);
  }
  ~Arena() { cudaFree(memory); }

  DLTensor* view(std::uint64_t first, const std::vector<std::int64_t>& shape,
                 const std::vector<std::int64_t>& strides = {}) {
    return &tensors_.emplace_back(
        DLTensor{memory,
                 {kDLCUDA, 0},
                 static_cast<int>(shape.size()),
                 {kDLFloat, 32, 1},
                 sizes_.emplace_back(shape).data(),
                 strides.empty() ? nullptr : sizes_.emplace_back(strides).data(),
                 first * sizeof(float)});
  }

  [[nodiscard]] std::vector<float> read(int first, int count) const {
    std::vector<float> values(count);
    BOOST_REQUIRE(cudaMemcpy(values.data(), static_cast<float*>(memory) + first,
                             sizeof(float) * count, cudaMemcpyDeviceToHost) == cudaSuccess);
    return values;
  }

  static kassay_status add(const DLTensor* a, const DLTensor* b, const DLTensor* y) {
    kassay_add_args args = kassay_add_init();
    args.a = a;
    args.b = b;
    args.y = y;
    return kassay_add(&args, nullptr);
  }

  static void refused(kassay_status status, const std::string& message) {
    BOOST_TEST(status == KASSAY_INVALID_ARGUMENT);
    BOOST_TEST(std::string(kassay_last_error()).starts_with(message), kassay_last_error());
  }

  void* memory = nullptr;

 private:
  std::list<std::vector<std::int64_t>> sizes_;
  std::list<DLTensor> tensors_;
};

using Floats = std::vector<float>;

}  // namespace

BOOST_FIXTURE_TEST_SUITE(c_interface, Arena)

BOOST_AUTO_TEST_CASE(any_row_stride_works) {
  BOOST_TEST(add(view(10, {2, 2}, {-10, 1}), view(100, {2, 2}, {0, 1}), view(200, {2, 2})) ==
             KASSAY_SUCCESS);
  BOOST_TEST(read(200, 4) == Floats({110, 112, 100, 102}));
}

BOOST_AUTO_TEST_CASE(column_blocks_of_one_matrix_do_not_overlap) {
  BOOST_TEST(add(view(0, {2, 2}, {4, 1}), view(0, {2, 2}, {4, 1}), view(2, {2, 2}, {4, 1})) ==
             KASSAY_SUCCESS);
  BOOST_TEST(read(0, 8) == Floats({0, 1, 0, 2, 4, 5, 8, 10}));
}

BOOST_AUTO_TEST_CASE(an_overlap_is_refused_before_anything_is_written) {
  refused(add(view(0, {2, 2}, {4, 1}), view(100, {2, 2}), view(1, {2, 2}, {4, 1})), "y overlaps a");
  refused(add(view(0, {2, 2}), view(100, {2, 2}), view(103, {2, 2})), "y overlaps b");
  refused(add(view(0, {2, 2}), view(100, {2, 2}), view(200, {2, 2}, {1, 1})),
          "y has rows that overlap");
  BOOST_TEST(read(0, 4) == Floats({0, 1, 2, 3}));
}

BOOST_AUTO_TEST_CASE(bad_tensors_are_refused_by_name) {
  DLTensor* odd = view(0, {2, 2});
  odd->byte_offset = 2;
  refused(add(odd, view(100, {2, 2}), view(200, {2, 2})), "a is not aligned");
  DLTensor* host = view(100, {2, 2});
  host->device.device_type = kDLCPU;
  refused(add(view(0, {2, 2}), host, view(200, {2, 2})), "b is not in memory");
  refused(add(view(0, {1LL << 40, 1LL << 40}), nullptr, nullptr), "a spans more than");
  refused(add(view(0, {-1, 2}), nullptr, nullptr), "a has size -1");
}

BOOST_AUTO_TEST_CASE(a_caller_built_with_a_shorter_struct_gets_the_defaults) {
  kassay_softmax_args args = kassay_softmax_init();
  args.x = view(0, {1, 2});
  args.y = view(2, {1, 2});
  args.scale = -1;
  refused(kassay_softmax(&args, nullptr), "scale is -1");
  args.size = offsetof(kassay_softmax_args, scale);
  BOOST_TEST(kassay_softmax(&args, nullptr) == KASSAY_SUCCESS);
  BOOST_TEST(read(3, 1)[0] == 0.7310586F, boost::test_tools::tolerance(1e-6F));

  args.size = sizeof args + 8;
  refused(kassay_softmax(&args, nullptr), "args.size");
  args.size = 0;
  refused(kassay_softmax(&args, nullptr), "args.size");
  refused(kassay_softmax(nullptr, nullptr), "args is null");
}

BOOST_AUTO_TEST_CASE(the_workspace_can_be_asked_for_before_there_is_any_memory) {
  kassay_sum_squares_args args = kassay_sum_squares_init();
  DLTensor* x = view(0, {20000});
  args.x = x;
  args.y = view(20000, {1});
  x->data = nullptr;
  std::size_t bytes = 0;
  BOOST_TEST(kassay_sum_squares_workspace(&args, &bytes) == KASSAY_SUCCESS);
  BOOST_TEST(bytes > 0);

  x->data = memory;
  refused(kassay_sum_squares(&args, nullptr), "workspace has 0 bytes");
  args.workspace_bytes = bytes;
  args.workspace = memory;
  refused(kassay_sum_squares(&args, nullptr), "workspace overlaps x");
  args.workspace = static_cast<float*>(memory) + 30000;
  BOOST_TEST(kassay_sum_squares(&args, nullptr) == KASSAY_SUCCESS);
  BOOST_TEST(read(20000, 1)[0] == 19999.0F * 20000 * 39999 / 6,
             boost::test_tools::tolerance(1e-6F));
}

BOOST_AUTO_TEST_CASE(a_cast_in_place_needs_elements_of_one_size) {
  kassay_cast_args args = kassay_cast_init();
  DLTensor* narrow = view(0, {2, 2});
  narrow->dtype.bits = 16;
  args.x = view(0, {2, 2});
  args.y = narrow;
  refused(kassay_cast(&args, nullptr), "y overlaps x");
}

BOOST_AUTO_TEST_CASE(an_optimiser_refuses_settings_that_would_spoil_its_state) {
  kassay_adamw_args good = kassay_adamw_init();
  good.g = view(0, {2});
  good.p = view(2, {2});
  good.m = view(4, {2});
  good.v = view(6, {2});
  const auto with = [&](double kassay_adamw_args::* setting, double value) {
    kassay_adamw_args args = good;
    args.*setting = value;
    return kassay_adamw(&args, nullptr);
  };
  refused(with(&kassay_adamw_args::correction2, 0), "correction2 is 0");
  refused(with(&kassay_adamw_args::beta1, 9), "beta1 is 9");
  refused(with(&kassay_adamw_args::eps, 0), "eps is 0");
  refused(with(&kassay_adamw_args::lr, NAN), "lr is nan");
  BOOST_TEST(read(2, 6) == Floats({2, 3, 4, 5, 6, 7}));
}

BOOST_AUTO_TEST_CASE(a_cell_needs_whole_blocks_of_gates) {
  kassay_gru_cell_args args = kassay_gru_cell_init();
  args.input_gates = view(0, {1, 4});
  refused(kassay_gru_cell(&args, nullptr), "input_gates has 4 columns");
}

BOOST_AUTO_TEST_CASE(a_backward_that_is_asked_for_nothing_succeeds) {
  kassay_gelu_backward_args args = kassay_gelu_backward_init();
  args.x = args.dy = view(0, {2, 2});
  BOOST_TEST(kassay_gelu_backward(&args, nullptr) == KASSAY_SUCCESS);
  BOOST_TEST(read(0, 4) == Floats({0, 1, 2, 3}));
}

BOOST_AUTO_TEST_CASE(attention_refuses_heads_and_sizes_by_name) {
  const auto attention = [&](std::int64_t heads, std::int64_t kv_heads, std::int64_t size,
                             double scale = -1) {
    kassay_attention_args args = kassay_attention_init();
    args.q = view(0, {1, heads, 1, size});
    args.k = view(4096, {1, kv_heads, 1, size});
    args.v = view(8192, {1, kv_heads, 1, size});
    args.y = view(16384, {1, heads, 1, size});
    args.scale = scale;
    return kassay_attention(&args, nullptr);
  };
  refused(attention(3, 2, 4), "q has 3 heads, which is not a positive multiple of the 2 of k");
  refused(attention(2, 0, 4), "q has 2 heads");
  refused(attention(2, 2, 257), "q has a head_size of 257, which must be from 1 to 256");
  refused(attention(2, 2, 4, 0), "scale is 0");
  BOOST_TEST(read(16384, 1) == Floats({16384}));
  // With one key, each head gets its group's value.
  BOOST_TEST(attention(4, 2, 1, 1e-6) == KASSAY_SUCCESS);
  const Floats y = read(16384, 4);
  for (int head = 0; head < 4; ++head) BOOST_TEST(std::round(y[head]) == (head < 2 ? 8192 : 8193));
}

BOOST_AUTO_TEST_CASE(the_delta_rule_refuses_heads_and_sizes_by_name) {
  const auto args_for = [&](std::int64_t heads, std::int64_t value_heads, std::int64_t size) {
    kassay_delta_rule_args args = kassay_delta_rule_init();
    args.q = view(1, {1, 1, heads, size});
    args.k = view(4096, {1, 1, heads, size});
    args.v = view(8192, {1, 1, value_heads, 1});
    args.g = args.beta = view(0, {1, 1, value_heads});
    args.y = view(16384, {1, 1, value_heads, 1});
    return args;
  };
  kassay_delta_rule_args args = args_for(2, 3, 4);
  refused(kassay_delta_rule(&args, nullptr),
          "v has 3 heads, which is not a positive multiple of the 2 of q");
  args = args_for(1, 1, 257);
  refused(kassay_delta_rule(&args, nullptr),
          "q has a key_size of 257, which must be from 1 to 256");
  args = args_for(1, 1, 4);
  refused(kassay_delta_rule_chunked(&args, nullptr), "q must be f16 or bf16");
  DLTensor* offsets = view(0, {0});
  offsets->dtype.code = kDLUInt;
  args.offsets = offsets;
  refused(kassay_delta_rule(&args, nullptr), "offsets is empty");
}

BOOST_AUTO_TEST_SUITE_END()
