#include "frontend/nfs/replays.h"

#include "base/checksum.h"
#include "base/random.h"

namespace headrace::nfs {
namespace {

constexpr size_t kMostFinished = 32768;
constexpr Duration kLongestKept = std::chrono::minutes(10);
// All of any call but a WRITE.
constexpr size_t kComparedBytes = 8 * kKiB;

}  // namespace

Replays::Key Replays::key_of(const Peer& peer, const RpcCall& call) {
  const uint64_t who = mix(call.procedure, call.user ? call.user->uid : kNever);
  const uint32_t what = crc32c(call.arguments.substr(0, kComparedBytes));
  return {peer.address, call.xid, mix(who, (call.arguments.size() << 32U) | what)};
}

bool Replays::begin(const Key& key, Answer answer) {
  std::unique_lock lock(mutex_);
  while (finished_.size() > kMostFinished ||
         (!finished_.empty() && since(finished_.front().second) > kLongestKept)) {
    entries_.erase(finished_.front().first);
    finished_.pop_front();
  }
  const auto [entry, is_new] = entries_.try_emplace(key);
  if (entry->second.reply.empty()) {
    entry->second.waiting.push_back(std::move(answer));
    return is_new;
  }
  RpcReply reply{entry->second.reply};
  lock.unlock();
  answer(std::move(reply));
  return false;
}

void Replays::finish(const Key& key, const std::string& reply, bool is_final) {
  std::unique_lock lock(mutex_);
  const std::vector<Answer> waiting = std::exchange(entries_[key].waiting, {});
  if (is_final) {
    entries_[key].reply = reply;
    finished_.emplace_back(key, Clock::now());
  } else {
    entries_.erase(key);
  }
  lock.unlock();
  for (const Answer& answer : waiting) answer({reply});
}

}  // namespace headrace::nfs
