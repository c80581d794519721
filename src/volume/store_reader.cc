#include "volume/store_reader.h"

#include <algorithm>

#include "base/exit_gate.h"
#include "base/text.h"
#include "volume/snapshot.h"

namespace headrace::volume {
namespace {

struct Hold {
  std::shared_ptr<Volume> volume;
  std::shared_ptr<void> pin;
};

std::string_view why_not(const Trail& trail) {
  if (S_ISLNK(trail.type())) return "a link leads nowhere, or out of the volume";
  if (!trail.exists()) return "there is no such file";
  return S_ISDIR(trail.type()) ? "it is a folder" : "it is not a regular file";
}

class LazyReader final : public Reader {
 public:
  LazyReader(std::shared_ptr<LazyVolume> volume, Path path, ObjectInfo object, bool pins)
      : volume_(std::move(volume)), path_(std::move(path)), info_(std::move(object)), pins_(pins) {}

  const ObjectInfo& info() const override { return info_; }

  void read(uint64_t offset, std::span<char> out) const override {
    const ExitGate gate;
    opened()->read(offset, out);
  }

  // A cache asks this first. With a local pool it depends on whether the file is attached.
  bool is_remote() const override {
    bool has_remote_pool = false;
    volume_->use("open", info_.key, [&](const std::shared_ptr<Volume>& volume) {
      has_remote_pool = volume->pool()->has_remote_member();
    });
    try {
      return has_remote_pool || opened()->is_remote();
    } catch (const Error& error) {
      if (error.code() == Code::kChanged) return false;  // A read will say so.
      throw;
    }
  }

 private:
  std::shared_ptr<Reader> opened() const {
    std::unique_lock lock(mutex_);
    if (reader_) return reader_;
    lock.unlock();
    std::shared_ptr<Reader> reader;
    try {
      reader = open_reader(*volume_, path_, info_.key, pins_);
    } catch (const Error& error) {
      if (error.code() != Code::kNotFound || error.errno_value() == 0) throw;
    }
    if (!reader || reader->info().version != info_.version || reader->info().size != info_.size)
      throw Error(Code::kChanged, "{}: changed after it was listed", printable(info_.key));
    lock.lock();
    if (!reader_) reader_ = std::move(reader);
    return reader_;
  }

  std::shared_ptr<LazyVolume> volume_;
  Path path_;
  ObjectInfo info_;
  bool pins_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<Reader> reader_;
};

}  // namespace

std::shared_ptr<Reader> open_reader(LazyVolume& volume, const Path& path, const std::string& key,
                                    bool pins) {
  std::shared_ptr<Reader> reader;
  volume.use("open", key, [&](const std::shared_ptr<Volume>& opened) {
    Contents contents = opened->tables().get([&](Scope& scope) {
      const Trail trail = resolve(scope, path);
      if (trail.exists() && S_ISREG(trail.type())) return read_contents(scope, trail.id());
      throw Error(Code::kNotFound, "{}: cannot open: {}", printable(key), why_not(trail))
          .with_errno(trail.is_directory() ? EISDIR : ENOENT);
    });
    auto hold = std::make_unique<Hold>(Hold{opened});
    // One that has no objects has been read whole.
    const Extents extents = contents.extents.all();
    if (pins && std::ranges::any_of(extents, [](const Extent& one) { return one.object != 0; }))
      hold->pin = opened->session().pin(contents.inode.id);
    reader =
        make_snapshot(opened->pool(), std::move(contents), key, kept_from_forks(std::move(hold)));
  });
  return reader;
}

std::shared_ptr<Reader> open_lazily(std::shared_ptr<LazyVolume> volume, Path path,
                                    ObjectInfo object, bool pins) {
  return std::make_shared<LazyReader>(std::move(volume), std::move(path), std::move(object), pins);
}

}  // namespace headrace::volume
