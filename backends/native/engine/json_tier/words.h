// Lists of literal texts, such as the keys of an object or the members of an enum, as radix tries.
//
// The words of a list are sorted, so those below a node of its trie are adjacent. The tier reads a word
// without the lexer: it follows this trie and the trie of the tokens side by side.
#pragma once

#include <string>

#include "util/containers.h"

namespace ost::tier {

class Words {
 public:
  struct Word {
    uint32_t offset, size;  // In the letters.
    Id payload;
  };
  struct Range {
    Id first, end;  // Of words.
  };
  // How far some words have been read.
  struct Cursor {
    Id node = 0;
    uint32_t depth = 0;
    auto operator<=>(const Cursor&) const = default;
  };

  void reserve(size_t words, size_t letters) {
    letters_.reserve(letters), words_.reserve(words), nodes_.reserve(2 * words), labels_.reserve(2 * words);
  }
  // Adds a word to the list that is under way.
  void add(std::string_view text, Id payload);
  void add(Ids chars, Id payload);
  // Ends that list, which must not be empty. Returns the cursor at its start.
  Cursor end_list();

  std::string_view text(Id word) const { return {letters_.data() + words_[word].offset, words_[word].size}; }
  Id& payload(Id word) { return words_[word].payload; }
  Id payload(Id word) const { return words_[word].payload; }
  // The words that begin with what has been read, and those of them that end there.
  Range below(Cursor cursor) const { return {nodes_[cursor.node].first, nodes_[cursor.node].end}; }
  Range finished(Cursor cursor) const {
    const Node& node = nodes_[cursor.node];
    return {node.first, cursor.depth == node.depth ? node.finished_end : node.first};
  }
  // What all the words below a cursor go on with, up to where they part or one ends.
  std::string_view stem(Cursor cursor) const {
    const Node& node = nodes_[cursor.node];
    return {letters_.data() + node.offset + cursor.depth, node.depth - cursor.depth};
  }
  // The bytes that can come next, in order, and the cursor after the one with this index.
  std::string_view next_bytes(Cursor cursor) const {
    const Node& node = nodes_[cursor.node];
    return cursor.depth < node.depth ? std::string_view(letters_.data() + node.offset + cursor.depth, 1)
                                     : std::string_view(labels_.data() + node.first_child, node.child_count);
  }
  Cursor after(Cursor cursor, size_t index) const {
    const Node& node = nodes_[cursor.node];
    return {cursor.depth < node.depth ? cursor.node : Id(node.first_child + index), cursor.depth + 1};
  }
  // Moves the cursor, if some word goes on with the byte.
  bool step(Cursor& cursor, char byte) const {
    const std::string_view bytes = next_bytes(cursor);
    for (size_t index = 0; index < bytes.size(); ++index) {
      if (bytes[index] == byte) return cursor = after(cursor, index), true;
    }
    return false;
  }
  size_t letter_count() const { return letters_.size(); }

 private:
  struct Node {
    Id first, end;
    Id finished_end = 0;
    uint32_t offset = 0, depth = 0;  // The text that its words have in common.
    Id first_child = 0, child_count = 0;
  };

  std::string letters_;
  std::vector<Word> words_;
  std::vector<Node> nodes_;
  std::string labels_;  // The byte that leads to each node.
  Id listed_ = 0;       // The words of the lists that have ended.
};

}  // namespace ost::tier
