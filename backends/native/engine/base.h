// Small types that every layer of the engine uses.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace ost {

// Everything the engine builds is interned and named by an index.
using Id = uint32_t;
using Ids = std::span<const Id>;
inline constexpr Id kNone = UINT32_MAX;

// Counts and lengths saturate at this value.
inline constexpr uint32_t kUnbounded = UINT32_MAX;
constexpr uint32_t saturate(uint64_t n) { return n < kUnbounded ? uint32_t(n) : kUnbounded; }
// The same for the length of something that exists, however long it is.
constexpr uint32_t finite(uint64_t n) { return n < kUnbounded ? uint32_t(n) : kUnbounded - 1; }

template <class T>
void sort_unique(std::vector<T>& values, size_t from = 0) {
  if (values.size() - from < 2) return;
  std::sort(values.begin() + from, values.end());
  values.erase(std::unique(values.begin() + from, values.end()), values.end());
}

template <size_t kWords>
struct Bits {
  std::array<uint64_t, kWords> words{};

  static Bits all() {
    Bits bits;
    bits.words.fill(~uint64_t{0});
    return bits;
  }
  bool has(unsigned bit) const { return words[bit >> 6] >> (bit & 63) & 1; }
  void add(unsigned bit) { words[bit >> 6] |= uint64_t{1} << (bit & 63); }
  void add(unsigned first, unsigned last) {
    for (unsigned word = first >> 6; word <= last >> 6; ++word) {
      const uint64_t from = word == first >> 6 ? ~uint64_t{0} << (first & 63) : ~uint64_t{0};
      words[word] |= word == last >> 6 ? from & ~uint64_t{0} >> (63 - (last & 63)) : from;
    }
  }
  Bits& operator|=(const Bits& other) {
    for (size_t i = 0; i < kWords; ++i) words[i] |= other.words[i];
    return *this;
  }
  Bits operator&(Bits other) const {
    for (size_t i = 0; i < kWords; ++i) other.words[i] &= words[i];
    return other;
  }
  Bits operator~() const {
    Bits bits;
    for (size_t i = 0; i < kWords; ++i) bits.words[i] = ~words[i];
    return bits;
  }
  bool any() const {
    uint64_t merged = 0;
    for (uint64_t word : words) merged |= word;
    return merged != 0;
  }
  unsigned count() const {
    unsigned total = 0;
    for (uint64_t word : words) total += std::popcount(word);
    return total;
  }
  template <class Visit>
  void for_each(Visit visit) const {
    for (unsigned i = 0; i < kWords; ++i) {
      for (uint64_t word = words[i]; word; word &= word - 1) visit(i * 64 + std::countr_zero(word));
    }
  }
  bool operator==(const Bits&) const = default;
};
using ByteSet = Bits<4>;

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

// Told once when an operation turns out to be long, so that the caller can let other threads run.
struct Host {
  virtual void on_long_work() = 0;

 protected:
  ~Host() = default;
};

// Meters one operation. Every loop whose length the user controls charges it, and every recursive
// function holds a `Nested`, so that hostile input ends in a LimitError.
class Work {
 public:
  void begin(uint64_t limit, const char* name, Host* host) {
    left_ = int64_t(std::min(limit, kShort));
    reserve_ = int64_t(limit) - left_;
    name_ = name;
    host_ = host;
  }
  uint64_t left() const { return uint64_t(std::max<int64_t>(0, left_ + reserve_)); }
  void charge(size_t steps = 1) {
    if ((left_ -= int64_t(steps)) < 0) refill();
  }

  class Nested {
   public:
    explicit Nested(Work& work) : work_(work) {
      if (work_.depth_ == kMaxDepth) throw LimitError("the constraint nests too deeply; flatten it");
      ++work_.depth_;
    }
    Nested(const Nested&) = delete;
    ~Nested() { --work_.depth_; }

   private:
    Work& work_;
  };

 private:
  static constexpr uint64_t kShort = 4000;  // Some 100 us: less is not worth a thread switch.
  static constexpr int kMaxDepth = 1200;    // Well within the 512 KiB of a small thread stack.

  void refill() {
    left_ += reserve_;
    reserve_ = 0;
    if (left_ < 0) {
      throw LimitError(std::string("this needs more work than Limits.") + name_ +
                       " allows; simplify the constraint or raise the limit");
    }
    if (host_) host_->on_long_work();
  }

  int64_t left_ = 0, reserve_ = 0;
  int depth_ = 0;
  const char* name_ = "";
  Host* host_ = nullptr;
};

}  // namespace ost
