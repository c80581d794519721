#include <gtest/gtest.h>

#include "base/error.h"
#include "net/rdma/endpoint.h"

namespace headrace::rdma {
namespace {

TEST(Window, SurvivesItsText) {
  const Window window{std::string("a\0-%\xff", 5), kNever, 7, kMostBytes};
  EXPECT_EQ(Window::parse(window.text()).value_or(Window()).text(), window.text());
  for (const char* text : {"", "1-2-3", "1-2-3-", "1-2-0-a", "1-2-4194305-a", "-1-2-3-a", "1-2-3a"})
    EXPECT_FALSE(Window::parse(text)) << text;
}

class Keys : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    try {
      owner = Endpoint::open(GetParam());
    } catch (const Error& error) {
      if (std::getenv("CI") != nullptr) throw;
      GTEST_SKIP() << error.what();
    }
  }

  // What a new peer gets. A provider refuses by an error, or by never answering.
  std::string read(const Window& window, bool is_due = false) {
    std::string bytes(window.bytes, '?');
    Reading reading;
    const auto peer = Endpoint::open(GetParam());
    const Region region = peer->add_local(bytes);
    const auto advance = [&] {
      owner->progress();
      peer->progress();
    };
    const TimeLimit limit(std::chrono::seconds(60), "the read");
    for (; !peer->start_read(window, region, reading); check_interrupt()) advance();
    for (int round = 0; !reading.has_ended && (is_due || round < 20'000); ++round) {
      check_interrupt();
      advance();
    }
    return bytes;
  }

  std::unique_ptr<Endpoint> owner;
};

TEST_P(Keys, OpenOneTransfersBytesAndNoOthers) {
  std::string memory = std::string(8192, 's') + std::string(100'000, 'p') + std::string(8192, 's');
  const Region region = owner->expose(std::span(memory).subspan(8192, 100'000));
  const Window own = region.window;
  EXPECT_EQ(read(own, true), std::string(own.bytes, 'p'));
  for (const Window& other : {Window{own.address, own.key, own.base, own.bytes + 1},
                              Window{own.address, own.key, own.base + 1, own.bytes},
                              Window{own.address, own.key, own.base - 1, own.bytes},
                              Window{own.address, own.key + 1, own.base, own.bytes}}) {
    EXPECT_EQ(read(other).find_first_not_of('?'), std::string::npos) << other.text();
  }
  owner->close(region);
  EXPECT_EQ(read(own).find_first_not_of('?'), std::string::npos);
}

TEST_P(Keys, AReadThatIsUnderWayCanBeGivenUp) {
  std::string memory(kMostBytes, 'p');
  const Window window = owner->expose(memory).window;
  std::string bytes(kMostBytes, '?');
  Reading reading;
  auto peer = Endpoint::open(GetParam());
  const Region region = peer->add_local(bytes);
  const TimeLimit limit(std::chrono::seconds(60), "connecting");
  for (; !peer->start_read(window, region, reading); check_interrupt()) {
    owner->progress();
    peer->progress();
  }
  peer.reset();
  EXPECT_FALSE(reading.has_ended);
}

INSTANTIATE_TEST_SUITE_P(Providers, Keys, testing::Values("tcp;ofi_rxm", "shm"));

}  // namespace
}  // namespace headrace::rdma
