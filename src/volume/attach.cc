#include "volume/attach.h"

#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "store/links.h"
#include "volume/attach_sweep.h"
#include "volume/contents.h"
#include "volume/pools/members.h"
#include "volume/tenure.h"

namespace headrace::volume {
namespace {

using Kind = AttachedRow::Kind;

constexpr size_t kFilesAtOnce = 1024;
// Each takes locks, which PostgreSQL has little room for.
constexpr size_t kChangesAtOnce = 32;
constexpr size_t kMostBlocked = 1 << 16;
constexpr std::string_view kBoth = "it is both a file and a folder";

std::string stamp_of(const ObjectInfo& info) {
  return fmt::format("{} {}", info.size, info.version);
}

struct SourceFile {
  Source source;
  AttachedRow row;  // With inode 0 if there is none yet.
  Id new_inode = 0;
  Id new_object = 0;
};

class Attacher {
 public:
  Attacher(Volume& volume, Place source, AttachPass pass, const LeaveOut& leave_out)
      : volume_(volume),
        source_(std::move(source)),
        pass_(std::move(pass)),
        leave_out_(leave_out) {}

  Attached run() {
    for (const Description& other : volume_.catalog().list()) {
      const Layout layout = Layout::decode(other.pool);
      for (const MemberSpec* member : layout.members())
        private_.push_back(folder_of(other, *member, volume_.opener()).key);
    }
    for (const char* suffix : {"", "-wal", "-shm"})
      private_.push_back(volume_.catalog().name() + suffix);
    walk_source(
        source_, [&](Source source) { take(std::move(source)); },
        [&](const std::string& key, const std::string& reason) { leave_out(key, reason); });
    flush();
    sweep(volume_, pass_, done_);
    has_swept_ = true;
    for (SourceFile& file : std::exchange(blocked_, {})) {
      file.row = {file.row.depth, file.row.name};
      queue(std::move(file));
    }
    flush();
    const auto finish = [&](Edit& edit) {
      pass_.check_latest(edit);
      edit.writing()
          .at(pass_.root())
          .post("UPDATE @attachments SET refreshed_ms = $2 WHERE inode = $1",
                {pass_.root(), edit.now_ms()});
    };
    volume_.session().run({.shared = {pass_.root()}}, finish, true);
    return done_;
  }

 private:
  void leave_out(const std::string& key, std::string_view reason) {
    ++done_.left_out;
    leave_out_(key, std::string(reason));
  }

  // Whoever may read the attachment could otherwise read all of a volume.
  bool is_private(const std::string& key) {
    const auto found = std::ranges::find_if(
        private_, [&](const std::string& own) { return is_at_or_below(key, own); });
    if (found == private_.end()) return false;
    if (reported_.insert(*found).second) leave_out(*found, "it is a volume's pool or catalog");
    return true;
  }

  void take(Source source) {
    if (is_private(source.info.key)) return;
    const size_t depth = source.names.size() - (source.info.is_folder ? 0 : 1);
    size_t same = 0;
    while (same < std::min(depth, open_.size()) && open_[same].first == source.names[same]) ++same;
    open_.resize(same);
    const auto innermost = [&] { return open_.empty() ? pass_.root() : open_.back().second; };
    while (open_.size() < depth) {
      const Name name{innermost(), source.names[open_.size()]};
      const Making implied{.mode = S_IFDIR | 0755, .uid = ::geteuid(), .gid = ::getegid()};
      const bool is_listed = open_.size() + 1 == source.names.size();
      open_.emplace_back(
          name.text, name.directory == 0 ? 0 : enter(name, is_listed ? source.making : implied));
    }
    if (source.info.is_folder) return;
    if (innermost() == 0) {
      ++done_.kept;
      return;
    }
    const Name name{innermost(), source.names.back()};
    queue({std::move(source), {depth, name}});
  }

  // 0 if users have taken the name, or taken the directory away.
  Id enter(const Name& name, const Making& making) {
    if (std::ranges::any_of(files_, [&](const SourceFile& file) { return file.row.name == name; }))
      flush();
    const size_t depth = open_.size();
    const Id fresh = new_id(volume_, name.directory, making.mode);
    Id directory = 0;
    std::optional<AttachedRow> ousted;
    volume_.session().run(
        {.shared = {pass_.root(), name.directory}, .taken_names = {name}}, [&](Edit& edit) {
          pass_.check_latest(edit);
          directory = 0;
          ousted.reset();
          if (!is_in_tree(edit, name.directory)) return;
          const auto rows = pass_.read(edit.reading(), depth, name.directory, {name.text});
          AttachedRow row = rows.empty() ? AttachedRow{depth, name} : rows.begin()->second;
          const bool is_as_left = row.inode != 0 && is_untouched(edit, row);
          // The folder wins, since the file is often only its marker.
          if (is_as_left && row.kind == Kind::kFile) {
            remove(edit, name, false);
            ousted = std::exchange(row, {depth, name});
          }
          const std::optional<Entry> there = edit.find(name);
          if (row.inode == 0 && !there) {
            row = {depth, name, make(edit, fresh, name, making).id, Kind::kDirectory};
          } else if (row.inode == 0 && S_ISDIR(there->type)) {
            row = {depth, name, there->inode, Kind::kUsersDirectory};
          }
          if (row.inode == 0) return;
          directory = is_untouched(edit, row) ? row.inode : 0;
          pass_.write(edit, {row});
        });
    if (ousted) note_ousted(*ousted);
    return directory;
  }

