#include "prepare/media/examine.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "base/text.h"
#include "dataset/media/records.h"
#include "media/decode.h"
#include "prepare/extract.h"
#include "prepare/media/actions.h"
#include "prepare/media/part_bytes.h"
#include "prepare/media/subtitles.h"

namespace headrace::media_index {
namespace {

using media::PartKind;

constexpr uint64_t kMostWaitingTextBytes = 4 * kMiB;

// Tokenizes many texts in one call.
class Texts {
 public:
  explicit Texts(const std::optional<Tokenizer>& tokenizer) : tokenizer_(tokenizer) {}

  // Its tokens are appended to the part's, and counted in `cue`, by `flush`.
  void add(std::string text, media::Part& part, Annex& annex, media::Cue* cue) {
    if (!tokenizer_ || text.empty()) return;
    bytes_ += text.size();
    waiting_.push_back({std::move(text), &part, &annex, cue});
    if (bytes_ >= kMostWaitingTextBytes) flush();
  }

  void flush() {
    if (!tokenizer_ || waiting_.empty()) return;
    std::vector<std::string_view> texts(waiting_.size());
    std::ranges::copy(waiting_ | std::views::transform(&Waiting::text), texts.begin());
    const Encoded encoded = tokenizer_->encode(texts);
    const TokenizerInfo& info = tokenizer_->info;
    if (encoded.lengths.size() != texts.size() ||
        std::reduce(encoded.lengths.begin(), encoded.lengths.end(), size_t{0}) !=
            encoded.ids.size() ||
        std::ranges::any_of(encoded.ids, [&](uint32_t id) { return id >= info.vocab_size; })) {
      throw Error(Code::kInvalid, "{}: did not give ids of its own for each text", info.name);
    }
    auto next = encoded.ids.begin();
    for (size_t i = 0; i < waiting_.size(); ++i) {
      const Waiting& one = waiting_[i];
      const uint32_t length = encoded.lengths[i];
      one.annex->tokens.insert(one.annex->tokens.end(), next, next + length);
      next += length;
      one.part->tokens += length;
      if (one.cue != nullptr) one.cue->tokens = length;
    }
    waiting_.clear();
    bytes_ = 0;
  }

 private:
  struct Waiting {
    std::string text;
    media::Part* part;
    Annex* annex;
    media::Cue* cue;
  };

  const std::optional<Tokenizer>& tokenizer_;
  std::vector<Waiting> waiting_;
  uint64_t bytes_ = 0;
};

std::string without_crlf(std::string_view text) {
  std::string result;
  for (size_t end = 0; (end = text.find("\r\n")) != std::string::npos; text.remove_prefix(end + 1))
    result += text.substr(0, end);
  return result.append(text);
}

class PartExaminer {
 public:
  PartExaminer(RawSample& raw, size_t number)
      : raw_(raw),
        number_(number),
        part_(raw.entry.sample.parts[number]),
        location_(raw.entry.locations[number]),
        annex_(raw.entry.annexes[number]),
        content_(raw.contents[number]),
        bytes_(content_, location_.range) {}

  void examine(const ExamineOptions& options, Texts& texts) {
    part_.kind = holds_actions() ? PartKind::kActions : content_.declared;
    if (part_.kind == PartKind::kOther || is_media(part_.kind)) {
      if (!content_.is_value && part_.problem.empty()) probe();
    } else {
      try_text(options, texts);
    }
    bytes_.finish(annex_);
    location_.is_copied =
        !location_.is_stored || (!is_media(part_.kind) && part_.bytes <= kLargestCopyBytes);
    if (!location_.is_copied) return;
    annex_.copy = content_.bytes.value_or("");
    if (raw_.entry.holder.container == Container::kParquet) location_.is_stored = false;
  }

 private:
  // A JSON object under such a name is somebody's metadata.
  bool holds_actions() const {
    if (!names_actions(part_.name)) return false;
    const std::string* const text = bytes_.loaded();
    const bool is_json = last_extension(part_.name) == "json";
    if (text == nullptr) return is_json;
    return starts_array(*text) || (is_json && !without_bom(*text).starts_with('{'));
  }

