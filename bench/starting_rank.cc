// One rank of a job that starts: it reads a whole file, or its part of a checkpoint's every tensor,
// without Python's seconds of start-up. It says when it is ready, and begins at a line of input.
//
// Usage: bench_starting_rank FILE | FOLDER PART PARTS. Prints the CRC-32C of what it read.
#include <iostream>

#include "base/checksum.h"
#include "checkpoint/checkpoint.h"
#include "cluster/cluster_store.h"
#include "open/opener.h"

namespace headrace {
namespace {

std::string read_part(const Place& folder, uint64_t part, uint64_t parts) {
  checkpoint::Checkpoint opened(folder, std::nullopt);
  const std::vector<checkpoint::Entry>& entries = opened.manifest().entries;
  std::string bytes(opened.manifest().bytes() / parts, '\0');
  std::vector<checkpoint::Want> wants;
  for (size_t number = 0, at = 0; number < entries.size(); ++number) {
    checkpoint::Box box = checkpoint::whole(entries[number].shape);
    box.size[0] /= parts;
    box.offset[0] = part * box.size[0];
    wants.push_back({number, box, std::span(bytes).subspan(at, entries[number].bytes() / parts)});
    at += wants.back().into.size();
  }
  opened.read(wants);
  return bytes;
}

}  // namespace
}  // namespace headrace

int main(int argc, char** argv) try {
  using namespace headrace;
  if (argc != 2 && argc != 4) return 2;
  const Place place = with_cluster(make_opener(), cluster::ClusterSettings())(argv[1]);
  std::cout << "ready\n" << std::flush;
  std::cin.get();
  std::cout << crc32c(argc == 2 ? place.read(kGiB)
                                : read_part(place, std::stoul(argv[2]), std::stoul(argv[3])))
            << '\n'
            << std::flush;
  std::cin.get();
  return 0;
} catch (const std::exception& error) {
  static_cast<void>(std::fputs(error.what(), stderr));
  return 1;
}
