// What the tier needs to know about each node of a grammar, found in one pass.
#pragma once

#include <numeric>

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
  // How many nodes there are of a kind, and how many ids they hold; and the ids of all nodes.
  size_t count(Grammar::Kind kind) const { return counts_[kind]; }
  size_t size(Grammar::Kind kind) const { return sizes_[kind]; }
  size_t size() const { return std::reduce(sizes_.begin(), sizes_.end()); }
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
  std::array<size_t, Grammar::kMembers + 1> counts_{}, sizes_{};
  bool has_json_ = false;
};

// Whether the text is a JSON string, quotes included, that has no escapes.
bool is_plain_string(std::string_view text);

}  // namespace ost::tier
