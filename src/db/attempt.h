// One run of some work on a connection.
#pragma once

#include <exception>

#include "db/connection.h"

namespace headrace::db {

// PostgreSQL cannot go on after a failed statement, so neither back end does.
class Attempt : public Branch {
 public:
  Attempt(const Backend& backend, Connection& connection)
      : database_(backend.name), is_sqlite_(backend.is_sqlite), connection_(connection) {}

  // Even if the work has caught it, and thrown something else.
  bool has_met_conflict() const { return has_met_conflict_; }

  Rows query(std::string_view statement, Values values) override;
  uint64_t execute(std::string_view statement, Values values) override;
  void post(std::string_view statement, Values values) override;
  void post_rows(std::string_view head, size_t width, Values values,
                 std::string_view tail) override;
  Rows query_in(std::string_view head, Values values, Values keys) override;
  void lock(std::span<const Lock> locks) override;
  bool try_lock(Lock lock) override;
  int64_t now_ms() override;

  void send() override;
  void await_prepared(std::string_view prefix) override;
  void commit() override;
  void prepare(const std::string& name) override;

 private:
  template <typename Step>
  std::invoke_result_t<Step> guarded(const Step& step);
  Outcome outcome_of(std::string_view statement, Values values);
  TwoPhaseConnection& two_phase() { return dynamic_cast<TwoPhaseConnection&>(connection_); }

  const std::string& database_;
  bool is_sqlite_;
  Connection& connection_;
  std::exception_ptr failure_;
  bool has_met_conflict_ = false;
};

}  // namespace headrace::db
