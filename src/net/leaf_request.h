// A server holds a request's body against its budget until it answers. If the answer needs a second
// request with a body, to this server or to one in the same state, the first ones can take all the
// room and then wait for ever. So requests that need no other have a budget of their own.
#pragma once

#include <string_view>

namespace headrace {

// With any value. It is the client's word, and a false one gains only the other queue.
inline constexpr std::string_view kLeafHeader = "x-headrace-leaf";

}  // namespace headrace
