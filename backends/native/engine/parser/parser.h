// An Earley parser over terminals whose sets are interned, so that a whole parse is one id.
//
// An item is a dot and the set in which its rule began. A set is stored as a *core*, its dots with the
// origins replaced by slot numbers, and the *links* that fill those slots. Cores repeat far more often
// than sets do, and everything that does not cross a link is worked out once for each core.
//
// Finished items are dropped, nullable symbols are skipped when they are predicted (Aycock and
// Horspool), and chains of right recursion are followed once (Leo). Links always point to older sets.
#pragma once

#include "parser/rules.h"

namespace ost {

enum EarleySet : Id {};
// Shared by the cores that no single token can tell apart.
enum CoreClass : Id {};

class Parser {
 public:
  // A slot is an index into the links, or one of these.
  static constexpr Id kThisSet = UINT32_MAX - 1, kNoOrigin = UINT32_MAX;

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
  struct Expectations {
    std::span<const Waiting> waiting;  // In the order of their symbols.
    bool can_run_out = false;          // See Rules::DotFacts.
  };
  struct Core {
    std::span<const Item> items;
    Expectations own, predicted;
    std::span<const Symbol> terminals;  // The ignored ones too.
    CoreClass core_class;
    bool accepts;
  };
  struct Scan {
    EarleySet set;
    // The other sets whose cores decided the result. kNone among them stands for too many to list.
    std::span<const EarleySet> reads;
  };

  Parser(Rules& rules, Meter& meter);

  EarleySet first_set() const { return EarleySet{0}; }
  const Core& core(EarleySet set) const { return *cores_[sets_[set][0]]; }
  IdList<EarleySet> links(EarleySet set) const { return {sets_[set].subspan(1)}; }
  // Dot, slot, dot, slot, ...
  Ids items_of_class(CoreClass core_class) const { return core_classes_[core_class]; }
  // The terminal must be one of the core's.
  Scan scan(EarleySet set, Symbol terminal, Lexeme lexeme);
  // A set with the items of all of these, which come in order.
  EarleySet merge(std::span<const EarleySet> sets);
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
    Expectations expectations;
    std::span<const Symbol> terminals;
  };
  using Step = std::pair<EarleySet, Symbol>;

  Id intern_core(std::span<const Item> items);
  Expectations expectations_of(std::span<const Item> items, std::vector<Symbol>& rules,
                               std::vector<Symbol>& terminals);
  Prediction predict(std::vector<Symbol>& rules);
  Effect effect(Id core, Symbol symbol, Lexeme lexeme);
  Effect compute_effect(const Core& core, Symbol symbol, Lexeme lexeme);
  template <class Items>
  void skip_nullable(Item item, Items& items);
  Effect follow_chain(Step& step);
  Scan compute_scan(EarleySet set, Symbol terminal, Lexeme lexeme);
  void add_items(EarleySet set, std::span<const Item> items);
  EarleySet intern_set(std::vector<Item>& items_with_origins);

  Rules& rules_;
  Meter& meter_;
  Interner<> core_keys_, prediction_keys_, merge_keys_;
  Interner<CoreClass> core_classes_;
  Interner<EarleySet> sets_;
  std::vector<EarleySet> merges_;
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
  std::vector<EarleySet> reads_;
  std::vector<Symbol> wanted_rules_, wanted_terminals_;
  std::vector<Id> set_key_, core_key_;
};

}  // namespace ost
