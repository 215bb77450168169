// A grammar's nodes as 32-bit words, so that loading needs no reader.
#pragma once

#include "grammar/grammar.h"

namespace ost {

std::vector<Id> serialize(const Grammar& grammar);
// The grammar is still to be analysed. Throws std::invalid_argument for bytes that the engine could not
// safely use.
Grammar deserialize(std::string_view bytes);

}  // namespace ost
