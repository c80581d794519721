#include "net/rdma/fabric.h"

#include "base/error.h"
#include "base/process.h"
#include "base/settings.h"
#include "base/text.h"
#include "net/http.h"
#include "net/rdma/receiver.h"
#include "net/rdma/sender.h"

namespace headrace::rdma {
namespace {

// Two endpoints, so that giving up a read does not break what peers are reading.
class OpenFabric final : public Fabric {
 public:
  OpenFabric(const std::string& setting, Duration patience)
      : provider_(percent_encode(lower_case(setting.substr(0, setting.find('@'))), ";")),
        sending_(*new Driver(setting, patience)),
        receiving_(*new Driver(setting, patience)) {}

  const std::string& provider() const override { return provider_; }
  Duration patience() const override { return sending_.patience(); }
  bool is_inherited() const { return generation_ != fork_generation(); }

  std::unique_ptr<Exposure> expose(const std::string& reader, uint64_t bytes,
                                   const std::function<void(std::span<char>)>& fill) override {
    return sender_.expose(reader, bytes, fill);
  }
  void pull(const Window& from, std::span<char> into) override { receiver_.pull(from, into); }

  void stop() {
    sending_.stop();
    receiving_.stop();
  }

 private:
  uint64_t generation_ = fork_generation();
  std::string provider_;
  Driver& sending_;
  Driver& receiving_;
  Sender sender_{sending_};
  Receiver receiver_{receiving_};
};

OpenFabric* open_fabric() {
  const auto setting = environment("HEADRACE_RDMA");
  if (!setting) return nullptr;
  Duration patience{};
  try {
    patience = parse_duration("its patience", environment("HEADRACE_RDMA_PATIENCE").value_or("5s"));
    Endpoint::open(*setting);
  } catch (const Error& error) {
    warn(fmt::format("HEADRACE_RDMA: {}; going by TCP", error.what()));
    return nullptr;
  }
  static auto* const fabric = new OpenFabric(*setting, patience);
  // Before libfabric's own clean-up, which must find no thread inside it.
  static_cast<void>(std::atexit([] {
    if (!fabric->is_inherited()) fabric->stop();
  }));
  return fabric;
}

}  // namespace

Fabric* Fabric::of_process() {
  // Not a static's own guard: a child that was forked during the opening would wait for ever.
  static std::atomic<bool> is_tried{false};
  static std::atomic<OpenFabric*> opened{nullptr};
  if (!is_tried && !is_tried.exchange(true)) opened = open_fabric();
  OpenFabric* fabric = opened;
  return fabric == nullptr || fabric->is_inherited() ? nullptr : fabric;
}

}  // namespace headrace::rdma
