#include "loader/run_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/process.h"
#include "base/settings.h"

namespace headrace {
namespace {

// Tensor-parallel peers and restarts share a rank, so the name has more than that.
std::string new_path(const std::string& folder, uint32_t rank) {
  make_folders(folder);
  return fmt::format("{}/rank-{:05}.{}-{:.8}.jsonl", folder, rank, now_ms(), random_id());
}

std::string line_of(std::string_view kind, Json record) {
  record["kind"] = kind;
  record["time"] = static_cast<double>(now_ms()) / 1000;
  return dump_json(record);
}

}  // namespace

RunLog::RunLog(const std::string& folder, uint32_t rank)
    : path_(new_path(folder, rank)),
      file_(path_, O_WRONLY | O_CREAT | O_EXCL | O_APPEND, "create") {}

bool RunLog::append(std::string_view line) {
  const std::string text = fmt::format("{}{}\n", is_torn_ ? "\n" : "", line);
  for (std::string_view rest = text; !rest.empty();) {
    const ssize_t written = ::write(file_.get(), rest.data(), rest.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) {
      if (!std::exchange(has_warned_, true)) warn(system_error(errno, "write", path_).what());
      return false;
    }
    rest.remove_prefix(written);
    is_torn_ = !rest.empty();
  }
  return true;
}

size_t RunLog::write(std::string_view kind, Json record) {
  const std::string line = line_of(kind, std::move(record));
  const std::lock_guard lock(mutex_);
  if (!unwritten_start_.empty() && append(unwritten_start_)) unwritten_start_.clear();
  if (unwritten_start_.empty()) append(line);
  return line.size();
}

void RunLog::write_start(Json record) {
  std::string line = line_of("start", std::move(record));
  const std::lock_guard lock(mutex_);
  unwritten_start_ = append(line) ? "" : std::move(line);
}

}  // namespace headrace
