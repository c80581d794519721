#include "checkpoint/safetensors.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <unordered_map>
#include <unordered_set>

#include "base/text.h"
#include "store/place.h"

namespace headrace::checkpoint {
namespace {

constexpr std::string_view kMetadata = "__metadata__";
constexpr std::string_view kOffsets = "headrace.offsets";
constexpr size_t kLengthBytes = 8;
constexpr size_t kAlignment = 64;

void append_string(std::string& json, const std::string& text) {
  if (std::ranges::all_of(text, [](char c) { return c >= ' ' && c != '"' && c != '\\'; })) {
    json.append("\"").append(text).append("\"");
  } else {
    json += dump_json(text);
  }
}

// A part's key is its tensor's name, with '#' and a number if that would be unclear.
std::vector<std::string> keys_of(std::span<const Stored> tensors) {
  std::vector<std::string> keys;
  std::unordered_map<std::string_view, size_t> parts;
  bool has_numbers = false;
  for (const Stored& tensor : tensors) {
    if (tensor.name == kMetadata) {
      throw Error(Code::kUsage, "a tensor cannot be called {}", quote(kMetadata));
    }
    std::string& key = keys.emplace_back(tensor.name);
    if (!tensor.is_part) continue;
    if (const size_t number = parts[tensor.name]++;
        number > 0 || key.find('#') != std::string::npos) {
      key += fmt::format("#{}", number);
      has_numbers = true;
    }
  }
  if (!has_numbers) return keys;
  std::unordered_set<std::string_view> seen;
  for (const std::string& key : keys) {
    if (!seen.insert(key).second) {
      throw Error(Code::kUsage, "{} names a tensor, and also a part of another", quote(key));
    }
  }
  return keys;
}

Stored read_tensor(const std::string& key, const Field& field, uint64_t header_bytes,
                   uint64_t data_bytes) {
  const auto dtype = dtype_named(field["dtype"].text());
  if (!dtype) throw field["dtype"].complaint("is not a type that PyTorch has");
  Shape shape = read_shape(field["shape"]);
  if (!is_within_limits(shape)) throw field["shape"].complaint("is too large");
  if (dtype->values > 1) {
    if (shape.empty() || shape.back() % dtype->values != 0) {
      throw field["shape"].complaint("has rows that are not whole bytes");
    }
    shape.back() /= dtype->values;
  }
  const std::vector<Field> range = field["data_offsets"].elements();
  if (range.size() != 2) throw field["data_offsets"].complaint("must be two numbers");
  Stored tensor{.name = key, .dtype = *dtype, .box = whole(shape)};
  const uint64_t begin = range[0].integer();
  const uint64_t end = range[1].integer(begin);
  if (end > data_bytes) throw field.complaint("lies past the end: the file is cut short");
  if (end - begin != tensor.bytes())
    throw field.complaint("has a size that its shape does not give");
  tensor.begin = header_bytes + begin;
  return tensor;
}

std::optional<Field> offsets_in(const Field& root, const std::string& origin) {
  const auto metadata = root.find(kMetadata);
  const auto text = metadata ? metadata->find(kOffsets) : std::nullopt;
  if (!text) return std::nullopt;
  return Field::parse(text->text(), origin, Code::kCorrupt);
}

}  // namespace

std::string encode_header(std::span<Stored> tensors) {
  const std::vector<std::string> keys = keys_of(tensors);
  std::string header(kLengthBytes, '\0');
  std::string offsets;
  uint64_t at = 0;
  header += '{';
  for (size_t i = 0; i < tensors.size(); ++i) {
    Stored& tensor = tensors[i];
    Shape shape = tensor.box.size;
    if (tensor.dtype.values > 1) {
      if (shape.empty()) {
        throw Error(Code::kUsage, "{}: safetensors has no scalar of F4", quote(tensor.name));
      }
      shape.back() *= tensor.dtype.values;
    }
    tensor.begin = at;
    at += tensor.bytes();
    append_string(header, keys[i]);
    fmt::format_to(std::back_inserter(header),
                   R"(:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}},)", tensor.dtype.name,
                   fmt::join(shape, ","), tensor.begin, at);
    if (!tensor.is_part) continue;
    offsets += offsets.empty() ? '{' : ',';
    append_string(offsets, keys[i]);
    fmt::format_to(std::back_inserter(offsets), ":[{}]", fmt::join(tensor.box.offset, ","));
  }
  header += fmt::format(R"("{}":{{"format":"pt")", kMetadata);
  if (!offsets.empty()) header += fmt::format(R"(,"{}":{})", kOffsets, dump_json(offsets + '}'));
  header += "}}";
  header.resize(divide_up(header.size(), kAlignment) * kAlignment, ' ');
  if (header.size() > kLargestHeaderBytes) {
    throw Error(Code::kUsage, "{} tensors need a header of {}, and safetensors allows 100 MB",
                format_count(tensors.size()), format_size(header.size()));
  }
  const uint64_t length = header.size() - kLengthBytes;
  std::memcpy(header.data(), &length, sizeof length);
  for (Stored& tensor : tensors) tensor.begin += header.size();
  return header;
}

std::vector<Stored> decode_header(std::string_view header, const ObjectInfo& file) {
  if (header.size() < kLengthBytes || header.size() > file.size ||
      load<uint64_t>(header.data()) != header.size() - kLengthBytes) {
    throw Error(Code::kCorrupt, "{}: is not a safetensors file", file.key);
  }
  const Field root = Field::parse(header.substr(kLengthBytes), file.key, Code::kCorrupt);
  const std::optional<Field> offsets = offsets_in(root, file.key);
  std::vector<Stored> tensors;
  for (const auto& [key, field] : root.members()) {
    if (key == kMetadata) continue;
    Stored& tensor =
        tensors.emplace_back(read_tensor(key, field, header.size(), file.size - header.size()));
    const auto offset = offsets ? offsets->find(key) : std::nullopt;
    if (!offset) continue;
    tensor.name = key.substr(0, key.rfind('#'));
    tensor.is_part = true;
    tensor.box.offset = read_shape(*offset);
    if (tensor.box.offset.size() != tensor.box.size.size()) {
      throw offset->complaint("has the wrong number of dimensions");
    }
  }
  std::ranges::sort(tensors, {}, [](const Stored& t) {
    return std::tuple(t.begin, t.bytes(), std::string_view(t.name));
  });
  uint64_t at = header.size();
  for (const Stored& tensor : tensors) {
    if (tensor.begin != at) {
      throw Error(Code::kCorrupt, "{}: tensor {} does not begin where the one before it ends",
                  file.key, quote(tensor.name));
    }
    at += tensor.bytes();
  }
  if (at != file.size) {
    throw Error(Code::kCorrupt, "{}: has {} bytes after its last tensor", file.key,
                format_count(file.size - at));
  }
  return tensors;
}

std::vector<Stored> read_header(const Reader& file) {
  const ObjectInfo& info = file.info();
  std::string header = read_range(file, {0, std::min(info.size, 64 * kKiB)});
  if (header.starts_with("version https://git-lfs")) {
    throw Error(Code::kCorrupt, "{}: is a Git LFS pointer, not the file", info.key)
        .with_hint("fetch it with `git lfs pull`");
  }
  const uint64_t length = header.size() < kLengthBytes ? kNever : load<uint64_t>(header.data());
  if (length > kLargestHeaderBytes - kLengthBytes || length + kLengthBytes > info.size) {
    throw Error(Code::kCorrupt, "{}: is not a safetensors file, or is cut short", info.key);
  }
  const uint64_t end = kLengthBytes + length;
  if (end > header.size()) header += read_range(file, {header.size(), end});
  return decode_header(std::string_view(header).substr(0, end), info);
}

}  // namespace headrace::checkpoint
