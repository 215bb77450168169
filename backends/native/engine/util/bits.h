// Small sets of numbers, as bitmaps of a fixed size.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace ost {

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
  unsigned count_below(unsigned bit) const {
    unsigned total = std::popcount(words[bit >> 6] & ((uint64_t{1} << (bit & 63)) - 1));
    for (unsigned word = 0; word < bit >> 6; ++word) total += std::popcount(words[word]);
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

}  // namespace ost
