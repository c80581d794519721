#include "volume/upload.h"

#include <charconv>

#include "base/process.h"
#include "base/random.h"
#include "base/text.h"
#include "volume/contents.h"
#include "volume/snapshot.h"

namespace headrace::volume {
namespace {

constexpr size_t kSecretLetters = 32;
constexpr int64_t kLongestIdleMs = 3'600'000;

constexpr uint64_t kMostErasedExtents = 4096;
// A finished upload's version ends with a hash of its secret, by which a repeated call is known.
constexpr uint64_t kProofMask = 0xFFFFFF;

uint64_t proof_of(const Upload& upload) { return derive(0, upload.secret) & kProofMask; }

std::string name_of(const Upload& upload) { return "upload-" + upload.secret; }

bool is_open(const Inode& inode, const Upload& upload) {
  return inode.links == 0 && inode.parent == 0 && inode.name == name_of(upload);
}

}  // namespace

Upload Upload::parse(std::string_view text) {
  Upload upload{.secret = std::string(text.substr(text.find('-') + 1))};
  std::from_chars(text.begin(), text.end(), upload.inode, 16);
  if (upload.secret.size() != kSecretLetters || upload.inode >= Id{1} << 62 ||
      upload.text() != text) {
    throw Error(Code::kUsage, "{} is not the id of an upload", quote(text));
  }
  return upload;
}

std::string Upload::text() const { return fmt::format("{:x}-{}", inode, secret); }

Inode& add_nameless(Edit& edit, Id id, std::string label, int64_t removed_ms) {
  const Time now = Time::from_ns(edit.now_ns());
  Inode& file = edit.add({.id = id,
                          .mode = S_IFREG | 0600,
                          .version = static_cast<uint64_t>(edit.now_ns()),
                          .accessed = now,
                          .modified = now,
                          .changed_ns = edit.now_ns(),
                          .quota = kRoot,
                          .name = std::move(label),
                          .removed_ms = removed_ms});
  edit.charge(file, {0, -1});
  return file;
}

void drop_nameless(Edit& edit, Id id) {
  if (edit.take(id).extents <= kMostErasedExtents) {
    edit.erase({id});
    return;
  }
  Inode& large = edit.change(id);
  large.name = "upload";
  large.removed_ms = 1;
}

Upload begin_upload(Volume& volume, Id near) {
  Upload upload{new_id(volume, near, S_IFREG), random_id()};
  volume.session().run({}, [&](Edit& edit) {
    add_nameless(edit, upload.inode, name_of(upload), edit.now_ms() + kLongestIdleMs);
  });
  return upload;
}

bool try_adding_to_upload(Edit& edit, const Upload& upload, const Written& written) {
  if (!edit.exists(upload.inode) || !is_open(edit.take(upload.inode), upload)) {
    add_objects(edit, written);
    return false;
  }
  splice(edit, upload.inode, written).removed_ms = edit.now_ms() + kLongestIdleMs;
  return true;
}

void add_to_upload(Edit& edit, const Upload& upload, const Written& written) {
  if (!try_adding_to_upload(edit, upload, written)) throw Refusal(ESTALE, name_of(upload));
}

std::string finish_upload(Edit& edit, const Upload& upload, uint64_t size, const Name& name,
                          IfExists if_exists) {
  const Inode& before = edit.take(upload.inode);
  if (!is_open(before, upload)) {
    if ((before.version & kProofMask) != proof_of(upload)) throw Refusal(ESTALE, name_of(upload));
    // Its name may have gone to a later file, and then its version is nobody's business.
    const std::optional<Entry> there = edit.take_entry(name);
    if (there && there->inode == before.id) return version_of(before);
    if (before.links == 0 && before.parent == 0) throw Refusal(ESTALE, name_of(upload));
    return "";
  }
  if (before.size != size || before.stored_bytes != size) throw Refusal(ENODATA, name.text);
  Inode& file = name_upload(edit, upload.inode, name, vacate(edit, name, if_exists));
  file.version = (file.version | kProofMask) + 1 + proof_of(upload);
  return version_of(file);
}

Inode& name_upload(Edit& edit, Id id, const Name& name, const Making& making) {
  const Inode& directory = share_directory(edit, name.directory);
  const Usage usage{static_cast<int64_t>(edit.take(id).stored_bytes), 1};
  edit.admit(directory.quota, usage, name.text);
  Inode& file = mark_modified(edit, id);
  file.mode = making.mode;
  file.uid = making.uid;
  file.gid = (directory.mode & S_ISGID) != 0 ? directory.gid : making.gid;
  file.links = 1;
  file.quota = directory.quota;
  file.parent = name.directory;
  file.name = name.text;
  file.removed_ms = 0;
  edit.charge(file, usage);
  edit.put_entry(name, file);
  return file;
}

void abort_upload(Volume& volume, const Upload& upload) {
  volume.session().run({.taken = {upload.inode}}, [&](Edit& edit) {
    if (edit.exists(upload.inode) && is_open(edit.take(upload.inode), upload))
      drop_nameless(edit, upload.inode);
  });
}

}  // namespace headrace::volume
