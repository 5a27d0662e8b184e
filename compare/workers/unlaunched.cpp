#include "compare/workers/unlaunched.hpp"

#include <boost/core/demangle.hpp>
#include <regex>

#include "compare/device/cuda_device.hpp"
#include "compare/workers/worker_pool.hpp"

namespace kassay {
namespace {

using nlohmann::json;

std::string demangled(const std::string& symbol) {
  // An extern "C" name such as `f` would be read as a type's code.
  if (!symbol.starts_with("_Z")) return symbol;
  std::string name = boost::core::demangle(symbol.c_str());
  if (!name.ends_with(')')) return name;
  for (int depth = 0; !name.empty();) {
    depth += static_cast<int>(name.back() == ')') - static_cast<int>(name.back() == '(');
    name.pop_back();
    if (depth == 0) break;
  }
  // A template's name follows its result type, which may be a long enable_if.
  int depth = 0;
  for (std::size_t at = name.size(); at-- > 0;) {
    if (name[at] == ')' || name[at] == '>') ++depth;
    if (name[at] == '(' || name[at] == '<') --depth;
    if (name[at] == ' ' && depth == 0) return name.substr(at + 1);
  }
  return name;
}

std::string without_constants(const std::string& symbol) {
  static const std::regex constant(R"((<|, |\))(true|false|-?\d+[ul]*)\b)");
  return std::regex_replace(demangled(symbol), constant, "$1");
}

}  // namespace

std::string readable_name(const std::string& symbol) {
  static const std::regex scope(R"((\(anonymous namespace\)|\b\w+)::)");
  return std::regex_replace(demangled(symbol), scope, "");
}

std::vector<Unlaunched> find_unlaunched(const std::vector<Candidate>& candidates,
                                        const std::vector<std::set<std::string>>& launched,
                                        const WorkerOptions& options) {
  std::set<std::string> by_any;
  for (const auto& kernels : launched) by_any.insert(kernels.begin(), kernels.end());
  std::vector<Unlaunched> found(candidates.size());
  // A function's kernels are not there until it launches them.
  if (by_any.empty() || std::ranges::all_of(candidates, &Candidate::is_function)) return found;

  const auto question = [&](std::size_t index, WorkerContext& context) -> json {
    if (launched[index].empty()) return {};
    context.load(candidates[index]);
    emulator::Control& control = *context.cuda().control();
    std::set<std::string> patterns;
    std::set<std::string> beside;
    for (const std::string& kernel : launched[index]) {
      patterns.insert(without_constants(kernel));
      for (const std::string& other : control.kernels_beside(kernel)) beside.insert(other);
    }
    Unlaunched own;
    for (const std::string& kernel : beside) {
      if (by_any.contains(kernel)) continue;
      if (patterns.contains(without_constants(kernel))) {
        own.variants[kernel] = control.instruction_count(kernel);
      } else {
        own.others.push_back(kernel);
      }
    }
    return std::tie(own.variants, own.others);
  };
  const std::vector<json> answers = ask_each(candidates, options, "listing kernels", question);
  for (std::size_t index = 0; index < answers.size(); ++index) {
    if (answers[index].is_null()) continue;
    answers[index].at(0).get_to(found[index].variants);
    answers[index].at(1).get_to(found[index].others);
  }
  return found;
}

}  // namespace kassay
