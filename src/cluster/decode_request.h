// A loader's request that a node decode one item of its plan. docs/api.md is the reference.
#pragma once

#include "cluster/wire.h"

namespace headrace::cluster {

inline constexpr uint64_t kLargestDecodedBytes = 64 * kMiB;

// Of a result: the microseconds of decoding it, and how many the node decodes at once.
inline constexpr std::string_view kDecodeTimeHeader = "x-headrace-decode-time";
inline constexpr std::string_view kWorkersHeader = "x-headrace-workers";

// The loader should decode it itself. It says for how many milliseconds the node would decline the
// same kind from the same source, or with the last header, anything.
inline constexpr int kDeclinedStatus = 422;
inline constexpr std::string_view kRetryHeader = "x-headrace-retry";
inline constexpr std::string_view kBusyHeader = "x-headrace-busy";

// It names an item, and never a transform: the node takes that from the plan.
struct DecodeRequest {
  std::string source;
  uint64_t document = 0;
  uint64_t epoch = 0;
  uint64_t element = 0;
  std::string hash;     // Of the result that the loader expects.
  std::string decoder;  // The digest of its decoder's id.
  std::string zone;
  Duration within{};
};

std::string target_of(const DecodeRequest& request);
DecodeRequest read_decode_request(const Parameters& parameters);

}  // namespace headrace::cluster
