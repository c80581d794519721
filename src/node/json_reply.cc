#include "node/json_reply.h"

#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <mutex>

#include "base/error.h"
#include "store/local_file.h"

namespace headrace::node {
namespace {

constexpr size_t kLongBytes = 16 * kKiB;
constexpr uint64_t kBudgetBytes = 32 * kMiB;
// Beyond the budget, and up to twice it, only tenants that hold less than this are answered.
constexpr uint64_t kModestBytes = kMiB;

struct Held {
  std::mutex mutex;
  uint64_t bytes = 0;
  std::map<std::string, uint64_t> by_tenant;
};

class LongBody {
 public:
  LongBody(std::string tenant, uint64_t bytes) : tenant_(std::move(tenant)), bytes_(bytes) {
    const std::lock_guard lock(held().mutex);
    uint64_t& own_bytes = held().by_tenant[tenant_];
    if (held().bytes > (own_bytes < kModestBytes ? 2 : 1) * kBudgetBytes)
      throw Error(Code::kIo, "the node has too many long answers under way");
    held().bytes += bytes_;
    own_bytes += bytes_;
  }
  ~LongBody() {
    const std::lock_guard lock(held().mutex);
    held().bytes -= bytes_;
    held().by_tenant[tenant_] -= bytes_;
  }
  LongBody(const LongBody&) = delete;
  LongBody& operator=(const LongBody&) = delete;

  int file() const { return file_.get(); }

 private:
  static Held& held() {
    static Held all;
    return all;
  }

  std::string tenant_;
  uint64_t bytes_;
  Descriptor file_{::memfd_create("headrace-reply", MFD_CLOEXEC)};
};

}  // namespace

Reply json_reply(std::string text) {
  return {200,
          {{"content-type", "application/json"}, {"x-content-type-options", "nosniff"}},
          std::move(text) + '\n'};
}

Reply json_reply(std::string text, const std::string& tenant) {
  Reply reply = json_reply(std::move(text));
  if (reply.body.size() <= kLongBytes) return reply;
  text = std::exchange(reply.body, {});
  const auto body = std::make_shared<const LongBody>(tenant, text.size());
  if (::write(body->file(), text.data(), text.size()) != std::ssize(text))
    throw Error(Code::kIo, "the node has no memory for a long answer");
  reply.file = {body->file(), {0, text.size()}, body};
  return reply;
}

}  // namespace headrace::node
