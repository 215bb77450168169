#include "parser/parser.h"

namespace ost {
namespace {

constexpr size_t kMaxReads = 48;        // A scan that depends on more sets is not likely to be met again.
constexpr size_t kLongChain = 12;       // A shorter chain of right recursion is not worth remembering.
constexpr size_t kManyTerminals = 100;  // Fewer are looked through sooner than they are sorted.
constexpr uint32_t kMaxMergeDepth = 8;
constexpr size_t kShortList = 24, kFewItems = 64;  // Up to here, a linear search beats a hash table.

// Appends to a list that serves as a set. Short lists, the usual ones, need no index.
template <class Value>
class Uniques {
 public:
  explicit Uniques(std::vector<Value>& list) : list_(list) {}

  void add(Value value) {
    if (list_.size() < kShortList) {
      if (std::ranges::find(list_, value) == list_.end()) list_.push_back(value);
      return;
    }
    for (; indexed_ < list_.size(); ++indexed_) index_.add(key(list_[indexed_]));
    if (index_.find(key(value)) == kNone) list_.push_back(value);
  }

 private:
  static IdMap::Key key(Symbol symbol) { return {symbol}; }
  static IdMap::Key key(auto pair) {
    const auto [a, b] = pair;
    return {a, b};
  }

  std::vector<Value>& list_;
  IdMap index_;
  size_t indexed_ = 0;
};

}  // namespace

Parser::Parser(Rules& rules, Meter& meter) : rules_(rules), meter_(meter) {
  std::vector<Item> items{{rules.first_dot(rules.top()), kNoOrigin}};
  Uniques unique(items);
  for (size_t i = 0; i < items.size(); ++i) skip_nullable(items[i], unique);
  intern_set(items);
}

template <class Items>
void Parser::skip_nullable(Item item, Items& items) {
  const Rules::DotFacts facts = rules_.dot(item.dot);
  if (!facts.has_nullable_edge) return;
  for (const Rules::DotEdge edge : facts.edges) {
    if (rules_.is_skipped(item.dot, edge)) items.add({rules_.after(item.dot, edge, kNone, true), item.slot});
  }
}

Parser::Expectations Parser::expectations_of(std::span<const Item> items, std::vector<Symbol>& rules,
                                             std::vector<Symbol>& terminals) {
  Expectations expectations;
  waiting_.clear();
  for (const Item item : items) {
    const Rules::DotFacts facts = rules_.dot(item.dot);
    expectations.can_run_out |= facts.can_run_out;
    for (const Rules::DotEdge edge : facts.edges) {
      waiting_.push_back({edge, item});
      (rules_.symbol(edge.symbol).is_rule ? rules : terminals).push_back(edge.symbol);
    }
  }
  meter_.charge(2 + 2 * waiting_.size());
  std::ranges::sort(waiting_, {}, [](const Waiting& waiting) { return waiting.edge.symbol; });
  expectations.waiting = pool_.copy(waiting_);
  return expectations;
}

Parser::Prediction Parser::predict(std::vector<Symbol>& rules) {
  if (rules.empty()) return {};
  sort_unique(rules);
  const Id id = prediction_keys_.intern(rules);
  if (id < predictions_.size()) return predictions_[id];

  std::vector<Item> items;
  Uniques unique(items);
  for (Symbol rule : rules) unique.add({rules_.first_dot(rule), kThisSet});
  for (size_t i = 0; i < items.size(); ++i) {
    skip_nullable(items[i], unique);
    for (const Rules::DotEdge edge : rules_.dot(items[i].dot).edges) {
      if (rules_.symbol(edge.symbol).is_rule) unique.add({rules_.first_dot(edge.symbol), kThisSet});
    }
  }
  std::vector<Symbol> terminals;
  const Expectations expectations = expectations_of(items, rules, terminals);
  sort_unique(terminals);
  return predictions_.emplace_back(Prediction{expectations, pool_.copy(terminals)});
}

const Parser::Terminals* Parser::intern_terminals(std::span<const Symbol> all) {
  const Id id = terminal_keys_.intern(all);
  if (id < terminals_.size()) return terminals_[id];
  Terminals& terminals = *new (pool_.make<Terminals>(1).data()) Terminals{};
  terminals.id = id;
  terminals.all = terminals.unlisted = pool_.copy(all);
  for (Symbol terminal : all) terminals.first_bytes |= rules_.grammar().first(rules_.symbol(terminal).node);
  if (all.size() > kManyTerminals) {
    std::vector<Symbol> unlisted;
    std::vector<Keyword> keywords;
    for (Symbol terminal : all) {
      const auto text = pool_.copy(encode_utf8(rules_.grammar().literal(rules_.symbol(terminal).node)));
      text.empty() ? unlisted.push_back(terminal)
                   : keywords.push_back({{text.data(), text.size()}, terminal});
      meter_.charge(2 + text.size() / 8);
    }
    std::ranges::sort(keywords, {}, &Keyword::text);
    terminals.unlisted = pool_.copy(unlisted);
    terminals.keywords = pool_.copy(keywords);
  }
  return terminals_.emplace_back(&terminals);
}

Id Parser::intern_core(std::span<const Item> items) {
  core_key_.clear();
  for (const Item item : items) core_key_.insert(core_key_.end(), {item.dot, item.slot});
  const Id id = core_keys_.intern(core_key_);
  if (id < cores_.size()) return id;

  Core& core = *new (pool_.make<Core>(1).data()) Core{};
  core.items = pool_.copy(items);
  for (size_t i = 0; i < items.size(); ++i) {
    core_key_[2 * i] = rules_.representative(items[i].dot);
    core.accepts |= items[i].slot == kNoOrigin && rules_.dot(items[i].dot).accepts;
  }
  core.core_class = core_classes_.intern(core_key_);
  wanted_rules_.clear();
  wanted_terminals_.clear();
  core.own = expectations_of(items, wanted_rules_, wanted_terminals_);
  const Prediction prediction = predict(wanted_rules_);
  core.predicted = prediction.expectations;
  wanted_terminals_.insert(wanted_terminals_.end(), prediction.terminals.begin(), prediction.terminals.end());
  sort_unique(wanted_terminals_);
  rules_.add_ignored(wanted_terminals_, core.accepts);
  core.terminals = intern_terminals(wanted_terminals_);
  meter_.charge(wanted_terminals_.size() / 2);
  cores_.push_back(&core);
  return id;
}

EarleySet Parser::intern_set(std::vector<Item>& items) {
  sort_unique(items);
  set_key_.assign(1, kNone);
  IdMap slots;
  for (Item& item : items) {
    if (item.slot == kNoOrigin) continue;
    const Id origin = item.slot;
    const Id fresh = Id(set_key_.size() - 1);
    item.slot = items.size() > kFewItems
                    ? slots.memo({origin}, [&] { return fresh; })
                    : Id(std::find(set_key_.begin() + 1, set_key_.end(), origin) - set_key_.begin() - 1);
    if (item.slot == fresh) set_key_.push_back(origin);
  }
  set_key_[0] = intern_core(items);
  meter_.charge(2 + 2 * items.size());
  return sets_.intern(set_key_);
}

Parser::Effect Parser::effect(Id core, Symbol symbol, Lexeme lexeme) {
  return effects_[effect_ids_.memo({core, symbol, lexeme}, [&] {
    effects_.push_back(compute_effect(*cores_[core], symbol, lexeme));
    return Id(effects_.size() - 1);
  })];
}

Parser::Effect Parser::compute_effect(const Core& core, Symbol symbol, Lexeme lexeme) {
  advanced_.clear();
  finished_.clear();
  Uniques items(advanced_);
  Uniques finished(finished_);
  const auto advance_over = [&](Symbol over) {
    for (const Expectations& expectations : {core.own, core.predicted}) {
      for (const Waiting& waiting : expectations.waiting_for(over)) {
        items.add({rules_.after(waiting.item.dot, waiting.edge, lexeme), waiting.item.slot});
      }
    }
  };
  advance_over(symbol);
  for (size_t i = 0; i < advanced_.size(); ++i) {
    const Item item = advanced_[i];
    meter_.charge(4);
    skip_nullable(item, items);
    if (item.slot == kNoOrigin || !rules_.dot(item.dot).accepts) continue;
    const size_t known = finished_.size();
    finished.add({rules_.rule_of(item.dot), item.slot});
    if (item.slot == kThisSet && finished_.size() > known) advance_over(rules_.rule_of(item.dot));
  }
  std::erase_if(advanced_,
                [&](Item item) { return item.slot != kNoOrigin && rules_.dot(item.dot).edges.empty(); });
  std::erase_if(finished_, [&](Finished rule) { return rule.slot == kThisSet; });
  return {pool_.copy(advanced_), pool_.copy(finished_), callers_of(core, advanced_)};
}

// The core's own items that wait, directly or through predictions, for those of `items` that begin in its
// set.
std::span<const Parser::Item> Parser::callers_of(const Core& core, std::span<const Item> items) {
  if (core.items.size() == 1) return core.items;
  awaited_.clear();
  callers_.clear();
  Uniques awaited(awaited_);
  for (const Item item : items) {
    if (item.slot == kThisSet) awaited.add(rules_.rule_of(item.dot));
  }
  for (size_t i = 0; i < awaited_.size(); ++i) {
    for (const Waiting& waiting : core.own.waiting_for(awaited_[i])) callers_.push_back(waiting.item);
    for (const Waiting& waiting : core.predicted.waiting_for(awaited_[i]))
      awaited.add(rules_.rule_of(waiting.item.dot));
  }
  meter_.charge(awaited_.size() + callers_.size());
  sort_unique(callers_);
  return callers_.empty() || callers_.size() == core.items.size() ? core.items : pool_.copy(callers_);
}

// Moves `step` past the sets in which finishing its rule does nothing but finish one more.
Parser::Effect Parser::follow_chain(Step& step) {
  chain_.clear();
  for (;;) {
    const Effect result = effect(sets_[step.first][0], step.second, kNone);
    if (!result.items.empty() || result.finished.size() != 1) {
      if (chain_.size() >= kLongChain || (!chain_.empty() && reads_.back() == kNone)) {
        for (const auto& [set, rule] : chain_) chain_ids_.put({set, rule}, Id(chain_ends_.size()));
        chain_ends_.push_back(step);
      }
      reads_.push_back(step.first);
      return result;
    }
    meter_.charge();
    const Id known = chain_ids_.find({step.first, step.second});
    reads_.push_back(known == kNone ? step.first : kNone);
    chain_.push_back(step);
    step = known == kNone ? Step{links(step.first)[result.finished[0].slot], result.finished[0].rule}
                          : chain_ends_[known];
  }
}

// Adds items of a set, with sets in place of their slots. Those that begin there get `origin`.
void Parser::add_items(std::vector<Item>& to, EarleySet set, std::span<const Item> items, EarleySet origin) {
  const Ids origins = links(set).ids;
  for (const auto [dot, slot] : items) {
    to.push_back({dot, slot == kThisSet ? Id(origin) : slot == kNoOrigin ? kNoOrigin : origins[slot]});
  }
}

// Makes one item of those that differ only in how many rounds of a loop are left.
void Parser::join_counts(std::vector<Item>& items) {
  const auto first =
      std::partition(items.begin(), items.end(), [&](Item item) { return !rules_.has_count(item.dot); });
  if (first == items.end()) return;
  std::ranges::sort(first, items.end(), {},
                    [&](Item item) { return std::tuple(item.slot, rules_.rule_of(item.dot), item.dot); });
  auto last = first;
  for (auto next = first + 1; next != items.end(); ++next) {
    const bool may_join = next->slot == last->slot && rules_.has_count(last->dot);
    const Dot joined = may_join ? rules_.join_counts(last->dot, next->dot) : kNone;
    joined == kNone ? void(*++last = *next) : void(last->dot = joined);
  }
  items.erase(last + 1, items.end());
}

// Items that differ only in their origins become one too, whose origin is merged in turn. Otherwise loops
// within loops over an ambiguous text would keep an item for each way to cut it.
EarleySet Parser::merge(std::span<const EarleySet> sets, uint32_t depth) {
  return merges_.memo({merge_keys_.intern(sets)}, [&] {
    std::vector<Item> items, merged;
    for (EarleySet set : sets) add_items(items, set, core(set).items, set);
    meter_.charge(items.size());
    if (depth == kMaxMergeDepth) return intern_set(items);
    join_counts(items);
    sort_unique(items);
    std::vector<EarleySet> origins;
    for (size_t i = 0; i < items.size(); ++i) {
      origins.push_back(EarleySet(items[i].slot));
      if (i + 1 < items.size() && items[i + 1].dot == items[i].dot) continue;
      merged.push_back({items[i].dot, origins.size() == 1 ? origins[0] : merge(origins, depth + 1)});
      origins.clear();
    }
    return intern_set(merged);
  });
}

Parser::Scan Parser::compute_scan(EarleySet set, Symbol terminal, Lexeme lexeme) {
  scanned_.clear();
  reads_.clear();
  steps_.clear();
  Uniques steps(steps_);
  const auto apply = [&](EarleySet at, const Effect& result) {
    EarleySet origin = at;
    if (result.callers.size() < core(at).items.size()) {
      origin_items_.clear();
      add_items(origin_items_, at, result.callers, at);
      origin = intern_set(origin_items_);
    }
    add_items(scanned_, at, result.items, origin);
    for (const auto [rule, slot] : result.finished) steps.add({links(at)[slot], rule});
    meter_.charge(1 + 2 * result.items.size() + 2 * result.finished.size());
  };
  apply(set, effect(sets_[set][0], terminal, lexeme));
  for (size_t i = 0; i < steps_.size(); ++i) {
    Step step = steps_[i];
    const Effect result = follow_chain(step);
    apply(step.first, result);
  }
  sort_unique(reads_);
  if (reads_.size() > kMaxReads) reads_.assign(1, kNone);
  const auto reads = pool_.copy(reads_);
  return {intern_set(scanned_), reads};
}

Parser::Scan Parser::scan(EarleySet set, Symbol terminal, Lexeme lexeme) {
  if (rules_.symbol(terminal).is_ignored) return {set, {}};
  return scans_[scan_ids_.memo({set, terminal, lexeme}, [&] {
    scans_.push_back(compute_scan(set, terminal, lexeme));
    return Id(scans_.size() - 1);
  })];
}

size_t Parser::bytes() const {
  return core_keys_.bytes() + core_classes_.bytes() + prediction_keys_.bytes() + sets_.bytes() +
         merge_keys_.bytes() + merges_.bytes() + terminal_keys_.bytes() + bytes_of(terminals_) +
         bytes_of(cores_) + bytes_of(predictions_) + bytes_of(effects_) + bytes_of(scans_) +
         bytes_of(chain_ends_) + effect_ids_.bytes() + scan_ids_.bytes() + chain_ids_.bytes() + pool_.bytes();
}

}  // namespace ost
