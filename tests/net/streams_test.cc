#include <fmt/core.h>

#include "net/loopback.h"

namespace headrace::loopback {
namespace {

using namespace std::chrono_literals;

// Answers with the body, and counts those that are cut off.
struct Gatherer {
  // NOLINTNEXTLINE(misc-no-recursion): each call is a task of the loop's.
  void gather(const ReadBody& read, const Respond& respond,
              const std::shared_ptr<std::string>& body) {
    read([=, this](const Received& next) {
      *body += next.bytes;
      if (next.state == Received::State::kMore) gather(read, respond, body);
      if (next.state == Received::State::kLast) respond({.body = *body});
      if (next.state == Received::State::kCut) ++cuts;
    });
  }

  HttpServer::Handler handler() {
    return [this](const Incoming& request, const Respond& respond) {
      if (request.read_body && request.target == "/") {
        gather(request.read_body, respond, std::make_shared<std::string>());
      } else {
        echo(request, respond);
      }
    };
  }

  std::atomic<int> cuts{0};
};

TEST(HttpStreams, BodiesPassTheLimitAndKeepTheConnection) {
  Gatherer gatherer;
  const Served server({.most_body_bytes = 16 * kKiB, .streams_bodies = true}, gatherer.handler());
  std::string body;
  while (body.size() < 3 * kMiB) body += std::to_string(body.size());
  Wire wire(server.port());
  wire.send(fmt::format("PUT / HTTP/1.1\r\nContent-Length: {}\r\n\r\n{}GET /a HTTP/1.1\r\n\r\n",
                        body.size(), body));
  EXPECT_TRUE(wire.read_answer() == "200 " + body);
  EXPECT_EQ(wire.read_answer(), "200 GET /a ");
  for (const size_t size : {3, 40'000, 1'000'000}) {
    std::string chunked = "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
    for (size_t at = 0; at < body.size(); at += size)
      chunked +=
          fmt::format("{:x}\r\n{}\r\n", std::min(size, body.size() - at), body.substr(at, size));
    wire.send(chunked + "0\r\n\r\nPUT / HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi");
    EXPECT_TRUE(wire.read_answer() == "200 " + body) << size;
    EXPECT_EQ(wire.read_answer(), "200 PUT / hi");
  }
}

TEST(HttpStreams, ABodyThatIsNotReadIsNeverTakenForARequest) {
  Gatherer gatherer;
  const Served server({.streams_bodies = true}, gatherer.handler());
  Wire wire(server.port());
  wire.send("PUT /early HTTP/1.1\r\nContent-Length: 99999\r\n\r\nGET /inner HTTP/1.1\r\n\r\n");
  EXPECT_TRUE(wire.read_to_end().ends_with("Connection: close\r\n\r\nPUT /early "));
}

TEST(HttpStreams, TheHandlerHearsOfABodyThatEndsStallsOrIsMalformed) {
  Gatherer gatherer;
  const Served server({.streams_bodies = true, .stall = 200ms}, gatherer.handler());
  const std::string start = "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n";
  Wire(server.port()).send(start);
  for (const auto& [rest, status] : {std::pair{"", "408"}, {"x\r\n", "400"}}) {
    Wire wire(server.port());
    wire.send(start + rest);
    EXPECT_TRUE(wire.read_answer().starts_with(status));
  }
  EXPECT_TRUE(eventually([&] { return gatherer.cuts == 3; }));
}

TEST(HttpStreams, AnAnswerComesInPiecesOrIsBrokenOff) {
  const TempFile file("0123456789");
  const Served server({}, [&](const Incoming& request, const Respond& respond) {
    const auto write = [&file, left = 2](const std::function<void(ReplyPiece)>& give) mutable {
      give(left-- > 0 ? ReplyPiece{"ab", file.range(1, 3)} : ReplyPiece());
    };
    respond(
        {.body = "<", .rest_bytes = std::stoull(request.target.substr(1)), .write_rest = write});
  });
  Wire wire(server.port());
  EXPECT_EQ(wire.get("/8"), "200 <ab12ab12");
  EXPECT_EQ(wire.get("/9"), "200 <ab12ab12");
  EXPECT_EQ(wire.read_to_end(), "");
  EXPECT_EQ(Wire(server.port()).get("/6"), "200 <ab12");
}

}  // namespace
}  // namespace headrace::loopback
