#include "cluster/decode_request.h"

#include <algorithm>

namespace headrace::cluster {

std::string target_of(const DecodeRequest& request) {
  return fmt::format(
      "/v1/"
      "decoded?source={}&document={}&epoch={}&element={}&hash={}&decoder={}&zone={}&within_us={}",
      request.source, request.document, request.epoch, request.element, request.hash,
      request.decoder, percent_encode(request.zone), request.within.count());
}

DecodeRequest read_decode_request(const Parameters& parameters) {
  constexpr uint64_t kHour = Duration(std::chrono::hours(1)).count();
  return {parameters.text("source"),  parameters.number("document"),
          parameters.number("epoch"), parameters.number("element"),
          parameters.text("hash"),    parameters.text("decoder"),
          parameters.text("zone"),    Duration(std::min(parameters.number("within_us", 0), kHour))};
}

}  // namespace headrace::cluster
