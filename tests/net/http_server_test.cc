#include <netinet/tcp.h>
#include <sys/resource.h>

#include "net/loopback.h"
#include "net/metrics_server.h"
#include "support/files.h"

namespace headrace::loopback {
namespace {

using namespace std::chrono_literals;

HttpServer::Handler always(Reply reply) {
  return [reply = std::move(reply)](const Incoming&, const Respond& respond) { respond(reply); };
}

TEST(ListenAddress, IsReadInEachForm) {
  for (const std::string text : {"80", ":80", "LocalHost:80", "127.0.0.1:80"}) {
    const ListenAddress address = parse_listen_address("it", text);
    EXPECT_EQ(address.host, "127.0.0.1");
    EXPECT_EQ(address.port, 80);
    EXPECT_TRUE(address.is_loopback && !address.is_wildcard);
  }
  EXPECT_EQ(parse_listen_address("it", "[::1]:1").host, "::1");
  EXPECT_TRUE(parse_listen_address("it", "[::1]:1").is_loopback);
  EXPECT_TRUE(parse_listen_address("it", "[::]:1").is_wildcard);
  EXPECT_TRUE(parse_listen_address("it", "0.0.0.0:1").is_wildcard);
  EXPECT_FALSE(parse_listen_address("it", "192.0.2.1:1").is_loopback);
  for (const std::string text : {"", "x", "65536", "-1", "a:1", "::1:1", "[::1]", "[]:1", "1,2"}) {
    EXPECT_TRUE(fails([&] { parse_listen_address("--listen", text); }, Code::kUsage, "--listen"))
        << text;
  }
}

TEST(Metrics, HaveATextForm) {
  EXPECT_TRUE(has(metrics_text({{"reads_total", "Reads.", {{{{"kind", "a"}}, 3}}}}),
                  "# TYPE reads_total counter\nreads_total{kind=\"a\"} 3"));
}

TEST(HttpServer, PassesOnTheWholeRequest) {
  const Served server({}, [](const Incoming& request, const Respond& respond) {
    EXPECT_TRUE(request.is_from_loopback);
    EXPECT_EQ(request.header("x-a"), "1,2");
    EXPECT_EQ(request.header("absent"), "");
    echo(request, respond);
  });
  Wire wire(server.port());
  wire.send("PUT /a/../%2F?b HTTP/1.1\r\nX-A: 1\r\nx-a:  2 \r\nContent-Length: 2\r\n\r\nhi");
  EXPECT_EQ(wire.read_answer(), "200 PUT /a/../%2F?b hi");
  EXPECT_EQ(server.counters().requests, 1);
  EXPECT_EQ(server.counters().connections, 1);
}

TEST(HttpServer, AnswersPipelinedRequestsInOrder) {
  Holder holder;
  const Served server({}, holder.handler());
  Wire wire(server.port());
  std::string requests = "GET /hold HTTP/1.1\r\n\r\n";
  for (int i = 0; i < 1000; ++i) {
    requests += fmt::format("PUT /{} HTTP/1.1\r\nContent-Length: 1\r\n\r\nx\r\n", i);
  }
  wire.send(requests);
  ::shutdown(wire.socket().get(), SHUT_WR);
  holder.take()({.body = "first"});
  EXPECT_EQ(wire.read_answer(), "200 first");
  for (int i = 0; i < 1000; ++i) ASSERT_EQ(wire.read_answer(), fmt::format("200 PUT /{} x", i));
  EXPECT_EQ(wire.read_to_end(), "");
}

TEST(HttpServer, ClosesWhenTheClientAsks) {
  const Served server;
  for (const auto* request :
       {"GET / HTTP/1.0\r\n\r\n", "GET / HTTP/1.1\r\nConnection: close\r\n\r\n"}) {
    Wire wire(server.port());
    wire.send(request);
    EXPECT_TRUE(has(wire.read_to_end(), "Connection: close\r\n\r\nGET / "));
  }
  Wire wire(server.port());
  wire.send("GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");
  EXPECT_TRUE(has(wire.read_head(), "Connection: keep-alive"));
  wire.read(6);
  EXPECT_EQ(wire.get("/again"), "200 GET /again ");
}

TEST(HttpServer, SendsNoBodyWhereNoneBelongs) {
  const TempFile file("0123456789");
  const Served server({}, [&](const Incoming& request, const Respond& respond) {
    if (request.target == "/declared") {
      respond({.headers = {{"content-length", "77"}}});
    } else {
      respond(
          {.status = std::stoi(request.target.substr(1)), .body = "a", .file = file.range(2, 5)});
    }
  });
  Wire wire(server.port());
  wire.send("HEAD /200 HTTP/1.1\r\n\r\nHEAD /declared HTTP/1.1\r\n\r\nGET /304 HTTP/1.1\r\n\r\n");
  EXPECT_TRUE(has(wire.read_head(), "Content-Length: 4\r\n"));
  EXPECT_TRUE(has(wire.read_head(), "Content-Length: 77\r\n"));
  EXPECT_FALSE(has(wire.read_head(), "Content-Length"));
  EXPECT_EQ(wire.get("/declared"), "200 ");
  EXPECT_EQ(wire.get("/206"), "206 a234");
}

TEST(HttpServer, ReadsChunksSplitAnywhere) {
  const Served server({}, [](const Incoming& request, const Respond& respond) {
    EXPECT_EQ(request.header("trailer-field"), "");
    echo(request, respond);
  });
  const std::string request =
      "POST / HTTP/1.1\r\nTransfer-Encoding: Chunked\r\n\r\n"
      "2;a=b\r\nhe\r\nA\r\nllo, world\r\n0\r\nTrailer-Field: 1\r\n\r\n";
  Wire wire(server.port());
  wire.socket().set(IPPROTO_TCP, TCP_NODELAY, 1);
  for (size_t split = 1; split < request.size(); ++split) {
    wire.send(request.substr(0, split));
    ASSERT_TRUE(wire.is_silent_for(1ms)) << split;
    wire.send(request.substr(split));
    ASSERT_EQ(wire.read_answer(), "200 POST / hello, world") << split;
  }
}

TEST(HttpServer, InvitesABodyOnlyIfItWillTakeIt) {
  const Served server({.most_body_bytes = 2});
  Wire wire(server.port());
  wire.send("PUT / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n");
  EXPECT_EQ(wire.read_head(), "HTTP/1.1 100 Continue\r\n\r\n");
  wire.send("hi");
  EXPECT_EQ(wire.read_answer(), "200 PUT / hi");
  wire.send("PUT / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 3\r\n\r\n");
  EXPECT_TRUE(has(wire.read_answer(), "413 the body is over 2"));
}

TEST(HttpServer, RefusesWhatIsDoubtfulOrTooLarge) {
  const Served server({.most_header_bytes = 4 * kKiB, .most_body_bytes = 10});
  const std::string put = "PUT / HTTP/1.1\r\n";
  const std::string chunked = put + "Transfer-Encoding: chunked\r\n";
  std::string many = put;
  for (int i = 0; i < 300; ++i) many += fmt::format("h{}:\r\n", i);
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"\x01", "400 this is not HTTP"},
      {"hello there\r\n\r\n", "400"},
      {"GET / HTTP/1.1\n\n", "400 a line does not end"},
      {"PRI * HTTP/2.0\r\n\r\n", "505"},
      {put + "a: b\r\n c\r\n\r\n", "400 a line is folded"},
      {put + "a: b\rc\r\n\r\n", "400"},
      {put + "Content-Length : 1\r\n\r\n", "400"},
      {put + "Content-Length: 1\r\nContent-Length: 2\r\n\r\n", "400"},
      {put + "Content-Length: +1\r\n\r\n", "400"},
      {put + "Content-Length:\r\n\r\n", "400"},
      {put + "Content-Length: 18446744073709551617\r\n\r\n", "400"},
      {put + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", "400"},
      {put + "Transfer-Encoding: gzip\r\nContent-Length: 1\r\n\r\n", "400"},
      {chunked + "Content-Length: 1\r\n\r\n", "400"},
      {put + "Transfer-Encoding: gzip, chunked\r\n\r\n", "501"},
      {"PUT / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", "400"},
      {chunked + "\r\nx\r\n", "400"},
      {chunked + "\r\n1\r\nabc\r\n", "400"},
      {chunked + "\r\n10000000000000001\r\na\r\n0\r\n\r\n", "400"},
      {chunked + "\r\n6\r\naaaaaa\r\n6\r\naaaaaa\r\n", "413"},
      {chunked + "\r\n1;" + std::string(5000, 'a'), "431"},
      {put + "Expect: wonders\r\n\r\n", "417"},
      {put + "a: " + std::string(5000, 'a'), "431 the header is over 4"},
      {many + "\r\n", "431 there are over"},
      {put + "Content-Length: 8000000\r\n\r\n" + std::string(8'000'000, 'a'), "413"},
  };
  for (const auto& [request, answer] : cases) {
    SCOPED_TRACE(request.substr(0, 100));
    Wire wire(server.port());
    wire.send(request);
    EXPECT_TRUE(has(wire.read_answer(), answer));
    EXPECT_EQ(wire.read_to_end(), "");
  }
  EXPECT_EQ(server.counters().refused, cases.size());
  EXPECT_EQ(server.counters().requests, 0);
}

TEST(HttpServer, NeverSendsALineBreakInAHeader) {
  for (const auto& [name, value] :
       {std::pair{"a", "b\r\nEvil: 1"}, {"a", "b\nEvil: 1"}, {"Evil: 1\r\na", "b"}}) {
    const Served server({}, always({.headers = {{name, value}}}));
    Wire wire(server.port());
    wire.send("GET / HTTP/1.0\r\n\r\n");
    const std::string answer = wire.read_to_end();
    EXPECT_TRUE(has(answer, "HTTP/1.1 500"));
    EXPECT_FALSE(has(answer, "Evil"));
  }
}

TEST(HttpServer, AnswersOnceWhateverTheHandlerDoes) {
  Holder holder;
  const Served server({}, [&](const Incoming& request, const Respond& respond) {
    if (request.target == "/hold") holder.handler()(request, respond);
    if (request.target == "/twice") {
      respond({.body = "1"});
      respond({.body = "2"});
    }
    if (request.target != "/drop" && request.target != "/hold") throw std::runtime_error("secret");
  });
  Wire wire(server.port());
  EXPECT_EQ(wire.get("/twice"), "200 1");
  EXPECT_EQ(wire.get("/throw"), "500 the server failed to handle the request\n");
  EXPECT_TRUE(has(wire.get("/drop"), "500 the request was dropped"));
  wire.send("GET /hold HTTP/1.1\r\n\r\n");
  holder.take();
  EXPECT_TRUE(has(wire.read_answer(), "500 the request was dropped"));
}

TEST(HttpServer, GivesATrickleOneDeadline) {
  const Served server({.arrival = 100ms});
  for (const auto& [start, part] : {std::pair{"GET / HTTP/1.1\r\na: ", "header"},
                                    {"PUT / HTTP/1.1\r\nContent-Length: 9999\r\n\r\n", "body"}}) {
    Wire wire(server.port());
    wire.send(start);
    while (wire.is_silent_for(10ms)) wire.send("a");
    EXPECT_EQ(wire.read_answer(), fmt::format("408 the {} did not arrive within 0.1 s\n", part));
  }
  const Wire blank(server.port());
  while (blank.is_silent_for(10ms)) blank.send("\r\n");
  EXPECT_EQ(Wire(server.port()).read_to_end(), "");
}

TEST(HttpServer, ClosesAnIdleConnectionButNotOneThatAwaitsItsAnswer) {
  Holder holder;
  const Served server({.idle = 30ms, .stall = 30ms}, holder.handler());
  Wire wire(server.port());
  wire.send("GET /hold HTTP/1.1\r\n\r\n");
  EXPECT_TRUE(wire.is_silent_for(100ms));
  holder.take()({});
  EXPECT_EQ(wire.read_answer(), "200 ");
  EXPECT_EQ(wire.read_to_end(), "");
}

// A server of a file that no socket's buffers can hold.
class Download : public testing::Test {
 protected:
  static constexpr uint64_t kBytes = 256 * kMiB;

