#include "store/webhdfs/writer.h"

#include <algorithm>

#include "base/checksum.h"
#include "base/process.h"
#include "base/text.h"
#include "store/local_file.h"

namespace headrace::webhdfs {
namespace {

using Kind = Fault::Kind;

constexpr uint64_t kPartBytes = 16 * kMiB;
constexpr unsigned kMostAttempts = 4;
constexpr Duration kCleanUpPatience = std::chrono::seconds(3);

class FileWriter final : public Writer {
 public:
  FileWriter(std::shared_ptr<Cluster> cluster, Target target, IfExists if_exists)
      : cluster_(std::move(cluster)), target_(std::move(target)), if_exists_(if_exists) {}

  ~FileWriter() override {
    const Interruptible briefly([start = Clock::now()] {
      if (since(start) > kCleanUpPatience) throw Error(Code::kCancelled, "out of time");
    });
    try {
      for (const std::string& path : temporaries_) remove(*cluster_, {target_.key, path});
    } catch (...) {  // NOLINT(bugprone-empty-catch): `clear_abandoned` finds what is left.
    }
  }

  void expect_size(uint64_t bytes) override { part_.reserve(std::min(bytes, kPartBytes)); }

  void append(std::string_view bytes) override {
    while (!bytes.empty()) {
      if (part_.size() == kPartBytes) send_part();
      const std::string_view fitting = bytes.substr(0, kPartBytes - part_.size());
      if (part_.size() + fitting.size() > kPartBytes / 4) part_.reserve(kPartBytes);
      part_ += fitting;
      bytes.remove_prefix(fitting.size());
    }
  }

  void commit() override {
    send_part();
    publish();
    temporaries_.pop_back();
  }

  std::string version() const override { return stored_.version; }

 private:
  const std::string& temporary() const { return temporaries_.back(); }

  const std::string& new_temporary() {
    return temporaries_.emplace_back(
        fmt::format("{}{:.16}{}", temporary_prefix(target_.path), random_id(), kTemporarySuffix));
  }

  Call call_on(std::string path, std::string method, std::string op) const {
    return {.key = target_.key,
            .action = "write",
            .method = std::move(method),
            .path = std::move(path),
            .op = std::move(op)};
  }

  Answer rename(const std::string& from, const std::string& to, std::string_view option) {
    return cluster_->try_call(
        call_on(from, "PUT",
                fmt::format("RENAME&destination={}&renameoptions={}", percent_encode(to), option)));
  }

  Error vanished() const {
    return {Code::kIo, "{}: cannot write: its temporary file has been removed", target_.key};
  }

  ObjectInfo temporary_status() {
    std::optional<ObjectInfo> found = status(*cluster_, {target_.key, temporary()});
    if (!found) throw vanished();
    return std::move(*found);
  }

  // Even a success is checked: libcurl sends a request again, unasked, if a kept connection dies.
  void send_part() {
    const uint64_t expected = stored_.size + part_.size();
    const bool is_first = stored_.size == 0;
    Call call = is_first ? call_on(new_temporary(), "PUT", "CREATE&overwrite=true")
                         : call_on(temporary(), "POST", "APPEND");
    call.body = part_;
    call.undo = [this, is_first] { return is_first ? start_over() : roll_back(); };
    for (unsigned attempt = 1;; ++attempt) {
      cluster_->call(call);
      ObjectInfo now = temporary_status();
      if (now.size == expected) {
        stored_ = std::move(now);
        part_.clear();
        return;
      }
      if (attempt == kMostAttempts) {
        throw Error(Code::kIo, "{}: cannot write: the server has stored {} bytes of {}",
                    target_.key, format_count(now.size), format_count(expected));
      }
      call.path = call.undo();
    }
  }

  // Under a new name, which a request that is still on its way cannot touch.
  std::string start_over() {
    remove(*cluster_, {target_.key, temporary()});
    temporaries_.pop_back();
    return new_temporary();
  }

  // Back to the parts that are known to be whole. A length cannot show that what follows them is
  // right, since it may be the starts of two attempts.
  std::string roll_back() {
    // An append that has not opened the file yet will not find it.
    const std::string old = temporary();
    const Answer renamed = rename(old, new_temporary(), "NONE");
    if (renamed.fault && renamed.fault.kind != Kind::kNotFound) {
      throw renamed.fault.error(target_.key, "write");
    }
    temporaries_.erase(temporaries_.end() - 2);
    wait_for_lease();
    if (temporary_status().size > stored_.size) {
      cluster_->call(
          call_on(temporary(), "POST", fmt::format("TRUNCATE&newlength={}", stored_.size)));
      wait_for_lease();
    }
    if (temporary_status().size != stored_.size) {
      throw Error(Code::kIo, "{}: cannot write: the server has lost a part", target_.key);
    }
    return temporary();
  }

  // Appending nothing succeeds only once the file is closed, when its length is final. It also
  // starts the recovery of a lease whose holder has died.
  void wait_for_lease() {
    Call call = call_on(temporary(), "POST", "APPEND");
    call.body = "";
    cluster_->call(call);
  }

  void publish() {
    const bool replaces = if_exists_ == IfExists::kReplace;
    for (unsigned attempt = 0; attempt < kMostAttempts; ++attempt) {
      const Answer answer = rename(temporary(), target_.path, replaces ? "OVERWRITE" : "NONE");
      // HttpFS ignores the options, and answers with a boolean that gives no reason.
      if (!answer.fault && answer.response.body.empty()) return;
      // A rename whose answer was lost fails when it is sent again.
      const std::optional<ObjectInfo> there = status(*cluster_, target_);
      if (there && there->version == stored_.version && is_temporary_gone()) return;
      if (there && there->is_folder) throw taken_by_folder();
      if (!answer.fault && answer.response.body.find("true") != std::string::npos) return;
      if (is_temporary_gone()) throw vanished();
      if (there && !replaces) {
        throw Error(Code::kExists, "{}: cannot create: it exists", target_.key);
      }
      if (answer.fault) throw answer.fault.error(target_.key, "write");
      if (there) remove(*cluster_, target_);
    }
    throw Error(Code::kIo, "{}: cannot write: the server refuses to rename to it", target_.key);
  }

  bool is_temporary_gone() { return !status(*cluster_, {target_.key, temporary()}); }

  Error taken_by_folder() {
    // HttpFS has moved the file into it.
    temporaries_.push_back(target_.path + temporary().substr(temporary().rfind('/')));
    return {if_exists_ == IfExists::kFail ? Code::kExists : Code::kIo,
            "{}: cannot create: it is a folder", target_.key};
  }

  std::shared_ptr<Cluster> cluster_;
  Target target_;
  IfExists if_exists_;
  std::vector<std::string> temporaries_;  // All that may exist. The last is in use.
  ObjectInfo stored_;                     // The temporary file, after its last whole part.
  std::string part_;
};

}  // namespace

std::unique_ptr<Writer> make_writer(std::shared_ptr<Cluster> cluster, Target target,
                                    IfExists if_exists) {
  if (target.path == "/") throw Error(Code::kIo, "{}: cannot create: it is a folder", target.key);
  return std::make_unique<FileWriter>(std::move(cluster), std::move(target), if_exists);
}

std::string temporary_prefix(std::string_view path) {
  const size_t name = path.rfind('/') + 1;
  return fmt::format("{}.{:08x}-", path.substr(0, name), crc32c(path.substr(name)));
}

}  // namespace headrace::webhdfs
