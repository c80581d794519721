#include "frontend/fuse/libfuse.h"

#include "base/process.h"
#include "base/settings.h"
#include "base/text.h"
#include "volume/records.h"

namespace headrace::fuse {
namespace {

// A program that keeps trying would fill the disk with one message.
void log(const std::string& message) {
  static std::mutex mutex;
  static std::string last;
  static Clock::time_point logged_at;
  const std::lock_guard lock(mutex);
  if (since(logged_at) < (message == last ? std::chrono::seconds(10) : Duration(10'000))) return;
  last = message;
  logged_at = Clock::now();
  warn(fmt::format("{} {}", format_time(now_ms()), message));
}

}  // namespace

void reply_failure(fuse_req_t request, const std::exception& failure) {
  const auto* error = dynamic_cast<const Error*>(&failure);
  const int given = error == nullptr ? 0 : error->errno_value();
  const bool is_refusal = dynamic_cast<const volume::Refusal*>(&failure) != nullptr && given != EIO;
  if (!is_refusal) {
    log(error == nullptr || error->hint().empty()
            ? failure.what()
            : fmt::format("{} ({})", error->what(), error->hint()));
  }
  int number = EIO;
  // The pool's other reasons, such as ENOENT, would mislead about the user's file.
  if (given == ENOSPC || given == EDQUOT) number = ENOSPC;
  if (given == ENODATA) number = ENODATA;  // It is in the archive.
  fuse_reply_err(request, is_refusal ? given : number);
}

}  // namespace headrace::fuse
