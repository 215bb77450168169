// How the engine shares its tables between threads: the host's lock, and claims.
//
// Every call into the engine starts and ends under one lock of the host's, which for Python is the GIL. That
// lock guards all bookkeeping, and nothing else is needed for a short call. A call that turns out to be long
// lets go of the lock. From then on it touches only tables on which it holds a `Claim`.
#pragma once

#include <atomic>
#include <memory>
#include <thread>
#include <vector>

#include "util/meter.h"

namespace ost {

// Lives for one call. Its `checkpoint` lets go of the lock, and throws if the user has interrupted.
class Host : public Observer {
 public:
  // Takes the lock back, if it was let go.
  virtual void resume() = 0;
  // Whether another thread is in a call that has let go of the lock, and so will want it back.
  virtual bool has_company() const = 0;

  // Freeing large tables takes long, so the host does it when the call is over, without the lock.
  void discard(std::shared_ptr<void> tables, size_t bytes) {
    garbage_.push_back(std::move(tables));
    garbage_bytes_ += bytes;
  }

 protected:
  ~Host() = default;

  std::vector<std::shared_ptr<void>> garbage_;
  size_t garbage_bytes_ = 0;
};

// The right to use some tables without the host's lock. Only `is_wanted` may be called without that lock.
class Claim {
 public:
  bool is_free() const { return process_ == kFree; }
  // Whether a thread of this process holds it.
  bool is_held() const;
  // Whether its tables were left half written: by a lack of memory, or by a thread that a fork left behind.
  bool is_abandoned() const { return !is_free() && !is_held(); }
  // Whether another thread is waiting for it.
  bool is_wanted() const { return wanted_.load(std::memory_order_relaxed); }
  // Whether it can be taken at once, with nobody passed over.
  bool is_open() const { return is_free() && !is_wanted(); }

  // Returns once it is free or abandoned. Those who were waiting already go first.
  void wait(Host& host);
  void take();
  void release() { process_ = kFree; }
  void abandon() { process_ = kNoProcess; }

 private:
  static constexpr uint32_t kFree = 0, kNoProcess = UINT32_MAX;

  uint32_t process_ = kFree;  // The holder's, counted in forks.
  std::thread::id thread_;
  std::atomic<bool> wanted_ = false;
};

}  // namespace ost
