// Reading and writing the 32-bit words that saved tables consist of.
#pragma once

#include <cstring>

#include "base.h"

namespace ost {

static_assert(std::endian::native == std::endian::little, "saved tables are little-endian");

// Raise this with any change to the layout of saved tables, to a fingerprint, or to what a mask means.
// Files with other tables are then compiled again from their constraint.
inline constexpr uint32_t kTablesVersion = 2;

inline void write_list(std::vector<Id>& words, Ids list) {
  words.push_back(Id(list.size()));
  words.insert(words.end(), list.begin(), list.end());
}

// A file may hold anything, so whoever reads must `require` all that the engine takes for granted.
class WordReader {
 public:
  explicit WordReader(Ids words) : words_(words) {}

  static void require(bool holds) {
    if (!holds) throw std::invalid_argument("its tables are malformed");
  }
  Ids take(size_t count) {
    require(count <= words_.size());
    const Ids taken = words_.first(count);
    words_ = words_.subspan(count);
    return taken;
  }
  Id word() { return take(1)[0]; }
  Ids list() { return take(word()); }
  bool at_end() const { return words_.empty(); }

 private:
  Ids words_;
};

}  // namespace ost
