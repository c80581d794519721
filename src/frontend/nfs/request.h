// One call of NFS, whose first handle has been checked. It belongs to one thread.
#pragma once

#include "frontend/gateway/gateway.h"
#include "frontend/nfs/cookies.h"
#include "frontend/nfs/drafts.h"
#include "frontend/nfs/exports.h"
#include "frontend/nfs/handle.h"
#include "frontend/nfs/xdr.h"
#include "volume/attributes.h"

namespace headrace::nfs {

struct Request {
  gateway::Gateway& gateway;
  Drafts& drafts;
  Cookies& cookies;
  const gateway::Open& volume;
  const Export& terms;
  Handle handle;
  volume::User user;
  std::string_view arguments;

  Encoder results;
  ReplyPiece data;

  // With this process's pending writes. One that is removed is refused with ESTALE.
  volume::Inode inode() const;
  // Refuses one that is no directory, or in which the user lacks the rights.
  volume::Inode directory(unsigned rights) const;
  // It does not lead out of the export.
  volume::Id parent_of(const volume::Inode& directory) const;
  // Refuses a second handle of another export with EXDEV.
  volume::Id id_of(const WireHandle& other) const;
  volume::Name name_of(const WireName& name) const;

  // These add to the results.
  void put_attributes(const volume::Inode& inode);
  // As attributes that may be absent.
  void put_known(const volume::Inode& inode);
  void put_handle(volume::Id id);
  // Says nothing of how it was before: others may have changed it too, so a client must look again.
  void put_changed(const std::optional<volume::Inode>& after);
  void put_changed(volume::Id directory);
};

volume::Changes changes_in(const WireChanges& wire);
WireTime wire_time(volume::Time time);
// 0 for a number that NFS has no type for.
uint32_t type_numbered(uint32_t number);

// The procedures, by the files that they are in. What they refuse throws a Refusal.

// attributes.cc
void get_attributes(Request& request);
void set_attributes(Request& request);
void get_access(Request& request);
void read_link(Request& request);
void get_space(Request& request);
void get_features(Request& request);
void get_naming(Request& request);

// data.cc
void read_bytes(Request& request);
void write_bytes(Request& request);
void commit_bytes(Request& request);

// making.cc
void create_file(Request& request);
void make_directory(Request& request);
void make_link(Request& request);
void make_special(Request& request);

// names.cc
void look_up(Request& request);
void remove_file(Request& request);
void remove_directory(Request& request);
void rename_entry(Request& request);
void link_file(Request& request);

// listing.cc
void list_names(Request& request);
void list_with_attributes(Request& request);

}  // namespace headrace::nfs
