#include "frontend/s3/paging.h"

#include "frontend/s3/objects.h"

namespace headrace::s3_gateway {

size_t page_size(std::optional<uint64_t> asked) {
  return std::min<uint64_t>(asked.value_or(kNever), 1000);
}

Paging Paging::of(const Call& call, std::string_view limit) {
  const Target& target = call.target;
  Paging paging{target.text("prefix"), target.text("delimiter"), page_size(target.number(limit)),
                target.has("encoding-type")};
  if (paging.encodes && target.text("encoding-type") != "url")
    throw invalid_argument("The only encoding-type is url.");
  allow_key(call.caller, target.bucket, paging.prefix.substr(0, paging.prefix.rfind('/') + 1),
            Right::kList);
  return paging;
}

std::string_view Paging::group_of(std::string_view key) const {
  const size_t at = delimiter.empty() ? std::string_view::npos : key.find(delimiter, prefix.size());
  return at == std::string_view::npos ? "" : key.substr(0, at + delimiter.size());
}

void Paging::describe(Document& document) const {
  document.add_unless_empty("Delimiter", shown(delimiter))
      .add_unless_empty("EncodingType", encodes ? "url" : "");
}

}  // namespace headrace::s3_gateway
