#include "store/webhdfs/webhdfs_store.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/settings.h"
#include "base/workers.h"
#include "store/local_file.h"
#include "store/local_tree.h"
#include "store/webhdfs/metadata.h"
#include "store/webhdfs/names.h"
#include "store/webhdfs/reader.h"
#include "store/webhdfs/writer.h"

namespace headrace {
namespace {

using webhdfs::Target;

constexpr unsigned kMostRemovals = 8;  // At once.

HttpOptions http_options() {
  HttpOptions options = HttpOptions::from_environment();
  options.ca_file = environment("HEADRACE_HDFS_CA_FILE").value_or(options.ca_file);
  return options;
}

bool is_temporary(const ObjectInfo& entry) {
  return !entry.is_folder && entry.key.ends_with(kTemporarySuffix);
}

class WebHdfsStore final : public Store {
 public:
  WebHdfsStore(std::string root, std::string user)
      : root_(std::move(root)),
        user_(std::move(user)),
        name_nodes_(webhdfs::name_nodes_of(root_)),
        cluster_(std::make_shared<webhdfs::Cluster>(name_nodes_, user_, http_options())) {}

  std::string server() const override {
    std::set<std::string> origins;
    for (const Url& node : name_nodes_) origins.insert(node.origin());
    return fmt::format("{}", fmt::join(origins, ","));
  }

  std::string query() const override { return user_.empty() ? "" : "?user=" + user_; }

  std::optional<ObjectInfo> stat(const std::string& key) const override {
    return webhdfs::status(*cluster_, target(key));
  }

  std::vector<ObjectInfo> list(const std::string& folder) const override {
    std::vector<ObjectInfo> entries = webhdfs::entries_of(*cluster_, target(folder));
    std::erase_if(entries, is_temporary);
    std::ranges::sort(entries, {}, &ObjectInfo::key);  // Java compares signed bytes.
    return entries;
  }

  std::shared_ptr<Reader> open(const std::string& key) const override {
    const std::optional<ObjectInfo> file = stat(key);
    if (!file) throw Error(Code::kNotFound, "{}: cannot open: no such file", key);
    return open_version(*file);
  }

  std::shared_ptr<Reader> open_version(const ObjectInfo& object) const override {
    return webhdfs::make_reader(cluster_, target(object.key).path, object);
  }

  std::unique_ptr<Writer> create(const std::string& key, IfExists if_exists) override {
    return webhdfs::make_writer(cluster_, target(key), if_exists);
  }

  void remove(const std::string& key) override { webhdfs::remove(*cluster_, target(key)); }

  void remove_many(std::span<const std::string> keys) override {
    parallel_for(keys.size(), kMostRemovals, [&](size_t i) { remove(keys[i]); });
  }

  void clear_abandoned(const std::string& key, Duration idle) override {
    clear(key, idle, Depth::kTree);
  }

  void clear_abandoned_at(const std::string& key, Duration idle) override {
    clear(key, idle, Depth::kFolder);
  }

  std::optional<unsigned> replication(const std::string& key) const override {
    return webhdfs::replication(*cluster_, target(key));
  }

  void set_replication(const std::string& key, unsigned copies) override {
    webhdfs::set_replication(*cluster_, target(key), copies);
  }

 private:
  void clear(const std::string& key, Duration idle, Depth depth) {
    const auto latest = std::chrono::system_clock::now().time_since_epoch() - idle;
    // The temporary files of a file are beside it.
    const bool is_folder = stat(key).value_or(ObjectInfo()).is_folder;
    const std::string prefix = is_folder ? key : webhdfs::temporary_prefix(key);
    std::vector<std::string> folders{is_folder ? key : key.substr(0, key.rfind('/'))};
    std::vector<std::string> abandoned;
    while (!folders.empty()) {
      const Target folder = target(folders.back());
      folders.pop_back();
      for (const ObjectInfo& entry : webhdfs::entries_of(*cluster_, folder)) {
        if (!entry.key.starts_with(prefix)) continue;
        if (entry.is_folder && depth == Depth::kTree) folders.push_back(entry.key);
        // A data node may close a dead writer's file just now, or by a clock that is ahead.
        const bool is_idle =
            idle == Duration::zero() || std::chrono::milliseconds(entry.modified_ms) <= latest;
        if (is_idle && is_temporary(entry)) abandoned.push_back(entry.key);
      }
    }
    remove_many(abandoned);
  }

  Target target(const std::string& key) const { return {key, webhdfs::path_of(root_, key)}; }

  std::string root_;
  std::string user_;
  std::vector<Url> name_nodes_;
  std::shared_ptr<webhdfs::Cluster> cluster_;
};

}  // namespace

std::shared_ptr<Store> make_webhdfs_store(const std::string& root, const std::string& user) {
  return std::make_shared<WebHdfsStore>(root, user);
}

}  // namespace headrace
