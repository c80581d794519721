#include "dataset/mds_pair.h"

#include <algorithm>

#include "base/text.h"
#include "dataset/megatron_index.h"

namespace headrace {
namespace {

// Other columns up to this size are read and dropped, where skipping them would cost more.
constexpr uint64_t kLocalGapBytes = 16 * kKiB;
constexpr uint64_t kRemoteGapBytes = 512 * kKiB;
constexpr uint64_t kLongestReadBytes = 8 * kMiB;

class TokenReader final : public Reader {
 public:
  TokenReader(std::shared_ptr<const Reader> file, std::shared_ptr<const MdsMap> map, size_t width,
              std::optional<MdsColumn> column)
      : file_(std::move(file)),
        map_(std::move(map)),
        width_(width),
        column_(std::move(column).value_or(MdsColumn())),
        info_(file_->info()) {
    info_.size = map_->tokens() * width;
  }

  const ObjectInfo& info() const override { return info_; }
  void check_unchanged() const override { file_->check_unchanged(); }
  bool is_remote() const override { return file_->is_remote(); }

  void read(uint64_t offset, std::span<char> out) const override {
    char* next = out.data();
    std::string buffer;
    visit({offset, offset + out.size()}, [&](Interval stored, std::span<const Part> parts) {
      buffer.resize(stored.size());
      file_->read(stored.begin, buffer);
      for (const Part& part : parts) {
        const std::string_view bytes(&buffer[part.bytes.begin - stored.begin], part.bytes.size());
        if (part.is_header) {
          check_header(part.sample, bytes);
        } else {
          next = std::ranges::copy(bytes, next).out;
        }
      }
    });
  }

  void will_need(Interval range) const override {
    visit(range, [this](Interval stored, auto /*parts*/) { file_->will_need(stored); });
  }

  void fetch(Interval range) const override {
    visit(range, [this](Interval stored, auto /*parts*/) { file_->fetch(stored); });
  }

  bool forget(Interval range) const override {
    bool may_help = false;
    visit(range, [&](Interval stored, auto /*parts*/) { may_help |= file_->forget(stored); });
    return may_help;
  }

 private:
  struct Part {
    Interval bytes;  // In the file.
    uint32_t sample = 0;
    bool is_header = false;
  };

  // Calls `use` with each stretch of the file that `range` needs, and the parts in it.
  void visit(Interval range,
             const std::function<void(Interval, std::span<const Part>)>& use) const {
    if (range.size() == 0) return;
    const uint64_t gap = is_remote() ? kRemoteGapBytes : kLocalGapBytes;
    std::vector<Part> parts;
    const auto flush = [&] {
      use({parts.front().bytes.begin, parts.back().bytes.end}, parts);
      parts.clear();
    };
    const auto add = [&](const Part& part) {
      if (part.bytes.size() == 0) return;
      if (!parts.empty() && (part.bytes.begin > parts.back().bytes.end + gap ||
                             part.bytes.begin > parts.front().bytes.begin + kLongestReadBytes)) {
        flush();
      }
      parts.push_back(part);
    };
    uint32_t number = map_->sample_of_token(static_cast<uint32_t>(range.begin / width_));
    for (uint64_t at = range.begin; at < range.end; ++number) {
      const MdsMap::Sample sample = map_->sample(number);
      const uint64_t first = sample.first_token * width_;
      const uint64_t end = std::min(range.end, first + (sample.length * width_));
      add({{sample.position - column_.header(sample.length).size(), sample.position},
           number,
           true});
      add({{sample.position + (at - first), sample.position + (end - first)}, number});
      at = end;
    }
    flush();
  }

  void check_header(uint32_t sample, std::string_view stored) const {
    if (stored == column_.header(map_->sample(sample).length)) return;
    throw Error(Code::kCorrupt, "{}: in sample {}, {} is not one row of {}, or is damaged",
                info_.key, sample, quote(column_.name), column_.dtype->name);
  }

  std::shared_ptr<const Reader> file_;
  std::shared_ptr<const MdsMap> map_;
  uint64_t width_;
  MdsColumn column_;
  ObjectInfo info_;
};

class IndexReader final : public Reader {
 public:
  IndexReader(ObjectInfo file, std::shared_ptr<const MdsMap> map, TokenType type)
      : map_(std::move(map)),
        width_(width_of(type)),
        header_(megatron_header(type, map_->samples())),
        info_(std::move(file)) {
    info_.size = kMegatronHeaderBytes + (uint64_t{20} * map_->samples()) + 8;
  }

  const ObjectInfo& info() const override { return info_; }

  void read(uint64_t offset, std::span<char> out) const override {
    const uint64_t offsets_at = kMegatronHeaderBytes + (uint64_t{4} * map_->samples());
    const uint64_t boundaries_at = offsets_at + (uint64_t{8} * map_->samples());
    for (; !out.empty() && offset < kMegatronHeaderBytes; out = out.subspan(1)) {
      out[0] = header_[offset++];
    }
    while (!out.empty()) {
      const bool is_length = offset < offsets_at;
      const uint64_t size = is_length ? 4 : 8;
      const uint64_t into = offset - (is_length ? kMegatronHeaderBytes : offsets_at);
      const auto number = static_cast<uint32_t>(into / size);
      uint64_t value = 0;
      if (offset >= boundaries_at) {
        value = (offset - boundaries_at) / size;
      } else {
        const MdsMap::Sample sample = map_->sample(number);
        value = is_length ? sample.length : sample.first_token * width_;
      }
      const size_t count = std::min<size_t>(size - (into % size), out.size());
      std::memcpy(out.data(), reinterpret_cast<const char*>(&value) + (into % size), count);
      out = out.subspan(count);
      offset += count;
    }
  }

 private:
  std::shared_ptr<const MdsMap> map_;
  uint64_t width_;
  std::string header_;
  ObjectInfo info_;
};

}  // namespace

MdsPair as_pair(std::shared_ptr<const Reader> file, std::shared_ptr<const MdsMap> map,
                TokenType type, std::optional<MdsColumn> column) {
  auto index = std::make_shared<IndexReader>(file->info(), map, type);
  return {std::make_shared<TokenReader>(std::move(file), std::move(map), width_of(type),
                                        std::move(column)),
          std::move(index)};
}

Interval stored_bytes(const MdsMap& map, Interval tokens, size_t width) {
  const auto position_of = [&](uint64_t token) {
    const MdsMap::Sample sample = map.sample(map.sample_of_token(static_cast<uint32_t>(token)));
    return sample.position + ((token - sample.first_token) * width);
  };
  return {position_of(tokens.begin), position_of(tokens.end - 1) + width};
}

}  // namespace headrace
