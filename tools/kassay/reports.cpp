// The commands that read reports: diff, merge and report.
#include <fmt/format.h>

#include "compare/base/error.hpp"
#include "compare/base/files.hpp"

#include "compare/report/merge.hpp"
#include "compare/report/views/views.hpp"
#include "tools/kassay/output.hpp"
#include "tools/kassay/session.hpp"

namespace kassay::cli {
namespace {

// To a file, or with "-" to standard output.
void deliver(const std::string& path, const std::string& text) {
  path == "-" ? fmt::print(standard_output, "{}", text) : write_file(path, text);
}

void refuse_to_overwrite(const std::vector<std::string>& reports, const std::string& output) {
  for (const std::string& report : reports) {
    std::error_code absent;
    if (std::filesystem::equivalent(report, output, absent))
      throw InputError(fmt::format("{} is a report to read, and would be written over", output));
  }
}

}  // namespace

int diff(const ReportOptions& options) {
  std::set<ChangeKind> regressions =
      options.fail_on.empty() ? kUsualRegressions : std::set<ChangeKind>();
  for (const std::string& name : options.fail_on) {
    if (name != "none") regressions.insert(parse_change_kind(name));
  }
  refuse_to_overwrite(options.reports, options.output);
  const Document before = read_document(options.reports.at(0));
  const Diff changes = kassay::diff(before, read_document(options.reports.at(1)));
  fmt::print(options.output == "-" ? standard_error : standard_output, "{}",
             render(changes, regressions));
  if (!options.output.empty()) deliver(options.output, json_text(json_of(changes, regressions)));
  if (changes.has_any(regressions)) return kFinding;
  return changes.is_blind_to_any(regressions) ? kIncomplete : kPassed;
}

int merge(const ReportOptions& options) {
  Merger merger;
  for (const std::string& file : options.reports) merger.add(file, read_document(file));
  const Document merged = merger.finish();
  deliver(options.output, json_text(merged));
  fmt::print(options.output == "-" ? standard_error : standard_output, "{}", render(merged.report));
  return exit_code_of(merged.report, {});
}

int report(const ReportOptions& options) {
  for (const std::string& output : {options.html, options.markdown, options.junit})
    refuse_to_overwrite({options.reports.front(), options.baseline}, output);
  const Document document = read_document(options.reports.front());
  std::optional<Diff> changes;
  if (!options.baseline.empty()) changes = kassay::diff(read_document(options.baseline), document);
  const Diff* const compared = changes ? &*changes : nullptr;
  if (!options.html.empty()) deliver(options.html, as_html(document, compared));
  if (!options.markdown.empty()) deliver(options.markdown, as_markdown(document, compared));
  if (!options.junit.empty()) deliver(options.junit, as_junit(document));
  if (options.html.empty() && options.markdown.empty() && options.junit.empty()) {
    fmt::print(standard_output, "{}", render(document.report));
    if (changes) fmt::print(standard_output, "\n{}", render(*changes, kUsualRegressions));
  }
  return kPassed;
}

}  // namespace kassay::cli
