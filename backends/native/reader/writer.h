// Writes a skeleton as the nodes that readers/json_schema/writing would have made of it.
#pragma once

#include "skeleton.h"

namespace ost::schema {

// As `KEY_ORDERS` in constraints/json_schema.py.
enum class KeyOrder { kRequired, kSchema, kAny };

// Throws Declined.
Grammar write_grammar(Skeleton& skeleton, const Spelling& spelling, KeyOrder key_order);

}  // namespace ost::schema
