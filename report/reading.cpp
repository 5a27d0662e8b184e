// From a file to a report. Keys that format 1 has gained since its release are optional.
#include <fmt/format.h>

#include <charconv>

#include "compare/support/files.hpp"
#include "contracts/types/error.hpp"
#include "report/conclusion.hpp"
#include "report/file.hpp"
#include "report/findings.hpp"

namespace kassay {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::uintmax_t kLargestReport = std::uintmax_t{256} << 20U;
constexpr int kDeepestReport = 32;
// Far beyond any run, and small enough that the counts of many reports add up without overflow.
constexpr Size kLargestCount = Size{1} << 53U;

void require(bool holds, std::string_view key) {
  if (!holds) throw InputError(fmt::format("'{}' has a value that kassay never writes", key));
}

Size count_in(const Json& value, std::string_view key, Size least = 0) {
  require(value.is_number_integer() && value >= least && value <= kLargestCount, key);
  return value;
}

Size count_at(const Json& json, const char* key, Size least = 0) {
  return count_in(json.at(key), key, least);
}

// The largest double stands for infinity.
double real_at(const Json& json, const char* key) {
  const double value = json.at(key);
  return value == std::numeric_limits<double>::max() ? std::numeric_limits<double>::infinity()
                                                     : value;
}

// Empty when it is absent.
const Json::array_t& list_at(const Json& json, const char* key) {
  static const Json::array_t none;
  if (!json.contains(key)) return none;
  require(json.at(key).is_array(), key);
  return json.at(key).get_ref<const Json::array_t&>();
}

std::uint64_t from_hex(std::string_view digits, const char* key) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, 16);
  require(error == std::errc() && end == digits.end(), key);
  return value;
}

FailureMap map_from(const Json& json) {
  FailureMap map{json.at("operand"), {}, json.at("cells")};
  for (const Json& size : list_at(json, "shape")) map.shape.push_back(count_in(size, "shape"));
  const auto fits = [&](const std::string& row) {
    return row.size() == map.cells.front().size() && std::ssize(row) <= FailureMap::kMostCols;
  };
  require(!map.shape.empty() && !map.cells.empty() && !map.cells.front().empty() &&
              std::ssize(map.cells) <= FailureMap::kMostRows &&
              std::ranges::all_of(map.cells, fits),
          "map");
  return map;
}

Failure failure_from(const Json& json, const Result& result) {
  Failure failure{json.at("message"),       json.value("source", ""),    json.value("case", ""),
                  json.value("inputs", ""), json.value("case_file", ""), json.value("replay", "")};
  failure.replays_alone = json.value("replays_alone", true);
  failure.finding = json.at("finding");
  failure.cases = count_at(json, "cases");
  failure.found_in = json.at("found_in").get<Rank>();
  failure.symptom = {result.check, json.at("cause"), failure.source};
  failure.hints = json.value("hints", failure.hints);
  if (json.contains("map")) failure.map = map_from(json.at("map"));
  return failure;
}

Accuracy accuracy_from(const Json& json) {
  Accuracy accuracy{from_hex(json.at("case_hash").get<std::string>(), "case_hash"),
                    from_hex(json.at("output_hash").get<std::string>(), "output_hash"),
                    real_at(json.at("ulps"), "worst")};
  for (std::size_t bin = 0; bin < Accuracy::kBins; ++bin)
    accuracy.histogram[bin] = count_in(json.at("ulps").at("histogram").at(bin), "histogram");
  if (json.contains("extra_cases")) accuracy.extra_cases = count_at(json, "extra_cases");
  if (json.contains("sharpness")) {
    accuracy.sharpness = {count_at(json.at("sharpness"), "width", 1),
                          real_at(json.at("sharpness"), "relative_error")};
  }
  for (const Json& band : list_at(json, "by_size")) {
    accuracy.bands[count_at(band, "up_to", 1)] = {
        count_at(band, "cases"), real_at(band, "budget_used"), count_at(band, "measured"),
        count_at(band, "log_ulps", -kLargestCount)};
  }
  return accuracy;
}

