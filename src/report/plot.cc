#include "report/plot.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "report/html.h"
#include "report/wording.h"

namespace headrace::report {
namespace {

constexpr double kWidth = 500;
constexpr double kHeight = 190;
constexpr double kLeft = 56;
constexpr double kRight = 470;
constexpr double kTop = 10;
constexpr double kBottom = 166;
constexpr int kTicks = 4;
constexpr size_t kMostColumnLabels = 10;
constexpr size_t kLongestBarLabel = 16;

double real(size_t count) { return static_cast<double>(count); }

// A round number that no value is above.
double top_of(const Plot& plot) {
  double most = 0;
  for (const Series& series : plot.series) {
    for (const auto& value : series.values) most = std::max(most, value.value_or(0));
  }
  if (most < 1e-9) return 1;
  const double decade = std::pow(10, std::floor(std::log10(most)));
  for (const double round : {1, 2, 4, 6, 8}) {
    if (most <= round * decade * 1.001) return round * decade;
  }
  return 10 * decade;
}

std::string label(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor,
                     escape(text));
}

// Its title shows under the pointer.
std::string box(size_t series, double x, double y, double width, double height,
                std::string_view title) {
  return fmt::format(
      R"(<rect class="c{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"><title>{}</title></rect>)",
      series, x, y, width, height, escape(title));
}

double height_of(double value, double top) { return (kBottom - kTop) * value / top; }

std::string value_axis(const Plot& plot, double top) {
  std::string result;
  for (int tick = 0; tick <= kTicks; ++tick) {
    const double value = top * tick / kTicks;
    const double y = kBottom - height_of(value, top);
    result +=
        fmt::format(R"(<line x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}"/>)", kLeft, kRight, y);
    result += label(kLeft - 6, y + 4, "end", plot.format(value));
  }
  return result;
}

std::string figure(const Plot& plot, double height, std::string_view marks) {
  std::string legend;
  for (size_t i = 0; plot.series.size() > 1 && i < plot.series.size(); ++i)
    legend += fmt::format(R"(<span class="c{}">■ {}</span>)", i, escape(plot.series[i].name));
  return fmt::format(R"(<figure><figcaption>{0}{1}</figcaption>
<svg role="img" aria-label="{0}" viewBox="0 0 {2} {3:.0f}">{4}</svg></figure>
)",
                     escape(plot.title), legend, kWidth, height, marks);
}

// Between characters of UTF-8.
std::string shortened(const std::string& text) {
  if (text.size() <= kLongestBarLabel) return text;
  size_t end = kLongestBarLabel - 1;
  while (end > 0 && (static_cast<unsigned char>(text[end]) & 0xC0U) == 0x80U) --end;
  return text.substr(0, end) + "…";
}

}  // namespace

std::string line_plot(const Plot& plot, double seconds_each) {
  const double top = top_of(plot);
  const double count = real(plot.series.front().values.size());
  std::string marks = value_axis(plot, top);
  for (int tick = 0; tick <= kTicks; ++tick) {
    marks += label(kLeft + ((kRight - kLeft) * tick / kTicks), kBottom + 16, "middle",
                   time_span(seconds_each * count * tick / kTicks));
  }
  for (size_t number = plot.series.size(); number-- > 0;) {
    std::string path;
    bool is_joined = false;
    double x = kLeft - ((kRight - kLeft) / count / 2);
    for (const auto& value : plot.series[number].values) {
      x += (kRight - kLeft) / count;
      if (value) {
        // The empty line makes a lone point show.
        path += fmt::format("{}{:.1f} {:.1f}{}", is_joined ? 'L' : 'M', x,
                            kBottom - height_of(*value, top), is_joined ? "" : "h0");
      }
      is_joined = value.has_value();
    }
    marks += fmt::format(R"(<path class="c{}" d="{}"/>)", number, path);
  }
  return figure(plot, kHeight, marks);
}

std::string column_plot(const Plot& plot, const std::vector<std::string>& labels) {
  const double top = top_of(plot);
  const double pitch = (kRight - kLeft) / std::max(real(labels.size()), 1.0);
  const double width = std::min(0.8 * pitch, 48.0) / real(plot.series.size());
  std::string marks = value_axis(plot, top);
  for (size_t i = 0; i < labels.size(); ++i) {
    const double middle = kLeft + (pitch * (real(i) + 0.5));
    for (size_t number = 0; number < plot.series.size(); ++number) {
      const double value = plot.series[number].values[i].value_or(0);
      const double height = height_of(value, top);
      marks += box(number, middle + (width * (real(number) - (real(plot.series.size()) / 2))),
                   kBottom - height, width, height, labels[i] + ": " + plot.format(value));
    }
    if (i % (1 + ((labels.size() - 1) / kMostColumnLabels)) == 0)
      marks += label(middle, kBottom + 16, "middle", labels[i]);
  }
  return figure(plot, kHeight, marks);
}

std::string bar_plot(const Plot& plot, const std::vector<std::string>& labels) {
  constexpr double kStart = 110;
  constexpr double kLongest = 330;
  constexpr double kPitch = 12;
  const double top = top_of(plot);
  std::string marks;
  double y = kTop;
  for (size_t i = 0; i < labels.size(); ++i) {
    marks += label(kStart - 6, y + (kPitch * real(plot.series.size()) / 2) + 3, "end",
                   shortened(labels[i]));
    for (size_t number = 0; number < plot.series.size(); ++number) {
      const double value = plot.series[number].values[i].value_or(0);
      const double length = kLongest * value / top;
      marks += box(number, kStart, y, length, kPitch - 2, labels[i]);
      marks += label(kStart + length + 4, y + 9, "start", plot.format(value));
      y += kPitch;
    }
    y += 8;
  }
  return figure(plot, y, marks);
}

}  // namespace headrace::report
