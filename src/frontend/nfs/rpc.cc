#include "frontend/nfs/rpc.h"

#include "frontend/nfs/xdr.h"

namespace headrace::nfs {
namespace {

constexpr uint32_t kRpcVersion = 2;

Encoder denied(uint32_t xid, uint32_t why) {
  Encoder reply;
  reply.number(xid).number(REPLY).number(MSG_DENIED).number(why);
  return reply;
}

volume::User user_in(const WireAuthBody& body) {
  std::string_view bytes(body.WireAuthBody_val, body.WireAuthBody_len);
  const Decoded user(xdr_WireUnixUser, bytes);
  const std::span groups(user->groups.groups_val, user->groups.groups_len);
  return {user->uid, user->gid, {groups.begin(), groups.end()}};
}

}  // namespace

RpcCall read_call(std::string_view record) {
  const Decoded start(xdr_WireCallStart, record);
  if (start->direction != CALL) throw Garbage();
  if (start->rpc_version != kRpcVersion)
    return {.denial =
                denied(start->xid, RPC_MISMATCH).number(kRpcVersion).number(kRpcVersion).bytes};
  try {
    const Decoded rest(xdr_WireCallRest, record);
    RpcCall call{start->xid,      rest->program_number, rest->program_version,
                 rest->procedure, std::nullopt,         record};
    if (rest->credential.flavor == AUTH_SYS) call.user = user_in(rest->credential.body);
    if (call.user || rest->credential.flavor == AUTH_NONE) return call;
    return {.denial = denied(start->xid, AUTH_ERROR).number(AUTH_REJECTEDCRED).bytes};
  } catch (const Garbage&) {
    return {.denial = denied(start->xid, AUTH_ERROR).number(AUTH_BADCRED).bytes};
  }
}

std::string reply_head(uint32_t xid, Outcome outcome) {
  Encoder reply;
  reply.number(xid).number(REPLY).number(MSG_ACCEPTED).number(AUTH_NONE).text("");
  reply.number(static_cast<uint32_t>(outcome));
  if (outcome == Outcome::kOtherVersion) reply.number(kVersion).number(kVersion);
  return std::move(reply.bytes);
}

}  // namespace headrace::nfs
