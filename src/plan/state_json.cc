// A state as JSON. It always has the same four members, the run being JSON text inside one of them,
// because checkpointers that load in place keep only the nested keys of a fresh state.
//
// An edit lists weights and epochs by source number, with null for a source that
// it does not have, which keeps a thousand sources and dozens of edits under a megabyte. Each
// list of documents stands once, however many edits use it.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "plan/run.h"

namespace headrace {
namespace {

constexpr std::string_view kFormat = "headrace-loader-state";

Json encode_source(const std::string& name, const SourceFacts& facts) {
  Json source = {{"name", name},
                 {"documents", facts.documents},
                 {"tokens", facts.tokens},
                 {"content", facts.content},
                 {"tokenizer", facts.tokenizer},
                 {"place", facts.place}};
  if (!facts.chat_template.empty()) source["chat_template"] = facts.chat_template;
  if (facts.is_media()) {
    source["media"] = {{"contract", facts.contract},
                       {"measure", facts.measure},
                       {"block_tokens", facts.block_tokens}};
  }
  for (const auto& [key, size] : facts.counts) {
    source["counts"].push_back({{"key", key}, {"tokens", size.tokens}, {"rows", size.rows}});
  }
  return source;
}

// The gap before each run, and its size, in turn.
Json encode_list(const DocumentList& list) {
  Json numbers = Json::array();
  uint64_t end = 0;
  for (const Interval& run : list.runs()) {
    numbers.push_back(run.begin - std::exchange(end, run.end));
    numbers.push_back(run.size());
  }
  return numbers;
}

DocumentList decode_list(const Field& field) {
  // A Field for each of millions of numbers would take seconds.
  const Json& numbers = field.json();
  if (!numbers.is_array() || numbers.size() % 2 != 0)
    throw field.complaint("is not a list of documents");
  std::vector<Interval> runs(numbers.size() / 2);
  uint64_t end = 0;
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (!numbers[i].is_number_unsigned() || numbers[i].get<uint64_t>() > kMostRows - end) {
      throw field.complaint("is not a list of documents");
    }
    end += numbers[i].get<uint64_t>();
    (i % 2 == 0 ? runs[i / 2].begin : runs[i / 2].end) = end;
  }
  return DocumentList(std::move(runs));
}

Json encode_filter(const Filter& filter, std::vector<DocumentList>& lists) {
  const auto number_of = [&lists](const DocumentList& list) {
    if (std::ranges::find(lists, list) == lists.end()) lists.push_back(list);
    return std::ranges::find(lists, list) - lists.begin();
  };
  Json result = {{"min_length", filter.min_length}};
  if (filter.max_length != kNever) result["max_length"] = filter.max_length;
  if (filter.include) result["include"] = number_of(*filter.include);
  if (filter.exclude) result["exclude"] = number_of(*filter.exclude);
  return result;
}

Filter decode_filter(const Field& field, const std::vector<DocumentList>& lists) {
  const auto list_at = [&](std::string_view key) -> std::optional<DocumentList> {
    const auto number = field.find(key);
    if (!number) return std::nullopt;
    if (number->integer() >= lists.size()) throw number->complaint("is not one of the lists");
    return lists[number->integer()];
  };
  Filter filter{.include = list_at("include"), .exclude = list_at("exclude")};
  read_length_limits(field, filter);
  return filter;
}

void encode_long_documents(const std::optional<LongDocuments>& long_documents, Json& table) {
  if (!long_documents) return;
  Json& entry = table["long_documents"];
  entry["weight"] = long_documents->weight;
  if (long_documents->min_length != 0) entry["min_length"] = long_documents->min_length;
  if (!long_documents->sources.empty()) entry["sources"] = long_documents->sources;
}

Json encode_edit(const Edit& edit, const Run& run, std::vector<DocumentList>& lists) {
  const Curriculum& curriculum = edit.curriculum;
  Json result = {{"from_step", edit.from_step},
                 {"seq_len", curriculum.seq_len},
                 {"global_batch", curriculum.global_batch},
                 {"lanes", curriculum.lanes}};
  Json& weights = result["weights"];
  Json& max_epochs = result["max_epochs"];
  for (const auto& source : run.sources) {
    const auto share = curriculum.sources.find(source.first);
    const bool has = share != curriculum.sources.end();
    weights.push_back(has ? Json(share->second.weight) : Json());
    max_epochs.push_back(has ? share->second.max_epochs : 0);
    if (has && share->second.filter != Filter()) {
      result["filters"][source.first] = encode_filter(share->second.filter, lists);
    }
  }
  if (curriculum.balance != 1) result["balance"] = curriculum.balance;
  encode_long_documents(curriculum.long_documents, result);
  for (const Phase& phase : curriculum.phases) {
    Json entry = {{"from_step", phase.from_step},
                  {"ramp_steps", phase.ramp_steps},
                  {"weights", phase.weights}};
    if (phase.seq_len != 0) entry["seq_len"] = phase.seq_len;
    if (phase.global_batch != 0) entry["global_batch"] = phase.global_batch;
    if (phase.balance != 0) entry["balance"] = phase.balance;
    encode_long_documents(phase.long_documents, entry);
    result["phases"].push_back(std::move(entry));
  }
  return result;
}

EpochSize decode_count(const Field& field, const Run& run) {
  EpochSize size{.tokens = field["tokens"].integer(1, kMostRows * kHeaviestLongWeight)};
  for (const Field& rows : field["rows"].elements())
    size.rows.push_back(rows.integer(0, kMostRows));
  if (size.rows.size() !=
          std::max<size_t>(run.bucket_lengths.size(), 1) * run.shuffle.buckets.groups ||
      size.all_rows() == 0) {
    throw field["rows"].complaint("must have a number for each bucket, and not only zeros");
  }
  if (!run.bucket_lengths.empty() &&
      size.tokens > Uint128{size.all_rows()} * run.bucket_lengths.back()) {
    throw field["tokens"].complaint("is more than its rows hold");
  }
  return size;
}

void decode_sources(const Field& sources, Run& run) {
  for (const Field& source : sources.elements()) {
    const std::string& name = source["name"].text();
    if (!run.sources.empty() && name <= run.sources.rbegin()->first) {
      throw source.complaint("is out of order");
    }
    SourceFacts& facts = run.sources[name];
    facts.documents = source["documents"].integer(1, kMostRows);
    facts.tokens = source["tokens"].integer(1, kMostRows);
    facts.content = source["content"].text();
    facts.tokenizer = source["tokenizer"].text();
    facts.place = source["place"].text();
    if (const auto hash = source.find("chat_template")) facts.chat_template = hash->text();
    if (const auto media = source.find("media")) {
      facts.contract = (*media)["contract"].text();
      facts.measure = (*media)["measure"].text();
      facts.block_tokens = (*media)["block_tokens"].integer(1, kMostRows);
    }
    if (const auto counts = source.find("counts")) {
      for (const Field& entry : counts->elements()) {
        facts.counts[entry["key"].integer()] = decode_count(entry, run);
      }
    }
  }
}

Edit decode_edit(const Field& field, const Run& run, const std::vector<DocumentList>& lists) {
  Edit edit;
  edit.from_step = run.edits.empty()
                       ? field["from_step"].integer(0, 0)
                       : field["from_step"].integer(run.edits.back().from_step + 1, kMostRows);
  const std::vector<Field> weights = field["weights"].elements();
  const std::vector<Field> max_epochs = field["max_epochs"].elements();
  if (weights.size() != run.sources.size() || max_epochs.size() != run.sources.size()) {
    throw field.complaint("must have a weight and max_epochs for each source");
  }
  size_t number = 0;
  for (const auto& source : run.sources) {
    if (!weights[number].json().is_null()) {
      edit.curriculum.sources[source.first] = {read_weight(weights[number]),
                                               max_epochs[number].integer(0, kMostRows)};
    }
    ++number;
  }
  if (const auto filters = field.find("filters")) {
    for (const auto& [name, filter] : filters->members()) {
      if (!edit.curriculum.sources.contains(name)) throw filter.complaint("is not a source's");
      edit.curriculum.sources[name].filter = decode_filter(filter, lists);
    }
  }
  read_schedule(field, run.shuffle.packing, edit.curriculum);
  if (!run.bucket_lengths.empty())
    check_buckets(field, run.shuffle, run.bucket_lengths, edit.curriculum);
  return edit;
}

// All but the sources and the edits.
Json encode_settings(const Run& run) {
  Json state = {{"seed", run.shuffle.seed}, {"packing", name_of(run.shuffle.packing)}};
  state["pad_id"] = run.pad_id;
  if (run.shuffle.block_tokens != 0) state["block_tokens"] = run.shuffle.block_tokens;
  if (run.shuffle.window_blocks != 0) state["window_blocks"] = run.shuffle.window_blocks;
  if (const Buckets& buckets = run.shuffle.buckets; run.shuffle.packing == Packing::kBucket) {
    state["buckets"] = buckets.lengths.empty() ? Json(buckets.most) : Json(buckets.lengths);
    state["one_per_row"] = buckets.one_per_row;
  }
  if (run.shuffle.has_buckets()) state["bucket_lengths"] = run.bucket_lengths;
  if (run.shuffle.buckets.is_keyed()) {
    state["bucket_by"] = run.shuffle.buckets.keys();
    state["bucket_groups"] = run.shuffle.buckets.groups;
  }
  for (const Interval& skip : run.skips) {
    state["skips"].push_back({{"from_step", skip.begin}, {"steps", skip.size()}});
  }
  return state;
}

Json describe_edit(const Edit& edit, const Run& run) {
  std::vector<DocumentList> lists;
  Json result = encode_edit(edit, run, lists);
  for (const auto& [name, share] : edit.curriculum.sources) {
    Json& source = result["sources"][name];
    if (share.filter != Filter()) source = encode_filter(share.filter, lists);
    for (const char* key : {"include", "exclude"}) {
      if (!source.contains(key)) continue;
      const DocumentList& list = lists[source[key].get<size_t>()];
      source[key] = {{"documents", list.size()}, {"hash", fmt::format("{:016x}", list.key())}};
    }
    source["weight"] = share.weight;
    if (share.max_epochs != 0) source["max_epochs"] = share.max_epochs;
  }
  for (const char* key : {"weights", "max_epochs", "filters"}) result.erase(key);
  return result;
}

}  // namespace

