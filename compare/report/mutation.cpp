#include "compare/report/mutation.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "compare/base/text.hpp"

namespace kassay {
namespace {

using Json = nlohmann::ordered_json;
using Row = std::vector<std::string>;

constexpr std::array kFateNames{"caught", "survived", "unreached", "no_effect", "undecided"};

struct Counts {
  Size mutants = 0;
  std::array<Size, kFateNames.size()> fates{};
  Size exposed = 0;
  Size allclose_caught = 0;
  Size allclose_reached = 0;

  void add(const MutantResult& mutant) {
    ++mutants;
    ++fates.at(static_cast<std::size_t>(mutant.fate()));
    if (mutant.longer.caught) ++exposed;
    if (mutant.allclose.caught) ++allclose_caught;
    if (mutant.allclose.reached) ++allclose_reached;
  }
  [[nodiscard]] Size of(Fate fate) const { return fates.at(static_cast<std::size_t>(fate)); }
};

// For each kind, and then for "all".
std::vector<std::pair<std::string, Counts>> count(const MutationReport& report) {
  std::map<std::string, Counts> kinds;
  Counts all;
  for (const MutantResult& mutant : report.mutants) {
    kinds[mutant.kind].add(mutant);
    all.add(mutant);
  }
  std::vector<std::pair<std::string, Counts>> counts(kinds.begin(), kinds.end());
  counts.emplace_back("all", all);
  return counts;
}

// The columns that this run has.
Json json_of(const Counts& counts, const MutationReport& report) {
  Json json{{"mutants", counts.mutants}};
  for (std::size_t fate = 0; fate < kFateNames.size(); ++fate) {
    if (static_cast<Fate>(fate) != Fate::undecided || report.interrupted)
      json[kFateNames.at(fate)] = counts.fates.at(fate);
  }
  if (report.has_longer_run) json["exposed"] = counts.exposed;
  json["allclose"] = counts.allclose_caught;
  return json;
}

Json json_of(const MutantResult& mutant) {
  Json json{{"op", mutant.op},
            {"candidate", mutant.candidate},
            {"kernel", mutant.kernel},
            {"kind", mutant.kind},
            {"change", mutant.change},
            {"source", mutant.source},
            {"fate", kFateNames.at(static_cast<std::size_t>(mutant.fate()))},
            {"allclose", mutant.allclose.caught.has_value()}};
  const auto put = [&](const char* key, const std::optional<Catch>& found) {
    if (found) json[key] = {{"check", name_of(found->check)}, {"case", found->in_case}};
  };
  put("caught_by", mutant.suite.caught);
  put("exposed_by", mutant.longer.caught);
  return json;
}

std::string counts_table(const MutationReport& report) {
  std::vector<Row> rows{{"kind"}};
  for (const auto& [kind, counts] : count(report)) {
    rows.push_back({kind});
    const Json columns = json_of(counts, report);
    for (const auto& [name, number] : columns.items()) {
      if (rows.size() == 2) rows.front().push_back(name == "no_effect" ? "no effect" : name);
      rows.back().push_back(number.dump());
    }
  }
  return table(rows, "<>>>>>>>>");
}

// A mutant without effect is no survivor, unless the longer run shows that it has one.
std::string survivors(const MutationReport& report) {
  struct Line {
    Counts counts;
    std::set<std::string> kinds;
    const MutantResult* example = nullptr;
  };
  // By file, and within it by line: of two numbers, the shorter is the smaller.
  std::map<std::tuple<std::string, std::size_t, std::string>, Line> lines;
  for (const MutantResult& mutant : report.mutants) {
    const Fate fate = mutant.fate();
    if (fate != Fate::survived && fate != Fate::unreached && !mutant.longer.caught) continue;
    const std::string& place = mutant.source.empty() ? mutant.kernel : mutant.source;
    Line& line = lines[{place.substr(0, place.rfind(':')), place.size(), place}];
    line.counts.add(mutant);
    line.kinds.insert(mutant.kind);
    if (line.example == nullptr || mutant.longer.caught) line.example = &mutant;
  }
  if (lines.empty()) return {};
  std::vector<Row> rows{{"source", "survived", "unreached", "kinds", "for example"}};
  if (report.has_longer_run) rows.back().insert(rows.back().begin() + 3, "exposed");
  for (const auto& [key, line] : lines) {
    rows.push_back({std::get<2>(key), std::to_string(line.counts.of(Fate::survived)),
                    std::to_string(line.counts.of(Fate::unreached))});
    if (report.has_longer_run) rows.back().push_back(std::to_string(line.counts.exposed));
    rows.back().push_back(fmt::to_string(fmt::join(line.kinds, " ")));
    rows.back().push_back(line.example->op + ": " + line.example->change);
  }
  return "\n" + table(rows, report.has_longer_run ? "<>>>" : "<>>");
}

}  // namespace

Fate MutantResult::fate() const {
  if (suite.caught) return Fate::caught;
  if (!suite.finished) return Fate::undecided;
  if (suite.changed) return Fate::survived;
  return suite.reached ? Fate::no_effect : Fate::unreached;
}

void to_json(Json& json, const MutationReport& report) {
  json = {{"population", report.population}};
  for (const auto& [kind, counts] : count(report)) json["counts"][kind] = json_of(counts, report);
  json["mutants"] = Json::array();
  for (const MutantResult& mutant : report.mutants) json["mutants"].push_back(json_of(mutant));
}

std::string render(const MutationReport& report) {
  const Counts all = count(report).back().second;
  const Size caught = all.of(Fate::caught);
  std::string text = counts_table(report) + survivors(report);
  text += fmt::format("\nOf {} mutants, drawn from {}, the suite caught {}.\n", all.mutants,
                      report.population, caught);
  if (report.interrupted) return text + "The run was interrupted, so the counts are not final.\n";
  if (report.has_longer_run && caught + all.exposed > 0) {
    text +=
        fmt::format("That is {:.1f}% of the {} that it or a run ten times as long exposes.\n",
                    100.0 * static_cast<double>(caught) / static_cast<double>(caught + all.exposed),
                    caught + all.exposed);
  }
  return text + fmt::format("allclose on normal values caught {}; its cases reach {}.\n",
                            all.allclose_caught, all.allclose_reached);
}

}  // namespace kassay
