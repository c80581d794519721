#include "checkpoint/snapshot.h"

#include <queue>
#include <unordered_set>

#include "base/checksum.h"
#include "base/text.h"
#include "checkpoint/names.h"

namespace headrace::checkpoint {
namespace {

uint64_t bytes_of(const Snapshot& snapshot, size_t number) {
  const Piece& piece = snapshot.pieces[number];
  return volume(piece.box.size) * snapshot.entries[piece.entry].dtype.width;
}

std::vector<std::vector<size_t>> by_kind(const Snapshot& snapshot) {
  std::vector<std::vector<size_t>> kinds;
  for (size_t number = 0; number < snapshot.pieces.size(); ++number) {
    const size_t kind = snapshot.pieces[number].kind;
    if (kind >= kinds.size()) kinds.resize(kind + 1);
    kinds[kind].push_back(number);
  }
  return kinds;
}

// The largest piece that is left goes to the replica that has least.
std::vector<size_t> deal(const Snapshot& snapshot, std::vector<size_t> pieces, Share share) {
  if (share.count == 0) return {};
  if (share.count == 1 || pieces.empty()) return pieces;
  // Each kind starts at another replica, or the first would get the largest of every kind.
  const uint32_t start = crc32c(snapshot.entries[snapshot.pieces[pieces[0]].entry].name);
  const uint64_t own_turn = (uint64_t{share.index} + start) % share.count;
  std::ranges::sort(pieces, {}, [&](size_t number) {
    return std::pair(kNever - bytes_of(snapshot, number), number);
  });
  using Load = std::pair<uint64_t, uint64_t>;  // Bytes, and turn.
  std::priority_queue<Load, std::vector<Load>, std::greater<>> loads;
  for (uint64_t turn = 0; turn < std::min<uint64_t>(share.count, pieces.size()); ++turn) {
    loads.emplace(0, turn);
  }
  std::vector<size_t> own;
  for (const size_t number : pieces) {
    const auto [bytes, turn] = loads.top();
    loads.pop();
    loads.emplace(bytes + bytes_of(snapshot, number), turn);
    if (turn == own_turn) own.push_back(number);
  }
  return own;
}

}  // namespace

void check(const Snapshot& snapshot) {
  std::unordered_set<std::string_view> names(snapshot.entries.size());
  for (const Entry& entry : snapshot.entries) {
    if (!names.insert(entry.name).second) {
      throw Error(Code::kUsage, "two things in the state have the name {}", quote(entry.name))
          .with_hint("nested keys are joined with dots; rename one");
    }
    if (!is_within_limits(entry.shape)) {
      throw Error(Code::kUsage, "tensor {} is too large", quote(entry.name));
    }
  }
  for (const Piece& piece : snapshot.pieces) {
    const Entry& entry = snapshot.entries.at(piece.entry);
    if (!is_inside(piece.box, entry.shape)) {
      throw Error(Code::kUsage, "tensor {} of {} cannot have a part of {} at {}", quote(entry.name),
                  format_shape(entry.shape), format_shape(piece.box.size),
                  format_shape(piece.box.offset));
    }
  }
}

std::vector<std::string> kinds_of(const Snapshot& snapshot) {
  std::vector<std::string> digests;
  for (const std::vector<size_t>& pieces : by_kind(snapshot)) {
    std::string facts;
    for (const size_t number : pieces) {
      const Piece& piece = snapshot.pieces[number];
      const Entry& entry = snapshot.entries[piece.entry];
      append_value(facts, entry.name.size());
      append_value(facts, entry.shape.size());
      facts.append(entry.name).append(entry.dtype.name);
      for (const Shape* shape : {&entry.shape, &piece.box.offset, &piece.box.size}) {
        for (const uint64_t size : *shape) append_value(facts, size);
      }
    }
    digests.push_back(digest_of(facts));
  }
  return digests;
}

uint64_t ShardPlan::bytes() const {
  return tensors.empty() ? header.size() : tensors.back().begin + tensors.back().bytes();
}

ShardPlan plan_shard(std::string name, const Snapshot& snapshot, std::vector<size_t> pieces) {
  std::ranges::sort(pieces, {}, [&](size_t number) {
    return std::pair(-snapshot.entries[snapshot.pieces[number].entry].dtype.width, number);
  });
  ShardPlan plan{.name = std::move(name), .pieces = std::move(pieces)};
  plan.tensors.reserve(plan.pieces.size());
  for (const size_t number : plan.pieces) {
    const Piece& piece = snapshot.pieces[number];
    const Entry& entry = snapshot.entries[piece.entry];
    plan.tensors.push_back({.name = entry.name,
                            .dtype = entry.dtype,
                            .box = piece.box,
                            .is_part = piece.box.size != entry.shape});
  }
  plan.header = encode_header(plan.tensors);
  return plan;
}

std::vector<ShardPlan> plan_shards(const Snapshot& snapshot, std::span<const Share> shares,
                                   uint32_t rank) {
  std::map<std::string_view, std::vector<size_t>> groups;
  size_t kind = 0;
  for (std::vector<size_t>& pieces : by_kind(snapshot)) {
    const Share share = kind < shares.size() ? shares[kind] : Share();
    ++kind;
    for (const size_t number : deal(snapshot, std::move(pieces), share)) {
      const Piece& piece = snapshot.pieces[number];
      const Entry& entry = snapshot.entries[piece.entry];
      const bool is_needed = volume(piece.box.size) > 0 || piece.box.size == entry.shape;
      if (is_needed) groups[entry.group].push_back(number);
    }
  }
  std::vector<ShardPlan> plans;
  for (auto& [group, pieces] : groups) {
    plans.push_back(plan_shard(shard_name(group, rank), snapshot, std::move(pieces)));
    plans.back().group = group;
  }
  return plans;
}

}  // namespace headrace::checkpoint
