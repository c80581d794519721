#include "dataset/mds_index.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/text.h"

namespace headrace {
namespace {

constexpr std::array<MdsDtype, 8> kDtypes = {{{"uint8", 8, TokenType::kUint8},
                                              {"int8", 9, TokenType::kInt8},
                                              {"uint16", 16, TokenType::kUint16},
                                              {"int16", 17, TokenType::kInt16},
                                              {"uint32", 32, TokenType::kInt32},
                                              {"int32", 33, TokenType::kInt32},
                                              {"uint64", 64, TokenType::kInt64},
                                              {"int64", 65, TokenType::kInt64}}};

std::vector<std::string> texts_of(const Field& list) {
  const std::vector<Field> elements = list.elements();
  std::vector<std::string> texts(elements.size());
  std::ranges::transform(elements, texts.begin(), &Field::text);
  return texts;
}

// "bytes", "ndarray", "ndarray:DTYPE" or "ndarray:DTYPE:SHAPE", if it can hold a row of integers.
std::optional<MdsColumn> parse_encoding(std::string_view encoding) {
  if (encoding == "bytes") return MdsColumn();
  if (encoding == "ndarray") return MdsColumn{.has_dtype_byte = true, .has_shape = true};
  constexpr std::string_view kArray = "ndarray:";
  if (!encoding.starts_with(kArray)) return std::nullopt;
  encoding.remove_prefix(kArray.size());
  const size_t colon = encoding.find(':');
  MdsColumn column{.dtype = mds_dtype_named(encoding.substr(0, colon)),
                   .has_shape = colon == std::string::npos};
  if (column.dtype == nullptr) return std::nullopt;
  if (column.has_shape) return column;
  std::string_view shape = encoding.substr(colon + 1);
  while (shape.starts_with("1,")) shape.remove_prefix(2);
  if (shape.find(',') != std::string::npos) return std::nullopt;
  return column;
}

constexpr std::array kOtherColumns = {"mask", "label", "position", "offset", "length"};

size_t choose_column(const std::vector<std::string>& names,
                     const std::vector<std::string>& encodings, const std::string& chosen,
                     const std::string& origin) {
  std::vector<size_t> named;
  std::vector<size_t> possible;
  std::string listed;
  bool has_rival = false;
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string name = lower_case(names[i]);
    const bool is_possible = parse_encoding(encodings[i]).has_value();
    if (chosen.empty() ? name == "tokens" || name == "input_ids" : names[i] == chosen) {
      named.push_back(i);
    }
    // Bytes or text under another name may be anything, the tokens included.
    has_rival = has_rival || encodings[i] == "bytes" || encodings[i] == "str";
    const bool is_other = std::ranges::any_of(
        kOtherColumns, [&](const char* word) { return name.find(word) != std::string::npos; });
    if (is_possible && chosen.empty() && encodings[i] != "bytes" && !is_other)
      possible.push_back(i);
    if (i < 12)
      listed +=
          fmt::format("{}{} ({:.40})", i > 0 ? ", " : "", quote(names[i]), printable(encodings[i]));
  }
  if (has_rival) possible.clear();
  const std::vector<size_t>& found = named.empty() ? possible : named;
  if (found.size() == 1 && parse_encoding(encodings[found[0]])) return found[0];
  std::string problem = "it is not clear which column holds the tokens";
  if (found.size() == 1) {
    problem = fmt::format("the column {} is not a row of integers", quote(names[found[0]]));
  } else if (!chosen.empty()) {
    problem = "there is no column " + quote(chosen);
  }
  throw Error(Code::kInvalid, "{}: {}; the columns are {}", origin, problem, listed)
      .with_hint("name a column of token ids, with `headrace index FOLDER --column NAME -o OUT`");
}

MdsColumn read_column(const Field& shard, const MdsChoice& choice, const std::string& origin) {
  const std::vector<std::string> names = texts_of(shard["column_names"]);
  const std::vector<std::string> encodings = texts_of(shard["column_encodings"]);
  const std::vector<Field> sizes = shard["column_sizes"].elements();
  if (encodings.size() != names.size() || sizes.size() != names.size()) {
    throw shard.complaint("has lists of columns that differ in length");
  }
  const size_t number = choose_column(names, encodings, choice.column, origin);
  MdsColumn column = parse_encoding(encodings[number]).value_or(MdsColumn());
  column.name = names[number];
  column.number = number;
  column.sizes.resize(sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (!sizes[i].json().is_null())
      column.sizes[i] = static_cast<uint32_t>(sizes[i].integer(1, ~0U));
  }
  if (choice.dtype.empty()) return column;
  const MdsDtype* given = mds_dtype_named(lower_case(choice.dtype));
  if (given == nullptr) {
    throw Error(Code::kUsage, "--dtype must be an integer type such as uint16, not {}",
                quote(choice.dtype));
  }
  if (column.dtype != nullptr && column.dtype != given) {
    throw Error(Code::kUsage, "{}: the column {} holds {}, not {}", origin, quote(column.name),
                column.dtype->name, given->name);
  }
  column.dtype = given;
  return column;
}

std::string read_name(const Field& file) {
  const std::string& name = file["basename"].text();
  if (name.empty() || name.starts_with('/') || name.find('\0') != std::string::npos ||
      ("/" + name + "/").find("/../") != std::string::npos) {
    throw file["basename"].complaint("is not a name below the folder");
  }
  return name;
}

}  // namespace

