// Plots, as figures of inline SVG. Values are not negative, and axes start at 0.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace headrace::report {

struct Series {
  std::string name;                           // For the legend, if there are several.
  std::vector<std::optional<double>> values;  // None leaves a gap.
};

struct Plot {
  std::string title;
  std::vector<Series> series;  // Three at most, equally long.
  std::string (*format)(double) = nullptr;
};

// Each value stands for `seconds_each`, from the start of the run.
std::string line_plot(const Plot& plot, double seconds_each);

// A group of columns for each label.
std::string column_plot(const Plot& plot, const std::vector<std::string>& labels);

// A group of bars for each label, which may be long.
std::string bar_plot(const Plot& plot, const std::vector<std::string>& labels);

}  // namespace headrace::report
