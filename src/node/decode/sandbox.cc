#include "node/decode/sandbox.h"

#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <memory>

#include "base/error.h"

namespace headrace::node {
namespace {

void check(bool has_worked, std::string_view action, int number = errno) {
  if (!has_worked) throw system_error(number, action, "a decoding worker");
}

void limit(int resource, rlim_t most) {
  const rlimit both{most, most};
  check(::setrlimit(static_cast<__rlimit_resource_t>(resource), &both) == 0, "limit its resources");
}

uint64_t mapped_bytes() {
  uint64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * static_cast<uint64_t>(::sysconf(_SC_PAGESIZE));
}

// Other calls fail, and do not kill: libraries probe for files that they can do without.
void filter_calls() {
  const std::unique_ptr<void, void (*)(void*)> filter(::seccomp_init(SCMP_ACT_ERRNO(EPERM)),
                                                      ::seccomp_release);
  const auto ensure = [](int result) { check(result == 0, "limit its system calls", -result); };
  ensure(filter ? 0 : -ENOMEM);
  for (const int call :
       {SCMP_SYS(read), SCMP_SYS(write), SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap),
        SCMP_SYS(madvise), SCMP_SYS(futex), SCMP_SYS(clock_gettime), SCMP_SYS(gettimeofday),
        SCMP_SYS(getrandom), SCMP_SYS(getpid), SCMP_SYS(gettid), SCMP_SYS(sched_yield),
        SCMP_SYS(sched_getaffinity), SCMP_SYS(rt_sigprocmask), SCMP_SYS(rt_sigreturn),
        SCMP_SYS(restart_syscall), SCMP_SYS(exit), SCMP_SYS(exit_group)})
    ensure(::seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, call, 0, nullptr));
#ifdef __SANITIZE_ADDRESS__
  // The sanitizers probe memory through a pipe, and look at the signal stack before a throw.
  for (const int call : {SCMP_SYS(pipe2), SCMP_SYS(close), SCMP_SYS(sigaltstack)})
    ensure(::seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, call, 0, nullptr));
#endif
  const scmp_arg_cmp not_executable{2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0};
  for (const int call : {SCMP_SYS(mmap), SCMP_SYS(mprotect)})
    ensure(::seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, call, 1, &not_executable));
  ensure(::seccomp_attr_set(filter.get(), SCMP_FLTATR_CTL_TSYNC, 1));
  ensure(::seccomp_load(filter.get()));
}

}  // namespace

void enter_sandbox(uint64_t memory_bytes) {
  check(::prctl(PR_SET_PDEATHSIG, SIGKILL) == 0, "tie it to its node");
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  check(::setpriority(PRIO_PROCESS, 0, 19) == 0, "lower its priority");
  // Where the kernel has no such class, the lowest ordinary priority will do.
  const sched_param none{};
  ::sched_setscheduler(0, SCHED_IDLE, &none);
  limit(RLIMIT_AS, mapped_bytes() + memory_bytes);
  limit(RLIMIT_CORE, 0);
  limit(RLIMIT_FSIZE, 0);
  filter_calls();
}

}  // namespace headrace::node
