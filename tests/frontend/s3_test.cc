#include <gtest/gtest.h>

#include "frontend/s3/conditions.h"
#include "frontend/s3/fault.h"
#include "frontend/s3/form_parser.h"
#include "store/s3/encoding.h"

namespace headrace::s3_gateway {
namespace {

std::string_view fault_in(const std::function<void()>& action) {
  try {
    action();
    return "";
  } catch (const Fault& fault) {
    return fault.name();
  }
}

// The examples of chunked uploads in Amazon's reference of Signature Version 4.
struct Example {
  const char* kind;
  std::array<const char*, 4> signatures;  // The request's, and its chunks'.
  const char* trailers;

  std::string body() const {
    return fmt::format(
        "10000;chunk-signature={}\r\n{}\r\n400;chunk-signature={}\r\n{}\r\n0;chunk-signature={}"
        "\r\n{}\r\n",
        signatures[1], std::string(65536, 'a'), signatures[2], std::string(1024, 'a'),
        signatures[3], trailers);
  }

  std::string decode(std::string_view bytes, size_t at_once) const {
    std::string key = "AWS4wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY";
    for (const char* part : {"20130524", "us-east-1", "s3", "aws4_request"})
      key = s3::hmac_sha256(key, part);
    Headers headers{{"x-amz-content-sha256", kind}, {"x-amz-decoded-content-length", "66560"}};
    if (*trailers != '\0') headers["x-amz-trailer"] = "x-amz-checksum-crc32c";
    Payload payload(headers,
                    SignatureChain(key, "20130524T000000Z", "20130524/us-east-1/s3/aws4_request",
                                   signatures[0]),
                    std::nullopt, kMiB);
    std::string decoded;
    for (size_t at = 0; at < bytes.size(); at += at_once)
      payload.add(bytes.substr(at, at_once), [&](std::string_view some) { decoded += some; });
    payload.finish();
    return decoded;
  }
};

constexpr std::array kExamples{
    Example{"STREAMING-AWS4-HMAC-SHA256-PAYLOAD",
            {"4f232c4386841ef735655705268965c44a0e4690baa4adea153f7db9fa80a0a9",
             "ad80c730a21e5b8d04586a2213dd63b9a0e99e0e2307b0ade35a65485a288648",
             "0055627c9e194cb4542bae2aa5492e3c1575bbb81b612b7d234b86a503ef5497",
             "b6c6ea8a5354eaf15b3cb7646744f4275b71ea724fed81ceb9323e279d449df9"},
            ""},
    Example{"STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER",
            {"106e2a8a18243abcf37539882f36619c00e2dfc72633413f02d3b74544bfeb8e",
             "b474d8862b1487a5145d686f57f013e54db672cee1c953b3010fb58501ef5aa2",
             "1c1344b170168f8e65b41376b44b20fe354e373826ccbbe2c1d40a8cae51e5c7",
             "2ca2aba2005185cf7159c6277faf83795951dd77a3a99e6e65d5c9f85863f992"},
            "x-amz-checksum-crc32c:sOO8/Q==\r\n"
            "x-amz-trailer-signature:"
            "d81f82fc3505edab99d459891051a732e8730629a2e4a59689829ca17fe2e435\r\n"}};

TEST(S3Chunks, AmazonsExamplesAreDecodedInAnyPieces) {
  for (const Example& example : kExamples) {
    for (const size_t at_once : {1, 7, 65536, 1 << 20})
      EXPECT_EQ(example.decode(example.body(), at_once), std::string(66560, 'a'));
  }
}

TEST(S3Chunks, AnyChangeOrCutIsFound) {
  for (const Example& example : kExamples) {
    const std::string good = example.body();
    for (size_t at = 0; at + 4 < good.size(); at += at < 100 || at > 66600 ? 1 : 997) {
      std::string changed = good;
      changed[at] = changed[at] == '1' ? '2' : '1';
      EXPECT_NE(fault_in([&] { example.decode(changed, kMiB); }), "") << at;
      EXPECT_NE(fault_in([&] { example.decode(good.substr(0, at), kMiB); }), "") << at;
    }
  }
}

TEST(S3Digests, JoinedCrcsAreThoseOfTheWhole) {
  const std::string text(100'003, 'x');
  for (const Algorithm crc : {Algorithm::kCrc32, Algorithm::kCrc32c, Algorithm::kCrc64Nvme}) {
    for (const size_t cut : {0, 1, 4096, 100'003}) {
      EXPECT_EQ(join_crcs(crc, hash_of(crc, text.substr(0, cut)), hash_of(crc, text.substr(cut)),
                          text.size() - cut),
                hash_of(crc, text));
    }
  }
}

TEST(S3Ranges, AreCutToTheObjectOrIgnored) {
  EXPECT_EQ(parse_range("bytes=2-99", 10), (Interval{2, 10}));
  EXPECT_EQ(parse_range("bytes=-99", 10), (Interval{0, 10}));
  EXPECT_EQ(parse_range("bytes=0-18446744073709551615", 10), (Interval{0, 10}));
  for (const char* empty : {"bytes=10-", "bytes=-0"})
    EXPECT_EQ(parse_range(empty, 10), (Interval{10, 10}));
  for (const char* other : {"", "bytes=-", "bytes=3-2", "bytes=0-1,3-4", "lines=0-1", "bytes=a-"})
    EXPECT_EQ(parse_range(other, 10), std::nullopt) << other;
}

TEST(S3Forms, AreReadInAnyPieces) {
  const std::string file = "\r\n--b\r\n-" + std::string(100, '-');
  const std::string form =
      "--b0\r\nContent-Disposition: form-data; name=\"Key\"\r\n\r\na\r\nb\r\n"
      "--b0\r\nContent-Disposition: form-data; filename=\"f\"; name=\"file\"\r\n\r\n" +
      file + "\r\n--b0--\r\n";
  for (size_t at_once = 1; at_once < form.size(); ++at_once) {
    std::string seen;
    FormParser parser(
        "multipart/form-data; boundary=b0",
        {[&](Headers fields, const std::string& name) { seen = fields["key"] + name; },
         [&](std::string_view bytes) { seen += bytes; }});
    for (size_t at = 0; at < form.size(); at += at_once) parser.add(form.substr(at, at_once));
    parser.finish();
    ASSERT_EQ(seen, "a\r\nbf" + file);
  }
}

// The golden samples of version 1.
TEST(S3Records, ThatWereStoredAreRead) {
  const std::string stored =
      "s3 1\ncontent 7 abc-2\nchecksum CRC32 sOO8/Q==-2\nupload 0f 2\nheader x-amz-meta-a "
      "%25%20%0A\ntag k%20 \n";
  const Record record = Record::of({.version = 7}, stored);
  EXPECT_EQ(record.etag, "abc-2");
  EXPECT_EQ(record.checksum.value_or(Checksum()).type(), "COMPOSITE");
  EXPECT_EQ(record.headers, (Headers{{"x-amz-meta-a", "% \n"}}));
  EXPECT_EQ(record.tags, (Tags{{"k ", ""}}));
  EXPECT_EQ(record.encode(), stored);
  const Record changed = Record::of({.id = 2, .version = 8}, stored);
  EXPECT_EQ(changed.etag, "c7500917a47470d5b38997af1c11d41b-1");
  EXPECT_FALSE(changed.checksum);
  EXPECT_EQ(changed.tags, record.tags);
  const std::string parts = "s3 1\n1 5242880 sOO8/Q==\n3 4 \n";
  EXPECT_EQ(decode_parts(parts).at(0).size, 5 * kMiB);
  EXPECT_EQ(encode_parts(decode_parts(parts)), parts);
  EXPECT_THROW(Record::decode("s3 2\n"), Error);
}

}  // namespace
}  // namespace headrace::s3_gateway
