#include "store/set/set_check.h"

#include "store/set/assembly.h"
#include "store/set/errands.h"

namespace headrace {
namespace {

constexpr Duration kLongestWait = std::chrono::seconds(60);

Place place_of(const ShardFile& shard) { return shard.member->folder() / shard.name; }

SetFindings ask_shards(const SetObject& object, const std::function<void(unsigned)>& task) {
  SetFindings findings;
  std::vector<SetMember*> members;
  std::vector<unsigned> numbers;
  for (unsigned shard = 0; shard < object.shards.size(); ++shard) {
    findings.faults.emplace_back(Error(Code::kIo, "shard {} is on no member that answers", shard));
    if (object.shards[shard].member == nullptr) continue;
    members.push_back(object.shards[shard].member);
    numbers.push_back(shard);
  }
  const auto failures =
      ask_all(members, kLongestWait, [task, numbers](size_t index) { task(numbers[index]); });
  for (size_t index = 0; index < numbers.size(); ++index)
    findings.faults[numbers[index]] = failures[index];
  return findings;
}

Error wrong_bytes(const ShardFile& shard, uint64_t at) {
  return {Code::kCorrupt, "{}: the bytes from {} on are wrong", place_of(shard).key, at};
}

// Returns where its first wrong cell starts.
std::optional<uint64_t> add_shard(Assembly& assembly, const SetObject& object, unsigned shard,
                                  const char* bytes) {
  const Striping& striping = object.striping;
  std::optional<uint64_t> wrong;
  for (uint64_t stripe = 0; stripe < striping.stripes(); ++stripe) {
    const Interval range = striping.cell(stripe, shard);
    const uint64_t at = stripe * striping.cell_bytes();
    if (!striping.is_plain(shard) ||
        is_sound_cell(striping, object.sums, range.begin, {bytes + at, range.size()})) {
      assembly.add(stripe, shard, bytes + at);
    } else if (!wrong) {
      wrong = at;
    }
  }
  return wrong;
}

}  // namespace

size_t SetFindings::sound() const {
  return std::ranges::count_if(faults, [](const auto& fault) { return !fault; });
}

SetFindings look_at_set(const std::shared_ptr<const SetObject>& object) {
  SetFindings findings = ask_shards(*object, [object](unsigned shard) {
    const Place place = place_of(object->shards[shard]);
    const uint64_t size = object->striping.shard_bytes(shard);
    const std::optional<ObjectInfo> found = place.stat();
    if (!found) throw Error(Code::kNotFound, "{} is missing", place.key);
    if (found->size != size) {
      throw Error(Code::kCorrupt, "{} has {} bytes, and was written with {}", place.key,
                  found->size, size);
    }
  });
  const Striping& striping = object->striping;
  size_t known = findings.sound();
  for (unsigned shard = 0; shard < striping.scheme.data; ++shard)
    known += findings.faults[shard] && striping.shard_bytes(shard) == 0 ? 1 : 0;
  findings.is_readable = known >= striping.scheme.data;
  return findings;
}

SetFindings verify_set(const std::shared_ptr<const SetObject>& object) {
  const Striping& striping = object->striping;
  const uint64_t padded = striping.stripes() * striping.cell_bytes();
  const Buffer all = acquire_for_shards(padded * striping.scheme.shards());
  SetFindings findings = ask_shards(*object, [object, all, padded](unsigned shard) {
    const uint64_t size = object->striping.shard_bytes(shard);
    char* const bytes = all.get() + (shard * padded);
    open_shard(*object, shard)->read(0, {bytes, size});
    std::fill_n(bytes + size, padded - size, 0);
  });
  const Buffer whole = acquire_for_shards(striping.object_bytes);
  Assembly assembly(striping, object->sums, 0, {whole.get(), striping.object_bytes});
  for (unsigned shard = 0; shard < striping.scheme.shards(); ++shard) {
    if (findings.faults[shard]) continue;
    findings.read_bytes += striping.shard_bytes(shard);
    if (const auto at = add_shard(assembly, *object, shard, all.get() + (shard * padded)))
      findings.faults[shard] = wrong_bytes(object->shards[shard], *at);
  }
  assembly.solve();
  findings.is_readable = assembly.lacking().size() == 0;
  if (!findings.is_readable || !striping.scheme.is_coded()) return findings;
  const Encoding encoding(striping, whole);
  for (unsigned shard = striping.scheme.data; shard < striping.scheme.shards(); ++shard) {
    const std::string_view right = encoding.pieces_of(shard)[0];
    const char* const found = all.get() + (shard * padded);
    if (findings.faults[shard] || right == std::string_view(found, right.size())) continue;
    findings.faults[shard] = wrong_bytes(
        object->shards[shard], std::mismatch(right.begin(), right.end(), found).second - found);
  }
  return findings;
}

}  // namespace headrace
