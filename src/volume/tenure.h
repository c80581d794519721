// Which catalog may write and delete in a volume's pools. A file in each member names it.
#pragma once

#include "volume/catalog.h"

namespace headrace::volume {

// For a new volume: checks its pools, and spells their places so that they mean the same anywhere.
void settle_pools(Description& volume, const Opener& opener);

// Makes the volume's folder in each member, and writes its tenure there.
void write_tenure(const Description& volume, const Opener& opener);

// Where its objects are.
Place folder_of(const Description& volume, const Opener& opener);

// The file in that folder which holds the tenure, and a line's end.
Place tenure_file(const Place& folder);

// Throws kDenied unless the volume's catalog may write and delete in that folder.
void check_tenure(const Description& volume, const Place& folder);

}  // namespace headrace::volume
