#include "node/jobs.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace headrace::node {
namespace {

constexpr size_t kLongestName = 200;

}  // namespace

// Members that it does not know are passed over, so that a later loader keeps its lease.
void record_job(db::Transaction& t, const std::string& intent, const Field& job) {
  Json kept = {{"reported_ms", t.now_ms()}};
  for (const char* key : {"recipe", "host"}) {
    if (const auto name = job.find(key)) kept[key] = storable(name->text().substr(0, kLongestName));
  }
  for (const char* key : {"ranks", "step"}) {
    if (const auto count = job.find(key)) kept[key] = count->integer();
  }
  for (const auto& [key, most] :
       {std::pair{"steps_per_second", 1e9}, {"stall_seconds", 1e9}, {"stall_ratio", 1.0}}) {
    if (const auto figure = job.find(key)) kept[key] = std::clamp(figure->number(), 0.0, most);
  }
  t.execute("UPDATE intents SET job = $2 WHERE id = $1 AND kind = 'plan'",
            {intent, dump_json(kept)});
}

Json list_jobs(const Catalog& catalog, const Tenant& tenant) {
  db::Rows rows;
  int64_t now_ms = 0;
  catalog.read([&](db::Transaction& t) {
    rows = t.query(R"(SELECT id, tenant, brief, job FROM intents
                      WHERE ended_ms = 0 AND job <> '' AND ($1 = '' OR tenant = $1)
                      ORDER BY created_ms, id)",
                   {tenant.is_admin ? "" : std::string_view(tenant.name)});
    now_ms = t.now_ms();
  });
  Json jobs = Json::array();
  for (const db::Row& row : rows) {
    const Json brief = Json::parse(row.text(2));
    Json job = Json::parse(row.text(3));
    const int64_t silent_ms = std::max<int64_t>(now_ms - job["reported_ms"].get<int64_t>(), 0);
    job.erase("reported_ms");
    job.update({{"intent", row.text(0)},
                {"tenant", row.text(1)},
                {"zones", brief.value("zones", Json::array())},
                {"end_step", brief.value("end_step", Json())},
                {"silent_seconds", static_cast<double>(silent_ms) / 1000}});
    jobs.push_back(std::move(job));
  }
  return jobs;
}

}  // namespace headrace::node
