#include "loader/media/media_source.h"

#include <algorithm>
#include <numeric>

#include "base/checksum.h"
#include "base/random.h"
#include "base/text.h"

namespace headrace {
namespace {

constexpr uint64_t kSampledRuns = 8;
constexpr uint64_t kRunDocuments = 128;
// Reading the records of this many documents costs less than a second read.
constexpr uint64_t kBridgedDocuments = 64;
constexpr uint64_t kBlockBytes = kMiB;
constexpr uint64_t kMostBlockDocuments = 4096;

}  // namespace

MediaSource::MediaSource(std::shared_ptr<const MediaDataset> dataset, const std::string& name,
                         uint64_t seed, std::string contract)
    : dataset_(std::move(dataset)),
      contract_text_(std::move(contract)),
      contract_(media::decode_contract(contract_text_)),
      key_(derive(derive(seed, "media"), name)),
      id_(id_of(name, seed, {.content = dataset_->fingerprint(), .contract = contract_text_})) {
  if (!contract_.begin) contract_.begin = dataset_->prefix();
  if (!contract_.end) contract_.end = dataset_->suffix();
}

std::string MediaSource::id_of(const std::string& name, uint64_t seed, const SourceFacts& facts) {
  return digest_of(fmt::format("{} {} {} {}", seed, facts.content, facts.contract, name));
}

SourceFacts MediaSource::facts() const {
  const uint64_t documents = dataset_->samples();
  const uint64_t runs =
      contract_.row_tokens ? 0 : std::min(kSampledRuns, divide_up(documents, kRunDocuments));
  uint64_t sampled = 0;
  uint64_t tokens = 0;
  for (uint64_t run = 0; run < runs; ++run) {
    const uint64_t first = documents * run / runs;
    const Interval some{first, std::min(first + kRunDocuments, documents * (run + 1) / runs)};
    const std::vector<uint64_t> starts = of_documents(some).starts;
    sampled += some.size();
    tokens += starts.back() - starts.front();
  }
  const auto tokens_in = [&](uint64_t count) {
    return runs == 0
               ? count
               : std::clamp<uint64_t>(saturate(Uint128{tokens} * count / sampled), 1, kMostRows);
  };
  return {.documents = documents,
          .tokens = tokens_in(documents),
          .content = dataset_->fingerprint(),
          .tokenizer = dataset_->tokenizer() ? dataset_->tokenizer()->hash : "",
          .place = dataset_->place().typed(),
          .contract = contract_text_,
          .measure = contract_.measure(),
          .block_tokens = tokens_in(
              std::clamp<uint64_t>(kBlockBytes / (mean_bytes() + 1), 1, kMostBlockDocuments))};
}

DocumentStarts MediaSource::of_documents(Interval documents) const {
  DocumentStarts result{.first_document = documents.begin};
  if (contract_.row_tokens) {
    result.starts.resize(documents.size() + 1);
    std::iota(result.starts.begin(), result.starts.end(), documents.begin);
    return result;
  }
  result.starts = {documents.begin * (uint64_t{media::kLongestSample} + 1)};
  std::vector<media::Element> elements;
  dataset_->scan(documents, [&](uint64_t /*document*/, const media::Sample& sample) {
    lay_out(contract_, sample, 0, elements);
    result.starts.push_back(result.starts.back() + length_of(elements));
  });
  return result;
}

void MediaSource::for_each_laid_out(std::span<const Piece> pieces, uint64_t epoch,
                                    const Use& use) const {
  std::vector<std::pair<uint64_t, size_t>> order(pieces.size());
  for (size_t i = 0; i < pieces.size(); ++i) order[i] = {pieces[i].document, i};
  std::ranges::sort(order);
  std::vector<media::Element> elements;
  for (auto next = order.begin(); next != order.end();) {
    auto last = next;
    while (last + 1 != order.end() && (last + 1)->first - last->first <= kBridgedDocuments) ++last;
    dataset_->scan({next->first, last->first + 1},
                   [&](uint64_t document, const media::Sample& sample) {
                     if (next->first == document)
                       lay_out(contract_, sample, key_of(document, epoch), elements);
                     for (; next <= last && next->first == document; ++next)
                       use(next->second, sample, elements);
                   });
  }
}

std::vector<uint32_t> MediaSource::items_in(std::span<const media::Element> elements,
                                            const Piece& piece) const {
  const Interval tokens = contract_.row_tokens
                              ? Interval{0, kNever}
                              : Interval{piece.offset, uint64_t{piece.offset} + piece.length};
  std::vector<uint32_t> items;
  uint64_t at = 0;
  for (uint32_t i = 0; i < elements.size(); at += elements[i++].length) {
    if (elements[i].is_item() && tokens.contains(at)) items.push_back(i);
  }
  return items;
}

std::vector<Traits> MediaSource::traits_of(std::span<const Piece> pieces) const {
  std::vector<Traits> traits(pieces.size());
  for_each_laid_out(pieces, 0, [&](size_t i, const media::Sample& sample, const auto& elements) {
    traits[i].group = group_of(contract_, sample, elements);
    for (const uint32_t item : items_in(elements, pieces[i]))
      traits[i].cost += cost_of(contract_, elements[item], sample.parts[elements[item].part]);
  });
  return traits;
}

std::vector<uint32_t> MediaSource::cut(const Piece& piece, uint32_t row) const {
  std::vector<uint32_t> lengths;
  for_each_laid_out({&piece, 1}, 0, [&](size_t, const media::Sample& sample, const auto& elements) {
    try {
      lengths = media::cut(contract_, elements,
                           {piece.offset, uint64_t{piece.offset} + piece.length}, row);
    } catch (const Error& problem) {
      // Its length is a guess, and its pieces will be replaced.
      if (std::ranges::any_of(elements, [&](const media::Element& element) {
            return element.is_item() && !problem_of(contract_, sample.parts[element.part]).empty();
          })) {
        for (uint32_t at = 0; at < piece.length; at += row)
          lengths.push_back(std::min(row, piece.length - at));
        return;
      }
      throw Error(Code::kInvalid, "{}: sample {} ({}): {}", dataset_->place().key, piece.document,
                  quote(sample.key), problem.what())
          .with_hint("raise seq_len, give clips a window_seconds, or give the source a max_length");
    }
  });
  return lengths;
}

std::vector<uint64_t> MediaSource::labels_of(std::span<const Piece> pieces, uint64_t epoch) const {
  std::vector<uint64_t> labels(pieces.size());
  if (contract_.row_tokens == 0) return labels;
  for_each_laid_out(pieces, epoch, [&](size_t i, const media::Sample& sample, auto& elements) {
    Interval tokens{pieces[i].offset + 1, uint64_t{pieces[i].offset} + pieces[i].length};
    if (contract_.row_tokens) {
      shorten(contract_, elements, *contract_.row_tokens);
      tokens.end = kNever;
    }
    for (const media::Span& span : spans_of(contract_, sample, elements, tokens))
      labels[i] += span.has_loss ? span.tokens.size() : 0;
  });
  return labels;
}

uint64_t MediaSource::key_of(uint64_t document, uint64_t epoch) const {
  return mix(mix(key_, document), epoch);
}

LaidOut MediaSource::open(uint64_t document, uint64_t epoch) const {
  LaidOut result{document, epoch, dataset_->open(document)};
  lay_out(contract_, result.sample->sample(), key_of(document, epoch), result.elements);
  return result;
}

media::Job MediaSource::job_of(const LaidOut& laid_out, const media::Element& item) const {
  return media::job_of(contract_, item, laid_out.part_of(item),
                       item.kind() == media::Kind::kVideo ? laid_out.sample->timeline(item.part)
                                                          : media::Timeline());
}

}  // namespace headrace
