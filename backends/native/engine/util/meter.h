// Counts the work of one operation, so that hostile input ends in a LimitError.
//
// Every loop whose length a user controls calls `charge`, and every recursive function holds a `Nested`.
// Both can throw. Tables that several grammars share must therefore be consistent at every such call.
#pragma once

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace ost {

// Each of these reaches Python as the error of the same name.
struct ConstraintError : std::runtime_error {
  using std::runtime_error::runtime_error;
};
struct LimitError : std::runtime_error {
  using std::runtime_error::runtime_error;
};
struct MatcherError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Observer {
  // Called after each slice of work, so never in a short operation. It may throw to end the operation.
  virtual void checkpoint() = 0;

 protected:
  ~Observer() = default;
};

class Meter {
 public:
  static constexpr int64_t kSlice = 4000;  // Some 100 us: less is not worth a thread switch.

  // Allows `steps` more. `limit` names the field of `Limits` for the error.
  void allow(uint64_t steps, const char* limit) {
    // The slice goes on, so that many small steps in a row reach a checkpoint too.
    slice_ = std::clamp<int64_t>(slice_, 0, int64_t(steps));
    beyond_slice_ = int64_t(steps) - slice_;
    limit_ = limit;
  }
  // Starts an operation, which is allowed nothing yet.
  void begin(Observer* observer, int64_t first_slice = kSlice) {
    observer_ = observer;
    slice_ = first_slice;
    beyond_slice_ = -first_slice;
  }
  uint64_t left() const { return uint64_t(std::max<int64_t>(0, slice_ + beyond_slice_)); }
  // The work of an operation that has not reached a checkpoint.
  uint64_t spent() const { return uint64_t(kSlice - slice_); }
  void charge(size_t steps = 1) {
    if ((slice_ -= int64_t(steps)) < 0) next_slice();
  }

  class Nested {
   public:
    explicit Nested(Meter& meter) : meter_(meter) {
      if (meter_.depth_ == kMaxDepth) throw LimitError("the constraint nests too deeply; flatten it");
      ++meter_.depth_;
    }
    Nested(const Nested&) = delete;
    ~Nested() { --meter_.depth_; }

   private:
    Meter& meter_;
  };

 private:
  static constexpr int kMaxDepth = 1200;  // Well within the 512 KiB of a small thread stack.

  [[gnu::noinline]] void next_slice() {
    const int64_t left = slice_ + beyond_slice_;
    if (left < 0) {
      throw LimitError(std::string("this needs more work than Limits.") + limit_ +
                       " allows; simplify the constraint or raise the limit");
    }
    slice_ = std::min(left, kSlice);
    beyond_slice_ = left - slice_;
    if (observer_) observer_->checkpoint();
  }

  int64_t slice_ = kSlice, beyond_slice_ = 0;
  int depth_ = 0;
  const char* limit_ = "";
  Observer* observer_ = nullptr;
};

}  // namespace ost
