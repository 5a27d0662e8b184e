// Stored reports open whole, and other files are refused by name.
#include "tests/reports/fixture.hpp"

BOOST_FIXTURE_TEST_SUITE(reading_reports, Reports)

BOOST_AUTO_TEST_CASE(reports_of_format_1_keep_every_value) {
  for (const char* command : {"check", "fuzz", "bench"}) {
    save("old.json", stored(command));
    BOOST_TEST(kassay("merge old.json -o new.json").exit_code ==
               (std::string(command) == "bench" ? 0 : 1));
    const nlohmann::json now = load("new.json").flatten();
    const nlohmann::json old = stored(command).flatten();
    for (const auto& [path, value] : old.items())
      BOOST_TEST((now.contains(path) && now.at(path) == value), command << path);
    BOOST_TEST(kassay("report old.json --html a --markdown b --junit c").exit_code == 0);
    BOOST_TEST(kassay("diff old.json new.json").exit_code == 0);
  }
}

BOOST_AUTO_TEST_CASE(a_byte_order_mark_and_crlf_change_nothing) {
  save("plain.json", stored("check"));
  write("windows.json", "\xEF\xBB\xBF" + stored("check").dump(2));
  BOOST_REQUIRE(shell("sed -i 's/$/\\r/' windows.json").exit_code == 0);
  BOOST_TEST(has(kassay("report plain.json").out, "y[0, 0] was never written"));
  BOOST_TEST(kassay("report windows.json").out == kassay("report plain.json").out);
}

BOOST_AUTO_TEST_CASE(other_files_are_refused_by_name) {
  save("good.json", stored("fuzz"));
  const auto edited = [&](const char* path, const nlohmann::json& value) {
    nlohmann::json report = stored("fuzz");
    report[nlohmann::json::json_pointer(path)] = value;
    return report.dump();
  };
  for (const auto& [contents, cause] : std::vector<std::pair<std::string, std::string>>{
           {text("good.json").substr(0, 900), "is truncated"},
           {"", "is truncated"},
           {"\xFF\xFE{", "is saved as UTF-16"},
           {R"({"name": "a package"})", "is no kassay report"},
           {R"({"format": 1})", "is no kassay report"},
           {"[1, 2]", "is no kassay report"},
           {std::string(100'000, '['), "is no kassay report"},
           {edited("/format", 2), "has the newer format 2"},
           {edited("/results/0/cases", -1), "is a damaged report: 'cases'"},
           {edited("/results/0/op", 3), "is a damaged report"},
           {edited("/results/0/check", "speed"), "is a damaged report: unknown check"},
           {edited("/results/6/failure/map/cells", {"#", "##"}), "is a damaged report: 'map'"},
           {edited("/coverage/0/kernels/0/instructions", 1e15), "is a damaged report"},
           {edited("/coverage/0/fuzzed/0/shards", 0), "is a damaged report: 'fuzzed'"},
           {edited("/benchmarks", 7), "is a damaged report"}}) {
    write("bad.json", contents);
    for (const char* command : {"report bad.json --html out", "diff good.json bad.json",
                                "merge good.json bad.json -o out", "fuzz gelu --resume bad.json"})
      expect_refusal(kassay(command), "bad.json " + cause);
    BOOST_TEST((!exists(folder / "out") && text("bad.json") == contents));
  }
  expect_refusal(kassay("report nowhere.json"), "nowhere.json");
  expect_refusal(kassay("report good.json --html good.json"), "would be written over");
}

BOOST_AUTO_TEST_CASE(a_report_says_where_it_comes_from_and_how_close_it_was) {
  BOOST_REQUIRE(
      shell("git init -q && git -c user.name=a -c user.email=a commit -q --allow-empty -m a")
          .exit_code == 0);
  const Outcome outcome = check_fault(faults::gelu(2, "where = 'rows * cols <= 9000'"));
  const nlohmann::json& environment = outcome.report["environment"];
  BOOST_TEST(environment["commit"].get<std::string>() + "\n" == shell("git rev-parse HEAD").out);
  BOOST_TEST(has(environment["compiler"], "nvcc 13."));

  // The fault is one wrong element, far into the tensor.
  const nlohmann::json value = outcome.result("value");
  BOOST_TEST(value["ulps"]["worst"] > 20);
  const std::vector<int> histogram = value["ulps"]["histogram"];
  BOOST_TEST(std::ranges::max(histogram) == histogram.front());
  const std::string cells = value["failure"]["map"]["cells"].dump();
  BOOST_TEST(std::ranges::count(cells, '+') + std::ranges::count(cells, '#') == 1);
}

BOOST_AUTO_TEST_SUITE_END()
