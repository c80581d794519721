// Codes, writes and reads a volume's objects.
//
// Usage: bench_pools isal|isal-copy|coded|coded-copy DATA PARITY THREADS   prints bytes a second
//        bench_pools disk FOLDER MIB FILE_KIB THREADS MEMBERS              prints seconds
//        bench_pools write|read CATALOG VOLUME MIB                         prints seconds
//        bench_pools latency CATALOG VOLUME MIB SECONDS                    prints the P50 and P99
#include <fcntl.h>
#include <isa-l/erasure_code.h>
#include <unistd.h>

#include "base/bulk_copy.h"
#include "base/random.h"
#include "open/opener.h"
#include "store/local_file.h"
#include "store/set/set_write.h"
#include "volume/file.h"
#include "volume/tree_walk.h"

namespace headrace::volume {
namespace {

// More than any cache of the processor holds.
constexpr size_t kObjects = 16;
constexpr uint64_t kReadBytes = 4 * kMiB;
constexpr uint64_t kSmallReadBytes = 128 * kKiB;

// As in a volume, objects take nothing from the pool that keeps the shards' buffers warm.
Buffer allocate(uint64_t bytes) { return BufferPool(0).acquire(bytes); }

Buffer noise(uint64_t bytes) {
  const Buffer buffer = allocate(bytes);
  for (uint64_t at = 0; at < bytes; at += sizeof at) {
    const uint64_t word = mix(0, at);
    std::memcpy(buffer.get() + at, &word, sizeof word);
  }
  return buffer;
}

double seconds_for(const std::function<void()>& work) {
  const auto start = Clock::now();
  work();
  return seconds_of(since(start));
}

// What a store in memory does.
void keep(Pieces pieces) {
  thread_local const Buffer shelf = allocate(kObjectBytes);
  char* next = shelf.get();
  for (const std::string_view piece : pieces) {
    bulk_copy(next, piece.data(), piece.size());
    next += piece.size();
  }
}

using Coding = std::function<void(const Buffer& object)>;

// As its own examples use it: whole shards, in one call, with no checksum.
Coding bare_isal(Scheme scheme, bool copies) {
  const auto data = static_cast<int>(scheme.data);
  const auto parity = static_cast<int>(scheme.parity);
  std::vector<uint8_t> matrix(scheme.shards() * scheme.data);
  std::vector<uint8_t> tables(32 * scheme.data * scheme.parity);
  gf_gen_cauchy1_matrix(matrix.data(), data + parity, data);
  ec_init_tables(data, parity, &matrix[scheme.data * scheme.data], tables.data());
  const uint64_t bytes = kObjectBytes / scheme.data / 64 * 64;
  return [=](const Buffer& object) {
    thread_local const Buffer spare = allocate(scheme.parity * bytes);
    std::vector<uint8_t*> shards;
    shards.reserve(scheme.shards());
    for (unsigned shard = 0; shard < scheme.shards(); ++shard) {
      shards.push_back(reinterpret_cast<uint8_t*>(
          shard < scheme.data ? object.get() + (shard * bytes)
                              : spare.get() + ((shard - scheme.data) * bytes)));
    }
    ec_encode_data(static_cast<int>(bytes), data, parity, const_cast<uint8_t*>(tables.data()),
                   shards.data(), &shards[scheme.data]);
    for (size_t shard = 0; copies && shard < shards.size(); ++shard)
      keep({{{reinterpret_cast<char*>(shards[shard]), bytes}}});
  };
}

Coding write_path(Scheme scheme, bool copies) {
  const auto members = std::make_shared<std::vector<std::unique_ptr<SetMember>>>();
  for (unsigned shard = 0; shard < scheme.shards(); ++shard) {
    members->push_back(
        std::make_unique<SetMember>(MemberSettings{.open_folder = [] { return make_opener()("/"); },
                                                   .put =
                                                       [copies](const Place&, Pieces pieces) {
                                                         if (copies) keep(pieces);
                                                       }}));
  }
  return [scheme, members](const Buffer& object) {
    SetWrite write{std::make_shared<Encoding>(Striping{scheme, kObjectBytes}, object)};
    for (const auto& member : *members) write.shards.push_back({member.get(), "shard"});
    if (const auto failure = write_set(write)) throw Error(*failure);
  };
}

double coding_rate(const Coding& code, unsigned threads) {
  std::vector<Buffer> objects(kObjects);
  for (Buffer& object : objects) object = noise(kObjectBytes);
  const auto run = [&](size_t count) {
    return seconds_for(
        [&] { parallel_for(count, threads, [&](size_t at) { code(objects[at % kObjects]); }); });
  };
  run(kObjects);
  constexpr size_t kCount = 32 * kObjects;
  return static_cast<double>(kCount * kObjectBytes) / run(kCount);
}

// Direct writes, each file synced, and nothing computed. With members, the files are dealt out to
// so many folders, and their names are synced too.
double disk_seconds(const std::string& folder, uint64_t bytes, uint64_t file_bytes,
                    unsigned threads, unsigned members) {
  const Buffer content = noise(file_bytes);
  const auto folder_for = [&](size_t number) {
    return fmt::format("{}/{}", folder, number % std::max(members, 1U));
  };
  for (unsigned member = 0; member <= members; ++member) make_folders(folder_for(member));
  return seconds_for([&] {
    parallel_for(bytes / file_bytes, threads, [&](size_t number) {
      const std::string path = fmt::format("{}/{}", folder_for(number), number);
      const Descriptor file(path, O_WRONLY | O_CREAT | O_DIRECT, "create");
      if (::fallocate(file.get(), 0, 0, static_cast<off_t>(file_bytes)) != 0 ||
          std::cmp_not_equal(::write(file.get(), content.get(), file_bytes), file_bytes) ||
          ::fsync(file.get()) != 0 ||
          (members > 0 && ::fsync(Descriptor(folder_for(number), O_RDONLY, "open").get()) != 0)) {
        throw system_error(errno, "write", path);
      }
    });
  });
}

double write_seconds(Volume& volume, uint64_t bytes) {
  const Buffer content = noise(kObjectBytes);
  const auto file = volume.files().share(make(volume, {kRoot, "file"}, {}).id);
  return seconds_for([&] {
    for (uint64_t at = 0; at < bytes; at += kMiB)
      file->write(at, {content.get() + (at % kObjectBytes), kMiB}, file->failures());
    file->commit(true, file->failures());
  });
}

// Returns how long it took, without comparing the bytes.
class Reads {
 public:
  explicit Reads(Volume& volume) : file_(volume.files().share(find_spot(volume, "file").inode.id)) {
    file_->refresh();
  }

