#include <bit>

#include "base/checksum.h"
#include "frontend/gateway/spool.h"
#include "frontend/webhdfs/operations.h"
#include "store/s3/encoding.h"
#include "volume/file.h"

namespace headrace::hdfs_gateway {
namespace {

using namespace volume;
using gateway::Spool;

constexpr uint64_t kChunkBytes = 512;
constexpr uint64_t kMostBlocks = 16384;

struct Opened {
  Inode inode;
  std::shared_ptr<gateway::Source> source;
};

// What this node holds for NFS clients is in its status, so it must be in its bytes too.
Opened opened_by(const Call& call, bool wants_bytes) {
  Opened opened;
  call.use([&](const Open& volume) {
    const auto look = [&](Scope& scope) {
      opened.inode = find_file(scope, call.caller, call.location, Right::kRead).inode;
      if (wants_bytes) opened.source = call.gateway.sources().open(volume, scope, opened.inode);
    };
    volume->tables().read(look);
    const std::shared_ptr<File> file = volume->files().find(opened.inode.id);
    if (!file || !file->has_waited({})) return;
    file->commit_for_all();
    volume->tables().read(look);
  });
  return opened;
}

Interval range_in(const Call& call, const Inode& file) {
  const uint64_t offset = std::min<uint64_t>(call.number("offset").value_or(0), file.size);
  return {offset, offset + std::min<uint64_t>(call.number("length").value_or(INT64_MAX),
                                              file.size - offset)};
}

void append_big_endian(std::string& bytes, uint64_t number, unsigned width) {
  while (width-- > 0) bytes += static_cast<char>(number >> (8 * width));
}

std::string digest_of_block(const Call& call, gateway::Source& source, Interval block) {
  std::string piece;
  std::string sums;
  for (uint64_t at = block.begin; at < block.end; at += piece.size()) {
    check_interrupt();
    piece.resize(std::min(256 * kKiB, block.end - at));
    call.gateway.sources().read(source, at, piece);
    for (size_t start = 0; start < piece.size(); start += kChunkBytes)
      append_big_endian(sums, crc32c(std::string_view(piece).substr(start, kChunkBytes)), 4);
  }
  return s3::md5(sums);
}

// Adds the blocks that a range touches, and ends the answer.
Reply with_blocks(std::string_view start, const Inode& file, Interval range,
                  const std::function<std::string(Interval)>& describe) {
  if (range.size() / kBlockBytes > kMostBlocks)
    throw Fault(Thrown::kIllegalArgument, "Ask for the blocks of at most 2 TiB at once.");
  Spool spool;
  spool.add(start);
  for (uint64_t at = range.begin / kBlockBytes * kBlockBytes; range.size() > 0 && at < range.end;
       at += kBlockBytes)
    spool.add((at > range.begin ? "," : "") +
              describe({at, std::min(at + kBlockBytes, file.size)}));
  spool.add("]}}");
  return std::move(spool).finish(json_reply(""));
}

}  // namespace

Reply open_file(const Call& call) {
  const bool is_first = call.is_first_step();
  Opened opened = opened_by(call, !is_first);
  const uint64_t size = opened.inode.size;
  // Hadoop's client seeks to the very end with the second URL.
  if (const uint64_t offset = call.number("offset").value_or(0);
      offset > size || (is_first && offset == size && size > 0))
    throw Fault(Thrown::kIo, "Offset={} out of the range [0, {}); OPEN, path={}", offset, size,
                call.location.shown());
  const Interval range = range_in(call, opened.inode);
  if (is_first) return call.second_step();
  Reply reply{.headers = {{"Content-Type", "application/octet-stream"}}};
  call.gateway.send(reply, call.owner(), std::move(opened.source), range);
  return reply;
}

// It equals that of the same bytes in an HDFS with the usual settings, which is how DistCp
// verifies.
Reply get_checksum(const Call& call) {
  const Opened opened = opened_by(call, !call.is_first_step());
  if (call.is_first_step()) return call.second_step();
  const uint64_t size = opened.inode.size;
  std::string digests;
  for (uint64_t at = 0; at < size; at += kBlockBytes)
    digests += digest_of_block(call, *opened.source, {at, std::min(at + kBlockBytes, size)});
  // Hadoop hashes its whole buffer, which doubles from 32 bytes, and shows another whole.
  digests.resize(std::bit_ceil(std::max<size_t>(digests.size(), 32)));
  const uint64_t chunk_bytes = size > 0 ? kChunkBytes : 0;
  const uint64_t chunks = size > kBlockBytes ? kBlockBytes / kChunkBytes : 0;
  std::string bytes;
  append_big_endian(bytes, chunk_bytes, 4);
  append_big_endian(bytes, chunks, 8);
  bytes += s3::md5(digests);
  return json_reply(fmt::format(
      R"({{"FileChecksum":{{"algorithm":"MD5-of-{}MD5-of-{}CRC32{}","bytes":"{}","length":{}}}}})",
      chunks, chunk_bytes, size > 0 ? "C" : "", s3::to_hex(bytes + std::string(4, 0)),
      bytes.size()));
}

// Schedulers take "localhost" to mean that no host is nearer than another.
Reply get_block_locations(const Call& call) {
  const Inode file = opened_by(call, false).inode;
  return with_blocks(
      R"({"BlockLocations":{"BlockLocation":[)", file, range_in(call, file), [](Interval block) {
        return fmt::format(
            R"({{"cachedHosts":[],"corrupt":false,"hosts":["localhost"],"length":{},"names":["localhost:9866"],)"
            R"("offset":{},"storageTypes":["DISK"],"topologyPaths":["/default-rack/localhost:9866"]}})",
            block.size(), block.begin);
      });
}

// For clients before Hadoop 3.4.
Reply get_located_blocks(const Call& call) {
  const Inode file = opened_by(call, false).inode;
  const auto describe = [&](Interval block) {
    return fmt::format(
        R"({{"block":{{"blockId":{},"blockPoolId":"headrace","generationStamp":{},"numBytes":{}}},)"
        R"("blockToken":{{"urlString":"AAAAAA"}},"cachedLocations":[],"isCorrupt":false,"locations":[)"
        R"({{"adminState":"NORMAL","hostName":"localhost","infoPort":9864,"ipAddr":"127.0.0.1",)"
        R"("ipcPort":9867,"networkLocation":"/default-rack","storageID":"","xferPort":9866}}],)"
        R"("startOffset":{},"storageTypes":["DISK"]}})",
        block.begin / kBlockBytes, file.version, block.size(), block.begin);
  };
  const std::string last =
      file.size == 0 ? "null" : describe({(file.size - 1) / kBlockBytes * kBlockBytes, file.size});
  const std::string start = fmt::format(
      R"({{"LocatedBlocks":{{"fileLength":{},"isLastBlockComplete":{},"isUnderConstruction":false,)"
      R"("lastLocatedBlock":{},"locatedBlocks":[)",
      file.size, file.size > 0, last);
  return with_blocks(start, file, range_in(call, file), describe);
}

}  // namespace headrace::hdfs_gateway
