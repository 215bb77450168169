// The engine's host (see api/host.h) for one call from Python. Its lock is the GIL.
//
// The GIL is kept for the short calls that are the rule. Once the engine has been called, no Python object
// may be touched before `resume` or the end of the host's life.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <utility>

#include "api/host.h"

namespace ost {

class PythonHost : public Host {
 public:
  PythonHost() = default;
  PythonHost(const PythonHost&) = delete;
  ~PythonHost() {
    if (garbage_bytes_ > kBytesWorthTheGil) let_go();
    garbage_.clear();
    resume();
  }

  void checkpoint() final {
    const Clock::time_point now = Clock::now();
    if (last_signal_check_ == Clock::time_point{}) last_signal_check_ = now;
    if (gets_signals_ && now - last_signal_check_ > kSignalPeriod) {
      last_signal_check_ = now;
      resume();
      if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
      gets_signals_ = is_main_thread();  // Any other would wait for the GIL again and again, for nothing.
    }
    let_go();
  }
  void resume() final {
    if (!thread_) return;
    // The GIL is not fair: whoever lets go and is back before a sleeper has woken can keep it for ever.
    spin_while(is_awaited_, kLongestWaking);
    // Another thread that steps a grammar lets go again within microseconds. To sleep on the GIL and be
    // woken would take longer than its step.
    spin_while(is_resumed_, kLongestStep);
    is_awaited_ = true;
    PyEval_RestoreThread(std::exchange(thread_, nullptr));
    is_awaited_ = false;
    is_resumed_ = true;
    --calls_outside_;
  }
  bool has_company() const final { return calls_outside_ > (thread_ != nullptr); }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kSignalPeriod{50};
  static constexpr std::chrono::microseconds kLongestStep{50}, kLongestWaking{500};
  static constexpr size_t kBytesWorthTheGil = 4 << 20;

  static bool is_main_thread() {
    const nanobind::module_ threading = nanobind::module_::import_("threading");
    return threading.attr("main_thread")().attr("ident").equal(threading.attr("get_ident")());
  }
  static void spin_while(const std::atomic<bool>& flag, Clock::duration longest) {
    if (!flag) return;
    for (const Clock::time_point end = Clock::now() + longest; flag && Clock::now() < end;)
      std::this_thread::yield();
  }
  void let_go() {
    if (thread_) return;
    ++calls_outside_;
    thread_ = PyEval_SaveThread();
    is_resumed_ = false;
  }

  // These are only hints.
  static inline std::atomic<int> calls_outside_ = 0;
  static inline std::atomic<bool> is_resumed_ = false, is_awaited_ = false;

  PyThreadState* thread_ = nullptr;
  Clock::time_point last_signal_check_{};
  bool gets_signals_ = true;
};

}  // namespace ost
