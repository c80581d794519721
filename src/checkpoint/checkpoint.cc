#include "checkpoint/checkpoint.h"

#include "base/text.h"
#include "base/workers.h"
#include "checkpoint/commits.h"
#include "checkpoint/names.h"
#include "checkpoint/reads.h"
#include "checkpoint/receipt.h"

namespace headrace::checkpoint {
namespace {

// A thread takes this much of a local file at a time, so that the kernel reads ahead for it.
constexpr uint64_t kLocalTaskBytes = 8 * kMiB;
constexpr unsigned kRemoteReaders = 32;

Error removed(const Place& folder) {
  return Error(Code::kNotFound, "{}: was removed", folder.key)
      .with_hint("a job that saves here keeps only some checkpoints; pin this one to keep it");
}

unsigned readers_for(bool is_far) {
  return is_far ? kRemoteReaders : std::clamp(available_cores(), 4U, 16U);
}

void perform(std::span<const Read> reads, bool is_far, BufferPool& buffers) {
  std::vector<std::span<const Read>> tasks;
  while (!reads.empty()) {
    size_t count = 1;
    for (uint64_t bytes = 0; !is_far && count < reads.size() && bytes < kLocalTaskBytes;) {
      bytes += reads[count++].range.size();
    }
    tasks.push_back(reads.first(count));
    reads = reads.subspan(count);
  }
  parallel_for(tasks.size(), readers_for(is_far), [&](size_t task) {
    uint64_t most = 0;
    for (const Read& read : tasks[task]) most = std::max(most, read.range.size());
    const Buffer buffer = buffers.acquire(std::bit_ceil(most));
    for (const Read& read : tasks[task]) read.perform(buffer.get());
  });
}

// What the manifest says that each shard has.
struct Expected {
  using Tensors = std::vector<const Entry*>;

  explicit Expected(const Manifest& manifest) {
    for (const Entry& entry : manifest.entries) {
      if (entry.is_tensor() && entry.same_as.empty())
        tensors[{entry.group, entry.layout}].push_back(&entry);
    }
    for (const auto& [group, ranks] : manifest.shards) {
      for (const uint32_t rank : ranks) chunks[{group, rank}];
    }
    for (const auto& [kind, entries] : tensors) {
      const Layout& layout = manifest.layouts[kind.second];
      for (Chunk& chunk : layout.overlapping(whole(layout.shape()))) {
        chunks[{kind.first, chunk.rank}].emplace_back(&entries, std::move(chunk.box));
      }
    }
  }

  std::map<std::pair<std::string, size_t>, Tensors> tensors;  // By group and layout.
  std::map<std::pair<std::string, uint32_t>, std::vector<std::pair<const Tensors*, Box>>> chunks;
};

}  // namespace

template <typename Read>
auto Checkpoint::sealed_then_fresh(const Read& read) const {
  bool is_first = true;
  return twice_if_remote(is_far_, [&] {
    const bool is_sealed = is_first && Attempt::named(folder_.name());
    return read([is_sealed, is_again = !std::exchange(is_first, false)](const Place& file) {
      auto reader = is_sealed ? file.store->open_sealed(file.key) : file.open();
      if (is_again) reader->forget({0, reader->info().size});
      return reader;
    });
  });
}

Checkpoint::Checkpoint(Place folder, std::optional<Duration> lease, bool is_committed)
    : folder_(std::move(folder)), is_far_(folder_.is_far()) {
  const Place place = folder_.parent();
  const std::string_view name = folder_.name();
  // A reader may have no right to write, or even to list.
  // Nor may it have the folder that nodes serve it, and a lease would make an empty one.
  if (lease && Attempt::named(name) && (place.is_remote() || !is_far_ || place.direct().stat())) {
    try_briefly([&] {
      if (is_committed || (place / kCommitsName).stat())
        lease_ = std::make_unique<Lease>(place, name, Use::kRead, *lease);
    });
  }
  if (lease_ && Holds(place).has_live(name, Use::kRemove)) throw removed(folder_);
  explain_absence([this] {
    manifest_ = sealed_then_fresh([this](const Open& open) {
      return decode_manifest(read_whole(open, kManifestName), (folder_ / kManifestName).key);
    });
  });
  if (Attempt::named(name) && manifest_.id != name) {
    throw Error(Code::kCorrupt, "{}: belongs to the checkpoint {}", (folder_ / kManifestName).key,
                quote(manifest_.id));
  }
}

void Checkpoint::explain_absence(const std::function<void()>& action) const {
  try {
    action();
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound && error.code() != Code::kChanged) throw;
    // Retention removes the record, then the manifest, and then the rest.
    const std::vector<Commit> commits =
        (folder_ / kManifestName).stat()
            ? std::vector<Commit>{{.folder = std::string(folder_.name())}}
            : Commits(folder_.parent()).list();
    if (std::ranges::find(commits, folder_.name(), &Commit::folder) == commits.end()) {
      throw removed(folder_);
    }
    throw Error(error.code() == Code::kChanged ? Code::kChanged : Code::kCorrupt, "{}",
                error.what());
  }
}

