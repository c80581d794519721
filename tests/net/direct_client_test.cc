#include "net/loopback.h"
#include "net/tls.h"
#include "support/files.h"

namespace headrace::loopback {
namespace {

using namespace std::chrono_literals;
using enum Response::Failure;

Response ask(const Url& server, const Request& request = {}, DirectOptions options = {}) {
  options.connect_timeout = kPatience;
  return DirectClient(std::move(options)).send(server, request, kPatience);
}

Response answered_with(const std::string& bytes, const Request& request = {},
                       const DirectOptions& options = {}) {
  const RawServer server([&](Wire& wire) {
    wire.read_head();
    wire.send(bytes);
  });
  return ask(server.url(), request, options);
}

testing::AssertionResult failed(const Response& response, Response::Failure failure,
                                std::string_view words) {
  if (response.failure == failure && response.status == 0) return has(response.problem, words);
  return testing::AssertionFailure() << response.status << " " << response.problem;
}

// Against our server, with and without TLS.
class Exchange : public testing::TestWithParam<bool> {
 protected:
  ServerOptions options() const { return GetParam() ? certificate.served() : ServerOptions{}; }
  Response send(const Served& server, const Request& request = {}) {
    return client.send(server.url(), request, kPatience);
  }

  Certificate certificate;
  DirectClient client{{.ca_file = certificate.file(), .connect_timeout = kPatience}};
};
INSTANTIATE_TEST_SUITE_P(Tls, Exchange, testing::Bool());

TEST_P(Exchange, CarriesBodiesOfAnySizeOnOneConnection) {
  const Served server(options());
  for (const size_t size : {0, 1, 16383, 16384, 16385, 200'000, 4 << 20}) {
    const std::string body = random_bytes(size, size);
    const Response response = send(server, {.method = "PUT", .url = "/a?b", .body = body});
    EXPECT_EQ(response.status, 200) << response.problem;
    EXPECT_TRUE(response.body == "PUT /a?b " + body) << size;
  }
  EXPECT_EQ(send(server, {.method = "HEAD"}).header("content-length"), "7");
  EXPECT_EQ(server.counters().connections, 1);
}

TEST_P(Exchange, ReadsFilesIntoTheCallersMemoryOnManyThreads) {
  const std::string bytes = random_bytes(6 * kMiB, 1);
  const TempFile file(bytes);
  const Served server(options(), [&](const Incoming& request, const Respond& respond) {
    const uint64_t begin = std::stoull(request.target.substr(1));
    respond({.body = "ab", .file = file.range(begin, bytes.size())});
  });
  std::vector<std::jthread> threads;
  for (const size_t begin : {0, 1, 4097, 3 << 20, (6 << 20) - 1, 6 << 20}) {
    threads.emplace_back([&, begin] {
      for (int round = 0; round < 3; ++round) {
        std::string into(bytes.size() + 10, '\0');
        const Response response = send(server, {.url = fmt::format("/{}", begin), .into = into});
        into.resize(response.received);
        EXPECT_TRUE(into == "ab" + bytes.substr(begin)) << response.problem;
        EXPECT_EQ(response.body, "");
      }
    });
  }
}

TEST_P(Exchange, IsBrokenIfTheFileIsShort) {
  const TempFile file("abc");
  const Served server(options(), [&](const Incoming&, const Respond& respond) {
    respond({.file = file.range(0, 4)});
  });
  EXPECT_TRUE(failed(send(server), kBroken, "broke off"));
}

TEST_P(Exchange, HearsARefusalWhileItSends) {
  const Served server(options());
  const std::string body(64 * kMiB, 'a');
  EXPECT_EQ(send(server, {.method = "PUT", .body = body}).status, 413);
  EXPECT_EQ(send(server).status, 200);
}

TEST_P(Exchange, IsToldThatTheServerIsFull) {
  ServerOptions full = options();
  full.most_connections = 0;
  EXPECT_EQ(send(Served(full)).status, 503);
}

TEST_P(Exchange, ReplacesAConnectionThatWasClosedWhileIdle) {
  ServerOptions brief = options();
  brief.idle = 200ms;
  const Served server(brief);
  EXPECT_EQ(send(server).status, 200);
  EXPECT_TRUE(eventually([&] { return server.counters().connections == 0; }));
  EXPECT_EQ(send(server).status, 200);
}

TEST_P(Exchange, FailsAfterSilence) {
  Holder holder;
  const Served server(options(), holder.handler());
  const Response response = client.send(server.url(), {.url = "/hold"}, 50ms);
  EXPECT_TRUE(failed(response, kBroken, server.url().origin() + " does not answer"));
  holder.take()({.body = "late"});
  EXPECT_EQ(send(server).body, "GET / ");
}

TEST_P(Exchange, LetsTheInterruptSendAndThrow) {
  struct Stop : std::exception {};
  Holder holder;
  const Served server(options(), holder.handler());
  {
    const Interruptible interruptible([&] {
      const Interruptible undisturbed([] {});
      EXPECT_EQ(send(server, {.url = "/inner"}).body, "GET /inner ");
      if (server.counters().requests >= 4) throw Stop();
    });
    EXPECT_THROW(send(server, {.url = "/hold"}), Stop);
  }
  EXPECT_EQ(send(server).body, "GET / ");
  EXPECT_EQ(send(server).body, "GET / ");
}

TEST(DirectClient, IsBrokenIfTheServerGoesDuringAnUpload) {
  const RawServer server([](Wire& wire) { wire.read_head(); });
  const std::string body(64 * kMiB, 'a');
  EXPECT_TRUE(failed(ask(server.url(), {.method = "PUT", .body = body}), kBroken, "broke off"));
}

TEST(DirectClient, ReadsEachFraming) {
  for (const std::string answer :
       {"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello", "HTTP/1.0 200 OK\r\n\r\nhello",
        "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello",
        "HTTP/1.1 200 \r\nTransfer-Encoding: chunked\r\n\r\n1\r\nh\r\n4\r\nello\r\n0\r\n\r\n"}) {
    SCOPED_TRACE(answer);
    EXPECT_EQ(answered_with(answer).body, "hello");
    EXPECT_TRUE(failed(answered_with(answer, {}, {.most_body_bytes = 4}), kRefused, "is over 4"));
    for (const size_t room : {1, 4, 5, 6}) {
      std::string memory = "-------";
      const Response response = answered_with(answer, {.into = {memory.data(), room}});
      EXPECT_EQ(response.status, 200);
      EXPECT_EQ(response.received, std::min<size_t>(room + 1, 5));
      std::string expected = std::string("hello").substr(0, room);
      expected.resize(memory.size(), '-');
      EXPECT_EQ(memory, expected);
    }
  }
}

TEST(DirectClient, KeepsAnErrorsBodyOutOfTheCallersMemory) {
  std::string memory = "-----";
  const Response response = answered_with(
      "HTTP/1.1 404 No\r\nA: 1\r\na: 2\r\nContent-Length: 2\r\n\r\nno", {.into = memory});
  EXPECT_EQ(response.body, "no");
  EXPECT_EQ(response.header("a"), "1,2");
  EXPECT_EQ(response.received, 0);
  EXPECT_EQ(memory, "-----");
}

TEST(DirectClient, TellsBadAnswersApart) {
  const std::string ok = "HTTP/1.1 200 OK\r\n";
  EXPECT_TRUE(failed(answered_with(""), kBroken, "gave no answer"));
  for (const char* rest :
       {"", "Content-Length: 3\r\n\r\nab", "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n"}) {
    EXPECT_TRUE(failed(answered_with(ok + rest), kBroken, "cut short"));
  }
  EXPECT_TRUE(failed(answered_with("SSH-2.0\r\n\r\n"), kRefused, "not HTTP"));
  EXPECT_TRUE(failed(answered_with(ok + std::string(100'000, 'a')), kRefused, "header is over"));
  EXPECT_TRUE(failed(answered_with(ok + "Content-Length: 1, 2\r\n\r\n"), kRefused, "understood"));
  const std::string trailer =
      "Transfer-Encoding: chunked\r\n\r\n0\r\na: b\r\n " + std::string(9000, 'c');
  EXPECT_NO_THROW(answered_with(ok + trailer + "\r\n\r\n"));
  EXPECT_TRUE(failed(answered_with("\x15\x03\x03"), kRefused, "https://"));
}

TEST(DirectClient, TriesAgainOnlyIfAKeptConnectionGaveNothing) {
  const RawServer server([&server](Wire& wire) {
    wire.read_head();
    wire.send("HTTP/1.1 204 OK\r\n\r\n");
    const std::string second = wire.read_head();
    if (has(second, "/part")) wire.send("HTTP/1.1 2");
    if (has(second, "/die")) server.stop_listening();
  });
  DirectClient client({});
  const auto send = [&](const char* url) {
    return client.send(server.url(), {.url = url}, kPatience);
  };
  EXPECT_EQ(send("/").status, 204);
  EXPECT_EQ(send("/").status, 204);
  EXPECT_EQ(send("/part").failure, kBroken);
  EXPECT_EQ(server.accepted(), 2);
  EXPECT_EQ(send("/").status, 204);
  EXPECT_EQ(send("/die").failure, kBroken);
  EXPECT_TRUE(failed(send("/secret"), kUnreachable, "cannot be reached: Connection refused"));
}

TEST(DirectClient, SpeaksIpv6) {
  std::optional<Served> server;
  try {
    server.emplace(
        ServerOptions{.listen = "[::1]:0"}, [](const Incoming& request, const Respond& respond) {
          respond({.body = fmt::format("{} {}", request.header("host"), request.is_from_loopback)});
        });
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  const Url url{.scheme = "http", .host = "[::1]", .port = std::to_string(server->port())};
  EXPECT_EQ(ask(url).body, url.authority() + " true");
}

TEST(DirectClient, KeepsFewIdleConnections) {
  const Served first;
  const Served second;
  DirectClient client({.most_idle_connections = 1});
  client.send(first.url(), {}, kPatience);
  client.send(second.url(), {}, kPatience);
  EXPECT_TRUE(eventually([&] { return first.counters().connections == 0; }));
  EXPECT_EQ(second.counters().connections, 1);
}

TEST(DirectClient, IsInterruptedDuringATrickle) {
  const RawServer server([](Wire& wire) {
    wire.read_head();
    wire.send("HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n");
    while (wire.is_silent_for(1ms)) wire.send("a");
  });
  int checks = 0;
  const Interruptible interruptible([&] {
    if (++checks == 5) throw Error(Code::kCancelled, "stop");
  });
  EXPECT_TRUE(fails([&] { ask(server.url()); }, Code::kCancelled));
}

TEST(DirectClient, SendsNoLineBreak) {
  const Served server;
  for (const Request& request :
       {Request{.url = "/\r\nx"}, Request{.headers = {{"a", "b\nc"}}}, Request{.method = "A\rB"}}) {
    EXPECT_TRUE(fails([&] { ask(server.url(), request); }, Code::kInvalid, "line break"));
  }
}

TEST(Tls, ServerSaysWhatIsWrongWithItsFiles) {
  const Certificate one;
  const Certificate other;
  const auto serving = [](const std::string& certificate, const std::string& key) {
    return [=] { Served({.certificate_file = certificate, .key_file = key}); };
  };
  EXPECT_TRUE(fails(serving(one.file(), ""), Code::kUsage, "the key is not given"));
  EXPECT_TRUE(fails(serving(one.file() + "x", one.key_file()), Code::kIo, "cannot read the cert"));
  EXPECT_TRUE(fails(serving(one.file(), one.file()), Code::kUsage, "not a PEM private key"));
  EXPECT_TRUE(fails(serving(one.key_file(), one.key_file()), Code::kUsage, "PEM certificate"));
  EXPECT_TRUE(fails(serving(one.file(), other.key_file()), Code::kUsage, "not the key of"));
}

TEST(Tls, ClientAcceptsOnlyATrustedCertificateForItsHost) {
  const auto visit = [](const Certificate& certificate, const char* host, const std::string& ca) {
    const Served server(certificate.served());
    Url url = server.url();
    url.host = host;
    return ask(url, {}, {.ca_file = ca});
  };
  const Certificate named("DNS:localhost");
  const Certificate numbered("IP:127.0.0.1");
  const Certificate expired("IP:127.0.0.1", -60);
  EXPECT_EQ(visit(named, "localhost", named.file()).status, 200);
  EXPECT_EQ(visit(numbered, "127.0.0.1", numbered.file()).status, 200);
  EXPECT_TRUE(failed(visit(named, "127.0.0.1", named.file()), kRefused, "IP address mismatch"));
  EXPECT_TRUE(failed(visit(numbered, "localhost", numbered.file()), kRefused, "hostname mismatch"));
  EXPECT_TRUE(failed(visit(expired, "127.0.0.1", expired.file()), kRefused, "expired"));
  EXPECT_TRUE(failed(visit(named, "localhost", numbered.file()), kRefused, "not accepted"));
  EXPECT_TRUE(failed(visit(named, "localhost", ""), kRefused, "not accepted"));
  EXPECT_TRUE(failed(visit(named, "localhost", named.file() + "x"), kRefused, "cannot read"));
  EXPECT_TRUE(failed(visit(named, "localhost", named.key_file()), kRefused, "no PEM cert"));
}

TEST(Tls, TheWrongSchemeIsExplained) {
  const Certificate certificate;
  const Served secure(certificate.served());
  const Served plain;
  EXPECT_TRUE(failed(ask({"http", "127.0.0.1", secure.url().port}), kRefused, "with https://"));
  EXPECT_TRUE(failed(ask({"https", "127.0.0.1", plain.url().port}, {}, {certificate.file()}),
                     kRefused, "with http://"));
  EXPECT_EQ(Wire(secure.port()).get("/"), "426 this port speaks only TLS; use https://\n");
}

TEST(Tls, AHandshakeHasADeadlineAtBothEnds) {
  const Certificate certificate;
  ServerOptions options = certificate.served();
  options.arrival = 50ms;
  const Served server(options);
  Wire wire(server.port());
  wire.send("\x16\x03\x01\x20\x01");
  while (wire.is_silent_for(10ms)) wire.send("a");
  EXPECT_EQ(wire.read_to_end(), "");

  const RawServer mute([](Wire& client) { client.read_to_end(); });
  DirectClient client({.ca_file = certificate.file(), .connect_timeout = 100ms});
  EXPECT_TRUE(failed(client.send(mute.url("https"), {}, kPatience), kUnreachable, "handshake"));
}

TEST(Tls, PipelinedRequestsAreAllAnswered) {
  const Certificate certificate;
  const Served server(certificate.served());
  const Wire wire(server.port());
  TlsSession session(TlsContext::for_client(certificate.file()), wire.socket().get(), "localhost");
  ASSERT_TRUE(eventually([&] { return session.shake_hands().is_done(); }));
  for (int i = 0; i < 100; ++i) ASSERT_TRUE(session.write("GET / HTTP/1.1\r\n\r\n").is_done());
  EXPECT_TRUE(eventually([&] { return server.counters().requests == 100; }));
}

TEST(Tls, WritingToAClosedSocketRaisesNoSignal) {
  const Certificate certificate;
  const Served server(certificate.served());
  const Wire wire(server.port());
  TlsSession session(TlsContext::for_client(certificate.file()), wire.socket().get(), "localhost");
  ASSERT_TRUE(eventually([&] { return session.shake_hands().is_done(); }));
  ::shutdown(wire.socket().get(), SHUT_WR);
  EXPECT_EQ(session.write("a").error, EPIPE);
}

}  // namespace
}  // namespace headrace::loopback
