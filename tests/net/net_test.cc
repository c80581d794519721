#include <gtest/gtest.h>

#include "base/workers.h"
#include "net/hedging.h"
#include "net/retry.h"
#include "net/throttle.h"
#include "open/address.h"
#include "support/dice.h"
#include "support/files.h"

namespace headrace {
namespace {

// Rounds of as many requests as the limit allows.
void load(Throttle& throttle, int rounds, const std::function<bool(size_t)>& is_throttled) {
  for (int round = 0; round < rounds; ++round) {
    std::vector<uint64_t> turns(throttle.limit());
    for (uint64_t& turn : turns) turn = throttle.enter();
    for (size_t i = 0; i < turns.size(); ++i) throttle.leave(turns[i], is_throttled(i));
  }
}

TEST(Throttle, FindsWhatAServiceBearsAndRecovers) {
  Throttle throttle(128);
  load(throttle, 50, [](size_t i) { return i >= 12; });
  for (int look = 0; look < 50; ++look) {
    load(throttle, 3, [](size_t i) { return i >= 12; });
    EXPECT_GE(throttle.limit(), 6);
    EXPECT_LE(throttle.limit(), 18);
  }
  load(throttle, 50, [](size_t) { return false; });
  EXPECT_EQ(throttle.limit(), 128);
}

TEST(Throttle, BearsAFewStrayRefusals) {
  Throttle throttle(128);
  Dice dice(1);
  for (int look = 0; look < 100; ++look) {
    load(throttle, 3, [&dice](size_t) { return dice.one_in(50); });
    EXPECT_GE(throttle.limit(), 64);
  }
}

TEST(Hedging, FollowsTheUsualLatencyAndNotTheTail) {
  Hedging hedging;
  for (int i = 0; i < 256; ++i)
    hedging.record(Duration(i % 50 == 0 ? 2'000'000 : 100'000), Duration(0), 0);
  EXPECT_EQ(hedging.limits_for(0).silence, std::chrono::milliseconds(200));
  while (hedging.take_permit()) {
  }
  int permits = 0;
  for (int i = 0; i < 1000; ++i) {
    hedging.record(Duration(1), Duration(0), 0);
    permits += hedging.take_permit() ? 1 : 0;
  }
  EXPECT_NEAR(permits, 100, 1);
}

TEST(Retry, GivesUpWithTheCauseAndCanBeInterrupted) {
  const HttpClient client({.patience = std::chrono::milliseconds(100)});
  const auto keep_failing = [&client] {
    for (Retry retry(client, "s3://a/b", "read");;) retry.wait({.status = 500});
  };
  EXPECT_TRUE(fails(keep_failing, Code::kIo, "s3://a/b: cannot read: the server answers 500"));
  const Interruptible stopped([] { throw Error(Code::kCancelled, "stop"); });
  EXPECT_TRUE(fails(keep_failing, Code::kCancelled));
}

TEST(Http, AHeaderCannotSmuggleAnother) {
  HttpClient client({});
  EXPECT_TRUE(
      fails([&] { client.send({.url = "http://127.0.0.1:1/", .headers = {{"a", "b\r\nc: d"}}}); },
            Code::kInvalid, "line break"));
}

TEST(Http, EscapesRoundTrip) {
  const std::string bytes = random_bytes(4096, 3);
  EXPECT_EQ(percent_decode(percent_encode(bytes)), bytes);
  EXPECT_EQ(percent_encode("a b/c+~", "/"), "a%20b/c%2B~");
  EXPECT_EQ(percent_decode("100% %4g %41"), "100% %4g A");
}

TEST(Address, SplitsAPlaceAndShowsNoSecret) {
  const Address address = parse_address("S3://b/part-?.txt/?profile=eu");
  EXPECT_EQ(address.key, "s3://b/part-?.txt");
  EXPECT_EQ(address.option, "eu");
  EXPECT_EQ(parse_address("s3://b/me@x/a?b=c?profile=").key, "s3://b/me@x/a?b=c");
  EXPECT_EQ(parse_address("webhdfs://a:1,b:2//x/../y/").key, "webhdfs://a:1,b:2/y");
  for (const char* wrong : {"s3://id:SEC/RET@b/x", "s3://b/x?X-Amz-Signature=RET",
                            "webhdfs://a/x?user=a&delegation=RET", "s3://"}) {
    EXPECT_TRUE(fails([&] { parse_address(wrong); }, Code::kUsage)) << wrong;
    EXPECT_FALSE(fails([&] { parse_address(wrong); }, Code::kUsage, "RET")) << wrong;
  }
}

TEST(Workers, TheFirstFailureInterruptsTheRest) {
  EXPECT_TRUE(fails(
      [] {
        parallel_for(100, 4, [](size_t i) {
          if (i == 3) throw Error(Code::kIo, "three");
          sleep_interruptibly(std::chrono::hours(1));
        });
      },
      Code::kIo, "three"));
}

}  // namespace
}  // namespace headrace
