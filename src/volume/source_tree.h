// Lists what is to be attached, as a tree can hold it.
#pragma once

#include "store/place.h"
#include "volume/names.h"

namespace headrace::volume {

struct Source {
  std::vector<std::string> names;  // From the top.
  ObjectInfo info;
  Making making;
};

// Is told each key that is left out, and why.
using LeaveOut = std::function<void(const std::string& key, const std::string& reason)>;

// A folder is visited before what it holds, or in a bucket perhaps never. Symbolic links are
// followed. Local files keep their owners and modes; the others are this process's user's.
void walk_source(const Place& top, const std::function<void(Source)>& visit,
                 const LeaveOut& leave_out);

// What an opener turns into exactly that place, whatever letters its key has.
std::string exact_place(const Place& place);

}  // namespace headrace::volume
