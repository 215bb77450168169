#include "survey.h"

namespace ost {
namespace {

constexpr size_t kMaxTerminalStates = 4096;
// So many visits in a row that teach nothing end the survey of a recursive grammar.
constexpr size_t kMaxFruitless = 20000;

Work& begun(Work& work, uint64_t limit) {
  work.begin(limit, "step_work", nullptr);
  return work;
}

}  // namespace

Survey::Survey(const Grammar& grammar, const Vocabulary& vocabulary, uint64_t step_work)
    : step_work_(step_work),
      lexicon_(vocabulary, begun(work_, step_work)),
      places_(grammar, lexicon_, nullptr, work_) {
  offer({places_.parser().first_set(), places_.rules().guards().first_boundary()});
}

// A hash of the cores within `depth` links.
uint64_t Survey::outline(Set set, size_t depth) {
  if (set >= outlines_.size()) outlines_.resize(set + 1);
  if (outlines_[set][depth] == 0) {
    Fingerprint hash;
    hash.add(places_.parser().core(set).likeness);
    for (Set origin : depth > 0 ? places_.parser().links(set) : Ids{}) hash.add(outline(origin, depth - 1));
    outlines_[set][depth] = hash.value;
  }
  return outlines_[set][depth];
}

void Survey::offer(Visit visit) {
  if (!offered_.add({visit.set, visit.boundary})) return;
  size_t novelty = kDepths;
  for (size_t depth = kDepths; depth-- > 0;) {
    const uint64_t hash = outline(visit.set, depth);
    if (!outlines_seen_.add({Id(hash), Id(hash >> 32), visit.boundary * Id(kDepths) + Id(depth)})) break;
    novelty = depth;
  }
  queues_[novelty].push_back(visit);
}

const Survey::Ends& Survey::ends(State start) {
  const auto [entry, is_new] = ends_.try_emplace(start);
  Ends& found = entry->second;
  if (!is_new) return found;
  Lexer& lexer = lexicon_.lexer;
  IdMap seen, exits_seen;
  std::vector<State> states{start};
  for (size_t i = 0; i < std::min(states.size(), kMaxTerminalStates); ++i) {
    begun(work_, step_work_);
    if (i > 0 && lexer.exit(states[i]) != kNone) found.boundaries.push_back(lexer.exit(states[i]));
    // Few tokens end inside a character or an escape, and following them would take long.
    if (i > 0 && lexer.between_chars(states[i])) {
      for (const Splitter::Exit exit : lexicon_.splitter.split(Splitter::kWholeTokens, states[i]).exits) {
        if (exits_seen.add({exit.leftover, exit.boundary})) found.exits.push_back(exit);
      }
    }
    const auto reach = [&](State state) {
      if (state != Lexer::kDead && seen.add({state})) states.push_back(state);
    };
    if (lexer.between_chars(states[i])) {
      for (const Move move : lexer.char_moves(states[i])) reach(move.target);
    }
    reach(lexer.step(states[i], '"'));
  }
  if (states.size() > kMaxTerminalStates) {
    has_gaps_ = true;
    if (!places_.rules().grammar().is_contextual()) found.boundaries.push_back(Lexer::kFree);
  }
  sort_unique(found.boundaries);
  return found;
}

bool Survey::step() {
  const auto queue = std::ranges::find_if(queues_, [](const auto& visits) { return !visits.empty(); });
  if (queue == queues_.end() || fruitless_ >= kMaxFruitless) return false;
  const Visit visit = queue->front();
  queue->pop_front();
  begun(work_, step_work_);
  Classifier& classifier = places_.classifier();
  const uint64_t misses = classifier.misses();
  classifier.allowed({Splitter::kWholeTokens, visit.boundary, false}, visit.set);
  for (Symbol terminal : places_.parser().core(visit.set).terminals) {
    const bool is_distinct = places_.rules().symbol(terminal).is_distinct;
    has_gaps_ |= is_distinct;  // Each value would lead to sets of its own.
    const Ends& possible = ends(places_.rules().start(terminal, visit.boundary));
    const Set next = places_.parser().scan(visit.set, terminal, kNone).set;
    for (const auto [leftover, boundary] : possible.exits)
      classifier.allowed({leftover, boundary, is_distinct}, next);
    for (Boundary boundary : possible.boundaries) offer({next, boundary});
  }
  fruitless_ = classifier.misses() == misses ? fruitless_ + 1 : 0;
  return true;
}

bool Survey::is_complete() const {
  return !has_gaps_ && std::ranges::all_of(queues_, [](const auto& visits) { return visits.empty(); });
}

size_t Survey::bytes() const {
  return lexicon_.bytes() + places_.bytes() + offered_.bytes() + outlines_seen_.bytes() + bytes_of(outlines_);
}

Snapshot Survey::take_snapshot() {
  begun(work_, uint64_t{1} << 62);  // It takes time in proportion to the tables.
  return places_.classifier().take_snapshot();
}

}  // namespace ost
