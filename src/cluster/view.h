// Who the nodes are, and which of them has a block.
//
// A block's nodes are ranked by weighted rendezvous hashing within a zone, and its first few have
// its copies. So a node that comes or goes moves only its own share, and anyone who has the view
// finds a block without asking. Two who disagree lose speed and nothing else.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/json.h"
#include "net/http.h"

namespace headrace::cluster {

struct OriginInfo {
  std::string place;
  std::string server;
  std::string zone;  // Where it stands. Empty if that was not said.
};

struct Member {
  std::string id;
  Url url;
  std::string zone;
  double weight = 1;
  bool is_draining = false;
  int64_t started_ms = 0;
  uint32_t copies = 1;  // Of every block, unless more are asked for.
  std::vector<OriginInfo> origins;
  uint64_t hash = 0;  // Set by the view.
};

Json as_json(const Member& member);
Member read_member(const Field& field);

using Members = std::vector<const Member*>;

// Immutable.
class View {
 public:
  // The nodes that read one origin.
  struct Pool {
    OriginInfo origin;
    std::map<std::string, Members, std::less<>> zones;  // Draining ones too.

    // The best `count` for a block, in order. `name` is the hash of the object's place.
    Members rank(std::string_view zone, uint64_t name, uint64_t index, size_t count,
                 bool with_draining = false) const;
    // Where one of the view's members stands, if it is among the best `count`. For most blocks that
    // takes only a few hashes, however many nodes there are.
    std::optional<size_t> rank_of(const Member* own, uint64_t name, uint64_t index,
                                  size_t count) const;
    // Of those that are not draining.
    size_t size_of(std::string_view zone) const;
  };

  explicit View(std::vector<Member> members);
  View(const View&) = delete;
  View& operator=(const View&) = delete;

  const std::vector<Member>& members() const { return members_; }
  const Member* find(std::string_view id) const;
  // Differs when placement does.
  const std::string& stamp() const { return stamp_; }
  bool has_paths() const;

  // That of the innermost origin which has the place. Null if no node reads it.
  const Pool* pool_of(std::string_view typed) const;

 private:
  std::vector<Member> members_;
  std::vector<Pool> pools_;
  std::string stamp_;
};

}  // namespace headrace::cluster
