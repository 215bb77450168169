// Where a program meets a lexicon: the lexer state at the start of each of its terminals.
//
// A distinct terminal is *endless* if each of its values is the start of a longer one. Then, whatever values
// are used up, a string that the lexer allows can still be finished. So used values matter only at the
// closing quote, and the lexer need not know of them. The tier runs no other distinct terminals.
#pragma once

#include "grammar/lowering.h"
#include "json_tier/program.h"
#include "vocabulary/lexicon.h"

namespace ost::tier {

struct Start {
  LexerState state = kNone;
  TokenSet named_tokens = kNoTokens;  // What a token terminal allows.
  ByteSet first_bytes{};
};

// The starts of all the programs on a lexicon, by content.
class KnownStarts {
 public:
  size_t bytes() const { return starts_.bytes() + ids_.bytes() + endless_.bytes(); }

 private:
  friend class Terminals;

  Table<Start> starts_;
  IdMap ids_, endless_;
};

class Terminals {
 public:
  Terminals(const Grammar& grammar, const Program& program, Lexicon& lexicon, KnownStarts& known)
      : grammar_(grammar),
        program_(program),
        lexicon_(lexicon),
        known_(known),
        lowering_(grammar, lexicon.patterns, lexicon.vocabulary.alphabet()),
        starts_(program.terminals.size()) {}

  const Start& start(Id terminal) {
    return starts_[terminal].state != kNone ? starts_[terminal] : find(terminal);
  }
  bool is_endless(Id terminal);
  size_t bytes() const { return lowering_.bytes() + bytes_of(starts_); }

 private:
  const Start& find(Id terminal);
  Start make(const Program::Terminal& terminal);

  const Grammar& grammar_;
  const Program& program_;
  Lexicon& lexicon_;
  KnownStarts& known_;
  Lowering lowering_;
  std::vector<Start> starts_;
};

}  // namespace ost::tier
