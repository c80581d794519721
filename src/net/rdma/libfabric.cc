#include <dlfcn.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <sys/random.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "net/rdma/endpoint.h"

namespace headrace::rdma {
namespace {

// PSM's libraries would end the process at Ctrl-C or SIGTERM from the moment that they load.
bool keep_psm_from_signals() noexcept {
  if (std::getenv("HEADRACE_RDMA") == nullptr) return false;
  for (const char* name : {"IPATH_NO_BACKTRACE", "HFI_NO_BACKTRACE"}) ::setenv(name, "1", 0);
  return true;
}

// Before there are threads that read the environment, unless the variable is set later.
[[maybe_unused]] const bool is_psm_kept_early = keep_psm_from_signals();

bool is_providers(const struct sigaction& action) {
  Dl_info place{};
  if (::dladdr(reinterpret_cast<void*>(action.sa_handler), &place) == 0) return false;
  const std::string_view path = place.dli_fname;
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return name.starts_with("libfabric") || name.starts_with("libpsm") ||
         name.starts_with("libinfinipath") || name.ends_with("-fi.so");
}

// Takes the signals back from a provider, and leaves what the trainer has set meanwhile.
class KeptSignals {
 public:
  KeptSignals() {
    for (const int number : {SIGINT, SIGTERM, SIGSEGV, SIGBUS, SIGILL, SIGABRT})
      ::sigaction(number, nullptr, &before_[number]);
  }
  ~KeptSignals() {
    for (const auto& [number, action] : before_) {
      struct sigaction now = {};
      ::sigaction(number, nullptr, &now);
      if (is_providers(now)) ::sigaction(number, &action, nullptr);
    }
  }
  KeptSignals(const KeptSignals&) = delete;
  KeptSignals& operator=(const KeptSignals&) = delete;

 private:
  std::map<int, struct sigaction> before_;
};

// The rest of the interface is inline, in its headers.
struct Library {
  Library() {
    keep_psm_from_signals();
    void* handle = ::dlopen("libfabric.so.1", RTLD_LAZY | RTLD_LOCAL);
    const auto find = [handle]<typename Function>(const char* name, Function& function) {
      function = reinterpret_cast<Function>(handle == nullptr ? nullptr : ::dlsym(handle, name));
      if (function == nullptr)
        throw Error(Code::kUnsupported, "libfabric.so.1 cannot be loaded: {}", ::dlerror());
    };
    find("fi_getinfo", getinfo);
    find("fi_dupinfo", dupinfo);
    find("fi_freeinfo", freeinfo);
    find("fi_fabric", fabric);
    find("fi_strerror", strerror);
  }

  decltype(&fi_getinfo) getinfo = nullptr;
  decltype(&fi_dupinfo) dupinfo = nullptr;
  decltype(&fi_freeinfo) freeinfo = nullptr;
  decltype(&fi_fabric) fabric = nullptr;
  decltype(&fi_strerror) strerror = nullptr;
};

const Library& library() {
  static const Library loaded;
  return loaded;
}

void check(ssize_t result, std::string_view action) {
  if (result < 0) {
    throw Error(Code::kIo, "libfabric cannot {}: {}", action,
                library().strerror(static_cast<int>(-result)));
  }
}

using Info = std::unique_ptr<fi_info, decltype(&fi_freeinfo)>;

Info find_provider(const std::string& setting) {
  const size_t at = setting.find('@');
  const std::string provider = setting.substr(0, at);
  std::string host = at == std::string::npos ? "" : setting.substr(at + 1);
  for (const char* name : {"tcp", "udp", "net", "sockets"}) {
    if (host.empty() && lower_case(provider).find(name) != std::string::npos) host = "127.0.0.1";
  }
  const Info hints(library().dupinfo(nullptr), library().freeinfo);
  hints->caps = FI_RMA | FI_READ | FI_REMOTE_READ;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->fabric_attr->prov_name = ::strdup(provider.c_str());
  // With the first, keys are ours and so random, and `shm` checks them. Cards need the second.
  for (const int rules : {0, FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY}) {
    hints->domain_attr->mr_mode = rules;
    fi_info* found = nullptr;
    if (library().getinfo(FI_VERSION(1, 11), host.empty() ? nullptr : host.c_str(), nullptr,
                          host.empty() ? 0 : FI_SOURCE, hints.get(), &found) == 0) {
      return {found, library().freeinfo};
    }
  }
  throw Error(Code::kUnsupported, "libfabric has no provider {} here; `fi_info -l` lists them",
              quote(setting));
}

struct Close {
  template <typename Object>
  void operator()(Object* object) const {
    fi_close(&object->fid);
  }
};
template <typename Object>
using Held = std::unique_ptr<Object, Close>;

template <typename Object, typename Open>
Held<Object> opened(std::string_view action, const Open& open) {
  Object* object = nullptr;
  check(open(&object), action);
  return Held<Object>(object);
}

constexpr unsigned kMostAbandoned = 16;

// The handles of endpoints that cannot be closed. It is never dropped, so none counts as a leak.
struct Abandoned {
  static Abandoned& all() {
    static Abandoned& one = *new Abandoned;
    return one;
  }

