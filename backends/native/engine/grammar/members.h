// A JSON object (ir.Members) as a state machine that is never unrolled.
//
// An object has *named* members, one for each declared key, each of which may come once. Its *other*
// members stand for families of keys, such as additionalProperties, and may come many times. A named member
// is *ordered* or *free*. The ordered ones keep their order and precede the others, and a free one may come
// anywhere. Members are numbered so: ordered, free, other. With n free keys there are 2^n states, so a state
// is just a `Progress`, and `choices` and `take` work out the moves when they are needed.
//
// The *supply* is the number of different keys that the optional other members have between them. It
// matters only for reaching the minimum number of members.
#pragma once

#include "grammar/grammar.h"

namespace ost {

class Members {
 public:
  // The arguments of the node. A key, a value and whether it is required follow for each member.
  enum Field : Id {
    kOrderedCount,
    kMin,
    kMax,
    kSupply,
    kNamedCount,
    kEmpty,
    kOpen,
    kColon,
    kComma,
    kClose,
    kFieldCount
  };

  // What an object holds so far. A field stays 0 or empty where it could not change what may follow, so
  // that objects with the same future have the same progress.
  struct Progress {
    uint32_t position = 0;    // The first ordered member that can still come.
    uint32_t count = 0;       // The members so far. Without a maximum, it stops at the minimum.
    uint32_t others = 0;      // How much of the supply is used, until the minimum is reached.
    std::vector<Id> taken{};  // Sorted: the free members and the required others that came.
  };

  Members(const Grammar& grammar, Node node) : grammar_(grammar), args_(grammar.args(node)) {}

  Id ordered_count() const { return args_[kOrderedCount]; }
  Id named_count() const { return args_[kNamedCount]; }
  // For the fields from kEmpty on.
  Node punctuation(Field field) const { return Node(args_[field]); }
  Id size() const { return Id((args_.size() - kFieldCount) / 3); }
  Node key(Id member) const { return Node(args_[kFieldCount + 3 * member]); }
  Node value(Id member) const { return Node(args_[kFieldCount + 3 * member + 1]); }
  bool is_ordered(Id member) const { return member < ordered_count(); }
  bool is_named(Id member) const { return member < args_[kNamedCount]; }

  bool is_required(Id member) const { return args_[kFieldCount + 3 * member + 2]; }
  uint32_t min() const { return args_[kMin]; }
  uint32_t max() const { return args_[kMax]; }
  uint32_t supply() const { return args_[kSupply]; }
  bool is_bounded() const { return args_[kMin] > 0 || args_[kMax] != kUnbounded; }

  bool is_made_of_symbols() const;
  bool can_write_all_named() const;
  // A superset of the bytes that begin the object.
  ByteSet first() const { return first_of(punctuation(kEmpty)) |= first_of(punctuation(kOpen)); }
  // Calls `take` with each symbol, and a superset of the bytes that can come after it.
  void for_each_follow(auto take) const {
    for (Field field : {kEmpty, kOpen, kColon, kComma, kClose}) take(punctuation(field), ByteSet::all());
    const ByteSet after_value = first_of(punctuation(kComma)) |= first_of(punctuation(kClose));
    for (Id member = 0; member < size(); ++member) {
      take(key(member), first_of(punctuation(kColon)));
      take(value(member), after_value);
    }
  }

  // The members that can come next and leave a way to finish. With `without_named`, which needs a KeyTrie,
  // the named ones are left to `offers`.
  std::vector<Id> choices(const Progress& progress, const KeyTrie* without_named) const;
  // For an object with a KeyTrie: how many of its named members can come next, and whether one of these can.
  Id count_offered(const Progress& progress, const KeyTrie& trie) const;
  bool offers(const Progress& progress, const KeyTrie& trie, Ids sorted_members) const;
  bool may_close(const Progress& progress, const KeyTrie* trie) const;
  void take(Progress& progress, Id member) const;
  // The fewest bytes for the members that are still needed, a comma before each; kUnbounded if they
  // cannot be had. It is 0 just when the object may close.
  uint32_t remaining_length(const Progress& progress) const;
  // The fewest bytes of a whole object.
  uint32_t length() const;

 private:
  // After a symbol that can be empty, anything may come.
  ByteSet first_of(Node node) const {
    return grammar_.length(node) == 0 ? ByteSet::all() : grammar_.first(node);
  }

  bool is_available(const Progress& progress, Id member) const;
  bool is_needed(const Progress& progress, Id member) const;
  Id first_due(const Progress& progress, const KeyTrie& trie) const;
  uint64_t supply_left(const Progress& progress) const;
  uint32_t member_length(Id member) const;

  const Grammar& grammar_;
  Ids args_;
};

}  // namespace ost
