// The places at which tokens close a JSON string, by what they add to its value before that.
//
// A key must not be one that its object has had, and an other key must not be a declared one. So a mask lacks
// the tokens that would close such a key. Few tokens hold a quote, so to find them is a look-up.
#pragma once

#include "vocabulary/splitter.h"

namespace ost::tier {

// Appends the value of some text from within a JSON string, in UTF-8. It stops before an escape that is
// unfinished or wrong, and returns the text from there on.
std::string_view append_unescaped(std::string& value, std::string_view text);

class Closings {
 public:
  struct Closing {
    std::string_view value;
    Id node;  // Of the closing quote, in the leftover's trie.
  };
  struct List {
    std::span<const Closing> closings;  // In the order of their values.
    ByteSet last_bytes;                 // Of those values.
  };

  Closings(const Splitter& splitter, Meter& meter) : splitter_(splitter), meter_(meter) {}

  // For whole tokens, within a string whose text ends in this unfinished escape, if in any.
  const List& within_string(std::string_view escape) { return find(Splitter::kWholeTokens, false, escape); }
  // For the suffixes that open the string too.
  const List& from_opening(Leftover leftover) { return find(leftover, true, ""); }
  size_t bytes() const { return lists_.bytes() + ids_.bytes() + escapes_.bytes() + pool_.bytes(); }

 private:
  const List& find(Leftover leftover, bool opens, std::string_view escape);
  List make(Leftover leftover, bool opens, std::string_view escape);

  const Splitter& splitter_;
  Meter& meter_;
  Table<List> lists_;
  IdMap ids_;
  Interner<> escapes_;
  Pool pool_;
};

}  // namespace ost::tier
