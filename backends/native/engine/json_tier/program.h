// A grammar as the instructions of a stack machine. Making them is one pass, and needs no lexicon.
//
// Each rule becomes a small automaton, in which an instruction names the one that follows it. Only kWords,
// kKeys and kTerminal read text. Whatever the machine cannot run exactly becomes kHandOver, so it costs
// nothing until a text comes near it.
//
// Invariant: what cannot be written is left out, so every path through the instructions can be finished.
#pragma once

#include "grammar/grammar.h"
#include "json_tier/objects.h"
#include "json_tier/words.h"
#include "vocabulary/vocabulary.h"

namespace ost::tier {

enum Address : Id {};

// With what `arg` is for each.
enum class Op : Id {
  kReturn,
  kFork,        // An address: go there, and also on.
  kCall,        // The address of a rule.
  kTailCall,    // The same, when nothing is left to do afterwards.
  kRepeat,      // One of `repeats`. A rule has one counter, so these do not nest.
  kOpen,        // One of `objects`: start its record.
  kOtherKeys,   // The same: go to each offered key that is no word.
  kTake,        // One of `takes`: note that this member has come.
  kAfterValue,  // One of `objects`: go to its comma if it may go on, and to its closing if it may close.
  kWords,       // One of `lists`: read a word.
  kKeys,        // The same, for the offered keys of the open object.
  kTerminal,    // One of `terminals`: read it with the lexer.
  kCheck,       // The same, for a distinct one: hand over unless it is endless. See terminals.h.
  kHandOver,
};

struct Instruction {
  Op op;
  Id arg = 0;
  Address next = kNone;
};

struct Program {
  // Every rule ends at the first instruction. A text starts as if it had just read the second, an empty word.
  static constexpr Address kReturn{0}, kStart{1};

  struct Repeat {
    Address item;
    uint32_t min, max;
  };
  struct ObjectCode : Object {
    Address comma = kNone, close = kNone;
    std::span<const Address> other_keys;  // For the last bits of a record.
  };
  struct Take {
    Id object, member;
  };
  // A word's payload is the address that follows it, or kNone for the one that follows the instruction.
  struct List {
    Words::Cursor start;
    Id first_word;
    bool has_only_plain_strings;  // Each word is a JSON string without escapes.
  };
  struct Terminal {
    Node node;
    IdMap::Key content{0};  // The same in every grammar for terminals that the lexer reads alike.
    ByteSet follow{};
    bool is_distinct = false, is_token = false;
    // "Any string but these names" is read as any string, and the machine keeps the names out.
    bool is_any_string = false;
    Words::Cursor names{kNone};
    ByteSet last_bytes_of_names{};
  };

  const Instruction& operator[](Address address) const { return instructions[address]; }

  std::vector<Instruction> instructions;
  std::vector<Repeat> repeats;
  std::vector<ObjectCode> objects;
  std::vector<Take> takes;
  std::vector<List> lists;
  std::vector<Terminal> terminals;
  bool names_tokens = false;
  Words words;
  Pool pool;
};

// Null if the grammar, which must be analysed and productive, is better left to the general engine.
std::unique_ptr<const Program> compile_program(const Grammar& grammar, const Vocabulary& vocabulary);

}  // namespace ost::tier
