#include "dataset/media/index_file.h"

#include <algorithm>

#include "base/text.h"

namespace headrace::media_index {
namespace {

constexpr std::string_view kStem = "index-";
constexpr uint64_t kStartBytes = 2 * sizeof(uint64_t);
constexpr uint64_t kGroupsAtOnce = 256;
// A writer holds a file's records, and an object store takes only so many parts.
constexpr uint64_t kMostSamples = uint64_t{1} << 18U;
constexpr uint64_t kMostRecordBytes = 64 * kMiB;
constexpr uint64_t kMostAnnexBytes = kGiB;

Interval groups_of(Interval samples) {
  return {samples.begin / kGroupSamples, divide_up(samples.end, kGroupSamples)};
}

std::shared_ptr<Reader> open_sized(const Place& file, uint64_t bytes) {
  auto reader = file.open();
  if (const uint64_t size = reader->info().size; size != bytes) {
    throw Error(Code::kCorrupt, "{}: {}: it has {} bytes, and the manifest says {}", file.key,
                size < bytes ? "is cut short" : "is not this dataset's", format_count(size),
                format_count(bytes));
  }
  return reader;
}

}  // namespace

Place index_file_of(const Place& folder, size_t number) {
  return folder / fmt::format("{}{:05}.dat", kStem, number);
}

Place index_sums_of(const Place& folder, size_t number) {
  return folder / fmt::format("{}{:05}.sum", kStem, number);
}

bool is_index_name(std::string_view name) {
  return name.starts_with(kStem) && (name.ends_with(".dat") || name.ends_with(".sum"));
}

IndexFile::IndexFile(const Place& folder, size_t number, const IndexFileInfo& info,
                     std::shared_ptr<Pieces> pieces)
    : data_(index_file_of(folder, number)),
      sums_(index_sums_of(folder, number)),
      info_(info),
      number_(number),
      pieces_(std::move(pieces)) {
  const uint64_t bytes = table_of(groups_of({0, info.samples})).end;
  auto data = open_sized(data_, bytes);
  file_ = {std::move(data), {open_sized(sums_, checksum_bytes(bytes)), 0, salt_from(info.digest)}};
}

std::string_view IndexFile::read_bytes(Interval range, std::string& scratch) const {
  if (!pieces_ || range.size() == 0 || range.size() > 4 * kPieceBytes)
    return file_.read(range, scratch);
  const Interval wide = file_.widened(range);
  const auto name_of = [this](uint64_t at) { return fmt::format("{} {}", number_, at); };
  scratch.clear();
  while (scratch.size() < wide.size()) {
    const auto piece = pieces_->find(name_of(wide.begin + scratch.size()));
    if (!piece) break;
    scratch += *piece;
  }
  if (const size_t known = scratch.size(); known < wide.size()) {
    scratch.resize(wide.size());
    file_.read_widened({wide.begin + known, wide.end}, &scratch[known]);
    for (size_t at = known; at < wide.size(); at += kPieceBytes)
      pieces_->keep(name_of(wide.begin + at),
                    std::make_shared<const std::string>(scratch, at, kPieceBytes), kPieceBytes);
  }
  return std::string_view(scratch).substr(range.begin - wide.begin, range.size());
}

Interval IndexFile::table_of(Interval groups) const {
  const uint64_t table = info_.annex_bytes + info_.record_bytes;
  return {table + (groups.begin * kStartBytes), table + ((groups.end + 1) * kStartBytes)};
}

std::vector<IndexFile::Start> IndexFile::starts_of(Interval groups) const {
  std::string scratch;
  Cursor table(read_bytes(table_of(groups), scratch), data_.key);
  std::vector<Start> starts(groups.size() + 1);
  Start last;
  for (Start& start : starts) {
    const Start next{table.fixed<uint64_t>(), table.fixed<uint64_t>()};
    table.expect(last.annex <= next.annex && next.annex <= info_.annex_bytes &&
                     last.record <= next.record && next.record <= info_.record_bytes,
                 "its table is out of order");
    start = {next.annex, info_.annex_bytes + next.record};
    last = next;
  }
  return starts;
}

void IndexFile::walk(Interval samples,
                     const std::function<void(uint64_t, GroupDecoder&, Interval)>& visit) const {
  const Interval groups = groups_of(samples);
  std::string scratch;
  for (uint64_t first = groups.begin; first < groups.end; first += kGroupsAtOnce) {
    check_interrupt();
    const std::vector<Start> starts =
        starts_of({first, std::min(first + kGroupsAtOnce, groups.end)});
    Cursor records(read_bytes({starts.front().record, starts.back().record}, scratch), data_.key);
    for (size_t i = 0; i + 1 < starts.size(); ++i) {
      GroupDecoder group(records.part(starts[i + 1].record - starts[i].record));
      const uint64_t begin = (first + i) * kGroupSamples;
      for (uint64_t at = begin; at < std::min(begin + kGroupSamples, samples.end); ++at) {
        group.next();
        const Interval annex{starts[i].annex + group.annex().begin,
                             starts[i].annex + group.annex().end};
        records.expect(annex.end <= starts[i + 1].annex, "an annex outgrows its group's");
        if (at >= samples.begin) visit(at, group, annex);
      }
    }
  }
}

Entry IndexFile::read(uint64_t sample) const {
  Entry entry;
  walk({sample, sample + 1}, [&](uint64_t /*sample*/, GroupDecoder& group, Interval annex) {
    group.read_located(entry);
    std::string scratch;
    decode_annexes({read_bytes(annex, scratch), data_.key}, entry);
  });
  return entry;
}

std::vector<StoredRange> IndexFile::ranges_of(Interval samples) const {
  const Interval groups = groups_of(samples);
  const Interval records{starts_of({groups.begin, groups.begin}).front().record,
                         starts_of({groups.end, groups.end}).front().record};
  Interval annexes;
  walk({samples.begin, samples.begin + 1},
       [&](uint64_t /*sample*/, GroupDecoder& /*group*/, Interval annex) { annexes = annex; });
  walk({samples.end - 1, samples.end}, [&](uint64_t /*sample*/, GroupDecoder& /*group*/,
                                           Interval annex) { annexes.end = annex.end; });
  std::vector<StoredRange> ranges;
  for (const Interval range : {annexes, records, table_of(groups)}) {
    const Interval wide = file_.widened(range);
    ranges.push_back({data_, wide});
    ranges.push_back({sums_, {checksum_bytes(wide.begin), checksum_bytes(wide.end)}});
  }
  return ranges;
}

IndexFileWriter::IndexFileWriter(const Place& folder, size_t number)
    : sums_(index_sums_of(folder, number)), writer_(index_file_of(folder, number).create()) {}

void IndexFileWriter::start_group() {
  if (info_.samples > 0) records_ += group_.take();
  append_value(table_, info_.annex_bytes);
  append_value<uint64_t>(table_, records_.size());
}

void IndexFileWriter::flush() {
  checksummer_.update(unwritten_);
  writer_->append(unwritten_);
  unwritten_.clear();
}

void IndexFileWriter::add(const Entry& entry) {
  if (info_.samples % kGroupSamples == 0) start_group();
  const std::string annexes = encode_annexes(entry);
  group_.add(entry, annexes.size());
  ++info_.samples;
  info_.annex_bytes += annexes.size();
  if (unwritten_.append(annexes).size() >= kMiB) flush();
}

bool IndexFileWriter::is_full() const {
  return info_.samples >= kMostSamples || records_.size() >= kMostRecordBytes ||
         info_.annex_bytes >= kMostAnnexBytes;
}

IndexFileInfo IndexFileWriter::finish() {
  start_group();
  info_.record_bytes = records_.size();
  unwritten_.append(records_).append(table_);
  flush();
  writer_->commit();
  info_.digest = checksummer_.digest();
  sums_.write(checksummer_.take(salt_from(info_.digest), true));
  return info_;
}

}  // namespace headrace::media_index
