#include "db/postgres_url.h"

#include <libpq-fe.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"
#include "base/text.h"

namespace headrace::db {
namespace {

constexpr std::array kSecrets = {"password", "sslpassword", "oauth_client_secret",
                                 "scram_client_key", "scram_server_key"};

Error malformed() {
  return Error(Code::kUsage, "the database's URL is malformed, or has a parameter that libpq lacks")
      .with_hint(
          "write postgresql://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=MODE, with %40 for any "
          "other @, and in a password %2F for /, %3F for ?, %26 for & and %25 for %");
}

std::string url_of(const std::map<std::string, std::string>& parts) {
  std::string url = "postgresql://";
  for (char mark = '?'; const auto& [keyword, value] : parts) {
    url.append(1, std::exchange(mark, '&')).append(keyword).append("=");
    for (const unsigned char letter : value) {
      const bool is_plain = (letter < 0x80 && std::isalnum(letter) != 0) || letter == '.' ||
                            letter == '-' || letter == '_' || letter == ',';
      url += is_plain ? std::string(1, static_cast<char>(letter)) : fmt::format("%{:02X}", letter);
    }
  }
  return url;
}

// "a,b,c" by one is "b,c,a".
std::string turned(std::string list, size_t by) {
  by %= std::ranges::count(list, ',') + 1;
  for (; by > 0; --by) {
    const size_t comma = list.find(',');
    list = list.substr(comma + 1) + "," + list.substr(0, comma);
  }
  return list;
}

}  // namespace

// libpq's complaints quote the URL, so they are dropped.
PostgresUrl::PostgresUrl(const std::string& url) {
  // With a stray '@', '/' or '?' in a password, libpq takes part of it for a host or a database.
  const size_t at = url.rfind('@');
  if (at != std::string::npos && at != url.find_first_of("@/?", url.find("//") + 2))
    throw malformed();
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
      PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
  if (!options) throw malformed();
  for (const PQconninfoOption* option = options.get(); option->keyword != nullptr; ++option) {
    if (option->val != nullptr) parts_[option->keyword] = option->val;
  }
  if (part("port").find_first_not_of("0123456789,") != std::string::npos) throw malformed();
}

std::string PostgresUrl::part(const std::string& keyword) const {
  const auto found = parts_.find(keyword);
  return found == parts_.end() ? "" : found->second;
}

std::string PostgresUrl::name() const {
  const std::string user = part("user");
  const std::string port = part("port");
  return printable(fmt::format("postgresql://{}{}{}/{}", user.empty() ? "" : user + "@",
                               part("host"), port.empty() ? "" : ":" + port, part("dbname")));
}

size_t PostgresUrl::count_hosts() const {
  return 1 +
         std::max(std::ranges::count(part("host"), ','), std::ranges::count(part("hostaddr"), ','));
}

std::string PostgresUrl::without_secrets() const {
  auto parts = parts_;
  for (const char* secret : kSecrets) parts.erase(secret);
  return url_of(parts);
}

std::string PostgresUrl::with_secrets_of(const PostgresUrl& other) const {
  auto parts = parts_;
  for (const char* secret : kSecrets) {
    if (part("user") == other.part("user") && other.parts_.contains(secret))
      parts[secret] = other.part(secret);
  }
  // A password travels no less guarded than to its own server, unless this URL says so.
  for (const char* guard : {"sslmode", "sslrootcert", "sslcrl", "channel_binding"}) {
    if (parts.contains("password") && !parts_.contains("sslmode") && other.parts_.contains(guard))
      parts.try_emplace(guard, other.part(guard));
  }
  return url_of(parts);
}

std::string PostgresUrl::starting_at(size_t host) const {
  auto parts = parts_;
  for (const char* list : {"host", "hostaddr", "port"}) {
    if (part(list).find(',') == std::string::npos) continue;
    parts[list] = turned(part(list), host);
    parts.try_emplace("target_session_attrs", "primary");
  }
  return url_of(parts);
}

}  // namespace headrace::db
