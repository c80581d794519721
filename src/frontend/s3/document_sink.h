// For operations whose bodies are documents, and not objects.
#pragma once

#include "frontend/s3/call.h"

namespace headrace::s3_gateway {

using Operation = std::function<Reply(const Call&)>;

// Takes the body whole, and then carries the operation out and answers.
void receive_document(const SharedCall& call, Operation operation);

}  // namespace headrace::s3_gateway
