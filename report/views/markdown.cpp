#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/algorithm/string/replace.hpp>

#include "compare/support/text.hpp"
#include "report/conclusion.hpp"
#include "report/findings.hpp"
#include "report/views/sweep_views.hpp"
#include "report/views/views.hpp"

namespace kassay {
namespace {

// GitHub refuses a comment of more than 65,536 characters.
constexpr std::size_t kLongestComment = 60'000;
constexpr std::size_t kMostListed = 25;

// For a <pre> block, in which Markdown does nothing.
std::string html(std::string_view given) {
  std::string text = printable(given);
  for (const auto& [letter, entity] : {std::pair("&", "&amp;"), {"<", "&lt;"}, {">", "&gt;"}})
    boost::replace_all(text, letter, entity);
  return text;
}

// With an entity also for each character that Markdown would act on.
std::string escaped(std::string_view given) {
  const std::string text = html(given);
  const auto is_word = [&](std::size_t at) {
    return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
  };
  const auto acts = [&](std::size_t at) {
    if (text[at] == '_') return !is_word(at - 1) || !is_word(at + 1);
    if (text[at] == ']') return text[at + 1] == '(';
    return std::string_view("\\`*|~$@").find(text[at]) != std::string::npos;
  };
  std::string result;
  for (std::size_t at = 0; at < text.size(); ++at)
    result += acts(at) ? fmt::format("&#{};", static_cast<int>(text[at])) : text.substr(at, 1);
  return result;
}

// Inside it, GitHub also makes no links, mentions or emoji.
std::string code(std::string_view text) { return fmt::format("<code>{}</code>", escaped(text)); }

// Blocks of text, each kept or left out whole.
class Comment {
 public:
  void add(const std::string& block) {
    is_cut_ = is_cut_ || text_.size() + block.size() > kLongestComment;
    if (!is_cut_) text_ += block;
  }
  // The first few, and how many more there are.
  void add_some(const std::string& heading, const std::vector<std::string>& blocks) {
    if (blocks.empty()) return;
    add(heading);
    for (std::size_t index = 0; index < std::min(blocks.size(), kMostListed); ++index)
      add(blocks[index]);
    if (blocks.size() > kMostListed)
      add(fmt::format("\nAnd {} more.\n", blocks.size() - kMostListed));
  }
  [[nodiscard]] std::string text() const {
    return is_cut_ ? text_ + "\nThe rest is left out, to fit a comment; the HTML page has it all.\n"
                   : text_;
  }

