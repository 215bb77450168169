// An Earley parser over terminals whose sets are interned, so that a whole parse is one id.
//
// An item is a dot and the set in which its rule began. A set is stored as a *core*, its dots with the
// origins replaced by slot numbers, and the *links* that fill those slots. Cores repeat far more often
// than sets do, and everything that does not cross a link is worked out once for each core.
//
// Finished items are dropped, nullable symbols are skipped when they are predicted (Aycock and
// Horspool), and chains of right recursion are followed once (Leo). Links always point to older sets.
#pragma once

#include "rules.h"

namespace ost {

using Set = Id;

class Parser {
 public:
  // A slot is an index into the links, or one of these.
  static constexpr Id kThisSet = kNone - 1, kNoOrigin = kNone;

  struct Item {
    Dot dot;
    Id slot;
    auto operator<=>(const Item&) const = default;
  };
  struct Waiting {
    Rules::DotEdge edge;
    Item item;
  };
  // What some items can take next.
  struct Outlook {
    std::span<const Waiting> waiting;  // In the order of their symbols.
    bool is_fragile = false;           // See Rules::DotFacts.
  };
  struct Core {
    std::span<const Item> items;
    Outlook own, predicted;
    Ids terminals;  // The ignored ones too.
    Id likeness;    // Shared by cores that no single token can tell apart.
    bool accepts;
  };
  struct Scan {
    Set set;
    // The other sets whose cores decided the result. kNone among them stands for too many to list.
    Ids reads;
  };

  Parser(Rules& rules, Work& work);

  Set first_set() const { return 0; }
  const Core& core(Set set) const { return *cores_[sets_[set][0]]; }
  Ids links(Set set) const { return sets_[set].subspan(1); }
  // Dot, slot, dot, slot, ...
  Ids items_of_likeness(Id likeness) const { return likenesses_[likeness]; }
  // The terminal must be one of the core's.
  Scan scan(Set set, Symbol terminal, Lexeme lexeme);
  // A set with the items of all of these, which come in order.
  Set merge(Ids sets);
  size_t bytes() const;

 private:
  // What a symbol does to one core: the items it leaves, and the rules it finishes in linked sets.
  struct Finished {
    Symbol rule;
    Id slot;
    auto operator<=>(const Finished&) const = default;
  };
  struct Effect {
    std::span<const Item> items;
    std::span<const Finished> finished;
  };
  struct Prediction {
    Outlook outlook;
    Ids terminals;
  };
  using Step = std::pair<Set, Symbol>;

  Id intern_core(std::span<const Item> items);
  Outlook outlook_of(std::span<const Item> items, std::vector<Symbol>& rules, std::vector<Symbol>& terminals);
  Prediction predict(std::vector<Symbol>& rules);
  Effect effect(Id core, Symbol symbol, Lexeme lexeme);
  Effect compute_effect(const Core& core, Symbol symbol, Lexeme lexeme);
  template <class Items>
  void skip_nullable(Item item, Items& items);
  Effect follow_chain(Step& step);
  Scan compute_scan(Set set, Symbol terminal, Lexeme lexeme);
  void add_items(Set set, std::span<const Item> items);
  Set intern_set(std::vector<Item>& items_with_origins);

  Rules& rules_;
  Work& work_;
  Interner core_keys_, likenesses_, prediction_keys_, sets_, merge_keys_;
  std::vector<Set> merges_;
  std::vector<const Core*> cores_;
  std::vector<Prediction> predictions_;
  std::vector<Effect> effects_;
  std::vector<Scan> scans_;
  std::vector<Step> chain_ends_;
  IdMap effect_ids_, scan_ids_, chain_ids_;
  Pool pool_;
  // Scratch, each for one function.
  std::vector<Item> scanned_, advanced_;
  std::vector<Step> steps_, chain_;
  std::vector<Finished> finished_;
  std::vector<Waiting> waiting_;
  std::vector<Id> reads_, set_key_, core_key_, wanted_rules_, wanted_terminals_;
};

}  // namespace ost
