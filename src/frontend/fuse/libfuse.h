// libfuse's low-level interface, and how its requests are answered.
#pragma once

#define FUSE_USE_VERSION 312
#include <fuse_lowlevel.h>

#include <exception>

namespace headrace::fuse {

// The one place where an Error becomes an errno value. What is no refusal is also logged.
void reply_failure(fuse_req_t request, const std::exception& failure);

// `work` replies, as the last thing that it does, or throws.
template <typename Work>
void answer(fuse_req_t request, const Work& work) {
  try {
    work();
  } catch (const std::exception& failure) {
    reply_failure(request, failure);
  }
}

// Each fills in its part of the table.
void add_name_operations(fuse_lowlevel_ops& operations);
void add_attribute_operations(fuse_lowlevel_ops& operations);
void add_directory_operations(fuse_lowlevel_ops& operations);
void add_file_operations(fuse_lowlevel_ops& operations);
void add_lock_operations(fuse_lowlevel_ops& operations);

}  // namespace headrace::fuse
