// Operations on one HDFS: it finds the active name node, proves who is asking, follows the
// redirect to a data node, and tries again while that may help.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "store/webhdfs/data_nodes.h"
#include "store/webhdfs/fault.h"
#include "store/webhdfs/identity.h"

namespace headrace::webhdfs {

// It may take effect more than once, since an answer may be lost.
struct Call {
  std::string key;  // With `action`, for messages.
  std::string action;
  std::string method = "GET";
  std::string path;
  std::string op;  // With its encoded parameters, as in "OPEN&offset=0".
  std::span<char> into;
  std::optional<std::string_view> body;
  // Called before the body is sent again, if some of it may have been stored. Returns a new `path`.
  std::function<std::string()> undo;
};

struct Answer {
  Fault fault;
  Response response;
  std::string location;  // The data node's URL, if one answered. It may hold a token.
};

// Thread-safe.
class Cluster {
 public:
  Cluster(const std::vector<Url>& name_nodes, const std::string& user, const HttpOptions& options);

  // Returns the faults that will not pass, and throws when patience with the others runs out.
  Answer try_call(Call call);

  // Throws every fault.
  Response call(const Call& call);

  DataNodes& data_nodes() { return data_nodes_; }

  // Whether files can be named by their ids, which federation's routers, for one, do not allow.
  std::atomic<bool> knows_ids{true};

 private:
  class Operation;

  std::vector<std::string> origins_;
  HttpClient http_;
  DataNodes data_nodes_;
  Identity identity_;
  std::atomic<size_t> active_{0};
  std::atomic<bool> has_found_active_{false};
};

}  // namespace headrace::webhdfs
