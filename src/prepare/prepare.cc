#include "prepare/prepare.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/pipeline.h"
#include "base/text.h"
#include "base/workers.h"
#include "prepare/chunk_reader.h"
#include "prepare/conversation.h"
#include "prepare/dataset_writer.h"
#include "prepare/like.h"
#include "prepare/tokenize.h"

namespace headrace {
namespace {

constexpr unsigned kMostThreads = 1024;
constexpr size_t kMostGivenPlaces = 16;
constexpr unsigned kShardsAtOnce = 16;

std::string choice(std::string_view option, const std::string& value,
                   std::initializer_list<std::string_view> choices) {
  std::string lowered = lower_case(value);
  if (std::ranges::find(choices, lowered) == choices.end()) {
    throw Error(Code::kUsage, "{} must be one of {}, not {}", option, fmt::join(choices, ", "),
                quote(value));
  }
  return lowered;
}

// Its prefix and suffix become all that goes around a document.
Tokenizer framed_tokenizer(const PrepareOptions& options, const Plugins& plugins) {
  TokenizerOptions wanted = options.tokenizer;
  wanted.threads = options.threads;
  Tokenizer tokenizer = load_tokenizer(wanted, plugins);
  if (!options.special_tokens) {
    tokenizer.prefix.clear();
    tokenizer.suffix.clear();
  }
  if (!options.eos) return tokenizer;
  const std::optional<uint32_t> eos = tokenizer.info.eos_id;
  if (!eos) {
    throw Error(Code::kInvalid, "{}: the tokenizer names no end token", tokenizer.info.name)
        .with_hint("name one with --eos-token, or give --no-eos");
  }
  if (tokenizer.suffix.empty() || tokenizer.suffix.back() != *eos) tokenizer.suffix.push_back(*eos);
  return tokenizer;
}

TokenType token_type_for(const std::string& dtype, const TokenizerInfo& tokenizer) {
  const bool narrow = tokenizer.vocab_size <= 65'536;
  if (dtype == "uint16" && !narrow) {
    throw Error(Code::kUsage, "{}: has ids up to {}, and uint16 holds ids up to 65,535",
                tokenizer.name, format_count(tokenizer.vocab_size - 1));
  }
  return narrow && dtype != "int32" ? TokenType::kUint16 : TokenType::kInt32;
}

// With no --like, there is nothing to go by but the options.
Original from_options(const PrepareOptions& options) {
  if (options.tokenizer.name.empty()) throw Error(Code::kUsage, "--tokenizer is required");
  if (options.inputs.empty()) throw Error(Code::kUsage, "there are no inputs");
  return {.options = options};
}

class Preparation {
 public:
  Preparation(Original original, const Opener& opener, Plugins plugins, const Progress& progress,
              const Notify& notify)
      : options_(std::move(original.options)),
        opener_(opener),
        plugins_(std::move(plugins)),
        progress_(progress),
        notify_(notify),
        skip_bad_(!options_.on_error.empty() &&
                  choice("on_error", options_.on_error, {"fail", "skip"}) == "skip"),
        folder_(opener(options_.output)),
        inputs_(std::move(original.inputs)) {
    const std::string format =
        choice("format", options_.format, {"auto", "jsonl", "parquet", "text"});
    const std::string dtype = choice("dtype", options_.dtype, {"auto", "uint16", "int32"});
    if (options_.threads > kMostThreads)
      throw Error(Code::kUsage, "at most {} threads", kMostThreads);
    const std::optional<ChatInfo> chat = chat_settings(options_.chat, original.chat, opener);
    provenance_.given = std::move(original.given);
    find_files(format);
    if (chat) {
      load_for_chat(*chat);
    } else {
      tokenizer_ = framed_tokenizer(options_, plugins_);
    }
    if ((!original.tokenizer_hash.empty() && original.tokenizer_hash != tokenizer_.info.hash) ||
        (original.eos_id && original.eos_id != tokenizer_.info.eos_id)) {
      throw Error(Code::kChanged, "{}: is no longer the tokenizer that {} was made with",
                  tokenizer_.info.name, options_.like)
          .with_hint("to use it as it is now, give it as --tokenizer");
    }
    type_ = token_type_for(dtype, tokenizer_.info);
    provenance_.files = inputs_.size();
    provenance_.text_field = options_.extract.text_field;
    provenance_.prefix = tokenizer_.prefix;
    provenance_.suffix = tokenizer_.suffix;
    provenance_.options = options_to_record(options_);
    provenance_.settings_digest = digest_settings(format);
  }

  Manifest run() {
    const std::optional<ObjectInfo> before = folder_.stat();
    const auto claim = folder_.store->claim(folder_.key);
    if (before && !before->is_folder) {
      throw Error(Code::kExists, "{}: is a file, and the output must be a folder", folder_.key);
    }
    Tenure tenure(folder_, claim != nullptr);
    // One dataset must not be the work of two releases of a library, or of an engine found wrong.
    Journal journal(
        tenure, provenance_.settings_digest + tokenizer_.info.library + options_.tokenizer.engine,
        inputs_, chat_.has_value());
    if ((folder_ / kManifestName).stat()) {
      Manifest manifest = expect_same_dataset();
      journal.close();
      notify_("The output is already prepared from these inputs.");
      return manifest;
    }
    try {
      Manifest manifest = write(tenure, journal);
      journal.close();
      return manifest;
    } catch (...) {
      journal.discard(!before);
      throw;
    }
  }

