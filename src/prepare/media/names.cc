#include "prepare/media/names.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace headrace::media_index {
namespace {

using media::PartKind;
using namespace std::string_view_literals;

constexpr std::array<std::pair<PartKind, std::string_view>, 5> kExtensions = {{
    {PartKind::kImage, " jpg jpeg jpe jfif png webp gif bmp tif tiff avif heic "},
    {PartKind::kVideo, " mp4 m4v mov mkv webm avi mpg mpeg m2ts mts ogv flv wmv 3gp "},
    {PartKind::kAudio, " wav flac mp3 ogg oga opus m4a aac aif aiff mka wma "},
    {PartKind::kText, " txt text md caption "},
    {PartKind::kSubtitles, " srt vtt "},
}};

struct Mark {
  size_t offset;
  std::string_view bytes;
  Signature signature;
};

constexpr std::array<Mark, 12> kMarks = {{
    {0, "\xff\xd8\xff", {PartKind::kImage, "jpg"}},
    {0, "\x89PNG\r\n", {PartKind::kImage, "png"}},
    {8, "WEBPVP8", {PartKind::kImage, "webp"}},
    {4, "ftypM4A", {PartKind::kAudio, "m4a"}},
    {4, "ftyp", {PartKind::kVideo, "mp4"}},
    {0, "\x1a\x45\xdf\xa3", {PartKind::kVideo, "mkv"}},
    {8, "AVI LIST", {PartKind::kVideo, "avi"}},
    {8, "WAVE", {PartKind::kAudio, "wav", false}},
    {0, "fLaC", {PartKind::kAudio, "flac"}},
    {0, "OggS\0"sv, {PartKind::kAudio, "ogg"}},
    {0, "ID3", {PartKind::kAudio, "mp3", false}},
    {0, "\xff\xfb", {PartKind::kAudio, "mp3", false}},
}};

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

// Takes the digits that `text` starts with, and gives them without leading zeros.
std::string_view take_number(std::string_view& text) {
  std::string_view digits = text.substr(0, std::ranges::find_if_not(text, is_digit) - text.begin());
  text.remove_prefix(digits.size());
  digits.remove_prefix(std::min(digits.find_first_not_of('0'), digits.size()));
  return digits;
}

}  // namespace

std::optional<MemberName> split_name(std::string_view path) {
  const size_t name = path.rfind('/') + 1;
  const size_t dot = path.find('.', name);
  if (dot == std::string_view::npos || dot == name || dot + 1 == path.size()) return std::nullopt;
  return MemberName{path.substr(0, dot), path.substr(dot + 1)};
}

std::string last_extension(std::string_view name) {
  return lower_case(name.substr(name.rfind('.') + 1));
}

PartKind kind_by_name(std::string_view name) {
  const std::string extension = last_extension(name);
  if (extension.find(' ') != std::string::npos) return PartKind::kOther;
  const std::string word = " " + extension + " ";
  for (const auto& [kind, words] : kExtensions) {
    if (words.find(word) != std::string_view::npos) return kind;
  }
  return PartKind::kOther;
}

PartKind media_kind_in(std::string_view column) {
  std::string name = lower_case(column);
  if (name.ends_with("_bytes")) name.resize(name.size() - "_bytes"sv.size());
  if (name.ends_with('s')) name.pop_back();
  if (name.ends_with("image") || name.ends_with("img")) return PartKind::kImage;
  if (name.ends_with("video")) return PartKind::kVideo;
  return name.ends_with("audio") ? PartKind::kAudio : PartKind::kOther;
}

bool names_actions(std::string_view name) { return lower_case(name).starts_with("action"); }

bool names_tar(std::string_view name) {
  const std::string lowered = lower_case(name);
  return std::ranges::any_of(
      std::array{".tar", ".tgz", ".tar.gz", ".tar.zst", ".tar.xz", ".tar.bz2"},
      [&](const char* ending) { return lowered.ends_with(ending); });
}

bool names_parquet(std::string_view name) {
  const std::string lowered = lower_case(name);
  return lowered.ends_with(".parquet") || lowered.ends_with(".pq");
}

std::optional<Signature> signature_of(std::string_view start) {
  for (const Mark& mark : kMarks) {
    if (start.substr(std::min(mark.offset, start.size())).starts_with(mark.bytes))
      return mark.signature;
  }
  // The other frames of MPEG's layer 3, and those of AAC.
  if (start.size() < 2 || start[0] != '\xff') return std::nullopt;
  const auto second = static_cast<uint8_t>(start[1]);
  if ((second & 0xe6U) == 0xe2) return Signature{PartKind::kAudio, "mp3", false};
  if ((second & 0xf6U) == 0xf0) return Signature{PartKind::kAudio, "aac", false};
  return std::nullopt;
}

bool naturally_less(std::string_view left, std::string_view right) {
  std::string_view a = left;
  std::string_view b = right;
  while (!a.empty() && !b.empty()) {
    if (is_digit(a.front()) && is_digit(b.front())) {
      const std::string_view first = take_number(a);
      const std::string_view second = take_number(b);
      if (first != second) return std::pair(first.size(), first) < std::pair(second.size(), second);
    } else if (a.front() != b.front()) {
      return static_cast<uint8_t>(a.front()) < static_cast<uint8_t>(b.front());
    } else {
      a.remove_prefix(1);
      b.remove_prefix(1);
    }
  }
  return a.empty() && b.empty() ? left < right : a.empty();
}

}  // namespace headrace::media_index
