// The heads of RPC's calls and replies.
#pragma once

#include <optional>

#include "net/http_server.h"
#include "volume/access.h"

namespace headrace::nfs {

struct RpcCall {
  uint32_t xid = 0;
  uint32_t program = 0;
  uint32_t version = 0;
  uint32_t procedure = 0;
  std::optional<volume::User> user;  // As the client claims it.
  std::string_view arguments;
  std::string denial;  // If it is not empty, it is the whole reply, and the rest is not set.
};

// Throws Garbage if it is not a call, so that no reply can be given.
RpcCall read_call(std::string_view record);

enum class Outcome : std::uint8_t {
  kDone,
  kNoProgram,
  kOtherVersion,
  kNoProcedure,
  kGarbage,
  kFailed
};

// Both programs have only this one.
inline constexpr uint32_t kVersion = 3;

// After kDone come the procedure's results.
std::string reply_head(uint32_t xid, Outcome outcome);

struct RpcReply {
  std::string head;
  ReplyPiece data;  // It follows, and is padded to a multiple of 4.
};

using Answer = std::function<void(RpcReply)>;

}  // namespace headrace::nfs
