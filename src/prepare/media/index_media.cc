#include "prepare/media/index_media.h"

#include <algorithm>

#include "base/text.h"
#include "dataset/media/index_writer.h"
#include "prepare/media/survey.h"

namespace headrace {
namespace {

using namespace media_index;

// Reading a part may cost so many times its size, and a fragment or two, without a word.
constexpr uint64_t kMostAmplification = 3;
constexpr uint64_t kFreeBytes = 64 * kKiB;

// What reading each part alone would unpack.
class Amplification {
 public:
  void add(const Entry& entry) {
    for (size_t i = 0; i < entry.locations.size(); ++i) {
      const Location& location = entry.locations[i];
      if (location.is_copied || location.codec == Codec::kNone) continue;
      ++parts_;
      wanted_bytes_ += entry.sample.parts[i].bytes;
      unpacked_bytes_ += location.unpacked_bytes;
    }
  }

  void append_to(std::vector<std::string>& warnings) const {
    if (unpacked_bytes_ <= Uint128{kMostAmplification} * (wanted_bytes_ + (parts_ * kFreeBytes)))
      return;
    warnings.push_back(fmt::format(
        "the Parquet pages are compressed whole, so reading a part of {} unpacks {} on average; "
        "`headrace prepare --media` repacks them into tars",
        format_size(wanted_bytes_ / parts_), format_size(saturate(unpacked_bytes_ / parts_))));
  }

 private:
  uint64_t parts_ = 0;
  uint64_t wanted_bytes_ = 0;
  Uint128 unpacked_bytes_ = 0;
};

void check_reachable(const MediaInputs& inputs, const Place& output) {
  for (const InputGroup& group : inputs.groups) {
    if (!output.is_remote() || group.folder.is_remote()) continue;
    throw Error(Code::kUsage, "{}: is on this host, where the readers of {} could not find it",
                group.folder.key, output.key)
        .with_hint("copy it there with `headrace cp`, and index the copy");
  }
}

}  // namespace

std::optional<std::vector<std::string>> index_media(const PrepareOptions& options,
                                                    const Opener& opener, const Plugins& plugins,
                                                    const Progress& progress) {
  std::vector<Place> patterns(options.inputs.size());
  std::ranges::transform(options.inputs, patterns.begin(), opener);
  const Place output = opener(options.output);
  const std::optional<MediaInputs> inputs = find_media(patterns, output);
  if (!inputs) return std::nullopt;
  check_reachable(*inputs, output);
  Survey survey(options, plugins);

  const auto claim = output.store->claim(output.key);
  if ((output / kManifestName).stat() || (output / kUnfinishedName).stat()) {
    throw Error(Code::kExists, "{}: already holds a dataset", output.key)
        .with_hint("choose another output, or remove that folder");
  }
  IndexWriter writer(output, survey.start());
  Amplification amplification;
  survey.run(*inputs, false, progress, [&](RawSample& raw) {
    raw.entry.holder.path = path_from(output, raw.place);
    writer.add(raw.entry);
    amplification.add(raw.entry);
  });
  MediaManifest manifest = writer.finish();
  manifest.skipped = survey.skipped();
  (output / kManifestName).write(encode_media_manifest(manifest), IfExists::kFail);
  std::vector<std::string> warnings = survey.warnings();
  amplification.append_to(warnings);
  return warnings;
}

}  // namespace headrace
