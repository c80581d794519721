#include <unordered_set>

#include "base/text.h"
#include "prepare/media/sources.h"
#include "prepare/media/tar.h"

namespace headrace::media_index {
namespace {

constexpr size_t kMostRememberedKeys = size_t{1} << 18U;

// Hidden files, such as macOS adds, and what WebDataset reserves: `__NAME__` and all below it.
bool is_passed_over(std::string_view path) {
  const std::string_view top = path.substr(0, path.find('/'));
  return path.substr(path.rfind('/') + 1).starts_with('.') ||
         (top.size() >= 4 && top.starts_with("__") && top.ends_with("__"));
}

class TarSamples {
 public:
  TarSamples(Place place, std::shared_ptr<Reader> file, const ReadAhead& read_ahead,
             Warnings& warnings)
      : place_(std::move(place)),
        file_(std::move(file)),
        read_ahead_(read_ahead),
        warnings_(warnings),
        tar_(read_ahead.wrap(file_)),
        member_(next_member()) {}

  std::optional<RawSample> operator()() {
    if (!member_) return std::nullopt;
    RawSample raw{.place = place_};
    raw.entry.sample.key = member_->key;
    uint64_t loaded_bytes = 0;
    for (; member_ && member_->key == raw.entry.sample.key; member_ = next_member()) {
      const TarMember& stored = member_->stored;
      Content content{.open = [file = file_, ahead = read_ahead_] { return ahead.wrap(file); }};
      // A local tar's members are read later, by many threads.
      if (file_->is_remote() && stored.bytes.size() <= kLargestLoadedBytes &&
          loaded_bytes < kLargestLoadedBytes) {
        loaded_bytes += content.bytes.emplace(tar_.read(stored)).size();
      }
      raw.add_file(std::string_view(stored.name).substr(member_->key.size() + 1),
                   {.range = stored.bytes}, std::move(content));
    }
    raw.check_files(warnings_);
    if (keys_.size() == kMostRememberedKeys) keys_.clear();
    if (!keys_.insert(raw.entry.sample.key).second) {
      warnings_.add("sample",
                    "with the key of an earlier one, since only neighbours join "
                    "(`tar --sort=name` keeps them together)",
                    raw.origin(0));
    }
    return raw;
  }

 private:
  struct Member {
    TarMember stored;
    std::string key;
  };

  std::optional<Member> next_member() {
    while (std::optional<TarMember> member = tar_.next()) {
      check_interrupt();
      if (is_passed_over(member->name)) continue;
      if (const auto name = split_name(member->name))
        return Member{*member, std::string(name->key)};
      warn_of_no_field(warnings_, fmt::format("{}, member {}", place_.key, member->name));
    }
    return std::nullopt;
  }

  Place place_;
  std::shared_ptr<Reader> file_;
  ReadAhead read_ahead_;
  Warnings& warnings_;
  TarReader tar_;
  std::optional<Member> member_;
  std::unordered_set<std::string> keys_;
};

}  // namespace

SampleSource tar_samples(const Place& place, std::shared_ptr<Reader> file,
                         const ReadAhead& read_ahead, Warnings& warnings) {
  return TarSamples(place, std::move(file), read_ahead, warnings);
}

}  // namespace headrace::media_index