Result result_from(const Json& json) {
  const auto* status = std::ranges::find(kStatuses, json.at("status").get<std::string>(),
                                         [](Status one) { return name_of(one); });
  require(status != kStatuses.end(), "status");
  Result result{json.at("op"),
                json.at("candidate"),
                parse_dtype(json.at("dtype").get<std::string>()),
                parse_check(json.at("check").get<std::string>()),
                *status,
                count_at(json, "cases"),
                count_at(json, "failed_cases")};
  if (json.contains("budget_used")) result.budget_used = real_at(json, "budget_used");
  result.reason = json.value("reason", "");
  if (json.contains("refused")) {
    result.refusal = {count_at(json.at("refused"), "cases"), json.at("refused").at("reason")};
  } else if (json.value("unsupported", false)) {
    result.refusal = {0, result.reason};
  }
  for (const Json& excuse : list_at(json, "excused"))
    result.excuses.push_back({excuse.at("reason"), count_at(excuse, "cases"), excuse.at("message"),
                              excuse.at("found_in").get<Rank>()});
  const Json evidence = json.value("evidence", Json::object());
  for (const auto& [output, dimensions] : evidence.items()) {
    for (const auto& [dimension, octaves] : dimensions.items())
      result.evidence.outputs[output][dimension] = {octaves.at("drawn"), octaves.at("judged")};
  }
  if (json.contains("failure")) result.failures.push_back(failure_from(json.at("failure"), result));
  for (const Json& other : list_at(json, "other_failures"))
    result.failures.push_back(failure_from(other, result));
  if (json.contains("case_hash")) result.accuracy = accuracy_from(json);
  return result;
}

KernelCoverage kernel_from(const Json& json) {
  KernelCoverage kernel{json.at("name"), count_at(json, "instructions"), count_at(json, "reached"),
                        count_at(json, "cases")};
  const std::string digits = json.value("ran", "");
  require(digits.empty() || std::ssize(digits) == (kernel.instructions + 3) / 4, "ran");
  kernel.ran.resize(digits.empty() ? 0 : kernel.instructions);
  for (std::size_t index = 0; index < kernel.ran.size(); ++index)
    kernel.ran[index] = (from_hex({&digits[index / 4], 1}, "ran") >> (index % 4) & 1U) != 0;
  return kernel;
}

Span span_from(const Json& json) {
  Span span{
      json.at("seed"), {}, {json.at("shard"), json.at("shards")}, json.at("first"), json.at("end")};
  for (const Json& dtype : list_at(json, "dtypes"))
    span.dtypes.push_back(parse_dtype(dtype.get<std::string>()));
  require(!span.dtypes.empty() && span.shard.index < span.shard.count &&
              span.shard.count <= Shard::kMost && span.first <= span.end,
          "fuzzed");
  return span;
}

Coverage coverage_from(const Json& json) {
  Coverage coverage{json.at("op"), json.at("candidate"), count_at(json, "cases"),
                    count_at(json, "most_elements")};
  if (json.contains("large_cases"))
    coverage.large = LargeCases{count_at(json, "large_cases"), json.value("large_not_run", "")};
  for (const Json& kernel : list_at(json, "kernels"))
    coverage.kernels.push_back(kernel_from(kernel));
  coverage.idle_kernels = json.value("idle_kernels", std::vector<std::string>());
  coverage.out_of_scope = json.value("out_of_scope", std::vector<std::string>());
  coverage.fingerprint = json.value("fingerprint", "");
  for (const Json& span : list_at(json, "fuzzed")) coverage.fuzzed.push_back(span_from(span));
  return coverage;
}

// A failure's case is taken to have the other symptoms of its finding, which groups them as before.
void restore_findings(std::vector<Result>& results) {
  std::map<std::pair<int, DType>, std::set<Symptom>> symptoms;
  for (const Result& result : results) {
    for (const Failure& failure : result.failures)
      symptoms[{failure.finding, result.dtype}].insert(failure.symptom);
  }
  for (Result& result : results) {
    for (Failure& failure : result.failures)
      failure.symptoms = symptoms.at({failure.finding, result.dtype});
  }
}

