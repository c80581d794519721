// A state as JSON. It always has the same four members, the run being JSON text inside one of them,
// because checkpointers that load in place keep only the nested keys of a fresh state.
//
// An edit lists weights and epochs by source number, with null for a source that
// it does not have, which keeps a thousand sources and dozens of edits under a megabyte.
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
  for (const auto& [seq_len, rows] : facts.counted_rows) {
    source["counted_rows"].push_back({{"seq_len", seq_len}, {"rows", rows}});
  }
  return source;
}

Json encode_edit(const Edit& edit, const Run& run) {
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
  }
  for (const Phase& phase : curriculum.phases) {
    Json entry = {{"from_step", phase.from_step},
                  {"ramp_steps", phase.ramp_steps},
                  {"weights", phase.weights}};
    if (phase.seq_len != 0) entry["seq_len"] = phase.seq_len;
    if (phase.global_batch != 0) entry["global_batch"] = phase.global_batch;
    result["phases"].push_back(std::move(entry));
  }
  return result;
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
    if (const auto counted = source.find("counted_rows")) {
      for (const Field& entry : counted->elements()) {
        facts.counted_rows[static_cast<uint32_t>(entry["seq_len"].integer(1, kLongestRow))] =
            entry["rows"].integer(1, facts.tokens);
      }
    }
  }
}

Edit decode_edit(const Field& field, const Run& run) {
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
  read_schedule(field, edit.curriculum);
  return edit;
}

}  // namespace

std::string encode_state(const Run& run, uint64_t step) {
  Json state = {{"seed", run.shuffle.seed}, {"packing", name_of(run.shuffle.packing)}};
  state["pad_id"] = run.pad_id;
  if (run.shuffle.block_tokens != 0) state["block_tokens"] = run.shuffle.block_tokens;
  if (run.shuffle.window_blocks != 0) state["window_blocks"] = run.shuffle.window_blocks;
  for (const auto& [name, facts] : run.sources) {
    state["sources"].push_back(encode_source(name, facts));
  }
  for (const Edit& edit : run.edits) state["edits"].push_back(encode_edit(edit, run));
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
  decode_sources(run["sources"], state.run);
  for (const Field& edit : run["edits"].elements()) {
    state.run.edits.push_back(decode_edit(edit, state.run));
  }
  if (state.run.edits.empty()) throw run["edits"].complaint("is empty");
  return state;
}

}  // namespace headrace
