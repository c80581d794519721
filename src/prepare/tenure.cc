#include "prepare/tenure.h"

#include "base/process.h"
#include "dataset/manifest.h"
#include "store/forwarding_store.h"

namespace headrace {
namespace {

constexpr std::string_view kMarkerText =
    "`headrace prepare` has not finished here. Run the same command to go on.\n";

class OnlyIfAbsent final : public ForwardingStore {
 public:
  using ForwardingStore::ForwardingStore;

  std::unique_ptr<Writer> create(const std::string& key, IfExists /*if_exists*/) override {
    return ForwardingStore::create(key, IfExists::kFail);
  }
};

}  // namespace

void clear_uploads(const Place& folder) {
  folder.store->clear_abandoned_at(folder.key, Duration::zero());
  for (const std::string& key : folder.store->unfinished(folder.key)) {
    if (Place{folder.store, key}.parent().key == folder.key) {
      folder.store->clear_abandoned_at(key, Duration::zero());
    }
  }
}

Tenure::Tenure(const Place& folder, bool is_claimed)
    : marker_(folder / kUnfinishedName),
      folder_{is_claimed ? folder.store : std::make_shared<OnlyIfAbsent>(folder.store), folder.key},
      is_claimed_(is_claimed) {}

Error Tenure::lost() const {
  return Error(Code::kExists, "{}: another `prepare` has taken this folder over", folder_.key)
      .with_hint("run one at a time; the same command goes on from what is finished");
}

void Tenure::take(bool is_marked) {
  if (is_claimed_) {
    if (!is_marked) marker_.write(kMarkerText);
    return;
  }
  const std::string text = fmt::format("{}Run {:.16}\n", kMarkerText, random_id());
  marker_.write(text);
  version_ = "";
  try {
    const auto file = marker_.open();
    if (file->info().size == text.size() && read_range(*file, {0, text.size()}) == text) {
      version_ = file->info().version;
      return;
    }
  } catch (const Error& problem) {
    if (problem.code() != Code::kChanged && problem.code() != Code::kNotFound) throw;
  }
  throw lost();
}

bool Tenure::is_lost() const {
  if (is_claimed_) return false;
  const auto marker = marker_.stat();
  return !marker || marker->version != version_;
}

void Tenure::check() const {
  if (version_ && is_lost()) throw lost();
}

// A newcomer signs and then looks for a manifest, so one of the two runs sees the other.
void Tenure::publish(std::string_view manifest) const {
  check();
  (folder_ / kManifestName).write(manifest, IfExists::kFail);
  if (is_claimed_) return;
  // One that came later still has found the manifest, and only tidied the marker away.
  const auto marker = marker_.stat();
  if (!marker || marker->version == version_) return;
  (folder_ / kManifestName).remove();
  throw lost();
}

}  // namespace headrace
