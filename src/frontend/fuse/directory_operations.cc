// Listings stream: each request is one query, from the last name sent. Entries are numbered from 1,
// and the offsets 1 and 2 are "." and "..".
#include "frontend/fuse/file_system.h"
#include "volume/names.h"

namespace headrace::fuse {
namespace {

constexpr uint64_t kDots = 2;
constexpr size_t kSkippedAtOnce = 4096;

class Reply {
 public:
  Reply(fuse_req_t request, size_t room, bool has_attributes)
      : request_(request), has_attributes_(has_attributes), bytes_(room) {}

  // How many more may fit, if their names are of a usual length.
  size_t room() const { return ((bytes_.size() - used_) / (has_attributes_ ? 168 : 40)) + 1; }

  bool fits(const std::string& name) const {
    return put(nullptr, 0, name, {}, 0) <= bytes_.size() - used_;
  }
  void add(const std::string& name, const fuse_entry_param& entry, uint64_t offset) {
    used_ += put(bytes_.data() + used_, bytes_.size() - used_, name, entry, offset);
  }
  void send() const { fuse_reply_buf(request_, bytes_.data(), used_); }

 private:
  size_t put(char* at, size_t room, const std::string& name, const fuse_entry_param& entry,
             uint64_t offset) const {
    const auto next = static_cast<off_t>(offset);
    return has_attributes_ ? fuse_add_direntry_plus(request_, at, room, name.c_str(), &entry, next)
                           : fuse_add_direntry(request_, at, room, name.c_str(), &entry.attr, next);
  }

  fuse_req_t request_;
  bool has_attributes_;
  std::vector<char> bytes_;
  size_t used_ = 0;
};

fuse_entry_param bare_entry(volume::Id id, uint32_t type) {
  fuse_entry_param entry{};
  entry.attr.st_ino = id;
  entry.attr.st_mode = type;
  return entry;
}

std::vector<volume::Entry> entries_after(const FileSystem& system, volume::Id directory,
                                         const std::string& name, size_t most) {
  return system.volume.tables().get(
      [&](volume::Scope& scope) { return volume::read_entries(scope, directory, name, most); });
}

// Leaves the cursor with the name of entry `number` alone. False if there are not so many.
bool seek(const FileSystem& system, volume::Id directory, Cursor& cursor, uint64_t number) {
  if (number < cursor.first) {
    cursor.names = {""};
    cursor.first = 0;
  }
  const uint64_t kept = std::min(number - cursor.first, cursor.names.size() - 1);
  cursor.names = {cursor.names[kept]};
  cursor.first += kept;
  while (cursor.first < number) {
    const auto skipped = entries_after(system, directory, cursor.names[0],
                                       std::min(number - cursor.first, kSkippedAtOnce));
    if (skipped.empty()) return false;
    cursor.names = {skipped.back().name};
    cursor.first += skipped.size();
  }
  return true;
}

void add_entries(FileSystem& system, volume::Id directory, Cursor& cursor, Reply& reply,
                 bool has_attributes) {
  const auto add = [&](const std::string& name, const fuse_entry_param& entry) {
    reply.add(name, entry, kDots + cursor.first + cursor.names.size());
    cursor.names.push_back(name);
  };
  if (has_attributes) {
    for (const auto& [name, inode] :
         volume::list(system.volume, directory, cursor.names[0], reply.room())) {
      if (!reply.fits(name)) return;
      add(name, system.entry_of(inode));
    }
    return;
  }
  for (const volume::Entry& entry :
       entries_after(system, directory, cursor.names[0], reply.room())) {
    if (!reply.fits(entry.name)) return;
    add(entry.name, bare_entry(entry.inode, entry.type));
  }
}

template <bool kHasAttributes>
void read_directory(fuse_req_t request, fuse_ino_t node, size_t room, off_t from,
                    fuse_file_info* info) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    const volume::Id directory = system.id_of(node);
    const auto offset = static_cast<uint64_t>(from);
    const std::shared_ptr<Cursor> cursor = system.cursors.at(info);
    const std::lock_guard lock(cursor->mutex);
    Reply reply(request, room, kHasAttributes);
    if (offset < 1) reply.add(".", bare_entry(directory, S_IFDIR), 1);
    if (offset < 2) reply.add("..", bare_entry(cursor->parent, S_IFDIR), 2);
    if (seek(system, directory, *cursor, std::max(offset, kDots) - kDots))
      add_entries(system, directory, *cursor, reply, kHasAttributes);
    reply.send();
  });
}

void open_directory(fuse_req_t request, fuse_ino_t node, fuse_file_info* info) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    const volume::Inode directory = volume::stat(system.volume, system.id_of(node));
    system.refuse_once(request, directory, directory.links == 0);
    const auto cursor = std::make_shared<Cursor>();
    cursor->parent = directory.id == system.root ? directory.id : directory.parent;
    info->fh = system.cursors.add(cursor);
    if (fuse_reply_open(request, info) != 0) system.cursors.take(info);
  });
}

void release_directory(fuse_req_t request, fuse_ino_t /*node*/, fuse_file_info* info) {
  answer(request, [&] {
    FileSystem::of(request).cursors.take(info);
    fuse_reply_err(request, 0);
  });
}

void sync_directory(fuse_req_t request, fuse_ino_t node, int /*is_data_only*/,
                    fuse_file_info* /*info*/) {
  answer(request, [&] {
    FileSystem& system = FileSystem::of(request);
    if (!system.settings.is_read_only)
      system.volume.session().run_on_file(system.id_of(node), [](volume::Edit&) {}, true);
    fuse_reply_err(request, 0);
  });
}

}  // namespace

void add_directory_operations(fuse_lowlevel_ops& operations) {
  operations.opendir = open_directory;
  operations.readdir = read_directory<false>;
  operations.readdirplus = read_directory<true>;
  operations.releasedir = release_directory;
  operations.fsyncdir = sync_directory;
}

}  // namespace headrace::fuse
