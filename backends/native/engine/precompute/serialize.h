// A grammar's nodes and its snapshot as 32-bit words, so that loading needs no reader.
#pragma once

#include "grammar/grammar.h"
#include "mask/snapshot.h"

namespace ost {

// Raise this with any change to the layout of saved tables, to a fingerprint, or to what a mask means.
// Files with other tables are then compiled again from their constraint.
inline constexpr uint32_t kTablesVersion = 4;

struct Deserialized {
  Grammar grammar;  // Still to be analysed.
  std::shared_ptr<const Snapshot> snapshot;
};

// `snapshot` may be null.
std::vector<Id> serialize(const Grammar& grammar, const Snapshot* snapshot);
// Throws std::invalid_argument for bytes that the engine could not safely use.
Deserialized deserialize(std::string_view bytes, const Vocabulary& vocabulary);

}  // namespace ost
