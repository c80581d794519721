#include "frontend/nfs/request.h"
#include "volume/user_edits.h"

namespace headrace::nfs {
namespace {

using namespace volume;

void remove_named(Request& request, bool is_directory) {
  const Name name = request.name_of(*Decoded(xdr_WireName, request.arguments));
  request.volume->session().run(
      {.shared = {name.directory}, .taken_names = {name}},
      [&](Edit& edit) { remove_as(edit, request.user, name, is_directory); });
  request.put_changed(name.directory);
}

std::string path_in(Scope& scope, const Name& name) {
  const std::optional<Inode> directory = read_inode(scope, name.directory);
  const std::optional<std::string> path = directory ? path_of(scope, *directory) : std::nullopt;
  if (!path) throw Refusal(EACCES, name.text);
  return (path->empty() ? "/" : "/" + *path + "/") + name.text;
}

// Paths cost a walk, and only rules need them.
void check_rules(const Request& request, const Name& from, const Name& to) {
  const gateway::Caller caller{request.gateway.snapshot()};
  const std::string& name = request.volume->name();
  if (!caller.has_rules_in(name)) return;
  request.volume->tables().read([&](Scope& scope) {
    caller.check_rules(name, path_in(scope, from), name, path_in(scope, to));
  });
}

}  // namespace

void look_up(Request& request) {
  const Name name = request.name_of(*Decoded(xdr_WireName, request.arguments));
  const Inode directory = request.directory(kMaySearch);
  std::optional<Inode> found = directory;
  if (name.text == "..") {
    found = stat(*request.volume, request.parent_of(directory));
  } else if (name.text != ".") {
    found = lookup(*request.volume, name);
  }
  if (!found) throw Refusal(ENOENT, name.text);
  request.put_handle(found->id);
  request.put_known(*found);
  request.put_known(directory);
}

void remove_file(Request& request) { remove_named(request, false); }

void remove_directory(Request& request) { remove_named(request, true); }

void rename_entry(Request& request) {
  const Decoded asked(xdr_WireRename, request.arguments);
  const Name from = request.name_of(asked->from);
  const Name to = request.name_of(asked->to);
  check_rules(request, from, to);
  request.volume->session().run(
      {.shared = {from.directory, to.directory}, .taken_names = {from, to}},
      [&](Edit& edit) { rename_as(edit, request.user, from, to, Renaming::kReplace); });
  request.put_changed(from.directory);
  request.put_changed(to.directory);
}

void link_file(Request& request) {
  const Name name = request.name_of(Decoded(xdr_WireLink, request.arguments)->name);
  const Inode file = request.inode();
  const Inode directory = stat(*request.volume, name.directory);
  if (!directory.is_directory()) throw Refusal(ENOTDIR, directory.name);
  check_adding(request.user, directory);
  // As with Linux's protected_hardlinks.
  if (!request.user.owns(file) &&
      !(file.is_file() && may(request.user, file, kMayRead | kMayWrite)))
    throw Refusal(EPERM, file.name);
  check_rules(request, {file.parent, file.name}, name);
  request.put_known(link(*request.volume, file.id, name));
  request.put_changed(name.directory);
}

}  // namespace headrace::nfs
