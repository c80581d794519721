// The native program. What needs a Python-only library is handed to `headrace-python`, the same
// command inside the package, which is installed beside it.
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "cli/cli.h"
#include "cli/terminal.h"
#include "node/decode/worker.h"

int main(int argc, char** argv) {
  if (argc == 3 && argv[1] == headrace::node::kWorkerFlag)
    headrace::node::run_worker(std::strtoull(argv[2], nullptr, 10));
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));  // A file size limit is then a failed write.
  // libfabric's cache of registrations would keep a card's keys valid after their transfer, and for
  // writing too. The library leaves it alone, since a trainer's NCCL may depend on it.
  if (std::getenv("HEADRACE_RDMA") != nullptr) ::setenv("FI_MR_CACHE_MAX_COUNT", "0", 0);
  try {
    return headrace::run_cli({argv + 1, argv + argc}, {}, {}, headrace::fuse::serve);
  } catch (const headrace::Error& needs_python) {
    std::string name = "headrace-python";
    std::error_code ignored;
    std::string beside =
        std::filesystem::read_symlink("/proc/self/exe", ignored).replace_filename(name);
    argv[0] = beside.data();
    ::execv(argv[0], argv);
    argv[0] = name.data();
    ::execvp(argv[0], argv);
    headrace::print_error(needs_python.what(),
                          "install it with `pip install .` in a clone of Headrace");
    return 1;
  }
}
