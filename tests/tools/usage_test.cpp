// The other commands, and what a mistake on the command line is told.
#include <boost/test/unit_test.hpp>

#include "tests/faults/bindings.hpp"
#include "tests/tools/command.hpp"

BOOST_FIXTURE_TEST_SUITE(usage, Sandbox)

BOOST_AUTO_TEST_CASE(list_starts_each_line_with_an_op) {
  std::istringstream lines(kassay("list").out);
  const nlohmann::json ops = nlohmann::json::parse(kassay("list --json").out);
  BOOST_TEST(ops.size() >= 11);
  for (const auto& op : ops) {
    std::string line;
    std::getline(lines, line);
    BOOST_TEST(line.starts_with(op["name"].get<std::string>() + " "));
  }
}

BOOST_AUTO_TEST_CASE(describe_prints_a_binding_that_lacks_only_the_library) {
  for (const auto& op : nlohmann::json::parse(kassay("list --json").out)) {
    const std::string text = kassay("describe " + op["name"].get<std::string>()).out;
    BOOST_TEST(has(text, "Budget"));
    write("binding.toml", text.substr(text.find("library = ")));
    expect_refusal(kassay("check --device emulator --bind binding.toml"),
                   "libmine.so does not exist");
  }
}

BOOST_AUTO_TEST_CASE(an_op_a_family_or_a_glob_selects) {
  const auto selected = [&](const std::string& pattern) {
    std::set<std::string> ops;
    const Outcome outcome = reported("bench --candidate cpu --workload 'rows=1 cols=1' " + pattern);
    for (const auto& entry : outcome.report.at("benchmarks").at("measurements"))
      ops.insert(entry["op"].get<std::string>());
    return ops;
  };
  using Ops = std::set<std::string>;
  BOOST_TEST(selected("softmax") == Ops({"softmax"}));
  BOOST_TEST(selected("'softmax/*'").contains("softmax_backward"));
  BOOST_TEST(selected("norm").contains("layer_norm_backward"));
  BOOST_TEST(selected("'sof*x*' add") == Ops({"add", "softmax", "softmax_backward"}));
}

BOOST_AUTO_TEST_CASE(bench_never_times_the_emulator) {
  const Outcome outcome =
      reported("bench layer_norm --device emulator --workload 'rows=64 cols=96 gamma rstd'");
  BOOST_REQUIRE(outcome.exit_code == 0);
  const nlohmann::json measurement = outcome.report["benchmarks"]["measurements"].at(0);
  BOOST_TEST(measurement["cpu_us"] > 0);
  BOOST_TEST(!measurement.contains("kernel_us"));
  BOOST_TEST(!measurement.contains("floor_us"));
  BOOST_TEST(measurement["bytes"] == 4 * (2 * 64 * 96 + 96 + 64));
}

BOOST_AUTO_TEST_CASE(without_a_gpu_no_peer_is_timed) {
  const Outcome outcome =
      reported("bench gemm --device emulator --peers all --workload 'm=4 n=4 k=4'");
  BOOST_REQUIRE(outcome.exit_code == 0);
  BOOST_TEST(outcome.report["benchmarks"]["measurements"].size() == 1);
  BOOST_TEST(outcome.report["benchmarks"]["measurements"][0]["cpu_us"] > 0);
}

BOOST_AUTO_TEST_CASE(bench_names_what_a_binding_really_runs) {
  bind_fault(faults::layer_norm(0));
  const Outcome outcome = reported(
      "bench --device emulator --bind binding.toml --workload 'rows=2 cols=3 gamma' --workload "
      "'rows=2 cols=3'");
  const nlohmann::json measurements = outcome.report.at("benchmarks").at("measurements");
  BOOST_REQUIRE(measurements.size() == 1);
  BOOST_TEST(measurements[0]["workload"] == "rows=2 cols=3 eps=1e-05, normal values");
}

BOOST_AUTO_TEST_CASE(mistakes_get_one_line_with_the_fix) {
  expect_refusal(kassay("check layernorm"), "unknown op 'layernorm'; did you mean 'layer_norm'?");
  expect_refusal(kassay("describe sofmax"), "did you mean 'softmax'?");
  expect_refusal(kassay("chek"), "unknown command 'chek'; did you mean 'check'?");
  expect_refusal(kassay("check --dtpye f32"), "unknown option '--dtpye'; did you mean '--dtype'?");
  expect_refusal(kassay("check --dtype float"), "choose from f32, f16, bf16");
  expect_refusal(kassay("check --device cuda"), "auto,gpu,emulator");
  expect_refusal(kassay("check --jobs 0"), "--jobs");
  expect_refusal(kassay("check --seed -1"), "--seed");
  expect_refusal(kassay("check --require values"), "did you mean 'value'?");
  expect_refusal(kassay("check --candidate gpu"), "unknown candidate 'gpu'");
  expect_refusal(kassay("check --json ."), "is a folder");
  expect_refusal(kassay("check --bind nowhere.toml"), "cannot read nowhere.toml");
  expect_refusal(kassay("replay nowhere.safetensors"), "cannot read nowhere.safetensors");
  expect_refusal(kassay("bench --peers eager,cublass"), "did you mean 'cublas'?");
  expect_refusal(kassay("bench gelu --workload rows=4"), "cols=SIZE is missing");
  expect_refusal(kassay("bench gelu --workload 'rows=4 cols=-1'"),
                 "cols must be an integer from 0");
  expect_refusal(check_fault(faults::gelu(0), "softmax"), "no selected kernel is bound to softmax");
  expect_refusal(check_fault(faults::gelu(0), "--dtype f16"), "no selected kernel takes f16");
  expect_refusal(shell("CUDA_VISIBLE_DEVICES= '" KASSAY_COMMAND "' check --device gpu"),
                 "there is no usable GPU");
}

