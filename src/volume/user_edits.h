// Parts of operations that first check a user's permissions, as a kernel would. They refuse with
// EACCES or EPERM.
#pragma once

#include "volume/access.h"
#include "volume/attributes.h"
#include "volume/names.h"

namespace headrace::volume {

void remove_as(Edit& edit, const User& user, const Name& name, bool is_directory);
void rename_as(Edit& edit, const User& user, const Name& from, const Name& to, Renaming how);

// For `edit_file`. An owner may cut a file that it cannot write, since it may have it open. With
// `is_touch`, whoever may write the inode may set its times.
Inode& change_as(Edit& edit, const User& user, Id id, Changes changes, bool is_touch);

}  // namespace headrace::volume
