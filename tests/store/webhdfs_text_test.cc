// The parts of the WebHDFS store that need no server.
#include <gtest/gtest.h>

#include "open/opener.h"
#include "store/webhdfs/fault.h"
#include "store/webhdfs/token_file.h"
#include "support/files.h"

namespace headrace::webhdfs {
namespace {

using Kind = Fault::Kind;
using namespace std::string_literals;

Fault fault_for(std::string_view exception, std::string_view message) {
  return fault_of(
      {.url = "http://nn:9870/webhdfs/v1/a?op=OPEN&delegation=s3cret"},
      {.status = 403,
       .body = fmt::format(R"({{"RemoteException":{{"exception":"{}","message":"{}"}}}})",
                           exception, message)});
}

TEST(WebHdfs, NameNodesHaveDefaultPortsAndNoOrder) {
  const Opener open = make_opener();
  EXPECT_EQ(open("webhdfs://B,a:50070/x").store->server(), "http://a:50070,http://b:9870");
  EXPECT_EQ(open("swebhdfs://[::1],a:443/x").store->server(), "https://[::1]:9871,https://a");
  EXPECT_EQ(open("webhdfs://a/x//y?user=ann").typed(), "webhdfs://a/x/y?user=ann");
  for (const char* typed : {"webhdfs://a,/x", "webhdfs://a:/x", "webhdfs://a:port/x"}) {
    EXPECT_TRUE(fails([&] { open(typed); }, Code::kUsage, "HOST:PORT")) << typed;
  }
}

TEST(WebHdfs, NamesThatItCannotHoldAreRefusedWithoutARequest) {
  const Place root = make_opener()("webhdfs://127.0.0.1:1");
  EXPECT_TRUE(fails([&] { (root / "12:30").create(); }, Code::kInvalid, "cannot hold ':'"));
  EXPECT_TRUE(fails([&] { (root / "a/..").remove(); }, Code::kInvalid, "'..'"));
  for (const char* name : {"caf\xe9", "\xc0\xaf", "\xed\xa0\x80", "\x80"}) {
    EXPECT_TRUE(fails([&] { (root / name).create(); }, Code::kInvalid, "other than text"));
  }
  EXPECT_TRUE((root / "é雪😀").create());
  EXPECT_EQ(root.store->open_version({.key = root.key + "/x", .size = 3})->info().size, 3);
}

TEST(WebHdfs, ExceptionsAreToldApart) {
  const std::string wrapped = "Failed to obtain user group information: SecretManager$InvalidToken";
  EXPECT_EQ(fault_for("SecurityException", wrapped + ": StandbyException").kind, Kind::kStandby);
  EXPECT_EQ(fault_for("SecurityException", wrapped + ": Token has expired").cause,
            "the delegation token has expired");
  EXPECT_EQ(fault_for("AccessControlException", "/a (is not a directory)").kind, Kind::kNotFound);
  EXPECT_EQ(fault_for("FileNotFoundException", "/StandbyException").kind, Kind::kNotFound);
  EXPECT_EQ(fault_for("RetriableException", "").kind, Kind::kBusy);
  EXPECT_EQ(fault_of({.url = "http://nn/"}, {.status = 404, .body = "<html>"}).kind,
            Kind::kNotWebHdfs);
}

TEST(WebHdfs, ACauseHoldsNoTokenOrStackTrace) {
  EXPECT_EQ(fault_for("IOException", "s3cret at /a?delegation=other&op=OPEN\\n at Main").cause,
            "... at /a?delegation=...&op=OPEN");
}

TEST(WebHdfs, ATokenFileIsReadWholeOrRefused) {
  const std::string kind = "\x15HDFS_DELEGATION_TOKEN";
  const std::string proto = "\x0a\x01i\x12\x01p\x1a" + kind + "\x22\x01s";
  for (const std::string& file :
       {"HDTS\0\x01\x01x\x01i\x01p"s + kind + "\x01s", "HDTS\x01\x24\x0a\x22\x12\x20"s + proto}) {
    const std::vector<Token> tokens = parse_token_file(file, "f");
    ASSERT_EQ(tokens.size(), 1);
    EXPECT_EQ(tokens[0].service, "s");
    EXPECT_EQ(tokens[0].text, "AWkBcBVIREZTX0RFTEVHQVRJT05fVE9LRU4Bcw");
    for (size_t size = 0; size < file.size(); ++size) {
      EXPECT_TRUE(fails([&] { parse_token_file(file.substr(0, size), "f"); }, Code::kInvalid));
    }
  }
}

}  // namespace
}  // namespace headrace::webhdfs
