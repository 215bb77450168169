#include "api/host.h"

#include <pthread.h>

#include <chrono>

namespace ost {
namespace {

uint32_t this_process = 1;
[[maybe_unused]] const int kCountsForks = pthread_atfork(nullptr, nullptr, [] { ++this_process; });

// Waiting by sleeping keeps it open to Ctrl-C, and leaves no mutex for a fork to inherit.
void pause(Host& host) {
  host.checkpoint();
  std::this_thread::sleep_for(std::chrono::microseconds(50));
  host.resume();
}

}  // namespace

bool Claim::is_held() const { return process_ == this_process; }

void Claim::wait(Host& host) {
  if (is_held() && thread_ == std::this_thread::get_id()) {
    throw MatcherError("a signal handler cannot use the backend whose call it has interrupted");
  }
  if (is_wanted()) pause(host);
  for (; is_held(); pause(host)) wanted_.store(true, std::memory_order_relaxed);
  wanted_.store(false, std::memory_order_relaxed);
}

void Claim::take() {
  process_ = this_process;
  thread_ = std::this_thread::get_id();
}

}  // namespace ost
