#include "frontend/s3/version_walk.h"

#include "frontend/s3/versions.h"
#include "volume/attributes.h"

namespace headrace::s3_gateway {
namespace {

using namespace volume;

constexpr size_t kReadAtOnce = 256;
constexpr std::string_view kAfterPlaces = "~";

// The kept versions whose keys have a prefix.
class Cursor {
 public:
  Cursor(Scope& scope, const Paging& paging)
      : scope_(scope), paging_(paging), key_(paging.prefix) {}

  // Null at the end.
  const Listed* peek() {
    if (ahead_.empty() && has_more_) fill();
    return ahead_.empty() ? nullptr : &ahead_.front();
  }

  std::optional<Object> take_if(std::string_view key) {
    if (const Listed* next = peek(); next == nullptr || next->key != key) return std::nullopt;
    std::optional<Object> object = std::move(ahead_.front().object);
    ahead_.pop_front();
    return object;
  }

  // It never goes back. A place is for one that has not read yet.
  void pass(const std::string& key, std::string_view place = kAfterPlaces) {
    std::erase_if(ahead_, [&](const Listed& one) { return one.key <= key; });
    if (key > key_ || (key == key_ && place > place_)) {
      key_ = key;
      place_ = place;
    }
  }

 private:
  void fill() {
    check_interrupt();
    const size_t most = std::min(paging_.most + 1, kReadAtOnce);
    std::vector<Version> versions = list_versions(scope_, key_, place_, most);
    std::erase_if(versions,
                  [&](const Version& one) { return !one.key.starts_with(paging_.prefix); });
    has_more_ = versions.size() == most;
    std::vector<Id> ids;
    ids.reserve(versions.size());
    for (const Version& version : versions) ids.push_back(version.inode.id);
    const std::map<Id, std::string> records = read_attributes(scope_, ids, kRecordAttribute);
    for (Version& version : versions) {
      const auto record = records.find(version.inode.id);
      key_ = version.key;
      place_ = version.place;
      Object object =
          object_of(std::move(version),
                    record == records.end() ? std::nullopt : std::optional(record->second));
      object.record.headers.clear();
      object.record.tags.clear();
      ahead_.push_back({key_, std::move(object)});
    }
  }

  Scope& scope_;
  const Paging& paging_;
  std::string key_;  // With the place, the last that has been read or passed.
  std::string place_;
  std::deque<Listed> ahead_;
  bool has_more_ = true;
};

class Merger {
 public:
  Merger(Scope& scope, const gateway::Caller& caller, const Paging& paging, std::string after)
      : scope_(scope),
        caller_(caller),
        paging_(paging),
        root_(named_inode(scope, kRoot)),
        kept_(scope, paging),
        last_(std::move(after)) {}

  // What is left of the key that it starts after.
  void resume(std::string_view id) {
    const std::string key = last_;
    if (id.empty() || !key.starts_with(paging_.prefix) || !paging_.group_of(key).empty()) {
      if (!key.empty()) kept_.pass(key);
      return;
    }
    check_version_id(id);
    const std::optional<Version> newest =
        Key::parse(key) ? newest_version(scope_, key) : std::nullopt;
    // Where a null version was is not known once it is deleted. Then the key starts again.
    kept_.pass(key, id == kNullVersion ? kept_as(scope_, key, id).value_or(Version()).place
                                       : std::string(id));
    if (!newest) return;
    const std::optional<Object> latest = latest_of(read_version(scope_, *newest), object_at(key));
    add_older(key, latest ? latest->kept : 0);
  }

  std::vector<Listed> merge(std::vector<Listed> objects) && {
    for (auto next = objects.begin(); !is_full();) {
      const Listed* kept = kept_.peek();
      if (next != objects.end() && (kept == nullptr || next->key <= kept->key)) {
        add(std::move(*next++));
      } else if (kept != nullptr) {
        add_absent(std::string(kept->key));
      } else {
        break;
      }
    }
    return std::move(rows_);
  }

 private:
  bool is_full() const { return rows_.size() > paging_.most; }
  bool may_show(const Object& version) const { return may_reach(caller_.user, root_, version); }

  // Whether or not the caller's user may know of it.
  std::optional<Object> object_at(std::string_view key) const {
    gateway::Caller trusted = caller_;
    trusted.user.is_trusted = true;
    return look_up_object(scope_, trusted, key);
  }

  void add_group(std::string group) {
    kept_.pass(group + '\xff');
    if (group <= last_) return;
    last_ = group;
    rows_.push_back({std::move(group)});
  }

  void add(Listed listed) {
    if (listed.object) {
      add_key(listed.key, std::move(listed.object));
    } else {
      add_group(std::move(listed.key));
    }
  }

  // A key that has versions, and that the tree has not shown.
  void add_absent(const std::string& key) {
    const std::string_view group = paging_.group_of(key);
    if (group.empty() && !caller_.user.is_root() && object_at(key)) {
      kept_.pass(key);  // The user cannot list its directory.
    } else if (group.empty()) {
      add_key(key, std::nullopt);
    } else if (const std::optional<Object> one = kept_.take_if(key); one && may_show(*one)) {
      add_group(std::string(group));
    }
  }

  void add_key(const std::string& key, std::optional<Object> file) {
    const std::optional<Object> newest = kept_.take_if(key);
    std::optional<Object> latest = latest_of(newest, std::move(file));
    const bool is_apart = newest && latest && latest->kept != newest->kept;
    if (latest && (!latest->is_marker || may_show(*latest)))
      rows_.push_back({key, std::move(latest)});
    if (is_apart && may_show(*newest)) rows_.push_back({key, newest});
    add_older(key, 0);
  }

  void add_older(const std::string& key, Id latest) {
    while (!is_full()) {
      std::optional<Object> version = kept_.take_if(key);
      if (!version) return;
      version->is_latest = version->kept == latest;
      if (may_show(*version)) rows_.push_back({key, std::move(version)});
    }
  }

  Scope& scope_;
  const gateway::Caller& caller_;
  const Paging& paging_;
  Inode root_;
  Cursor kept_;
  std::string last_;  // No common prefix up to this is added.
  std::vector<Listed> rows_;
};

}  // namespace

std::vector<Listed> merge_versions(Scope& scope, const gateway::Caller& caller,
                                   const Paging& paging, const std::string& key,
                                   std::string_view id, std::vector<Listed> objects) {
  Merger merger(scope, caller, paging, key);
  merger.resume(id);
  return std::move(merger).merge(std::move(objects));
}

}  // namespace headrace::s3_gateway
