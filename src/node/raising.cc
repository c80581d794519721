#include "node/raising.h"

#include "base/workers.h"
#include "node/ledger.h"

namespace headrace::node {
namespace {

constexpr unsigned kFilesAtOnce = 8;

struct File {
  std::string version;
  uint32_t original = 0;  // 0 until it is in the catalog.
  uint32_t applied = 0;
  uint32_t wanted = 0;
  std::string problem;
};

void reconcile(const Site& site, const std::string& typed, File& file) {
  const Place place = site.origins.locate(typed);
  const auto now = place.stat();
  // HDFS's versions start with the file's id. Another file at the path was never raised.
  const auto id_of = [](const std::string& version) {
    return version.substr(0, version.find('-'));
  };
  const bool is_there = now && id_of(now->version) == id_of(file.version);
  if (is_there && file.original == 0) {
    const unsigned found = place.store->replication(place.key).value_or(1);
    site.catalog.write([&](db::Transaction& t) {
      t.execute("INSERT INTO raised VALUES ($1, $2, $3, 0) ON CONFLICT DO NOTHING",
                {typed, file.version, found});
      file.original = static_cast<uint32_t>(
          t.query("SELECT original FROM raised WHERE place = $1", {typed}).at(0).integer(0));
    });
  }
  if (is_there) place.store->set_replication(place.key, std::max(file.wanted, file.original));
  site.catalog.write([&](db::Transaction& t) {
    if (is_there && file.wanted > 0) {
      // Another node may have put it back, and removed its row, meanwhile.
      t.execute(
          "INSERT INTO raised VALUES ($1, $2, $3, $4) ON CONFLICT (place) DO UPDATE SET applied = "
          "$4",
          {typed, file.version, file.original, file.wanted});
    } else {
      t.execute("DELETE FROM raised WHERE place = $1", {typed});
    }
  });
  if (!is_there && file.wanted > 0)
    throw Error(Code::kChanged, "{}: was replaced or removed", place.key);
}

bool settle(const Site& site, const IntentRecord& record,
            const std::map<std::string, File>& files) {
  std::string problem;
  for (const ObjectVersion& object : *record.files) {
    if (problem.empty()) problem = files.at(object.place).problem;
  }
  return set_state(site, record, problem.empty() ? IntentState::kReady : IntentState::kPartial, "",
                   problem);
}

}  // namespace

bool reconcile_replication(const Site& site,
                           const std::function<bool(const std::string&)>& is_own) {
  const auto known = site.snapshot();
  std::map<std::string, File> files;
  db::Rows rows;
  site.catalog.read([&](db::Transaction& t) {
    rows = t.query("SELECT place, version, original, applied FROM raised");
  });
  for (const db::Row& row : rows) {
    files[row.text(0)] = {row.text(1), static_cast<uint32_t>(row.integer(2)),
                          static_cast<uint32_t>(row.integer(3))};
  }
  std::vector<const IntentRecord*> records;
  for (const auto& [id, record] : known->intents) {
    if (record->intent->replication == 0) continue;
    if (is_own(record->place)) records.push_back(record.get());
    for (const ObjectVersion& object : *record->files) {
      File& file = files.try_emplace(object.place, File{object.version}).first->second;
      file.wanted = std::max(file.wanted, record->intent->replication);
    }
  }
  std::vector<std::pair<const std::string, File>*> work;
  for (auto& entry : files) {
    if ((entry.second.wanted == 0 || entry.second.wanted != entry.second.applied) &&
        is_own(entry.first))
      work.push_back(&entry);
  }
  parallel_for(work.size(), kFilesAtOnce, [&](size_t i) {
    try {
      const TimeLimit limit(std::chrono::seconds(10), "the name node");
      reconcile(site, work[i]->first, work[i]->second);
    } catch (const Error& problem) {
      if (problem.code() == Code::kCancelled) throw;
      work[i]->second.problem = problem.what();
    }
  });
  bool has_changed = false;
  for (const IntentRecord* record : records)
    has_changed = settle(site, *record, files) || has_changed;
  return has_changed;
}

}  // namespace headrace::node
