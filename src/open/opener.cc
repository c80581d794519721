#include "open/opener.h"

#include <map>
#include <mutex>

#include "base/error.h"
#include "base/text.h"
#include "cluster/disk/disk_store.h"
#include "open/address.h"
#include "store/directory_store.h"
#include "store/s3/s3_store.h"
#include "store/webhdfs/webhdfs_store.h"
#include "volume/store.h"

namespace headrace {
namespace {

std::string name_in(const Address& address) {
  return address.root.substr(address.root.rfind('/') + 1);
}

class Stores {
 public:
  using Make = std::function<std::shared_ptr<Store>(const Address&)>;

  explicit Stores(Make make) : make_(std::move(make)) {}

  Place open(const Address& address) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<Store>& store = stores_[{address.root, address.option}];
    if (!store) store = make_(address);
    return {store, address.key};
  }

 private:
  Make make_;
  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, std::shared_ptr<Store>> stores_;
};

std::shared_ptr<Store> make_plain_store(const Address& address) {
  if (address.kind == Address::Kind::kVolume)
    throw Error(Code::kUsage, "{}: a volume cannot keep its data in one", printable(address.key));
  if (address.kind == Address::Kind::kLocal) return make_directory_store();
  if (address.kind == Address::Kind::kDisk) return cluster::make_disk_store(address.root);
  return address.kind == Address::Kind::kS3 ? make_s3_store(name_in(address), address.option)
                                            : make_webhdfs_store(address.root, address.option);
}

}  // namespace

Opener make_opener() { return make_opener_with(""); }

// A volume that held the opener of volumes would keep itself alive.
Opener make_opener_with(std::string catalog) {
  const auto plain = std::make_shared<Stores>(make_plain_store);
  const Opener pools = [plain](const std::string& typed) {
    return plain->open(parse_address(typed));
  };
  const auto volumes =
      std::make_shared<Stores>([make = volume::stores_of(std::move(catalog), pools)](
                                   const Address& address) { return make(name_in(address)); });
  return [plain, volumes](const std::string& typed) {
    const Address address = parse_address(typed);
    return (address.kind == Address::Kind::kVolume ? volumes : plain)->open(address);
  };
}

}  // namespace headrace
