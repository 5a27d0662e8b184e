#include "report/views/plots.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

namespace kassay {
namespace {

constexpr double kLeft = 52;
constexpr double kRight = 14;
constexpr double kTop = 24;
constexpr double kBottom = 36;

std::string pixels(double value) { return fmt::format("{:.1f}", value); }

// Zeros and infinities lie on an edge.
double shown(double value) { return std::clamp(value, 1e-4, 1e10); }

class Scale {
 public:
  Scale(double start, double end) : start_(start), end_(end) {}

  void include(double value) {
    constexpr double kMargin = 0.03;
    least_ = std::min(least_, std::log10(shown(value)) - kMargin);
    most_ = std::max(most_, std::log10(shown(value)) + kMargin);
  }
  [[nodiscard]] double place(double value) const {
    return start_ + (std::log10(shown(value)) - least_) / (most_ - least_) * (end_ - start_);
  }
  // The narrower the range, the finer.
  [[nodiscard]] std::vector<double> ticks() const {
    const double decades = most_ - least_;
    const std::vector<double> steps =
        decades > 2     ? std::vector{1.0}
        : decades > 0.7 ? std::vector{1.0, 2.0, 5.0}
                        : std::vector{1.0, 1.2, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0};
    std::vector<double> found;
    for (int power = std::floor(least_); power < most_; power += decades > 7 ? 2 : 1) {
      for (const double step : steps) {
        const double exponent = power + std::log10(step);
        if (exponent >= least_ && exponent <= most_) found.push_back(step * std::pow(10, power));
      }
    }
    return found;
  }

 private:
  double start_, end_;
  double least_ = INFINITY;
  double most_ = -INFINITY;
};

void add_line(Element svg, const char* kind, double x1, double y1, double x2, double y2) {
  svg.add("line", {{"class", kind},
                   {"x1", pixels(x1)},
                   {"y1", pixels(y1)},
                   {"x2", pixels(x2)},
                   {"y2", pixels(y2)}});
}

void add_text(Element svg, const std::string& kind, double x, double y, const std::string& text) {
  svg.add("text", {{"class", kind}, {"x", pixels(x)}, {"y", pixels(y)}}, text);
}

Element add_picture(Element parent, const char* kind, double width, double height,
                    const std::string& name) {
  return parent.add("svg", {{"class", kind},
                            {"viewBox", fmt::format("0 0 {} {}", width, height)},
                            {"width", pixels(width)},
                            {"role", "img"},
                            {"aria-label", name}});
}

}  // namespace

void draw(Element parent, const Plot& plot) {
  if (plot.series.empty()) return;
  const double right = plot.width - kRight;
  const double bottom = plot.height - kBottom;
  Scale across(kLeft, right);
  Scale up(bottom, kTop);
  for (const auto* lines : {&plot.series, &plot.dashed}) {
    for (const auto& [name, points] : *lines) {
      for (const Plot::Point& point : points) {
        across.include(point.x);
        up.include(point.y);
      }
    }
  }
  if (!plot.name_of_one.empty()) up.include(1);

  Element svg =
      add_picture(parent, "plot", plot.width, plot.height, plot.y_name + " against " + plot.x_name);
  for (const double tick : across.ticks()) {
    add_line(svg, "grid", across.place(tick), kTop, across.place(tick), bottom);
    add_text(svg, "middle", across.place(tick), bottom + 14, fmt::format("{:g}", tick));
  }
  for (const double tick : up.ticks()) {
    add_line(svg, "grid", kLeft, up.place(tick), right, up.place(tick));
    add_text(svg, "end", kLeft - 6, up.place(tick) + 4, fmt::format("{:g}", tick));
  }
  add_text(svg, "middle", (kLeft + right) / 2, plot.height - 5, plot.x_name);
  add_text(svg, "name", 0, 12,
           plot.name_of_one.empty() ? plot.y_name
                                    : fmt::format("{} (1 is {})", plot.y_name, plot.name_of_one));
  if (!plot.name_of_one.empty()) add_line(svg, "limit", kLeft, up.place(1), right, up.place(1));

  const auto corners = [&](const std::vector<Plot::Point>& points) {
    std::vector<std::string> all;
    all.reserve(points.size());
    for (const Plot::Point& point : points)
      all.push_back(pixels(across.place(point.x)) + "," + pixels(up.place(point.y)));
    return fmt::to_string(fmt::join(all, " "));
  };
  constexpr double kLegendStep = 34;
  double legend = right - kLegendStep * static_cast<double>(plot.series.size());
  for (const auto& [name, points] : plot.series) {
    Element group = svg.add("g", {{"class", "series"}, {"data-dtype", name}});
    add_text(group, "end", legend += kLegendStep, 12, name);
    if (const auto other = plot.dashed.find(name); other != plot.dashed.end())
      group.add("polyline", {{"class", "dashed"}, {"points", corners(other->second)}});
    if (plot.joined) group.add("polyline", {{"points", corners(points)}});
    if (plot.joined && !plot.marked && points.size() > 1) continue;
    for (const Plot::Point& point : points) {
      group
          .add("circle", {{"cx", pixels(across.place(point.x))},
                          {"cy", pixels(up.place(point.y))},
                          {"r", plot.marked ? "2" : "3.5"}})
          .add("title", {}, point.words);
    }
  }
}

void draw(Element parent, const FailureMap& map) {
  if (map.operand.empty()) return;
  const std::size_t columns = map.cells.front().size();
  const double side = columns > 24 || map.cells.size() > 8 ? 6 : 16;
  const std::string name =
      fmt::format("where {} is wrong, of {}", map.operand, fmt::join(map.shape, " × "));
  Element figure = parent.add("figure");
  Element svg = add_picture(figure, "map", side * columns, side * map.cells.size(), name);
  for (std::size_t row = 0; row < map.cells.size(); ++row) {
    for (std::size_t col = 0; col < columns; ++col) {
      const char cell = map.cells[row][col];
      if (cell == FailureMap::kRight) continue;
      svg.add("rect", {{"class", cell == FailureMap::kAllWrong ? "all" : "some"},
                       {"x", pixels(side * col)},
                       {"y", pixels(side * row)},
                       {"width", pixels(side)},
                       {"height", pixels(side)}});
    }
  }
  figure.add("figcaption", {}, name);
}

}  // namespace kassay
