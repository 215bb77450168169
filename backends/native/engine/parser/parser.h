// An Earley parser over terminals whose sets are interned, so that a whole parse is one id.
//
// An item is a dot and the set in which its rule began. A set is stored as a *core*, its dots with the
// origins replaced by slot numbers, and the *links* that fill those slots. Cores repeat far more often
// than sets do, and everything that does not cross a link is worked out once for each core.
//
// Finished items are dropped, nullable symbols are skipped when they are predicted (Aycock and
// Horspool), and chains of right recursion are followed once (Leo). Links always point to older sets.
//
// A rule's origin is not the whole set in which it began, but only the items there that wait for it. So
// parses that differ in nothing else share their sets, and an ambiguous loop does not link to all its earlier
// rounds.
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

    std::span<const Waiting> waiting_for(Symbol symbol) const {
      return std::ranges::equal_range(waiting, symbol, {}, [](const Waiting& w) { return w.edge.symbol; });
    }
  };
  struct Keyword {
    std::string_view text;
    Symbol terminal;
  };
  // What some cores expect, the ignored terminals too. If they are many, those that are one text are also
  // listed by it, so that those which fit some bytes are found as in a trie.
  struct Terminals {
    std::span<const Symbol> all, unlisted;
    std::span<const Keyword> keywords;
    ByteSet first_bytes;  // A superset.
    Id id;
  };
  struct Core {
    std::span<const Item> items;
    Expectations own, predicted;
    const Terminals* terminals;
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
  // The terminal must be one of the core's.
  Scan scan(EarleySet set, Symbol terminal, Lexeme lexeme);
  // A set that can do what all of these can, which come in order.
  EarleySet merge(std::span<const EarleySet> sets, uint32_t depth = 0);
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
    std::span<const Item> callers;  // Of the core's items, those that wait for the rules begun here.
  };
  struct Prediction {
    Expectations expectations;
    std::span<const Symbol> terminals;
  };
  using Step = std::pair<EarleySet, Symbol>;

  Id intern_core(std::span<const Item> items);
  Expectations expectations_of(std::span<const Item> items, std::vector<Symbol>& rules,
                               std::vector<Symbol>& terminals);
  const Terminals* intern_terminals(std::span<const Symbol> all);
  Prediction predict(std::vector<Symbol>& rules);
  Effect effect(Id core, Symbol symbol, Lexeme lexeme);
  Effect compute_effect(const Core& core, Symbol symbol, Lexeme lexeme);
  std::span<const Item> callers_of(const Core& core, std::span<const Item> items);
  template <class Items>
  void skip_nullable(Item item, Items& items);
  Effect follow_chain(Step& step);
  void join_counts(std::vector<Item>& items);
  Scan compute_scan(EarleySet set, Symbol terminal, Lexeme lexeme);
  void add_items(std::vector<Item>& to, EarleySet set, std::span<const Item> items, EarleySet origin);
  EarleySet intern_set(std::vector<Item>& items_with_origins);

  Rules& rules_;
  Meter& meter_;
  Interner<> core_keys_, prediction_keys_, merge_keys_, terminal_keys_;
  Interner<CoreClass> core_classes_;
  Interner<EarleySet> sets_;
  std::vector<const Core*> cores_;
  std::vector<const Terminals*> terminals_;
  std::vector<Prediction> predictions_;
  std::vector<Effect> effects_;
  std::vector<Scan> scans_;
  std::vector<Step> chain_ends_;
  IdMap effect_ids_, scan_ids_, chain_ids_, merges_;
  Pool pool_;
  // Scratch, each for one function.
  std::vector<Item> scanned_, advanced_, callers_, origin_items_;
  std::vector<Step> steps_, chain_;
  std::vector<Finished> finished_;
  std::vector<Waiting> waiting_;
  std::vector<EarleySet> reads_;
  std::vector<Symbol> wanted_rules_, wanted_terminals_, awaited_;
  std::vector<Id> set_key_, core_key_;
};

}  // namespace ost
