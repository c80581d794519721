#include "dataset/verify.h"

#include <algorithm>
#include <atomic>

#include "base/workers.h"
#include "dataset/origins.h"

namespace headrace {
namespace {

constexpr uint64_t kScannedDocuments = 64 * kKiB;
constexpr uint64_t kScannedBytes = kMiB;
constexpr unsigned kShardsAtOnce = 16;

class Verifier {
 public:
  explicit Verifier(const Dataset& dataset) : dataset_(dataset) {}

  std::vector<std::string> check_shard(size_t number) {
    std::vector<std::string> problems;
    if (!attempt(problems, [&] { dataset_.shard(number); })) return problems;
    const Shard& shard = dataset_.shard(number);
    attempt(problems, [&] { read_all(shard.tokens); });
    attempt(problems, [&] {
      read_all(shard.index.file());
      scan_index(shard.index, [](const auto& /*starts*/) { check_interrupt(); });
    });
    if (dataset_.has_masks()) attempt(problems, [&] { read_all(shard.mask); });
    if (dataset_.manifest().provenance) {
      attempt(problems, [&] { read_all(dataset_.open_origins(number)); });
    }
    return problems;
  }

  template <typename Check>
  static bool attempt(std::vector<std::string>& problems, const Check& check) {
    try {
      check();
      return true;
    } catch (const Error& problem) {
      // A server that is down or refuses says nothing of the data, and would fail every shard.
      if (problem.code() == Code::kCancelled ||
          (problem.code() == Code::kIo && has_scheme(problem.what()))) {
        throw;
      }
      problems.emplace_back(problem.what());
      return false;
    }
  }

  uint64_t bytes() const { return bytes_; }

 private:
  void read_all(const CheckedFile& file) {
    std::string scratch;
    for (uint64_t at = 0; at < file.size(); at += kScannedBytes) {
      check_interrupt();
      bytes_ += file.read({at, std::min(at + kScannedBytes, file.size())}, scratch).size();
    }
  }

  const Dataset& dataset_;
  std::atomic<uint64_t> bytes_{0};
};

}  // namespace

void scan_index(const MegatronIndex& index,
                const std::function<void(const std::vector<uint64_t>&)>& visit) {
  for (uint64_t first = 0; first < index.documents(); first += kScannedDocuments) {
    visit(index.starts({first, std::min(first + kScannedDocuments, index.documents())}));
  }
}

Verdict verify(const std::shared_ptr<const Dataset>& dataset, const Progress& progress) {
  using Problems = std::vector<std::string>;
  const Manifest& manifest = dataset->manifest();
  uint64_t total = dataset->tokens() * width_of(manifest.token_type);
  for (const ShardInfo& shard : manifest.shards) {
    total += shard.index_bytes + shard.origins_bytes;
    if (manifest.chat) total += mask_bytes(shard.tokens);
  }

  Verdict verdict;
  Verifier verifier(*dataset);
  const bool is_remote =
      dataset->place().is_remote() || std::ranges::any_of(manifest.shards, [](const auto& shard) {
        return has_scheme(shard.pair);
      });
  std::vector<Problems> by_shard(manifest.shards.size());
  const auto report = [&] { progress(verifier.bytes(), total); };
  parallel_for(
      by_shard.size(), is_remote ? kShardsAtOnce : std::min(available_cores(), kShardsAtOnce),
      [&](size_t number) { by_shard[number] = verifier.check_shard(number); }, report);
  report();
  for (const Problems& problems : by_shard) {
    verdict.problems.insert(verdict.problems.end(), problems.begin(), problems.end());
  }
  if (manifest.provenance) Verifier::attempt(verdict.problems, [&] { Origins(dataset).input(0); });
  verdict.bytes = verifier.bytes();
  return verdict;
}

}  // namespace headrace
