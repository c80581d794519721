#include "frontend/gateway/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <utility>

#include "base/error.h"

namespace headrace::gateway {
namespace {

constexpr size_t kLargestHeldBytes = 64 * kKiB;

}  // namespace

void Spool::add(std::string_view text) {
  held_ += text;
  if (held_.size() > kLargestHeldBytes) spill();
}

Reply Spool::finish(Reply reply) && {
  if (file_) {
    spill();
    reply.file = {file_->get(), {0, size_}, file_};
  }
  reply.body = std::move(held_);
  return reply;
}

void Spool::spill() {
  const std::string folder = std::filesystem::temp_directory_path();
  if (!file_) {
    std::string name = folder + "/headrace-answer-XXXXXX";
    const int number = ::mkostemp(name.data(), O_CLOEXEC);
    if (number < 0) throw system_error(errno, "hold an answer", folder);
    file_ = std::make_shared<Descriptor>(number);
    ::unlink(name.c_str());
  }
  for (std::string_view rest = held_; !rest.empty();) {
    const ssize_t count = ::write(file_->get(), rest.data(), rest.size());
    if (count < 0) throw system_error(errno, "hold an answer", folder);
    rest.remove_prefix(count);
  }
  size_ += std::exchange(held_, {}).size();
}

}  // namespace headrace::gateway
