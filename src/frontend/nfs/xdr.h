// Drives the functions that rpcgen makes from nfs_wire.x.
#pragma once

#include <nfs_wire.h>

#include <array>
#include <string>

#include "base/error.h"

namespace headrace::nfs {

template <typename Value>
using Codec = bool_t (*)(XDR*, Value*);

class Garbage : public Error {
 public:
  Garbage() : Error(Code::kUsage, "the call cannot be decoded") {}
};

// Takes a value from the start of `bytes`, or throws Garbage.
template <typename Value>
class Decoded {
 public:
  Decoded(Codec<Value> codec, std::string_view& bytes) : codec_(codec) {
    XDR stream{};
    xdrmem_create(&stream, const_cast<char*>(bytes.data()), static_cast<u_int>(bytes.size()),
                  XDR_DECODE);
    if (codec(&stream, &value_) == 0) {
      release();
      throw Garbage();
    }
    bytes.remove_prefix(xdr_getpos(&stream));
  }
  ~Decoded() { release(); }
  Decoded(const Decoded&) = delete;
  Decoded& operator=(const Decoded&) = delete;

  const Value& operator*() const { return value_; }
  const Value* operator->() const { return &value_; }

 private:
  void release() {
    XDR stream{.x_op = XDR_FREE};
    codec_(&stream, &value_);
  }

  Codec<Value> codec_;
  Value value_{};
};

inline std::string_view view_of(const WireText& text) {
  return {text.WireText_val, text.WireText_len};
}
inline std::string_view view_of(const WireHandle& handle) {
  return {handle.WireHandle_val, handle.WireHandle_len};
}

// For encoding, which only reads it.
inline WireText wire_text(std::string_view text) {
  return {static_cast<u_int>(text.size()), const_cast<char*>(text.data())};
}

class Encoder {
 public:
  template <typename Value>
  Encoder& put(Codec<Value> codec, std::type_identity_t<Value> value) {
    std::array<char, kLargestValueBytes> room;
    XDR stream{};
    xdrmem_create(&stream, room.data(), kLargestValueBytes, XDR_ENCODE);
    if (codec(&stream, &value) == 0) throw Error(Code::kState, "an answer cannot be encoded");
    bytes.append(room.data(), xdr_getpos(&stream));
    return *this;
  }
  Encoder& number(uint32_t value) { return put(xdr_u_int, value); }
  Encoder& wide(uint64_t value) { return put(xdr_u_quad_t, value); }
  Encoder& flag(bool value) { return number(value ? 1 : 0); }
  Encoder& text(std::string_view value) { return put(xdr_WireText, wire_text(value)); }

  std::string bytes;

 private:
  static constexpr u_int kLargestValueBytes = 4200;
};

}  // namespace headrace::nfs
