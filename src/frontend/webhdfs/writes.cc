// The bytes of a request join their file in one commit, at their end.
#include <algorithm>

#include "base/text.h"
#include "frontend/webhdfs/operations.h"
#include "volume/contents.h"
#include "volume/file.h"
#include "volume/staging.h"
#include "volume/user_edits.h"

namespace headrace::hdfs_gateway {
namespace {

using namespace volume;

// It is given the finished bytes, and commits them.
using Commit = std::function<Reply(Volume&, const Staging&, Needs)>;

class FileSink final : public gateway::BodySink {
 public:
  FileSink(SharedCall call, Open volume, Id near, Commit commit)
      : call_(std::move(call)),
        volume_(std::move(volume)),
        staging_(*volume_, near),
        commit_(std::move(commit)) {}
  ~FileSink() override { staging_.abandon(); }
  FileSink(const FileSink&) = delete;
  FileSink& operator=(const FileSink&) = delete;

  void take(std::string_view bytes) override { staging_.append(bytes); }
  void pause() override { staging_.pause(); }
  void finish() override {
    const Needs needs = staging_.finish();
    Reply reply;
    staging_.commit([&] { reply = commit_(*volume_, staging_, needs); });
    call_->answer(std::move(reply));
  }
  void fail(std::exception_ptr failure) override { call_->fail(failure); }

