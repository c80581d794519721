// For a library that writes some parts of a local file itself.
#pragma once

namespace headrace {

// Of a PartWriter. A part that was written through the descriptor counts as written.
class DirectFile {
 public:
  virtual ~DirectFile() = default;

  // Opened with O_DIRECT, and the writer's own. Negative if the file system has no such writes.
  virtual int direct_descriptor() const = 0;
};

}  // namespace headrace
