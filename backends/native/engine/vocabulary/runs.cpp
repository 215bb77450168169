#include "vocabulary/runs.h"

namespace ost {
namespace {

constexpr unsigned kMinRunLeads = 12;     // A narrower class reaches few tokens anyway.
constexpr unsigned kMinPlainLeads = 130;  // Of about 145. With fewer, a check may find a wider class.
constexpr unsigned kFewLeads = 4, kMaxRetries = 4;
constexpr uint32_t kMinOpenRun = 10;  // Few tokens are longer.
// The check of a run ends at so many states, if it has come far enough to spare the walk nearly all tokens,
// or is a second try.
constexpr size_t kManyRunStates = 160, kFarEnough = 20;
constexpr size_t kMaxRunStates = 1000;  // Checking more would cost as much as the walk.

// The lead bytes of the characters that move to a state for which `test` holds.
template <class Target, class Test>
ByteSet leads_where(Moves<Target> moves, Test test) {
  ByteSet leads;
  for (size_t i = 0; i < moves.size(); ++i) {
    if (test(moves[i].target)) leads.add(lead_of(moves[i].first), lead_of(last_of(moves, i)));
  }
  return leads;
}

// The lead bytes all of whose characters stand for themselves and move to a state for which `test` holds.
template <class Test>
ByteSet whole_leads(Lexer& lexer, LexerState state, Test test) {
  ByteSet refused = leads_where(lexer.char_moves(state), [&](LexerState target) { return !test(target); });
  refused.add(0x80, 0xC1);
  refused.add(0xF5, 0xFF);
  if (lexer.escapes(state)) {
    refused.add(0, ' ' - 1);
    refused.add('"');
    refused.add('\\');
  }
  return ~refused;
}

bool is_alive(LexerState state) { return state != Lexer::kDead; }

// Of the bytes that begin the `others` characters, those by which a token can leave a run.
Digest ways_out(Lexer& lexer, LexerState state, const ByteSet& leads, ByteSet others) {
  if (lexer.escapes(state)) {
    ByteSet controls;
    controls.add(0, ' ' - 1);
    others = others & ~controls;
    others.add('"');
    others.add('\\');
  }
  return digest_touching(others & ~leads);
}

// Whether so few tokens have any of these bytes that they are best left to the walk.
bool are_rare(const ByteSet& bytes) {
  ByteSet common;
  common.add('a', 'z');
  common.add(' ');
  return bytes.count() <= kFewLeads && !(bytes & common).any();
}

// Goes breadth first through the states that runs reach, until one of them refuses a character. If that is
// only a rare one, such as the end of a marker in free text, it starts again without it.
std::optional<Run> check_run(Lexer& lexer, LexerState start, const ByteSet& leads, uint32_t reach,
                             unsigned retries = kMaxRetries) {
  if (leads.count() < kMinRunLeads) return {};
  std::vector<CharRange> ranges;
  leads.for_each([&](unsigned lead) { ranges.push_back(chars_of_lead(lead)); });
  normalize(ranges);
  Run run{leads, kUnbounded, false, {}};
  ByteSet others;
  IdMap seen;
  size_t visited = 0;
  bool has_rejoined = false, ends_inside = false;
  std::vector<LexerState> layer{start}, next;
  for (uint32_t length = 0; length <= reach && !layer.empty(); ++length, layer.swap(next)) {
    next.clear();
    ByteSet refused;
    for (LexerState state : layer) {
      ends_inside |= length > 0 && (lexer.follow(state) & leads).any();
      if (length > 0) others |= lexer.follow(state);
      const StateMoves moves = lexer.char_moves(state);
      others |= leads_where(moves, is_alive);
      for (const CharRange range : ranges) {
        for (size_t i = move_index(moves, range.first); i < moves.size() && moves[i].first <= range.last;
             ++i) {
          next.push_back(moves[i].target);
          if (moves[i].target == Lexer::kDead)
            refused.add(lead_of(std::max(moves[i].first, range.first)),
                        lead_of(std::min(last_of(moves, i), range.last)));
        }
      }
    }
    if (retries > 0 && refused.any() && are_rare(refused)) {
      if (auto narrower = check_run(lexer, start, leads & ~refused, reach, retries - 1)) return narrower;
    }
    sort_unique(next);
    visited += next.size();
    if (next[0] == Lexer::kDead ||
        visited > (length < kFarEnough && retries == kMaxRetries ? kMaxRunStates : kManyRunStates)) {
      run.max_chars = length;
      if (next.back() == Lexer::kDead && !has_rejoined && !ends_inside) break;  // Every longer run dies.
      if (length < kMinOpenRun) return {};
      run.is_open = true;
      break;
    }
    has_rejoined |= std::erase_if(next, [&](LexerState state) { return !seen.add({state}); }) > 0;
  }
  if (run.max_chars == kUnbounded && !layer.empty()) {
    run.max_chars = reach;
    run.is_open = true;
  }
  // Once the terminal has ended, any byte may come.
  run.others = ends_inside ? digest_touching(~leads) : ways_out(lexer, start, leads, others);
  return run;
}

// A search that is not anchored has a great many states, and all of them take whatever it could skip.
// Inside a string, none of them can end the terminal.
std::optional<Run> plain_run(Lexer& lexer, LexerState state, const ByteSet& live) {
  if (!lexer.in_json_string(state)) return {};
  const ByteSet leads =
      live & ~leads_where(lexer.loop_moves(state), [](Pattern rest) { return rest == Patterns::kNothing; });
  if (leads.count() < kMinPlainLeads) return {};
  return Run{leads, kUnbounded, false, ways_out(lexer, state, leads, ByteSet::all())};
}

}  // namespace

std::optional<Run> find_run(Lexer& lexer, LexerState state, uint32_t reach) {
  if (!lexer.between_chars(state) ||
      (lexer.edges(state).size() == 1 && lexer.edges(state)[0].first == lexer.edges(state)[0].last))
    return {};
  const ByteSet live = whole_leads(lexer, state, is_alive);
  if (auto run = plain_run(lexer, state, live)) return run;
  if (auto run = check_run(lexer, state, live, reach)) return run;
  // Letters are what most tokens are made of, so try the characters that go where they go.
  ByteSet tried = live;
  for (const uint8_t letter : {'e', 'q'}) {
    const LexerState target = lexer.step(state, letter);
    if (target == Lexer::kDead) continue;
    const ByteSet alike = whole_leads(lexer, state, [&](LexerState other) { return other == target; });
    if (alike == live || alike == tried) continue;
    if (auto run = check_run(lexer, state, tried = alike, reach)) return run;
  }
  return {};
}

Digest find_loop(Lexer& lexer, LexerState state) {
  if (std::ranges::none_of(lexer.edges(state), [&](Edge edge) { return edge.target == state; })) return {};
  return digest_within(whole_leads(lexer, state, [&](LexerState target) { return target == state; }));
}

}  // namespace ost
