// Commits and opens a checkpoint of many ranks, and prints the figures as JSON.
//
// The job is FSDP over an eighth of the ranks by tensor parallelism over 8. Every rank's receipt is
// real, and so are the files of the ranks that are then read. The others' shards are holes of the
// right size, and nothing of theirs is synced. With `far`, the commit goes through delays like
// S3's.
#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "checkpoint/catalog.h"
#include "checkpoint/saver.h"
#include "open/opener.h"
#include "store/forwarding_store.h"

namespace headrace::checkpoint {
namespace {

constexpr uint64_t kColumnRanks = 8;
constexpr uint32_t kRealRanks = 16;

// A request takes 30 ms, and a page of a thousand names 150 ms. Unless it lists `side_by_side`, it
// is as a store that can only list a whole folder.
class FarStore final : public ForwardingStore {
 public:
  FarStore(std::shared_ptr<Store> near, bool side_by_side)
      : ForwardingStore(std::move(near)), side_by_side_(side_by_side) {}

  std::vector<ObjectInfo> list(const std::string& folder) const override {
    const auto start = Clock::now();
    std::vector<ObjectInfo> entries = inner()->list(folder);
    std::this_thread::sleep_until(start + time_to_list(entries.size()));
    return entries;
  }
  std::vector<ObjectInfo> list_starting(const std::string& folder,
                                        std::span<const std::string> starts) const override {
    if (!side_by_side_) return list(folder);
    const auto start = Clock::now();
    std::vector<ObjectInfo> entries = inner()->list_starting(folder, starts);
    const size_t waves = divide_up(starts.size(), kListingsAtOnce);
    std::this_thread::sleep_until(
        start + (waves * time_to_list(entries.size() / std::max<size_t>(starts.size() - 1, 1))));
    return entries;
  }
  std::unique_ptr<Writer> create(const std::string& key, IfExists if_exists) override {
    std::this_thread::sleep_for(kRequest);
    return inner()->create(key, if_exists);
  }

 protected:
  std::shared_ptr<Reader> wrap(std::shared_ptr<Reader> reader) const override {
    std::this_thread::sleep_for(kRequest);
    return reader;
  }

 private:
  static constexpr Duration kRequest = std::chrono::milliseconds(30);
  static constexpr size_t kListingsAtOnce = 32;

  static Duration time_to_list(size_t names) {
    return std::max(kRequest,
                    Duration(150 * divide_up(names, 1000) * std::min<size_t>(names, 1000)));
  }

