// An object with named and other members (ir.Members), as a state machine that is never unrolled.
#pragma once

#include "grammar.h"

namespace ost {

class Members {
 public:
  // The arguments of the node. A key, a value and whether it is required follow for each member.
  enum Field : Id {
    kOrdered,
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

  // What an object holds so far. Objects with the same future have the same progress.
  struct Progress {
    uint32_t position = 0;    // In an ordered object, the named members before this are past.
    uint32_t count = 0;       // No more than the bounds can tell apart.
    uint32_t others = 0;      // How much of the supply is used, if that matters.
    std::vector<Id> taken{};  // In order: members that came, if `position` does not imply it and it matters.
  };

  Members(const Grammar& grammar, Node node) : grammar_(grammar), args_(grammar.args(node)) {}

  Id operator[](Field field) const { return args_[field]; }
  Id size() const { return Id((args_.size() - kFieldCount) / 3); }
  Node key(Id member) const { return args_[kFieldCount + 3 * member]; }
  Node value(Id member) const { return args_[kFieldCount + 3 * member + 1]; }
  bool is_named(Id member) const { return member < args_[kNamedCount]; }

  bool is_made_of_symbols() const;

  // The members that can come next and leave a way to finish.
  std::vector<Id> choices(const Progress& progress) const;
  void take(Progress& progress, Id member) const;
  // The fewest bytes for the members that are still needed, a comma before each; kUnbounded if they
  // cannot be had. It is 0 just when the object may close.
  uint32_t remaining_length(const Progress& progress) const;
  // The fewest bytes of a whole object.
  uint32_t length() const;

 private:
  bool is_required(Id member) const { return args_[kFieldCount + 3 * member + 2]; }
  bool is_available(const Progress& progress, Id member) const;
  bool is_needed(const Progress& progress, Id member) const;
  uint64_t supply_left(const Progress& progress) const;
  uint32_t member_length(Id member) const;

  const Grammar& grammar_;
  Ids args_;
};

}  // namespace ost