  Download() { EXPECT_EQ(::truncate(file.path().c_str(), kBytes), 0); }

  HttpServer::Handler handler() {
    return [this](const Incoming& request, const Respond& respond) {
      FileRange range = file.range(0, request.target == "/small" ? 1 : kBytes);
      ++owners;
      range.owner = std::shared_ptr<const void>(&file, [this](const void*) { --owners; });
      respond({.file = std::move(range)});
    };
  }

  static Wire begin(const Served& server) {
    Wire wire(server.port());
    wire.send("GET / HTTP/1.1\r\n\r\n");
    EXPECT_TRUE(has(wire.read_head(), "200 OK"));
    return wire;
  }

  TempFile file{""};
  std::atomic<int> owners{0};
};

TEST_F(Download, EndsWhenTheClientStalls) {
  const Served server({.stall = 50ms}, handler());
  Wire wire = begin(server);
  EXPECT_TRUE(eventually([&] { return owners == 0; }));
  EXPECT_LT(wire.read_to_end().size(), kBytes);
  EXPECT_EQ(server.counters().refused, 1);
}

TEST_F(Download, GoesOnWhileTheClientTakesALittle) {
  const Served server({.stall = 1s}, handler());
  Wire wire = begin(server);
  for (const auto start = Clock::now(); since(start) < 2s; std::this_thread::sleep_for(40ms)) {
    wire.read(16 * kKiB);
  }
  EXPECT_EQ(owners, 1);
}

TEST_F(Download, HoldsUpNoOtherAndEndsWhenTheClientGoes) {
  const Served server({.threads = 1}, handler());
  for (int round = 0; round < 20; ++round) {
    Wire wire = begin(server);
    EXPECT_EQ(Wire(server.port()).get("/small").size(), 5);
    ::shutdown(wire.socket().get(), SHUT_WR);  // The reset that follows then means EPIPE.
    wire.read(round * 100 * kKiB);
  }
  EXPECT_TRUE(eventually([&] { return owners == 0 && server.counters().connections == 0; }));
}

TEST_F(Download, IsCutIfTheFileIsShort) {
  ASSERT_EQ(::truncate(file.path().c_str(), 1000), 0);
  const Served server({}, handler());
  EXPECT_EQ(begin(server).read_to_end().size(), 1000);
}

TEST(HttpServer, MakesWayByClosingTheConnectionIdleForLongest) {
  Holder holder;
  const Served server({.most_connections = 2}, holder.handler());
  Wire first(server.port());
  first.get("/");
  Wire second(server.port());
  second.get("/");
  EXPECT_TRUE(second.is_silent_for(100ms));
  first.get("/");
  Wire third(server.port());
  EXPECT_EQ(third.get("/"), "200 GET / ");
  EXPECT_EQ(second.read_to_end(), "");

  first.send("GET /hold HTTP/1.1\r\n\r\n");
  third.send("GET /hold HTTP/1.1\r\n\r\n");
  const std::array held{holder.take(), holder.take()};
  EXPECT_TRUE(has(Wire(server.port()).get("/"), "503 the server is busy"));
  EXPECT_EQ(server.counters().connections, 2);
}

TEST(HttpServer, MakesBodiesWaitForRoom) {
  Holder holder;
  const Served server({.all_bodies_bytes = 5}, holder.handler());
  const Wire first(server.port());
  first.send("PUT /hold HTTP/1.1\r\nContent-Length: 4\r\n\r\naaaa");
  const Respond respond = holder.take();
  Wire second(server.port());
  second.send("PUT / HTTP/1.1\r\nContent-Length: 8\r\n\r\nbbbbbbbb");
  EXPECT_TRUE(second.is_silent_for(50ms));
  EXPECT_EQ(Wire(server.port()).get("/"), "200 GET / ");
  respond({});
  EXPECT_EQ(second.read_answer(), "200 PUT / bbbbbbbb");
}

TEST(HttpServer, LetsASmallBodyPassLargeOnesThatDawdle) {
  const Served server({.most_connections = 10, .all_bodies_bytes = 100, .arrival = 1h});
  Wire slow(server.port());
  slow.send("PUT / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 100\r\n\r\n");
  slow.read_head();
  Wire quick(server.port());
  quick.send("PUT / HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi");
  EXPECT_EQ(quick.read_answer(), "200 PUT / hi");
}

TEST(HttpServer, ReadsChunksEvenIfItTakesNoBodies) {
  const Served server({.most_body_bytes = 0});
  Wire wire(server.port());
  wire.send("PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n");
  EXPECT_TRUE(has(wire.read_answer(), "413"));
}

TEST(HttpServer, GivesUpOnABodyThatFindsNoRoom) {
  Holder holder;
  const Served server({.all_bodies_bytes = 1, .stall = 50ms}, holder.handler());
  const Wire first(server.port());
  first.send("PUT /hold HTTP/1.1\r\nContent-Length: 1\r\n\r\na");
  const Respond respond = holder.take();
  Wire second(server.port());
  second.send("PUT / HTTP/1.1\r\nContent-Length: 1\r\n\r\nb");
  EXPECT_TRUE(has(second.read_answer(), "503 the server has no room"));
}

TEST(HttpServer, ServesAgainOnceThereAreDescriptors) {
  const Served server;
  Wire warm(server.port());
  warm.send("GET / HTTP/1.0\r\n\r\n");
  warm.read_to_end();
  Wire wire;
  rlimit usual{};
  ::getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit none{.rlim_cur = 1, .rlim_max = usual.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &none);
  EXPECT_TRUE(wire.connect(server.port()));
  wire.send("GET / HTTP/1.1\r\n\r\n");
  EXPECT_TRUE(wire.is_silent_for(50ms));
  ::setrlimit(RLIMIT_NOFILE, &usual);
  EXPECT_EQ(wire.read_answer(), "200 GET / ");
}

TEST(HttpServer, QueuesClientsUntilItStarts) {
  HttpServer server({.listen = "0"});
  Wire wire(server.address().port);
  wire.send("GET / HTTP/1.1\r\n\r\n");
  const ServerOptions same{.listen = std::to_string(server.address().port)};
  EXPECT_TRUE(fails([&] { HttpServer{same}; }, Code::kIo, "cannot listen on 127.0.0.1:"));
  server.start(echo);
  EXPECT_EQ(wire.read_answer(), "200 GET / ");
  server.stop(0s);
  EXPECT_NO_THROW(HttpServer{same});
}

TEST(HttpServer, LetsRequestsFinishWhenItStops) {
  Holder holder;
  Served server({}, holder.handler());
  Wire idle(server.port());
  idle.get("/");
  Wire busy(server.port());
  busy.send("GET /hold HTTP/1.1\r\n\r\nGET /next HTTP/1.1\r\n\r\n");
  const Respond respond = holder.take();
  const std::jthread stopper([&] { server.stop(kPatience); });
  EXPECT_EQ(idle.read_to_end(), "");
  respond({.body = "last"});
  EXPECT_TRUE(busy.read_to_end().ends_with("Connection: close\r\n\r\nlast"));
  ::shutdown(busy.socket().get(), SHUT_WR);
  EXPECT_EQ(server.counters().requests, 2);
}

TEST(HttpServer, TakesAnAnswerAfterItHasGone) {
  Holder holder;
  auto server = std::make_unique<Served>(ServerOptions{}, holder.handler());
  Wire wire(server->port());
  wire.send("PUT /hold HTTP/1.1\r\nContent-Length: 1\r\n\r\na");
  const Respond respond = holder.take();
  server->stop(10ms);
  server.reset();
  EXPECT_EQ(wire.read_to_end(), "");
  const auto owner = std::make_shared<int>();
  respond({.file = {.owner = owner}});
  EXPECT_EQ(owner.use_count(), 1);
}

}  // namespace
}  // namespace headrace::loopback
