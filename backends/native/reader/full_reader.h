// What the skeleton's reader asks of the full reader, which is in Python.
#pragma once

#include "piece.h"

namespace ost::schema {

// The types of JSON values, in the order of `Kind` in readers/json_schema/shapes.py.
enum Kind : Id { kNull, kBoolean, kNumber, kString, kArray, kObject, kKindCount };
// A set of them.
using Kinds = uint32_t;
constexpr Kinds only(Kind kind) { return 1u << kind; }

// What a key of a subschema can do. As `Role` in readers/json_schema/fragments.py.
enum class Role { kAnnotation, kKeyword, kCommonKeyword, kDoubtful };

// A subschema that the full reader has read on its own, and that means the same wherever it stands.
struct Fragment {
  Piece piece;
  Kinds whole, partial;  // The kinds of which it has all values, and some.
  uint64_t work;
  size_t note_count;
};

// The terminals that depend on a schema's options.
struct Spelling {
  // The roots of `punctuation`.
  enum Mark { kEmptyArray, kOpenArray, kCloseArray, kEmptyObject, kOpenObject, kCloseObject, kColon, kComma };

  Piece punctuation, number, integer;
};

class FullReader {
 public:
  virtual Role role(std::string_view key) = 0;
  // `dialect` is the JSON text of the schema's `$schema`, or empty. Null if the subschema is no fragment.
  virtual std::shared_ptr<const Fragment> fragment(std::string_view dialect, std::string_view text) = 0;

 protected:
  ~FullReader() = default;
};

}  // namespace ost::schema
