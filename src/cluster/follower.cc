#include "cluster/follower.h"

#include <nlohmann/json.hpp>

#include "base/checksum.h"
#include "base/host_name.h"
#include "base/ticker.h"
#include "cluster/cluster_reader.h"
#include "cluster/release_folder.h"

namespace headrace::cluster {
namespace {

constexpr Duration kPoll = std::chrono::milliseconds(500);
// While a release is ready and waits for the others.
constexpr Duration kEagerPoll = std::chrono::milliseconds(100);
constexpr Duration kBetweenReports = std::chrono::seconds(3);
constexpr Duration kAfterFailure = std::chrono::seconds(3);
// A hook that hangs on a bad release must not hold up the rollback.
constexpr Duration kLeastTimeForHook = std::chrono::seconds(5);

class Outdated : public std::exception {};

std::string own_name(const std::string& folder) {
  const std::string host = host_name();
  const std::string name = host.substr(0, 48);
  return fmt::format("{}-{:.8}", is_plain_name(name) ? name : "host", digest_of(host + folder));
}

// One thread listens to the cluster and one downloads, so that neither waits for a slow hook.
class Follower {
 public:
  Follower(const std::shared_ptr<Client>& client, const Opener& opener,
           const FollowOptions& options)
      : client_(client),
        opener_(opener),
        options_(options),
        folder_(opener(options.into)),
        route_("/v1/channels/" + check_plain_name("a channel's name", options.channel)),
        name_(options.name.empty() ? own_name(opener(options.into).key)
                                   : check_plain_name("a follower's name", options.name)) {
    const std::lock_guard lock(mutex_);
    downloader_.emplace([this] { return download(); });
    listener_.emplace([this] { return listen(); });
  }

  ~Follower() {
    {
      const std::lock_guard lock(mutex_);
      is_stopping_ = true;
    }
    listener_.reset();
    downloader_.reset();
    try {
      const Interruptible whatever_the_caller_was_told([] {});
      const TimeLimit limit(std::chrono::seconds(1), "leaving");
      client_->ask("DELETE", fmt::format("{}/followers/{}", route_, name_));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): its silence will tell.
    }
  }
  Follower(const Follower&) = delete;
  Follower& operator=(const Follower&) = delete;

  void run(const FollowEvents& events) {
    while (true) {
      std::unique_lock lock(mutex_);
      const auto is_done = [this] {
        return options_.once && serving_ != 0 && serving_ == live_ && next_ == 0;
      };
      const auto must_switch = [this] {
        return live_ != serving_ && contents_.contains(live_) && Clock::now() >= switch_after_;
      };
      wait_interruptibly(changed_, lock,
                         [&] { return must_switch() || !notes_.empty() || fatal_ || is_done(); });
      if (is_done()) return;
      if (fatal_) throw Error(*fatal_);
      const std::vector<std::string> notes = std::exchange(notes_, {});
      const uint64_t release = must_switch() ? live_ : 0;
      const std::string content = release == 0 ? "" : contents_[release];
      lock.unlock();
      for (const std::string& note : notes) {
        if (events.note) events.note(note);
      }
      if (release != 0) switch_to(release, content, events);
    }
  }

 private:
  void switch_to(uint64_t release, const std::string& content, const FollowEvents& events) {
    std::string problem;
    try {
      const Interruptible until_outdated(
          [this, release, start = Clock::now(), outer = current_interrupt()] {
            if (outer != nullptr) (*outer)();
            const std::lock_guard lock(mutex_);
            if (live_ != release && contents_.contains(live_) && since(start) > kLeastTimeForHook)
              throw Outdated();
          });
      folder_.make_current(content);
      if (events.switched) events.switched(release, folder_.path_of(content));
    } catch (const Outdated&) {
      const std::lock_guard lock(mutex_);
      notes_.push_back(
          fmt::format("The hook for release {} was ended: release {} is live.", release, live_));
      return;
    } catch (const Error& failure) {
      if (options_.once || failure.code() == Code::kCancelled) throw;
      problem = failure.what();
    }
    const std::lock_guard lock(mutex_);
    complain(hook_problem_, problem);
    if (problem.empty()) {
      serving_ = release;
      served_content_ = content;
      must_tidy_ = true;
    } else {
      switch_after_ = Clock::now() + kAfterFailure;
    }
    wake();
  }

  // These need the lock.
  void complain(std::string& last, const std::string& problem) {
    if (std::exchange(last, problem) != problem && !problem.empty()) notes_.push_back(problem);
  }
  void wake() {
    changed_.notify_one();
    if (is_stopping_) return;
    if (listener_) listener_->wake();
    if (downloader_) downloader_->wake();
  }

