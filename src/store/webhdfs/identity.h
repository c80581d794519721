// Who the requests to one cluster come from. They carry a user's name until the cluster asks for
// proof. Then they carry a delegation token: a given one, or else one fetched with Kerberos.
//
// Kerberos alone would do, but a name node makes and stores a token for each redirect that has
// none.
#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "net/http_client.h"
#include "store/webhdfs/fault.h"

namespace headrace::webhdfs {

// Thread-safe.
class Identity {
 public:
  // What one operation has had refused.
  struct Refusals {
    std::set<std::string> tokens;
    unsigned count = 0;
  };

  // `user` may be empty. `hosts` are the name nodes'.
  Identity(const std::string& user, std::vector<std::string> hosts);

  // Adds the credentials to a request for the name node at `origin`, and may ask it for a token.
  Fault sign(Request& request, const std::string& origin, HttpClient& http);

  // Keeps the cookie that spares the next request Kerberos.
  void remember(const std::string& origin, const Request& request, const Response& response);

  // After kChallenge or kBadToken. True if there is something else to try; otherwise `fault`
  // becomes the error to report.
  bool recover(const std::string& origin, const Request& refused, Fault& fault, Refusals& refusals);

 private:
  enum class Proof : std::uint8_t {
    kName,
    kGivenToken,
    kOwnToken,
    kTicket,  // For a gateway that takes no tokens.
  };

  Fault fetch_token(const std::string& origin, HttpClient& http);
  bool needs_token();
  std::vector<std::string> given_tokens() const;
  bool take_given_token(const std::vector<std::string>& given, const Refusals& refusals);

  std::string user_;
  std::vector<std::string> hosts_;
  std::string token_variable_;
  std::string token_file_;

  std::mutex fetching_;
  bool has_had_token_ = false;

  std::mutex mutex_;
  Proof proof_ = Proof::kName;
  std::string token_;  // Encoded for a URL.
  std::map<std::string, std::string> cookies_;
};

}  // namespace headrace::webhdfs
