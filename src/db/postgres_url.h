// The parts of a postgresql:// URL, as libpq reads them. Only in a build with HEADRACE_POSTGRES.
#pragma once

#include <map>
#include <string>

namespace headrace::db {

class PostgresUrl {
 public:
  // Throws kUsage, without showing the URL.
  explicit PostgresUrl(const std::string& url);

  // For messages. It has no password.
  std::string name() const;

  size_t count_hosts() const;

  // Each of these is a URL again.
  std::string without_secrets() const;
  // With the passwords of `other` and its demands of TLS, if that has the same user.
  std::string with_secrets_of(const PostgresUrl& other) const;
  // With its hosts turned round so that this one is first. Of several, only the primary will do.
  std::string starting_at(size_t host) const;

 private:
  std::string part(const std::string& keyword) const;

  std::map<std::string, std::string> parts_;
};

}  // namespace headrace::db
