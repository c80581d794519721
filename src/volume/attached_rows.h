// What an attachment has put at each name. A name that no longer has just that is its users'.
#pragma once

#include "volume/edit.h"

namespace headrace::volume {

struct AttachedRow {
  enum class Kind : std::uint8_t { kFile, kDirectory, kUsersDirectory };

  size_t depth = 0;  // 0 directly in the attachment.
  Name name;
  Id inode = 0;
  Kind kind = Kind::kFile;
  uint64_t version = 0;  // The inode's.
  std::string source;    // The size and version there.
  int64_t pass = 0;      // The last that found it at the source.
};

// One run over one attachment. Only the latest may write the rows, so it can read them beforehand.
class AttachPass {
 public:
  // Throws kExists if another place is attached there.
  AttachPass(Edit& edit, Id root, const std::string& place, const std::string& shown);

  Id root() const { return root_; }
  int64_t number() const { return number_; }

  // Each operation starts with this, and shares the root.
  void check_latest(Edit& edit) const;

  // By name.
  std::map<std::string, AttachedRow> read(Scope& scope, size_t depth, Id directory,
                                          const std::vector<std::string_view>& names) const;
  // Those before `last`, the deepest first.
  std::vector<AttachedRow> read_before(Scope& scope, const AttachedRow& last, size_t most) const;

  // As found by this pass.
  void write(Edit& edit, const std::vector<AttachedRow>& rows) const;
  void erase(Edit& edit, const AttachedRow& row) const;

 private:
  Id root_;
  int64_t number_ = 0;
  std::string shown_;
};

// Deletes some of an attachment's rows. True if there may be more.
bool drop_attached_rows(Edit& edit, Id root);

// Whether the row's name still leads to its inode, and a file has its bytes and no other name.
bool is_untouched(Edit& edit, const AttachedRow& row);

}  // namespace headrace::volume
