// Any tar, with its texts, subtitles and actions. Headers get their checksums, so that changes to
// them are read.
#include <numeric>

#include "prepare/media/sources.h"
#include "samples.h"

void headrace::fuzz(std::string_view input) {
  std::string tar(input);
  for (size_t at = 0; at + 512 <= tar.size(); at += 512) {
    if (tar.compare(at + 257, 5, "ustar") != 0) continue;
    tar.replace(at + 148, 8, 8, ' ');
    const auto* const bytes = reinterpret_cast<const uint8_t*>(&tar[at]);
    tar.replace(at + 148, 6, fmt::format("{:06o}", std::accumulate(bytes, bytes + 512, 0)));
  }
  static const ReadAhead read_ahead;
  media_index::Warnings warnings;
  check_samples(
      tar_samples({nullptr, "input"}, std::make_shared<MemoryReader>(tar), read_ahead, warnings),
      tar);
}
