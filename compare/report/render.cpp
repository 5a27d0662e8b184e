// A report for the terminal.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "compare/base/text.hpp"
#include "compare/report/findings.hpp"

namespace kassay {
namespace {

using Row = std::vector<std::string>;

std::string cell(Status status) {
  constexpr std::array kCells{"pass", "FAIL", "known", "not run"};
  return kCells.at(static_cast<std::size_t>(status));
}

// A claim goes by its first word, to keep the table narrow.
std::string heading(Check check) {
  const std::string name = name_of(check);
  return name.substr(0, name.find('_'));
}

std::string overview(const Report& report) {
  constexpr std::size_t kCases = 3;
  constexpr std::size_t kBudget = 4;
  std::map<Check, std::size_t> columns;
  for (const Result& result : report.results) columns[result.check];
  std::vector<Row> rows{{"op", "candidate", "dtype", "cases", "budget"}};
  for (auto& [check, column] : columns) {
    column = rows.front().size();
    rows.front().push_back(heading(check));
  }
  for (const Result& result : report.results) {
    Row key{result.op, result.candidate, name_of(result.dtype)};
    if (!std::equal(key.begin(), key.end(), rows.back().begin())) {
      key.resize(rows.front().size(), "-");
      rows.push_back(key);
    }
    Row& row = rows.back();
    row[columns.at(result.check)] = cell(result.status);
    if (result.check == Check::status) row[kCases] = std::to_string(result.cases);
    if (result.budget_used)
      row[kBudget] = fmt::format(fmt::runtime(*result.budget_used < 100 ? "{:.2f}" : "{:.0e}"),
                                 *result.budget_used);
  }
  return table(rows, "<<<>>");
}

// One line for each reason, however many results share it.
std::string notes(const Report& report) {
  constexpr std::size_t kMostNamed = 3;
  std::map<std::string, std::vector<std::string>> labels;
  for (const Result& result : report.results) {
    if (result.status != Status::expected && result.status != Status::not_run) continue;
    labels[fmt::format("{} {}: {}", cell(result.status), name_of(result.check),
                       printable(result.reason))]
        .push_back(printable(label(result)));
  }
  std::string text = labels.empty() ? "" : "\n";
  for (const auto& [note, affected] : labels) {
    text += affected.size() > kMostNamed
                ? fmt::format("{} [{} results]\n", note, affected.size())
                : fmt::format("{} [{}]\n", note, fmt::join(affected, "; "));
  }
  return text;
}

}  // namespace

std::string render(const Report& report) {
  std::string text = overview(report) + notes(report);
  if (!report.activities.empty()) text += "\n" + render(report.activities);
  return text + render_findings(report) + "\n" + totals(report) + "\n";
}

}  // namespace kassay
