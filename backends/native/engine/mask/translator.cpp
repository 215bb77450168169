#include "mask/translator.h"

namespace ost {

Translator::CanonicalCore Translator::canonical(CoreClass core_class) {
  if (core_class >= canonical_cores_.size()) canonical_cores_.resize(core_class + 1);
  if (canonical_cores_[core_class].fingerprint != 0) return canonical_cores_[core_class];
  const Ids key = parser_.items_of_class(core_class);
  std::vector<std::pair<uint64_t, Id>> items;
  for (size_t i = 0; i < key.size(); i += 2) items.emplace_back(rules_.fingerprint(Dot(key[i])), key[i + 1]);
  std::ranges::sort(items);
  std::vector<Id> slots;
  Fingerprint whole;
  for (auto [dot, slot] : items) {
    if (slot != Parser::kNoOrigin) {
      const Id number = Id(std::ranges::find(slots, slot) - slots.begin());
      if (number == slots.size()) slots.push_back(slot);
      slot = number;
    }
    whole.add(dot).add(slot);
    meter_.charge(1 + slots.size() / 16);
  }
  return canonical_cores_[core_class] = {std::max(whole.value, DecisionTrees::kFirstCore), pool_.copy(slots)};
}

EarleySet Translator::follow(EarleySet set, Id slot) {
  meter_.charge();
  const Ids slots = canonical(parser_.core(set).core_class).live_slots;
  return slot < slots.size() ? parser_.links(set)[slots[slot]] : kNone;
}

uint64_t Translator::fingerprint(const Question& question, CoreClass core_class, Id topic) {
  Fingerprint whole;
  whole.add(lexicon_.splitter.fingerprint(question.leftover))
      .add(lexicon_.lexer.fingerprint(question.boundary));
  return whole.add(question.unrecorded).add(canonical(core_class).fingerprint).add(topic).value;
}

TokenSet Translator::look_up(const Question& question, std::vector<EarleySet>& reads) {
  if (!snapshot_) return kNone;
  const Id tree = snapshot_->tree(fingerprint(question, parser_.core(reads.back()).core_class, kWholeAnswer));
  const Id answer = tree == kNone ? kNone : snapshot_->trees.look_up(tree, *this, reads, reads.size() - 1);
  return answer == kNone ? kNone : import_set(answer);
}

TokenSet Translator::local_part(const Question& question, CoreClass core_class) {
  const Id tree = snapshot_ ? snapshot_->tree(fingerprint(question, core_class, kLocalPart)) : kNone;
  return tree == kNone || snapshot_->trees.answer(tree) == kNone ? kNone
                                                                 : import_set(snapshot_->trees.answer(tree));
}

bool Translator::is_deep(const Question& question, CoreClass core_class, Node terminal) {
  return snapshot_->tree(fingerprint(question, core_class, terminal)) != kNone;
}

TokenSet Translator::import_set(Id set) {
  return imported_.memo({set}, [&] {
    Meter::Nested nested(meter_);
    const TokenSetForm form = snapshot_->form(set);
    if (form == kDense) return lexicon_.token_sets.of_mask(snapshot_->items(set));
    const Ids saved = snapshot_->items(set);
    meter_.charge(1 + saved.size() / 4);
    if (form == kList) {
      std::vector<Token> tokens;
      append(tokens, IdList<Token>{saved});
      return lexicon_.token_sets.of_tokens(tokens);
    }
    std::vector<TokenSet> items;
    for (Id item : saved) items.push_back(import_set(item));
    return form == kUnion ? masks_.unite(items, 0) : masks_.unchecked(masks_.unite(items, 0));
  });
}

Id Translator::export_set(TokenSet set, Snapshot& snapshot, IdMap& exported) {
  return exported.memo({set}, [&] {
    Meter::Nested nested(meter_);
    if (form_of(set) == kList || form_of(set) == kDense)
      return snapshot.add_set(form_of(set), lexicon_.token_sets[set]);
    std::vector<Id> items;
    for (TokenSet part : masks_.parts(set)) items.push_back(export_set(part, snapshot, exported));
    return snapshot.add_set(form_of(set), items);
  });
}

Snapshot Translator::take_snapshot(const DecisionTrees& trees, std::span<const Root> roots, size_t max_sets) {
  // For each live node: its copy, and the path to it as a list of cores that runs backwards.
  struct Copy {
    Id node = kNone;
    CoreClass core_class = kNone;
    Id path_length = 1;
    Id previous = kNone;  // The live node that put the core before this one on the path.
  };
  Snapshot snapshot;
  std::vector<Copy> copies(trees.size());
  IdMap exported;
  for (const auto& [tree, question, core_class, local, deep_terminals] : roots) {
    copies[tree] = {snapshot.add_tree(fingerprint(question, core_class, kWholeAnswer)), core_class};
    if (local == kNone || deep_terminals.empty()) continue;
    const Id set = export_set(local, snapshot, exported);
    snapshot.trees.set_answer(snapshot.add_tree(fingerprint(question, core_class, kLocalPart)), set);
    for (Node terminal : deep_terminals) snapshot.add_tree(fingerprint(question, core_class, terminal));
  }
  const std::vector<DecisionTrees::Edge> edges = trees.edges();
  for (Id node = 0; node < trees.size(); ++node) {
    if (auto [parent, link, observation] = edges[node]; parent != kNone) {
      if (copies[parent].node == kNone ||
          (observation >= DecisionTrees::kFirstCore && copies[parent].path_length == max_sets))
        continue;
      Id owner = parent;
      while (copies[owner].path_length > link.from + 1) owner = copies[owner].previous;
      const Ids slots = canonical(copies[owner].core_class).live_slots;
      link.slot = Id(std::ranges::find(slots, link.slot) - slots.begin());
      copies[node] = copies[parent];
      if (observation >= DecisionTrees::kFirstCore) {
        copies[node] = {kNone, CoreClass(observation - DecisionTrees::kFirstCore),
                        copies[parent].path_length + 1, parent};
        observation = canonical(copies[node].core_class).fingerprint;
      }
      copies[node].node = snapshot.trees.child(copies[parent].node, link, observation);
    }
    if (trees.answer(node) == kNone) continue;
    snapshot.trees.set_answer(copies[node].node,
                              export_set(TokenSet(trees.answer(node)), snapshot, exported));
  }
  return snapshot;
}

}  // namespace ost
