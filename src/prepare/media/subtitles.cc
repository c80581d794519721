#include "prepare/media/subtitles.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "base/error.h"
#include "base/text.h"

namespace headrace::media_index {
namespace {

using Lines = std::span<const std::string_view>;

constexpr std::string_view kDigits = "0123456789";
constexpr size_t kLongestTag = 256;
constexpr size_t kLongestArrow = 12;

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlank = " \t\x1a";
  text.remove_prefix(std::min(text.find_first_not_of(kBlank), text.size()));
  return text.substr(0, text.find_last_not_of(kBlank) + 1);
}

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    lines.push_back(trimmed(without_bom(text.substr(0, end))));  // Files get concatenated.
    text.remove_prefix(end);
    if (text.starts_with("\r\r\n")) text.remove_prefix(1);  // Converted twice.
    text.remove_prefix(std::min<size_t>(text.starts_with("\r\n") ? 2 : 1, text.size()));
  }
  return lines;
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of(kDigits));
  text.remove_prefix(digits.size());
  return digits;
}

bool is_number(std::string_view line) { return !take_digits(line).empty() && line.empty(); }

// [HOURS:]MINUTES:SECONDS[,FRACTION], where a dot, or a colon before three digits, may be the
// comma.
std::optional<uint64_t> take_time(std::string_view& text) {
  uint64_t seconds = 0;
  int fields = 0;
  while (true) {
    const std::string_view digits = take_digits(text);
    if (digits.empty() || digits.size() > 4) return std::nullopt;
    seconds = (seconds * 60) + std::stoull(std::string(digits));
    if (++fields == 3 || !text.starts_with(':')) break;
    text.remove_prefix(1);
  }
  if (fields < 2) return std::nullopt;
  uint64_t time_us = seconds * media::kSecond;
  if (text.find_first_of(",.:") != 0) return time_us;
  const bool is_colon = text.starts_with(':');
  text.remove_prefix(1);
  const std::string_view fraction = take_digits(text);
  if (is_colon && fraction.size() != 3) return std::nullopt;  // It may count frames.
  uint64_t unit = media::kSecond;
  for (const char digit : fraction) time_us += (digit - '0') * (unit /= 10);
  return time_us;
}

// Nothing for a line of any other kind.
std::optional<Subtitle> read_timing(std::string_view line, size_t number) {
  const auto complaint = [&](std::string_view cause) {
    return Error(Code::kInvalid, "line {}: {}: {}", number + 1, cause, quote(line));
  };
  std::string_view rest = line;
  const std::optional<uint64_t> start = take_time(rest);
  // Editors turn "-->" into other arrows.
  const std::string_view arrow = rest.substr(0, rest.find_first_of(kDigits));
  const std::string_view bare = trimmed(arrow);
  const bool has_arrow =
      bare.size() <= kLongestArrow && (bare.ends_with('>') || bare.ends_with("\u2192"));
  rest.remove_prefix(arrow.size());
  const std::optional<uint64_t> end = start && has_arrow ? take_time(rest) : std::nullopt;
  if (!start || !end) {
    const size_t at = line.find("-->");
    const bool is_meant =
        at != std::string::npos && line.find(':') < at && line.find_first_of(kDigits) <= 1;
    if (is_meant) throw complaint("the times are not like 00:01:02,500 --> 00:01:04,000");
    return std::nullopt;
  }
  if (*end < *start) throw complaint("the cue ends before it starts");
  if (*end > media::kLongestClip) throw complaint("the cue ends after more than 24 hours");
  return Subtitle{*start, *end};
}

// The length of the markup that `text` starts with, or 0. In SubRip, "<" may be meant as it is.
size_t markup_at(std::string_view text, bool is_vtt) {
  text = text.substr(0, kLongestTag);
  if (text.starts_with("{\\")) return text.find('}') + 1;
  const size_t end = text.starts_with('<') ? text.find('>') : std::string::npos;
  if (end == std::string::npos) return 0;
  const size_t first = text.starts_with("</") ? 2 : 1;
  const std::string name = lower_case(text.substr(first, text.find_first_of(" .>") - first));
  const bool is_known = name == "i" || name == "b" || name == "u" || name == "s" || name == "font";
  return is_known || (is_vtt && !name.empty()) ? end + 1 : 0;
}

