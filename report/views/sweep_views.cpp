#include "report/views/sweep_views.hpp"

#include <fmt/format.h>

#include "compare/support/text.hpp"
#include "report/views/plots.hpp"

namespace kassay {
namespace {

using SweepCells = std::vector<std::string>;

constexpr std::size_t kWorstShown = 10;

double over_floor(const Sweep::Point& point) { return point.own->kernel / point.own->floor; }

std::string hundredths(double value) { return fmt::format("{:.2f}", value); }

// The mean, the worst and its size; dashes where there is no figure.
void add_figures(SweepCells& cells, const std::vector<double>& ratios,
                 const std::vector<Size>& sizes, bool less_is_worse) {
  if (ratios.empty()) {
    cells.insert(cells.end(), 3, "-");
    return;
  }
  const auto worst =
      less_is_worse ? std::ranges::min_element(ratios) : std::ranges::max_element(ratios);
  cells.insert(cells.end(), {hundredths(geometric_mean(ratios)), hundredths(*worst),
                             fmt::to_string(sizes.at(worst - ratios.begin()))});
}

// For each sweep that has any, its worst point among those that fill the GPU. The worst come first.
std::vector<Sweep::Point> worst_points(const std::vector<Sweep>& sweeps) {
  std::vector<Sweep::Point> worst;
  for (const Sweep& sweep : sweeps) {
    std::vector<Sweep::Point> points = sweep.points;
    std::erase_if(points, [](const Sweep::Point& point) { return !point.own->sweep->fills_gpu; });
    if (!points.empty()) worst.push_back(std::ranges::max(points, {}, over_floor));
  }
  std::ranges::sort(worst, std::greater(), over_floor);
  if (worst.size() > kWorstShown) worst.erase(worst.begin() + kWorstShown, worst.end());
  return worst;
}

std::string words_of_point(const Sweep::Point& point) {
  std::string words = fmt::format("{}: {:.1f} µs, {:.2f} × floor", point.own->label(),
                                  point.own->kernel, over_floor(point));
  if (point.peer != nullptr)
    words += fmt::format("; {} {:.1f} µs", point.peer->candidate, point.peer->kernel);
  return words;
}

std::string overall(const std::vector<Sweep>& sweeps) {
  std::vector<double> ratios;
  for (const Sweep& sweep : sweeps) {
    for (const Sweep::Point& point : sweep.points) {
      if (point.own->sweep->fills_gpu) ratios.push_back(over_floor(point));
    }
  }
  if (ratios.empty()) return "No shape is large enough to fill the GPU.";
  return fmt::format(
      "Over {} shapes that fill the GPU: {:.2f} × floor as a geometric mean, and {:.2f} at the "
      "worst.",
      ratios.size(), geometric_mean(ratios), std::ranges::max(ratios));
}

}  // namespace

std::vector<SweepCells> sweep_table(const std::vector<Sweep>& sweeps) {
  std::vector<SweepCells> rows{{"op", "candidate", "dtype", "along", "shapes", "least us",
                                "x floor", "worst", "at", "speed-up", "worst", "at"}};
  bool has_peers = false;
  for (const Sweep& sweep : sweeps) {
    std::vector<double> of_floor;
    std::vector<double> of_peer;
    std::vector<Size> floor_sizes;
    std::vector<Size> peer_sizes;
    double least = sweep.first().kernel;
    for (const Sweep::Point& point : sweep.points) {
      const SweepPlace& place = point.own->sweep.value();
      least = std::min(least, point.own->kernel);
      if (place.fills_gpu) {
        of_floor.push_back(over_floor(point));
        floor_sizes.push_back(place.size);
      }
      if (point.peer == nullptr) continue;
      of_peer.push_back(point.peer->kernel / point.own->kernel);
      peer_sizes.push_back(place.size);
    }
    const Timed& first = sweep.first();
    SweepCells& cells = rows.emplace_back(
        SweepCells{first.op, first.candidate, first.dtype, first.sweep.value().dimension,
                   fmt::to_string(sweep.points.size()), fmt::format("{:.1f}", least)});
    add_figures(cells, of_floor, floor_sizes, false);
    add_figures(cells, of_peer, peer_sizes, true);
    has_peers = has_peers || !of_peer.empty();
  }
  for (SweepCells& cells : rows) cells.resize(cells.size() - (has_peers ? 0 : 3));
  return rows;
}

std::string render_sweeps(const std::vector<Timed>& timings) {
  std::string text;
  if (const std::vector<Sweep> sweeps = sweeps_in(timings); !sweeps.empty()) {
    const std::vector<SweepCells> rows = sweep_table(sweeps);
    text = fmt::format("{}\n{}\n", table(rows, "<<<<" + std::string(rows.front().size() - 4, '>')),
                       overall(sweeps));
    for (const Sweep::Point& point : worst_points(sweeps))
      text += fmt::format("  {}\n", printable(words_of_point(point)));
  }
  // A binding may refuse hundreds of shapes for one reason.
  std::map<std::string, std::pair<const Timed*, int>> untimed;
  for (const Timed& timed : timings) {
    if (!timed.sweep || timed.note.empty()) continue;
    const std::string reason = timed.note.substr(0, timed.note.find(':'));
    ++untimed.try_emplace(timed.op + " " + timed.candidate + " " + reason, &timed, 0)
          .first->second.second;
  }
  if (!untimed.empty()) text += "\nShapes with no time:\n";
  for (const auto& [key, group] : untimed) {
    const auto& [timed, count] = group;
    text += fmt::format("  {}{}: {}\n", printable(timed->label()),
                        count > 1 ? fmt::format(", and {} more", count - 1) : "",
                        printable(timed->note));
  }
  return text;
}

void add_sweeps(Element section, const std::vector<Sweep>& sweeps) {
  section.add("p", {}, overall(sweeps) + " A dashed line in colour is the fastest peer.");
  Element list = section.add("ol");
  for (const Sweep::Point& point : worst_points(sweeps)) list.add("li", {}, words_of_point(point));

  // The dtypes of a kernel share a plot.
  std::vector<std::pair<std::string, Plot>> plots;
  for (const Sweep& sweep : sweeps) {
    const Timed& first = sweep.first();
    const SweepPlace& place = first.sweep.value();
    const std::string title = fmt::format("{} ({}) along {}, around {}", first.op, first.candidate,
                                          place.dimension, place.around);
    auto found = std::ranges::find(plots, title, &std::pair<std::string, Plot>::first);
    if (found == plots.end()) {
      found = plots.insert(found, {title,
                                   {.x_name = place.dimension,
                                    .y_name = "time over the floor",
                                    .name_of_one = "the floor",
                                    .joined = true,
                                    .width = 640,
                                    .height = 220,
                                    .marked = true}});
    }
    Plot& plot = found->second;
    for (const Sweep::Point& point : sweep.points) {
      const auto size = static_cast<double>(point.own->sweep.value().size);
      plot.series[first.dtype].push_back({size, over_floor(point), words_of_point(point)});
      if (point.peer != nullptr)
        plot.dashed[first.dtype].push_back({size, point.peer->kernel / point.own->floor});
    }
  }
  Element all = section.add("div");
  for (const auto& [title, plot] : plots) {
    Element figure = all.add("figure", {{"data-name", title}});
    figure.add("figcaption", {}, title);
    draw(figure, plot);
  }
}

}  // namespace kassay
