// A bucket's flat keys, seen as folders. A key that ends in '/' marks a folder, and the folder of
// "a//b" is "a/", so that no key is lost.
#pragma once

#include "store/s3/bucket.h"
#include "store/store.h"

namespace headrace::s3 {

// What the keys in `folder` start with.
std::string prefix_of(const Bucket& bucket, const std::string& folder);

// A key of a listing that was asked for with encoding-type=url, which not all servers honour.
std::string listed_name(const Xml& page, std::string name);

enum class Depth : std::uint8_t { kOneLevel, kAll };

// The names that begin with `start`, in the server's order, without the folder's own marker.
void visit_folder(Bucket& bucket, const std::string& folder, Depth depth, const Store::Visit& visit,
                  const std::string& start = "");

// The first `count` names that start with `prefix`. None if listing is denied. `key` is for
// messages.
std::optional<std::vector<std::string>> first_names(Bucket& bucket, const std::string& key,
                                                    const std::string& prefix, size_t count);

}  // namespace headrace::s3
