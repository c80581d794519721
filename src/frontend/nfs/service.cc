#include "frontend/nfs/service.h"

#include "base/settings.h"
#include "frontend/nfs/request.h"

namespace headrace::nfs {

struct Service::Call {
  Peer peer;
  Record record;
  RpcCall rpc;
};

struct Service::Procedure {
  enum class Kind : std::uint8_t { kLook, kChange, kWrite, kCommit };

  void (*run)(Request&);
  Kind kind;
  unsigned optional_parts;  // Of a failure's results, which are all left out.
};

namespace {

constexpr uint32_t kNfsProgram = 100003;
constexpr uint32_t kMountProgram = 100005;
constexpr uint32_t kMount = 1;
constexpr uint32_t kListMounts = 2;
constexpr uint32_t kListExports = 5;

constexpr uint32_t kIoError = 5;
// A WRITE starts with so many bytes of its handle.
constexpr size_t kFileKeyBytes = 40;

uint32_t status_of(int number) {
  switch (number) {
    case ENAMETOOLONG:
      return 63;
    case ENOTEMPTY:
      return 66;
    case EDQUOT:
      return 69;
    case ESTALE:
      return 70;
    case EAGAIN:
      return kTryLater;
    case EPERM:
    case ENOENT:
    case EACCES:
    case EEXIST:
    case EXDEV:
    case ENOTDIR:
    case EISDIR:
    case EINVAL:
    case EFBIG:
    case ENOSPC:
    case EROFS:
    case EMLINK:
      return number;  // NFS has Unix's oldest numbers.
    default:
      return number >= kBadHandle ? number : kIoError;
  }
}

// Of the exception that is being handled.
uint32_t status_of_failure(node::Counters& counters) {
  try {
    throw;
  } catch (const gateway::Denial&) {
    ++counters.refusals;
    return EACCES;
  } catch (const volume::Refusal& refusal) {
    return status_of(refusal.errno_value());
  } catch (const Error& error) {
    if (error.code() == Code::kCancelled) return kTryLater;
    warn(fmt::format("NFS: {}", error.what()));
    if (error.errno_value() == ENOSPC || error.errno_value() == EDQUOT) return ENOSPC;
    return error.code() == Code::kChanged || volume::may_pass(error) ? kTryLater : kIoError;
  } catch (const std::exception& error) {
    warn(fmt::format("NFS: {}", error.what()));
    return kIoError;
  }
}

}  // namespace

Service::Service(gateway::Gateway& gateway, const ListenAddress& address)
    : gateway_(gateway), doors_(gateway, address) {}

void Service::handle(const Peer& peer, Record record, Answer answer) {
  using enum Procedure::Kind;
  // By their numbers, from 1.
  static constexpr auto kProcedures = std::to_array<Procedure>({
      {get_attributes, kLook, 0},
      {set_attributes, kChange, 2},
      {look_up, kLook, 1},
      {get_access, kLook, 1},
      {read_link, kLook, 1},
      {read_bytes, kLook, 1},
      {write_bytes, kWrite, 2},
      {create_file, kChange, 2},
      {make_directory, kChange, 2},
      {make_link, kChange, 2},
      {make_special, kChange, 2},
      {remove_file, kChange, 2},
      {remove_directory, kChange, 2},
      {rename_entry, kChange, 4},
      {link_file, kChange, 3},
      {list_names, kLook, 1},
      {list_with_attributes, kLook, 1},
      {get_space, kLook, 1},
      {get_features, kLook, 1},
      {get_naming, kLook, 1},
      {commit_bytes, kCommit, 2},
  });
  ++gateway_.counters().nfs_requests;
  RpcCall read = read_call(record.bytes());
  const auto call = std::make_shared<const Call>(Call{peer, std::move(record), std::move(read)});
  const RpcCall& rpc = call->rpc;
  if (!rpc.denial.empty()) {
    answer({rpc.denial});
  } else if (rpc.program != kNfsProgram && rpc.program != kMountProgram) {
    answer({reply_head(rpc.xid, Outcome::kNoProgram)});
  } else if (rpc.version != kVersion) {
    answer({reply_head(rpc.xid, Outcome::kOtherVersion)});
  } else if (rpc.procedure > (rpc.program == kNfsProgram ? kProcedures.size() : kListExports)) {
    answer({reply_head(rpc.xid, Outcome::kNoProcedure)});
  } else if (rpc.procedure == 0) {
    answer({reply_head(rpc.xid, Outcome::kDone)});
  } else if (rpc.program == kMountProgram) {
    gateway_.post(gateway::Work::kRead, peer.text(),
                  [this, call, answer = std::move(answer)] { answer({run_mount(*call)}); });
  } else {
    start(call, kProcedures.at(rpc.procedure - 1), std::move(answer));
  }
}

void Service::start(const std::shared_ptr<const Call>& call, const Procedure& procedure,
                    Answer answer) {
  using enum Procedure::Kind;
  if (procedure.kind == kLook || procedure.kind == kCommit) {
    const auto work = procedure.kind == kLook ? gateway::Work::kRead : gateway::Work::kWrite;
    gateway_.post(work, call->peer.text(), [this, call, &procedure, answer = std::move(answer)] {
      uint32_t status = 0;
      answer(carry_out(*call, procedure, status));
    });
    return;
  }
  const Replays::Key key = Replays::key_of(call->peer, call->rpc);
  if (!replays_.begin(key, std::move(answer))) return;
  const auto task = [this, call, &procedure, key] {
    uint32_t status = 0;
    const RpcReply reply = carry_out(*call, procedure, status);
    replays_.finish(key, reply.head, status != kTryLater);
  };
  if (procedure.kind == kChange) {
    gateway_.post(gateway::Work::kWrite, call->peer.text(), task);
    return;
  }
  writers_.post(std::string(call->rpc.arguments.substr(0, kFileKeyBytes)), [task] {
    const TimeLimit limit(gateway::kLongestTask, "the request");
    task();
  });
}

RpcReply Service::carry_out(const Call& call, const Procedure& procedure, uint32_t& status) {
  Encoder reply{reply_head(call.rpc.xid, Outcome::kDone)};
  ReplyPiece data;
  const auto work = [&](const gateway::Open& volume, const Export& terms, const Handle& handle) {
    if (procedure.kind != Procedure::Kind::kLook && !terms.is_writable)
      throw volume::Refusal(EROFS, volume->name());
    Request request{
        gateway_,          drafts_, cookies_, volume, terms, handle, terms.user_for(call.rpc.user),
        call.rpc.arguments};
    procedure.run(request);
    reply.number(0).bytes += request.results.bytes;
    data = std::move(request.data);
  };
  try {
    std::string_view arguments = call.rpc.arguments;
    doors_.enter(call.peer, view_of(*Decoded(xdr_WireHandle, arguments)), work);
  } catch (const Garbage&) {
    return {reply_head(call.rpc.xid, Outcome::kGarbage)};
  } catch (...) {
    status = status_of_failure(gateway_.counters());
    reply.number(status);
    for (unsigned part = 0; part < procedure.optional_parts; ++part) reply.flag(false);
  }
  return {std::move(reply.bytes), std::move(data)};
}

// It keeps no list of mounts, so there is nothing to show or to end.
std::string Service::run_mount(const Call& call) {
  Encoder reply{reply_head(call.rpc.xid, Outcome::kDone)};
  try {
    if (call.rpc.procedure == kMount) {
      std::string_view arguments = call.rpc.arguments;
      const std::string handle =
          doors_.mount(call.peer, view_of(*Decoded(xdr_WireText, arguments)));
      reply.number(0).text(handle).number(1).number(AUTH_SYS);
    } else if (call.rpc.procedure == kListExports) {
      for (const auto& [path, network] : doors_.offers_to(call.peer))
        reply.flag(true).text(path).flag(true).text(network).flag(false);
    }
  } catch (const Garbage&) {
    return reply_head(call.rpc.xid, Outcome::kGarbage);
  } catch (...) {
    const uint32_t status = status_of_failure(gateway_.counters());
    if (call.rpc.procedure != kMount) return reply_head(call.rpc.xid, Outcome::kFailed);
    reply.number(status == EACCES || status == ENOENT || status == ENOTDIR ? status : kIoError);
  }
  if (call.rpc.procedure == kListExports || call.rpc.procedure == kListMounts) reply.flag(false);
  return std::move(reply.bytes);
}

}  // namespace headrace::nfs
