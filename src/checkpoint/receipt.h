// A rank's word that its files are durable, or that they will never be.
//
// It is two lines. The second, the declaration, lists the entries as that rank sees them. Most
// ranks see the same, so the committer reads it only from the first rank that has each.
#pragma once

#include "checkpoint/snapshot.h"

namespace headrace::checkpoint {

struct Receipt {
  // The tensors of which the rank wrote the same box.
  struct Written {
    Box box;
    std::string entries;  // Their numbers in the declaration, as progressions in JSON.
  };

  std::string id;
  uint32_t rank = 0;
  uint32_t world_size = 1;
  int64_t saved_ms = 0;
  std::optional<Error> failure;
  std::map<std::string, uint64_t> shards;  // Their sizes, by group.
  bool has_own = false;
  std::string declaration;  // A digest of it, but for its plain values.
  std::vector<Written> written;
};

struct Declaration {
  std::vector<Entry> entries;
  Configs configs;
};

// The first line. `receipt` gives the members up to `failure`.
std::string encode_receipt(const Receipt& receipt, const Snapshot& snapshot,
                           std::span<const ShardPlan> plans);
std::string encode_declaration(const Snapshot& snapshot);

// `text` must have the first line whole.
Receipt decode_receipt(std::string_view text, const std::string& origin);
Declaration decode_declaration(std::string_view text, const std::string& origin);

// How an error travels to another rank.
Json as_json(const Error& error);
Error read_error(const Field& field);
Error as_error(const std::exception_ptr& thrown);

std::string encode_own(const std::string& id, uint32_t rank, const std::string& values);
std::string decode_own(const std::string& id, uint32_t rank, std::string_view text,
                       const std::string& origin);

}  // namespace headrace::checkpoint
