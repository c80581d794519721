// A key's versions are those that the volume keeps, and what is at its path.
//
// S3 keeps a version of each file that it writes, and the file's record names it. Any other file at
// the path is a later version, which is not kept yet; and a path that has lost its file counts as a
// later delete marker. Their ids follow from the newest kept one, and stay when they are kept.
#pragma once

#include "frontend/s3/objects.h"
#include "volume/versions.h"

namespace headrace::s3_gateway {

inline constexpr std::string_view kNullVersion = "null";

// A place is 16 hexadecimal digits that fall with time, and then 16 more or "null".
std::string id_of(std::string_view place);
// Of one that is written at `now_ns`. With no `mark`, it is the null version's.
std::string place_after(const std::optional<volume::Version>& newest, int64_t now_ns,
                        std::optional<uint64_t> mark);

// Throws a Fault for what no version has as its id.
void check_version_id(std::string_view id);

// Given its record, which a delete marker lacks.
Object object_of(volume::Version version, const std::optional<std::string>& record);
Object read_version(volume::Scope& scope, volume::Version version);
std::optional<volume::Version> kept_as(volume::Scope& scope, std::string_view key,
                                       std::string_view id);

// A key's latest version, given its newest kept one and the object at its path.
std::optional<Object> latest_of(std::optional<Object> newest, std::optional<Object> file);

// The directories that guarded a file may be gone, so a version that is not at its path is only for
// its own owner and the bucket's.
bool may_reach(const volume::User& user, const volume::Inode& root, const Object& version);
void check_reach(volume::Scope& scope, const volume::User& user, const Object& version);

Fault no_such_version();
// For a request that has met a delete marker, by its id or as the latest.
Fault met_marker(const Object& marker, bool by_id);

// The object that a target names by its key and any versionId. Throws a Fault if there is none, or
// the caller's user may not read it. Without a versionId, one that is not kept has no `place`.
Object find_version(volume::Scope& scope, const gateway::Caller& caller, const Target& target);

// Of an object that has been written, unless it is the null version.
void add_new_version_id(Reply& reply, const Record& record);
// Of one that has been found.
void add_version_id(Reply& reply, const Object& object,
                    std::string_view header = "x-amz-version-id");

}  // namespace headrace::s3_gateway
