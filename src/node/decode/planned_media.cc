#include "node/decode/planned_media.h"

#include "cluster/cluster_store.h"
#include "cluster/prefix.h"
#include "loader/sources.h"

namespace headrace::node {

struct PlannedMedia::Entry {
  std::string name;
  uint64_t seed = 0;
  SourceFacts facts;
  std::mutex opening;
  std::shared_ptr<const MediaSource> source;
};

struct PlannedMedia::Planned {
  int64_t created_ms = 0;  // An id may be used again.
  std::once_flag is_read;
  std::map<std::string, std::shared_ptr<Entry>> sources;  // By their ids.

  void read(const Intent& intent) {
    const Run run = decode_state(intent.state, "the plan's state").run;
    for (const auto& [name, facts] : run.sources) {
      if (facts.is_media() && run.edits.back().curriculum.sources.contains(name))
        sources[MediaSource::id_of(name, run.shuffle.seed, facts)] =
            std::make_shared<Entry>(name, run.shuffle.seed, facts);
    }
  }
};

std::shared_ptr<PlannedMedia::Entry> PlannedMedia::entry_of(const Asker& asker,
                                                            const std::string& source) {
  for (const auto& [id, record] : asker.known->intents) {
    if (record->intent->kind != Intent::Kind::kPlan || record->tenant != asker.tenant->name ||
        !record->is_in(site_.self.zone))
      continue;
    std::unique_lock lock(mutex_);
    std::shared_ptr<Planned>& known = plans_[id];
    if (!known || known->created_ms != record->created_ms)
      known = std::make_shared<Planned>(record->created_ms);
    const std::shared_ptr<Planned> plan = known;
    lock.unlock();
    std::call_once(plan->is_read, [&plan, &intent = *record->intent] {
      try {
        plan->read(intent);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the intent itself says why.
      }
    });
    if (const auto found = plan->sources.find(source); found != plan->sources.end())
      return found->second;
  }
  return nullptr;
}

std::optional<Decoding> PlannedMedia::find(const Asker& asker,
                                           const cluster::DecodeRequest& request) {
  const std::shared_ptr<Entry> entry = entry_of(asker, request.source);
  if (!entry) return std::nullopt;
  // Grants and rules may have changed since the files were opened.
  const auto check = [&](const std::string& place) {
    site_.check_read(*asker.known, *asker.tenant, cluster::without_links(place), request.zone);
  };
  std::unique_lock lock(entry->opening);
  if (!entry->source) {
    const std::string& tenant = asker.tenant->name;
    const Opener served =
        cluster::with_cluster(site_.origins_for(tenant), site_.client_for(tenant));
    entry->source =
        Source::open(
            [served](const std::string& typed) { return served(cluster::without_links(typed)); },
            entry->name, entry->seed, entry->facts)
            .media;
  }
  const std::shared_ptr<const MediaSource> source = entry->source;
  lock.unlock();
  check(source->dataset().place().typed());
  const LaidOut laid_out = source->open(request.document, request.epoch);
  if (request.element >= laid_out.elements.size() || !laid_out.elements[request.element].is_item())
    throw Error(Code::kUsage, "sample {} has no item {}", request.document, request.element);
  Decoding work(source, laid_out, static_cast<uint32_t>(request.element));
  if (const auto stored = work.sample->stored(work.part)) check(stored->file.typed());
  return work;
}

void PlannedMedia::sweep() {
  const auto known = site_.snapshot();
  const std::lock_guard lock(mutex_);
  std::erase_if(plans_, [&](const auto& plan) { return !known->intents.contains(plan.first); });
}

}  // namespace headrace::node
