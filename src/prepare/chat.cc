#include "prepare/chat.h"

#include <simdjson.h>

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "prepare/tokenize.h"

namespace headrace {
namespace {

constexpr uint64_t kLargestTemplateBytes = 4 * kMiB;

std::string read_template(const Place& file) {
  const std::string stored = file.read(kLargestTemplateBytes);
  if (!simdjson::validate_utf8(stored)) {
    throw Error(Code::kInvalid, "{}: is not UTF-8; save it so", file.key);
  }
  if (without_bom(stored).empty()) throw Error(Code::kInvalid, "{}: is empty", file.key);
  return std::string(without_bom(stored));
}

void check_sizes(const Rendered& rendered, size_t count, const std::string& name) {
  const auto& [ids, lengths] = rendered.encoded;
  if (lengths.size() != count || rendered.problems.size() != count ||
      rendered.spell_special.size() != count || rendered.loss.size() != ids.size() ||
      std::reduce(lengths.begin(), lengths.end(), size_t{0}) != ids.size()) {
    throw Error(Code::kInvalid, "{}: did not give ids for each conversation", name);
  }
}

Record& add_conversation(Chunk& out, RecordAt at, std::span<const uint32_t> ids,
                         std::string_view loss, const ChatTokenizer& tokenizer, TokenType type) {
  const ChatInfo& chat = tokenizer.chat;
  const bool is_long = chat.max_length != 0 && ids.size() > chat.max_length;
  if (is_long && !chat.truncate) return out.end_record(Record::Kind::kTooLong, at);
  const size_t length = is_long ? chat.max_length : ids.size();
  // Nothing predicts the first token.
  if (loss.find('\1', 1) >= length) {
    return out.end_record(is_long ? Record::Kind::kTooLong : Record::Kind::kNoLoss, at);
  }
  append_ids(ids.first(length), tokenizer.info, type, out.bytes);
  out.bytes.append(loss.substr(0, length));
  Record& record = out.end_record(Record::Kind::kChatTokens, at);
  record.is_truncated = is_long;
  return record;
}

}  // namespace

std::optional<ChatInfo> chat_settings(const ChatOptions& options, ChatInfo base,
                                      const Opener& opener) {
  for (const auto& [flag, is_set] : {std::pair("--chat-template", !options.template_file.empty()),
                                     {"--template-args", !options.arguments.empty()},
                                     {"--template-date", !options.date.empty()},
                                     {"--max-length", options.max_length.has_value()},
                                     {"--too-long", !options.too_long.empty()},
                                     {"--refuse-special", options.refuse_special}}) {
    if (is_set && !options.enabled) throw Error(Code::kUsage, "{} goes with --chat", flag);
  }
  if (!options.enabled) return std::nullopt;
  if (!options.template_file.empty()) {
    base.template_text = read_template(opener(options.template_file));
    base.tool_template.clear();
    base.template_file = options.template_file;
  }
  if (!options.arguments.empty()) base.arguments = options.arguments;
  if (!options.date.empty()) base.date = options.date;
  base.max_length = options.max_length.value_or(base.max_length);
  base.refuse_special = base.refuse_special || options.refuse_special;
  if (const std::string rule = lower_case(options.too_long); !rule.empty()) {
    if (rule != "drop" && rule != "truncate") {
      throw Error(Code::kUsage, "too_long must be one of drop, truncate, not {}",
                  quote(options.too_long));
    }
    if (base.max_length == 0) throw Error(Code::kUsage, "--too-long goes with --max-length");
    base.truncate = rule == "truncate";
  }
  base.truncate = base.truncate && base.max_length != 0;
  base.loss_tokens = 0;
  base.tally = {};
  return base;
}

Chunk tokenize_chat(const Chunk& conversations, const ChatTokenizer& tokenizer, TokenType type) {
  std::vector<std::string_view> batch;
  for (const Record& record : conversations.records) {
    if (record.kind == Record::Kind::kConversation) {
      batch.push_back(conversations.payload_of(record));
    }
  }
  const Rendered rendered = batch.empty() ? Rendered{} : tokenizer.encode(batch);
  check_sizes(rendered, batch.size(), tokenizer.info.name);

  Chunk out{.input_bytes_done = conversations.input_bytes_done};
  out.bytes.reserve(rendered.loss.size() * (width_of(type) + 1));
  size_t number = 0;
  size_t first = 0;
  for (const Record& record : conversations.records) {
    if (record.kind != Record::Kind::kConversation) {
      out.add(record.kind, record.at, conversations.payload_of(record));
      continue;
    }
    const size_t length = rendered.encoded.lengths[number];
    if (rendered.problems[number].empty()) {
      add_conversation(out, record.at, std::span(rendered.encoded.ids).subspan(first, length),
                       std::string_view(rendered.loss).substr(first, length), tokenizer, type)
          .spells_special = rendered.spell_special[number];
    } else {
      out.add(Record::Kind::kBad, record.at, rendered.problems[number]);
    }
    first += length;
    ++number;
  }
  return out;
}

}  // namespace headrace
