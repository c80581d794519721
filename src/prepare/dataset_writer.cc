#include "prepare/dataset_writer.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "prepare/like.h"

namespace headrace {

DatasetWriter::DatasetWriter(const Place& folder, Manifest manifest,
                             const std::vector<Input>& inputs, Journal& journal, Work work,
                             Options options)
    : folder_(folder),
      manifest_(std::move(manifest)),
      inputs_(inputs),
      journal_(journal),
      work_(std::move(work)),
      options_(options),
      width_(width_of(manifest_.token_type)) {
  for (size_t i = 0; i < work_.input_digests.size(); ++i) {
    check_digest(inputs_.at(i), work_.input_digests[i]);
  }
}

void DatasetWriter::write(const Chunk& chunk) {
  for (const Record& record : chunk.records) {
    const std::string_view payload = chunk.payload_of(record);
    if (record.kind == Record::Kind::kTokens) {
      add_document(record, payload, {});
    } else if (record.kind == Record::Kind::kChatTokens) {
      add_conversation(record, payload);
    } else if (record.kind == Record::Kind::kTooLong) {
      ++work_.chat.too_long;
    } else if (record.kind == Record::Kind::kNoLoss) {
      ++work_.chat.no_loss;
    } else if (record.kind == Record::Kind::kBad) {
      add_bad(record, payload);
    } else if (record.kind == Record::Kind::kEndOfFile) {
      check_digest(inputs_[record.at.input], payload);
      work_.input_digests.emplace_back(payload);
    } else {
      ++work_.tally.empty;
    }
  }
}

// By default 16 MiB, doubling every four shards up to 1 GiB.
bool DatasetWriter::is_shard_full() const {
  const uint64_t growing = (16 * kMiB) << std::min<size_t>(work_.shards.size() / 4, 6);
  return shard_ &&
         (shard_->documents() == kMostShardDocuments ||
          shard_->token_bytes() >= (options_.shard_bytes != 0 ? options_.shard_bytes : growing));
}

// A shard ends when the next one's first document arrives, which is where a rerun starts.
void DatasetWriter::add_document(const Record& record, std::string_view stored,
                                 std::string_view loss) {
  if (is_shard_full()) {
    finish_shard();
    work_.next = record.at;
    journal_.record(work_);
  }
  if (!shard_)
    shard_.emplace(folder_, work_.shards.size(), manifest_.token_type, manifest_.chat.has_value());
  shard_->add(stored, record.at, loss);
  work_.lengths.add(static_cast<uint32_t>(stored.size() / width_));
  if (record.had_crlf) ++work_.tally.crlf_files;
}

void DatasetWriter::add_conversation(const Record& record, std::string_view payload) {
  const size_t stored_bytes = payload.size() / (width_ + 1) * width_;
  const std::string_view loss = payload.substr(stored_bytes);
  add_document(record, payload.substr(0, stored_bytes), loss);
  work_.loss_tokens += std::ranges::count(loss, '\1');
  if (record.is_truncated) ++work_.chat.truncated;
  if (record.spells_special) ++work_.chat.spell_special;
}

void DatasetWriter::add_bad(const Record& record, std::string_view problem) {
  const Input& input = inputs_[record.at.input];
  const Origin origin{{.path = input.place.key, .format = input.format}, record.at.line};
  if (first_problem_.empty()) first_problem_ = fmt::format("{}: {}", origin.text(), problem);
  if (!options_.skip_bad) {
    throw Error(Code::kInvalid, "{}", first_problem_)
        .with_hint("mend it and run this again, or give --on-error skip to count and log it");
  }
  Json entry = origin.json();
  entry["problem"] = problem;
  if (!log_) log_ = journal_.log_of(work_.shards.size()).create();
  log_->append(dump_json(entry) + "\n");
  ++work_.tally.bad;
}

void DatasetWriter::finish_shard() {
  if (log_) std::exchange(log_, nullptr)->commit();
  if (shard_) work_.shards.push_back(shard_->finish());
  shard_.reset();
}

void DatasetWriter::join_logs() const {
  const auto joined = (folder_ / kSkippedName).create();
  for (size_t shard = 0; shard < work_.shards.size(); ++shard) {
    if (!journal_.log_of(shard).stat()) continue;
    const auto log = journal_.log_of(shard).open();
    for (uint64_t at = 0; at < log->info().size; at += kMiB) {
      joined->append(read_range(*log, {at, std::min(at + kMiB, log->info().size)}));
    }
  }
  joined->commit();
}

std::string DatasetWriter::write_inputs() const {
  std::string lines;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    lines += encode_input({inputs_[i].place.key, inputs_[i].format, inputs_[i].bytes,
                           work_.input_digests.at(i), inputs_[i].place.store->query()});
  }
  (folder_ / kInputsName).write(lines);
  return digest_of(lines);
}

Error DatasetWriter::no_documents() const {
  const std::string dropped = manifest_.chat ? fmt::format("too long: {}, no assistant token: {}",
                                                           format_count(work_.chat.too_long),
                                                           format_count(work_.chat.no_loss))
                                             : "empty texts: " + format_count(work_.tally.empty);
  return Error(Code::kInvalid, "{}{}: no documents ({}, bad records: {})",
               inputs_.front().place.key, inputs_.size() > 1 ? " and the other inputs" : "",
               dropped, format_count(work_.tally.bad))
      .with_hint(first_problem_);
}

Manifest DatasetWriter::finish() {
  if (!shard_) throw no_documents();
  finish_shard();
  if (work_.tally.bad > 0) join_logs();
  manifest_.shards = work_.shards;
  manifest_.lengths = work_.lengths;
  if (manifest_.provenance) {
    manifest_.provenance->files_digest = write_inputs();
    manifest_.provenance->tally = work_.tally;
  }
  if (manifest_.chat) {
    manifest_.chat->loss_tokens = work_.loss_tokens;
    manifest_.chat->tally = work_.chat;
  }
  journal_.publish(manifest_);
  return manifest_;
}

}  // namespace headrace
