// Makes a checkpoint of what other tools have saved.
#pragma once

#include "base/process.h"
#include "checkpoint/snapshot.h"
#include "checkpoint/source.h"
#include "store/place.h"

namespace headrace::checkpoint {

// A state that is read as it is needed.
struct Foreign {
  Snapshot snapshot;
  Source source;
};

struct Origin {
  enum class Format : std::uint8_t {
    kSafetensors,
    kDcp,    // Its metadata is a pickle.
    kTorch,  // Files of torch.save, which are pickles too.
  };

  Format format = Format::kSafetensors;
  Place folder;
  std::vector<std::string> files;     // Their names.
  std::vector<std::string> promised;  // The tensors that an index lists.
  std::map<std::string, std::string> configs;
};

// `source` is a folder or one file. Nothing but an index and configs is read.
Origin find_origin(const Place& source);

// A Hugging Face config, which must be a JSON object.
std::string read_config(const Place& file);

// The step that a name such as "checkpoint-500" or "step_500" gives.
std::optional<uint64_t> step_in(std::string_view name);

// The tensors go under `key`.
Foreign open_safetensors(const Origin& origin, const std::string& key);

// Returns the checkpoint's folder.
Place import_state(Foreign foreign, const Place& place, uint64_t step, const Progress& progress);

}  // namespace headrace::checkpoint
