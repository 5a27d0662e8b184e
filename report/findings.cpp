#include "report/findings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compare/support/text.hpp"
#include "contracts/contract/contract.hpp"

namespace kassay {
namespace {

// A fault with a source line of its own is explained only by another on that line.
bool explains(const Symptom& cause, const Symptom& effect) {
  return info(cause.check).explains.has(effect.check) &&
         (effect.source.empty() || effect.source == cause.source);
}

// The symptom that `failure` goes back to: its own, unless its smallest case has a deeper one.
const Symptom& root_of(const Failure& failure, DType dtype, const std::vector<Result>& results) {
  for (const Result& result : results) {
    for (const Failure& other : result.failures) {
      if (result.dtype == dtype && failure.symptoms.contains(other.symptom) &&
          explains(other.symptom, failure.symptom))
        return root_of(other, dtype, results);
    }
  }
  return failure.symptom;
}

struct Member {
  const Result* result;
  const Failure* failure;
};

// The first member leads.
Finding finding_of(const std::vector<Member>& members) {
  const auto [result, failure] = members.front();
  std::vector<std::string> checks;
  std::vector<std::string> dtypes;
  std::vector<std::string> effects;
  Size failed = 0;
  Size cases = 0;
  for (const Member& member : members) {
    const std::string check = name_of(member.result->check);
    if (!contains(checks, check)) {
      checks.push_back(check);
      if (member.result != result) effects.push_back(check + ": " + member.failure->message);
    }
    if (!contains(dtypes, name_of(member.result->dtype)))
      dtypes.push_back(name_of(member.result->dtype));
    if (member.result->check != result->check) continue;
    failed += member.failure->cases;
    cases += member.result->cases;
  }

  Finding finding{failure->finding,
                  fmt::format("{}: {} ({}, {})", fmt::join(checks, ", "), result->op,
                              result->candidate, fmt::join(dtypes, " ")),
                  result, failure};
  if (failed > 0) finding.title += fmt::format(", on {} of {} cases", failed, cases);
  const auto line = [&](const char* name, const std::string& value) {
    if (!value.empty()) finding.lines.emplace_back(name, value);
  };
  if (!failure->smallest_case.empty()) {
    line("case", failure->smallest_case +
                     (dtypes.size() > 1 ? ", in " + name_of(result->dtype) : std::string()));
  }
  line("inputs", failure->inputs);
  line("found", failure->message);
  line("source", failure->source);
  for (const std::string& effect : effects) line("also", effect);
  if (!failure->replays_alone) {
    line("note",
         "this case did not fail on its own in a new process: the fault needs an earlier call, or "
         "luck");
  }
  if (!failure->hints.empty()) line("hint", failure->hints.front());
  return finding;
}

}  // namespace

int number_findings(std::vector<Result>& results, int last) {
  std::map<Symptom, int> numbers;
  for (Result& result : results) {
    for (Failure& failure : result.failures) {
      const Symptom& root = root_of(failure, result.dtype, results);
      const auto [entry, is_new] = numbers.try_emplace(root, last + 1);
      if (is_new) ++last;
      failure.finding = entry->second;
      failure.is_effect = root != failure.symptom;
    }
  }
  return last;
}

std::vector<Finding> findings_of(const Report& report) {
  std::map<int, std::vector<Member>> findings;
  for (const Result& result : report.results) {
    for (const Failure& failure : result.failures)
      findings[failure.finding].push_back({&result, &failure});
  }
  std::vector<Finding> all;
  for (auto& [number, members] : findings) {
    // Causes first, and otherwise in the order of the results.
    std::ranges::sort(members, {}, [](const Member& one) {
      return std::tuple(one.failure->is_effect, one.result, one.failure);
    });
    all.push_back(finding_of(members));
  }
  if (!report.program) return all;
  static const Failure without_case;
  for (const LineFinding& finding : report.program->findings) {
    if (!finding.suppression.empty()) continue;
    const int number = static_cast<int>(all.size()) + 1;
    all.push_back({number, finding.title(), nullptr, &without_case, finding.lines()});
  }
  return all;
}

std::string render_findings(const Report& report) {
  std::string text;
  for (Finding& finding : findings_of(report)) {
    text += fmt::format("\nFAIL {}\n", printable(finding.title));
    if (!finding.failure->replay.empty())
      finding.lines.emplace_back("replay", finding.failure->replay);
    for (const auto& [name, value] : finding.lines) {
      // Only a Python traceback keeps its lines.
      std::size_t end = value.find("\nTraceback (most recent call last):");
      text += fmt::format("  {:<8}{}\n", name, printable(value.substr(0, end)));
      while (end != std::string::npos) {
        const std::size_t begin = end + 1;
        end = value.find('\n', begin);
        text += fmt::format("{:10}{}\n", "", printable(value.substr(begin, end - begin)));
      }
    }
  }
  return text;
}

}  // namespace kassay
