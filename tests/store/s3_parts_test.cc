// The parts of the S3 store that need no server.
#include <gtest/gtest.h>

#include "base/checksum.h"
#include "store/s3/encoding.h"
#include "store/s3/signer.h"
#include "store/s3/writer.h"
#include "support/files.h"

namespace headrace::s3 {
namespace {

constexpr int64_t kExampleMs = 1'369'353'600'000;
constexpr int64_t kMinuteMs = 60'000;

// The examples of S3's reference.
TEST(S3Signer, GivesAwsExampleSignatures) {
  Signer signer("s3");
  const auto sign = [&signer](Request request, const std::string& target, const char* region) {
    request.url = "https://examplebucket.s3.amazonaws.com/" + target;
    const std::string hash = request.headers["x-amz-content-sha256"] = to_hex(sha256(request.body));
    signer.sign(request, hash,
                {.access_key = "AKIAIOSFODNN7EXAMPLE",
                 .secret_key = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"},
                region, kExampleMs);
    return std::string(signature_of(request));
  };
  sign({}, "", "eu-west-3");  // Its key must not be used again.
  EXPECT_EQ(sign({.headers = {{"range", "bytes=0-9"}}}, "test.txt", "us-east-1"),
            "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
  EXPECT_EQ(sign({.method = "PUT",
                  .headers = {{"date", "Fri, 24 May 2013 00:00:00 GMT"},
                              {"x-amz-storage-class", "REDUCED_REDUNDANCY"}},
                  .body = "Welcome to Amazon S3."},
                 percent_encode("test$file.text"), "us-east-1"),
            "98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd");
  EXPECT_EQ(sign({}, "?" + encode_query({{"lifecycle", ""}}), "us-east-1"),
            "fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543");
  EXPECT_EQ(sign({}, "?" + encode_query({{"prefix", "J"}, {"max-keys", "2"}}), "us-east-1"),
            "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7");
}

TEST(S3Encoding, Dates) {
  EXPECT_EQ(parse_http_date("Fri, 24 May 2013 00:00:01 GMT"), kExampleMs + 1000);
  for (const char* text : {"2013-05-24T00:00:00Z", "2013-05-24T00:00:00.999Z",
                           "2013-05-24T05:30:00+05:30", "2013-05-23T22:00:00.1-0200"}) {
    EXPECT_EQ(parse_iso_date(text), kExampleMs) << text;
  }
  EXPECT_FALSE(parse_iso_date("2013-02-30T00:00:00Z"));
  EXPECT_FALSE(parse_http_date("Fri, 24 Mai 2013 00:00:01 GMT"));
}

TEST(S3Encoding, CrcsJoin) {
  const std::string bytes = random_bytes(70'000, 1);
  for (const size_t cut : {0, 1, 4464, 70'000}) {
    EXPECT_EQ(join_crc32c(crc32c(bytes.substr(0, cut)), crc32c(bytes.substr(cut)), 70'000 - cut),
              crc32c(bytes));
  }
  EXPECT_EQ(format_crc32c(0xe3069283), "4waSgw==");
  EXPECT_EQ(parse_crc32c("4waSgw=="), 0xe3069283);
}

TEST(S3Writer, PartsReachTheLargestObjects) {
  for (const uint64_t expected : {uint64_t{0}, kMiB, 80 * kGiB, 5120 * kGiB, 50'000 * kGiB}) {
    uint64_t total = 0;
    for (size_t sent = 0; sent < kMostParts; ++sent) {
      const uint64_t size = part_bytes(sent, expected);
      ASSERT_TRUE(size >= 5 * kMiB && size <= 5 * kGiB) << size;
      ASSERT_TRUE(total >= expected || size == part_bytes(0, expected)) << sent;
      total += size;
    }
    EXPECT_GE(total, std::max(expected, 5120 * kGiB)) << expected;
  }
}

TEST(S3Credentials, ValidKeysOutliveAFailingSource) {
  int calls = 0;
  bool works = true;
  CredentialCache cache(
      [&]() -> Credentials {
        ++calls;
        if (!works) throw Unavailable(Error(Code::kIo, "it is down"));
        return {.access_key = std::to_string(calls), .expires_ms = calls * 60 * kMinuteMs};
      },
      Duration::zero());
  EXPECT_EQ(cache.get(0)->access_key, "1");
  EXPECT_EQ(cache.get(54 * kMinuteMs)->access_key, "1");
  works = false;
  for (int i = 0; i < 3; ++i) EXPECT_EQ(cache.get(56 * kMinuteMs)->access_key, "1");
  EXPECT_EQ(calls, 2);
  EXPECT_TRUE(fails([&] { cache.get(60 * kMinuteMs); }, Code::kIo, "it is down"));
  works = true;
  EXPECT_EQ(cache.get(60 * kMinuteMs)->access_key, "6");  // After three attempts.
}

}  // namespace
}  // namespace headrace::s3
