// The containers that hold everything the engine memoises. They only grow, and are freed whole.
#pragma once

#include <array>
#include <bit>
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
    if (size_ == capacity_) reserve(capacity_ == 0 ? 32 : capacity_ * (capacity_ < 2048 ? 4 : 2));
    values_[size_++] = value;
  }
  [[gnu::noinline]] void reserve(size_t capacity) {
    void* moved = std::realloc(values_, capacity * sizeof(T));
    if (!moved) throw std::bad_alloc();
    values_ = static_cast<T*>(moved);
    capacity_ = capacity;
  }
  T& operator[](size_t index) { return assert_has(index), values_[index]; }
  const T& operator[](size_t index) const { return assert_has(index), values_[index]; }
  size_t size() const { return size_; }
  size_t bytes() const { return capacity_ * sizeof(T); }

 private:
  static_assert(std::is_trivially_copyable_v<T>);

  void assert_has([[maybe_unused]] size_t index) const { assert(index < size_); }

  T* values_ = nullptr;
  size_t size_ = 0, capacity_ = 0;
};

// Storage whose addresses never change.
class Pool {
 public:
  Pool() = default;
  Pool(Pool&& other)
      : last_(std::exchange(other.last_, nullptr)),
        next_(other.next_),
        left_(std::exchange(other.left_, 0)),
        bytes_(std::exchange(other.bytes_, 0)) {}
  ~Pool() {
    while (last_) ::operator delete(std::exchange(last_, last_->previous));
  }

  template <class T>
  std::span<T> make(size_t count) {
    static_assert(std::is_trivially_destructible_v<T> && alignof(T) <= 8);
    const size_t size = (count * sizeof(T) + 7) & ~size_t{7};
    if (size > left_) reserve(size);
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
  // Starts a new chunk of at least that size.
  [[gnu::noinline]] void reserve(size_t bytes) {
    const size_t size = std::max(bytes, std::clamp(bytes_ / 2, kSmallestChunk, kLargestChunk));
    last_ = new (::operator new(sizeof(Chunk) + size)) Chunk{last_};
    next_ = reinterpret_cast<char*>(last_ + 1);
    left_ = size;
    bytes_ += size;
  }
  // The same, with its pages in memory.
  void touch(size_t bytes) { reserve(bytes), std::memset(next_, 0, left_); }
  size_t bytes() const { return bytes_; }

 private:
  struct alignas(8) Chunk {
    Chunk* previous;
  };
  static constexpr size_t kSmallestChunk = 2 << 10, kLargestChunk = 64 << 10;

  Chunk* last_ = nullptr;
  char* next_ = nullptr;
  size_t left_ = 0, bytes_ = 0;
};

// The constants here and below are arbitrary: digits of the golden ratio and of pi.
inline uint64_t mix(uint64_t hash, uint64_t value) {
  const __uint128_t product = __uint128_t(hash ^ value) * 0x9E3779B97F4A7C15;
  return uint64_t(product) ^ uint64_t(product >> 64);
}

// The slots of a hash table with linear probing. A `Slot` is all zeros while it `is_empty`, and knows its
// `hash`.
//
// To rehash a large table at once would hold up one step for tens of milliseconds. So the old array stays for
// a while, and each insertion moves a few more of its entries, in order. An entry is in the old array if its
// home there is one that has not been moved yet. Hence a look-up still probes only one array, and the pages
// of the new one are touched one after the other.
template <class Slot>
class Slots {
 public:
  // The slot for which `matches` holds, or else the empty one where it belongs. Null if there are no slots.
  template <class Matches>
  Slot* find(size_t hash, Matches matches) const {
    if (!new_.slots) return nullptr;
    if (old_.slots && (hash & old_.mask) >= moved_) [[unlikely]]
      return old_.probe(hash, matches);
    return new_.probe(hash, matches);
  }
  // Fills the empty slot that `find` has just given.
  void fill(Slot* empty, const Slot& entry) {
    if (!empty) {
      new_ = Array(kFirstSize);
      empty = &new_.slots[entry.hash() & new_.mask];
    }
    *empty = entry;
    if (++size_ * 2 > new_.mask || old_.slots) grow();
  }
  // Only while it is empty.
  void reserve(size_t count) { new_ = Array(std::bit_ceil(2 * count + kFirstSize)); }
  // The old array is left out, so that the count never falls.
  size_t bytes() const { return new_.size() * sizeof(Slot); }

 private:
  // A small array grows fourfold, and at once.
  static constexpr size_t kFirstSize = 32, kSmallSize = 1024, kMovesAtOnce = 32;

  struct Array {
    struct Free {
      void operator()(Slot* slots) const { std::free(slots); }
    };
    Array() = default;
    explicit Array(size_t size) : slots(static_cast<Slot*>(std::calloc(size, sizeof(Slot)))), mask(size - 1) {
      if (!slots) throw std::bad_alloc();
    }
    size_t size() const { return slots ? mask + 1 : 0; }
    Slot* probe(size_t hash, auto matches) const {
      size_t at = hash & mask;
      while (!slots[at].is_empty() && !matches(slots[at])) at = (at + 1) & mask;
      return &slots[at];
    }

