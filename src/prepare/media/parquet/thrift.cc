#include "prepare/media/parquet/thrift.h"

namespace headrace::parquet {
namespace {

constexpr int kDeepest = 32;

constexpr uint8_t kTrue = 1;
constexpr uint8_t kFalse = 2;
constexpr uint8_t kByte = 3;
constexpr uint8_t kLong = 6;  // The other integers lie between.
constexpr uint8_t kDouble = 7;
constexpr uint8_t kBinary = 8;
constexpr uint8_t kList = 9;
constexpr uint8_t kSet = 10;
constexpr uint8_t kMap = 11;
constexpr uint8_t kStruct = 12;

int64_t from_zigzag(uint64_t value) {
  return static_cast<int64_t>((value >> 1U) ^ (0 - (value & 1U)));
}

}  // namespace

Thrift::Thrift(Cursor& in) : in_(in), type_(kStruct) {}

Thrift::Thrift(Cursor& in, uint8_t type, int depth) : in_(in), type_(type), depth_(depth) {
  in.expect(depth <= kDeepest, "its metadata is nested too deep");
}

void Thrift::start(bool is_right_type) {
  in_.expect(is_right_type, "its metadata has a value of the wrong type");
  is_read_ = true;
}

int64_t Thrift::integer() {
  start(type_ >= kByte && type_ <= kLong);
  return type_ == kByte ? in_.byte() : from_zigzag(in_.varint());
}

uint64_t Thrift::natural(uint64_t most) {
  const int64_t value = integer();
  in_.expect(value >= 0 && std::cmp_less_equal(value, most), "a number is out of range");
  return value;
}

bool Thrift::boolean() {
  start(type_ == kTrue || type_ == kFalse);
  return type_ == kTrue;
}

std::string_view Thrift::binary() {
  start(type_ == kBinary);
  return in_.sized();
}

// NOLINTBEGIN(misc-no-recursion): bounded by kDeepest.
void Thrift::fields(const std::function<void(int64_t, Thrift&)>& visit) {
  start(type_ == kStruct);
  int64_t id = 0;
  while (const uint8_t head = in_.byte()) {
    id = head >= 16 ? id + (head / 16) : from_zigzag(in_.varint32());
    Thrift value(in_, head % 16, depth_ + 1);
    visit(id, value);
    value.skip();
  }
}

void Thrift::element(uint8_t type, const std::function<void(Thrift&)>& visit) {
  // Only in a struct is a boolean its own type.
  Thrift value(in_, type == kTrue || type == kFalse ? kByte : type, depth_ + 1);
  visit(value);
  value.skip();
}

void Thrift::elements(const std::function<void(Thrift&)>& visit) {
  start(type_ == kList || type_ == kSet);
  const uint8_t head = in_.byte();
  for (size_t left = head / 16 == 15 ? in_.count() : head / 16; left > 0; --left)
    element(head % 16, visit);
}

void Thrift::skip() {
  if (is_read_ || type_ == kTrue || type_ == kFalse) return;
  const auto nothing = [](Thrift& /*value*/) {};
  if (type_ == kDouble) {
    in_.take(sizeof(double));
  } else if (type_ == kBinary) {
    binary();
  } else if (type_ == kList || type_ == kSet) {
    elements(nothing);
  } else if (type_ == kStruct) {
    fields([](int64_t /*id*/, Thrift& /*value*/) {});
  } else if (type_ == kMap) {
    const size_t count = in_.count();
    const uint8_t types = count == 0 ? 0 : in_.byte();
    for (size_t i = 0; i < 2 * count; ++i) element(i % 2 == 0 ? types / 16 : types % 16, nothing);
  } else {
    integer();
  }
}
// NOLINTEND(misc-no-recursion)

}  // namespace headrace::parquet