  std::atomic<unsigned> endpoints{0};
  std::mutex mutex;
  std::vector<void*> handles;
};

class FabricEndpoint final : public Endpoint {
 public:
  explicit FabricEndpoint(const std::string& setting) : info_(find_provider(setting)) {
    fabric_ = opened<fid_fabric>("open the fabric", [&](auto out) {
      return library().fabric(info_->fabric_attr, out, nullptr);
    });
    domain_ = opened<fid_domain>("open the domain", [&](auto out) {
      return fi_domain(fabric_.get(), info_.get(), out, nullptr);
    });
    peers_ = opened<fid_av>("open a table of addresses", [&](auto out) {
      fi_av_attr settings{.type = FI_AV_UNSPEC};
      return fi_av_open(domain_.get(), &settings, out, nullptr);
    });
    queue_ = opened<fid_cq>("open a queue", [&](auto out) {
      fi_cq_attr settings{.format = FI_CQ_FORMAT_CONTEXT, .wait_obj = FI_WAIT_FD};
      if (fi_cq_open(domain_.get(), &settings, out, nullptr) == 0) return 0;
      settings.wait_obj = FI_WAIT_NONE;
      return fi_cq_open(domain_.get(), &settings, out, nullptr);
    });
    if (fi_control(&queue_->fid, FI_GETWAIT, &wait_descriptor_) != 0) wait_descriptor_ = -1;
    endpoint_ = opened<fid_ep>("open an endpoint", [&](auto out) {
      return fi_endpoint(domain_.get(), info_.get(), out, nullptr);
    });
    check(fi_ep_bind(endpoint_.get(), &peers_->fid, 0), "bind the addresses");
    check(fi_ep_bind(endpoint_.get(), &queue_->fid, FI_TRANSMIT | FI_RECV), "bind the queue");
    check(fi_enable(endpoint_.get()), "enable the endpoint");
    size_t size = address_.size();
    check(fi_getname(&endpoint_->fid, address_.data(), &size), "name the endpoint");
    address_.resize(size);
  }

  // `ofi_rxm` crashes if it is closed with a read under way. So all stays open, and is never
  // polled again.
  ~FabricEndpoint() override {
    if (under_way_ == 0) return;
    Abandoned& abandoned = Abandoned::all();
    ++abandoned.endpoints;
    const std::lock_guard lock(abandoned.mutex);
    for (auto& [number, region] : regions_) abandoned.handles.push_back(region.release());
    abandoned.handles.insert(abandoned.handles.end(),
                             {endpoint_.release(), queue_.release(), peers_.release(),
                              domain_.release(), fabric_.release()});
  }
  FabricEndpoint(const FabricEndpoint&) = delete;
  FabricEndpoint& operator=(const FabricEndpoint&) = delete;

