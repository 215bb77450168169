// A grammar's nodes and its snapshot as 32-bit words, so that loading needs no reader.
#pragma once

#include "grammar/grammar.h"
#include "mask/snapshot.h"

namespace ost {

struct Deserialized {
  Grammar grammar;  // Still to be analysed.
  std::shared_ptr<const Snapshot> snapshot;
};

// `snapshot` may be null.
std::vector<Id> serialize(const Grammar& grammar, const Snapshot* snapshot);
// Throws std::invalid_argument for bytes that the engine could not safely use.
Deserialized deserialize(std::string_view bytes, const Vocabulary& vocabulary);

}  // namespace ost
