// The least work that reads objects from a server: threads that each keep a connection, ask for
// the next range, and discard its bytes.
//
// Usage: bench_raw_gets RANGE_BYTES CONNECTIONS (URL SIZE)... Prints the seconds that it took.
#include <curl/curl.h>
#include <fmt/core.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr long kReceiveBytes = 512 << 10;

struct Get {
  const char* url;
  std::string range;
};

size_t discard(char*, size_t, size_t bytes, void*) { return bytes; }

bool fetch(const std::vector<Get>& gets, std::atomic<size_t>& next) {
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, discard);
  curl_easy_setopt(curl.get(), CURLOPT_BUFFERSIZE, kReceiveBytes);
  curl_easy_setopt(curl.get(), CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_TIMEOUT, 120L);
  curl_easy_setopt(curl.get(), CURLOPT_PROXY, "");
  for (size_t at = next++; at < gets.size(); at = next++) {
    curl_easy_setopt(curl.get(), CURLOPT_URL, gets[at].url);
    curl_easy_setopt(curl.get(), CURLOPT_RANGE, gets[at].range.c_str());
    if (const CURLcode code = curl_easy_perform(curl.get()); code != CURLE_OK) {
      fmt::print(stderr, "{}\n", curl_easy_strerror(code));
      return false;
    }
  }
  return true;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 5 || argc % 2 == 0) return 2;
  const uint64_t range_bytes = std::stoull(argv[1]);
  std::vector<Get> gets;
  for (int at = 3; at < argc; at += 2) {
    const uint64_t size = std::stoull(argv[at + 1]);
    for (uint64_t from = 0; from < size; from += range_bytes)
      gets.push_back(
          {argv[at], fmt::format("{}-{}", from, std::min(from + range_bytes, size) - 1)});
  }
  curl_global_init(CURL_GLOBAL_DEFAULT);

  std::atomic<size_t> next{0};
  std::atomic<int> failures{0};
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::thread> threads(std::stoul(argv[2]));
  for (std::thread& thread : threads)
    thread = std::thread([&] { failures += fetch(gets, next) ? 0 : 1; });
  for (std::thread& thread : threads) thread.join();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  fmt::print("{}\n", elapsed.count());
  return failures == 0 ? 0 : 1;
} catch (const std::exception& error) {
  static_cast<void>(std::fputs(error.what(), stderr));
  return 1;
}
