// What `kassay mutate` found, as tables.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compare/support/text.hpp"
#include "report/views/terminal.hpp"

namespace kassay {
namespace {

using Mutation = nlohmann::ordered_json;

std::string counts_table(const Mutation& mutation) {
  std::vector<std::vector<std::string>> rows{{"kind"}};
  for (const auto& [kind, counts] : mutation.at("counts").items()) {
    rows.push_back({kind});
    for (const auto& [name, number] : counts.items()) {
      if (rows.size() == 2) rows.front().push_back(name == "no_effect" ? "no effect" : name);
      rows.back().push_back(number.dump());
    }
  }
  return table(rows, "<>>>>>>>>");
}

// A mutant without effect is no survivor, unless the longer run shows that it has one. A barrier
// that no case needs is listed all the same, since the case that does may be missing.
std::string survivors(const Mutation& mutation, bool has_longer_run) {
  struct Line {
    ByName<Size> counts;
    std::set<std::string> kinds;
    std::string example;
  };
  // By file, and within it by line: of two numbers, the shorter is the smaller.
  std::map<std::tuple<std::string, std::size_t, std::string>, Line> lines;
  for (const Mutation& mutant : mutation.at("mutants")) {
    const auto text = [&](const char* key) { return mutant.at(key).get<std::string>(); };
    const bool is_exposed = mutant.contains("exposed_by");
    const bool is_idle_barrier = text("fate") == "no_effect" && text("kind") == "barrier";
    if (text("fate") != "survived" && text("fate") != "unreached" && !is_exposed &&
        !is_idle_barrier)
      continue;
    const std::string place = text(text("source").empty() ? "kernel" : "source");
    Line& line = lines[{place.substr(0, place.rfind(':')), place.size(), place}];
    ++line.counts[text("fate") == "no_effect" ? "no effect" : text("fate")];
    line.counts["exposed"] += is_exposed ? 1 : 0;
    line.kinds.insert(text("kind"));
    if (line.example.empty() || is_exposed) line.example = text("op") + ": " + text("change");
  }
  if (lines.empty()) return {};
  std::vector<std::string> counted{"survived", "unreached", "no effect"};
  if (has_longer_run) counted.emplace_back("exposed");
  std::vector<std::vector<std::string>> rows{{"source"}};
  rows.back().insert(rows.back().end(), counted.begin(), counted.end());
  rows.back().insert(rows.back().end(), {"kinds", "for example"});
  for (auto& [key, line] : lines) {
    rows.push_back({std::get<2>(key)});
    for (const std::string& name : counted)
      rows.back().push_back(std::to_string(line.counts[name]));
    rows.back().insert(rows.back().end(),
                       {fmt::to_string(fmt::join(line.kinds, " ")), line.example});
  }
  return "\n" + table(rows, "<" + std::string(counted.size(), '>'));
}

}  // namespace

std::string render_mutation(const Report& report) {
  const Mutation& mutation = report.mutation;
  const Mutation& all = mutation.at("counts").at("all");
  const auto count = [&](const char* key) { return all.value(key, Size{0}); };
  const Size exposable = count("caught") + count("exposed");
  std::string text = counts_table(mutation) + survivors(mutation, all.contains("exposed"));
  text += fmt::format("\nOf {} mutants, drawn from {}, the suite caught {}.\n", count("mutants"),
                      mutation.at("population").get<Size>(), count("caught"));
  if (report.interrupted) return text + "The run was interrupted, so the counts are not final.\n";
  if (all.contains("exposed") && exposable > 0) {
    text += fmt::format(
        "That is {:.1f}% of the {} that it or a run ten times as long exposes.\n",
        100.0 * static_cast<double>(count("caught")) / static_cast<double>(exposable), exposable);
  }
  text += fmt::format("allclose on normal values caught {}", count("allclose"));
  if (mutation.contains("allclose_reached"))
    text += "; its cases reach " + mutation.at("allclose_reached").dump();
  return text + ".\n";
}

}  // namespace kassay
