// The statements that one connection's server keeps parsed and planned.
#pragma once

#include <map>
#include <vector>

#include "base/interrupt.h"

namespace headrace::db {

class PreparedStatements {
 public:
  struct Name {
    const char* text = nullptr;  // Null if the statement is to be sent whole.
    bool is_new = false;
  };

  // `types` tells apart the uses of one text with other kinds of values.
  Name name_for(std::string_view statement, std::string_view types);

  // Of the batch that has carried the new ones. After a failure the server may lack any of them.
  void settle(bool has_succeeded);

  // What the server must run before the next transaction, or null.
  const char* upkeep();

 private:
  using Names = std::map<std::string, std::string, std::less<>>;

  // No other connection's names are the same, in case a pooler has passed for the server.
  std::string prefix_;
  Names names_;
  std::vector<Names::iterator> unsettled_;
  uint64_t made_ = 0;
  uint64_t made_when_cleared_ = 0;
  Clock::time_point planned_at_ = Clock::now();
  uint64_t uses_ = 0;  // Since then.
};

}  // namespace headrace::db
