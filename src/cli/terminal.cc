#include "cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "base/text.h"

namespace headrace {
namespace {

void write_message(std::string_view text) {
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr));
}

std::string coloured(std::string_view text, int colour) {
  const char* no_colour = std::getenv("NO_COLOR");
  if (::isatty(STDERR_FILENO) == 0 || (no_colour != nullptr && *no_colour != '\0'))
    return std::string(text);
  return fmt::format("\x1b[1;{}m{}\x1b[0m", colour, text);
}

size_t terminal_columns() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

void print_error(std::string_view message, std::string_view hint) {
  write_message(fmt::format("{} {}\n", coloured("error:", 31), printable(message)));
  if (!hint.empty()) write_message(fmt::format("{} {}\n", coloured("hint:", 36), printable(hint)));
}

void print_json(const Json& value) { fmt::print("{}\n", dump_json(value, 2)); }

void print_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(rows.front().size());
  std::vector<bool> numeric(widths.size(), true);
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], printable(row[i]).size());
      const bool is_number = row[i].find_first_not_of("0123456789,.%-") == std::string::npos;
      if (&row != &rows.front() && !is_number) numeric[i] = false;
    }
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line += numeric[i] ? fmt::format("{:>{}}  ", printable(row[i]), widths[i])
                         : fmt::format("{:<{}}  ", printable(row[i]), widths[i]);
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

ProgressBar::ProgressBar(std::string label, bool quiet)
    : label_(std::move(label)), quiet_(quiet), enabled_(!quiet && ::isatty(STDERR_FILENO) != 0) {}

void ProgressBar::update(uint64_t done, uint64_t total) {
  if (!enabled_) return;
  const Clock::time_point now = Clock::now();
  if (first_done_ == 0) {
    first_done_ = done;
    first_at_ = now;
  }
  if (now - drawn_at_ < std::chrono::milliseconds(100)) return;
  drawn_at_ = now;
  constexpr size_t kWidth = 20;
  total = std::max({total, done, uint64_t{1}});
  std::string line =
      fmt::format("{} [{:<{}}] {:3}%  {} of {}", label_, std::string(done * kWidth / total, '#'),
                  kWidth, done * 100 / total, format_size(done), format_size(total));
  const double seconds = std::chrono::duration<double>(now - first_at_).count();
  if (done > first_done_ && seconds > 0.5) {
    const double rate = static_cast<double>(done - first_done_) / seconds;
    const auto left = static_cast<uint64_t>(static_cast<double>(total - done) / rate);
    line += fmt::format("  {}/s  {}:{:02} left", format_size(static_cast<uint64_t>(rate)),
                        left / 60, left % 60);
  }
  write_message(fmt::format("\r{}\x1b[K", line.substr(0, terminal_columns() - 1)));
  shown_ = true;
}

void ProgressBar::note(std::string_view text) {
  clear();
  if (!quiet_) write_message(printable(text) + "\n");
}

void ProgressBar::clear() {
  if (std::exchange(shown_, false)) write_message("\r\x1b[K");
}

}  // namespace headrace
