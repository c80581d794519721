#include "volume/tenure.h"

#include "base/text.h"
#include "store/links.h"

namespace headrace::volume {

void settle_pools(Description& volume, const Opener& opener) {
  const Place pool = opener(volume.pool);
  if (is_in_volume(pool.key))
    throw Error(Code::kUsage, "{}: a pool cannot be in a volume", printable(pool.key));
  volume.pool = pool.typed();
}

void write_tenure(const Description& volume, const Opener& opener) {
  const Place folder = opener(volume.pool) / volume.identity;
  // The files' own permissions do not guard their objects.
  if (!folder.is_remote() && !folder.stat()) {
    folder.store->make_folder(folder.key);
    ::chmod(folder.key.c_str(), 0700);
  }
  tenure_file(folder).write(volume.tenure + "\n");
}

Place folder_of(const Description& volume, const Opener& opener) {
  return opener(volume.pool) / volume.identity;
}

Place tenure_file(const Place& folder) { return folder / "tenure"; }

void check_tenure(const Description& volume, const Place& folder) {
  const Place file = tenure_file(folder);
  if (!file.stat()) {
    throw Error(Code::kDenied, "{}: is missing, so this is not the pool of the volume {}", file.key,
                quote(volume.name))
        .with_hint("a pool must be the same place on every host");
  }
  if (file.read(kKiB) != volume.tenure + "\n") {
    throw Error(Code::kDenied,
                "{}: the volume {} has been loaded into another catalog, which now owns its pool",
                folder.key, quote(volume.name))
        .with_hint("use it there, or mount this copy with --read-only");
  }
}

}  // namespace headrace::volume
