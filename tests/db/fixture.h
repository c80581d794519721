// What the tests of the databases share.
#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <future>

#include "base/error.h"
#include "base/interrupt.h"
#include "db/database.h"

namespace headrace::db {

inline void execute(Database& database, std::string_view statement, Values values = {}) {
  database.transact([&](Transaction& transaction) { transaction.execute(statement, values); });
}

inline Rows query(Database& database, std::string_view statement, Values values = {}) {
  Rows rows;
  database.read([&](Transaction& transaction) { rows = transaction.query(statement, values); });
  return rows;
}

// Runs a statement on a thread of its own, and keeps the transaction open while it lives.
class OpenTransaction {
 public:
  OpenTransaction(Database& database, std::string statement)
      : done_(std::async(std::launch::async, [this, &database, statement = std::move(statement)] {
          database.transact([&](Transaction& transaction) {
            transaction.execute(statement);
            has_run_ = true;
            while (!may_end_) sleep_interruptibly(std::chrono::milliseconds(1));
          });
        })) {
    while (!has_run_ && done_.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready) {
    }
  }
  ~OpenTransaction() { may_end_ = true; }
  OpenTransaction(const OpenTransaction&) = delete;
  OpenTransaction& operator=(const OpenTransaction&) = delete;

 private:
  std::atomic<bool> has_run_{false};
  std::atomic<bool> may_end_{false};
  std::future<void> done_;
};

}  // namespace headrace::db
