// Makes the manifest from every rank's receipt, and proves that they cover every tensor.
#pragma once

#include <functional>

#include "checkpoint/receipt.h"

namespace headrace::checkpoint {

// `receipts` are in order of rank. Where plain values differ, the lowest rank's are kept. Throws
// kUsage if the ranks contradict each other or leave a hole. The work follows the ranks and the
// distinct ways of sharding, not ranks times tensors.
Manifest assemble(std::span<const Receipt> receipts,
                  const std::function<Declaration(uint32_t rank)>& declaration_of);

}  // namespace headrace::checkpoint
