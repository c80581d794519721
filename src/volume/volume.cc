#include "volume/volume.h"

namespace headrace::volume {

Volume::Volume(Catalog catalog, const std::string& name, Opener opener, Options options)
    : catalog_(std::move(catalog)),
      description_(catalog_.get(name)),
      opener_(std::move(opener)),
      options_(std::move(options)),
      tables_(catalog_.tables_of(description_)),
      session_(tables_, options_.session, [this] { pool_->require_ownership(); }),
      pool_(std::make_shared<Pool>(tables_, description_, opener_, options_.room)),
      locks_(tables_, session_),
      files_(*this) {}

}  // namespace headrace::volume
