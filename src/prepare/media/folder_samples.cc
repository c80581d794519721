#include <algorithm>

#include "base/text.h"
#include "prepare/media/sources.h"

namespace headrace::media_index {
namespace {

struct LooseFile {
  MemberName name;
  const ObjectInfo* info = nullptr;
};

bool comes_before(const LooseFile& left, const LooseFile& right) {
  if (left.name.key != right.name.key) return naturally_less(left.name.key, right.name.key);
  return naturally_less(lower_case(left.name.extensions), lower_case(right.name.extensions));
}

}  // namespace

SampleSource folder_samples(const Place& folder, const std::vector<ObjectInfo>& files,
                            const ReadAhead& read_ahead, Warnings& warnings) {
  const size_t start = (folder / "").key.size();
  std::vector<LooseFile> named;
  for (const ObjectInfo& file : files) {
    if (const auto name = split_name(std::string_view(file.key).substr(start))) {
      named.push_back({*name, &file});
    } else {
      warn_of_no_field(warnings, file.key);
    }
  }
  std::ranges::sort(named, comes_before);
  return [folder, named = std::move(named), next = size_t{0}, &read_ahead,
          &warnings]() mutable -> std::optional<RawSample> {
    if (next == named.size()) return std::nullopt;
    RawSample raw{.place = folder, .entry = {.holder = {.container = Container::kFolder}}};
    raw.entry.sample.key = named[next].name.key;
    for (; next < named.size() && named[next].name.key == raw.entry.sample.key; ++next) {
      const ObjectInfo& info = *named[next].info;
      const auto open = [store = folder.store, &info, &read_ahead] {
        auto file = store->open_version(info);
        return info.size > kLargestLoadedBytes ? read_ahead.wrap(std::move(file)) : file;
      };
      raw.add_file(named[next].name.extensions,
                   {.range = {0, info.size}, .version = folder.is_remote() ? info.version : ""},
                   {.open = open});
    }
    raw.check_files(warnings);
    return raw;
  };
}

}  // namespace headrace::media_index