  void note_ousted(const AttachedRow& file) {
    if (file.pass != pass_.number()) {
      ++done_.removed;
      return;
    }
    std::string path;
    for (const auto& [name, id] : open_) path = joined_path(path, name);
    leave_out((source_ / joined_path(path, file.name.text)).key, kBoth);
    uint64_t& count = done_.added > 0 ? done_.added : done_.unchanged;
    count -= std::min<uint64_t>(count, 1);
  }

  static bool is_in_tree(Edit& edit, Id directory) {
    try {
      share_directory(edit, directory);
      return true;
    } catch (const Refusal&) {
      return false;
    }
  }

  void queue(SourceFile file) {
    if (files_.empty() || files_.back().row.name.directory != file.row.name.directory)
      ++directories_;
    files_.push_back(std::move(file));
    if (files_.size() == kFilesAtOnce || directories_ == kChangesAtOnce) flush();
  }

  void read_rows(std::vector<SourceFile>& files) const {
    std::map<std::pair<size_t, Id>, std::vector<std::string_view>> names;
    for (const SourceFile& file : files)
      names[{file.row.depth, file.row.name.directory}].push_back(file.row.name.text);
    std::map<Name, AttachedRow> rows;
    volume_.tables().read([&](Scope& scope) {
      for (const auto& [place, texts] : names) {
        for (auto& [text, row] : pass_.read(scope, place.first, place.second, texts))
          rows[row.name] = row;
      }
    });
    for (SourceFile& file : files) {
      if (const auto found = rows.find(file.row.name); found != rows.end())
        file.row = found->second;
    }
  }

  void flush() {
    std::vector<SourceFile> files = std::exchange(files_, {});
    directories_ = 0;
    read_rows(files);
    std::vector<SourceFile> batch;
    size_t changes = 0;
    for (SourceFile& file : files) {
      if (file.row.kind != Kind::kFile) {
        block(std::move(file));
        continue;
      }
      if (file.row.source != stamp_of(file.source.info)) {
        const Id directory = file.row.name.directory;
        if (file.row.inode == 0) file.new_inode = new_id(volume_, directory, S_IFREG);
        changes += file.row.inode == 0 ? 0 : 1;
        file.new_object = volume_.enrolment().id_near(directory);
      }
      batch.push_back(std::move(file));
      if (changes < kChangesAtOnce) continue;
      commit(std::exchange(batch, {}));
      changes = 0;
    }
    if (!batch.empty()) commit(batch);
  }

  // Only the sweep shows whether the folder of that name is still at the source.
  void block(SourceFile file) {
    if (has_swept_ || file.row.pass == pass_.number() || blocked_.size() == kMostBlocked) {
      leave_out(file.source.info.key, kBoth);
    } else {
      blocked_.push_back(std::move(file));
    }
  }

  void commit(const std::vector<SourceFile>& files) {
    Needs needs{.shared = {pass_.root()}};
    for (const SourceFile& file : files) {
      if (needs.shared.back() != file.row.name.directory)
        needs.shared.push_back(file.row.name.directory);
      if (file.new_inode != 0) {
        needs.free_names.push_back(file.row.name);
      } else if (file.new_object != 0) {
        needs.taken.push_back(file.row.inode);
        needs.taken_names.push_back(file.row.name);
      }
    }
    Attached after;
    volume_.session().run(std::move(needs), [&](Edit& edit) {
      pass_.check_latest(edit);
      after = done_;
      std::vector<AttachedRow> rows;
      for (const SourceFile& file : files) {
        const AttachedRow row = apply(edit, file, after);
        if (row.inode != 0) rows.push_back(row);
      }
      pass_.write(edit, rows);
    });
    done_ = after;
  }

