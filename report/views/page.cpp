#include <fmt/format.h>

#include "report/conclusion.hpp"
#include "report/findings.hpp"
#include "report/views/matrix.hpp"
#include "report/views/plots.hpp"
#include "report/views/sweep_views.hpp"
#include "report/views/views.hpp"

namespace kassay {
namespace {

constexpr const char* kStyle =
#include "page_css.inc"
    ;
constexpr const char* kScript =
#include "page_js.inc"
    ;

constexpr const char* kFilters = R"(<nav>
<input id="name" type="search" placeholder="op, family or candidate" aria-label="Name">
<select id="dtype" aria-label="Type"><option value="">all types{}</select>
<select id="status" aria-label="Status"><option value="">any status<option>failed<option>expected<option value="not_run">not run</select>
<span class="legend">A mark for each type: <i class="passed">●</i> passed <i class="failed">✕</i> failed
<i class="expected">◆</i> expected <i class="not_run">○</i> not run</span></nav>)";

template <class Build>
std::string fragment(Build build) {
  pugi::xml_document document;
  build(Element(document));
  return serialise(document, pugi::format_raw | pugi::format_no_declaration |
                                 pugi::format_no_empty_element_tags);
}

Element add_section(Element page, const char* id, const char* heading) {
  Element section = page.add("section", {{"id", id}});
  section.add("h2", {}, heading);
  return section;
}

void add_header(Element page, const Report& report) {
  Element header = page.add("header");
  const Conclusion conclusion = conclude(report);
  header.add("h1",
             {{"class", conclusion.exit_code == kPassed       ? ""
                        : conclusion.exit_code == kIncomplete ? "expected"
                                                              : "failed"}},
             "kassay: " + totals(report));
  Element facts = header.add("dl");
  for (const auto& [name, value] : facts_of(report.environment)) {
    facts.add("dt", {}, name);
    facts.add("dd", {}, value);
  }
  for (const Gap& gap : conclusion.gaps) header.add("p", {{"class", "expected"}}, gap.sentence());
  for (const std::string& line : conclusion.scope)
    header.add("p").add("small", {}, "scope: " + line);
}

void add_changes(Element page, const Diff& diff) {
  Element section = add_section(page, "changes", "Against the baseline");
  section.add("p").add("strong", {{"class", diff.has_any(kUsualRegressions) ? "failed" : ""}},
                       diff.verdict());
  for (const Obstacle& obstacle : diff.obstacles)
    section.add("p", {{"class", "expected"}}, obstacle.sentence());
  for (const auto& [heading, changes] : diff.sections()) {
    constexpr std::size_t kMostOpen = 12;
    Element list =
        section.add("details", changes->size() > kMostOpen ? Element::Attributes{}
                                                           : Element::Attributes{{"open", ""}});
    list.add("summary", {}, fmt::format("{} ({})", heading, changes->size()));
    Element table = list.add("table");
    for (const Change& change : *changes) {
      Element line = table.add("tr");
      line.add("th", {}, change.subject);
      line.add("td", {}, change.words);
    }
  }
  for (const std::string& note : diff.notes)
    section.add("p").add("small", {}, "Note: " + note + ".");
}

void add_findings(Element page, const Report& report) {
  if (findings_of(report).empty()) return;
  Element section = add_section(page, "findings", "Findings");
  for (const Finding& finding : findings_of(report)) {
    Element card = section.add("article", {{"id", fmt::format("finding-{}", finding.number)}});
    Element words = card.add("div");
    words.add("h3", {}, finding.title);
    Element lines = words.add("dl");
    for (const auto& [name, value] : finding.lines) {
      lines.add("dt", {}, name);
      lines.add("dd", {}, value);
    }
    if (!finding.failure->replay.empty()) {
      lines.add("dt", {}, "replay");
      lines.add("dd").add("code", {}, finding.failure->replay);
    }
    // A memory fault leads its finding, and the wrong values that it causes have the map.
    const FailureMap* map = &finding.failure->map;
    for (const Result& result : report.results) {
      for (const Failure& failure : result.failures) {
        if (failure.finding == finding.number && map->operand.empty()) map = &failure.map;
      }
    }
    draw(card, *map);
  }
}

void add_launches(Element page, const ProgramRun& program) {
  Element section = add_section(page, "launches", "Launches");
  Element command = section.add("p");
  command.add("code", {}, program.command);
  command.add("span", {}, fmt::format(" exited with {}.", program.status));
  Element table = section.add("table", {{"class", "figures"}});
  for (const auto& [kernel, count] : program.launches) {
    Element line = table.add("tr");
    line.add("th", {}, kernel);
    line.add("td", {}, std::to_string(count));
  }
}

void add_speed(Element page, std::vector<Timed> timings) {
  if (const std::vector<Sweep> sweeps = sweeps_in(timings); !sweeps.empty())
    add_sweeps(add_section(page, "sweeps", "Sweeps"), sweeps);
  std::erase_if(timings, [](const Timed& timed) {
    return timed.sweep && !timed.failed && !timed.note.starts_with(kUnchecked);
  });
  if (timings.empty()) return;
  Element section = add_section(page, "speed", "Speed");
  // Below a launch's own time, the floor says nothing.
  constexpr double kLeastFloor = 5;
  Plot plot{"the floor, in µs", "time over the floor", "the floor", false, 900, 300};
  for (const Timed& timed : timings) {
    if (timed.kernel > 0 && timed.floor >= kLeastFloor)
      plot.series[timed.dtype].push_back({timed.floor, timed.kernel / timed.floor, timed.label()});
  }
  draw(section, plot);
  Element table = section.add("table", {{"class", "figures"}});
  Element head = table.add("tr");
  for (const char* name : {"", "µs", "spread", "floor µs", "× floor", "CPU µs", ""})
    head.add("th", {}, name);
  for (const Timed& timed : timings) {
    Element line = table.add("tr", {{"data-name", timed.label()}, {"data-dtype", timed.dtype}});
    const auto add = [&](double value, int decimals, const char* unit = "") {
      line.add(
          "td", {},
          value > 0 && std::isfinite(value) ? fmt::format("{:.{}f}{}", value, decimals, unit) : "");
    };
    line.add("th", {}, timed.label());
    add(timed.kernel, 1);
    add(100 * timed.spread, 1, "%");
    add(timed.floor, 1);
    add(timed.kernel / timed.floor, 2);
    add(timed.cpu, 0);
    line.add("td", {{"class", timed.failed ? "failed" : ""}}, timed.note);
  }
}

}  // namespace

std::string as_html(const Report& report, const Diff* changes) {
  const std::string top = fragment([&](Element page) {
    add_header(page, report);
    if (changes != nullptr) add_changes(page, *changes);
    add_findings(page, report);
    if (report.program) add_launches(page, *report.program);
  });
  const std::string rest = fragment([&](Element page) {
    if (!report.results.empty()) add_matrix(page.add("section", {{"id", "checks"}}), report);
    add_speed(page, report.timings());
  });
  std::string types;
  for (const DType type : storage_types()) types += "<option>" + name_of(type);
  return fmt::format(
      "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">"
      "<meta name=\"viewport\" content=\"width=device-width\"><title>kassay: {}</title>\n"
      "<style>\n{}</style></head><body>\n{}\n{}\n{}\n<script>\n{}</script></body></html>\n",
      totals(report), kStyle, top, rest.empty() ? "" : fmt::format(kFilters, types), rest,
      rest.empty() ? "" : kScript);
}

}  // namespace kassay
