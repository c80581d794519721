#include "checkpoint/assemble.h"

#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/text.h"

namespace headrace::checkpoint {
namespace {

std::string kind_of(const Entry& entry) {
  if (!entry.is_tensor()) return "a plain value";
  return fmt::format("{} {} in the group {}", entry.dtype.name, format_shape(entry.shape),
                     quote(entry.group));
}

class Assembly {
 public:
  bool knows(const Receipt& receipt) const { return declared_.contains(receipt.declaration); }

  void declare(const Receipt& receipt, Declaration declaration) {
    std::vector<size_t>& numbers = declared_[receipt.declaration];
    manifest_.configs.merge(declaration.configs);
    for (Entry& entry : declaration.entries) {
      const auto [found, is_new] = numbers_.emplace(entry.name, manifest_.entries.size());
      numbers.push_back(found->second);
      if (is_new) {
        manifest_.entries.push_back(std::move(entry));
        facts_.push_back({.first_rank = receipt.rank});
      } else if (const Entry& known = manifest_.entries[found->second];
                 kind_of(known) != kind_of(entry)) {
        throw Error(Code::kUsage, "{} is {} on rank {}, and {} on rank {}", quote(entry.name),
                    kind_of(known), facts_[found->second].first_rank, kind_of(entry), receipt.rank)
            .with_hint("a plain tensor counts as a replica; make a sharded one a DTensor");
      }
    }
  }

  void add(const Receipt& receipt) {
    for (const auto& [group, bytes] : receipt.shards)
      manifest_.shards[group].push_back(receipt.rank);
    for (const Receipt::Written& written : receipt.written) {
      const auto [found, is_new] =
          set_numbers_.emplace(receipt.declaration + written.entries, sets_.size());
      if (is_new) {
        const std::vector<size_t>& numbers = declared_.at(receipt.declaration);
        const Field list = Field::parse(written.entries, "a receipt", Code::kCorrupt);
        for (const uint32_t number : read_progressions(list, numbers.size())) {
          facts_[numbers[number]].sets.push_back(sets_.size());
        }
        sets_.emplace_back();
      }
      sets_[found->second].push_back({written.box, receipt.rank});
    }
  }

  Manifest finish() && {
    for (size_t number = 0; number < manifest_.entries.size(); ++number) {
      Entry& entry = manifest_.entries[number];
      if (!entry.is_tensor()) continue;
      if (entry.same_as.empty()) {
        entry.layout = layout_of(entry, facts_[number].sets);
        continue;
      }
      const auto found = numbers_.find(entry.same_as);
      if (found == numbers_.end() || found->second >= number ||
          kind_of(manifest_.entries[found->second]) != kind_of(entry)) {
        throw Error(Code::kUsage, "{} is tied to no earlier tensor like it", quote(entry.name));
      }
      const Entry& other = manifest_.entries[found->second];
      entry.layout = other.layout;
      entry.same_as = other.stored_name();
    }
    return std::move(manifest_);
  }

 private:
  struct Facts {
    uint32_t first_rank;
    std::vector<size_t> sets;
  };

  size_t layout_of(const Entry& entry, const std::vector<size_t>& sets) {
    const auto [known, is_new] = layouts_by_sets_.emplace(std::pair(entry.shape, sets), 0);
    if (!is_new) return known->second;
    std::vector<Chunk> chunks;
    for (const size_t set : sets) chunks.insert(chunks.end(), sets_[set].begin(), sets_[set].end());
    if (!std::ranges::all_of(chunks,
                             [&](const Chunk& c) { return is_inside(c.box, entry.shape); })) {
      throw Error(Code::kUsage, "a part of tensor {} lies outside it", quote(entry.name));
    }
    Layout layout(entry.shape, std::move(chunks));
    if (const std::string flaw = layout.flaw(); !flaw.empty()) {
      throw Error(Code::kUsage, "the ranks do not make up tensor {}: {}", quote(entry.name), flaw)
          .with_hint("every rank that holds a part of it must save it");
    }
    const auto [found, is_distinct] =
        layouts_by_text_.emplace(dump_json(layout.as_json()), manifest_.layouts.size());
    if (is_distinct) manifest_.layouts.push_back(std::move(layout));
    return known->second = found->second;
  }

  Manifest manifest_;
  std::vector<Facts> facts_;                         // Of each entry.
  std::unordered_map<std::string, size_t> numbers_;  // Of the entries, by name.
  std::unordered_map<std::string, std::vector<size_t>> declared_;
  // A set is some tensors that ranks name together. Each has all of the set's chunks.
  std::unordered_map<std::string, size_t> set_numbers_;
  std::vector<std::vector<Chunk>> sets_;
  std::map<std::pair<Shape, std::vector<size_t>>, size_t> layouts_by_sets_;
  std::unordered_map<std::string, size_t> layouts_by_text_;
};

}  // namespace

Manifest assemble(std::span<const Receipt> receipts,
                  const std::function<Declaration(uint32_t rank)>& declaration_of) {
  Assembly assembly;
  for (const Receipt& receipt : receipts) {
    if (!assembly.knows(receipt)) assembly.declare(receipt, declaration_of(receipt.rank));
    assembly.add(receipt);
  }
  Manifest manifest = std::move(assembly).finish();
  manifest.id = receipts[0].id;
  manifest.world_size = static_cast<uint32_t>(receipts.size());
  manifest.saved_ms = receipts[0].saved_ms;
  manifest.has_own = std::ranges::all_of(receipts, &Receipt::has_own);
  return manifest;
}

}  // namespace headrace::checkpoint
