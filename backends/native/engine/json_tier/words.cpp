#include "json_tier/words.h"

#include "util/chars.h"

namespace ost::tier {

void Words::add(std::string_view text, Id payload) {
  words_.push_back({uint32_t(letters_.size()), uint32_t(text.size()), payload});
  letters_ += text;
}

void Words::add(Ids chars, Id payload) {
  const size_t offset = letters_.size();
  for (Char c : chars) c < 0x80 ? letters_.push_back(char(c)) : append_utf8(letters_, c);
  words_.push_back({uint32_t(offset), uint32_t(letters_.size() - offset), payload});
}

Words::Cursor Words::end_list() {
  std::ranges::sort(words_.begin() + listed_, words_.end(), {},
                    [&](Word word) { return std::string_view(letters_.data() + word.offset, word.size); });
  const Id root = Id(nodes_.size());
  nodes_.push_back({listed_, Id(words_.size())});
  labels_ += '\0';
  listed_ = Id(words_.size());
  for (Id id = root; id < nodes_.size(); ++id) {
    Node node = nodes_[id];
    const std::string_view first = text(node.first), last = text(node.end - 1);
    node.offset = words_[node.first].offset;
    node.depth = uint32_t(
        node.end - node.first == 1 ? first.size() : std::ranges::mismatch(first, last).in1 - first.begin());
    Id word = node.first;
    while (word < node.end && words_[word].size == node.depth) ++word;
    node.finished_end = word;
    node.first_child = Id(nodes_.size());
    for (; word < node.end; ++node.child_count) {
      const Id start = word;
      const char label = text(word)[node.depth];
      while (word < node.end && text(word)[node.depth] == label) ++word;
      nodes_.push_back({start, word});
      labels_ += label;
    }
    nodes_[id] = node;
  }
  return {root, 0};
}

}  // namespace ost::tier