BOOST_AUTO_TEST_CASE(an_older_library_is_judged_on_the_ops_that_it_has) {
  const std::string library = " --dtype f32 --library '" OLDER_LIBRARY "'";
  const Outcome outcome = reported("check" + library);
  BOOST_TEST(outcome.exit_code == 0, outcome.out << outcome.errors);
  BOOST_TEST(has(outcome.out, "left out"));
  std::set<std::string> ops;
  for (const auto& result : outcome.report.at("results"))
    ops.insert(result.at("op").get<std::string>());
  BOOST_TEST(ops == std::set<std::string>({"gelu", "gelu_backward"}));
  expect_refusal(kassay("check gelu silu" + library), "has no symbol kassay_silu");
  expect_refusal(kassay("check optim" + library), "has no symbol kassay_adam");
}

BOOST_AUTO_TEST_CASE(a_library_that_cannot_run_gets_the_fix) {
  const auto check_library = [&](const std::string& library, const std::string& symbol) {
    write("binding.toml", "library = '" + library + "'\n[[kernel]]\nop = 'gelu'\nsymbol = '" +
                              symbol + "'\nargs = ['x', 'y', 'i64:rows * cols', 'stream']\n");
    return kassay("check --device emulator --bind binding.toml");
  };
  expect_refusal(check_library(STATIC_RUNTIME_LIBRARY, "my_gelu"), "-cudart shared");
  expect_refusal(check_library(NO_PTX_LIBRARY, "my_gelu"), "code=compute_80");
  expect_refusal(check_library(FAULTS_LIBRARY, "gleu"),
                 "binding.toml:2: " FAULTS_LIBRARY " has no symbol 'gleu'");
  expect_refusal(check_library("binding.toml", "gelu"), "cannot load binding.toml");
  expect_refusal(kassay("check gelu --device emulator --library '" FAULTS_LIBRARY "'"),
                 "has no symbol kassay_gelu");
}

BOOST_AUTO_TEST_CASE(an_argument_that_cannot_be_computed_names_its_binding) {
  const auto passing = [&](const std::string& size) {
    return check_fault("op = 'gelu'\nsymbol = 'gelu'\nargs = ['x', 'y', 'i64:rows * cols', '" +
                       size + "', 'stream']");
  };
  expect_refusal(passing("i32:0 / cols"),
                 "binding.toml:2: cannot evaluate '0 / cols' at cols=0: it divides by zero");
  expect_refusal(passing("u32:-1"), "'-1' is -1, which does not fit u32");
}

BOOST_AUTO_TEST_CASE(the_example_passes_from_an_install_tree) {
  BOOST_REQUIRE(
      shell("'" CMAKE_COMMAND "' --install '" BUILD_DIR "' --prefix 'préfix dir'").exit_code == 0);
  std::filesystem::copy(EXAMPLE_LIBRARY, folder / "libgelu.so");
  std::filesystem::copy(SOURCE_DIR "/examples/gelu/gelu.toml", folder);
  const Outcome outcome = shell(
      "'préfix dir/bin/kassay' check --bind gelu.toml --candidate my_gelu --candidate kassay "
      "--dtype f32 gelu");
  BOOST_TEST(outcome.exit_code == 0, outcome.out << outcome.errors);
  BOOST_TEST((has(outcome.out, " my_gelu ") && has(outcome.out, " kassay ")));
  BOOST_TEST(exists(folder / "préfix dir/include/kassay/kernels.h"));

  // As -DKASSAY_BUILD_KERNELS=OFF leaves it.
  BOOST_REQUIRE(remove(folder / "préfix dir/lib/libkassay_kernels.so"));
  const std::string command = "'préfix dir/bin/kassay' ";
  for (const char* words :
       {"check --bind gelu.toml", "check gelu --candidate cpu --dtype f32", "list"})
    BOOST_TEST(shell(command + words).exit_code == 0, words);
  for (const char* words : {"check", "fuzz gelu --cases 1", "bench gelu", "mutate gelu",
                            "check --bind gelu.toml --candidate kassay"})
    expect_refusal(shell(command + words), "built without its own kernels");
}

BOOST_AUTO_TEST_SUITE_END()