  Duration listen() {
    std::unique_lock lock(mutex_);
    const std::string report =
        dump_json({{"ready", contents_.empty() ? 0 : contents_.rbegin()->first},
                   {"serving", serving_},
                   {"problem", download_problem_.empty() ? hook_problem_ : download_problem_}});
    lock.unlock();
    try {
      std::optional<Field> heading;
      if (report != reported_ || since(reported_at_) > kBetweenReports) heading = send(report);
      if (!heading) heading = client_->ask("GET", route_ + "/heading");
      const uint64_t live = (*heading)["live"].integer();
      const uint64_t next = (*heading)["next"].integer();
      lock.lock();
      // One node may be a moment behind another, and releases only count up.
      const auto heard = std::pair(std::max(live, live_), next > std::max(live, live_) ? next : 0);
      if (heard.first + heard.second == 0 && !std::exchange(has_said_none_, true))
        notes_.push_back(fmt::format("Waiting for the first release of {}.", options_.channel));
      if ((live >= live_ || next > live_) && heard != std::pair(live_, next_)) {
        if (live > live_)
          switch_after_ =
              Clock::now() + std::chrono::milliseconds((*heading)["wait_ms"].integer(0, 60'000));
        std::tie(live_, next_) = heard;
        wake();
      }
      cluster_problem_.clear();
    } catch (const Error& problem) {
      if (!lock) lock.lock();
      if (problem.code() == Code::kDenied && serving_ == 0) fatal_ = problem;
      if (problem.code() != Code::kCancelled) complain(cluster_problem_, problem.what());
      changed_.notify_one();
    }
    return contents_.contains(next_) ? kEagerPoll : kPoll;
  }

  // Nothing if the catalog is down. The nodes still know the heading.
  std::optional<Field> send(const std::string& report) {
    reported_at_ = Clock::now();
    reported_ = report;
    try {
      return client_->ask("POST", fmt::format("{}/followers/{}", route_, name_), report);
    } catch (const Error& problem) {
      if (problem.code() != Code::kIo) throw;
      return std::nullopt;
    }
  }

  Duration download() {
    std::unique_lock lock(mutex_);
    std::erase_if(contents_,
                  [this](auto& entry) { return entry.first != live_ && entry.first != next_; });
    std::vector<uint64_t> wanted;
    for (const uint64_t release : {live_, next_}) {
      if (release != 0 && !contents_.contains(release)) wanted.push_back(release);
    }
    std::vector<std::string> kept{served_content_};
    for (const auto& entry : contents_) kept.push_back(entry.second);
    const bool tidies = wanted.empty() && std::exchange(must_tidy_, false);
    lock.unlock();
    std::string problem;
    try {
      if (tidies) folder_.tidy(kept, options_.spare);
    } catch (const std::exception& failure) {
      problem = failure.what();
    }
    // A live release that cannot be had must not keep the next one out.
    for (const uint64_t release : wanted) problem = try_download(release);
    lock.lock();
    if (is_stopping_) return kAfterFailure;
    complain(download_problem_, problem);
    changed_.notify_one();
    return kAfterFailure;
  }

  std::string try_download(uint64_t release) {
    try {
      const Interruptible until_outdated([this, release, outer = current_interrupt()] {
        (*outer)();
        const std::lock_guard lock(mutex_);
        if (release != live_ && release != next_) throw Error(Code::kCancelled, "it was replaced");
      });
      std::string content = folder_.download(
          client_->ask("GET", fmt::format("{}/releases/{}", route_, release)),
          [this](const ObjectVersion& file) { return open_recorded(client_, opener_, file); });
      const std::lock_guard lock(mutex_);
      contents_[release] = std::move(content);
      notes_.push_back(fmt::format("Release {} is downloaded and verified.", release));
      wake();
    } catch (const Error& problem) {
      if (problem.code() == Code::kCancelled) return "";
      const std::lock_guard lock(mutex_);
      if (options_.once && problem.code() != Code::kIo && release >= next_) fatal_ = problem;
      return fmt::format("release {}: {}", release, problem.what());
    } catch (const std::exception& problem) {
      return problem.what();
    }
    return "";
  }

  std::shared_ptr<Client> client_;
  Opener opener_;
  const FollowOptions& options_;
  ReleaseFolder folder_;
  std::string route_;
  std::string name_;

  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t live_ = 0;
  uint64_t next_ = 0;
  uint64_t serving_ = 0;
  std::map<uint64_t, std::string> contents_;  // Of the releases that are ready.
  std::string served_content_;
  bool has_said_none_ = false;
  std::vector<std::string> notes_;
  std::string cluster_problem_;
  std::string download_problem_;
  std::string hook_problem_;
  std::optional<Error> fatal_;
  Clock::time_point switch_after_;
  bool must_tidy_ = false;
  bool is_stopping_ = false;

  std::string reported_;
  Clock::time_point reported_at_;
  std::optional<Ticker> downloader_;
  std::optional<Ticker> listener_;
};

}  // namespace

void follow(const std::shared_ptr<Client>& client, const Opener& opener,
            const FollowOptions& options, const FollowEvents& events) {
  Follower(client, opener, options).run(events);
}

}  // namespace headrace::cluster
