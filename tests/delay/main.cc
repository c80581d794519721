// A long wire, for kernels without netem. tests/servers/network.py runs it.
//
// Usage: delay_line MICROSECONDS NAMESPACE DEVICE NAMESPACE DEVICE
//
// It makes a TAP device in each network namespace, which a path names, and passes every frame from
// one to the other after the delay. A frame may be 64 KiB of TCP, neither segmented nor summed.
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <chrono>
#include <deque>
#include <iostream>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kLargestFrameBytes = size_t{66} << 10;
constexpr size_t kMostHeldBytes = size_t{512} << 20;

int checked(int result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

int make_tap(const char* network, const std::string& device) {
  checked(::setns(checked(::open(network, O_RDONLY), network), CLONE_NEWNET), network);
  const int tap = checked(::open("/dev/net/tun", O_RDWR | O_NONBLOCK), "/dev/net/tun");
  ifreq request{};
  device.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR;
  checked(::ioctl(tap, TUNSETIFF, &request), "TUNSETIFF");
  checked(::ioctl(tap, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO_ECN), "TUNSETOFFLOAD");
  return tap;
}

// One direction.
class Line {
 public:
  Line(int from, int to, Clock::duration delay) : from_(from), to_(to), delay_(delay) {}

  [[noreturn]] void run() {
    for (;;) {
      if (!take()) wait();
      deliver();
    }
  }

 private:
  struct Frame {
    Clock::time_point due;
    std::string bytes;
  };

  bool take() {
    const ssize_t size = ::read(from_, buffer_.data(), buffer_.size());
    if (size <= 0) return false;
    if (held_bytes_ < kMostHeldBytes) {
      frames_.push_back({Clock::now() + delay_, std::string(buffer_.data(), size)});
      held_bytes_ += size;
    }
    return true;
  }

  void wait() const {
    const auto left =
        frames_.empty() ? std::chrono::seconds(1) : frames_.front().due - Clock::now();
    const int64_t ns = std::max<int64_t>(0, std::chrono::nanoseconds(left).count());
    const timespec timeout{.tv_sec = ns / 1'000'000'000, .tv_nsec = ns % 1'000'000'000};
    pollfd input{.fd = from_, .events = POLLIN};
    ::ppoll(&input, 1, &timeout, nullptr);
    // A device that is down is reported at once, every time.
    if ((input.revents & POLLERR) != 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

  void deliver() {
    for (; !frames_.empty() && frames_.front().due <= Clock::now(); frames_.pop_front()) {
      const std::string& bytes = frames_.front().bytes;
      // A frame that the other end refuses is lost, as on a wire.
      [[maybe_unused]] const ssize_t written = ::write(to_, bytes.data(), bytes.size());
      held_bytes_ -= bytes.size();
    }
  }

  int from_;
  int to_;
  Clock::duration delay_;
  std::vector<char> buffer_ = std::vector<char>(kLargestFrameBytes);
  std::deque<Frame> frames_;
  size_t held_bytes_ = 0;
};

}  // namespace

int main(int count, char** arguments) {
  try {
    if (count != 6) {
      throw std::invalid_argument("it takes MICROSECONDS NAMESPACE DEVICE NAMESPACE DEVICE");
    }
    const std::chrono::microseconds delay(std::stoll(arguments[1]));
    const int near = make_tap(arguments[2], arguments[3]);
    const int far = make_tap(arguments[4], arguments[5]);
    std::thread([=] { Line(far, near, delay).run(); }).detach();
    Line(near, far, delay).run();
  } catch (const std::exception& error) {
    std::cerr << "delay_line: " << error.what() << '\n';
    return 1;
  }
}
