// `volume dump` and `load`.
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/settings.h"
#include "cli/volume_pools.h"
#include "volume/dump.h"

namespace headrace {
namespace {

void write_output(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size())
    throw system_error(errno, "write", "standard output");
}

size_t read_input(std::span<char> out) {
  const size_t count = std::fread(out.data(), 1, out.size(), stdin);
  if (std::ferror(stdin) != 0) throw system_error(errno, "read", "standard input");
  return count;
}

volume::ByteSource source_of(const Place& place) {
  constexpr uint64_t kReadBytes = 8 * kMiB;
  return [reader = place.open(), held = std::string(), used = size_t{0},
          offset = uint64_t{0}](std::span<char> out) mutable {
    size_t filled = 0;
    while (filled < out.size() && (used < held.size() || offset < reader->info().size)) {
      if (used == held.size()) {
        held = read_range(*reader, {offset, std::min(offset + kReadBytes, reader->info().size)});
        offset += held.size();
        used = 0;
      }
      const size_t count = held.copy(out.data() + filled, out.size() - filled, used);
      used += count;
      filled += count;
    }
    return filled;
  };
}

}  // namespace

int run_volume_dump(const Context& context, const ClusterArguments& arguments) {
  const std::string name = volume_name_of(arguments.first);
  const bool is_piped = arguments.second.empty() || arguments.second == "-";
  if (is_piped && (context.json || ::isatty(STDOUT_FILENO) != 0))
    throw Error(Code::kUsage, "give a PLACE for the dump, or redirect it without --json");
  volume::Dumped done;
  if (is_piped) {
    done = dump(catalog_of(context), name, write_output);
  } else {
    const volume::Catalog catalog = catalog_of(context);
    const Place place = context.opener(arguments.second);
    // It has small files' bytes, whatever their modes, so it is as private as the catalog.
    ::umask(::umask(0) | S_IRWXG | S_IRWXO);
    const std::unique_ptr<Writer> writer = place.create();
    done = dump(catalog, name, [&](std::string_view bytes) { writer->append(bytes); });
    writer->commit();
  }
  if (context.json) {
    print_json({{"name", name},
                {"inodes", done.inodes},
                {"rows", done.rows},
                {"bytes", done.bytes},
                {"live_sessions", done.live_sessions}});
    return 0;
  }
  note(context,
       fmt::format("Dumped {} in {}.", counted(done.inodes, "inode"), format_size(done.bytes)));
  if (done.live_sessions > 0)
    note(context, "The volume is in use. To move it, unmount it everywhere and dump it again.");
  return 0;
}

int run_volume_load(const Context& context, const ClusterArguments& arguments) {
  volume::LoadOptions options{.name = volume_name_of(arguments.first),
                              .is_forced = arguments.flags.contains("force")};
  const bool is_piped = arguments.second == "-";
  volume::DumpDecoder decoder(is_piped ? read_input : source_of(context.opener(arguments.second)),
                              is_piped ? "standard input" : context.opener(arguments.second).key);
  if (const auto wishes = wishes_of(context, arguments)) {
    options.pool = with_places(volume::Layout::decode(decoder.header().volume.pool),
                               wishes->named_pools, context.opener)
                       .encode();
  }
  const volume::Catalog catalog = catalog_of(context);
  const volume::Loaded done = load_dump(catalog, decoder, options, context.opener);
  const std::string pools = volume::Layout::decode(done.volume.pool).summary();
  if (context.json) {
    print_json({{"name", done.volume.name},
                {"catalog", catalog.name()},
                {"pool", pools},
                {"dumped", format_time(decoder.header().dumped_ms)},
                {"inodes", done.inodes},
                {"rows", done.rows},
                {"warnings", done.warnings}});
    return 0;
  }
  for (const std::string& warning : done.warnings) warn(warning);
  note(context, fmt::format("Loaded {} as of {} into {}, which now owns the volume's data in {}.",
                            counted(done.inodes, "inode"), format_time(decoder.header().dumped_ms),
                            catalog.name(), pools));
  return 0;
}

}  // namespace headrace
