#include "volume/lazy_volume.h"

#include <unistd.h>

#include <filesystem>

#include "base/exit_gate.h"
#include "base/text.h"

namespace headrace::volume {
namespace {

// It is how long the claims of a killed process hold up the next.
constexpr Duration kLease = std::chrono::seconds(15);

bool is_file(const std::string& catalog) {
  return catalog.find_first_of(":=") == std::string::npos;
}

}  // namespace

// The working folder and the environment may have changed by the first use.
LazyCatalog::LazyCatalog(std::string typed) : typed_(std::move(typed)) {
  try {
    typed_ = db::catalog_or_default(typed_);
  } catch (const Error&) {
    return;  // There is no home folder.
  }
  std::error_code failure;
  const std::string whole = std::filesystem::absolute(typed_, failure);
  if (is_file(typed_) && !failure) typed_ = whole;
}

Catalog LazyCatalog::get(const std::string& volume) {
  const std::lock_guard lock(mutex_);
  if (catalog_) return *catalog_;
  if (typed_.empty() ||
      (typed_.starts_with('/') && ::access(typed_.c_str(), F_OK) != 0 && errno == ENOENT)) {
    throw Error(Code::kNotFound, "there is no volume {}, nor a catalog{}{}", quote(volume),
                typed_.empty() ? "" : " at ", printable(typed_))
        .with_hint(
            "set HEADRACE_CATALOG or HEADRACE_CLUSTER, or make it with `headrace volume create`");
  }
  catalog_ = kept_from_forks(std::make_unique<Catalog>(typed_));
  return *catalog_;
}

std::shared_ptr<Volume> LazyVolume::get() {
  if (generation_ != fork_generation())
    throw Error(Code::kUsage, "the volume {} was opened before a fork", quote(name_));
  const std::lock_guard lock(mutex_);
  if (!volume_) {
    volume_ = kept_from_forks(std::make_unique<Volume>(
        catalog_->get(name_), name_, pools_,
        Options{.session = {.durability = db::Durability::kDurable, .lease = kLease}}));
  }
  return volume_;
}

void LazyVolume::forget_if_removed(const std::shared_ptr<Volume>& volume) {
  const std::optional<Description> now = volume->catalog().find(name_);
  if (now && now->id == volume->description().id) return;
  const std::lock_guard lock(mutex_);
  if (volume_ == volume) volume_.reset();
  throw Error(Code::kNotFound, "the volume {} has been removed", quote(name_));
}

void LazyVolume::use(std::string_view action, const std::string& key, const Work& work) {
  const ExitGate gate;
  const std::shared_ptr<Volume> volume = get();
  try {
    work(volume);
  } catch (const Refusal& refusal) {
    const int number = refusal.errno_value();
    // EIO has many causes, and its message says which.
    throw Error(refusal.code(), "{}: cannot {}: {}", printable(key), action,
                number == EIO ? refusal.what() : std::generic_category().message(number))
        .with_errno(number);
  } catch (const Error& error) {
    if (error.code() == Code::kIo && !may_pass(error)) forget_if_removed(volume);
    throw;
  }
}

}  // namespace headrace::volume