std::string plain(std::string_view line, bool is_vtt) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 8> kEntities = {{
      {"&amp;", "&"},
      {"&lt;", "<"},
      {"&gt;", ">"},
      {"&quot;", "\""},
      {"&#39;", "'"},
      {"&nbsp;", " "},
      {"&lrm;", ""},
      {"&rlm;", ""},
  }};
  std::string result;
  while (!line.empty()) {
    const auto* const entity = std::ranges::find_if(
        kEntities, [&](const auto& known) { return line.starts_with(known.first); });
    size_t taken = markup_at(line, is_vtt);
    if (entity != kEntities.end()) {
      result += entity->second;
      taken = entity->first.size();
    } else if (taken == 0) {
      result += line.front();
      taken = 1;
    }
    line.remove_prefix(taken);
  }
  return std::string(trimmed(result));
}

// `lines` lie between two timings, and may end with the second's number or name.
Lines without_next_name(Lines lines, bool is_vtt) {
  size_t count = lines.size();
  while (count > 0 && lines[count - 1].empty()) --count;
  if (count < 2) return lines;
  const bool is_apart = lines[count - 2].empty();
  const bool is_adjacent = count == lines.size();
  const bool follows_text = !std::ranges::all_of(lines.first(count - 1), &std::string_view::empty);
  const bool is_name = is_number(lines[count - 1]) ? is_adjacent || (is_apart && follows_text)
                                                   : is_vtt && is_adjacent && is_apart;
  return is_name ? lines.first(count - 1) : lines;
}

bool starts_other_block(std::string_view line) {
  const std::string_view word = line.substr(0, line.find_first_of(" \t"));
  return word == "NOTE" || word == "STYLE" || word == "REGION" || word == "WEBVTT";
}

std::string text_of(Lines lines, bool is_vtt) {
  std::string text;
  bool is_other = false;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i > 0 && lines[i - 1].empty()) is_other = is_vtt && starts_other_block(lines[i]);
    const std::string line = is_other ? "" : plain(lines[i], is_vtt);
    if (!line.empty()) text.append(line) += '\n';
  }
  return text;
}

// Those that start together keep their order.
std::vector<Subtitle> spoken_in_order(const std::vector<Subtitle>& cues) {
  std::multimap<uint64_t, const Subtitle*> by_start;
  for (const Subtitle& cue : cues) {
    if (!cue.text.empty()) by_start.emplace(cue.start_us, &cue);
  }
  std::vector<Subtitle> spoken;
  spoken.reserve(by_start.size());
  for (const auto& [start_us, cue] : by_start) spoken.push_back(*cue);
  return spoken;
}

}  // namespace

std::vector<Subtitle> read_subtitles(std::string_view text) {
  const std::vector<std::string_view> lines = lines_of(text);
  const auto first = std::ranges::find_if_not(lines, &std::string_view::empty);
  if (first == lines.end()) return {};
  const bool is_vtt =
      std::ranges::any_of(lines, [](std::string_view line) { return line.starts_with("WEBVTT"); });
  std::vector<Subtitle> cues;
  size_t body = 0;
  for (size_t i = 0; i < lines.size(); ++i) {
    std::optional<Subtitle> next = read_timing(lines[i], i);
    if (!next) continue;
    if (!cues.empty())
      cues.back().text =
          text_of(without_next_name(Lines(lines).subspan(body, i - body), is_vtt), is_vtt);
    cues.push_back(std::move(*next));
    body = i + 1;
  }
  if (cues.empty() && !is_vtt) {
    throw Error(Code::kInvalid, "no line has times like 00:01:02,500 --> 00:01:04,000");
  }
  if (!cues.empty()) cues.back().text = text_of(Lines(lines).subspan(body), is_vtt);
  return spoken_in_order(cues);
}

}  // namespace headrace::media_index
