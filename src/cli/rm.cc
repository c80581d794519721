#include "cli/commands.h"

namespace headrace {

int run_rm(const Context& /*context*/, const RemoveArguments& /*arguments*/) {
  throw Error(Code::kUnsupported, "this build has no `rm`");
}

}  // namespace headrace
