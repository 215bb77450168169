// Turns the nodes of a grammar into patterns, each once.
#pragma once

#include "grammar/grammar.h"

namespace ost {

class Lowering {
 public:
  Lowering(const Grammar& grammar, Patterns& patterns, const Alphabet& alphabet)
      : grammar_(grammar), patterns_(patterns), alphabet_(alphabet) {}

  // Over all characters.
  Pattern pattern(Node node) { return lower(node, kUnrestricted); }
  // Over the characters that the vocabulary can write in that terminal.
  Pattern terminal(Node node);
  // The lexer's state at the start of a terminal that is none of `used`.
  LexerState start(Lexer& lexer, Node terminal, LexerMode mode, Boundary boundary,
                   Pattern used = Patterns::kNothing);
  // A rule's body over its productive symbols, whose nodes serve as the characters.
  Pattern body(Node node) { return lower(node, kSymbols); }
  // Does at once what would make one later step slow.
  void prepare();
  size_t bytes() const { return memo_.bytes(); }

 private:
  enum Level : Id { kUnrestricted, kRestricted, kSymbols };

  Pattern lower(Node node, Level level);
  Pattern lower_parent(Node node, Level level);
  bool is_word_list(Node node) const;
  Pattern trie_of(std::span<const Ids> sorted_texts, size_t start, uint32_t depth);
  Pattern sequence(std::vector<Pattern>& items);

  const Grammar& grammar_;
  Patterns& patterns_;
  const Alphabet& alphabet_;
  IdMap memo_;
};

}  // namespace ost
