#include "store/gather.h"

#include <utility>

namespace headrace {
namespace {

thread_local uint64_t step_bytes = kNever;

}  // namespace

WriteSteps::WriteSteps(uint64_t bytes) : outer_(std::exchange(step_bytes, bytes)) {}

WriteSteps::~WriteSteps() { step_bytes = outer_; }

uint64_t WriteSteps::bytes() { return step_bytes; }

void put_pieces(const Place& place, Pieces pieces) {
  if (pieces.size() <= 1) {
    place.store->put(place.key, pieces.empty() ? "" : pieces[0]);
  } else if (auto* gatherer = dynamic_cast<Gatherer*>(place.store.get())) {
    gatherer->put_pieces(place.key, pieces);
  } else {
    std::string whole;
    whole.reserve(pieces.size() * pieces[0].size());
    for (const std::string_view piece : pieces) whole += piece;
    place.store->put(place.key, whole);
  }
}

}  // namespace headrace
