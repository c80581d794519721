#include "volume/tenure.h"

#include <charconv>

#include "base/process.h"
#include "base/settings.h"
#include "base/text.h"
#include "volume/pools/layout_change.h"

namespace headrace::volume {
namespace {

constexpr Duration kLongestAsking = std::chrono::seconds(10);

std::optional<std::string> read_if_there(const Place& file) {
  try {
    return file.read(kKiB);
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound) throw;
    return std::nullopt;
  }
}

void write_marks(const Description& volume, MemberId id, const Place& folder) {
  // The files' own permissions do not guard their objects.
  if (!folder.is_remote() && !folder.stat()) {
    folder.store->make_folder(folder.key);
    ::chmod(folder.key.c_str(), 0700);
  }
  if (id != 0) member_file(folder).write(fmt::format("{}\n", id));
  tenure_file(folder).write(volume.tenure + "\n");
}

// An id may have been another member's, in a later state of a catalog that has been brought back.
bool are_one(const Place& folder, const Place& other) {
  const std::string name = "probe-" + random_id();
  (folder / name).write("");
  const std::shared_ptr<void> removal(nullptr, [&](void*) {
    try {
      (folder / name).remove();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is empty, and nothing reads it.
    }
  });
  return (other / name).stat().has_value();
}

Error same_place(const MemberSpec& one, const MemberSpec* other) {
  return {Code::kUsage, "{}: is the same place as {}", printable(one.place),
          other == nullptr ? "another member" : "the member " + printable(other->place)};
}

}  // namespace

void settle_pools(Description& volume, const Opener& opener) {
  Layout layout = Layout::decode(volume.pool);
  for (PoolSpec& pool : layout.pools) {
    for (MemberSpec& member : pool.members) member.place = spelled_place(member.place, opener);
  }
  volume.pool = layout.encode();
}

Place folder_of(const Description& volume, const MemberSpec& member, const Opener& opener) {
  return opener(member.place) / volume.identity;
}

Place tenure_file(const Place& folder) { return folder / "tenure"; }
Place member_file(const Place& folder) { return folder / "member"; }

Marks read_marks(const Place& folder) {
  Marks marks{read_if_there(tenure_file(folder))};
  if (const auto id = marks.tenure ? read_if_there(member_file(folder)) : std::nullopt) {
    marks.member = UINT32_MAX;
    std::from_chars(id->data(), id->data() + id->size(), marks.member);
  }
  return marks;
}

void check_marks(const Description& volume, MemberId id, const Place& folder, const Marks& marks) {
  if (!marks.tenure) {
    throw Error(Code::kDenied, "{}: is missing, so this is not the pool of the volume {}",
                tenure_file(folder).key, quote(volume.name))
        .with_hint("see that its disk is there and mounted, and is the same place on every host");
  }
  if (marks.tenure != volume.tenure + "\n") {
    throw Error(Code::kDenied,
                "{}: the volume {} has been loaded into another catalog, which now owns its pool",
                folder.key, quote(volume.name))
        .with_hint("use it there, or mount this copy with --read-only");
  }
  if (marks.member != id) {
    throw Error(Code::kDenied, "{}: is member {} of the volume {}, and member {} should be here",
                folder.key, marks.member, quote(volume.name), id)
        .with_hint("two disks may have changed places");
  }
}

void write_tenure(const Description& volume, const Opener& opener) {
  const Layout layout = Layout::decode(volume.pool);
  const std::vector<const MemberSpec*> members = layout.members();
  std::vector<Place> marked;
  for (const MemberSpec* member : members) {
    try {
      const TimeLimit limit(kLongestAsking, printable(member->place));
      const Place folder = folder_of(volume, *member, opener);
      if (members.size() > 1 && tenure_file(folder).stat()) marked.push_back(folder);
    } catch (const Error& error) {
      if (error.code() == Code::kCancelled) throw;
    }
  }
  if (marked.empty()) {
    enlist_members(volume, {}, layout, opener);
    return;
  }
  for (const Place& folder : marked) tenure_file(folder).write(volume.tenure + "\n");
}

void enlist_members(const Description& volume, const Layout& before, const Layout& after,
                    const Opener& opener) {
  std::vector<const MemberSpec*> added = after.members();
  std::erase_if(added, [&](const MemberSpec* one) { return before.find(one->id) != nullptr; });
  for (const MemberSpec* member : added) {
    const Place folder = folder_of(volume, *member, opener);
    const Marks marks = read_marks(folder);
    const MemberSpec* const other = marks.tenure ? before.find(marks.member) : nullptr;
    if (other != nullptr && other->state != MemberState::kLost &&
        are_one(folder, folder_of(volume, *other, opener)))
      throw same_place(*member, other);
  }
  for (const MemberSpec* member : added)
    write_marks(volume, member->id, folder_of(volume, *member, opener));
  for (const MemberSpec* member : added) {
    const MemberId found = read_marks(folder_of(volume, *member, opener)).member;
    if (found != member->id) throw same_place(*member, after.find(found));
  }
}

}  // namespace headrace::volume
