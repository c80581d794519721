// Settings become addresses. Nothing here sends a request.
#include <gtest/gtest.h>

#include "store/s3/endpoint.h"
#include "store/s3/host_roles.h"
#include "store/s3/sts.h"
#include "support/files.h"

namespace headrace::s3 {
namespace {

class S3Config : public testing::Test {
 protected:
  Config config(Variables variables, std::string_view file = "", const std::string& chosen = "") {
    (home / ".aws/config").write(file);
    variables["HOME"] = home.place().key;
    return {variables, chosen};
  }

  static std::string url_of(const Config& config, const std::string& bucket = "data") {
    return Endpoint(config, bucket).bucket_url(config.region());
  }

  Scratch home;
};

TEST(S3ConfigFile, ReadsFilesAsPeopleSaveThem) {
  const Sections clean = {
      {"default", {{"region", "a"}, {"s3", ""}, {"s3.style", "path"}, {"secret", "x#y;z="}}},
      {"profile My one", {{"region", "b"}}}};
  for (const char* text : {
           "[default]\nregion=a\ns3=\n style=path\nsecret=x#y;z=\n[profile My one]\nregion=b",
           "\xef\xbb\xbf[Default] ; why\r\nREGION :\u00a0a # why\r\ns3 =\r\n\r\n\tStyle = path \r\n"
           "# why\r\nsecret = 'x#y;z='\r\n[ Profile  \"My one\" ]\rregion = b\r",
           "  [default]\n  region = c\n  s3 = # why\n    style = path\n  secret = x#y;z=\n"
           "[profile My one]\nregion = b\n\xef\xbb\xbf[default]\nregion = a\n",
       }) {
    EXPECT_EQ(parse_config_file(text, "f"), clean) << text;
  }
}

TEST(S3ConfigFile, AComplaintNamesTheLineOnly) {
  for (const auto& [text, words] : std::map<std::string, std::string>{
           {"a = secret", "f:1: this line comes before any heading"},
           {"[a]\r\n\r\nsecret", "f:3: this line is not NAME = VALUE"},
           {"[secret", "f:1: this line starts a heading"},
           {"\xff\xfe[", "f: is not UTF-8"}}) {
    EXPECT_TRUE(fails([given = text] { parse_config_file(given, "f"); }, Code::kInvalid, words));
  }
}

TEST_F(S3Config, AwsHasVirtualHostsForNamesThatFit) {
  const Config paris = config({{"AWS_REGION", "eu-west-3"}, {"AWS_DEFAULT_REGION", "other"}});
  EXPECT_EQ(url_of(paris), "https://data.s3.eu-west-3.amazonaws.com");
  EXPECT_EQ(url_of(paris, "a.b.c"), "https://s3.eu-west-3.amazonaws.com/a.b.c");
  EXPECT_EQ(url_of(paris, "Old_Name"), "https://s3.eu-west-3.amazonaws.com/Old_Name");
  EXPECT_EQ(Endpoint(paris, "data").server(), Endpoint(config({}), "data").server());
  EXPECT_TRUE(fails([&] { url_of(paris, "host:9000"); }, Code::kUsage, "not a bucket's name"));
  EXPECT_TRUE(fails([&] { config({{"AWS_REGION", "a.com/"}}).region(); }, Code::kUsage));

  const Config china = config({}, "[default]\nregion=cn-north-1\ns3=\n addressing_style=path");
  EXPECT_EQ(url_of(china), "https://s3.cn-north-1.amazonaws.com.cn/data");
  EXPECT_EQ(sts_url(china), "https://sts.cn-north-1.amazonaws.com.cn/");
  EXPECT_EQ(url_of(config({{"AWS_USE_FIPS_ENDPOINT", "true"}},
                          "[default]\nregion=us-east-2\nuse_dualstack_endpoint=True")),
            "https://data.s3-fips.dualstack.us-east-2.amazonaws.com");
}

TEST_F(S3Config, VariablesComeBeforeAProfileUnlessThePlaceNamesIt) {
  constexpr std::string_view kFile =
      "[profile own]\nendpoint_url = http://own/base/\n"
      "[profile served]\nendpoint_url = http://own\nservices = s\nregion = b\n"
      "[profile only-s3]\nservices = s\n"
      "[services s]\ns3 =\n  endpoint_url = https://served:443\n"
      "[profile keys]\n"
      "[profile aws]\nignore_configured_endpoint_urls = true\n";
  Variables variables{{"AWS_PROFILE", "served"}};
  EXPECT_EQ(url_of(config(variables, kFile)), "https://served/data");
  EXPECT_EQ(sts_url(config(variables, kFile)), "http://own/");
  variables.insert({{"AWS_ENDPOINT_URL", "http://general"}, {"AWS_REGION", "a"}});
  EXPECT_EQ(url_of(config(variables, kFile)), "http://general/data");
  variables["AWS_ENDPOINT_URL_S3"] = "http://variable:9000";
  EXPECT_EQ(url_of(config(variables, kFile)), "http://variable:9000/data");
  EXPECT_EQ(url_of(config(variables, kFile, "keys")), "http://variable:9000/data");
  EXPECT_EQ(url_of(config(variables, kFile, "own")), "http://own/base/data");
  EXPECT_EQ(url_of(config(variables, kFile, "aws")), "https://data.s3.a.amazonaws.com");
  EXPECT_EQ(sts_url(config(variables, kFile, "only-s3")), "https://sts.us-east-1.amazonaws.com/");
  EXPECT_EQ(config(variables, kFile).region(), "a");
  EXPECT_EQ(config(variables, kFile, "served").region(), "b");
  EXPECT_EQ(config(variables, kFile, "own").region(), "");
}

TEST_F(S3Config, AnAddressHasNoVirtualHosts) {
  constexpr std::string_view kFile = "[default]\ns3 =\n  addressing_style = virtual";
  EXPECT_EQ(url_of(config({{"AWS_ENDPOINT_URL", "http://h:1"}}, kFile)), "http://data.h:1");
  EXPECT_EQ(url_of(config({{"AWS_ENDPOINT_URL", "http://[::1]"}}, kFile)), "http://[::1]/data");
}

TEST_F(S3Config, AContainersTokenCrossesNoNetworkInTheClear) {
  const auto full = [&](const std::string& url) {
    return container_url(config({{"AWS_CONTAINER_CREDENTIALS_FULL_URI", url}}));
  };
  for (const char* url : {"http://127.0.0.2/a", "http://169.254.170.23/v1",
                          "http://[fd00:ec2::23]/v1", "https://a.example/"}) {
    EXPECT_EQ(full(url), url);
  }
  for (const char* url : {"http://a.example/", "http://127.0.0.1.example/", "file:///a"}) {
    EXPECT_TRUE(fails([&] { full(url); }, Code::kUsage)) << url;
  }
  EXPECT_EQ(container_url(config({{"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", ".example/a"}})),
            "http://169.254.170.2/.example/a");
  EXPECT_FALSE(container_url(config({})));
}

TEST_F(S3Config, TheMetadataServicesAddress) {
  EXPECT_EQ(instance_url(config({})), "http://169.254.169.254");
  EXPECT_EQ(instance_url(config({{"AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE", "IPv6"}})),
            "http://[fd00:ec2::254]");
  EXPECT_FALSE(instance_url(config({{"AWS_EC2_METADATA_DISABLED", "True"}})));
}

}  // namespace
}  // namespace headrace::s3
