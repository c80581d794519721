#include "store/webhdfs/reader.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "base/workers.h"
#include "store/webhdfs/metadata.h"

namespace headrace::webhdfs {
namespace {

constexpr uint64_t kPartBytes = 8 * kMiB;
constexpr unsigned kMostParts = 8;  // At once.
// Any data node serves any range, but best its own blocks, which usually are this long.
constexpr uint64_t kBlockBytes = 128 * kMiB;
constexpr Duration kRedirectLife = std::chrono::minutes(1);
constexpr unsigned kMostShortAnswers = 3;

// Empty if the range is not in plain sight, as when Knox encrypts the query.
std::string with_range(std::string url, uint64_t offset, uint64_t length) {
  for (const auto& [name, number] : {std::pair{"offset", offset}, std::pair{"length", length}}) {
    const Interval value = find_parameter(url, name);
    if (value.size() == 0) return "";
    url.replace(value.begin, value.size(), std::to_string(number));
  }
  return url;
}

// One path that may lead to the version. Thread-safe.
class Route {
 public:
  Route(Cluster& cluster, const ObjectInfo& file, std::string path)
      : cluster_(cluster), file_(file), path_(std::move(path)) {}

  // The bytes count only if `is_intact` says so afterwards.
  Fault read(uint64_t offset, std::span<char> out) {
    std::mutex mutex;
    Fault first;
    parallel_for(divide_up(out.size(), kPartBytes), kMostParts, [&](size_t part) {
      const uint64_t at = part * kPartBytes;
      Fault fault = read_part(offset + at, out.subspan(at, std::min(kPartBytes, out.size() - at)));
      const std::lock_guard lock(mutex);
      if (!first) first = std::move(fault);
    });
    return first;
  }

  // By a request that starts after this call does. Threads that wait together share one.
  bool is_intact(Fault& fault) {
    std::unique_lock lock(mutex_);
    const uint64_t needed = checks_ + 1;
    wait_interruptibly(checked_, lock, [&] { return !is_checking_ || passed_ >= needed; });
    if (passed_ >= needed) return true;
    is_checking_ = true;
    ++checks_;
    lock.unlock();
    std::optional<ObjectInfo> now;
    try {
      now = try_status(cluster_, {file_.key, path_}, fault);
    } catch (...) {
      end_check(false);
      throw;
    }
    return end_check(now && now->version == file_.version);
  }

 private:
  struct Redirect {
    std::string url;
    Clock::time_point given_at;
  };

  bool end_check(bool has_passed) {
    const std::lock_guard lock(mutex_);
    is_checking_ = false;
    if (has_passed) passed_ = checks_;
    checked_.notify_all();
    return has_passed;
  }

  Fault read_part(uint64_t offset, std::span<char> out) {
    if (read_where_last_sent(offset, out)) return {};
    for (unsigned attempt = 0; attempt < kMostShortAnswers; ++attempt) {
      Answer answer =
          cluster_.try_call({.key = file_.key,
                             .action = "read",
                             .path = path_,
                             .op = fmt::format("OPEN&offset={}&length={}", offset, out.size()),
                             .into = out});
      if (answer.fault) return answer.fault;
      if (answer.response.received != out.size()) continue;
      const std::lock_guard lock(mutex_);
      redirects_[offset / kBlockBytes] = {std::move(answer.location), Clock::now()};
      return {};
    }
    return {Fault::Kind::kOther, fmt::format("the server does not send the {} bytes at {}",
                                             format_count(out.size()), format_count(offset))};
  }

  // Spares the name node a redirect.
  bool read_where_last_sent(uint64_t offset, std::span<char> out) {
    std::unique_lock lock(mutex_);
    std::erase_if(redirects_, [](auto& one) { return since(one.second.given_at) > kRedirectLife; });
    const auto found = redirects_.find(offset / kBlockBytes);
    if (found == redirects_.end()) return false;
    const Request request{
        .url = with_range(found->second.url, offset, out.size()), .into = out, .hedged = true};
    if (request.url.empty()) return false;
    lock.unlock();
    const Response response = cluster_.data_nodes().send(request);
    if (response.ok() && response.received == out.size()) return true;
    lock.lock();
    redirects_.erase(offset / kBlockBytes);
    return false;
  }

  Cluster& cluster_;
  const ObjectInfo& file_;
  std::string path_;

  std::mutex mutex_;
  std::map<uint64_t, Redirect> redirects_;  // By block.
  std::condition_variable checked_;
  bool is_checking_ = false;
  uint64_t checks_ = 0;  // How many have started.
  uint64_t passed_ = 0;  // The number of the last that passed.
};

class FileReader final : public Reader {
 public:
  FileReader(std::shared_ptr<Cluster> cluster, const std::string& path, ObjectInfo file)
      : cluster_(std::move(cluster)),
        file_(std::move(file)),
        // An id leads to the live, decrypted file, and not to such a view of it.
        has_id_(file_id_of(file_) != 0 && !path.starts_with("/.reserved/") &&
                path.find("/.snapshot/") == std::string::npos),
        by_id_(*cluster_, file_, fmt::format("/.reserved/.inodes/{}", file_id_of(file_))),
        by_name_(*cluster_, file_, path) {}

  const ObjectInfo& info() const override { return file_; }
  bool is_remote() const override { return true; }

  void read(uint64_t offset, std::span<char> out) const override {
    if (out.empty()) return;
    if (has_id_ && cluster_->knows_ids) {
      const Fault fault = by_id_.read(offset, out);
      Fault ignored;
      if (by_id_.is_intact(ignored)) {
        report(fault);
        return;
      }
      expect_intact_by_name();
      cluster_->knows_ids = false;
    }
    const Fault fault = by_name_.read(offset, out);
    expect_intact_by_name();
    report(fault);
  }

 private:
  void report(const Fault& fault) const {
    if (fault) throw fault.error(file_.key, "read");
  }

  void expect_intact_by_name() const {
    Fault fault;
    if (by_name_.is_intact(fault)) return;
    if (fault.kind != Fault::Kind::kNotFound) report(fault);
    throw Error(Code::kChanged, "{}: {} while it was being read", file_.key,
                fault ? "was removed" : "changed");
  }

  std::shared_ptr<Cluster> cluster_;
  ObjectInfo file_;
  bool has_id_;
  mutable Route by_id_;
  mutable Route by_name_;
};

}  // namespace

std::shared_ptr<Reader> make_reader(std::shared_ptr<Cluster> cluster, const std::string& path,
                                    ObjectInfo file) {
  if (file.is_folder) throw Error(Code::kInvalid, "{}: is a folder, not a file", file.key);
  return std::make_shared<FileReader>(std::move(cluster), path, std::move(file));
}

}  // namespace headrace::webhdfs
