// Everything that the engine builds is interned and named by a 32-bit index.
//
// Each kind of thing has its own type, declared as `enum Pattern : Id {}`. Such an id converts to a plain
// `Id`, so it can index a vector or be part of a key, but nothing converts to it without a cast.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <span>
#include <vector>

namespace ost {

using Id = uint32_t;
using Ids = std::span<const Id>;

template <class T>
concept AnyId = std::same_as<T, Id> || std::same_as<std::underlying_type_t<T>, Id>;

// The missing id, of whichever kind is needed.
struct None {
  template <AnyId T>
  constexpr operator T() const {
    return T(UINT32_MAX);
  }
  template <AnyId T>
  friend constexpr bool operator==(T id, None) {
    return id == UINT32_MAX;
  }
};
inline constexpr None kNone;

// A view of plain ids, as an interner stores them, that are all of one kind.
template <AnyId T>
struct IdList {
  struct Iterator {
    using value_type = T;
    using difference_type = std::ptrdiff_t;
    T operator*() const { return T(*at); }
    Iterator& operator++() { return ++at, *this; }
    Iterator operator++(int) { return {at++}; }
    bool operator==(const Iterator&) const = default;
    const Id* at = nullptr;
  };

  Iterator begin() const { return {ids.data()}; }
  Iterator end() const { return {ids.data() + ids.size()}; }
  T operator[](size_t index) const { return T(ids[index]); }
  size_t size() const { return ids.size(); }
  bool empty() const { return ids.empty(); }

  Ids ids;
};

// Counts and lengths saturate at this value.
inline constexpr uint32_t kUnbounded = UINT32_MAX;
constexpr uint32_t saturate(uint64_t n) { return n < kUnbounded ? uint32_t(n) : kUnbounded; }
// The same for the length of something that exists, however long it is.
constexpr uint32_t finite(uint64_t n) { return n < kUnbounded ? uint32_t(n) : kUnbounded - 1; }

template <class T>
void sort_unique(std::vector<T>& values, size_t from = 0) {
  if (values.size() - from < 2) return;
  if (!std::is_sorted(values.begin() + from, values.end())) std::sort(values.begin() + from, values.end());
  values.erase(std::unique(values.begin() + from, values.end()), values.end());
}

template <class T, class Range>
void append(std::vector<T>& values, const Range& more) {
  for (const auto value : more) values.push_back(value);
}

template <class Range, class T>
bool contains(const Range& values, T value) {
  return std::ranges::find(values, value) != values.end();
}

}  // namespace ost
