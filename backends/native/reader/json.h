// The JSON text of a schema, parsed in place.
//
// It takes only text that Python's parser reads to the same values, and declines all else. So a syntax error,
// a lone surrogate or an enormous number gets the message of the full reader.
#pragma once

#include <forward_list>
#include <string>
#include <string_view>

#include "util/containers.h"

namespace ost::schema {

// Thrown to leave the whole schema to the full reader.
struct Declined {};

inline void decline_unless(bool holds) {
  if (!holds) throw Declined{};
}

// Values are numbered in the order of the text.
enum Value : Id {};

// Texts, in any number of numbered sets. A text is known by a 64-bit hash, so two may be taken for the same.
class TextSets {
 public:
  // Returns the value that was there before, or kNone.
  Value add(Id set, std::string_view text, Value value);
  Value find(Id set, std::string_view text) const { return values_.find<Value>(key(set, text)); }

 private:
  static IdMap::Key key(Id set, std::string_view text);

  IdMap values_;
};

class Json {
 public:
  enum Type : uint8_t { kNull, kFalse, kTrue, kNumber, kString, kArray, kObject };
  static constexpr Value kRoot{0};

  // The items of an array, or the values of an object.
  struct Children {
    const Json* json;
    Value at, stop;

    Children begin() const { return *this; }
    std::default_sentinel_t end() const { return {}; }
    bool operator==(std::default_sentinel_t) const { return at == stop; }
    Value operator*() const { return at; }
    void operator++() { at = json->entries_[at].after; }
  };

  // `text` must be valid UTF-8, and outlive this.
  Json(std::string_view text, uint64_t most_depth);

  Id size() const { return Id(entries_.size()); }
  Type type(Value value) const { return entries_[value].type; }
  // As it stands in the text.
  std::string_view source(Value value) const { return entries_[value].source; }
  // The key of an object's value, and the value of a string, without quotes or escapes.
  std::string_view key(Value value) const { return entries_[value].key; }
  std::string_view string(Value value) { return unquote(source(value), entries_[value].has_escapes); }
  // kNone for the root.
  Value parent(Value value) const { return entries_[value].parent; }
  Children children(Value value) const { return {this, Value(value + 1), entries_[value].after}; }
  Id child_count(Value value) const { return entries_[value].child_count; }
  // kNone if there is no such key. It declines one that comes twice.
  Value member(Value object, std::string_view key);
  std::string pointer(Value value) const;

 private:
  struct Entry {
    std::string_view source, key;
    Value parent, after = kNone;  // The first value that is not inside this one.
    Id child_count = 0;
    Type type = kNull;
    bool has_escapes = false, is_indexed = false;
  };

  void parse_value(Value parent, std::string_view key, uint64_t depth_left);
  void parse_children(Value container, char close, uint64_t depth_left);
  // Says whether the string has escapes.
  bool skip_string();
  void skip_escape();
  uint32_t take_code_unit();
  void skip_number();
  size_t skip_digits();
  void skip_blanks();
  bool take(char c) { return at_ != end_ && *at_ == c && (++at_, true); }
  bool take(std::string_view word);
  std::string_view unquote(std::string_view quoted, bool has_escapes);

  const char *at_, *end_;
  std::vector<Entry> entries_;
  std::forward_list<std::string> unescaped_;
  TextSets members_;
};

}  // namespace ost::schema
