// Benchmarks as a table, and as JSON.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "bench/benchmarks.hpp"
#include "compare/base/text.hpp"

namespace kassay {
namespace {

constexpr double kMicroseconds = 1e6;

std::string microseconds(double seconds) {
  return seconds > 0 ? fmt::format("{:.1f}", seconds * kMicroseconds) : "-";
}

std::string ratio(double over, double under, int decimals) {
  return over > 0 && under > 0 ? fmt::format("{:.{}f}", over / under, decimals) : "-";
}

}  // namespace

std::string render(const Benchmarks& benchmarks) {
  std::vector<std::vector<std::string>> rows{{"op", "candidate", "dtype", "workload", "kernel us",
                                              "spread", "floor us", "x floor", "cpu us",
                                              "speed-up"}};
  for (const Measurement& m : benchmarks.measurements) {
    rows.push_back({m.op, m.candidate, name_of(m.dtype), m.workload, microseconds(m.kernel),
                    m.kernel > 0 ? fmt::format("{:.1f}%", 100 * m.spread) : "-",
                    microseconds(m.floor), ratio(m.kernel, m.floor, 2), microseconds(m.cpu),
                    ratio(m.cpu, m.kernel, 0), m.note});
  }
  const std::string floor =
      benchmarks.copy_bandwidth > 0
          ? fmt::format("The floor is the least traffic at the measured copy rate of {:.2f} TB/s.",
                        benchmarks.copy_bandwidth / 1e12)
          : "Without a GPU, only the CPU baseline is timed.";
  return fmt::format("{}\n{} The baseline is the f32 reference on {} threads.\n",
                     table(rows, "<<<<>>>>>>"), floor, benchmarks.cpu_threads);
}

void to_json(nlohmann::ordered_json& json, const Benchmarks& benchmarks) {
  json = {{"cpu_threads", benchmarks.cpu_threads}};
  if (benchmarks.copy_bandwidth > 0) json["copy_bytes_per_second"] = benchmarks.copy_bandwidth;
  json["measurements"] = nlohmann::ordered_json::array();
  for (const Measurement& m : benchmarks.measurements) {
    nlohmann::ordered_json entry{{"op", m.op},
                                 {"candidate", m.candidate},
                                 {"dtype", name_of(m.dtype)},
                                 {"workload", m.workload},
                                 {"case", nlohmann::json(m.recipe)},
                                 {"bytes", m.bytes},
                                 {"flops", m.flops},
                                 {"failed", m.failed}};
    for (const Operand* operand : m.recipe.present())
      entry["shapes"][operand->name] = m.recipe.shape(operand->name);
    for (const auto& [key, seconds] :
         {std::pair("kernel_us", m.kernel), {"floor_us", m.floor}, {"cpu_us", m.cpu}}) {
      if (seconds > 0) entry[key] = seconds * kMicroseconds;
    }
    if (m.kernel > 0) entry["spread"] = m.spread;
    if (!m.note.empty()) entry["note"] = m.note;
    json["measurements"].push_back(entry);
  }
}

}  // namespace kassay
