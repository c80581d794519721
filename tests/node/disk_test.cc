// What needs a whole node is in tests/python/test_disks.py.
#include <gtest/gtest.h>

#include <filesystem>
#include <future>
#include <latch>

#include "cluster/disk/disk_store.h"
#include "node/disk/disk_queue.h"
#include "node/disk/disk_writes.h"
#include "store/capacity.h"
#include "store/forwarding_store.h"
#include "support/files.h"

namespace headrace::node {
namespace {

size_t files_in(const Scratch& scratch) {
  return std::distance(std::filesystem::directory_iterator(scratch.place().key), {});
}

std::future<Reply> post(DiskQueue& queue, std::function<Reply()> work) {
  const auto answer = std::make_shared<std::promise<Reply>>();
  queue.post(std::move(work), [answer](Reply reply) { answer->set_value(std::move(reply)); });
  return answer->get_future();
}

TEST(DiskWrites, APartMayComeTwice) {
  const Scratch scratch;
  DiskWrites writes;
  const std::string path = (scratch / "x").key;
  const DiskWrites::Part first{"id", path, 0, "hello ", false, IfExists::kFail};
  const DiskWrites::Part last{"id", path, 6, "world", true, IfExists::kFail};
  writes.add(first);
  writes.add(first);
  EXPECT_TRUE(fails([&] { writes.add({"id", path, 7, "gap"}); }, Code::kUsage, "has 6 bytes"));
  EXPECT_TRUE(fails([&] { writes.add({"id", path + "2", 6, "a"}); }, Code::kUsage, "another key"));
  EXPECT_FALSE((scratch / "x").stat());
  const std::string version = writes.add(last);
  EXPECT_EQ(writes.add(last), version);
  EXPECT_EQ((scratch / "x").open()->info().version, version);
  EXPECT_TRUE(
      fails([&] { writes.add({"rival", path, 0, "b", true, IfExists::kFail}); }, Code::kExists));
  EXPECT_EQ((scratch / "x").read(100), "hello world");
  EXPECT_EQ(files_in(scratch), 1);
}

TEST(DiskWrites, OnlyIdleOnesAtThePlaceAreCleared) {
  const Scratch scratch;
  DiskWrites writes;
  for (const char* name : {"a", "ab"}) writes.add({name, (scratch / name).key, 0, "x", false});
  writes.clear_abandoned(scratch.place().key, std::chrono::hours(1), Depth::kTree);
  EXPECT_EQ(files_in(scratch), 2);
  writes.clear_abandoned((scratch / "a").key, Duration::zero(), Depth::kTree);
  EXPECT_EQ(files_in(scratch), 1);
  EXPECT_TRUE(fails([&] { writes.add({"a", (scratch / "a").key, 1, "y"}); }, Code::kIo, "gone"));
  writes.add({"ab", (scratch / "ab").key, 1, "y"});
  EXPECT_EQ((scratch / "ab").read(100), "xy");
}

TEST(DiskQueue, ADeviceThatHangsFailsItsRequestsUntilItComesBack) {
  std::latch has_started(1);
  std::latch may_end(1);
  DiskQueue queue(1);
  auto hung = post(queue, [&] {
    has_started.count_down();
    may_end.wait();
    return Reply();
  });
  auto behind = post(queue, [] {
    ADD_FAILURE() << "a request that has been refused is carried out";
    return Reply();
  });
  has_started.wait();
  queue.give_up_after(std::chrono::hours(1));
  EXPECT_EQ(hung.wait_for(Duration::zero()), std::future_status::timeout);
  queue.give_up_after(Duration::zero());
  EXPECT_EQ(hung.get().status, 503);
  EXPECT_EQ(behind.get().status, 503);
  EXPECT_EQ(post(queue, [] { return Reply(); }).get().status, 503);
  may_end.count_down();
  while (post(queue, [] { return Reply(); }).get().status != 200) std::this_thread::yield();
}

TEST(DiskStore, OpeningAKnownObjectSendsNothingAndAWaitCanBeInterrupted) {
  HttpServer server({.listen = "127.0.0.1:0"});
  std::promise<Respond> unanswered;
  server.start([&](const Incoming& request, Respond respond) {
    if (request.target == "/healthz") {
      respond({});
    } else {
      unanswered.set_value(std::move(respond));
    }
  });
  const std::string root = "disk://" + server.address().text();
  const auto reader = cluster::make_disk_store(root)->open_known(root + "/a/x", 1);
  EXPECT_EQ(server.counters().requests, 0);
  const auto arrived = unanswered.get_future();
  const Interruptible once_asked([&] {
    if (arrived.wait_for(Duration::zero()) == std::future_status::ready)
      throw Error(Code::kCancelled, "interrupted");
  });
  EXPECT_TRUE(fails([&] { read_range(*reader, {0, 1}); }, Code::kCancelled));
  server.stop({});
}

TEST(Capacity, IsOfAPathsFileSystemOrAskedOfTheNode) {
  const Scratch scratch;
  const Capacity local = capacity_of(scratch / "not/made").value_or(Capacity());
  EXPECT_EQ(local.total_bytes, std::filesystem::space(scratch.place().key).capacity);
  EXPECT_GT(local.free_bytes, 0);
  EXPECT_LE(local.free_bytes, local.total_bytes);
  EXPECT_FALSE(capacity_of({scratch.place().store, "s3://bucket/x"}));

  HttpServer server({.listen = "127.0.0.1:0"});
  server.start([](const Incoming& request, const Respond& respond) {
    EXPECT_EQ(request.target, "/v1/disks/a/capacity?key=x");
    respond({.body = R"({"total_bytes": 9, "free_bytes": 4})"});
  });
  const std::string root = "disk://" + server.address().text();
  const auto wrapped = std::make_shared<ForwardingStore>(cluster::make_disk_store(root));
  const Capacity remote = capacity_of({wrapped, root + "/a/x"}).value_or(Capacity());
  EXPECT_EQ(std::pair(remote.total_bytes, remote.free_bytes), std::pair(9UL, 4UL));
}

}  // namespace
}  // namespace headrace::node
