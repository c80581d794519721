#include "prepare/media/parquet/values.h"

namespace headrace::parquet {
namespace {

using namespace std::string_view_literals;

constexpr size_t kLongestList = size_t{1} << 20U;

std::string_view boolean_of(uint32_t bit) { return "\0\1"sv.substr(bit % 2, 1); }

}  // namespace

uint32_t Runs::next() {
  if (bits_ == 0) return 0;
  while (left_ == 0) {
    const uint64_t head = in_.varint32();
    is_packed_ = head % 2 == 1;
    left_ = head / 2 * (is_packed_ ? 8 : 1);
    held_ = 0;
    held_bits_ = 0;
    if (is_packed_) continue;
    for (unsigned bit = 0; bit < bits_; bit += 8) held_ |= uint64_t{in_.byte()} << bit;
  }
  --left_;
  if (!is_packed_) return static_cast<uint32_t>(held_);
  for (; held_bits_ < bits_; held_bits_ += 8) held_ |= uint64_t{in_.byte()} << held_bits_;
  const auto value = static_cast<uint32_t>(held_ % (uint64_t{1} << bits_));
  held_ >>= bits_;
  held_bits_ -= bits_;
  return value;
}

ValueReader::ValueReader(const Reader& file, const ColumnChunk& chunk, const Leaf& leaf,
                         std::string origin)
    : origin_(std::move(origin)),
      leaf_(leaf),
      pages_(file, chunk, origin_),
      chunk_left_(chunk.values),
      values_(over("")),
      repetitions_(values_, 0),
      definitions_(values_, 0) {}

std::string_view ValueReader::take_plain(Cursor& from) {
  if (leaf_.type == Physical::kBytes) return from.take(from.fixed<uint32_t>());
  if (leaf_.type != Physical::kBoolean)
    return from.take(leaf_.type == Physical::kInt32 || leaf_.type == Physical::kFloat ? 4 : 8);
  if (booleans_ == 1) booleans_ = 256U | from.byte();
  return boolean_of(std::exchange(booleans_, booleans_ / 2));
}

void ValueReader::read_dictionary(std::unique_ptr<const Page> page) {
  Cursor from = over(page->body());
  const Page::Header& header = page->header();
  from.expect(!dictionary_page_ && (header.encoding == kPlain || header.encoding == kOldDictionary),
              "its dictionary is repeated, or not plain");
  for (uint64_t i = 0; i < header.values; ++i) dictionary_.push_back(take_plain(from));
  dictionary_page_ = std::move(page);
}

Runs ValueReader::open_levels(Cursor& from, unsigned most, uint64_t bytes,
                              uint64_t encoding) const {
  if (page_->header().type == Page::Type::kData && most > 0) {
    if (encoding != kRunLength)
      throw Error(Code::kUnsupported, "{}: has BIT_PACKED levels, which cannot be read", origin_);
    bytes = from.fixed<uint32_t>();
  }
  return {from.part(bytes), static_cast<unsigned>(std::bit_width(most))};
}

void ValueReader::open_values() {
  const uint64_t encoding = page_->header().encoding;
  indexes_.reset();
  booleans_ = 1;
  if (encoding == kPlain || values_.rest().empty()) return;
  if (encoding == kDictionary || encoding == kOldDictionary) {
    const unsigned bits = values_.byte();
    values_.expect(bits <= 32, "its dictionary's indexes are too wide");
    indexes_.emplace(values_, bits);
  } else if (encoding == kRunLength && leaf_.type == Physical::kBoolean) {
    indexes_.emplace(values_.part(values_.fixed<uint32_t>()), 1);
  } else {
    throw Error(Code::kUnsupported, "{}: has the encoding {}, which cannot be read", origin_,
                encoding);
  }
}

void ValueReader::open_page() {
  while (page_left_ == 0) {
    values_ = over("");
    page_.reset();
    page_ = pages_.next();
    const Page::Header header = page_->header();
    if (header.type == Page::Type::kDictionaryValues) read_dictionary(std::move(page_));
    if (header.type != Page::Type::kData && header.type != Page::Type::kDataV2) continue;
    page_left_ = header.values;
    values_ = over(page_->body());
    values_.expect(page_left_ <= chunk_left_, "it has more values than it says");
    Cursor apart = over(page_->levels());
    Cursor& levels = header.type == Page::Type::kData ? values_ : apart;
    repetitions_ = open_levels(levels, leaf_.is_repeated ? 1 : 0, header.repetition_bytes,
                               header.repetition_encoding);
    definitions_ =
        open_levels(levels, leaf_.definition, header.definition_bytes, header.definition_encoding);
    open_values();
  }
}

bool ValueReader::continues() {
  if (!continues_) {
    open_page();
    continues_ = repetitions_.next() != 0;
  }
  return *continues_;
}

void ValueReader::read_value(size_t element, const Visit& visit) {
  continues_.reset();
  --page_left_;
  --chunk_left_;
  const uint32_t definition = definitions_.next();
  values_.expect(definition <= leaf_.definition, "a value's level is too high");
  if (definition < leaf_.definition) return;
  if (!indexes_) {
    visit(element, take_plain(values_), *page_);
  } else if (page_->header().encoding == kRunLength) {
    visit(element, boolean_of(indexes_->next()), *page_);
  } else {
    const uint32_t index = indexes_->next();
    values_.expect(index < dictionary_.size(), "a value is not in its dictionary");
    visit(element, dictionary_[index], *dictionary_page_);
  }
}

size_t ValueReader::read_row(const Visit& visit) {
  values_.expect(chunk_left_ > 0, "it has fewer rows than its row group");
  values_.expect(!continues(), "it starts in the middle of a list");
  size_t elements = 0;
  do {
    if (elements == kLongestList)
      throw Error(Code::kUnsupported, "{}: has a list of more than 2^20 values", origin_);
    read_value(elements++, visit);
  } while (leaf_.is_repeated && chunk_left_ > 0 && continues());
  return elements;
}

void ValueReader::expect_end() const {
  values_.expect(chunk_left_ == 0, "it has more rows than its row group");
}

}  // namespace headrace::parquet