std::string Checkpoint::read_whole(const Open& open, std::string_view name) {
  std::string text = headrace::read_whole(*open(folder_ / name), kLargestManifestBytes);
  counts_.requests += 2;
  counts_.bytes += text.size();
  return text;
}

std::string Checkpoint::own_values(uint32_t rank) {
  std::string values;
  explain_absence([&] {
    values = sealed_then_fresh([&](const Open& open) {
      return decode_own(manifest_.id, rank, read_whole(open, own_name(rank)),
                        (folder_ / own_name(rank)).key);
    });
  });
  return values;
}

std::shared_ptr<const Shard> Checkpoint::open_shard(const ShardKey& key,
                                                    const std::string& tensor) {
  try {
    return sealed_then_fresh([&](const Open& open) {
      return std::make_shared<const Shard>(folder_ / shard_name(key.first, key.second),
                                           manifest_.id, counts_, open);
    });
  } catch (const Error& error) {
    if (tensor.empty() || (error.code() != Code::kNotFound && error.code() != Code::kCorrupt))
      throw;
    throw Error(error.code(), "{}; it is needed for tensor {}", error.what(), quote(tensor));
  }
}

std::shared_ptr<const Shard> Checkpoint::shard(const ShardKey& key, const std::string& tensor) {
  std::unique_lock lock(mutex_);
  if (const auto found = shards_.find(key); found != shards_.end()) return found->second;
  lock.unlock();
  const auto opened = open_shard(key, tensor);
  lock.lock();
  return shards_.try_emplace(key, opened).first->second;
}

void Checkpoint::announce(std::span<const Want> wants) {
  const auto sink = readers_ > 1 ? folder_.store->intents(folder_.key) : nullptr;
  if (!sink) return;
  std::map<std::string, std::pair<uint64_t, uint64_t>> bytes;  // By group: wanted, and saved.
  for (const Want& want : wants)
    bytes[manifest_.entries[want.entry].group].first += want.into.size();
  for (const Entry& entry : manifest_.entries) {
    if (entry.is_tensor() && entry.same_as.empty()) bytes[entry.group].second += entry.bytes();
  }
  const std::lock_guard lock(mutex_);
  for (const auto& [group, sizes] : bytes) {
    if (sizes.first == 0 || sizes.second == 0 || announced_.contains(group)) continue;
    const auto readers =
        std::clamp<Uint128>(Uint128{readers_} * sizes.first / sizes.second, 1, readers_);
    announced_[group] =
        std::make_unique<KeptIntent>(sink, Intent{.place = folder_.typed(),
                                                  .include = {group + "-"},
                                                  .readers = static_cast<uint32_t>(readers),
                                                  .gpus = readers_});
  }
}

