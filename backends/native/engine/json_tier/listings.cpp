#include "json_tier/listings.h"

namespace ost::tier {

Listings::Listing Listings::make(Words::Cursor start) {
  std::vector<Id> tokens;
  std::vector<Words::Range> ranges;
  std::vector<End> ends, reached{{start, 0}};
  // Breadth first, so that the loads of one node need not wait for those of the one before.
  for (size_t at = 0; at < reached.size(); ++at) {
    const auto [cursor, id] = reached[at];
    const Trie::Node& node = trie_.nodes[id];
    for (uint32_t i = node.first_entry; i < node.own_end; ++i) {
      tokens.push_back(trie_.entries[i].token);
      ranges.push_back(words_.below(cursor));
    }
    if (node.child_count == 0) continue;
    if (const auto [first, end] = words_.finished(cursor); first < end && at > 0)
      ends.push_back({cursor, id});
    const std::string_view bytes = words_.next_bytes(cursor);
    for (size_t index = 0; index < bytes.size(); ++index) {
      if (const Id child = child_on(trie_, node, bytes[index]))
        reached.push_back({words_.after(cursor, index), child});
    }
    meter_.charge(at % 2 + bytes.size() / 8);
  }
  return {pool_.copy(tokens), pool_.copy(ranges), pool_.copy(ends)};
}

}  // namespace ost::tier
