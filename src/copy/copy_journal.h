// What earlier copies on this host have done. Losing or damaging it costs only time.
//
// Finished copies are digests in a hash table of fixed size, in one sparse file that processes
// share without locks: a torn or overwritten entry matches nothing, and the files are compared.
#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "store/local_file.h"

namespace headrace {

// Thread-safe. If its files cannot be used it knows nothing, and that is no error.
class CopyJournal {
 public:
  // The sign that a destination is being written. A process that dies leaves it behind.
  class Flag {
   public:
    explicit Flag(std::string path);
    ~Flag();
    Flag(const Flag&) = delete;
    Flag& operator=(const Flag&) = delete;

    // Whether a writer died here, and no other on this host is at work.
    bool follows_a_death() const { return follows_a_death_; }
    // Lets other writers in, once the dead one's leftovers are cleared.
    void share() const;
    // Leaves the sign behind, since a writer that failed may not have been able to clean up.
    void keep() { path_.clear(); }

   private:
    std::string path_;
    std::unique_ptr<Descriptor> file_;
    bool follows_a_death_ = false;
  };

  // With an empty `cache_folder`, there is no journal.
  CopyJournal(const std::string& cache_folder, bool read_only);

  // `versions` names the source, its version and that of the destination.
  bool has(std::string_view destination, std::string_view versions) const;
  void record(std::string_view destination, std::string_view versions);

  Flag raise_flag(std::string_view destination) const;

 private:
  std::string folder_;
  std::unique_ptr<Descriptor> table_;
  std::mutex mutex_;
};

}  // namespace headrace
