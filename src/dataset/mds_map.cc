#include "dataset/mds_map.h"

#include <algorithm>
#include <set>

#include "base/checksum.h"
#include "base/error.h"
#include "base/text.h"
#include "store/place.h"

namespace headrace {
namespace {

static_assert(sizeof(MdsMap::Run) == 20, "runs are stored as they are");

constexpr uint64_t kProbedBytes = 64 * kKiB;
constexpr size_t kLeastDistinctIds = 16;
constexpr uint64_t kLargestVocabulary = uint64_t{1} << 21U;

uint64_t sizes_bytes(const MdsColumn& column) {
  return 4 * static_cast<uint64_t>(std::ranges::count(column.sizes, std::optional<uint32_t>()));
}

// Finds the value of the tokens' column in each sample.
class Values {
 public:
  Values(const Reader& file, const MdsShard& shard)
      : file_(file),
        column_(shard.tokens),
        head_bytes_(sizes_bytes(column_)),
        reads_heads_(MdsMap::needs_every_sample(column_)) {
    const uint64_t size = file.info().size;
    if (size != shard.bytes) {
      throw Error(Code::kCorrupt, "{}: {}: it has {} bytes, and {} says {}", file.info().key,
                  size < shard.bytes ? "is cut short" : "is not the shard that is listed",
                  format_count(size), kMdsIndexName, format_count(shard.bytes));
    }
    const uint64_t table_bytes = 4 * (uint64_t{shard.samples} + 2);
    if (table_bytes <= size) table_ = read_range(file, {0, table_bytes});
    if (table_.empty() || load<uint32_t>(table_.data()) != shard.samples ||
        offset(0) < table_bytes || offset(shard.samples) != size) {
      throw Error(Code::kCorrupt, "{}: is not an MDS shard of the {} samples that {} lists",
                  file.info().key, format_count(shard.samples), kMdsIndexName);
    }
  }

  Interval of(uint32_t number) {
    const Interval sample{offset(number), offset(number + 1)};
    if (sample.begin + head_bytes_ > sample.end || sample.end > file_.info().size) {
      throw damaged(number);
    }
    const char* head = reads_heads_ ? head_of(sample) : nullptr;
    uint64_t before = head_bytes_;
    uint64_t others = head_bytes_;
    uint64_t own = 0;
    for (size_t i = 0; i < column_.sizes.size(); ++i) {
      uint64_t size = column_.sizes[i].value_or(0);
      if (size == 0 && head != nullptr) size = load<uint32_t>(std::exchange(head, head + 4));
      if (i < column_.number) before += size;
      (i == column_.number ? own : others) += size;
    }
    // The only size that varies is what the others leave.
    const bool is_rest = !reads_heads_ && !column_.sizes[column_.number];
    if (is_rest ? others > sample.size() : others + own != sample.size()) throw damaged(number);
    return {sample.begin + before, sample.begin + before + (sample.size() - others)};
  }

  Error damaged(uint32_t number) const {
    return {Code::kCorrupt, "{}: is damaged: the columns of sample {} do not fit its size",
            file_.info().key, number};
  }

 private:
  uint64_t offset(uint64_t number) const { return load<uint32_t>(&table_[4 * (number + 1)]); }

  const char* head_of(Interval sample) {
    if (sample.begin < held_.begin || sample.begin + head_bytes_ > held_.end) {
      check_interrupt();
      uint64_t ahead = sample.size() < 8 * kKiB ? 256 * kKiB : 0;
      if (file_.is_remote()) ahead = 4 * kMiB;
      held_ = {sample.begin, std::min(sample.begin + head_bytes_ + ahead, file_.info().size)};
      buffer_ = read_range(file_, held_);
    }
    return &buffer_[sample.begin - held_.begin];
  }

