#include "store/s3/config.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "store/s3/encoding.h"

namespace headrace::s3 {
namespace {

constexpr size_t kLargestFileBytes = 16 * kMiB;

std::string first_of(std::string first, std::string second) {
  return first.empty() ? std::move(second) : std::move(first);
}

Sections read_sections(const std::string& path) {
  return parse_config_file(read_small_file(path).value_or(""), path);
}

// A key's parts must come from one file: half of each would be no key at all.
void overlay(Section& profile, const Section& settings) {
  if (settings.contains("aws_access_key_id")) profile.erase("aws_session_token");
  for (const auto& [name, value] : settings) profile[name] = value;
}

}  // namespace

Variables aws_variables() {
  Variables variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if ((text.starts_with("AWS_") || text.starts_with("HOME=")) && equals < text.size()) {
      // A secret that came from a file often brings the end of its line.
      variables.emplace(text.substr(0, equals), trimmed(text.substr(equals + 1)));
    }
  }
  return variables;
}

std::string value_of(const Section& section, std::string_view name) {
  const auto found = section.find(name);
  return found == section.end() ? "" : found->second;
}

bool is_true(std::string_view value) {
  const std::string word = lower_case(value);
  return word == "true" || word == "yes" || word == "on" || word == "1";
}

bool is_region(std::string_view text) {
  return !text.empty() && text.size() < 64 &&
         std::ranges::all_of(
             text,
             [](unsigned char letter) {
               return std::isalnum(letter) != 0 || letter == '-' || letter == '_';
             });
}

std::optional<std::string> read_small_file(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file && (errno == ENOENT || errno == ENOTDIR)) return std::nullopt;
  if (!file) throw system_error(errno, "read", path);
  std::string text;
  std::array<char, 4096> piece{};
  while (std::feof(file.get()) == 0) {
    text.append(piece.data(), std::fread(piece.data(), 1, piece.size(), file.get()));
    if (std::ferror(file.get()) != 0) throw system_error(errno, "read", path);
    if (text.size() > kLargestFileBytes) throw system_error(EFBIG, "read", path);
  }
  return text;
}

Config::Config(Variables variables, std::string chosen)
    : variables_(std::move(variables)),
      chosen_(std::move(chosen)),
      profile_name_(first_of(first_of(chosen_, variable("AWS_PROFILE")),
                             first_of(variable("AWS_DEFAULT_PROFILE"), "default"))),
      config_path_(expand(first_of(variable("AWS_CONFIG_FILE"), "~/.aws/config"))),
      credentials_path_(
          expand(first_of(variable("AWS_SHARED_CREDENTIALS_FILE"), "~/.aws/credentials"))),
      config_(read_sections(config_path_)) {
  profiles_["default"] = config_["default"];
  for (const auto& [heading, settings] : config_) {
    if (heading.starts_with("profile ")) overlay(profiles_[heading.substr(8)], settings);
  }
  for (const auto& [name, settings] : read_sections(credentials_path_)) {
    overlay(profiles_[name], settings);
  }
}

const Section& Config::profile(const std::string& name) const {
  const auto found = profiles_.find(name);
  if (found != profiles_.end()) return found->second;
  throw Error(Code::kUsage, "there is no AWS profile {}", quote(name))
      .with_hint(fmt::format("its heading is [profile {0}] in {1}, or [{0}] in {2}",
                             printable(name), config_path_, credentials_path_));
}

std::string Config::setting(std::string_view variable_name, std::string_view name) const {
  return is_chosen() ? first_of(value_of(profile(), name), variable(variable_name))
                     : first_of(variable(variable_name), value_of(profile(), name));
}

std::string Config::expand(const std::string& path) const {
  return path.starts_with("~/") && variables_.contains("HOME") ? variable("HOME") + path.substr(1)
                                                               : path;
}

std::string Config::profile_endpoint(const std::string& service) const {
  std::string url;
  if (const std::string name = value_of(profile(), "services"); !name.empty()) {
    const auto services = config_.find("services " + name);
    if (services == config_.end()) {
      throw Error(Code::kInvalid, "{}: has no [services {}], which the profile {} names",
                  config_path_, printable(name), quote(profile_name_));
    }
    url = value_of(services->second, service + ".endpoint_url");
  }
  // The nested form is older than AWS's own, and other providers' guides still give it.
  return first_of(first_of(url, value_of(profile(), service + ".endpoint_url")),
                  value_of(profile(), "endpoint_url"));
}

std::optional<Url> Config::endpoint(const std::string& service) const {
  std::string text = profile_endpoint(service);
  std::string origin = "the endpoint_url of the profile " + quote(profile_name_);
  const bool is_own = is_chosen() && !text.empty();
  if (is_true(setting(is_own ? "" : "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
                      "ignore_configured_endpoint_urls"))) {
    return std::nullopt;
  }
  // A profile with an S3 server of its own sends no token to the general variable's.
  for (const char* name : {has_own_endpoint() ? "" : "AWS_ENDPOINT_URL",
                           service == "s3" ? "AWS_ENDPOINT_URL_S3" : "AWS_ENDPOINT_URL_STS"}) {
    if (is_own || variable(name).empty()) continue;
    text = variable(name);
    origin = name;
  }
  if (text.empty()) return std::nullopt;
  std::optional<Url> url = parse_url(text);
  if (!url || !url->query.empty()) {  // It is not shown: it may hold a password.
    throw Error(Code::kUsage, "{} must be a URL such as https://HOST:PORT, with no user or query",
                origin);
  }
  url->path.resize(url->path.find_last_not_of('/') + 1);
  return url;
}

std::string Config::region() const {
  const std::string own = value_of(profile(), "region");
  const std::string general = first_of(variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"));
  std::string region = is_chosen() ? first_of(own, general) : first_of(general, own);
  if (has_own_endpoint()) region = own;
  if (!region.empty() && !is_region(region)) {
    throw Error(Code::kUsage, "the AWS region must be a name such as us-east-1, not {}",
                quote(region));
  }
  return region;
}

bool Config::is_unsigned() const {
  return is_true(setting(is_chosen() ? "" : "AWS_NO_SIGN_REQUEST", "no_sign_request"));
}

}  // namespace headrace::s3
