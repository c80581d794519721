#include "prepare/like.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "base/workers.h"

namespace headrace {
namespace {

constexpr size_t kMostNamed = 10;
constexpr unsigned kLooksAtOnce = 32;
constexpr std::string_view kHint =
    "restore them, or give their new place as the input; without --like, any inputs will do";

// Empty for a name on the hub.
std::string path_of(const std::string& tokenizer) {
  std::error_code problem;
  return tokenizer == "bytes" ? "" : std::filesystem::canonical(tokenizer, problem).string();
}

void take_recorded(const Manifest& manifest, const Provenance& made, PrepareOptions& options) {
  const auto recorded = [&made](const char* name, const std::string& otherwise = "") {
    const auto found = made.options.find(name);
    return found == made.options.end() ? otherwise : found->second;
  };
  if (options.format == "auto") options.format = recorded("format", "auto");
  if (options.dtype == "auto") options.dtype = recorded("dtype", "auto");
  if (options.on_error.empty()) options.on_error = recorded("on_error");
  if (options.shard_bytes == 0) options.shard_bytes = parse_size(recorded("shard_size", "0"));
  if (options.extract.text_field == "text") options.extract.text_field = made.text_field;
  options.extract.keep_crlf = options.extract.keep_crlf || recorded("keep_crlf") == "true";
  options.eos = options.eos && recorded("eos") != "false";
  options.special_tokens = options.special_tokens && recorded("special_tokens") != "false";
  options.chat.enabled = options.chat.enabled || manifest.chat.has_value();
  if (!options.tokenizer.name.empty() || !manifest.tokenizer) return;
  options.tokenizer.name = manifest.tokenizer->name;
  if (const std::string path = recorded("tokenizer_path");
      !path.empty() && path != path_of(options.tokenizer.name) && !path_of(path).empty())
    options.tokenizer.name = path;
  if (!options.tokenizer.eos_token && made.options.contains("eos_token")) {
    options.tokenizer.eos_token = recorded("eos_token");
  }
}

// One that is missing has no version, and kNever bytes.
std::vector<Input> look_at(const std::vector<InputFile>& files, const Opener& opener) {
  std::vector<Input> inputs(files.size());
  const bool any_remote =
      std::ranges::any_of(files, [](const InputFile& file) { return has_scheme(file.path); });
  parallel_for(files.size(), any_remote ? kLooksAtOnce : 1, [&](size_t i) {
    inputs[i] = {.place = opener(files[i].path + files[i].query), .bytes = kNever};
    if (const auto found = inputs[i].place.stat(); found && !found->is_folder) {
      inputs[i].bytes = found->size;
      inputs[i].version = found->version;
    }
  });
  return inputs;
}

void check_sizes(const std::vector<Input>& inputs, const std::vector<InputFile>& files,
                 const std::string& dataset) {
  if (inputs.size() != files.size()) {
    throw Error(Code::kChanged, "{}: was made from {} files, and the inputs given are {}", dataset,
                format_count(files.size()), format_count(inputs.size()));
  }
  std::string named;
  size_t count = 0;
  for (size_t i = 0; i < files.size(); ++i) {
    if (inputs[i].bytes == files[i].bytes || ++count > kMostNamed) continue;
    named += fmt::format("{}{} {}", count > 1 ? "; " : "", inputs[i].place.key,
                         inputs[i].bytes == kNever ? "is missing"
                                                   : fmt::format("has {} bytes, and had {}",
                                                                 format_count(inputs[i].bytes),
                                                                 format_count(files[i].bytes)));
  }
  if (count == 0) return;
  if (count > kMostNamed) named += fmt::format("; and {} more", format_count(count - kMostNamed));
  throw Error(Code::kChanged, "{}: its inputs are not what they were: {}", dataset, named)
      .with_hint(std::string(kHint));
}

}  // namespace

std::map<std::string, std::string> options_to_record(const PrepareOptions& options) {
  std::map<std::string, std::string> result;
  if (lower_case(options.format) != "auto") result["format"] = lower_case(options.format);
  if (lower_case(options.dtype) != "auto") result["dtype"] = lower_case(options.dtype);
  if (lower_case(options.on_error) == "skip") result["on_error"] = "skip";
  if (options.shard_bytes != 0) result["shard_size"] = std::to_string(options.shard_bytes);
  if (options.extract.keep_crlf) result["keep_crlf"] = "true";
  if (!options.eos) result["eos"] = "false";
  if (!options.special_tokens) result["special_tokens"] = "false";
  if (options.tokenizer.eos_token) result["eos_token"] = *options.tokenizer.eos_token;
  if (const std::string path = path_of(options.tokenizer.name);
      !path.empty() && !options.tokenizer.name.starts_with('/'))
    result["tokenizer_path"] = path;
  return result;
}

Original find_original(const PrepareOptions& options, const Opener& opener) {
  const auto dataset = std::make_shared<const Dataset>(opener(options.like), opener);
  const Manifest& manifest = dataset->manifest();
  if (!manifest.provenance || !manifest.tokenizer) {
    throw Error(Code::kInvalid, "{}: records no inputs, since `prepare` did not make it",
                dataset->place().key);
  }
  const Provenance& made = *manifest.provenance;
  Original original{.options = options, .chat = manifest.chat.value_or(ChatInfo())};
  take_recorded(manifest, made, original.options);
  if (options.tokenizer.name.empty()) {
    original.tokenizer_hash = manifest.tokenizer->hash;
    if (!options.tokenizer.eos_token) original.eos_id = manifest.tokenizer->eos_id;
  } else if (original.chat.template_file.empty()) {
    original.chat.template_text.clear();
    original.chat.tool_template.clear();
  }

  const Origins origins(dataset);
  std::vector<InputFile> files;
  while (files.size() < made.files) files.push_back(origins.input(files.size()));
  if (options.inputs.empty()) {
    original.inputs = look_at(files, opener);
    original.given = made.given;
  } else {
    std::vector<Place> patterns(options.inputs.size());
    std::ranges::transform(options.inputs, patterns.begin(), opener);
    original.inputs = find_inputs(patterns, opener(options.output), std::nullopt);
  }
  check_sizes(original.inputs, files, dataset->place().key);
  const std::optional<InputFormat> format = input_format_named(lower_case(original.options.format));
  for (size_t i = 0; i < files.size(); ++i) {
    original.inputs[i].format = format.value_or(files[i].format);
    original.inputs[i].guessed = !format;
    original.inputs[i].digest = files[i].digest;
  }
  return original;
}

void check_digest(const Input& input, std::string_view digest) {
  if (input.digest.empty() || input.digest == digest) return;
  throw Error(Code::kChanged, "{}: has other content than when the original was prepared",
              input.place.key)
      .with_hint(std::string(kHint));
}

}  // namespace headrace
