// A response of S3's or STS's, and what a refusal means.
#pragma once

#include <initializer_list>

#include "net/http.h"
#include "store/s3/credentials.h"
#include "store/s3/xml.h"

namespace headrace::s3 {

struct Answer : Response {
  Xml xml;
  // Of an error. The body itself is never shown, since it echoes tokens and signatures.
  std::string code;
  std::string message;
  std::string region;       // The bucket's, if the server says.
  std::string keys_origin;  // Empty for a request that was not signed.

  // An error may come with the status 200.
  bool succeeded() const { return ok() && code.empty(); }
  bool is(std::initializer_list<std::string_view> codes) const;
  // The keys are good, and may not do this.
  bool is_denied() const;
  bool is_absent() const { return status == 404 && code != "NoSuchBucket"; }
  bool refuses_keys() const;
  bool is_worth_retrying() const;
  // "the server answers 400 CODE: MESSAGE", or why there is no answer.
  std::string describe() const;
};

// `root` names the element that a good answer holds, if it holds XML. A message that has any of
// `secrets` in it is dropped.
Answer read_answer(Response response, std::string_view root,
                   std::initializer_list<std::string_view> secrets);

// "KEY: cannot ACTION: CAUSE". `region` is the one that the request was signed for.
Error refusal(const Answer& answer, std::string_view key, std::string_view action,
              std::string_view region);

// Without its quotes.
std::string bare_etag(std::string_view etag);

}  // namespace headrace::s3
