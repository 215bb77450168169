// Which members of an object can come next. These are the rules of grammar/members.h, kept up step by step.
//
// What an open object holds so far is a *record*: four numbers, then one bit for each member that is
// *offered*, which means that it may come next. The members whose keys are words have the first bits, in
// the order of those words, so that a node of their trie is a range of bits.
#pragma once

#include "util/ids.h"

namespace ost::tier {

struct Object {
  struct Member {
    Id bit;
    bool is_required;
    bool repeats;  // It is a family of keys, which stays offered.
  };
  enum Field { kSize, kCount, kMissing, kPosition, kBits };

  size_t record_size() const { return kBits + (members.size() + 31) / 32; }
  // Appends the record of an object that has just been opened.
  void open(std::vector<Id>& records) const;
  void take(Id* record, Id member) const;
  bool may_close(const Id* record) const { return record[kMissing] == 0 && record[kCount] >= min; }
  bool may_go_on(const Id* record) const {
    return std::any_of(record + kBits, record + record_size(), [](Id bits) { return bits != 0; });
  }
  // Whether any of a range of bits, which is not empty, is offered.
  static bool offers(const Id* record, Id first, Id end) {
    const Id* word = record + kBits + first / 32;
    const Id* last = record + kBits + (end - 1) / 32;
    Id bits = *word & ~Id{0} << first % 32;
    for (; word < last; bits = *++word) {
      if (bits) return true;
    }
    return bits & ~Id{0} >> (31 - (end - 1) % 32);
  }

  std::span<Member> members;  // Those that can be written: the ordered ones, the free ones, the others.
  Id ordered_count = 0, named_count = 0, required_count = 0;
  uint32_t min = 0, max = kUnbounded;

 private:
  void offer_from_position(Id* record) const;
  void keep_room_for_required(Id* record) const;
};

}  // namespace ost::tier