  const Reader& file_;
  const MdsColumn& column_;
  uint64_t head_bytes_;
  bool reads_heads_;
  std::string table_;
  Interval held_;
  std::string buffer_;
};

// Narrower ids cannot pass for these, unless every second one is almost 0.
template <typename Wide>
bool are_ids(const std::vector<std::string>& values) {
  std::set<Wide> distinct;
  for (const std::string& value : values) {
    if (value.size() % sizeof(Wide) != 0) return false;
    for (size_t at = 0; at < value.size(); at += sizeof(Wide)) {
      if (*distinct.insert(load<Wide>(&value[at])).first >= kLargestVocabulary) return false;
    }
  }
  return distinct.size() >= kLeastDistinctIds;
}

}  // namespace

bool MdsMap::needs_every_sample(const MdsColumn& column) { return sizes_bytes(column) > 4; }

bool MdsMap::add(uint64_t position, uint32_t length, size_t width, uint64_t file_bytes) {
  if (position < end_ || position + (length * width) > file_bytes) return false;
  end_ = position + (length * width);
  Run* last = runs_.empty() || runs_.back().length != length ? nullptr : &runs_.back();
  const uint64_t count = last != nullptr ? samples_ - last->first_sample : 0;
  if (count == 1) last->stride = static_cast<uint32_t>(position - last->position);
  if (last == nullptr || position != last->position + (count * last->stride)) {
    runs_.push_back({samples_, tokens_, static_cast<uint32_t>(position), length});
  }
  ++samples_;
  tokens_ += length;
  return true;
}

MdsMap MdsMap::scan(const Reader& file, const MdsShard& shard) {
  const MdsColumn& column = shard.tokens;
  const size_t width = width_of(column.dtype->type);
  Values values(file, shard);
  MdsMap map;
  for (uint32_t number = 0; number < shard.samples; ++number) {
    const Interval value = values.of(number);
    const std::optional<uint32_t> length = column.length_of(static_cast<uint32_t>(value.size()));
    if (!length) {
      throw Error(Code::kCorrupt, "{}: in sample {}, the {} bytes of {} are not a row of {}",
                  file.info().key, number, format_count(value.size()), quote(column.name),
                  column.dtype->name);
    }
    if (!map.add(value.end - (*length * width), *length, width, shard.bytes)) {
      throw values.damaged(number);
    }
  }
  file.check_unchanged();
  map.runs_.shrink_to_fit();
  return map;
}

std::string MdsMap::encode() const {
  std::string stored;
  append_value(stored, samples_);
  stored.append(reinterpret_cast<const char*>(runs_.data()), runs_.size() * sizeof(Run));
  append_value(stored, long_crc32c(stored));
  return stored;
}

MdsMap MdsMap::decode(std::string_view stored, const std::string& origin, uint64_t file_bytes,
                      size_t width) {
  const auto damaged = [&] { return Error(Code::kCorrupt, "{}: is damaged or cut short", origin); };
  if (stored.size() < 8 + sizeof(Run) || (stored.size() - 8) % sizeof(Run) != 0 ||
      long_crc32c(stored.substr(0, stored.size() - 4)) !=
          load<uint32_t>(&stored[stored.size() - 4])) {
    throw damaged();
  }
  const auto samples = load<uint32_t>(stored.data());
  if (file_bytes > ~0U || samples > file_bytes / 4) throw damaged();
  MdsMap map;
  for (size_t at = 4, end = stored.size() - 4; at < end; at += sizeof(Run)) {
    const auto run = load<Run>(&stored[at]);
    const uint32_t next =
        at + sizeof(Run) < end ? load<uint32_t>(&stored[at + sizeof(Run)]) : samples;
    if (run.first_sample != map.samples_ || next <= map.samples_ || next > samples) throw damaged();
    for (uint64_t position = run.position; map.samples_ < next; position += run.stride) {
      if (!map.add(position, run.length, width, file_bytes)) throw damaged();
    }
  }
  map.runs_.shrink_to_fit();
  return map;
}

MdsMap::Sample MdsMap::sample(uint32_t number) const {
  const Run& run = *std::prev(std::ranges::upper_bound(runs_, number, {}, &Run::first_sample));
  const uint32_t ahead = number - run.first_sample;
  return {run.first_token + (ahead * run.length), run.position + (ahead * run.stride), run.length};
}

// Of the runs that start at one token, only the last has any.
uint32_t MdsMap::sample_of_token(uint32_t token) const {
  const Run& run = *std::prev(std::ranges::upper_bound(runs_, token, {}, &Run::first_token));
  return run.first_sample + ((token - run.first_token) / run.length);
}

const MdsDtype* find_mds_dtype(const Reader& file, const MdsShard& shard) {
  const MdsColumn& column = shard.tokens;
  Values values(file, shard);
  if (column.has_dtype_byte) {
    const Interval value = values.of(0);
    if (value.size() == 0) throw values.damaged(0);
    const std::string code = read_range(file, {value.begin, value.begin + 1});
    if (const MdsDtype* dtype = mds_dtype_of_code(code[0])) return dtype;
    throw Error(Code::kInvalid, "{}: the column {} does not hold integers", file.info().key,
                quote(column.name));
  }
  std::vector<std::string> first;
  for (uint64_t bytes = 0; first.size() < std::min(shard.samples, 16U) && bytes < kProbedBytes;) {
    const Interval value = values.of(static_cast<uint32_t>(first.size()));
    bytes += first
                 .emplace_back(read_range(
                     file, {value.begin, std::min(value.end, value.begin + kProbedBytes)}))
                 .size();
  }
  if (are_ids<uint64_t>(first)) return mds_dtype_named("int64");
  // As uint32, int64s have a 0 in every second place.
  const auto has_high_half = [](const std::string& value) {
    for (size_t at = 4; at + 4 <= value.size(); at += 8) {
      if (load<uint32_t>(&value[at]) != 0) return true;
    }
    return false;
  };
  if (are_ids<uint32_t>(first) && std::ranges::any_of(first, has_high_half)) {
    return mds_dtype_named("int32");
  }
  throw Error(Code::kInvalid, "{}: the column {} is bytes, and they do not show a token's width",
              file.info().key, quote(column.name))
      .with_hint("say what they are, as in `headrace index FOLDER --dtype uint16 -o OUT`");
}

}  // namespace headrace