  Region add_local(std::span<char> memory) override { return add(memory, FI_READ); }
  Region expose(std::span<char> memory) override { return add(memory, FI_REMOTE_READ); }
  void close(const Region& region) override { regions_.erase(region.number); }

  bool start_read(const Window& from, const Region& into, Reading& reading) override {
    const ssize_t result = fi_read(endpoint_.get(), into.memory, from.bytes,
                                   fi_mr_desc(regions_.at(into.number).get()),
                                   peer_at(from.address), from.base, from.key, &reading);
    if (result == -FI_EAGAIN) return false;
    check(result, "start a read");
    ++under_way_;
    return true;
  }

  void progress() override {
    for (fi_cq_entry done{};;) {
      const ssize_t result = fi_cq_read(queue_.get(), &done, 1);
      if (result == -FI_EAGAIN) return;
      fi_cq_err_entry failed{.op_context = done.op_context};
      check(result == -FI_EAVAIL ? fi_cq_readerr(queue_.get(), &failed, 0) : result, "poll");
      if (auto* reading = static_cast<Reading*>(failed.op_context)) {
        --under_way_;
        reading->has_ended = true;
        if (result < 0) reading->failure = library().strerror(std::abs(failed.err));
      }
    }
  }

  int wait_descriptor() override {
    fid* queue = &queue_->fid;
    return wait_descriptor_ >= 0 && fi_trywait(fabric_.get(), &queue, 1) == 0 ? wait_descriptor_
                                                                              : -1;
  }

 private:
  Region add(std::span<char> memory, uint64_t access) {
    uint64_t key = 0;
    if (::getrandom(&key, std::min(sizeof key, info_->domain_attr->mr_key_size), 0) < 0)
      throw system_error(errno, "make", "a key");
    Held<fid_mr> region = opened<fid_mr>("register memory", [&](auto out) {
      return fi_mr_reg(domain_.get(), memory.data(), memory.size(), access, 0, key, 0, out,
                       nullptr);
    });
    const bool is_absolute = (info_->domain_attr->mr_mode & FI_MR_VIRT_ADDR) != 0;
    static std::atomic<uint64_t> count{0};
    Region added{++count,
                 memory.data(),
                 {address_, fi_mr_key(region.get()),
                  is_absolute ? reinterpret_cast<uintptr_t>(memory.data()) : 0, memory.size()}};
    regions_[added.number] = std::move(region);
    return added;
  }

  fi_addr_t peer_at(const std::string& address) {
    if (const auto found = known_.find(address); found != known_.end()) return found->second;
    // The provider reads as much as it expects, or up to a zero.
    std::array<char, kLongestAddress + 1> padded{};
    address.copy(padded.data(), kLongestAddress);
    fi_addr_t peer = FI_ADDR_NOTAVAIL;
    if (fi_av_insert(peers_.get(), padded.data(), 1, &peer, 0, nullptr) != 1)
      throw Error(Code::kIo, "libfabric does not take the peer's address");
    return known_[address] = peer;
  }

  Info info_;
  Held<fid_fabric> fabric_;
  Held<fid_domain> domain_;
  Held<fid_av> peers_;
  Held<fid_cq> queue_;
  std::map<uint64_t, Held<fid_mr>> regions_;
  Held<fid_ep> endpoint_;
  size_t under_way_ = 0;
  int wait_descriptor_ = -1;
  std::string address_ = std::string(kLongestAddress, '\0');
  std::map<std::string, fi_addr_t> known_;
};

}  // namespace

std::unique_ptr<Endpoint> Endpoint::open(const std::string& setting) {
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  if (Abandoned::all().endpoints >= kMostAbandoned)
    throw Error(Code::kIo, "{} reads have been given up, and each keeps its memory",
                kMostAbandoned);
  const KeptSignals kept;
  return std::make_unique<FabricEndpoint>(setting);
}

}  // namespace headrace::rdma
