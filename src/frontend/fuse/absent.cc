// For a build without libfuse.
#include "base/error.h"
#include "frontend/fuse/mount.h"

namespace headrace::fuse {

void serve(const Settings& /*settings*/, const std::function<void()>& /*ready*/) {
  throw Error(Code::kUnsupported, "this build of Headrace cannot mount")
      .with_hint("install libfuse3-dev and fuse3, and build it again");
}

}  // namespace headrace::fuse
