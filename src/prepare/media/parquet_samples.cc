#include <fmt/format.h>

#include <cmath>
#include <list>

#include "base/text.h"
#include "prepare/media/parquet/values.h"
#include "prepare/media/sources.h"

namespace headrace::media_index {
namespace {

using parquet::Leaf;
using parquet::Page;
using parquet::PartColumn;
using parquet::Physical;
using parquet::Role;
using parquet::ValueReader;

// A dictionary's value may be repeated at no cost to the file.
constexpr uint64_t kLargestRowBytes = kGiB;

// As Python's `json` spells it.
template <typename Real>
std::string real_text(Real value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value < 0 ? "-Infinity" : "Infinity";
  return fmt::to_string(value);
}

std::string text_of(const Leaf& leaf, std::string_view bytes) {
  const bool is_unsigned = leaf.logical == parquet::Logical::kUnsigned;
  switch (leaf.type) {
    case Physical::kBoolean:
      return bytes.front() != 0 ? "1" : "0";
    case Physical::kInt32:
      return is_unsigned ? std::to_string(load<uint32_t>(bytes.data()))
                         : std::to_string(load<int32_t>(bytes.data()));
    case Physical::kInt64:
      return is_unsigned ? std::to_string(load<uint64_t>(bytes.data()))
                         : std::to_string(load<int64_t>(bytes.data()));
    case Physical::kFloat:
      return real_text(load<float>(bytes.data()));
    case Physical::kDouble:
      return real_text(load<double>(bytes.data()));
    default:
      return std::string(bytes);
  }
}

// One column of one row group.
class ColumnParts {
 public:
  ColumnParts(const Reader& file, const parquet::RowGroup& group, const PartColumn& column)
      : column_(column), values_(file, group.chunks[column.leaf.chunk], column.leaf, origin(file)) {
    if (column.path)
      paths_.emplace(file, group.chunks[column.path->chunk], *column.path, origin(file));
  }

  // `bytes` counts the row's.
  void read_row(RawSample& raw, uint64_t& bytes) {
    const auto charge = [&](std::string_view value) {
      bytes += value.size();
      if (bytes <= kLargestRowBytes) return;
      throw Error(Code::kUnsupported, "{}, row {}: has over 1 GiB", raw.place.key, raw.entry.row);
    };
    if (column_.role == Role::kActions) {
      read_actions(raw);
      return;
    }
    std::map<size_t, std::string> paths;
    if (paths_) {
      paths_->read_row([&](size_t element, std::string_view path, const Page& /*page*/) {
        charge(path);
        paths.emplace(element, path);
      });
    }
    const auto add_absent_before = [&](size_t element) {
      for (; !paths.empty() && paths.begin()->first < element; paths.erase(paths.begin()))
        add_absent(raw, paths.begin()->first, paths.begin()->second);
    };
    values_.read_row([&](size_t element, std::string_view value, const Page& page) {
      charge(value);
      add_absent_before(element);
      const auto path = paths.extract(element);
      add_value(raw, element, value, page, path ? path.mapped() : "");
    });
    add_absent_before(kNever);
  }

  void expect_end() const {
    values_.expect_end();
    if (paths_) paths_->expect_end();
  }

 private:
  std::string origin(const Reader& file) const {
    return fmt::format("{}, column {}", file.info().key, printable(column_.name));
  }

  void add(RawSample& raw, media::Part part, Location location, Content content) const {
    part.bytes = content.bytes ? content.bytes->size() : 0;
    if (part.name != column_.name) location.spelling = column_.name;
    raw.add(std::move(part), std::move(location), std::move(content));
  }

  std::string name_of(size_t element) const {
    return column_.leaf.is_repeated ? fmt::format("{}.{}", column_.name, element) : column_.name;
  }

