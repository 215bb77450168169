// Everything that is learnt about a vocabulary and does not depend on a grammar.
#pragma once

#include "splitter.h"

namespace ost {

struct Lexicon {
  Lexicon(const Vocabulary& vocabulary, Work& work)
      : vocabulary(vocabulary),
        patterns(work),
        lexer(patterns),
        token_sets(vocabulary),
        splitter(vocabulary, lexer, token_sets, work) {}

  size_t bytes() const { return patterns.bytes() + lexer.bytes() + token_sets.bytes() + splitter.bytes(); }

  const Vocabulary& vocabulary;
  Patterns patterns;
  Lexer lexer;
  TokenSets token_sets;
  Splitter splitter;
};

}  // namespace ost