Json describe_run(const Run& run) {
  Json result = encode_settings(run);
  for (const auto& [name, facts] : run.sources) {
    result["sources"][name] = {{"documents", facts.documents},
                               {"tokens", facts.tokens},
                               {"fingerprint", facts.content},
                               {"tokenizer", facts.tokenizer},
                               {"chat_template", facts.chat_template}};
    if (facts.is_media())
      result["sources"][name]["media"] = Json::parse(facts.contract, nullptr, false);
  }
  for (const Edit& edit : run.edits) result["edits"].push_back(describe_edit(edit, run));
  return result;
}

std::string encode_state(const Run& run, uint64_t step) {
  Json state = encode_settings(run);
  for (const auto& [name, facts] : run.sources) {
    state["sources"].push_back(encode_source(name, facts));
  }
  for (const Interval& skip : run.called_skips)
    state["called"]["skips"].push_back({{"from_step", skip.begin}, {"steps", skip.size()}});
  std::vector<DocumentList> lists;
  for (const Edit& edit : run.edits) state["edits"].push_back(encode_edit(edit, run, lists));
  for (const DocumentList& list : lists) state["lists"].push_back(encode_list(list));
  return dump_json(
      {{"format", kFormat}, {"version", kOrderVersion}, {"step", step}, {"run", dump_json(state)}});
}

