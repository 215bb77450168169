#include "classifier.h"

namespace ost {
namespace {

constexpr uint64_t kMaxMisses = 6000;

// Whether an unrecorded value could rule out anything at all that this core offers.
bool doubts_all(const Question& question, const Parser::Core& core) {
  return question.blind && (core.own.is_fragile || core.predicted.is_fragile);
}

}  // namespace

Classifier::Classifier(Rules& rules, Parser& parser, Lexicon& lexicon, Masks& masks, const Snapshot* snapshot,
                       Work& work)
    : rules_(rules),
      parser_(parser),
      splitter_(lexicon.splitter),
      masks_(masks),
      link_(rules, parser, lexicon, masks, snapshot, work),
      work_(work) {}

TokenSet Classifier::allowed(const Question& question, Set set) {
  reads_.clear();
  parts_.clear();
  last_miss_ = misses_ + kMaxMisses;
  try {
    return classify(question, set);
  } catch (GiveUp) {
    return kNone;
  }
}

// Leaves on `reads_` the sets that decided the answer, `set` first, or kNone among them if they are too many.
TokenSet Classifier::classify(const Question& question, Set set) {
  const IdMap::Key key{question.leftover, question.boundary * 2 + question.blind, parser_.core(set).likeness};
  const Id plan = plan_ids_.memo(key, [&] {
    plans_.push_back({forest_.add_tree()});
    return Id(plans_.size() - 1);
  });
  const size_t reads_start = reads_.size();
  reads_.push_back(set);
  Stack stack{parser_};
  TokenSet answer = forest_.look_up(plans_[plan].tree, stack, reads_, reads_start);
  if (answer != kNone) return answer;

  answer = deep_answers_.find({plan, set});
  if (answer == kNone) {
    answer = link_.look_up(question, reads_);
    if (answer == kNone) answer = work_out(question, set, plan);
    if (record(plans_[plan].tree, reads_start, answer)) return answer;
    deep_answers_.put({plan, set}, answer);
  }
  reads_.push_back(kNone);
  return answer;
}

void Classifier::make_plan(Plan& plan, const Question& question, const Parser::Core& core) {
  const ByteSet first_bytes = splitter_.first_bytes(question.leftover);
  const size_t parts_start = parts_.size();
  steps_.clear();
  const TokenSet precomputed = link_.local_part(question, core.likeness);
  if (precomputed != kNone) parts_.push_back(precomputed);
  for (Symbol terminal : core.terminals) {
    const int first_byte = rules_.symbol(terminal).first_byte;
    if (first_byte >= 0 && !first_bytes.has(first_byte)) continue;
    if (precomputed != kNone && !link_.is_deep(question, core.likeness, rules_.symbol(terminal).node))
      continue;
    const Splitter::Split split =
        splitter_.split(question.leftover, rules_.start(terminal, question.boundary));
    const bool is_suspect = doubts_all(question, core) ||
                            (question.blind && split.finishes && rules_.symbol(terminal).is_distinct);
    const TokenSet stay = is_suspect ? masks_.suspect(split.stay) : split.stay;
    if (parts_.size() == parts_start || parts_.back() != stay) parts_.push_back(stay);
    if (!split.exits.empty()) steps_.push_back({terminal, split.exits, is_suspect});
  }
  work_.charge(2 + core.terminals.size());
  plan.stay = masks_.unite(parts_, parts_start);
  plan.steps = pool_.copy(steps_);
}

TokenSet Classifier::work_out(const Question& question, Set set, Id plan_id) {
  Work::Nested nested(work_);
  if (++misses_ > last_miss_) throw GiveUp{};
  const bool is_new = plans_[plan_id].stay == kNone;
  if (is_new) make_plan(plans_[plan_id], question, parser_.core(set));
  const Plan plan = plans_[plan_id];
  const size_t parts_start = parts_.size();
  const Ids links = parser_.links(set);
  std::vector<TokenSet> local_parts;
  std::vector<Step> deep_steps;
  for (const Step step : plan.steps) {
    const size_t first_read = reads_.size(), first_part = parts_.size();
    const Parser::Scan scan = parser_.scan(set, step.terminal, kNone);
    reads_.insert(reads_.end(), scan.reads.begin(), scan.reads.end());
    const bool blind = question.blind || rules_.symbol(step.terminal).is_distinct;
    for (const auto [leftover, boundary] : step.exits) {
      work_.charge(4);
      const TokenSet part = classify({leftover, boundary, blind}, scan.set);
      parts_.push_back(step.is_suspect ? masks_.suspect(part) : part);
    }
    work_.charge((reads_.size() - first_read) * links.size() / 64);
    const auto is_below = [&](Set read) {
      return read == kNone || std::ranges::find(links, read) != links.end();
    };
    if (!is_new || std::any_of(reads_.begin() + first_read, reads_.end(), is_below)) {
      if (is_new) deep_steps.push_back(step);
      continue;
    }
    // A step that crossed no link gives the same for every stack, so it is never taken again.
    local_parts.insert(local_parts.end(), parts_.begin() + first_part, parts_.end());
    parts_.resize(first_part);
    reads_.resize(first_read);
  }
  if (!local_parts.empty()) {
    local_parts.push_back(plan.stay);
    plans_[plan_id].stay = masks_.unite(local_parts, 0);
    plans_[plan_id].steps = pool_.copy(deep_steps);
  }
  parts_.push_back(plans_[plan_id].stay);
  return masks_.unite(parts_, parts_start);
}

// Files the answer, and cuts the reads down to the path: the sets that the scans made are not on it.
bool Classifier::record(Id node, size_t path_start, TokenSet answer) {
  read_.clear();
  bool is_deep = false;
  for (Set set : Ids(reads_).subspan(path_start + 1)) {
    is_deep |= set == kNone;
    if (set < reads_[path_start]) read_.push_back(set);  // Links point to older sets.
  }
  reads_.resize(path_start + 1);
  if (is_deep) return false;
  sort_unique(read_);
  Stack stack{parser_};
  size_t link_count = 0;
  for (Id from = 0; !read_.empty() && path_start + from < reads_.size(); ++from) {
    const Ids links = parser_.links(reads_[path_start + from]);
    for (Id slot = 0; slot < links.size(); ++slot) {
      if (!std::ranges::binary_search(read_, links[slot])) continue;
      if (++link_count > kMaxPathLinks) return false;
      const uint64_t observation = Forest::observe(links[slot], stack, reads_, path_start);
      if (observation >= Forest::kFirstCore) reads_.push_back(links[slot]);
      node = forest_.child(node, {from, slot}, observation);
    }
  }
  work_.charge(link_count);
  forest_.set_answer(node, answer);
  return true;
}

Snapshot Classifier::take_snapshot(size_t max_sets) {
  std::vector<SnapshotLink::Root> roots;
  plan_ids_.for_each([&](IdMap::Key key, Id plan) {
    roots.push_back({plans_[plan].tree, {key.a, key.b / 2, key.b % 2 != 0}, key.c, plans_[plan].stay, {}});
    for (const Step& step : plans_[plan].steps)
      roots.back().deep_terminals.push_back(rules_.symbol(step.terminal).node);
  });
  return link_.take_snapshot(forest_, roots, max_sets);
}

size_t Classifier::bytes() const {
  return link_.bytes() + bytes_of(plans_) + plan_ids_.bytes() + forest_.bytes() + deep_answers_.bytes() +
         pool_.bytes();
}

}  // namespace ost
