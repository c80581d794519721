#include "store/innermost.h"

#include "store/forwarding_store.h"

namespace headrace {
namespace {

// Only a subclass may name the member.
struct Unwrapping : ForwardingStore {
  static Store& behind(const ForwardingStore& store) { return *(store.*&Unwrapping::inner)(); }
};

}  // namespace

// NOLINTNEXTLINE(misc-no-recursion): once for each wrapper.
Store& innermost(Store& store) {
  const auto* wrapper = dynamic_cast<const ForwardingStore*>(&store);
  return wrapper == nullptr ? store : innermost(Unwrapping::behind(*wrapper));
}

}  // namespace headrace
