// The containers that hold everything the engine memoises. They only grow, and are freed whole.
#pragma once

#include <array>
#include <cassert>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <memory>
#include <type_traits>
#include <utility>

#include "util/ids.h"

namespace ost {

template <class T>
size_t bytes_of(const std::vector<T>& values) {
  return values.capacity() * sizeof(T);
}

// A vector that grows by `realloc`, which moves a large block's pages and not its bytes. To copy the tables
// of a whole lexicon would hold up one step for tens of milliseconds.
template <class T>
class Table {
 public:
  Table() = default;
  Table(Table&& other)
      : values_(std::exchange(other.values_, nullptr)),
        size_(std::exchange(other.size_, 0)),
        capacity_(std::exchange(other.capacity_, 0)) {}
  ~Table() { std::free(values_); }

  void push_back(T value) {
    if (size_ == capacity_) grow();
    values_[size_++] = value;
  }
  T& operator[](size_t index) { return assert_has(index), values_[index]; }
  const T& operator[](size_t index) const { return assert_has(index), values_[index]; }
  size_t size() const { return size_; }
  size_t bytes() const { return capacity_ * sizeof(T); }

 private:
  static_assert(std::is_trivially_copyable_v<T>);

  void assert_has([[maybe_unused]] size_t index) const { assert(index < size_); }
  [[gnu::noinline]] void grow() {
    const size_t capacity = capacity_ == 0 ? 32 : capacity_ * (capacity_ < 2048 ? 4 : 2);
    void* moved = std::realloc(values_, capacity * sizeof(T));
    if (!moved) throw std::bad_alloc();
    values_ = static_cast<T*>(moved);
    capacity_ = capacity;
  }

  T* values_ = nullptr;
  size_t size_ = 0, capacity_ = 0;
};

// Storage whose addresses never change.
class Pool {
 public:
  template <class T>
  std::span<T> make(size_t count) {
    static_assert(std::is_trivially_destructible_v<T> && alignof(T) <= 8);
    const size_t size = (count * sizeof(T) + 7) & ~size_t{7};
    if (size > left_) grow(size);
    T* start = reinterpret_cast<T*>(next_);
    next_ += size;
    left_ -= size;
    return {start, count};
  }
  template <class Range>
  auto copy(const Range& values) {
    using T = std::remove_cv_t<typename Range::value_type>;
    const std::span<T> copied = make<T>(values.size());
    std::uninitialized_copy(values.begin(), values.end(), copied.begin());
    return std::span<const T>(copied);
  }
  size_t bytes() const { return bytes_; }

 private:
  static constexpr size_t kSmallestChunk = 2 << 10, kLargestChunk = 64 << 10;

  void grow(size_t size) {
    left_ = std::max(size, std::clamp(bytes_ / 2, kSmallestChunk, kLargestChunk));
    next_ = chunks_.emplace_back(new char[left_]).get();
    bytes_ += left_;
  }

  std::vector<std::unique_ptr<char[]>> chunks_;
  char* next_ = nullptr;
  size_t left_ = 0, bytes_ = 0;
};

// The constants here and below are arbitrary: digits of the golden ratio and of pi.
inline uint64_t mix(uint64_t hash, uint64_t value) {
  const __uint128_t product = __uint128_t(hash ^ value) * 0x9E3779B97F4A7C15;
  return uint64_t(product) ^ uint64_t(product >> 64);
}

// A hash of content, the same in every process. Snapshots rely on different contents not colliding.
struct Fingerprint {
  uint64_t value = 0x452821E638D01377;

  Fingerprint& add(uint64_t part) {
    value = mix(mix(value, part), 0xBE5466CF34E90C6C);
    return *this;
  }
};

// A map from up to three ids to an id other than kNone.
class IdMap {
 public:
  struct Key {
    Id a, b = 0, c = 0;
    bool operator==(const Key&) const = default;
  };

  template <AnyId T = Id>
  T find(Key key) const {
    return slots_.empty() ? kNone : T(slots_[slot_of(key)].value);
  }
  template <AnyId T>
  T put(Key key, T value) {
    if (size_ * 2 >= slots_.size()) grow();
    Slot& slot = slots_[slot_of(key)];
    size_ += slot.value == kNone;
    slot = {key, value};
    return value;
  }
  // Adds the key to a map that serves as a set, and says whether it is new.
  bool add(Key key) { return find(key) == kNone && put(key, Id{0}) == 0; }
  // `compute` may use the map itself.
  template <class Compute>
  auto memo(Key key, Compute compute) -> decltype(compute()) {
    const auto known = find<decltype(compute())>(key);
    return known != kNone ? known : put(key, compute());
  }
  template <class Visit>
  void for_each(Visit visit) const {
    for (const Slot& slot : slots_) {
      if (slot.value != kNone) visit(slot.key, slot.value);
    }
  }
  size_t bytes() const { return bytes_of(slots_); }

