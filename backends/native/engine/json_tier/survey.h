// What the tier needs to know about each node of a grammar, found in one pass.
#pragma once

#include "grammar/grammar.h"
#include "json_tier/content.h"

namespace ost::tier {

// The bytes that can follow a value or a key in JSON.
inline constexpr std::string_view kDelimiters = " \t\r\n,:]}";

class Survey {
 public:
  explicit Survey(const Grammar& grammar);

  // Whether the grammar has an object, a string or a long enum of strings.
  bool has_json() const { return has_json_; }
  // The number of ids in all nodes.
  size_t size() const { return size_; }
  // What a pattern says, by which grammars share its lexer states.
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