const MdsDtype* mds_dtype_named(std::string_view name) {
  const auto* found = std::ranges::find(kDtypes, name, &MdsDtype::name);
  return found == kDtypes.end() ? nullptr : found;
}

const MdsDtype* mds_dtype_of_code(uint8_t code) {
  const auto* found = std::ranges::find(kDtypes, code, &MdsDtype::code);
  return found == kDtypes.end() ? nullptr : found;
}

// The shape is a byte with the number of axes and the width of their sizes, and then those.
std::string MdsColumn::header(uint32_t length) const {
  std::string bytes;
  if (has_dtype_byte) append_value(bytes, dtype->code);
  if (!has_shape) return bytes;
  const unsigned width_code = (length > 0xffU ? 1U : 0U) + (length > 0xffffU ? 1U : 0U);
  append_value(bytes, static_cast<uint8_t>((1U << 2U) | width_code));
  return bytes.append(reinterpret_cast<const char*>(&length), size_t{1} << width_code);
}

std::optional<uint32_t> MdsColumn::length_of(uint32_t bytes) const {
  const uint64_t width = width_of(dtype->type);
  for (const uint32_t example : {1U, 0x100U, 0x10000U}) {
    const size_t header_bytes = header(example).size();
    if (bytes < header_bytes || (bytes - header_bytes) % width != 0) continue;
    const auto length = static_cast<uint32_t>((bytes - header_bytes) / width);
    if (header(length).size() == header_bytes) return length;
  }
  return std::nullopt;
}

std::vector<MdsShard> parse_mds_index(std::string_view text, const std::string& origin,
                                      const MdsChoice& choice) {
  const Field root = Field::parse(without_bom(text), origin, Code::kCorrupt);
  if (!root.json().is_object() || !root.find("shards") || !root.find("version")) {
    throw root.complaint("is not the index of Mosaic MDS shards");
  }
  if (const uint64_t version = root["version"].integer(); version != 2) {
    throw Error(Code::kUnsupported, "{}: has version {}, and only version 2 is known", origin,
                version);
  }
  std::vector<MdsShard> shards;
  for (const Field& shard : root["shards"].elements()) {
    if (const std::string& format = shard["format"].text(); format != "mds") {
      throw Error(Code::kUnsupported, "{}: has shards in the format {}, and only 'mds' is read",
                  origin, quote(format));
    }
    const auto samples = static_cast<uint32_t>(shard["samples"].integer(0, ~0U));
    if (samples == 0) continue;
    const Field raw = shard["raw_data"];
    const std::optional<Field> compressed = shard.find("zip_data");
    const std::optional<Field> hashes = raw.find("hashes");
    shards.push_back({.name = read_name(raw),
                      .bytes = raw["bytes"].integer(0, ~0U),
                      .samples = samples,
                      .compressed_name = compressed ? read_name(*compressed) : "",
                      .hashes = hashes ? dump_json(hashes->json()) : "",
                      .tokens = read_column(shard, choice, origin)});
  }
  if (shards.empty()) throw root.complaint("lists no samples");
  return shards;
}

}  // namespace headrace
