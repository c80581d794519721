// What the command shows a person. Colour and progress bars appear on a terminal only, and colour
// never with NO_COLOR.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/interrupt.h"
#include "base/json.h"
#include "base/text.h"

namespace headrace {

void print_error(std::string_view message, std::string_view hint);

void print_json(const Json& value);

// Aligned columns on stdout. A column whose cells below the first row are all numbers is set right.
void print_table(const std::vector<std::vector<std::string>>& rows);

// A bar on stderr that counts bytes, and clears itself.
class ProgressBar {
 public:
  ProgressBar(std::string label, bool quiet);
  ~ProgressBar() { clear(); }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void update(uint64_t done, uint64_t total);
  // A line above the bar.
  void note(std::string_view text);
  void clear();

 private:
  std::string label_;
  bool quiet_;
  bool enabled_;
  bool shown_ = false;
  // The rate is taken from the first progress on, so that resumed work does not flatter it.
  uint64_t first_done_ = 0;
  Clock::time_point first_at_;
  Clock::time_point drawn_at_;
};

}  // namespace headrace
