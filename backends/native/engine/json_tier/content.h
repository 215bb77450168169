// A hash that stands for what it was made from, such as a pattern or a stack.
//
// It has 128 bits, and its keys are drawn anew in each process. So two things are not taken for each other by
// chance, and nobody can write a grammar or a text that is taken for another's.
#pragma once

#include <string_view>

#include "util/containers.h"

namespace ost::tier {

class Content {
 public:
  Content& add(uint64_t part) {
    lanes_ = {mix(lanes_[0] + kKeys[2], part), mix(lanes_[1] + kKeys[3], part)};
    return *this;
  }
  Content& add(Id high, Id low) { return add(uint64_t(high) << 32 | low); }
  Content& add(const Content& part) { return add(part.lanes_[0]).add(part.lanes_[1]); }
  Content& add(Ids ids) {
    for (size_t at = 0; at + 1 < ids.size(); at += 2) add(ids[at], ids[at + 1]);
    return add(Id(ids.size()), ids.size() % 2 ? ids.back() : 0);
  }
  Content& add(std::string_view text);

  // Most of its bits.
  IdMap::Key key() const { return {Id(lanes_[0]), Id(lanes_[0] >> 32), Id(lanes_[1])}; }
  bool operator==(const Content&) const = default;

 private:
  static const std::array<uint64_t, 4> kKeys;

  std::array<uint64_t, 2> lanes_{kKeys[0], kKeys[1]};
};

}  // namespace ost::tier
