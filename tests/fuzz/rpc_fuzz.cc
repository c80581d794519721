// Any bytes, as what a client sends to the NFS gateway, and as a line of its exports. The first
// says how the stream is cut into reads, which must not change the records that are found.
#include "frontend/nfs/records.h"
#include "frontend/nfs/request.h"
#include "frontend/nfs/rpc.h"
#include "fuzz.h"

namespace headrace {
namespace {

using namespace nfs;

std::vector<std::string> records_in(std::string_view bytes, size_t at_once) {
  BufferPool buffers(kMiB);
  RecordReader reader(buffers);
  std::vector<std::string> records;
  try {
    while (!bytes.empty()) {
      if (reader.room().empty()) reader.enlarge(buffers);
      const std::span<char> room = reader.room();
      const size_t count = bytes.copy(room.data(), std::min(room.size(), at_once));
      bytes.remove_prefix(count);
      reader.advance(count);
      if (reader.is_whole()) records.emplace_back(reader.take().bytes());
    }
  } catch (const Error&) {
    records.emplace_back("too large");
  }
  return records;
}

template <typename Value>
void decode(Codec<Value> codec, std::string_view bytes, void (*use)(const Value&) = nullptr) {
  const size_t size = bytes.size();
  try {
    const Decoded value(codec, bytes);
    require(bytes.size() < size && (size - bytes.size()) % 4 == 0);
    if (use != nullptr) use(*value);
  } catch (const Error& error) {
    require(*error.what() != '\0');
  }
}

void decode_all(std::string_view arguments) {
  decode(
      xdr_WireHandle, arguments, +[](const WireHandle& handle) { Handle::parse(view_of(handle)); });
  decode(
      xdr_WireSetAttributes, arguments,
      +[](const WireSetAttributes& asked) { changes_in(asked.changes); });
  decode(xdr_WireAccess, arguments);
  decode(xdr_WireWrite, arguments);
  decode(xdr_WireCreate, arguments);
  decode(xdr_WireMakeDirectory, arguments);
  decode(xdr_WireMakeLink, arguments);
  decode(xdr_WireMakeSpecial, arguments);
  decode(xdr_WireRename, arguments);
  decode(xdr_WireLink, arguments);
  decode(xdr_WireListPlus, arguments);
}

}  // namespace

void fuzz(std::string_view input) {
  if (input.empty()) return;
  if (input.starts_with('/')) {
    for (const Export& one : parse_exports(std::vector{std::string(input)}))
      require(one.has_address({one.address}));
    return;
  }
  const std::vector<std::string> records = records_in(input.substr(1), input.size());
  require(records == records_in(input.substr(1), 1 + static_cast<uint8_t>(input[0])));
  for (const std::string& record : records) {
    const RpcCall call = read_call(record);
    if (call.denial.empty()) decode_all(call.arguments);
  }
}

}  // namespace headrace
