// Any MDS index.json, a NUL, and any shard; or any stored map. Every read must stay inside the
// file.
#include "dataset/mds_pair.h"
#include "dataset/megatron_index.h"
#include "fuzz.h"
#include "store/place.h"

namespace headrace {
namespace {

void read_all(const std::shared_ptr<const Reader>& file, const MdsMap& map, TokenType type,
              const std::optional<MdsColumn>& column) {
  const MdsPair pair = as_pair(file, std::make_shared<const MdsMap>(map), type, column);
  const MegatronIndex index({pair.index, {}}, pair.tokens->info());
  require(index.documents() == map.samples() && index.tokens() == map.tokens());
  require(index.starts({0, index.documents()}).back() == map.tokens());
  const uint64_t size = pair.tokens->info().size;
  const std::string all = read_range(*pair.tokens, {0, size});
  require(read_range(*pair.tokens, {size / 3, size / 2}) ==
          all.substr(size / 3, (size / 2) - (size / 3)));
  require(stored_bytes(map, {0, map.tokens()}, width_of(type)).end <= file->info().size);
}

void fuzz_map(std::string_view input) {
  std::string stored(input.substr(0, input.size() - std::min<size_t>(input.size(), 4)));
  append_value(stored, crc32c(stored));
  const std::string file(4 * kKiB, 'x');
  read_all(std::make_shared<MemoryReader>(file), MdsMap::decode(stored, "map", file.size(), 2),
           TokenType::kUint16, std::nullopt);
}

}  // namespace

void fuzz(std::string_view input) {
  const size_t end = input.find('\0');
  if (!input.starts_with('{') || end == std::string::npos) {
    fuzz_map(input);
    return;
  }
  MdsShard shard = parse_mds_index(input.substr(0, end), "index.json", {}).front();
  const auto file = std::make_shared<MemoryReader>(input.substr(end + 1));
  if (shard.tokens.dtype == nullptr) shard.tokens.dtype = find_mds_dtype(*file, shard);
  const TokenType type = shard.tokens.dtype->type;
  const MdsMap map = MdsMap::scan(*file, shard);
  require(MdsMap::decode(map.encode(), "map", shard.bytes, width_of(type)).encode() ==
          map.encode());
  read_all(file, map, type, shard.tokens);
}

}  // namespace headrace
