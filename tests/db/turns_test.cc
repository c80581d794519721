#include "db/turns.h"

#include <gtest/gtest.h>

namespace headrace::db {
namespace {

TEST(Turns, AnImpatientThreadTakesAFreeTurnAndQueuesForNone) {
  Turns turns(1);
  const Impatience impatience;
  {
    const Turn held(turns, "db");
    EXPECT_THROW(Turn(turns, "db"), WouldWait);
  }
  EXPECT_NO_THROW(Turn(turns, "db"));
}

}  // namespace
}  // namespace headrace::db