 private:
  SharedCall call_;
  Open volume_;
  Staging staging_;
  Commit commit_;
};

void receive(const SharedCall& call, Open volume, Id near, Commit commit) {
  if (call->is_first_step()) {
    call->answer(call->second_step());
    return;
  }
  call->gateway.receive(
      call->request, call->owner(),
      std::make_shared<FileSink>(call, std::move(volume), near, std::move(commit)));
}

bool overwrites(const Call& call) {
  bool is_asked = call.flag("overwrite");
  const std::string flags = lower_case(call.text("createflag"));
  for (const std::string_view flag : gateway::split_at(',', flags)) {
    if (flag == "append") throw Fault(Thrown::kUnsupported, "To append to a file, use APPEND.");
    is_asked = is_asked || flag == "overwrite";
  }
  return is_asked;
}

// All but the last is decided again in the commit.
void check_creating(Scope& scope, const Call& call, const Trail& trail, bool replaces) {
  const std::string path = call.location.shown();
  if (trail.is_directory())
    throw Fault(Thrown::kAlreadyExists, "{} already exists as a directory", path);
  if (trail.exists() && !replaces) throw Fault(Thrown::kAlreadyExists, "{} already exists", path);
  const std::optional<Name> name = last_name(trail);
  if (!name && !S_ISDIR(trail.type()))
    throw Fault(Thrown::kParentNotDirectory, "Parent path is not a directory: {}", path);
  check_adding(call.caller.user, named_inode(scope, name ? name->directory : trail.id()));
  if (!name && !call.flag("createparent", true))
    throw Fault(Thrown::kNotFound, "Parent directory doesn't exist: {}",
                path.substr(0, path.rfind('/')));
}

// A file that is named, and that the user may write.
const Inode& take_writable(Edit& edit, const User& user, Id id) {
  const Inode& file = take_file(edit, id);
  if (file.links == 0) throw Refusal(ENOENT, file.name);
  check_access(user, file, kMayWrite);
  if (!user.is_root() && (file.mode & (S_ISUID | S_ISGID)) != 0)
    edit.change(id).mode &= ~(S_ISUID | ((file.mode & S_IXGRP) != 0 ? S_ISGID : 0));
  return file;
}

Found writable_file(const Call& call, const Volume& volume) {
  return volume.tables().get(
      [&](Scope& scope) { return find_file(scope, call.caller, call.location, Right::kWrite); });
}

Fault cannot_concatenate(std::string_view problem, std::string_view path) {
  return {Thrown::kHadoopIllegalArgument, "concat: {}: {}", path, problem};
}

std::vector<Name> sources_of(Scope& scope, const Call& call) {
  const Location& target = call.location;
  const std::string listed = call.required("sources");
  std::vector<Name> names;
  for (size_t at = 0; at <= listed.size();) {
    const std::string text = listed.substr(at, listed.find(',', at) - at);
    at += text.size() + 1;
    const Location source = Location::parse(text);
    if (source.volume != target.volume || source.names.size() != target.names.size() ||
        !std::equal(source.names.begin(), source.names.end() - 1, target.names.begin()))
      throw cannot_concatenate("is not in the same directory as the target", text);
    const Trail trail = reach(scope, call.caller, source, Right::kWrite, Last::kKeep);
    call.caller.allow(source.volume, trail.text(), Right::kRead);
    call.caller.check_rules(source.volume, trail.text(), target.volume,
                            find(scope, call.caller, target, Right::kWrite).path);
    const std::optional<Name> name = last_name(trail);
    if (!name || !trail.exists()) throw not_found(text);
    if (std::ranges::count(names, *name) > 0) throw cannot_concatenate("is named twice", text);
    names.push_back(*name);
  }
  return names;
}

void join_source(Edit& edit, const User& user, const Name& name, Id target) {
  const std::optional<Entry> entry = edit.take_entry(name);
  if (!entry) throw not_found(name.text);
  const Inode& source = edit.take(entry->inode);
  if (!source.is_file()) throw Fault(Thrown::kNotFound, "Path is not a file: {}", name.text);
  if (source.id == target) throw cannot_concatenate("is the target", name.text);
  check_access(user, source, kMayRead);
  // First, so that its bytes leave the quota before they come again.
  remove_as(edit, user, name, false);
  clone(edit, entry->inode, {0, kLargestFileBytes}, target, edit.take(target).size);
}

}  // namespace

void create_file(const SharedCall& call) {
  const bool replaces = overwrites(*call);
  const uint32_t permissions = call->permissions().value_or(0644);
  Open opened;
  Trail trail;
  // A directory that is made on the way is no more open than the one above it.
  Author author{call->caller.user};
  Id near = 0;
  call->use_to_add([&](const Open& volume) {
    opened = volume;
    volume->tables().read([&](Scope& scope) {
      trail = reach(scope, call->caller, call->location, Right::kWrite, Last::kKeep);
      check_creating(scope, *call, trail, replaces);
      if (trail.missing.size() > 1)
        author.directory_permissions &= named_inode(scope, trail.id()).mode | S_IRWXU;
    });
    near = admit_early(*volume, plain_path(trail), 0, call->caller.user);
  });
  const Id directory = last_name(trail).value_or(Name()).directory;
  const auto commit = [call, replaces, permissions, author, directory, path = plain_path(trail)](
                          Volume& volume, const Staging& staging, const Needs& needs) {
    const User& user = call->caller.user;
    const auto placing = [&](Edit& edit, const Name& name, Id id) {
      // A task that outlives its job must not bring the job's directories back.
      if (directory != 0 && name.directory != directory) throw not_found(call->location.shown());
      vacate(edit, name, replaces ? IfExists::kReplace : IfExists::kFail, user);
      staging.place(edit, id, name, {S_IFREG | permissions, user.uid, user.gid});
    };
    edit_at(volume, path, needs, placing, author);
    const std::string url = fmt::format("{}webhdfs://{}{}", call->gateway.has_tls() ? "s" : "",
                                        percent_encode(call->request.header("host"), ":[]"),
                                        percent_encode(call->location.shown(), "/"));
    return Reply{.status = 201, .headers = {{"Location", url}}};
  };
  receive(call, std::move(opened), near, commit);
}

void append_to_file(const SharedCall& call) {
  Open opened;
  Id id = 0;
  call->use([&](const Open& volume) {
    opened = volume;
    if (inode_of(*call, *volume, Right::kWrite).is_directory())
      throw Fault(Thrown::kAlreadyExists, "{} already exists as a directory",
                  call->location.shown());
    id = writable_file(*call, *volume).inode.id;
  });
  const auto commit = [call, id](Volume& volume, const Staging& staging, const Needs& /*needs*/) {
    if (staging.size() == 0) return Reply();
    edit_file(volume, id, [&](Edit& edit) {
      take_writable(edit, call->caller.user, id);
      staging.add_to(edit, id);
    });
    return Reply();
  };
  receive(call, std::move(opened), id, commit);
}

// No byte is read: the target takes the sources' extents.
Reply concatenate(const Call& call) {
  call.use([&](const Open& volume) {
    const Id id = writable_file(call, *volume).inode.id;
    const std::vector<Name> sources =
        volume->tables().get([&](Scope& scope) { return sources_of(scope, call); });
    edit_file(*volume, id, [&](Edit& edit) {
      take_writable(edit, call.caller.user, id);
      for (const Name& name : sources) {
        share_directory(edit, name.directory);
        join_source(edit, call.caller.user, name, id);
      }
    });
  });
  return {};
}

Reply truncate_file(const Call& call) {
  const std::optional<int64_t> asked = call.number("newlength");
  if (!asked) throw invalid_parameter("newlength", "it is missing");
  const uint64_t size = *asked;
  call.use([&](const Open& volume) {
    const Id id = writable_file(call, *volume).inode.id;
    edit_file(*volume, id, [&](Edit& edit) {
      const uint64_t before = take_writable(edit, call.caller.user, id).size;
      if (size > before) {
        throw Fault(Thrown::kHadoopIllegalArgument,
                    "Cannot truncate to a larger file size. Current size: {}, truncate size: {}.",
                    before, size);
      }
      if (size < before) truncate(edit, id, size);
    });
  });
  return boolean_reply(true);
}

}  // namespace headrace::hdfs_gateway
