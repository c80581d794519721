#include "cli/commands.h"

namespace headrace {

int run_ls(const Context& /*context*/, const ListArguments& /*arguments*/) {
  throw Error(Code::kUnsupported, "this build has no `ls`");
}

}  // namespace headrace
