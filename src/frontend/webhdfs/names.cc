#include "base/text.h"
#include "frontend/webhdfs/operations.h"
#include "volume/store_edits.h"
#include "volume/user_edits.h"

namespace headrace::hdfs_gateway {
namespace {

using namespace volume;

Trail trail_to_change(const Call& call, const Volume& volume, const Location& location, Last last) {
  return volume.tables().get(
      [&](Scope& scope) { return reach(scope, call.caller, location, Right::kWrite, last); });
}

// A link of the volume is relative, so that it leads to the same place on every mount.
std::string target_from(const Location& link, const Location& target) {
  if (target.volume != link.volume)
    throw Fault(Thrown::kUnsupported, "A link cannot lead to another volume.");
  const auto other =
      std::ranges::mismatch(std::span(link.names).first(link.names.size() - 1), target.names).in2;
  std::string text;
  for (size_t up = link.names.size() - 1 - (other - target.names.begin()); up > 0; --up)
    text += "../";
  for (auto name = other; name != target.names.end(); ++name) text += *name + "/";
  return text.empty() ? "." : text.substr(0, text.size() - 1);
}

struct Move {
  Name from;
  Name to;
  std::string from_path;
};

// With no options, a directory that is there takes the source in.
Move plan_move(Scope& scope, const Call& call, Location target, bool has_options) {
  const Location& source = call.location;
  const Trail from = reach(scope, call.caller, source, Right::kWrite, Last::kKeep);
  // It could read at the target what it may not read here.
  call.caller.allow(source.volume, from.text(), Right::kRead);
  if (!from.exists())
    throw Fault(Thrown::kNotFound, "rename source {} is not found.", source.shown());
  if (!has_options && reach(scope, call.caller, target, Right::kList).is_directory())
    target.names.push_back(source.names.back());
  const Trail to = reach(scope, call.caller, target, Right::kWrite, Last::kKeep);
  call.caller.check_rules(source.volume, from.text(), source.volume, to.text());
  if (target.names.empty()) throw Fault(Thrown::kIo, "rename destination cannot be the root");
  allow_tree(call.caller, source.volume, to.text());
  if (to.text().starts_with(from.text() + "/")) {
    throw Fault(Thrown::kIo, "Rename destination {} is a directory or file under source {}",
                target.shown(), source.shown());
  }
  const std::optional<Name> old_name = last_name(from);
  const std::optional<Name> new_name = last_name(to);
  if (!old_name || !new_name) {
    throw Fault(S_ISDIR(to.type()) ? Thrown::kNotFound : Thrown::kParentNotDirectory,
                "rename destination parent of {} is not a directory that exists.", target.shown());
  }
  if (to.exists())
    call.caller.allow_removing(source.volume, to.text(), named_inode(scope, to.id()));
  return {*old_name, *new_name, from.text()};
}

void check_replacing(Edit& edit, const Entry& source, const Move& move, bool replaces) {
  const std::optional<Entry> there = edit.take_entry(move.to);
  if (!there) return;
  if (S_ISDIR(there->type) != S_ISDIR(source.type))
    throw Fault(Thrown::kIo, "Source {} and destination {} must both be directories",
                move.from.text, move.to.text);
  if (!replaces || there->inode == source.inode)
    throw Fault(Thrown::kAlreadyExists, "rename destination {} already exists", move.to.text);
  if (S_ISDIR(there->type) && !edit.is_empty(edit.take(there->inode).id))
    throw Fault(Thrown::kIo, "rename destination directory is not empty: {}", move.to.text);
}

void move_path(const Call& call, const Location& target, const std::string& options) {
  if (call.location.names.empty()) throw Fault(Thrown::kIo, "rename source cannot be the root");
  call.use([&](const Open& volume) {
    const Move move = volume->tables().get(
        [&](Scope& scope) { return plan_move(scope, call, target, !options.empty()); });
    if (move.from == move.to && options.empty()) return;
    const auto operation = [&](Edit& edit) {
      share_directory(edit, move.from.directory);
      share_directory(edit, move.to.directory);
      const std::optional<Entry> source = edit.take_entry(move.from);
      if (!source) throw not_found(call.location.shown());
      call.caller.allow_removing(volume->name(), move.from_path, edit.take(source->inode));
      check_replacing(edit, *source, move, options.find("overwrite") != std::string::npos);
      rename_as(edit, call.caller.user, move.from, move.to, Renaming::kReplace);
    };
    volume->session().run(
        {.shared = {move.from.directory, move.to.directory}, .taken_names = {move.from, move.to}},
        operation);
  });
}

}  // namespace

Reply make_directories(const Call& call) {
  const uint32_t permissions = call.permissions().value_or(0755);
  if (call.location.is_top()) return boolean_reply(true);
  call.use_to_add([&](const Open& volume) {
    const User& user = call.caller.user;
    // One that exists is no news to whoever may see it.
    const Trail trail = volume->tables().get(
        [&](Scope& scope) { return reach(scope, call.caller, call.location, Right::kList); });
    if (trail.is_directory()) return;
    call.caller.allow(volume->name(), call.location.path(), Right::kWrite);
    call.caller.allow(volume->name(), trail.text(), Right::kWrite);
    const Id id = new_id(*volume, kRoot, S_IFDIR);
    const auto placing = [&](Edit& edit, const Name& name, Id /*file*/) {
      if (const std::optional<Entry> there = edit.take_entry(name)) {
        if (S_ISDIR(there->type)) return;
        throw Fault(Thrown::kAlreadyExists, "Path is not a directory: {}", call.location.shown());
      }
      check_adding(user, edit.share(name.directory));
      make(edit, id, name, {S_IFDIR | permissions, user.uid, user.gid});
    };
    edit_at(*volume, plain_path(trail), {}, placing, {user, permissions | S_IWUSR | S_IXUSR});
  });
  return boolean_reply(true);
}

Reply make_link(const Call& call) {
  const Location target = Location::parse(call.required("destination"));
  call.use_to_add([&](const Open& volume) {
    const User& user = call.caller.user;
    const Trail trail = trail_to_change(call, *volume, call.location, Last::kKeep);
    if (trail.exists())
      throw Fault(Thrown::kAlreadyExists, "{} already exists", call.location.shown());
    if (trail.missing.size() > 1 && !call.flag("createparent"))
      throw Fault(Thrown::kNotFound, "The parent directory of {} doesn't exist",
                  call.location.shown());
    const Path path = plain_path(trail);
    const Making making{S_IFLNK | ACCESSPERMS, user.uid, user.gid, 0,
                        target_from({volume->name(), path.names}, target)};
    const auto placing = [&](Edit& edit, const Name& name, Id id) {
      check_adding(user, edit.share(name.directory));
      make(edit, id, name, making);
    };
    edit_at(*volume, path, {}, placing, {.user = user});
  });
  return {};
}

Reply rename_path(const Call& call) {
  const Location target = Location::parse(call.required("destination"));
  const std::string options = lower_case(call.text("renameoptions"));
  if (target.volume != call.location.volume) {
    throw Fault(Thrown::kIo, "{} cannot be renamed to {}, which is not in its volume. Copy it.",
                call.location.shown(), target.shown());
  }
  try {
    move_path(call, target, options);
  } catch (const Fault& fault) {
    // The older call gives no reasons.
    if (!options.empty() || fault.thrown() == Thrown::kParentNotDirectory ||
        fault.thrown() == Thrown::kAccessControl)
      throw;
    return boolean_reply(false);
  } catch (const gateway::NoSuchVolume&) {
    if (!options.empty()) throw;
    return boolean_reply(false);
  }
  return options.empty() ? boolean_reply(true) : Reply();
}

}  // namespace headrace::hdfs_gateway