 private:
  void find_files(const std::string& format) {
    std::vector<Place> patterns(options_.inputs.size());
    std::ranges::transform(options_.inputs, patterns.begin(), opener_);
    if (inputs_.empty()) inputs_ = find_inputs(patterns, folder_, input_format_named(format));
    for (const Input& input : inputs_) {
      total_bytes_ += input.bytes;
      if (input.format == InputFormat::kParquet && !plugins_.open_parquet) {
        throw Error(Code::kNeedsPython, "{}: Parquet needs the Python package", input.place.key);
      }
    }
    for (const Place& pattern : patterns) {
      if (provenance_.given.size() < kMostGivenPlaces) provenance_.given.push_back(pattern.key);
    }
  }

  void load_for_chat(const ChatInfo& wanted) {
    options_.tokenizer.threads = options_.threads;
    options_.extract.chat = true;
    tokenizer_.info = chat_.emplace(load_chat(options_.tokenizer, wanted, plugins_)).info;
    plugins_.open_parquet = [rows = plugins_.open_parquet_rows](std::shared_ptr<Reader> file,
                                                                const std::string& field) {
      return rows(std::move(file), conversation_fields(field));
    };
  }

  std::string digest_settings(const std::string& format) const {
    Json settings = {kDatasetVersion,
                     tokenizer_.info.hash,
                     tokenizer_.prefix,
                     tokenizer_.suffix,
                     name_of(type_),
                     format,
                     options_.extract.text_field,
                     options_.extract.keep_crlf,
                     options_.shard_bytes};
    if (chat_) {
      const ChatInfo& chat = chat_->chat;
      settings.push_back({chat.template_hash, chat_->variables, chat.arguments, chat.date,
                          chat.max_length, chat.truncate, chat.refuse_special});
    }
    return digest_of(dump_json(settings));
  }

  Chunk to_tokens(const Chunk& raw) const {
    const Chunk texts = extract_texts(raw, inputs_, options_.extract);
    return chat_ ? tokenize_chat(texts, *chat_, type_) : tokenize(texts, tokenizer_, type_);
  }

  Manifest write(const Tenure& tenure, Journal& journal) {
    try {
      return write_shards(tenure.folder(), journal, journal.open(skip_bad_));
    } catch (const Error& problem) {
      // Being taken over shows as a file that is taken, or an upload that is gone.
      if (problem.code() == Code::kExists || problem.code() == Code::kNotFound) tenure.check();
      throw;
    }
  }

  Manifest write_shards(const Place& folder, Journal& journal, Work work) {
    if (!work.shards.empty()) {
      notify_(fmt::format("Resuming after {} finished shards.", format_count(work.shards.size())));
    }
    ChunkReader reader(inputs_, work.next, options_.extract.text_field, plugins_);
    Manifest manifest{.token_type = type_, .tokenizer = tokenizer_.info, .provenance = provenance_};
    if (chat_) manifest.chat = chat_->chat;
    DatasetWriter writer(folder, std::move(manifest), inputs_, journal, std::move(work),
                         {skip_bad_, options_.shard_bytes});
    const unsigned threads = options_.threads != 0 ? options_.threads : available_cores();
    const std::stop_source stop;
    Pipeline<Chunk> pipeline(
        [&]() -> Pipeline<Chunk>::Job {
          const Interruptible until_stopped(stop.get_token());
          std::optional<Chunk> raw = reader.next();
          if (!raw) return {};
          return [this, raw = std::move(*raw)] { return to_tokens(raw); };
        },
        threads, (size_t{4} * threads) + 8);
    uint64_t done_bytes = 0;
    const auto report = [&] {
      check_interrupt();
      progress_(done_bytes, total_bytes_);
    };
    try {
      while (const std::optional<Chunk> chunk = pipeline.take(report)) {
        writer.write(*chunk);
        done_bytes = chunk->input_bytes_done;
        report();
      }
    } catch (...) {
      stop.request_stop();  // The pipeline waits for its reader, which may be in an outage.
      throw;
    }
    return writer.finish();
  }

  Manifest expect_same_dataset() const {
    const auto dataset = std::make_shared<const Dataset>(folder_, opener_);
    const std::optional<Provenance>& made = dataset->manifest().provenance;
    bool same = made && made->settings_digest == provenance_.settings_digest &&
                made->files == inputs_.size() && (skip_bad_ || made->tally.bad == 0);
    const Origins origins(dataset);
    InputFiles files(inputs_, 0);
    uint64_t done_bytes = 0;
    for (size_t i = 0; same && i < inputs_.size(); ++i) {
      const InputFile known = origins.input(i);
      same = known.bytes == inputs_[i].bytes && known.digest == ByteStream(files.next()).finish();
      if (same) check_digest(inputs_[i], known.digest);
      progress_(done_bytes += known.bytes, total_bytes_);
    }
    if (!same) {
      throw Error(Code::kExists, "{}: already holds a dataset, made from other inputs or options",
                  folder_.key)
          .with_hint("choose another output, or remove that folder");
    }
    parallel_for(dataset->manifest().shards.size(), folder_.is_remote() ? kShardsAtOnce : 1,
                 [&](size_t shard) { dataset->shard(shard); });
    return dataset->manifest();
  }

  PrepareOptions options_;
  const Opener& opener_;
  Plugins plugins_;
  const Progress& progress_;
  const Notify& notify_;
  bool skip_bad_;
  Place folder_;
  std::vector<Input> inputs_;
  uint64_t total_bytes_ = 0;
  Tokenizer tokenizer_;  // For chat, only its `info`.
  std::optional<ChatTokenizer> chat_;
  TokenType type_ = TokenType::kUint16;
  Provenance provenance_;
};

}  // namespace

Manifest prepare(const PrepareOptions& options, const Opener& opener, const Plugins& plugins,
                 const Progress& progress, const Notify& notify) {
  Original original = options.like.empty() ? from_options(options) : find_original(options, opener);
  return Preparation(std::move(original), opener, plugins, progress, notify).run();
}

}  // namespace headrace