 private:
  std::string text_;
  bool is_cut_ = false;
};

void add_changes(Comment& comment, const Diff& diff) {
  comment.add(fmt::format("\n### Against the baseline\n\n**{}**\n", diff.verdict()));
  for (const Obstacle& obstacle : diff.obstacles)
    comment.add("\n" + code(obstacle.sentence()) + "\n");
  for (const auto& [heading, changes] : diff.sections()) {
    std::vector<std::string> rows;
    rows.reserve(changes->size());
    for (const Change& change : *changes)
      rows.push_back(fmt::format("| {} | {} |\n", code(change.subject), code(change.words)));
    comment.add_some(fmt::format("\n| {} | |\n|---|---|\n", heading), rows);
  }
}

void add_findings(Comment& comment, const Report& report) {
  std::vector<std::string> blocks;
  for (const Finding& finding : findings_of(report)) {
    std::string& block =
        blocks.emplace_back(fmt::format("\n**FAIL** {}\n\n<pre>", code(finding.title)));
    for (const auto& [name, value] : finding.lines)
      block += fmt::format("{:<8}{}\n", name, html(value));
    if (!finding.failure->replay.empty()) block += "replay  " + html(finding.failure->replay);
    block += "</pre>\n";
  }
  comment.add_some("\n### Findings\n", blocks);
}

void add_conclusion(Comment& comment, const Conclusion& conclusion) {
  std::vector<std::string> gaps;
  std::vector<std::string> scope;
  gaps.reserve(conclusion.gaps.size());
  scope.reserve(conclusion.scope.size());
  for (const Gap& gap : conclusion.gaps) gaps.push_back("- " + code(gap.sentence()) + "\n");
  for (const std::string& line : conclusion.scope) scope.push_back("- " + code(line) + "\n");
  comment.add_some("\n### Gaps\n\n", gaps);
  comment.add_some("\n### Outside the scope\n\n", scope);
}

void add_unpassed(Comment& comment, const Report& report) {
  std::vector<std::string> rows;
  for (const Result& result : report.results) {
    if (result.status != Status::expected && result.status != Status::not_run) continue;
    rows.push_back(fmt::format("| {} | {} | {} | {} |\n", code(label(result)),
                               name_of(result.check), name_of(result.status),
                               code(result.status == Status::expected
                                        ? fmt::to_string(fmt::join(excuses_in_words(result), ". "))
                                        : result.reason)));
  }
  comment.add_some(
      "\n### Expected, or not run\n\n| Kernel | Check | Status | Reason |\n|---|---|---|---|\n",
      rows);
}

void add_accuracy(Comment& comment, const Report& report) {
  std::vector<std::string> rows;
  for (const Result& result : report.results) {
    if (!result.budget_used) continue;
    const auto typical = result.accuracy ? result.accuracy->overall().typical_ulps() : std::nullopt;
    rows.push_back(fmt::format("| {} | {} | {:.3g} | {} |\n", code(label(result)), result.cases,
                               *result.budget_used,
                               typical ? fmt::format("{:.3g}", *typical) : ""));
  }
  comment.add_some(
      "\n### Accuracy\n\n| Kernel | Cases | Budget used | Typical ULPs |\n|---|---:|---:|---:|\n",
      rows);
}

void add_sweep_table(Comment& comment, const std::vector<Sweep>& sweeps) {
  std::vector<std::vector<std::string>> cells = sweep_table(sweeps);
  std::string head = fmt::format("\n### Sweeps\n\n| {} |\n|", fmt::join(cells.front(), " | "));
  for (std::size_t column = 0; column < cells.front().size(); ++column) head += "---|";
  std::vector<std::string> rows;
  rows.reserve(sweeps.size());
  for (std::vector<std::string>& row : std::span(cells).subspan(1)) {
    for (std::string& cell : row) cell = code(cell);
    rows.push_back(fmt::format("| {} |\n", fmt::join(row, " | ")));
  }
  comment.add_some(head + "\n", rows);
}

void add_timings(Comment& comment, const std::vector<Timed>& timings) {
  const auto number = [](double value, int decimals) {
    return value > 0 && std::isfinite(value) ? fmt::format("{:.{}f}", value, decimals) : "";
  };
  std::vector<std::string> rows;
  rows.reserve(timings.size());
  for (const Timed& timed : timings) {
    if (timed.sweep && !timed.failed) continue;
    rows.push_back(fmt::format("| {} | {} | {} | {} |\n", code(timed.label()),
                               timed.note.empty() ? number(timed.kernel, 1) : code(timed.note),
                               number(timed.kernel / timed.floor, 2), number(timed.cpu, 0)));
  }
  comment.add_some("\n### Speed\n\n| Workload | µs | × floor | CPU µs |\n|---|---:|---:|---:|\n",
                   rows);
}

}  // namespace

std::string as_markdown(const Report& report, const Diff* changes) {
  std::vector<std::string> facts;
  for (const auto& [name, value] : facts_of(report.environment))
    facts.push_back(name + " " + code(value));
  Comment comment;
  comment.add(fmt::format("## kassay: {}\n\n{}\n", totals(report), fmt::join(facts, ", ")));
  if (changes != nullptr) add_changes(comment, *changes);
  add_findings(comment, report);
  add_conclusion(comment, conclude(report));
  add_unpassed(comment, report);
  add_accuracy(comment, report);
  const std::vector<Timed> timings = report.timings();
  add_timings(comment, timings);
  add_sweep_table(comment, sweeps_in(timings));
  return comment.text();
}

}  // namespace kassay
