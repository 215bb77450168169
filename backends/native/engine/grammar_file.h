// A grammar's nodes as words, so that loading needs no reader.
#pragma once

#include "grammar.h"
#include "words.h"

namespace ost {

void write_grammar(const Grammar& grammar, std::vector<Id>& words);
// The result is still to be analysed.
Grammar read_grammar(WordReader& reader);

}  // namespace ost
