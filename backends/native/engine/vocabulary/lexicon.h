// Everything that is learnt about a vocabulary and does not depend on a grammar, and the meter for it.
//
// Invariant: the tables are consistent whenever the meter is charged. So when one grammar's operation is
// stopped halfway, the other grammars on the lexicon lose nothing.
#pragma once

#include "vocabulary/splitter.h"

namespace ost {

struct Lexicon {
  explicit Lexicon(const Vocabulary& vocabulary)
      : vocabulary(vocabulary),
        patterns(meter),
        lexer(patterns),
        token_sets(vocabulary),
        splitter(vocabulary, lexer, token_sets, meter) {}

  size_t bytes() const { return patterns.bytes() + lexer.bytes() + token_sets.bytes() + splitter.bytes(); }

  const Vocabulary& vocabulary;
  Meter meter;
  Patterns patterns;
  Lexer lexer;
  TokenSets token_sets;
  Splitter splitter;
};

}  // namespace ost