  bool side_by_side_;
};

// Half of the tensors are divided by rows alone, and half by rows and columns.
Snapshot snapshot_of(uint64_t rank, uint64_t ranks, uint64_t tensors) {
  const uint64_t row_ranks = ranks / kColumnRanks;
  const uint64_t row = rank / kColumnRanks;
  const uint64_t column = rank % kColumnRanks;
  Snapshot snapshot;
  for (uint64_t number = 0; number < tensors; ++number) {
    const uint64_t width = 1024 * (1 + (number % 5));
    const bool by_rows = number % 2 == 0;
    snapshot.entries.push_back(
        {.name =
             fmt::format("{}.layers.{}.part{}.weight", number < tensors / 2 ? "model" : "optimizer",
                         number / 10, number % 10),
         .dtype = dtype_named("BF16").value_or(DType()),
         .shape = by_rows ? Shape{2 * ranks, width} : Shape{2 * row_ranks, kColumnRanks * width},
         .group = number < tensors / 2 ? "model" : "optimizer"});
    const Shape offset =
        by_rows ? Shape{2 * ((column * row_ranks) + row), 0} : Shape{2 * row, column * width};
    snapshot.pieces.push_back({number, {offset, {2, width}}});
  }
  return snapshot;
}

void write_ranks(const Place& place, const Attempt& attempt, uint32_t ranks, uint64_t tensors) {
  const std::filesystem::path folder = (place / attempt.name()).key;
  const std::filesystem::path receipts = (place / kWorkName / attempt.name()).key;
  std::filesystem::create_directories(folder);
  std::filesystem::create_directories(receipts);
  parallel_for(ranks, available_cores(), [&](size_t number) {
    const auto rank = static_cast<uint32_t>(number);
    const Snapshot snapshot = snapshot_of(rank, ranks, tensors);
    std::ofstream receipt(receipts / receipt_name(rank));
    if (rank < kRealRanks) {
      receipt << Saver(place, {.rank = rank, .world_size = ranks})
                     .write(attempt, snapshot, [rank](std::span<const Fill> fills) {
                       for (const Fill& fill : fills) std::ranges::fill(fill.into, rank);
                     });
      return;
    }
    const std::vector<ShardPlan> plans = plan_shards(snapshot, {}, rank);
    receipt << encode_receipt({attempt.name(), rank, ranks}, snapshot, plans)
            << encode_declaration(snapshot);
    for (const ShardPlan& plan : plans) {
      for (const std::string_view suffix : {std::string_view(), kSumsSuffix})
        std::ofstream(folder / (plan.name + std::string(suffix))).close();
      std::filesystem::resize_file(folder / plan.name, plan.bytes());
    }
  });
}

// What rank 0 of a job of `ranks` reads.
std::string restore(const Place& place, uint64_t saved_ranks, uint64_t ranks, uint64_t tensors) {
  const auto start = Clock::now();
  const auto opened = open_checkpoint(place, {});
  const Duration opening = since(start);
  std::vector<std::string> memory(tensors);
  std::vector<Want> wants;
  uint64_t needed = 0;
  for (Piece piece : snapshot_of(0, saved_ranks, tensors).pieces) {
    piece.box.size[0] *= saved_ranks / ranks;
    memory[piece.entry].resize(2 * volume(piece.box.size), 'x');
    needed += memory[piece.entry].size();
    wants.push_back({piece.entry, piece.box, memory[piece.entry]});
  }
  opened->read(wants);
  if (memory.back().back() != static_cast<char>((saved_ranks / ranks - 1) * kColumnRanks)) {
    throw Error(Code::kCorrupt, "the wrong bytes came back");
  }
  return fmt::format(R"({{"open": {}, "seconds": {}, "needed": {}, "read": {}, "requests": {}}})",
                     seconds_of(opening), seconds_of(since(start)), needed,
                     opened->counts().bytes.load(), opened->counts().requests.load());
}

void run(const Place& place, uint32_t ranks, uint64_t tensors, std::string_view how) {
  const Attempt attempt{1, new_run()};
  write_ranks(place, attempt, ranks, tensors);
  ::sync();
  std::filesystem::current_path(place.parent().key);  // A key that is no absolute path is remote.
  const Place far{std::make_shared<FarStore>(place.store, how == "far"), std::string(place.name())};
  // The other ranks are told when the record is there and the files have been checked again. What
  // follows, the removal of the receipts, holds nobody up.
  const auto start = Clock::now();
  Duration committing{};
  const std::string receipt = (place / kWorkName / attempt.name() / receipt_name(0)).read(kNever);
  std::jthread watcher([&](const std::stop_token& stop) {
    const Place outcome = (place / kWorkName / attempt.name()).with_suffix(kOutcomeSuffix);
    while (!stop.stop_requested() && !outcome.stat())
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    committing = since(start);
  });
  Committer committer(how == "near" ? place : far, {});
  committer.begin(attempt);
  committer.settle(attempt, receipt);
  watcher = {};
  fmt::print(R"({{"commit": {}, "manifest": {}, "same": {}, "half": {}}})", seconds_of(committing),
             (place / attempt.name() / kManifestName).read(kNever).size(),
             restore(place, ranks, ranks, tensors), restore(place, ranks, ranks / 2, tensors));
}

}  // namespace
}  // namespace headrace::checkpoint

int main(int argc, char** argv) try {
  if (argc != 5)
    throw std::invalid_argument("usage: bench_many_ranks FOLDER RANKS TENSORS near|far|in-turn");
  headrace::checkpoint::run(headrace::make_opener()(argv[1]),
                            static_cast<uint32_t>(std::stoul(argv[2])), std::stoul(argv[3]),
                            argv[4]);
} catch (const std::exception& error) {
  static_cast<void>(std::fputs(error.what(), stderr));
  return 1;
}
