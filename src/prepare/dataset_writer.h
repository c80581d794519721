// Takes tokenized chunks in order, and turns them into shards and at last a manifest.
#pragma once

#include <memory>
#include <optional>

#include "dataset/shard_writer.h"
#include "prepare/chunk.h"
#include "prepare/journal.h"

namespace headrace {

class DatasetWriter {
 public:
  struct Options {
    bool skip_bad = false;
    uint64_t shard_bytes = 0;  // 0: growing, so that a kill loses a small part of the work.
  };

  // `manifest` has what is known before the inputs are read. Keeps references to its arguments.
  DatasetWriter(const Place& folder, Manifest manifest, const std::vector<Input>& inputs,
                Journal& journal, Work work, Options options);

  // Throws kInvalid for a bad record, unless those are skipped.
  void write(const Chunk& chunk);

  Manifest finish();

 private:
  void add_document(const Record& record, std::string_view stored, std::string_view loss);
  void add_conversation(const Record& record, std::string_view payload);
  void add_bad(const Record& record, std::string_view problem);
  bool is_shard_full() const;
  void finish_shard();
  Error no_documents() const;
  void join_logs() const;
  std::string write_inputs() const;

  const Place& folder_;
  Manifest manifest_;
  const std::vector<Input>& inputs_;
  Journal& journal_;
  Work work_;
  Options options_;
  size_t width_;
  std::optional<ShardWriter> shard_;
  std::unique_ptr<Writer> log_;
  std::string first_problem_;
};

}  // namespace headrace
