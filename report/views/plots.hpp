// Pictures as SVG. The page's style sheet colours them by class.
#pragma once

#include <map>

#include "compare/checks/failure_map.hpp"
#include "report/views/markup.hpp"

namespace kassay {

// Both axes are logarithmic.
struct Plot {
  struct Point {
    double x = 0;
    double y = 0;
    std::string words;  // shown under the pointer
  };

  std::string x_name;
  std::string y_name;
  std::string name_of_one;  // for a line at y = 1; none without a name
  bool joined = false;
  double width = 440;
  double height = 190;
  std::map<std::string, std::vector<Point>> series;  // by dtype
  std::map<std::string, std::vector<Point>> dashed;  // the same, for lines to compare with
  bool marked = false;                               // joined points are also dots
};

// Draws nothing if there is no point.
void draw(Element parent, const Plot& plot);
void draw(Element parent, const FailureMap& map);

}  // namespace kassay
