// A report as a file. docs/formats.md describes it.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>

#include "compare/report/report.hpp"

namespace kassay {

inline constexpr int kReportFormat = 1;

// What a reader needs of a benchmark's measurement. Times are in µs, and 0 when not measured.
struct Timed {
  std::string op;
  std::string candidate;
  std::string dtype;
  std::string workload;
  double kernel = 0;
  double floor = 0;
  double cpu = 0;
  double spread = 0;
  bool failed = false;
  std::string note;

  [[nodiscard]] auto subject() const { return std::tie(op, candidate, dtype, workload); }
  // "softmax (kassay, f16) rows=8 cols=8"
  [[nodiscard]] std::string label() const;
};

struct Document {
  Report report;
  // As `bench` and `mutate` write them; null when absent.
  nlohmann::ordered_json benchmarks;
  nlohmann::ordered_json mutation;

  [[nodiscard]] std::vector<Timed> timings() const;
};

// Throws an InputError that names the file: for one that is cut short, foreign, or of a newer
// format.
Document read_document(const std::filesystem::path& path);

void to_json(nlohmann::ordered_json& json, const Document& document);
// Indented, and valid whatever bytes the strings hold.
std::string json_text(const nlohmann::ordered_json& json);

}  // namespace kassay
