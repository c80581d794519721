#include "volume/store.h"

#include "base/text.h"
#include "store/links.h"
#include "volume/file_crc.h"
#include "volume/store_listing.h"
#include "volume/store_reader.h"
#include "volume/store_writer.h"
#include "volume/upload.h"

namespace headrace::volume {
namespace {

using Open = std::shared_ptr<Volume>;

// Parents are resolved for so many at a time.
constexpr size_t kRemovedAtOnce = 1024;

template <typename Query>
auto ask(LazyVolume& volume, const std::string& key, const Query& query) {
  std::invoke_result_t<Query, Scope&> result{};
  volume.use("look up", key, [&](const Open& open) { result = open->tables().get(query); });
  return result;
}

void on_upload(LazyVolume& volume, const std::string& key, const LazyVolume::Work& work) {
  volume.use("write", key, [&](const Open& open) {
    try {
      work(open);
    } catch (const Refusal& refusal) {
      if (refusal.errno_value() == ESTALE)
        throw Error(Code::kNotFound, "{}: its upload has ended or expired", printable(key));
      if (refusal.errno_value() == ENODATA)
        throw Error(Code::kState, "{}: its parts do not add up to its size", printable(key));
      throw;
    }
  });
}

struct HeldClaim {
  HeldClaim(std::shared_ptr<LazyVolume> given, Open opened, uint64_t taken)
      : lazy(std::move(given)), volume(std::move(opened)), number(taken) {}
  ~HeldClaim() { lazy->claims().give_up(*volume, number); }
  HeldClaim(const HeldClaim&) = delete;
  HeldClaim& operator=(const HeldClaim&) = delete;