void Checkpoint::read(std::span<const Want> wants) {
  struct Need {
    ShardKey key;
    std::vector<std::pair<const Entry*, Box>> chunks;
    std::vector<Transfer> transfers;
    std::vector<Read> reads;
  };
  std::map<ShardKey, size_t> numbers;
  std::vector<Need> needs;
  for (const Want& want : wants) {
    const Entry& entry = manifest_.entries.at(want.entry);
    if (!entry.is_tensor() || !is_inside(want.box, entry.shape) ||
        Uint128{want.offset} + want.into.size() > volume(want.box.size) * entry.dtype.width) {
      throw Error(Code::kUsage, "{}: {} has no part of {} at {}", folder_.key, quote(entry.name),
                  format_shape(want.box.size), format_shape(want.box.offset));
    }
    for (Chunk& chunk : manifest_.layouts[entry.layout].overlapping(want.box)) {
      Overlap overlap(chunk.box, want.box, entry.dtype.width);
      const Interval positions =
          overlap.positions(Overlap::kTarget, {want.offset, want.offset + want.into.size()});
      if (positions.size() == 0) continue;
      const auto [found, is_new] = numbers.emplace(ShardKey(entry.group, chunk.rank), needs.size());
      if (is_new) needs.push_back({found->first});
      Need& need = needs[found->second];
      need.chunks.emplace_back(&entry, std::move(chunk.box));
      need.transfers.push_back({&entry.stored_name(), nullptr, std::move(overlap), positions,
                                want.into.data(), want.offset});
    }
  }

  announce(wants);
  const auto plan = [&](size_t number) {
    Need& need = needs[number];
    const auto file = shard(need.key, *need.transfers[0].name);
    for (size_t i = 0; i < need.chunks.size(); ++i) {
      const auto& [entry, box] = need.chunks[i];
      need.transfers[i].location = &file->find(entry->stored_name(), entry->dtype, box);
    }
    need.reads = plan_reads(*file, need.transfers);
  };
  explain_absence([&] {
    parallel_for(needs.size(), readers_for(is_far_), plan);
    std::vector<Read> reads;
    for (Need& need : needs) std::ranges::move(need.reads, std::back_inserter(reads));
    perform(reads, is_far_, buffers_);
  });
}

std::vector<std::string> Checkpoint::verify(uint32_t part, uint32_t parts,
                                            const Progress& progress) {
  const Expected expected(manifest_);
  std::atomic<uint64_t> done = 0;
  std::vector<std::function<void()>> checks;
  checks.reserve(expected.chunks.size() + manifest_.world_size);
  for (const auto& shard_chunks : expected.chunks) {
    checks.emplace_back([this, &shard_chunks, &done] {
      const auto& [key, chunks] = shard_chunks;
      const auto shard = open_shard(key, chunks.empty() ? "" : chunks[0].first->front()->name);
      for (const auto& [entries, box] : chunks) {
        for (const Entry* entry : *entries) shard->find(entry->name, entry->dtype, box);
      }
      shard->scan([&done](std::string_view bytes) { done += bytes.size(); });
    });
  }
  for (uint32_t rank = 0; manifest_.has_own && rank < manifest_.world_size; ++rank) {
    checks.emplace_back([this, rank] { own_values(rank); });
  }

  std::vector<std::string> problems(checks.size());
  const uint64_t total = manifest_.bytes() / parts;
  parallel_for(
      checks.size(), std::clamp(available_cores(), 4U, 8U),
      [&](size_t number) {
        try {
          if (number % parts == part) explain_absence(checks[number]);
        } catch (const Error& error) {
          if (error.code() != Code::kCorrupt) throw;
          problems[number] = error.what();
        }
      },
      [&] { progress(std::min(done.load(), total), total); });
  std::erase(problems, "");
  return problems;
}

}  // namespace headrace::checkpoint
