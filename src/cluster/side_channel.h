// Sends the large bodies of a request to a node, and of its answer, by RDMA. Whatever goes wrong
// with that, they go by TCP, as do that node's for a while. docs/api.md has the protocol.
#pragma once

#include "cluster/wire.h"

namespace headrace::cluster {

// The provider: a caller's offer, and a node's agreement.
inline constexpr std::string_view kRdmaHeader = "x-headrace-rdma";
// Where the body is, in place of the body.
inline constexpr std::string_view kWindowHeader = "x-headrace-window";
// With a request's window, a signature of that; with an answer's, what acknowledges it.
inline constexpr std::string_view kTicketHeader = "x-headrace-ticket";
inline constexpr std::string_view kTransfersRoute = "/v1/transfers";
// The node has not read the window, and has done nothing: it cannot, or it is busy.
inline constexpr int kUnreadStatus = 424;
inline constexpr int kBusyStatus = 425;

// `request` is signed already. With no fabric, or with TLS, this is only `send`.
Response send_with_side_channel(const Url& node, const Key& key, const Request& request,
                                const std::function<Response(const Request&)>& send);

}  // namespace headrace::cluster
