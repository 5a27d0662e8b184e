// Benchmarks as JSON.
#include <nlohmann/json.hpp>

#include "bench/benchmarks.hpp"

namespace kassay {
namespace {

std::vector<std::string> changed_parameters(const CaseSpec& spec) {
  std::vector<std::string> names;
  for (const Parameter& parameter : spec.contract->parameters) {
    if (as_real(spec.settings.at(parameter.name)) !=
        as_real(parameter.fallback.evaluate(spec.settings)))
      names.push_back(parameter.name);
  }
  return names;
}

}  // namespace

void to_json(nlohmann::ordered_json& json, const Benchmarks& benchmarks) {
  json = {{"cpu_threads", benchmarks.cpu_threads}};
  if (benchmarks.copy_bandwidth > 0) json["copy_bytes_per_second"] = benchmarks.copy_bandwidth;
  json["measurements"] = nlohmann::ordered_json::array();
  for (const Measurement& m : benchmarks.measurements) {
    nlohmann::ordered_json entry{{"op", m.op},
                                 {"candidate", m.candidate},
                                 {"dtype", name_of(m.dtype)},
                                 {"workload", m.workload},
                                 {"case", nlohmann::json(m.spec)},
                                 {"not_default", changed_parameters(m.spec)},
                                 {"bytes", m.bytes},
                                 {"flops", m.flops},
                                 {"failed", m.failed}};
    for (const Operand* operand : m.spec.present())
      entry["shapes"][operand->name] = m.spec.shape(operand->name);
    for (const auto& [key, seconds] : {std::pair("kernel_us", m.kernel),
                                       {"floor_us", m.floor},
                                       {"cpu_us", m.cpu},
                                       {"direct_us", m.direct},
                                       {"graph_us", m.graph}}) {
      if (seconds > 0) entry[key] = seconds * 1e6;
    }
    if (m.kernel > 0) entry["spread"] = m.spread;
    if (!m.note.empty()) entry["note"] = m.note;
    if (m.peer_of) entry["peer_of"] = benchmarks.measurements.at(*m.peer_of).workload;
    if (m.sweep) {
      entry["sweep"] = {{"around", m.sweep->around},
                        {"dimension", m.sweep->dimension},
                        {"size", m.sweep->size},
                        {"fills_gpu", m.sweep->fills_gpu}};
    }
    json["measurements"].push_back(entry);
  }
}

}  // namespace kassay
