#include "open/opener.h"

#include <map>
#include <mutex>

#include "open/address.h"
#include "store/directory_store.h"
#include "store/s3/s3_store.h"
#include "store/webhdfs/webhdfs_store.h"

namespace headrace {
namespace {

class Stores {
 public:
  Place open(const std::string& typed) {
    const Address address = parse_address(typed);
    const std::lock_guard lock(mutex_);
    std::shared_ptr<Store>& store = stores_[{address.root, address.option}];
    if (!store) store = make(address);
    return {store, address.key};
  }

 private:
  static std::shared_ptr<Store> make(const Address& address) {
    if (address.kind == Address::Kind::kLocal) return make_directory_store();
    return address.kind == Address::Kind::kS3
               ? make_s3_store(address.root.substr(address.root.rfind('/') + 1), address.option)
               : make_webhdfs_store(address.root, address.option);
  }

  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, std::shared_ptr<Store>> stores_;
};

}  // namespace

Opener make_opener() { return make_opener_with(""); }

Opener make_opener_with(std::string /*catalog*/) {
  return [stores = std::make_shared<Stores>()](const std::string& typed) {
    return stores->open(typed);
  };
}

}  // namespace headrace