  double operator()(uint64_t offset, uint64_t bytes) const {
    const double seconds = seconds_for([&] { file_->read(offset, {out_.get(), bytes}); });
    if (std::memcmp(out_.get(), expected_.get() + (offset % kObjectBytes), bytes) != 0)
      throw Error(Code::kCorrupt, "wrong bytes at {}", offset);
    return seconds;
  }

 private:
  std::shared_ptr<File> file_;
  Buffer expected_ = noise(kObjectBytes);
  Buffer out_ = allocate(kReadBytes);
};

// A read starts every 2 ms, and one that starts late counts from when it was due.
void print_latencies(Volume& volume, uint64_t bytes, double seconds) {
  const Reads read(volume);
  std::vector<double> times;
  const auto start = Clock::now();
  for (auto due = start; seconds_of(since(start)) < seconds; due += std::chrono::milliseconds(2)) {
    const double late = std::max(seconds_of(since(due)), 0.0);
    std::this_thread::sleep_until(due);
    times.push_back(late +
                    read(scale_to(mix(1, times.size()), bytes / kSmallReadBytes) * kSmallReadBytes,
                         kSmallReadBytes));
  }
  std::ranges::sort(times);
  fmt::print("{} {}\n", times.at(times.size() / 2), times.at(times.size() * 99 / 100));
}

void run(const std::vector<std::string>& words) {
  const std::string& mode = words.at(0);
  const auto number = [&](size_t at) { return static_cast<unsigned>(std::stoul(words.at(at))); };
  if (mode.starts_with("isal") || mode.starts_with("coded")) {
    const auto make_code = mode.starts_with("isal") ? bare_isal : write_path;
    fmt::print("{}\n",
               coding_rate(make_code({number(1), number(2)}, mode.ends_with("copy")), number(3)));
    return;
  }
  if (mode == "disk") {
    fmt::print("{}\n",
               disk_seconds(words.at(1), number(2) * kMiB, number(3) * kKiB, number(4), number(5)));
    return;
  }
  Volume volume(Catalog(words.at(1)), words.at(2), make_opener());
  const uint64_t bytes = number(3) * kMiB;
  if (mode == "write") {
    fmt::print("{}\n", write_seconds(volume, bytes));
  } else if (mode == "latency") {
    print_latencies(volume, bytes, std::stod(words.at(4)));
  } else {
    const Reads read(volume);
    double seconds = 0;
    for (uint64_t at = 0; at < bytes; at += kReadBytes) seconds += read(at, kReadBytes);
    fmt::print("{}\n", seconds);
  }
}

}  // namespace
}  // namespace headrace::volume

int main(int count, char** words) {
  try {
    headrace::volume::run({words + 1, words + count});
    return 0;
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
    return 1;
  }
}
