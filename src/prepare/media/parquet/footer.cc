#include "prepare/media/parquet/footer.h"

#include <algorithm>

#include "prepare/media/parquet/thrift.h"
#include "store/place.h"

namespace headrace::parquet {
namespace {

constexpr std::string_view kMagic = "PAR1";
constexpr uint64_t kTailBytes = 8;
constexpr uint64_t kLargestFooterBytes = 256 * kMiB;
constexpr size_t kMostElements = size_t{1} << 16U;

// The cases below are the field numbers and constants of parquet.thrift.

Logical from_converted(uint64_t type) {
  if (type == 0 || type == 4) return Logical::kString;
  if (type == 3) return Logical::kList;
  if (type >= 11 && type <= 14) return Logical::kUnsigned;
  if (type >= 15 && type <= 18) return Logical::kNone;
  return type == 19 ? Logical::kJson : Logical::kOther;
}

Logical read_logical(Thrift& in) {
  Logical logical = Logical::kOther;
  in.fields([&](int64_t id, Thrift& value) {
    if (id == 1 || id == 4) logical = Logical::kString;
    if (id == 3) logical = Logical::kList;
    if (id == 11) logical = Logical::kNone;  // Nothing but nulls.
    if (id == 12) logical = Logical::kJson;
    if (id != 10) return;
    value.fields([&](int64_t inner, Thrift& is_signed) {
      if (inner == 2) logical = is_signed.boolean() ? Logical::kNone : Logical::kUnsigned;
    });
  });
  return logical;
}

SchemaElement read_element(Thrift& in) {
  SchemaElement element;
  std::optional<Logical> logical;
  in.fields([&](int64_t id, Thrift& value) {
    if (id == 1) element.type = static_cast<Physical>(value.natural(7));
    if (id == 3) element.repetition = static_cast<Repetition>(value.natural(2));
    if (id == 4) element.name = value.binary();
    if (id == 5) element.children = value.natural(kMostElements);
    if (id == 6) element.logical = from_converted(value.natural());
    if (id == 10) logical = read_logical(value);
  });
  element.logical = logical.value_or(element.logical);
  if (element.children > 0) element.type.reset();
  return element;
}

void read_chunk_metadata(Thrift& in, ColumnChunk& chunk) {
  uint64_t bytes = 0;
  uint64_t data = 0;
  uint64_t dictionary = 0;
  in.fields([&](int64_t id, Thrift& value) {
    if (id == 2) value.elements([&](Thrift& one) { chunk.encodings |= 1U << one.natural(31); });
    if (id == 4) chunk.codec = value.natural();
    if (id == 5) chunk.values = value.natural();
    if (id == 7) bytes = value.natural();
    if (id == 9) data = value.natural();
    if (id == 11) dictionary = value.natural();
  });
  const uint64_t begin = dictionary != 0 && (data == 0 || dictionary < data) ? dictionary : data;
  chunk.bytes = {begin, begin + bytes};
}

class FooterReader {
 public:
  FooterReader(std::string_view bytes, const ObjectInfo& file)
      : file_(file), in_(bytes, file.key, Code::kInvalid) {}

  Footer read() {
    Thrift(in_).fields([&](int64_t id, Thrift& value) {
      if (id == 2) value.elements([&](Thrift& one) { add_element(one); });
      if (id == 4) value.elements([&](Thrift& one) { add_group(one); });
      if (id == 5) value.elements([&](Thrift& one) { note_pair(one); });
      if (id == 8) refuse("is encrypted");
    });
    in_.expect(!footer_.schema.empty(), "it has no schema");
    const auto leaves =
        std::count_if(footer_.schema.begin() + 1, footer_.schema.end(),
                      [](const SchemaElement& one) { return one.type.has_value(); });
    for (const RowGroup& group : footer_.groups)
      in_.expect(std::ssize(group.chunks) == leaves, "a row group has not the schema's columns");
    return std::move(footer_);
  }

 private:
  [[noreturn]] void refuse(std::string_view what) const {
    throw Error(Code::kUnsupported, "{}: {}, and such Parquet cannot be indexed", file_.key, what);
  }

  void add_element(Thrift& in) {
    if (footer_.schema.size() == kMostElements) refuse("has more than 65,535 columns");
    footer_.schema.push_back(read_element(in));
  }

  ColumnChunk read_chunk(Thrift& in) const {
    ColumnChunk chunk{.bytes = {0, kNever}};
    in.fields([&](int64_t id, Thrift& value) {
      if (id == 1 && !value.binary().empty()) refuse("keeps its columns in other files");
      if (id == 3) read_chunk_metadata(value, chunk);
    });
    in_.expect(chunk.bytes.end <= file_.size, "a column lies outside the file");
    return chunk;
  }

  void add_group(Thrift& in) {
    RowGroup group;
    in.fields([&](int64_t id, Thrift& value) {
      if (id == 1) value.elements([&](Thrift& one) { group.chunks.push_back(read_chunk(one)); });
      if (id == 3) group.rows = value.natural();
    });
    if (group.rows > 0) footer_.groups.push_back(std::move(group));
  }

  void note_pair(Thrift& in) {
    std::string_view key;
    in.fields([&](int64_t id, Thrift& value) {
      if (id == 1) key = value.binary();
      if (id == 2 && key == "huggingface") footer_.features = value.binary();
    });
  }

  const ObjectInfo& file_;
  Cursor in_;
  Footer footer_;
};

}  // namespace

Footer read_footer(const Reader& file) {
  const ObjectInfo& info = file.info();
  const std::string tail =
      read_range(file, {info.size - std::min(info.size, kTailBytes), info.size});
  if (tail.ends_with("PARE")) {
    throw Error(Code::kUnsupported, "{}: is encrypted, and such Parquet cannot be indexed",
                info.key);
  }
  if (info.size < kMagic.size() + kTailBytes || !tail.ends_with(kMagic))
    throw Error(Code::kInvalid, "{}: is cut short, or is not Parquet: it has no footer", info.key);
  const uint64_t end = info.size - kTailBytes;
  const uint64_t bytes = load<uint32_t>(tail.data());
  if (bytes > std::min(end, kLargestFooterBytes)) {
    throw Error(Code::kInvalid, "{}: is damaged, or has a footer of over 256 MiB", info.key);
  }
  const std::string stored = read_range(file, {end - bytes, end});
  return FooterReader(stored, info).read();
}

}  // namespace headrace::parquet