  AttachedRow apply(Edit& edit, const SourceFile& file, Attached& count) const {
    AttachedRow row = file.row;
    if (file.new_object == 0) {
      ++count.unchanged;
      return row;
    }
    const bool is_new = file.new_inode != 0;
    if (!is_in_tree(edit, row.name.directory) ||
        (is_new ? edit.find(row.name).has_value() : !is_untouched(edit, row))) {
      ++count.kept;
      return row;
    }
    const ObjectInfo& info = file.source.info;
    if (is_new) row.inode = make(edit, file.new_inode, row.name, file.source.making).id;
    const Inode& before = edit.take(row.inode);
    edit.admit(before.quota, {static_cast<int64_t>(info.size - before.stored_bytes), 0}, info.key);
    truncate(edit, row.inode, 0);
    if (info.size > 0) {
      edit.add_object({.id = file.new_object,
                       .size = info.size,
                       .is_foreign = true,
                       .location = exact_place({source_.store, info.key}),
                       .version = info.version});
      edit.add_extent(row.inode, {0, info.size, file.new_object, 0});
    }
    Inode& inode = edit.change(row.inode);
    inode.size = info.size;
    inode.modified = {info.modified_ms / 1000,
                      std::max<int64_t>(info.modified_ms % 1000, 0) * 1'000'000};
    row.version = inode.version;
    row.source = stamp_of(info);
    ++(is_new ? count.added : count.changed);
    count.bytes += info.size;
    return row;
  }

  Volume& volume_;
  Place source_;
  AttachPass pass_;
  const LeaveOut& leave_out_;
  std::vector<std::string> private_;
  std::set<std::string> reported_;
  std::vector<std::pair<std::string, Id>> open_;  // The directories down to the last key.
  std::vector<SourceFile> files_;
  size_t directories_ = 0;  // That those are in.
  std::vector<SourceFile> blocked_;
  bool has_swept_ = false;
  Attached done_;
};

void check_source(const Volume& volume, const Place& source) {
  if (is_in_volume(source.key))
    throw Error(Code::kUsage, "{}: a volume cannot be attached", source.key);
  const auto layout = volume.pool()->members().layout();
  for (const MemberSpec* member : layout->members()) {
    if (is_at_or_below(source.key, volume.pool()->members().open(*member).folder().key))
      throw Error(Code::kUsage, "{}: is the volume's own pool", source.key);
  }
  const std::optional<ObjectInfo> found = source.stat();
  // A bucket may have a file of the folder's name too.
  if (!found || (!found->is_folder &&
                 (!source.key.starts_with("s3:") || source.store->list(source.key).empty()))) {
    throw Error(Code::kNotFound, "{}: cannot attach: there is no such folder", source.key);
  }
}

}  // namespace

Attached attach(Volume& volume, std::string_view path, const Place& source,
                const LeaveOut& leave_out) {
  check_source(volume, source);
  Id root = kRoot;
  std::string shown = volume.name();
  for (const std::string& name : names_in(path)) {
    root = find_or_make_directory(volume, {root, name}).id;
    shown = joined_path(shown, name);
  }
  std::unique_ptr<AttachPass> pass;
  volume.session().run(
      {.taken = {root}},
      [&](Edit& edit) {
        pass = std::make_unique<AttachPass>(edit, root, exact_place(source), shown);
      },
      true);
  return Attacher(volume, source, *pass, leave_out).run();
}

// The rows go first, so that a later attachment never meets them.
bool detach(Volume& volume, Id directory) {
  bool was_attached = false;
  for (bool has_more = true; has_more; check_interrupt()) {
    volume.session().run(
        {.taken = {directory}},
        [&](Edit& edit) {
          const RangeRows rows = edit.writing().at(directory);
          was_attached = rows.execute("UPDATE @attachments SET pass = pass + 1 WHERE inode = $1",
                                      {directory}) == 1;
          has_more = drop_attached_rows(edit, directory);
          if (!has_more) rows.post("DELETE FROM @attachments WHERE inode = $1", {directory});
        },
        true);
  }
  return was_attached;
}

std::vector<Attachment> list_attachments(const Volume& volume, const Spot& top) {
  std::vector<Attachment> listed = volume.tables().get([&](Scope& scope) {
    Ancestry ancestry(scope);
    std::vector<Attachment> found;
    for (const Range& range : scope.tables().ranges()) {
      for (const db::Row& row :
           scope.range(range.number).query("SELECT inode, place, refreshed_ms FROM @attachments")) {
        const Inode* root = ancestry.find(row.integer(0));
        if (root == nullptr || root->removed_ms != 0) continue;
        const std::optional<std::string> path = ancestry.path_of(*root);
        if (path && is_at_or_below(*path, top.path))
          found.push_back({*path, row.text(1), row.integer(2)});
      }
    }
    return found;
  });
  std::ranges::sort(listed, {}, &Attachment::path);
  return listed;
}

}  // namespace headrace::volume
