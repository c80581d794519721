#include "node/json_reply.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>

#include "base/error.h"
#include "store/local_file.h"

namespace headrace::node {
namespace {

constexpr size_t kLongBytes = 16 * kKiB;
constexpr uint64_t kBudgetBytes = 32 * kMiB;

std::atomic<uint64_t> held_bytes{0};

struct LongBody {
  explicit LongBody(uint64_t size) : bytes(size) { held_bytes += bytes; }
  ~LongBody() { held_bytes -= bytes; }
  LongBody(const LongBody&) = delete;
  LongBody& operator=(const LongBody&) = delete;

  uint64_t bytes;
  Descriptor file{::memfd_create("headrace-reply", MFD_CLOEXEC)};
};

}  // namespace

Reply json_reply(std::string text, int status) {
  Reply reply{status,
              {{"content-type", "application/json"}, {"x-content-type-options", "nosniff"}}};
  text += '\n';
  if (text.size() <= kLongBytes || status != 200) {
    reply.body = std::move(text);
    return reply;
  }
  if (held_bytes > kBudgetBytes)
    throw Error(Code::kIo, "the node has too many long answers under way");
  const auto body = std::make_shared<const LongBody>(text.size());
  if (::write(body->file.get(), text.data(), text.size()) != std::ssize(text))
    throw Error(Code::kIo, "the node has no memory for a long answer");
  reply.file = {body->file.get(), {0, text.size()}, body};
  return reply;
}

}  // namespace headrace::node