  void probe() {
    const std::optional<Signature> signature = signature_of(bytes_.start());
    if (!signature && part_.kind == PartKind::kOther) return;
    try {
      const media::Probe found = media::probe(bytes_.input());
      // One such file would make a dataset of images need a transform for video.
      if (found.kind != media::Kind::kImage && kind_by_name(part_.name) == PartKind::kImage)
        throw Error(Code::kInvalid, "it is named as an image, and is {} ({})", name_of(found.kind),
                    found.format);
      part_.kind = static_cast<PartKind>(found.kind);
      part_.facts = found.facts;
      if (part_.kind == PartKind::kVideo) annex_.timeline = pack_timeline(found.timeline);
    } catch (const Error& problem) {
      if (problem.code() == Code::kUnsupported) {
        throw Error(Code::kUnsupported, "{}: {}", raw_.origin(number_), problem.what())
            .with_hint(problem.hint());
      }
      if (problem.code() != Code::kInvalid) throw;
      if (part_.kind == PartKind::kOther && signature && signature->is_sure)
        part_.kind = signature->kind;
      if (part_.kind != PartKind::kOther) part_.problem = problem.what();
    }
    if (signature && signature->kind == part_.kind) content_.extension = signature->extension;
  }

  std::string_view checked_text() const {
    if (bytes_.size() > kLargestLoadedBytes) {
      throw Error(Code::kInvalid, "the text is {}, and the limit is {}", format_size(bytes_.size()),
                  format_size(kLargestLoadedBytes));
    }
    const std::string_view text = *bytes_.loaded();
    if (has_wide_bom(text))
      throw Error(Code::kInvalid, "the file is UTF-16 or UTF-32; save it as UTF-8");
    if (!content_.is_value && text.find('\0') != std::string::npos)
      throw Error(Code::kInvalid, "the file is not text: it has NUL bytes");
    if (!is_utf8(text)) throw Error(Code::kInvalid, "the text is not UTF-8");
    return content_.is_value ? text : without_bom(text);
  }

  // A failure of the tokenizer is not the part's.
  void try_text(const ExamineOptions& options, Texts& texts) {
    std::string_view text;
    std::vector<Subtitle> subtitles;
    Actions actions;
    try {
      text = checked_text();
      if (part_.kind == PartKind::kSubtitles) subtitles = read_subtitles(text);
      if (part_.kind == PartKind::kActions) actions = read_actions(text);
    } catch (const Error& problem) {
      part_.problem = problem.what();
      return;
    }
    part_.tokens = static_cast<uint32_t>(actions.tokens.size());
    part_.cues = std::move(actions.cues);
    annex_.tokens = std::move(actions.tokens);
    for (const Subtitle& one : subtitles) part_.cues.push_back({one.start_us, one.end_us});
    for (size_t i = 0; i < subtitles.size(); ++i)
      texts.add(std::move(subtitles[i].text), part_, annex_, &part_.cues[i]);
    if (part_.kind != PartKind::kText) return;
    const bool is_verbatim = content_.is_value || options.keeps_crlf;
    texts.add(is_verbatim ? std::string(text) : without_crlf(text), part_, annex_, nullptr);
  }

  const RawSample& raw_;
  size_t number_;
  media::Part& part_;
  Location& location_;
  Annex& annex_;
  Content& content_;
  PartBytes bytes_;
};

}  // namespace

void examine(std::span<RawSample> samples, const ExamineOptions& options) {
  Texts texts(options.tokenizer);
  uint64_t kept_bytes = 0;
  for (RawSample& raw : samples) {
    raw.entry.annexes.resize(raw.contents.size());
    for (size_t part = 0; part < raw.contents.size(); ++part) {
      check_interrupt();
      PartExaminer(raw, part).examine(options, texts);
      Content& content = raw.contents[part];
      kept_bytes += content.bytes ? content.bytes->size() : 0;
      if (!options.keeps_bytes || (content.open && kept_bytes > 2 * kLargestLoadedBytes))
        content.bytes.reset();
    }
  }
  texts.flush();
}

}  // namespace headrace::media_index
