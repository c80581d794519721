// The catalog's volumes, each opened at its first use. Every commit through them is durable.
#pragma once

#include "base/ticker.h"
#include "volume/volume.h"

namespace headrace::gateway {

using Open = std::shared_ptr<volume::Volume>;

class NoSuchVolume : public Error {
 public:
  explicit NoSuchVolume(std::string_view name);
};

// Thread-safe. It alone closes a volume, once nobody has held it for a while, so any thread may
// drop one. A process that has a volume open counts as its user.
class Volumes {
 public:
  // `pools` opens their pools and attached files.
  Volumes(const std::string& catalog, Opener pools);

  const volume::Catalog& catalog() const { return catalog_; }
  const Opener& opener() const { return pools_; }

  // Throws NoSuchVolume, also if `work` finds that the volume has been removed. If another has its
  // name by then, `work` is called again with that.
  void use(const std::string& name, const std::function<void(const Open&)>& work);

  // Whether it is open and its catalog is in this process, so that a look-up makes no round trip.
  bool is_at_hand(std::string_view name);

  // Ends this process's use of it, unless it stays held for a second. False if it does.
  bool close(const std::string& name);

 private:
  struct Slot {
    Open volume;
    Clock::time_point used_at;
  };

  Open get(const std::string& name);
  bool retire_if_removed(const Open& volume);
  Duration sweep();

  volume::Catalog catalog_;
  Opener pools_;
  volume::Options options_;
  std::mutex mutex_;
  std::map<std::string, Slot, std::less<>> open_;
  std::vector<Open> retired_;
  Ticker sweeper_;
};

}  // namespace headrace::gateway
