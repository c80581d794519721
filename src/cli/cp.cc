#include "cli/commands.h"

namespace headrace {

int run_cp(const Context& /*context*/, const CopyArguments& /*arguments*/) {
  throw Error(Code::kUnsupported, "this build has no `cp`");
}

}  // namespace headrace
