#include "store/innermost.h"

#include "store/forwarding_store.h"

namespace headrace {
namespace {

// Only a subclass may name the member.
struct Unwrapping : ForwardingStore {
  static Store* behind(const ForwardingStore& store) { return (store.*&Unwrapping::inner)().get(); }
};

}  // namespace

Store& innermost(Store& store) {
  Store* found = &store;
  while (const auto* wrapper = dynamic_cast<const ForwardingStore*>(found))
    found = Unwrapping::behind(*wrapper);
  return *found;
}

}  // namespace headrace
