// A volume's rows are keyed by id, and each range of ids has tables of its own, so that ranges can
// live on different servers. No statement names two ranges.
#pragma once

#include <chrono>
#include <map>
#include <set>

#include "volume/partition_map.h"

namespace headrace::volume {

// How long a database that is down or busy is tried again.
inline constexpr std::chrono::seconds kPatience{60};

// One range in one transaction. In a statement, '@' stands for the prefix, and "@@" for
// that of the first range on its server.
class RangeRows {
 public:
  RangeRows(db::Transaction& transaction, const Range& range)
      : transaction_(transaction), range_(range) {}

  const Range& range() const { return range_; }

  db::Rows query(std::string_view statement, db::Values values = {}) const;
  uint64_t execute(std::string_view statement, db::Values values = {}) const;
  void post(std::string_view statement, db::Values values = {}) const;
  void post_rows(std::string_view head, size_t width, const std::vector<db::Value>& values,
                 std::string_view tail = "") const;
  db::Rows query_in(std::string_view head, db::Values values,
                    const std::vector<db::Value>& keys) const;

 private:
  std::string named(std::string_view statement) const;

  db::Transaction& transaction_;
  const Range& range_;
};

class Tables;

// One transaction. A range that it did not declare joins it at the first use.
class Scope {
 public:
  Scope(const Tables& tables, db::Transaction& transaction, std::set<size_t> declared = {})
      : tables_(tables), transaction_(&transaction), joined_(std::move(declared)) {}
  Scope(const Tables& tables, db::Joint& joint, std::set<size_t> declared)
      : tables_(tables), joint_(&joint), joined_(std::move(declared)) {}

  const Tables& tables() const { return tables_; }
  const std::set<size_t>& joined() const { return joined_; }

  RangeRows at(Id id);
  RangeRows range(size_t number);
  // For the time and the catalog's own tables.
  db::Transaction& transaction() const { return on(0); }

  // A server joins it with the first statement that goes there.
  db::Transaction& on(size_t server) const;
  // The first range on a server that has any.
  RangeRows home_of(size_t server) const;
  bool spans_servers() const;
  // The servers that it has changed or locked. While the volume has only one, that one.
  db::Servers bound() const;

 private:
  const Tables& tables_;
  db::Transaction* transaction_ = nullptr;  // While the volume has one server.
  db::Joint* joint_ = nullptr;
  std::set<size_t> joined_;
};

// Thread-safe.
class Tables {
 public:
  using Work = std::function<void(Scope&)>;

  // `firsts` has the first id of each range.
  Tables(std::shared_ptr<db::Database> database, int64_t volume, std::string name,
         const std::vector<Id>& firsts);

  // The catalog's.
  db::Database& database() const { return *database_; }
  int64_t volume() const { return volume_; }
  const std::string& name() const { return name_; }
  Partitions& partitions() const { return *partitions_; }
  // As far as this process knows it.
  const PartitionMap& map() const { return partitions_->known(); }
  // All that have rows now. It may ask the catalog, and a later call may give more.
  const std::vector<Range>& ranges() const { return partitions_->recent().ranges; }
  // Right for any id that has been given out. The `end` of the last range may come down later.
  const Range& range_of(Id id) const;

  // As keys for `query_in`, by the numbers of their ranges.
  std::map<size_t, std::vector<db::Value>> by_range(std::span<const Id> ids) const;

  // Atomic over all the ranges that it uses. It is not tried again after an outage.
  void transact(const std::set<size_t>& ranges, const Work& work,
                db::Durability durability = db::Durability::kDurable) const;

  // It sees each server at one moment: that of its first statement there, so a row that it has
  // seen named is not still to come on a server that it turns to later. It is tried again for
  // kPatience, and as `read_all` if rows of several servers seem damaged, so `work` must be fit to
  // repeat.
  void read(const Work& work) const;
  // It sees all servers at one moment, and needs them all. It is not tried again after an outage.
  void read_all(const Work& work) const;

  template <typename Query>
  auto get(const Query& query) const {
    std::invoke_result_t<Query, Scope&> result{};
    read([&](Scope& scope) { result = query(scope); });
    return result;
  }

 private:
  enum class Mode : std::uint8_t { kRead, kReadAll, kVisible, kDurable };

  void run(Mode mode, const std::set<size_t>& ranges, const Work& work) const;

  std::shared_ptr<db::Database> database_;
  int64_t volume_;
  std::string name_;
  std::shared_ptr<Partitions> partitions_;
};

// Whether trying again may help.
bool may_pass(const Error& error);

// Calls `attempt` until it succeeds, fails for good, or has failed for kPatience.
void persist(const std::function<void()>& attempt);

}  // namespace headrace::volume
