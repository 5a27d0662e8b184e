// Ops of one's own in C++, from a project outside the tree.
#include <boost/test/unit_test.hpp>

#include "tests/tools/command.hpp"

BOOST_FIXTURE_TEST_SUITE(own_ops, Sandbox)

BOOST_AUTO_TEST_CASE(a_project_finds_the_installed_package_and_its_op_gets_everything) {
  write("uses.cpp",
        "#include <kassay/kernels.h>\nint main() { return kassay_gelu(nullptr, nullptr) == 0; }\n");
  const std::string cmake = "'" CMAKE_COMMAND "' ";
  const Outcome built = shell(
      cmake +
      "--install '" BUILD_DIR "' --prefix prefix && cp -r '" SOURCE_DIR
      "/examples/own_op_cpp' source && "
      "echo 'add_executable(uses ../uses.cpp)\ntarget_link_libraries(uses "
      "kassay::kernels)\nadd_test(kernels uses)' >>source/CMakeLists.txt && " +
      cmake +
      "-G Ninja -S source -B build -DCMAKE_PREFIX_PATH=$PWD/prefix -DCMAKE_CUDA_COMPILER='" NVCC
      "' && " +
      cmake + "--build build && '" CTEST_COMMAND "' --test-dir build --output-on-failure");
  BOOST_REQUIRE_MESSAGE(has(built.out, "0 tests failed out of 3"), built.out << built.errors);

  const std::string own = " --plugin build/libswiglu_op.so --bind build/swiglu.toml";
  BOOST_TEST(has(kassay("describe swiglu --plugin build/libswiglu_op.so").out, "\"f32:beta\""));
  BOOST_TEST(reported("fuzz --cases 200" + own).checks("passed").size() == 10);
  BOOST_TEST(reported("bench --workload 'rows=8 cols=8'" + own)
                 .report["benchmarks"]["measurements"][0]["cpu_us"] > 0);
  expect_refusal(kassay("check swiglu --plugin build/libswiglu_op.so"), "--bind");

  // With its inputs swapped the kernel fails, and the replay command brings the plugin.
  BOOST_REQUIRE(shell(R"(sed -i 's/"gate", "up"/"up", "gate"/' build/swiglu.toml)").exit_code == 0);
  const Outcome wrong = reported("check" + own);
  BOOST_TEST(wrong.checks("failed") == std::set<std::string>{"value"});
  BOOST_TEST(shell(wrong.result("value")["failure"]["replay"]).exit_code == 1);

  BOOST_REQUIRE(shell("sed -i 's/VERSION \"/&9/' prefix/include/kassay/version.hpp && " + cmake +
                      "--build build --target swiglu_op")
                    .exit_code == 0);
  expect_refusal(kassay("check" + own), "libswiglu_op.so: it was built for kassay 9");
  expect_refusal(kassay("list --plugin prefix/lib/kassay/emulator/libcudart.so.13"),
                 "it has no KASSAY_PLUGIN");
  expect_refusal(kassay("list --plugin nowhere.so"), "cannot use the plugin nowhere.so");
}

BOOST_AUTO_TEST_CASE(a_misaligned_vector_names_the_key) {
  write("pairs.ptx", R"(.version 8.0
.target sm_80
.address_size 64
.visible .entry pair(.param .u64 y) {
  .reg .u64 %y;
  ld.param.u64 %y, [y];
  st.global.v2.b32 [%y], {1065353216, 1065353216};
  ret;
})");
  const std::string binding =
      "ptx = 'pairs.ptx'\n[[kernel]]\nop = 'fill'\nsymbol = 'pair'\nargs = ['y']\ngrid = 1\nblock "
      "= 1\n"
      "fixed = { rows = 1, cols = 2, value = 1.0 }\n";
  write("binding.toml", binding);
  BOOST_TEST(has(kassay("check --device emulator --bind binding.toml").out, "set align = 16"));
  write("binding.toml", binding + "align = 16");
  BOOST_TEST(kassay("check --device emulator --bind binding.toml").exit_code == 0);
}

BOOST_AUTO_TEST_SUITE_END()
