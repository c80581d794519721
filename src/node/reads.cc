#include "node/reads.h"

#include "base/checksum.h"
#include "node/copies.h"

namespace headrace::node {
namespace {

// Up to this, one write of verified bytes is cheaper than sendfile.
constexpr uint64_t kCopiedBytes = 16 * kKiB;
constexpr unsigned kMostStarts = 3;

}  // namespace

struct Reads::Read {
  Asker asker;
  cluster::BlockRequest request;
  bool wants_bytes = true;
  Done done;
  BlockCache::Pin block;
  uint32_t copies = 1;
  bool is_hit = true;
  unsigned starts = 1;
  Clock::time_point asked_at = Clock::now();

  bool is_from_client() const { return !request.level && wants_bytes; }
};

void Reads::read(const Asker& asker, cluster::BlockRequest request, bool wants_bytes, Done done) {
  site_.check_read(*asker.known, *asker.tenant, request.object.place, request.zone);
  if (!asker.is_node) request.level.reset();
  if (request.refetches) site_.cache.drop(site_.cache.pin(request.object, request.index));
  const auto read =
      std::make_shared<Read>(Read{asker, std::move(request), wants_bytes, std::move(done)});
  const cluster::BlockRequest& asked = read->request;
  read->block = site_.cache.pin(asked.object, asked.index);
  BlockCache::Look look = site_.cache.look(read->block, asked.range, read->is_from_client());
  read->copies = look.copies;
  if (asked.copies > std::max(look.copies, site_.self.copies))  // It may not have got here yet.
    read->copies = asker.known->copies_of(asked.object.place, site_.self.zone);
  if (const uint32_t spread = spread_of(*read, look.heat)) {
    ++site_.counters.spread_reads;
    read->done({.spread = spread, .copies = read->copies});
    return;
  }
  look.is_cold = look.is_cold || asked.rechecks;
  advance(read, look);
}

uint32_t Reads::spread_of(const Read& read, float heat) const {
  const cluster::BlockRequest& asked = read.request;
  if (asked.copies == 0 || asked.refetches) return 0;
  uint32_t copies = std::max(
      read.copies,
      copies_for_heat(heat, asked.copies, site_.options.reads_per_copy, read.asker.tenant->copies));
  if (copies <= asked.copies) return 0;
  const cluster::View::Pool* const pool = read.asker.known->view->pool_of(asked.object.place);
  copies =
      std::min(copies, static_cast<uint32_t>(pool == nullptr ? 0 : pool->size_of(site_.self.zone)));
  return copies > asked.copies ? copies : 0;
}

void Reads::advance(const std::shared_ptr<Read>& read, BlockCache::Look look) {
  const cluster::BlockRequest& asked = read->request;
  if (look.missing != 0 && asked.is_cached_only) {
    read->done({.failure = Error(Code::kNotFound, "it is not cached here")});
  } else if (look.missing != 0) {
    read->is_hit = false;
    fills_.ensure({.block = read->block,
                   .slices = look.missing,
                   .tenant = read->asker.tenant,
                   .highest_level = asked.level.value_or(kAnyLevel),
                   .via = asked.level ? asked.via : "",
                   .passed = asked.passed,
                   .refetches = asked.refetches,
                   .is_relayed = asked.level && asked.is_ahead},
                  [this, read, look](const std::optional<Error>& failure) {
                    if (!failure) {
                      advance(read, {.is_cold = look.is_cold});
                    } else if (site_.cache.is_dropped(read->block)) {
                      start_again(read);
                    } else {
                      const bool has_no_room = failure->code() == Code::kExists;
                      read->done({.failure = has_no_room ? Error(Code::kIo, "{}", failure->what())
                                                         : *failure});
                    }
                  });
  } else if (look.is_cold) {
    disk_.post(0, [this, read] {
      if (site_.cache.verify(read->block, read->request.range)) {
        answer(read);
      } else {
        start_again(read);
      }
    });
  } else {
    answer(read);
  }
}

void Reads::start_again(const std::shared_ptr<Read>& read) {
  if (++read->starts > kMostStarts) {
    read->done(
        {.failure = Error(Code::kIo, "the cache of the node {} keeps failing", site_.self.id)});
    return;
  }
  read->block = site_.cache.pin(read->request.object, read->request.index);
  advance(read, site_.cache.look(read->block, read->request.range, false));
}

void Reads::answer(const std::shared_ptr<Read>& read) {
  const Interval range = read->request.range;
  Answer result{.copies = read->copies};
  try {
    BlockFile file = site_.cache.open(read->block, range, read->is_from_client());
    if (read->wants_bytes && range.size() <= kCopiedBytes) {
      result.bytes = file.read(range);
      result.crc = crc32c(result.bytes);
    } else {
      result.crc = file.crc_of(range);
    }
    if (read->wants_bytes && result.bytes.empty()) {
      result.file = {file.descriptor(), {file.start() + range.begin, file.start() + range.end}};
      result.file.owner =
          std::make_shared<std::pair<BlockCache::Pin, BlockFile>>(read->block, std::move(file));
    }
  } catch (const Error& problem) {
    if (problem.code() != Code::kIo) site_.cache.drop(read->block, true);
    disk_.post(0, [this, read] { start_again(read); });
    return;
  }
  if (read->is_from_client()) {
    site_.counters.served_bytes += range.size();
    if (read->is_hit) site_.counters.hit_bytes += range.size();
  }
  if (read->request.level) result.waited = since(read->asked_at);
  read->done(std::move(result));
}

void Reads::adopt(const Asker& asker, const cluster::BlockRequest& request, const std::string& from,
                  Fills::Done done) {
  site_.check_read(*asker.known, *asker.tenant, request.object.place);
  const double now = std::chrono::duration<double>(Clock::now().time_since_epoch()).count();
  fills_.ensure({.block = site_.cache.pin(request.object, request.index),
                 .slices = slices_of(request.range),
                 .tenant = asker.tenant,
                 .worth = {Worth::kUnforeseen, now},
                 .from = from},
                std::move(done));
}

}  // namespace headrace::node
