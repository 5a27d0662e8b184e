// Shards, `kassay merge` and `--resume`.
#include "tests/reports/fixture.hpp"

namespace {

const std::string kFuzz = "fuzz --device emulator --bind binding.toml ";

// Two faults, and a sound kernel in three dtypes whose branches no single shard reaches.
struct Campaigns : Reports {
  Campaigns() {
    const std::string small = "where = 'rows * cols <= 5000'\n";
    bind_fault(faults::layer_norm(2, small) + "[[kernel]]\n" + faults::gelu(4, small) +
               "[[kernel]]\n" + faults::rare_add(0, small + "dtypes = ['f32', 'f16', 'bf16']"));
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(campaigns, Campaigns)

BOOST_AUTO_TEST_CASE(shards_merged_equal_one_run) {
  const Outcome whole = reported(kFuzz + "--cases 200");
  BOOST_REQUIRE(whole.report["summary"]["failed"] == 3);
  for (const auto& shards : {std::vector{"1/4", "2/4", "3/4", "4/4"}, {"2/3", "0/3", "1/3"}}) {
    std::string files;
    for (const char* shard : shards) {
      const std::string file = std::string(1, *shard) + ".json";
      const Outcome part = reported(kFuzz + "--cases 200 --shard " + shard);
      BOOST_TEST(part.result("status")["cases"] < 80);
      save(file, part.report);
      files += " " + file;
    }
    BOOST_TEST(kassay("merge -o all.json" + files).exit_code == 1);
    BOOST_TEST(load("all.json") == whole.report);
  }
}

BOOST_AUTO_TEST_CASE(no_case_is_counted_twice) {
  save("half.json", reported(kFuzz + "--cases 40 --shard 1/2").report);
  save("quarter.json", reported(kFuzz + "--cases 40 --shard 3/4").report);
  save("seed.json", reported(kFuzz + "--cases 40 --shard 1/2 --seed 1").report);
  expect_refusal(kassay("merge half.json quarter.json -o all.json"), "quarter.json repeats cases");
  BOOST_TEST(kassay("merge half.json half.json -o all.json").exit_code == 1);
  BOOST_TEST(load("all.json") == load("half.json"));
  BOOST_TEST(kassay("merge half.json seed.json -o all.json").exit_code == 1);
  BOOST_TEST(load("all.json")["coverage"][1]["cases"] == 40);
  for (const char* shard : {"5/4", "1/0", "1", "-1/4", "a/b", "1/4x"})
    expect_refusal(kassay(kFuzz + "--shard=" + shard), "--shard");
}

BOOST_AUTO_TEST_CASE(checks_and_timings_join_on_one_kind_of_device) {
  save("check.json", stored("check"));
  save("bench.json", stored("bench"));
  BOOST_TEST(kassay("merge bench.json check.json -o all.json").exit_code == 1);
  BOOST_TEST(load("all.json")["benchmarks"] == stored("bench")["benchmarks"]);
  BOOST_TEST(load("all.json")["summary"] == stored("check")["summary"]);
  nlohmann::json on_gpu = stored("fuzz");
  on_gpu["environment"]["device"] = "gpu";
  save("gpu.json", on_gpu);
  expect_refusal(kassay("merge check.json gpu.json -o all.json"), "gpu.json on the gpu");
}

BOOST_AUTO_TEST_CASE(a_resumed_campaign_equals_one_run) {
  // Killed outright once it has saved, and then stopped at a time that falls inside a round.
  const Outcome killed = shell(std::string(KASSAY_COMMAND " ") + kFuzz +
                               "--time 1h --resume state.json & while kill -0 $! && [ ! -f "
                               "state.json ]; do sleep 0.05; done; kill -9 $!");
  BOOST_REQUIRE_MESSAGE(killed.exit_code == 0, killed.errors);
  BOOST_TEST(kassay(kFuzz + "--time 0.05s --resume state.json").exit_code == 1);
  const int so_far = load("state.json")["coverage"][0]["fuzzed"][0]["end"];
  const std::string all = "--cases " + std::to_string(so_far + 50);
  const Outcome resumed = reported(kFuzz + all + " --resume state.json");
  BOOST_TEST(resumed.report == reported(kFuzz + all).report);
  BOOST_TEST(load("state.json") == resumed.report);
  BOOST_TEST(reported(kFuzz + all + " --resume state.json").report == resumed.report);
}

BOOST_AUTO_TEST_CASE(only_the_same_campaign_is_resumed) {
  BOOST_REQUIRE(kassay(kFuzz + "--cases 20 --shard 1/2 --resume state.json").exit_code == 1);
  expect_refusal(kassay(kFuzz + "--cases 40 --resume state.json"), "--shard");
  save("bench.json", stored("bench"));
  expect_refusal(kassay(kFuzz + "--resume bench.json"), "not a report of `kassay fuzz`");
}

BOOST_AUTO_TEST_SUITE_END()
