#include "store/set/set_write.h"

#include "base/settings.h"
#include "store/set/errands.h"

namespace headrace {
namespace {

class SetWriter {
 public:
  explicit SetWriter(SetWrite& write) : write_(write) {}

  std::optional<Error> run() {
    for (unsigned shard = 0; shard < write_.shards.size(); ++shard) start(shard);
    while (!running_.empty()) {
      errands_.wait(Clock::now() + (write_.patience / 8));
      std::vector<Put> waiting;
      for (const Put& put : std::exchange(running_, {})) {
        errands_.has_ended(put.errand) ? finish(put) : waiting.push_back(put);
      }
      for (const Put& put : waiting) {
        if (!is_very_late(put) || !leave_out(put)) running_.push_back(put);
      }
    }
    return failure_;
  }

 private:
  struct Put {
    unsigned shard = 0;
    size_t errand = 0;
    Clock::time_point started_at;
    Duration usual{};
  };

  void start(unsigned number) {
    const ShardFile& shard = write_.shards[number];
    if (shard.member == nullptr) return;
    const uint64_t bytes = write_.encoding->striping().shard_bytes(number);
    const size_t errand =
        errands_.start(*shard.member, bytes,
                       [shard, number, encoding = write_.encoding, step = write_.step_bytes] {
                         const WriteSteps steps(step);
                         shard.member->put(shard.name, encoding->pieces_of(number));
                       });
    running_.push_back({number, errand, Clock::now(), shard.member->writing.usual_time(bytes)});
  }

  void finish(const Put& put) {
    const std::optional<Error>& failure = errands_.failure(put.errand);
    if (!failure) {
      ++durable_;
      slowest_ = std::max(slowest_, since(put.started_at));
      return;
    }
    if (!failure_) failure_ = failure;
    write_.shards[put.shard] = {};
    if (write_.substitute) write_.shards[put.shard] = write_.substitute(put.shard);
    start(put.shard);
  }

  // If none has answered, the cause is likely here.
  bool is_very_late(const Put& put) const {
    return durable_ > 0 &&
           since(put.started_at) > write_.patience + 4 * std::max(put.usual, slowest_);
  }

  bool leave_out(const Put& put) {
    ShardFile& shard = write_.shards[put.shard];
    const ShardFile late = std::exchange(shard, {});
    if (write_.substitute) shard = write_.substitute(put.shard);
    if (shard.member == nullptr && durable_ < write_.least) {
      shard = late;
      return false;
    }
    errands_.give_up(put.errand);
    if (!failure_) {
      failure_ = Error(Code::kIo, "{}: no answer in {}", late.member->name(),
                       format_duration(since(put.started_at)));
    }
    start(put.shard);
    return true;
  }

  SetWrite& write_;
  Errands errands_{Errands::Kind::kWrite};
  std::vector<Put> running_;
  size_t durable_ = 0;
  Duration slowest_{};
  std::optional<Error> failure_;
};

}  // namespace

std::optional<Error> write_set(SetWrite& write) { return SetWriter(write).run(); }

}  // namespace headrace