Report report_from(const Json& json) {
  Report report{.benchmarks = json.value("benchmarks", Json()),
                .mutation = json.value("mutation", Json())};
  const Json& about = json.at("environment");
  report.environment = {
      about.at("device"),          about.value("device_name", ""), about.at("seed"),
      about.value("kassay", ""),   about.value("command", ""),     about.value("driver", ""),
      about.value("compiler", ""), about.value("commit", "")};
  std::vector<Result> results;
  for (const Json& result : list_at(json, "results")) results.push_back(result_from(result));
  restore_findings(results);
  report.add_all(std::move(results));
  for (const Json& entry : list_at(json, "coverage"))
    report.coverages.push_back(coverage_from(entry));
  report.interrupted = json.value("interrupted", false);
  for (const Json& check : list_at(json, "required"))
    report.required.insert(parse_check(check.get<std::string>()));
  for (const Json& gap : list_at(json, "gaps"))
    report.recorded_gaps.push_back({gap.at("what"), gap.at("why"), gap.at("remedy")});
  if (json.contains("program")) report.program = program_from(json.at("program"));
  report.lacks_shards = json.value("lacks_shards", false);
  // This reads the parts that are kept as JSON, so that damage to them shows here.
  static_cast<void>(conclude(report));

  return report;
}

// Without the library's "[json.exception.KIND] ".
std::string_view words_of(const Json::exception& error) {
  const std::string_view what = error.what();
  return what.substr(what.find(' ') + 1);
}

}  // namespace

std::vector<Timed> Report::timings() const {
  std::vector<Timed> all;
  if (benchmarks.is_null()) return all;
  require(benchmarks.contains("measurements"), "benchmarks");
  for (const Json& entry : list_at(benchmarks, "measurements")) {
    all.push_back({entry.at("op"), entry.at("candidate"), entry.at("dtype"), entry.at("workload"),
                   entry.value("kernel_us", 0.0), entry.value("floor_us", 0.0),
                   entry.value("cpu_us", 0.0), entry.value("spread", 0.0), entry.at("failed"),
                   entry.value("note", ""), entry.value("direct_us", 0.0),
                   entry.value("graph_us", 0.0)});
    if (const auto sweep = entry.find("sweep"); sweep != entry.end()) {
      all.back().sweep = SweepPlace{sweep->at("around"), sweep->at("dimension"), sweep->at("size"),
                                    sweep->at("fills_gpu")};
    }
  }
  const Json::array_t& entries = list_at(benchmarks, "measurements");
  std::map<std::array<std::string, 3>, std::size_t> subjects;
  for (std::size_t place = 0; place < all.size(); ++place) {
    if (!entries[place].contains("peer_of"))
      subjects.try_emplace({all[place].op, all[place].dtype, all[place].workload}, place);
  }
  for (std::size_t peer = 0; peer < all.size(); ++peer) {
    if (!entries[peer].contains("peer_of")) continue;
    const auto found = subjects.find({all[peer].op, all[peer].dtype, entries[peer].at("peer_of")});
    if (found != subjects.end()) all[peer].peer_of = found->second;
  }
  return all;
}

Report read_report(const std::filesystem::path& path) {
  const std::string text = read_file(path, kLargestReport);
  const auto refusal = [&](std::string_view is, std::string_view why) {
    return InputError(fmt::format("{} {}: {}", path.string(), is, why));
  };
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    throw refusal("is saved as UTF-16", "a report is UTF-8, as --json FILE writes it");
  Json json;
  try {
    json = Json::parse(text, [&](int depth, Json::parse_event_t, const Json&) {
      if (depth > kDeepestReport) throw refusal("is no kassay report", "it is nested too deeply");
      return true;
    });
  } catch (const Json::exception& error) {
    constexpr std::size_t kMostQuoted = 160;
    throw refusal("is truncated, or is not JSON", words_of(error).substr(0, kMostQuoted));
  }
  if (!json.contains("format") || !json.at("format").is_number_integer() || json.at("format") < 1)
    throw refusal("is no kassay report", "it has no `format` number");
  if (json.at("format") > kReportFormat) {
    throw refusal(fmt::format("has the newer format {}", json.at("format").dump()),
                  fmt::format("this kassay reads up to format {}, so upgrade it", kReportFormat));
  }
  if (!json.contains("environment") || !json.contains("results"))
    throw refusal("is no kassay report", "it has no `environment` and `results`");
  try {
    return report_from(json);
  } catch (const Json::exception& error) {
    throw refusal("is a damaged report", words_of(error));
  } catch (const InputError& error) {
    throw refusal("is a damaged report", error.what());
  }
}

}  // namespace kassay
