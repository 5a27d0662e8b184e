#include "report/sweeps.hpp"

#include <fmt/format.h>

#include <cmath>

#include "report/report.hpp"

namespace kassay {

std::string Sweep::label() const {
  return fmt::format("{} ({}, {}) along {}", first().op, first().candidate, first().dtype,
                     first().sweep->dimension);
}

std::vector<Sweep> sweeps_in(const std::vector<Timed>& timings) {
  const auto is_timed = [](const Timed& one) { return one.kernel > 0 && one.floor > 0; };
  std::vector<const Timed*> fastest(timings.size());
  for (const Timed& peer : timings) {
    if (!peer.peer_of || !is_timed(peer)) continue;
    const Timed*& best = fastest.at(*peer.peer_of);
    if (best == nullptr || peer.kernel < best->kernel) best = &peer;
  }
  std::vector<Sweep> all;
  std::map<std::array<std::string, 5>, std::size_t> places;
  for (std::size_t index = 0; index < timings.size(); ++index) {
    const Timed& own = timings[index];
    if (!own.sweep || own.peer_of || !is_timed(own)) continue;
    const auto [place, is_new] = places.try_emplace(
        {own.op, own.candidate, own.dtype, own.sweep->around, own.sweep->dimension}, all.size());
    if (is_new) all.emplace_back();
    all[place->second].points.push_back({&own, fastest[index]});
  }
  for (Sweep& sweep : all) {
    std::ranges::sort(sweep.points, {}, [](const Sweep::Point& point) {
      return std::pair{point.own->sweep->size, point.own};
    });
  }
  return all;
}

double geometric_mean(const std::vector<double>& ratios) {
  double logs = 0;
  for (const double ratio : ratios) logs += std::log(ratio);
  return std::exp(logs / static_cast<double>(ratios.size()));
}

}  // namespace kassay
