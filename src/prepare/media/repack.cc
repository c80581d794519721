#include <algorithm>

#include "base/text.h"
#include "dataset/media/index_writer.h"
#include "prepare/media/index_media.h"
#include "prepare/media/survey.h"
#include "prepare/media/tar_packer.h"
#include "prepare/tenure.h"

namespace headrace {
namespace {

using namespace media_index;

constexpr uint64_t kUsualShardBytes = 256 * kMiB;

void check_options(const PrepareOptions& options) {
  if (options.inputs.empty()) throw Error(Code::kUsage, "there are no inputs");
  const PrepareOptions usual;
  for (const auto& [is_set, name] :
       {std::pair(options.chat.enabled, "--chat"),
        {!options.like.empty(), "--like"},
        {options.format != usual.format, "--format"},
        {options.dtype != usual.dtype, "--dtype"},
        {options.extract.text_field != usual.extract.text_field, "--text-field"}}) {
    if (is_set) throw Error(Code::kUsage, "{} does not go with --media", name);
  }
}

class Repacking {
 public:
  Repacking(const PrepareOptions& options, const Opener& opener, const Plugins& plugins,
            const Progress& progress)
      : opener_(opener),
        progress_(progress),
        survey_(options, plugins),
        folder_(opener(options.output)),
        shard_bytes_(options.shard_bytes != 0 ? options.shard_bytes : kUsualShardBytes) {
    std::vector<Place> patterns(options.inputs.size());
    std::ranges::transform(options.inputs, patterns.begin(), opener);
    inputs_ = find_media_to_repack(patterns, folder_);
  }

  std::vector<std::string> run(const Notify& notify) {
    if (const auto before = folder_.stat(); before && !before->is_folder)
      throw Error(Code::kExists, "{}: is a file, and the output must be a folder", folder_.key);
    const auto claim = folder_.store->claim(folder_.key);
    if ((folder_ / kManifestName).stat()) {
      expect_same_dataset();
      notify("The output is already prepared from these inputs.");
    } else {
      Tenure tenure(folder_, claim != nullptr);
      take_folder(tenure);
      write(tenure);
    }
    (folder_ / kUnfinishedName).remove();
    return survey_.warnings();
  }

 private:
  void take_folder(Tenure& tenure) const {
    const bool is_marked = (folder_ / kUnfinishedName).stat().has_value();
    const auto leftovers = [&] {
      std::vector<std::string> keys;
      for (const ObjectInfo& file : folder_.store->list(folder_.key)) {
        const std::string name(Place{folder_.store, file.key}.name());
        if (name.starts_with('.') || name == "lost+found" || name == kUnfinishedName) continue;
        if (!is_marked || !(is_packed_name(name) || is_index_name(name))) {
          throw Error(Code::kExists, "{}: is not empty: it has {}", folder_.key, quote(name))
              .with_hint("give a new or empty folder as the output");
        }
        keys.push_back(file.key);
      }
      return keys;
    };
    leftovers();
    tenure.take(is_marked);
    if (!is_marked) return;
    if (folder_.is_remote()) clear_uploads(folder_);
    folder_.store->remove_many(leftovers());
  }

  void write(const Tenure& tenure) {
    TarPacker packer(tenure.folder(), shard_bytes_);
    IndexWriter writer(tenure.folder(), survey_.start());
    std::string tar;
    try {
      survey_.run(inputs_, true, progress_, [&](RawSample& raw) {
        packer.add(raw);
        writer.add(raw.entry);
        if (std::exchange(tar, raw.entry.holder.path) != raw.entry.holder.path) tenure.check();
      });
      packer.finish();
      MediaManifest manifest = writer.finish();
      manifest.skipped = survey_.skipped();
      manifest.shard_bytes = shard_bytes_;
      tenure.publish(encode_media_manifest(manifest));
    } catch (const Error& problem) {
      // Being taken over shows as a file that is taken, or an upload that is gone.
      if (problem.code() == Code::kExists || problem.code() == Code::kNotFound) tenure.check();
      throw;
    }
  }

  bool makes(const MediaManifest& made) {
    const MediaManifest start = survey_.start();
    TarPacker packer(std::nullopt, shard_bytes_);
    Fingerprint fingerprint(start.prefix, start.suffix);
    survey_.run(inputs_, true, progress_, [&](RawSample& raw) {
      packer.add(raw);
      fingerprint.add(raw.entry);
    });
    return fingerprint.hex() == made.fingerprint;
  }

  void expect_same_dataset() {
    const auto dataset = open_media(folder_, opener_);
    if (dataset && dataset->manifest().shard_bytes == shard_bytes_ && makes(dataset->manifest()))
      return;
    throw Error(Code::kExists, "{}: already holds a dataset, made from other inputs or options",
                folder_.key)
        .with_hint("choose another output, or remove that folder");
  }

  const Opener& opener_;
  const Progress& progress_;
  Survey survey_;
  Place folder_;
  uint64_t shard_bytes_;
  MediaInputs inputs_;
};

}  // namespace

std::vector<std::string> repack_media(const PrepareOptions& options, const Opener& opener,
                                      const Plugins& plugins, const Progress& progress,
                                      const Notify& notify) {
  check_options(options);
  return Repacking(options, opener, plugins, progress).run(notify);
}

}  // namespace headrace
