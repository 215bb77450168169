// What the tier needs to know about each node of a grammar, found in one pass.
#pragma once

#include "grammar/grammar.h"

namespace ost::tier {

// The bytes that can follow a value or a key in JSON.
inline constexpr std::string_view kDelimiters = " \t\r\n,:]}";

// A hash of what a node says, by which grammars share lexer states. Its keys are drawn anew in each process,
// so nobody can write one grammar that is taken for another.
class Content {
 public:
  Content();
  Content& add(uint64_t part);
  Content& add(const Content& part) { return add(part.lanes_[0]).add(part.lanes_[1]); }
  IdMap::Key key() const { return {Id(lanes_[0]), Id(lanes_[0] >> 32), Id(lanes_[1])}; }

 private:
  std::array<uint64_t, 2> lanes_;
};

class Survey {
 public:
  explicit Survey(const Grammar& grammar);

  // Whether the grammar has an object, a string or a long enum of strings.
  bool has_json() const { return has_json_; }
  // The number of ids in all nodes.
  size_t size() const { return size_; }
  // For a pattern.
  const Content& content(Node node) const { return facts_[node].content; }
  // Whether every text of the node but the empty one is known to begin with a delimiter.
  bool begins_with_delimiter(Node node) const { return facts_[node].begins_with_delimiter; }
  // Whether it is a text, or a choice of texts.
  bool is_word_list(Node node) const { return facts_[node].is_word_list; }

 private:
  struct Facts {
    Content content;
    bool begins_with_delimiter, is_word_list;
  };

  Content find_content(Node node) const;
  bool find_delimiter(Node node) const;

  const Grammar& grammar_;
  std::vector<Facts> facts_;
  size_t size_ = 0;
  bool has_json_ = false;
};

// Whether the characters are a JSON string, quotes included, that has no escapes.
bool is_plain_string(std::string_view text);

}  // namespace ost::tier
