#include "parser/parser.h"

namespace ost {
namespace {

constexpr size_t kMaxReads = 48;   // A scan that depends on more sets is not likely to be met again.
constexpr size_t kLongChain = 12;  // A shorter chain of right recursion is not worth remembering.
constexpr size_t kShortList = 24, kFewItems = 64;  // Up to here, a linear search beats a hash table.

// Appends to a list that serves as a set. Short lists, the usual ones, need no index.
template <class Pair>
class Uniques {
 public:
  explicit Uniques(std::vector<Pair>& list) : list_(list) {}

  void add(Pair pair) {
    if (list_.size() < kShortList) {
      if (std::ranges::find(list_, pair) == list_.end()) list_.push_back(pair);
      return;
    }
    for (; indexed_ < list_.size(); ++indexed_) index_.add(key(list_[indexed_]));
    if (index_.find(key(pair)) == kNone) list_.push_back(pair);
  }

 private:
  static IdMap::Key key(Pair pair) {
    const auto [a, b] = pair;
    return {a, b};
  }

  std::vector<Pair>& list_;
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
  core.terminals = pool_.copy(wanted_terminals_);
  meter_.charge(core.terminals.size() / 2);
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
      for (const Waiting& waiting : std::ranges::equal_range(
               expectations.waiting, over, {}, [](const Waiting& w) { return w.edge.symbol; })) {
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
  return {pool_.copy(advanced_), pool_.copy(finished_)};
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

// Adds items of a set to `scanned_`, with sets in place of their slots.
void Parser::add_items(EarleySet set, std::span<const Item> items) {
  const Ids origins = links(set).ids;
  for (const auto [dot, slot] : items) {
    scanned_.push_back({dot, slot == kThisSet ? Id(set) : slot == kNoOrigin ? kNoOrigin : origins[slot]});
  }
}

EarleySet Parser::merge(std::span<const EarleySet> sets) {
  const Id id = merge_keys_.intern(sets);
  if (id < merges_.size()) return merges_[id];
  scanned_.clear();
  for (EarleySet set : sets) add_items(set, core(set).items);
  meter_.charge(scanned_.size());
  return merges_.emplace_back(intern_set(scanned_));
}

Parser::Scan Parser::compute_scan(EarleySet set, Symbol terminal, Lexeme lexeme) {
  scanned_.clear();
  reads_.clear();
  steps_.clear();
  Uniques steps(steps_);
  const auto apply = [&](EarleySet at, const Effect& result) {
    add_items(at, result.items);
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
         merge_keys_.bytes() + bytes_of(merges_) + bytes_of(cores_) + bytes_of(predictions_) +
         bytes_of(effects_) + bytes_of(scans_) + bytes_of(chain_ends_) + effect_ids_.bytes() +
         scan_ids_.bytes() + chain_ids_.bytes() + pool_.bytes();
}

}  // namespace ost