  std::shared_ptr<LazyVolume> lazy;
  Open volume;
  uint64_t number;
};

}  // namespace

VolumeStore::VolumeStore(std::shared_ptr<LazyVolume> volume, bool is_for_node)
    : volume_(std::move(volume)),
      root_(std::string(kVolumeScheme) + volume_->name()),
      is_for_node_(is_for_node) {}

std::shared_ptr<VolumeStore> VolumeStore::for_node() const {
  return std::make_shared<VolumeStore>(volume_, true);
}

// A version names its bytes even among volumes of one name, since it holds a time.
std::string VolumeStore::server() const { return "headrace"; }

Path VolumeStore::path_of(const std::string& key) const {
  try {
    if (is_in_volume(key) && volume_root_of(key) == root_)
      return Path::parse(std::string_view(key).substr(root_.size()), !is_for_node_);
  } catch (const Refusal&) {  // NOLINT(bugprone-empty-catch): it is said below.
  }
  throw Error(Code::kUsage, "{}: is outside the volume {}", printable(key), quote(volume_->name()));
}

std::optional<ObjectInfo> VolumeStore::stat(const std::string& key) const {
  return ask(*volume_, key, [&](Scope& scope) { return describe_path(scope, path_of(key), key); });
}

VolumeStore::Page VolumeStore::page(const std::string& folder, std::string_view after, bool is_deep,
                                    const std::function<bool(const std::string&)>& may_show) const {
  const auto may_follow = [&](const std::string& path) {
    return !may_show || may_show(root_ + path);
  };
  Page page{ask(*volume_, folder, [&](Scope& scope) {
    return read_page(scope, path_of(folder), folder, after, is_deep, may_follow);
  })};
  page.is_last = page.entries.size() < kPageEntries;
  return page;
}

bool VolumeStore::has_quota(const std::string& key) const {
  return ask(*volume_, key, [&](Scope& scope) {
    const Trail trail = resolve(scope, path_of(key));
    return trail.is_directory() && named_inode(scope, trail.id()).quota == trail.id();
  });
}

void VolumeStore::visit_all(const std::string& folder, bool is_deep, const Visit& visit) const {
  for (std::string after;; check_interrupt()) {
    const Page next = page(folder, after, is_deep);
    for (const ObjectInfo& entry : next.entries) visit(entry);
    if (next.is_last) return;
    after = next.entries.back().key.substr(folder.size() + 1);
  }
}

std::vector<ObjectInfo> VolumeStore::list(const std::string& folder) const {
  std::vector<ObjectInfo> entries;
  visit_all(folder, false, [&](const ObjectInfo& entry) { entries.push_back(entry); });
  return entries;
}

void VolumeStore::walk(const std::string& folder, const Visit& visit) const {
  visit_all(folder, true, visit);
}

std::shared_ptr<Reader> VolumeStore::open(const std::string& key) const {
  return open_reader(*volume_, path_of(key), key, !is_for_node_);
}

std::shared_ptr<Reader> VolumeStore::open_version(const ObjectInfo& object) const {
  // Having no bytes, these would never be found out by a read.
  if (object.is_folder || is_link(object) || is_special(object)) return Store::open_version(object);
  return open_lazily(volume_, path_of(object.key), object, !is_for_node_);
}

StoredChecksums VolumeStore::checksums(const ObjectInfo& object) const {
  StoredChecksums sums;
  volume_->use("look up", object.key, [&](const Open& open) {
    const Contents file = open->tables().get([&](Scope& scope) {
      const Trail trail = resolve(scope, path_of(object.key));
      return trail.exists() && S_ISREG(trail.type()) ? read_contents(scope, trail.id())
                                                     : Contents();
    });
    if (file.inode.is_file() && version_of(file.inode) == object.version)
      sums.crc32c = crc32c_of(open->tables(), file);
  });
  return sums;
}

std::unique_ptr<Writer> VolumeStore::create(const std::string& key, IfExists if_exists) {
  return make_writer(volume_, path_of(key), key, if_exists);
}

void VolumeStore::make_folder(const std::string& key) {
  volume_->use("make the folder", key,
               [&](const Open& open) { make_directories(*open, path_of(key)); });
}

bool VolumeStore::move(const std::string& from, const std::string& to) {
  if (volume_root_of(from) != volume_root_of(to)) return false;
  bool is_moved = false;
  volume_->use("move it to " + printable(to), from,
               [&](const Open& open) { is_moved = move_path(*open, path_of(from), path_of(to)); });
  return is_moved;
}

bool VolumeStore::clone(const ObjectInfo& from, const std::string& to) {
  if (volume_root_of(from.key) != volume_root_of(to)) return false;
  volume_->use("write", to, [&](const Open& open) {
    if (!clone_path(*open, path_of(from.key), from.version, path_of(to)))
      throw Error(Code::kChanged, "{}: changed after it was listed", printable(from.key));
  });
  return true;
}

std::string VolumeStore::without_links(const std::string& key) const {
  const Path path{path_of(key).names};
  return root_ + ask(*volume_, key, [&](Scope& scope) { return resolve(scope, path); }).text();
}

void VolumeStore::remove_many(std::span<const std::string> keys) {
  for (size_t first = 0; first < keys.size(); first += kRemovedAtOnce) {
    const auto some = keys.subspan(first, std::min(kRemovedAtOnce, keys.size() - first));
    std::vector<Path> paths;
    for (const std::string& key : some) paths.push_back(path_of(key));
    std::vector<std::exception_ptr> failures;
    volume_->use("remove", some[0],
                 [&](const Open& open) { failures = remove_paths(*open, paths); });
    for (size_t number = 0; number < some.size(); ++number) {
      if (!failures[number]) continue;
      volume_->use("remove", some[number],
                   [&](const Open& /*open*/) { std::rethrow_exception(failures[number]); });
    }
  }
}

std::shared_ptr<void> VolumeStore::claim(const std::string& folder) {
  make_folder(folder);
  std::shared_ptr<void> held;
  volume_->use("claim", folder, [&](const Open& open) {
    const Path path = path_of(folder);
    const Trail trail = open->tables().get([&](Scope& scope) { return resolve(scope, path); });
    if (!trail.is_directory()) throw Refusal(ENOENT, folder);
    try {
      held = kept_from_forks(std::make_unique<HeldClaim>(
          volume_, open, volume_->claims().take(*open, path, trail.id())));
    } catch (const Refusal& refusal) {
      if (refusal.errno_value() != EEXIST) throw;
      throw Error(Code::kExists, "{}: another process is writing here", printable(folder));
    }
  });
  return held;
}

std::string VolumeStore::begin_upload(const std::string& key, uint64_t expected_bytes) {
  std::string id;
  volume_->use("write", key, [&](const Open& open) {
    if (expected_bytes > kLargestFileBytes) throw Refusal(EFBIG, key);
    id = volume::begin_upload(*open, admit_early(*open, path_of(key), expected_bytes)).text();
  });
  return id;
}

void VolumeStore::write_part(const std::string& key, std::string_view id, uint64_t offset,
                             std::string_view bytes) {
  const Upload upload = Upload::parse(id);
  on_upload(*volume_, key, [&](const Open& open) {
    if (offset > kLargestFileBytes - bytes.size()) throw Refusal(EFBIG, key);
    admit_early(*open, path_of(key), offset + bytes.size());
    Draft draft(*open->pool(), open->enrolment(), upload.inode);
    draft.write(offset, bytes);
    const Written written = draft.finish();
    bool is_open = false;
    open->session().run({.taken = {upload.inode}},
                        [&](Edit& edit) { is_open = try_adding_to_upload(edit, upload, written); });
    if (!is_open) throw Refusal(ESTALE, key);
  });
}

std::string VolumeStore::finish_upload(const std::string& key, std::string_view id, uint64_t size,
                                       IfExists if_exists) {
  const Upload upload = Upload::parse(id);
  std::string version;
  on_upload(*volume_, key, [&](const Open& open) {
    edit_at(*open, path_of(key), {.taken = {upload.inode}},
            [&](Edit& edit, const Name& name, Id /*file*/) {
              version = volume::finish_upload(edit, upload, size, name, if_exists);
            });
  });
  return version;
}

void VolumeStore::abort_upload(const std::string& key, std::string_view id) {
  volume_->use("drop", key,
               [&](const Open& open) { volume::abort_upload(*open, Upload::parse(id)); });
}

std::function<std::shared_ptr<Store>(const std::string&)> stores_of(std::string catalog,
                                                                    Opener pools) {
  return [shared = std::make_shared<LazyCatalog>(std::move(catalog)),
          pools = std::move(pools)](const std::string& name) {
    return std::make_shared<VolumeStore>(std::make_shared<LazyVolume>(shared, name, pools));
  };
}

}  // namespace headrace::volume
