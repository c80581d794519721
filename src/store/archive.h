// Storage classes whose objects must be restored before they can be read, as S3's GLACIER and
// DEEP_ARCHIVE. A frozen object can still be listed, looked up, opened, replaced and removed.
#pragma once

#include "base/error.h"
#include "store/place.h"

namespace headrace {

enum class Thaw : std::uint8_t { kReadable, kFrozen, kThawing };

// What a store with such classes is besides. Thread-safe. An absent object is kNotFound.
class Archive {
 public:
  virtual ~Archive() = default;

  // As `Store::put`. The class is the server's own name for it, or empty for the usual one.
  virtual void put_in_class(const std::string& key, std::string_view bytes,
                            const std::string& storage_class) = 0;

  // An object in a class that needs no restore is always readable.
  virtual Thaw thaw_of(const std::string& key) const = 0;

  // Asks for a readable copy that lasts `days`, and does not wait for it. `tier` is "Standard",
  // "Bulk" or "Expedited". It may be repeated: a restore under way goes on, a finished one lasts
  // `days` from now, and an object that needs none is left alone.
  virtual void thaw(const std::string& key, unsigned days, const std::string& tier) = 0;
};

// Null unless the place is on S3. It lives as long as the place's store.
Archive* archive_of(const Place& place);

// What a read of an object that is frozen or thawing throws: kIo, with ENODATA.
Error frozen_error(std::string_view key, std::string_view action);

// Also true of an error that quotes such a one and keeps its errno.
bool is_frozen(const Error& error);

}  // namespace headrace
