// WebHDFS's operations, by the files that they are in. Each runs on one of the gateway's threads,
// after the grant on the request's own path has been checked.
#pragma once

#include "frontend/webhdfs/call.h"

namespace headrace::hdfs_gateway {

// credentials.cc. The first sets the caller, or throws a Fault.
void authenticate(Call& call);
Reply get_token(const Call& call);
Reply renew_token(const Call& call);
Reply cancel_token(const Call& call);

// listing.cc
Reply get_status(const Call& call);
Reply get_link_status(const Call& call);
Reply get_link_target(const Call& call);
Reply list_all(const Call& call);
Reply list_batch(const Call& call);

// reads.cc
Reply open_file(const Call& call);
Reply get_checksum(const Call& call);
Reply get_block_locations(const Call& call);
Reply get_located_blocks(const Call& call);

// writes.cc. The first two answer by themselves.
void create_file(const SharedCall& call);
void append_to_file(const SharedCall& call);
Reply concatenate(const Call& call);
Reply truncate_file(const Call& call);

// names.cc
Reply make_directories(const Call& call);
Reply make_link(const Call& call);
Reply rename_path(const Call& call);

// removal.cc
Reply delete_path(const Call& call);

// attributes.cc
Reply set_owner(const Call& call);
Reply set_permission(const Call& call);
Reply set_times(const Call& call);
Reply set_replication(const Call& call);
Reply get_acl_status(const Call& call);
Reply check_permission(const Call& call);

// xattrs.cc
Reply get_xattrs(const Call& call);
Reply list_xattrs(const Call& call);
Reply set_xattr(const Call& call);
Reply remove_xattr(const Call& call);

// usage.cc
Reply get_content_summary(const Call& call);
Reply get_quota_usage(const Call& call);
Reply set_limits(const Call& call);
Reply get_space(const Call& call);

}  // namespace headrace::hdfs_gateway
