#include "dataset/megatron_index.h"

#include <algorithm>

#include "base/text.h"

namespace headrace {
namespace {

constexpr std::string_view kMagic("MMIDIDX\0\0", 9);
constexpr uint64_t kPageEntries = 512;

}  // namespace

MegatronIndex::MegatronIndex(CheckedFile file, const ObjectInfo& bin) : file_(std::move(file)) {
  if (file_.is_remote()) fetch_ends();
  read_header();
  check_ends(bin);
}

Error MegatronIndex::damaged(std::string_view problem) const {
  return {Code::kCorrupt, "{}: {}", file_.key(), problem};
}

uint64_t MegatronIndex::offsets_at() const { return kMegatronHeaderBytes + (4 * sequences_); }

uint64_t MegatronIndex::documents_at() const { return kMegatronHeaderBytes + (12 * sequences_); }

Interval MegatronIndex::scanned_bytes() const {
  return {file_.has_checksums() ? offsets_at() : kMegatronHeaderBytes,
          documents_at() + (grouped_ ? 8 * boundaries_ : 0)};
}

// What the constructor is going to read, if the index has the usual one sequence for each document.
void MegatronIndex::fetch_ends() const {
  const uint64_t size = file_.size();
  const uint64_t count = (size - std::min(size, kMegatronHeaderBytes + 8)) / 20;
  std::vector<Interval> ranges;
  for (const uint64_t entry_bytes : {0, 4, 12, 16, 20}) {
    const uint64_t at = kMegatronHeaderBytes + (entry_bytes * count);
    const uint64_t reach = entry_bytes == 16 ? (4 * kPageEntries) + 16 : kMegatronHeaderBytes;
    ranges.push_back({std::min(at - std::min(at, reach), size), std::min(at + reach, size)});
  }
  file_.fetch_each(ranges);
}

void MegatronIndex::read_header() {
  std::string scratch;
  const std::string_view header =
      file_.read({0, std::min(kMegatronHeaderBytes, file_.size())}, scratch);
  if (!kMagic.starts_with(header.substr(0, kMagic.size()))) {
    throw damaged("is not a Megatron index: it does not start with MMIDIDX");
  }
  if (header.size() < kMegatronHeaderBytes) {
    throw damaged(fmt::format("is cut short: it has {} bytes, less than a header", header.size()));
  }
  if (const auto version = load<uint64_t>(&header[9]); version != 1) {
    throw damaged(fmt::format("has version {}, and only version 1 is known", version));
  }
  const auto code = load<uint8_t>(&header[17]);
  const auto type = token_type_of_code(code);
  if (!type) throw damaged(fmt::format("has the type code {}, which is no integer type", code));
  token_type_ = *type;
  sequences_ = load<uint64_t>(&header[18]);
  boundaries_ = load<uint64_t>(&header[26]);
  const uint64_t expected =
      saturate(kMegatronHeaderBytes + (Uint128{12} * sequences_) + (Uint128{8} * boundaries_));
  // A multimodal index ends with a byte for each sequence.
  if (file_.size() < expected ||
      (file_.size() > expected && file_.size() != expected + sequences_)) {
    throw damaged(fmt::format("{}: it has {} bytes, and its header calls for {}",
                              file_.size() < expected ? "is cut short" : "is too long",
                              format_count(file_.size()), format_count(expected)));
  }
  if (sequences_ == 0) throw damaged("holds no documents");
}

void MegatronIndex::check_ends(const ObjectInfo& bin) {
  std::string scratch;
  const auto last_length =
      load<uint32_t>(file_.read({offsets_at() - 4, offsets_at()}, scratch).data());
  const uint64_t last_offset = read_entries(offsets_at(), {sequences_ - 1, sequences_}).front();
  const uint64_t expected = saturate(last_offset + (Uint128{last_length} * width_of(token_type_)));
  if (bin.size != expected || expected % width_of(token_type_) != 0) {
    throw Error(
        Code::kCorrupt, "{}: has {} bytes, and {} calls for {}: {}", bin.key,
        format_count(bin.size), file_.key(), format_count(expected),
        bin.size < expected ? "it is cut short, or they are not a pair" : "they are not a pair");
  }
  tokens_ = bin.size / width_of(token_type_);
  if (tokens_ == 0) throw damaged("holds no tokens");
  if (read_entries(offsets_at(), {0, 1}).front() != 0) throw damaged("does not start at byte 0");

  // Writers that never end a document leave boundaries that do not reach the last sequence.
  grouped_ = boundaries_ >= 2 && read_entries(documents_at(), {0, 1}).front() == 0 &&
             read_entries(documents_at(), {boundaries_ - 1, boundaries_}).front() == sequences_;
  // As many documents as sequences are nearly always one for one, which a page of them confirms.
  if (grouped_ && boundaries_ == sequences_ + 1) {
    uint64_t next = (std::max(boundaries_, kPageEntries) - kPageEntries) / 2;
    const auto page =
        read_entries(documents_at(), {next, std::min(next + kPageEntries, boundaries_)});
    grouped_ = std::ranges::any_of(page, [&next](uint64_t entry) { return entry != next++; });
  }
  documents_ = grouped_ ? boundaries_ - 1 : sequences_;
}

std::vector<uint64_t> MegatronIndex::read_entries(uint64_t array_at, Interval entries) const {
  std::string scratch;
  const std::string_view bytes =
      file_.read({array_at + (8 * entries.begin), array_at + (8 * entries.end)}, scratch);
  std::vector<uint64_t> values(entries.size());
  std::ranges::copy(bytes, reinterpret_cast<char*>(values.data()));
  return values;
}

std::vector<uint64_t> MegatronIndex::sequence_starts(Interval sequences) const {
  const size_t width = width_of(token_type_);
  std::vector<uint64_t> starts =
      read_entries(offsets_at(), {sequences.begin, std::min(sequences.end + 1, sequences_)});
  if (sequences.end == sequences_) starts.push_back(tokens_ * width);
  // Without checksums, the lengths are the only witness to a damaged offset.
  std::string scratch;
  const std::string_view lengths = file_.has_checksums()
                                       ? std::string_view()
                                       : file_.read({kMegatronHeaderBytes + (4 * sequences.begin),
                                                     kMegatronHeaderBytes + (4 * sequences.end)},
                                                    scratch);
  const int shift = std::countr_zero(width);
  for (size_t i = 0; i < starts.size(); ++i) {
    const bool aligned = (starts[i] & (width - 1)) == 0;
    starts[i] >>= shift;
    const bool follows =
        i == 0 ||
        (starts[i] >= starts[i - 1] &&
         (lengths.empty() || starts[i] - starts[i - 1] == load<uint32_t>(&lengths[4 * (i - 1)])));
    if (!aligned || !follows || starts[i] > tokens_) {
      throw damaged(fmt::format("is damaged: sequence {} does not start where the one before ends",
                                sequences.begin + i));
    }
  }
  return starts;
}

std::vector<uint64_t> MegatronIndex::starts(Interval documents) const {
  std::vector<uint64_t> result;
  if (grouped_) {
    result = read_entries(documents_at(), {documents.begin, documents.end + 1});
    const Interval sequences{result.front(), result.back()};
    if (!std::ranges::is_sorted(result) || sequences.end > sequences_) {
      throw damaged(
          fmt::format("is damaged: documents from {} on are out of order", documents.begin));
    }
    const std::vector<uint64_t> all = sequence_starts(sequences);
    for (uint64_t& entry : result) entry = all[entry - sequences.begin];
  } else {
    result = sequence_starts(documents);
  }
  const auto huge =
      std::ranges::adjacent_find(result, [](uint64_t a, uint64_t b) { return b - a > ~0U; });
  if (huge != result.end()) throw damaged("has a document of 2^32 tokens or more");
  return result;
}

// Searches a sorted array between two known entries, with low.value <= value < high.value.
// Interpolation finds the page in two or three reads; after that, halving bounds the worst.
MegatronIndex::Entry MegatronIndex::last_not_above(uint64_t array_at, Entry low, Entry high,
                                                   uint64_t value) const {
  for (int reads = 1; high.index - low.index > 1; ++reads) {
    const uint64_t gap = high.index - low.index;
    const uint64_t ahead =
        reads > 3 && reads % 2 == 0
            ? gap / 2
            : saturate(Uint128{gap} * (value - low.value) / (high.value - low.value));
    const uint64_t first = low.index + std::max(ahead, (kPageEntries / 2) + 1) - (kPageEntries / 2);
    const auto page = read_entries(array_at, {first, std::min(first + kPageEntries, high.index)});
    const auto above =
        std::ranges::find_if(page, [value](uint64_t entry) { return entry > value; });
    const uint64_t index = first + (above - page.begin());
    if (above != page.end()) high = {index, *above};
    if (above != page.begin()) low = {index - 1, *std::prev(above)};
  }
  return low;
}

Interval MegatronIndex::covering(Interval tokens) const {
  const size_t width = width_of(token_type_);
  const Entry end{sequences_, tokens_ * width};
  Entry first = last_not_above(offsets_at(), {}, end, tokens.begin * width);
  Entry last = last_not_above(offsets_at(), first, end, (tokens.end - 1) * width);
  if (grouped_) {
    first = last_not_above(documents_at(), {}, {documents_, sequences_}, first.index);
    last = last_not_above(documents_at(), first, {documents_, sequences_}, last.index);
  }
  return {first.index, last.index + 1};
}

std::string megatron_header(TokenType type, uint64_t documents) {
  std::string header(kMagic);
  append_value(header, uint64_t{1});
  append_value(header, type);
  append_value(header, documents);
  append_value(header, documents + 1);
  return header;
}

void write_megatron_index(TokenType type, std::span<const uint32_t> lengths,
                          const std::function<void(std::string_view)>& write) {
  write(megatron_header(type, lengths.size()));
  write({reinterpret_cast<const char*>(lengths.data()), lengths.size_bytes()});
  std::string buffer;
  const auto put = [&](uint64_t value) {
    append_value(buffer, value);
    if (buffer.size() < kMiB) return;
    write(buffer);
    buffer.clear();
  };
  uint64_t offset = 0;
  for (const uint32_t length : lengths) {
    put(std::exchange(offset, offset + (length * width_of(type))));
  }
  for (uint64_t document = 0; document <= lengths.size(); ++document) put(document);
  write(buffer);
}

}  // namespace headrace
