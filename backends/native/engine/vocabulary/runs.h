// Finds a class of characters of which a lexer state takes any run, so that the tokens made of that
// class need no walk.
#pragma once

#include <optional>

#include "lexer/lexer.h"
#include "vocabulary/vocabulary.h"

namespace ost {

struct Run {
  // Any run of up to `max_chars` characters that begin with `leads` stays inside the terminal.
  ByteSet leads;
  uint32_t max_chars = kUnbounded;
  // Whether a longer run may live too, and so is left to the walk.
  bool is_open = false;
  // The bytes by which a token can leave a run and live.
  Digest others;
};

// Follows a run for `reach` characters at most, and leaves longer ones to the walk.
std::optional<Run> find_run(Lexer& lexer, LexerState state, uint32_t reach);

// The bytes that leave a state as it is.
Digest find_loop(Lexer& lexer, LexerState state);

}  // namespace ost
