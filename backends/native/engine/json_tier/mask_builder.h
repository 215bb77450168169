// Works out a mask on the JSON tier: as a union of what the lexicon knows.
//
// A terminal's split gives the tokens that stay in it, and a leftover. The machine says what can come next,
// that splits the leftover in turn, and so on. Words have no splits: their trie is walked along the tokens'.
//
// A distinct string that ends inside a token has a value that differs from token to token. Its place then has
// kUnknownValue as its `used`. That matters only to the very few tokens that go on to close another distinct
// string of the same rule. Those are *unchecked*, and are tried one by one at the end.
#pragma once

#include "json_tier/machine.h"

namespace ost::tier {

class MaskBuilder {
 public:
  // The machine must not have moved.
  explicit MaskBuilder(Machine& machine)
      : machine_(machine),
        program_(machine.program_),
        words_(machine.words_),
        shared_(machine.shared_),
        parse_(machine.parse_),
        allowed_(parse_.allowed),
        splitter_(shared_.lexicon.splitter),
        token_sets_(shared_.lexicon.token_sets) {}

  // Sets the parse's `allowed`, unless the machine gives up. Says whether the lexicon had to learn something.
  bool build();

 private:
  static constexpr Id kUnknownValue = UINT32_MAX - 1;
  static constexpr size_t kMaxUnchecked = 256;

  // A walk of some words along the trie of a leftover.
  struct Walk {
    Leftover leftover;
    const Trie& trie;
    Place place;
    bool only_quotes;  // The tokens without a quote are allowed already.
  };

  void add(const Split& split);
  const Id* plain_ascii();
  void add_branches();
  bool add_from(Leftover leftover, Place place);
  void add_split(const Split& split, Place place);
  void add_distinct_split(Leftover leftover, Place place, LexerState state);
  void add_within_distinct(const Branch& branch);
  void add_distinct(Leftover leftover, Place place, LexerState state);
  bool find_excluded(const Closings::List& closings, Place place, std::string_view value);
  void add_words(const Walk& walk, Words::Cursor cursor);
  void add_listing(Place place, const Listings::Listing& listing);
  void follow(const Walk& walk, Words::Cursor cursor, Id node);
  void try_unchecked();

  Machine& machine_;
  const Program& program_;
  const Words& words_;
  Shared& shared_;
  Parse& parse_;
  Parse::Allowed& allowed_;
  Splitter& splitter_;
  TokenSets& token_sets_;
};

}  // namespace ost::tier