  Content content_of(std::string bytes, std::string_view path) const {
    Content content{.bytes = std::move(bytes), .declared = column_.kind};
    if (const media::PartKind named = kind_by_name(path); is_media(named)) {
      if (!is_media(content.declared)) content.declared = named;
      content.extension = last_extension(path);
    }
    return content;
  }

  void add_absent(RawSample& raw, size_t element, const std::string& path) const {
    Content content = content_of("", path);
    if (!is_media(content.declared)) content.declared = media::PartKind::kOther;
    add(raw,
        {.name = name_of(element),
         .problem = fmt::format("the file has only the path {}, and not its bytes", quote(path))},
        {}, std::move(content));
  }

  void add_value(RawSample& raw, size_t element, std::string_view value, const Page& page,
                 std::string_view path) const {
    if (column_.role == Role::kKey) {
      if (!value.empty()) raw.entry.sample.key = text_of(column_.leaf, value);
      return;
    }
    Content content = content_of(text_of(column_.leaf, value), path);
    content.is_value = column_.role != Role::kBytes;
    const bool is_number = column_.role == Role::kNumber;
    if (content.is_value && content.declared == media::PartKind::kOther) {
      const bool is_integer = is_number && column_.leaf.type <= Physical::kInt64;
      content.extension = is_integer ? "cls" : "json";
    }
    add(raw, {.name = name_of(element)},
        is_number ? Location{.is_stored = false} : page.locate(value), std::move(content));
  }

  void read_actions(RawSample& raw) {
    std::vector<std::string> ids;
    const size_t count = values_.read_row([&](size_t element, std::string_view id, const Page&) {
      ids.resize(element, "null");
      ids.push_back(text_of(column_.leaf, id));
    });
    if (ids.empty()) return;
    ids.resize(count, "null");
    add(raw, {.name = column_.name}, {.is_stored = false},
        {.bytes = fmt::format("[{}]", fmt::join(ids, ",")),
         .declared = media::PartKind::kActions,
         .is_value = true});
  }

  const PartColumn& column_;
  ValueReader values_;
  std::optional<ValueReader> paths_;
};

class ParquetSamples {
 public:
  ParquetSamples(Place place, std::shared_ptr<const Reader> file, Warnings& warnings)
      : place_(std::move(place)),
        file_(std::move(file)),
        footer_(parquet::read_footer(*file_)),
        columns_(parquet::choose_columns(footer_, place_.key, warnings)) {}

  std::optional<RawSample> next() {
    if (rows_left_ == 0 && !open_group()) return std::nullopt;
    RawSample raw{.place = place_,
                  .entry = {.sample = {.key = std::to_string(row_)},
                            .holder = {.container = Container::kParquet},
                            .row = row_}};
    uint64_t bytes = 0;
    for (ColumnParts& reader : readers_) reader.read_row(raw, bytes);
    ++row_;
    --rows_left_;
    return raw;
  }

 private:
  bool open_group() {
    for (const ColumnParts& reader : readers_) reader.expect_end();
    readers_.clear();
    if (group_ == footer_.groups.size()) {
      file_->check_unchanged();
      return false;
    }
    const parquet::RowGroup& group = footer_.groups[group_++];
    for (const PartColumn& column : columns_) readers_.emplace_back(*file_, group, column);
    rows_left_ = group.rows;
    return true;
  }

  Place place_;
  std::shared_ptr<const Reader> file_;
  parquet::Footer footer_;
  std::vector<PartColumn> columns_;
  std::list<ColumnParts> readers_;
  size_t group_ = 0;
  uint64_t rows_left_ = 0;
  uint64_t row_ = 0;
};

}  // namespace

SampleSource parquet_samples(const Place& place, std::shared_ptr<Reader> file,
                             const ReadAhead& read_ahead, Warnings& warnings) {
  return [samples = std::make_shared<ParquetSamples>(place, read_ahead.wrap(std::move(file)),
                                                     warnings)] { return samples->next(); };
}

}  // namespace headrace::media_index
