#include "volume/snapshot.h"

#include "volume/rows.h"

namespace headrace::volume {
namespace {

class Snapshot final : public Reader {
 public:
  Snapshot(std::shared_ptr<const Pool> pool, Contents contents, std::string key,
           std::shared_ptr<void> held)
      : pool_(std::move(pool)),
        held_(std::move(held)),
        info_{.key = std::move(key),
              .size = contents.inode.size,
              .version = version_of(contents.inode),
              .modified_ms = contents.inode.modified.ms()},
        id_(contents.inode.id),
        extents_(std::move(contents.extents)) {}

  const ObjectInfo& info() const override { return info_; }

  bool is_remote() const override {
    const std::lock_guard lock(mutex_);
    try {
      if (!is_remote_) is_remote_ = pool_->is_remote(extents_.all());
    } catch (const Error& error) {
      if (error.code() != Code::kChanged) throw;
    }
    return is_remote_.value_or(true);
  }

  void read(uint64_t offset, std::span<char> out) const override {
    if (offset > info_.size || out.size() > info_.size - offset) {
      throw Error(Code::kCorrupt, "{}: has {} bytes, and {} are wanted from byte {}", info_.key,
                  info_.size, out.size(), offset);
    }
    const Interval range{offset, offset + out.size()};
    for (Extents parts = within(range);;) {
      try {
        pool_->read(parts, offset, out);
        return;
      } catch (const Error& error) {
        if (error.code() == Code::kCorrupt) throw_lost(named(error));
        if (error.errno_value() == ENODATA) throw named(error).with_errno(ENODATA);
        if (error.code() != Code::kChanged) throw;
        reload();
        const Extents tried = std::exchange(parts, within(range));
        if (tried == parts) throw_lost(named(error));
      }
    }
  }

 private:
  Error named(const Error& error) const {
    return Error(error.code(), "{}: {}", info_.key, error.what()).with_hint(error.hint());
  }

  Extents within(Interval range) const {
    const std::lock_guard lock(mutex_);
    return extents_.within(range);
  }

  void reload() const {
    auto now = pool_->tables().get([&](Scope& scope) -> std::optional<ExtentMap> {
      const auto inode = read_inode(scope, id_);
      if (!inode || version_of(*inode) != info_.version) return std::nullopt;
      return checked_extents(scope, *inode);
    });
    if (!now)
      throw Error(Code::kChanged, "{}: was changed or removed while it was being read", info_.key);
    const std::lock_guard lock(mutex_);
    extents_ = std::move(*now);
  }

  std::shared_ptr<const Pool> pool_;
  std::shared_ptr<void> held_;
  ObjectInfo info_;
  Id id_;
  mutable std::mutex mutex_;
  mutable ExtentMap extents_;
  mutable std::optional<bool> is_remote_;
};

}  // namespace

ExtentMap checked_extents(Scope& scope, const Inode& inode) {
  ExtentMap extents(inode.extents == 0 ? Extents() : read_extents(scope, inode.id));
  if (extents.count() != inode.extents || extents.bytes() != inode.stored_bytes) {
    throw Error(Code::kCorrupt, "{}: the extents of inode {} are damaged in {}",
                scope.tables().name(), inode.id, scope.tables().database().name());
  }
  return extents;
}

Contents read_contents(Scope& scope, Id id) {
  const std::optional<Inode> inode = read_inode(scope, id);
  if (!inode) throw Refusal(ESTALE, fmt::format("inode {}", id));
  return {*inode, checked_extents(scope, *inode)};
}

std::string version_of(const Inode& inode) {
  return fmt::format("{:x}-{:x}", inode.id, inode.version);
}

void throw_lost(const Error& gone) {
  throw Error(Code::kCorrupt, "{}", gone.what()).with_hint(gone.hint()).with_errno(EIO);
}

std::shared_ptr<Reader> make_snapshot(std::shared_ptr<const Pool> pool, Contents contents,
                                      std::string key, std::shared_ptr<void> held) {
  return std::make_shared<Snapshot>(std::move(pool), std::move(contents), std::move(key),
                                    std::move(held));
}

}  // namespace headrace::volume
