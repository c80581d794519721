// The commit of a new object.
#pragma once

#include "frontend/s3/objects.h"

namespace headrace::s3_gateway {

// Makes the file at a name that is free. It may use the id.
using MakeFile = std::function<volume::Inode&(volume::Edit&, volume::Id, const volume::Name&,
                                              const volume::Making&)>;

// One operation, which decides the call's conditions, makes the directories that are missing, and
// replaces any object or adds a version. For a directory's key, `make_file` is not called.
volume::Inode put_object(const Call& call, volume::Volume& volume, const Key& key,
                         const volume::Needs& needs, Record& record, const MakeFile& make_file);

}  // namespace headrace::s3_gateway
