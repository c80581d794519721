#include "checkpoint/receipt.h"

#include <nlohmann/json.hpp>

#include "base/checksum.h"
#include "checkpoint/names.h"

namespace headrace::checkpoint {
namespace {

constexpr std::string_view kReceiptFormat = "headrace-checkpoint-receipt";
constexpr std::string_view kDeclarationFormat = "headrace-checkpoint-declaration";
constexpr std::string_view kOwnFormat = "headrace-checkpoint-rank";

Json written_in(const Snapshot& snapshot, std::span<const ShardPlan> plans) {
  std::map<Box, std::vector<uint32_t>> by_box;
  for (const ShardPlan& plan : plans) {
    for (const size_t number : plan.pieces) {
      const Piece& piece = snapshot.pieces[number];
      by_box[piece.box].push_back(static_cast<uint32_t>(piece.entry));
    }
  }
  Json written = Json::array();
  for (auto& [box, entries] : by_box) {
    std::ranges::sort(entries);
    written.push_back({{"offset", box.offset},
                       {"size", box.size},
                       {"entries", dump_json(as_progressions(entries))}});
  }
  return written;
}

}  // namespace

std::string encode_receipt(const Receipt& receipt, const Snapshot& snapshot,
                           std::span<const ShardPlan> plans) {
  std::string facts;
  for (const Entry& entry : snapshot.entries) {
    for (const std::string_view text :
         {std::string_view(entry.name), std::string_view(entry.same_as),
          std::string_view(entry.group), entry.dtype.name}) {
      append_value(facts, text.size());
      facts += text;
    }
    append_value(facts, entry.shape.size());
    for (const uint64_t size : entry.shape) append_value(facts, size);
  }
  Json head = {{"id", receipt.id},
               {"rank", receipt.rank},
               {"world_size", receipt.world_size},
               {"saved_ms", receipt.saved_ms},
               {"shards", Json::object()},
               {"has_own", !snapshot.own.empty()},
               {"declaration", digest_of(facts)},
               {"written", written_in(snapshot, plans)}};
  if (receipt.failure) head["failure"] = as_json(*receipt.failure);
  for (const ShardPlan& plan : plans) head["shards"][plan.group] = plan.bytes();
  return encode_document(kReceiptFormat, std::move(head));
}

std::string encode_declaration(const Snapshot& snapshot) {
  Json root = {{"entries", Json::array()}, {"configs", snapshot.configs}};
  Json& entries = root["entries"];
  for (const Entry& entry : snapshot.entries) {
    Json& added = entries.emplace_back(as_json(entry));
    if (entry.is_tensor()) added["shape"] = entry.shape;
  }
  return encode_document(kDeclarationFormat, std::move(root));
}

Receipt decode_receipt(std::string_view text, const std::string& origin) {
  const Field root = decode_document(kReceiptFormat, text.substr(0, text.find('\n')), origin);
  const uint64_t world_size = root["world_size"].integer(1, kMostRanks);
  Receipt receipt{.id = root["id"].text(),
                  .rank = static_cast<uint32_t>(root["rank"].integer(0, world_size - 1)),
                  .world_size = static_cast<uint32_t>(world_size),
                  .saved_ms = static_cast<int64_t>(root["saved_ms"].integer(0, kLastStep)),
                  .has_own = root["has_own"].boolean(),
                  .declaration = root["declaration"].text()};
  if (const auto failure = root.find("failure")) receipt.failure = read_error(*failure);
  for (const auto& [group, bytes] : root["shards"].members()) {
    if (!is_group(group)) throw bytes.complaint("is not a plain word");
    receipt.shards[group] = bytes.integer();
  }
  for (const Field& written : root["written"].elements()) {
    receipt.written.push_back(
        {{read_shape(written["offset"]), read_shape(written["size"])}, written["entries"].text()});
  }
  return receipt;
}

Declaration decode_declaration(std::string_view text, const std::string& origin) {
  const Field root = decode_document(kDeclarationFormat, text.substr(text.find('\n') + 1), origin);
  Declaration declaration{.configs = read_configs(root["configs"])};
  for (const Field& field : root["entries"].elements()) {
    Entry& entry = declaration.entries.emplace_back(read_entry(field));
    if (entry.is_tensor()) entry.shape = read_shape(field["shape"]);
    if (!is_within_limits(entry.shape)) throw field.complaint("is too large");
  }
  return declaration;
}

Json as_json(const Error& error) {
  return {{"is_usage", error.code() == Code::kUsage},
          {"message", error.what()},
          {"hint", error.hint()}};
}

Error read_error(const Field& field) {
  return Error(field["is_usage"].boolean() ? Code::kUsage : Code::kIo, "{}",
               field["message"].text())
      .with_hint(field["hint"].text());
}

Error as_error(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {Code::kIo, "out of memory"};
  } catch (const std::system_error& error) {
    return {Code::kIo, "{}", error.what()};
  } catch (...) {  // Python's cannot be looked at without its lock.
    return {Code::kCancelled, "the save was interrupted"};
  }
}

std::string encode_own(const std::string& id, uint32_t rank, const std::string& values) {
  return encode_document(kOwnFormat, {{"id", id}, {"rank", rank}, {"values", Json::parse(values)}});
}

std::string decode_own(const std::string& id, uint32_t rank, std::string_view text,
                       const std::string& origin) {
  const Field root = decode_document(kOwnFormat, text, origin);
  if (root["id"].text() != id || root["rank"].integer() != rank) {
    throw root.complaint("belongs to another rank or checkpoint");
  }
  return dump_json(root["values"].json());
}

}  // namespace headrace::checkpoint
