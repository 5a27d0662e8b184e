#include "compare/report/activity.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <set>
#include <span>

#include "compare/base/text.hpp"

namespace kassay {
namespace {

using Row = std::vector<std::string>;

// Rounded down, so that 100% means all.
std::string percentage(Size part, Size whole) {
  const Size tenths = 1000 * part / std::max<Size>(whole, 1);
  return fmt::format("{}.{}%", tenths / 10, tenths % 10);
}

Row kernel_cells(const std::vector<KernelActivity>& kernels) {
  if (kernels.empty()) return {"-", "-", "-"};
  KernelActivity all;
  Size launched = 0;
  const KernelActivity* least = &kernels.front();
  for (const KernelActivity& kernel : kernels) {
    all.instructions += kernel.instructions;
    all.reached += kernel.reached;
    if (kernel.cases > 0) ++launched;
    if (kernel.reached * least->instructions < least->reached * kernel.instructions)
      least = &kernel;
  }
  return {fmt::format("{} of {}", launched, kernels.size()),
          percentage(all.reached, all.instructions),
          percentage(least->reached, least->instructions)};
}

std::string notes(const std::vector<Activity>& activities) {
  constexpr std::size_t kMostNamed = 3;
  std::string text;
  std::set<std::string> idle;
  for (const Activity& activity : activities) {
    idle.insert(activity.idle_kernels.begin(), activity.idle_kernels.end());
    if (!activity.large || activity.large->obstacle.empty()) continue;
    text += printable(fmt::format("not run large: {} [{} ({})]", activity.large->obstacle,
                                  activity.op, activity.candidate)) +
            "\n";
  }
  if (idle.empty()) return text;
  Row named(idle.begin(), idle.end());
  if (named.size() > kMostNamed) {
    named.resize(kMostNamed);
    named.push_back(fmt::format("and {} more", idle.size() - kMostNamed));
  }
  return text +
         printable(
             fmt::format("never launched, in the same source files: {}", fmt::join(named, ", "))) +
         "\n";
}

}  // namespace

void to_json(nlohmann::ordered_json& json, const Activity& activity) {
  json = {{"op", activity.op},
          {"candidate", activity.candidate},
          {"cases", activity.cases},
          {"most_elements", activity.most_elements}};
  if (activity.large) {
    json["large_cases"] = activity.large->cases;
    if (!activity.large->obstacle.empty()) json["large_not_run"] = activity.large->obstacle;
  }
  for (const KernelActivity& kernel : activity.kernels) {
    json["kernels"].push_back({{"name", kernel.name},
                               {"instructions", kernel.instructions},
                               {"reached", kernel.reached},
                               {"cases", kernel.cases}});
  }
  if (!activity.idle_kernels.empty()) json["idle_kernels"] = activity.idle_kernels;
}

std::string render(const std::vector<Activity>& activities) {
  const bool has_kernels =
      std::ranges::any_of(activities, [](const Activity& one) { return !one.kernels.empty(); });
  std::vector<Row> rows{{"op", "candidate", "ran", "most elements"}};
  const auto append = [&](const Row& cells) {
    rows.back().insert(rows.back().end(), cells.begin(), cells.end());
  };
  if (activities.front().large) append({"large"});
  if (has_kernels) append({"kernels run", "PTX reached", "least in a kernel"});
  for (const Activity& activity : activities) {
    rows.push_back({activity.op, activity.candidate, std::to_string(activity.cases),
                    std::to_string(activity.most_elements)});
    if (activity.large) append({std::to_string(activity.large->cases)});
    if (has_kernels) append(kernel_cells(activity.kernels));
  }
  return table(rows, "<<>>>>>>") + notes(activities);
}

}  // namespace kassay