 private:
  struct Slot {
    Key key{0};
    Id value = kNone;
  };

  size_t slot_of(Key key) const {
    const size_t mask = slots_.size() - 1;
    size_t at = mix(mix(0x243F6A88, uint64_t(key.a) << 32 | key.b), key.c) & mask;
    while (slots_[at].value != kNone && slots_[at].key != key) at = (at + 1) & mask;
    return at;
  }
  void grow() {
    std::vector<Slot> old(slots_.empty() ? 32 : slots_.size() * (slots_.size() < 2048 ? 4 : 2));
    old.swap(slots_);
    for (const Slot& slot : old) {
      if (slot.value != kNone) slots_[slot_of(slot.key)] = slot;
    }
  }

  std::vector<Slot> slots_;
  size_t size_ = 0;
};

// Numbers sequences of ids from 0, in the order of their first appearance. Spans stay valid.
// `Name` is the type of the numbers.
template <AnyId Name = Id>
class Interner {
 public:
  template <class Key>
  Name intern(const Key& key) {
    if (indexed_ * 2 >= slots_.size()) grow();
    const uint32_t hash = hash_of(key);
    const size_t mask = slots_.size() - 1;
    size_t at = hash & mask;
    for (; slots_[at].id != kNone; at = (at + 1) & mask) {
      if (slots_[at].hash == hash && same(keys_[slots_[at].id], key)) return Name(slots_[at].id);
    }
    const std::span<Id> copy = pool_.make<Id>(key.size());
    std::ranges::copy(key, copy.begin());
    keys_.push_back(copy);
    ++indexed_;
    slots_[at] = {hash, size() - 1};
    return Name(size() - 1);
  }
  Name intern(std::initializer_list<Id> key) { return intern(Ids(key.begin(), key.size())); }
  // Adds numbers that have the same key as the last one, and that `intern` never returns.
  void repeat_last(size_t count) {
    for (; count > 0; --count) keys_.push_back(keys_[size() - 1]);
  }
  Ids operator[](Name id) const { return keys_[id]; }
  Id size() const { return Id(keys_.size()); }
  size_t bytes() const { return pool_.bytes() + keys_.bytes() + bytes_of(slots_); }

 private:
  struct Slot {
    uint32_t hash = 0;
    Id id = kNone;
  };

  // Keys are short, and almost always equal by now, so this beats calling memcmp.
  template <class Key>
  static bool same(Ids a, const Key& b) {
    Id difference = a.size() != b.size();
    for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) difference |= a[i] ^ b[i];
    return difference == 0;
  }
  template <class Key>
  static uint32_t hash_of(const Key& key) {
    uint64_t hash = 0x243F6A8885A308D3 + key.size();
    size_t i = 0;
    // A whole mask takes four chains at once, since each waits for its multiplication.
    if (constexpr size_t kLanes = 4; key.size() >= 16 * kLanes) {
      std::array<uint64_t, kLanes> lanes{hash, hash, hash, hash};
      for (; i + 2 * kLanes <= key.size(); i += 2 * kLanes) {
        for (size_t lane = 0; lane < kLanes; ++lane)
          lanes[lane] = mix(lanes[lane], uint64_t(key[i + 2 * lane + 1]) << 32 | key[i + 2 * lane]);
      }
      for (uint64_t lane : lanes) hash = mix(hash, lane);
    }
    for (; i + 1 < key.size(); i += 2) hash = mix(hash, uint64_t(key[i + 1]) << 32 | key[i]);
    return uint32_t(mix(hash, i < key.size() ? Id(key[i]) : 0));
  }
  void grow() {
    std::vector<Slot> old(slots_.empty() ? 64 : slots_.size() * (slots_.size() < 4096 ? 4 : 2));
    old.swap(slots_);
    const size_t mask = slots_.size() - 1;
    for (const Slot& slot : old) {
      if (slot.id == kNone) continue;
      size_t at = slot.hash & mask;
      while (slots_[at].id != kNone) at = (at + 1) & mask;
      slots_[at] = slot;
    }
  }

  Pool pool_;
  Table<Ids> keys_;
  std::vector<Slot> slots_;
  size_t indexed_ = 0;
};

}  // namespace ost
