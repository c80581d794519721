// The writes under way on one disk. Each is a hidden file that its parts are added to, so none of
// it stays in memory. A part whose answer was lost may be sent again, the last one too.
#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "store/local_tree.h"

namespace headrace::node {

// Thread-safe.
class DiskWrites {
 public:
  struct Part {
    std::string id;  // Of the write, chosen by its client.
    std::string path;
    uint64_t offset = 0;
    std::string_view bytes;
    bool is_last = true;
    IfExists if_exists = IfExists::kReplace;
  };

  // After the last part the object is durable, and the result is its version. A part that cannot be
  // written ends the write.
  std::string add(const Part& part);
  void drop(const std::string& id);
  // See Store::clear_abandoned.
  void clear_abandoned(const std::string& path, Duration idle, Depth depth);

 private:
  struct Write {
    std::mutex mutex;
    std::unique_ptr<Writer> file;
    uint64_t size = 0;
    std::string version;  // Once it is committed.
  };

  struct Open {
    std::string path;
    Clock::time_point used_at;
    std::shared_ptr<Write> write;
  };

  std::shared_ptr<Write> write_for(const Part& part);
  void finish(const std::string& id);
  void drop_if(const std::function<bool(const Open&)>& is_abandoned);

  std::mutex mutex_;
  std::map<std::string, Open> open_;
  std::map<std::string, Open> finished_;
  std::deque<std::string> finished_order_;
};

}  // namespace headrace::node