State decode_state(std::string_view text, const std::string& origin) {
  if (text.size() > kLargestStateBytes) {
    throw Error(Code::kState, "{}: is larger than {}", origin, format_size(kLargestStateBytes));
  }
  const Field root = Field::parse(text, origin, Code::kState);
  const auto format = root.find("format");
  if (!format || !format->is_text() || format->text() != kFormat) {
    throw root.complaint("is not what a loader's state_dict() returns");
  }
  if (const uint64_t version = root["version"].integer(1); version > kOrderVersion) {
    throw root.complaint(fmt::format("has version {}, from a newer Headrace", version))
        .with_hint("upgrade Headrace");
  }
  State state;
  state.step = root["step"].integer(0, kMostRows);
  const Field run = Field::parse(root["run"].text(), origin, Code::kState);
  state.run.shuffle = read_shuffle(run);
  state.run.pad_id = static_cast<uint32_t>(run["pad_id"].integer(0, ~0U));
  if (state.run.shuffle.has_buckets())
    state.run.bucket_lengths = read_bucket_lengths(run["bucket_lengths"]);
  if (Buckets& buckets = state.run.shuffle.buckets; buckets.is_keyed())
    buckets.groups = static_cast<uint32_t>(run["bucket_groups"].integer(1, kMostGroups));
  state.run.skips = read_skips(run);
  if (const auto called = run.find("called")) state.run.called_skips = read_skips(*called);
  decode_sources(run["sources"], state.run);
  std::vector<DocumentList> lists;
  if (const auto found = run.find("lists")) {
    for (const Field& list : found->elements()) lists.push_back(decode_list(list));
  }
  for (const Field& edit : run["edits"].elements()) {
    state.run.edits.push_back(decode_edit(edit, state.run, lists));
  }
  if (state.run.edits.empty()) throw run["edits"].complaint("is empty");
  return state;
}

}  // namespace headrace
