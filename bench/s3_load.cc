// GETs or PUTs of presigned URLs, each once, by threads that keep a connection and wait for one
// answer at a time. It neither hashes nor keeps the bytes, so that the cores are the server's.
//
// Usage: bench_s3_load GET|PUT BYTES THREADS CA_FILE < URLS. Prints the seconds that it took.
#include <curl/curl.h>

#include <atomic>
#include <iostream>
#include <random>

#include "base/error.h"
#include "base/workers.h"

namespace headrace {
namespace {

size_t count(char* /*bytes*/, size_t /*one*/, size_t size, uint64_t* total) {
  *total += size;
  return size;
}

class Client {
 public:
  Client(const std::string& body, bool puts, const char* ca_file)
      : expected_(puts ? 0 : body.size()) {
    curl_easy_setopt(curl_.get(), CURLOPT_PROXY, "");
    curl_easy_setopt(curl_.get(), CURLOPT_CAINFO, ca_file);
    curl_easy_setopt(curl_.get(), CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl_.get(), CURLOPT_BUFFERSIZE, 512L << 10);
    curl_easy_setopt(curl_.get(), CURLOPT_UPLOAD_BUFFERSIZE, 512L << 10);
    curl_easy_setopt(curl_.get(), CURLOPT_WRITEFUNCTION, count);
    curl_easy_setopt(curl_.get(), CURLOPT_WRITEDATA, &received_);
    if (!puts) return;
    curl_easy_setopt(curl_.get(), CURLOPT_HTTPHEADER, headers_.get());
    curl_easy_setopt(curl_.get(), CURLOPT_CUSTOMREQUEST, "PUT");
    curl_easy_setopt(curl_.get(), CURLOPT_POSTFIELDSIZE_LARGE,
                     static_cast<curl_off_t>(body.size()));
    curl_easy_setopt(curl_.get(), CURLOPT_POSTFIELDS, body.data());
  }

  void send(const std::string& url) {
    received_ = 0;
    curl_easy_setopt(curl_.get(), CURLOPT_URL, url.c_str());
    const CURLcode code = curl_easy_perform(curl_.get());
    long status = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &status);
    if (code != CURLE_OK || status != 200 || received_ != expected_)
      throw Error(Code::kIo, "status {} and {} bytes: {}", status, received_,
                  curl_easy_strerror(code));
  }

 private:
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{
      curl_slist_append(curl_slist_append(nullptr, "Expect:"), "Content-Type:"),
      curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
  uint64_t expected_;
  uint64_t received_ = 0;
};

void run(bool puts, size_t bytes, unsigned threads, const char* ca_file) {
  std::vector<std::string> urls;
  for (std::string url; std::getline(std::cin, url);) urls.push_back(url);
  std::string body;
  for (std::mt19937_64 dice(bytes); body.size() < bytes;) append_value(body, dice());
  body.resize(bytes);
  curl_global_init(CURL_GLOBAL_DEFAULT);
  std::atomic<size_t> next = 0;
  const auto start = Clock::now();
  parallel_for(threads, threads, [&](size_t /*number*/) {
    Client client(body, puts, ca_file);
    for (size_t own = next++; own < urls.size(); own = next++) client.send(urls[own]);
  });
  fmt::print("{}\n", seconds_of(since(start)));
}

}  // namespace
}  // namespace headrace

int main(int argc, char** argv) try {
  if (argc != 5) return 2;
  headrace::run(std::string_view(argv[1]) == "PUT", std::stoull(argv[2]),
                static_cast<unsigned>(std::stoul(argv[3])), argv[4]);
  return 0;
} catch (const std::exception& error) {
  static_cast<void>(std::fputs(error.what(), stderr));
  return 1;
}
