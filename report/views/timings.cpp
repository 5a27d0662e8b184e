// Benchmarks as tables.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compare/support/text.hpp"
#include "report/views/sweep_views.hpp"
#include "report/views/terminal.hpp"

namespace kassay {
namespace {

using Cells = std::vector<std::string>;
using Peers = std::vector<const Timed*>;

// Times that differ by less are a tie.
constexpr double kNoise = 1.03;

std::string microseconds(double time) { return time > 0 ? fmt::format("{:.1f}", time) : "-"; }

std::string ratio(double over, double under, int decimals) {
  return over > 0 && under > 0 ? fmt::format("{:.{}f}", over / under, decimals) : "-";
}

std::string spread(const Timed& m) {
  return m.kernel > 0 ? fmt::format("{:.1f}%", 100 * m.spread) : "-";
}

// For each measurement, those of its peers that have a time, the fastest first.
std::vector<Peers> peers_by_row(const std::vector<Timed>& measurements) {
  std::vector<Peers> all(measurements.size());
  for (const Timed& m : measurements) {
    if (m.peer_of && m.kernel > 0) all.at(*m.peer_of).push_back(&m);
  }
  for (Peers& peers : all) std::ranges::sort(peers, {}, &Timed::kernel);
  return all;
}

Cells peer_cells(const Timed& ours, const Peers& peers) {
  if (peers.empty()) return {"-", "-", "-", "-", ""};
  const Timed& best = *peers.front();
  Cells others;
  for (const Timed* other : std::span(peers).subspan(1))
    others.push_back(other->candidate + " " + microseconds(other->kernel));
  return {best.candidate, microseconds(best.kernel), spread(best),
          ratio(best.kernel, ours.kernel, 2), fmt::to_string(fmt::join(others, ", "))};
}

std::string times(const std::vector<Timed>& measurements) {
  const std::vector<Peers> peers = peers_by_row(measurements);
  const bool has_peers = !std::ranges::all_of(peers, &Peers::empty);
  std::vector<Cells> rows;
  const auto add = [&](Cells own, const Cells& of_peers, const std::string& note) {
    if (has_peers) own.insert(own.end(), of_peers.begin(), of_peers.end());
    own.push_back(note);
    rows.push_back(std::move(own));
  };
  add({"op", "candidate", "dtype", "workload", "kernel us", "spread", "floor us", "x floor",
       "cpu us", "speed-up"},
      {"best peer", "peer us", "spread", "speed-up", "other peers"}, "");
  // The subject's runs of the cases that bindings changed are planned last.
  std::multimap<std::size_t, std::size_t> by_op;
  for (std::size_t index = 0; index < measurements.size(); ++index) {
    if (measurements[index].sweep) continue;
    const auto first = std::ranges::find(measurements, measurements[index].op, &Timed::op);
    by_op.emplace(first - measurements.begin(), index);
  }
  for (const auto& [first, index] : by_op) {
    const Timed& m = measurements[index];
    if (m.peer_of && m.kernel > 0) continue;
    add({m.op, m.candidate, m.dtype, m.workload, microseconds(m.kernel), spread(m),
         microseconds(m.floor), ratio(m.kernel, m.floor, 2), microseconds(m.cpu),
         ratio(m.cpu, m.kernel, 0)},
        peer_cells(m, peers[index]), m.note);
  }
  if (rows.size() == 1 && !measurements.empty()) return {};
  return table(rows, has_peers ? "<<<<>>>>>><>>>" : "<<<<>>>>>>");
}

std::string latencies(const std::vector<Timed>& measurements) {
  std::vector<Cells> rows{{"op", "candidate", "dtype", "workload", "direct us", "in a graph us"}};
  for (const Timed& m : measurements) {
    if (m.direct > 0)
      rows.push_back(
          {m.op, m.candidate, m.dtype, m.workload, microseconds(m.direct), microseconds(m.graph)});
  }
  if (rows.size() == 1) return {};
  return "\nSmall calls, back to back:\n\n" + table(rows, "<<<<>>");
}

std::string standings(const std::vector<Timed>& measurements) {
  std::map<std::string, std::vector<double>> speed_ups;
  for (const Timed& m : measurements) {
    const double ours = m.peer_of ? measurements.at(*m.peer_of).kernel : 0;
    if (ours > 0 && m.kernel > 0) speed_ups[m.candidate].push_back(m.kernel / ours);
  }
  if (speed_ups.empty()) return {};
  std::vector<Cells> rows{{"peer", "cases", "speed-up", "least", "losses"}};
  for (const auto& [peer, all] : speed_ups) {
    rows.push_back(
        {peer, fmt::to_string(all.size()), ratio(geometric_mean(all), 1, 2),
         ratio(std::ranges::min(all), 1, 2),
         fmt::to_string(std::ranges::count_if(all, [](double one) { return one * kNoise < 1; }))});
  }
  return "\nAgainst each peer, as a geometric mean. A loss is by more than 3%.\n\n" +
         table(rows, "<>>>>");
}

}  // namespace

std::string render_timings(const Report& report) {
  const std::vector<Timed> timings = report.timings();
  const double copy_rate = report.benchmarks.value("copy_bytes_per_second", 0.0);
  const std::string floor =
      copy_rate > 0
          ? fmt::format("The floor is the least traffic at the measured copy rate of {:.2f} TB/s.",
                        copy_rate / 1e12)
          : "Without a GPU, only the CPU baseline is timed.";
  const std::string workloads = times(timings);
  const std::string baseline = fmt::format(" The baseline is the f32 reference on {} threads.",
                                           report.benchmarks.value("cpu_threads", 1));
  return fmt::format("{}{}\n{}{}\n{}{}", workloads, render_sweeps(timings), floor,
                     workloads.empty() ? "" : baseline, latencies(timings), standings(timings));
}

}  // namespace kassay
