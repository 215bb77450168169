// Holds the engine's lock for one call from Python.
//
// The GIL is kept for the short calls that are the rule, and given up when the lock is taken or the
// work turns out to be long. It is taken back only after the lock is released, so the two cannot
// deadlock. No Python object may be touched while a Turn is alive.
#pragma once

#include <Python.h>

#include "../engine/engine.h"

namespace ost {

class GilWhileShort : public Host {
 public:
  GilWhileShort() = default;
  GilWhileShort(const GilWhileShort&) = delete;
  ~GilWhileShort() {
    if (thread_) PyEval_RestoreThread(thread_);
  }
  void on_long_work() final {
    if (!thread_) thread_ = PyEval_SaveThread();
  }

 private:
  PyThreadState* thread_ = nullptr;
};

class Turn final : public GilWhileShort {
 public:
  Turn() {
    if (mutex_.try_lock()) return;
    on_long_work();
    mutex_.lock();
  }
  ~Turn() { mutex_.unlock(); }

 private:
  std::mutex& mutex_ = engine_mutex();
};

}  // namespace ost
