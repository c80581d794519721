#include "dataset/verify.h"

#include <algorithm>

#include "base/pipeline.h"
#include "dataset/origins.h"

namespace headrace {
namespace {

constexpr uint64_t kScannedDocuments = 64 * kKiB;
constexpr uint64_t kScannedBytes = kMiB;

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
      scan_index(shard.index, [this](const auto& /*starts*/) { check_cancelled(); });
    });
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
      problems.emplace_back(problem.what());
      return false;
    }
  }

  uint64_t bytes() const { return bytes_; }
  void cancel() { cancelled_ = true; }

 private:
  void check_cancelled() const {
    if (cancelled_) throw Error(Code::kCancelled, "cancelled");
  }

  void read_all(const CheckedFile& file) {
    std::string scratch;
    for (uint64_t at = 0; at < file.size(); at += kScannedBytes) {
      check_cancelled();
      bytes_ += file.read({at, std::min(at + kScannedBytes, file.size())}, scratch).size();
    }
  }

  const Dataset& dataset_;
  std::atomic<uint64_t> bytes_{0};
  std::atomic<bool> cancelled_{false};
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
  for (const ShardInfo& shard : manifest.shards) total += shard.index_bytes + shard.origins_bytes;

  Verdict verdict;
  Verifier verifier(*dataset);
  size_t next = 0;
  const unsigned threads = std::min(available_cores(), 16U);
  Pipeline<Problems> pipeline(
      [&]() -> Pipeline<Problems>::Job {
        if (next == manifest.shards.size()) return {};
        return [&verifier, number = next++] { return verifier.check_shard(number); };
      },
      threads, size_t{4} * threads);
  const auto report = [&] { progress(verifier.bytes(), total); };
  try {
    while (const auto problems = pipeline.take(report)) {
      verdict.problems.insert(verdict.problems.end(), problems->begin(), problems->end());
      report();
    }
  } catch (...) {
    verifier.cancel();
    throw;
  }
  if (manifest.provenance) Verifier::attempt(verdict.problems, [&] { Origins(dataset).input(0); });
  verdict.bytes = verifier.bytes();
  return verdict;
}

}  // namespace headrace