    std::unique_ptr<Slot[], Free> slots;
    size_t mask = 0;
  };

  [[gnu::noinline]] void grow() {
    if (!old_.slots) {
      old_ = std::exchange(new_, Array(new_.size() * (new_.size() <= kSmallSize ? 4 : 2)));
      moved_ = 0;
    }
    // An entry lies between its home and the next empty slot, perhaps beyond the end of the array.
    const size_t end = old_.size() <= kSmallSize ? old_.size() : std::min(moved_ + kMovesAtOnce, old_.size());
    for (size_t at = moved_;
         at < end || (at < moved_ + old_.size() && !old_.slots[at & old_.mask].is_empty()); ++at) {
      const Slot& slot = old_.slots[at & old_.mask];
      if (slot.is_empty()) continue;
      const size_t hash = slot.hash(), home = hash & old_.mask;
      if (home >= moved_ && home < end) *new_.probe(hash, [](const Slot&) { return false; }) = slot;
    }
    moved_ = end;
    if (moved_ == old_.size()) old_ = {};
  }

  Array new_, old_;
  size_t size_ = 0, moved_ = 0;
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
    const Slot* slot = slot_of(key);
    return slot ? T(~slot->inverse) : kNone;
  }
  template <AnyId T>
  T put(Key key, T value) {
    assert(value != kNone);
    Slot* slot = slot_of(key);
    const Slot entry{key, ~Id(value)};
    slot && !slot->is_empty() ? void(*slot = entry) : slots_.fill(slot, entry);
    return value;
  }
  // Adds the key to a map that serves as a set, and says whether it is new.
  bool add(Key key) {
    Slot* slot = slot_of(key);
    if (slot && !slot->is_empty()) return false;
    slots_.fill(slot, {key, ~Id{0}});
    return true;
  }
  // `compute` may use the map itself. If it gives kNone, nothing is kept.
  template <class Compute>
  auto memo(Key key, Compute compute) -> decltype(compute()) {
    auto value = find<decltype(compute())>(key);
    if (value == kNone && (value = compute()) != kNone) put(key, value);
    return value;
  }
  size_t bytes() const { return slots_.bytes(); }

 private:
  struct Slot {
    Key key;
    Id inverse;  // Of the value's bits, so that an empty slot holds kNone.

    bool is_empty() const { return inverse == 0; }
    size_t hash() const { return hash_of(key); }
  };

  static size_t hash_of(Key key) { return mix(mix(0x243F6A88, uint64_t(key.a) << 32 | key.b), key.c); }
  [[gnu::always_inline]] Slot* slot_of(Key key) const {
    return slots_.find(hash_of(key), [&](const Slot& slot) { return slot.key == key; });
  }

  Slots<Slot> slots_;
};

// Numbers sequences of ids from 0, in the order of their first appearance. Spans stay valid.
// `Name` is the type of the numbers.
template <AnyId Name = Id>
class Interner {
 public:
  template <class Key>
  Name intern(const Key& key) {
    const uint32_t hash = hash_of(key);
    Slot* slot = slots_.find(
        hash, [&](Slot slot) { return slot.key_hash == hash && same(keys_[~slot.inverse], key); });
    if (slot && !slot->is_empty()) return Name(~slot->inverse);
    const std::span<Id> copy = pool_.make<Id>(key.size());
    std::ranges::copy(key, copy.begin());
    keys_.push_back(copy);
    slots_.fill(slot, {hash, ~(size() - 1)});
    return Name(size() - 1);
  }
  Name intern(std::initializer_list<Id> key) { return intern(Ids(key.begin(), key.size())); }
  // For so many keys with so many ids in all. Only while it is empty.
  void reserve(size_t keys, size_t ids) {
    slots_.reserve(keys);
    keys_.reserve(keys);
    pool_.reserve(ids * sizeof(Id));
  }
  // Makes room for keys with so many ids in all, as Pool::touch does.
  void touch(size_t ids) { pool_.touch(ids * sizeof(Id)); }
  // Adds numbers that have the same key as the last one, and that `intern` never returns.
  void repeat_last(size_t count) {
    for (; count > 0; --count) keys_.push_back(keys_[size() - 1]);
  }
  Ids operator[](Name id) const { return keys_[id]; }
  Id size() const { return Id(keys_.size()); }
  size_t bytes() const { return pool_.bytes() + keys_.bytes() + slots_.bytes(); }

 private:
  struct Slot {
    uint32_t key_hash;
    Id inverse;  // Of the bits of the key's number, which is never kNone.

    bool is_empty() const { return inverse == 0; }
    size_t hash() const { return key_hash; }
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

  Pool pool_;
  Table<Ids> keys_;
  Slots<Slot> slots_;
};

}  // namespace ost
