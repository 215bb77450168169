// What one lexer state does to the vocabulary, computed once and shared by every grammar.
//
// A *leftover* is a set of token suffixes; the whole vocabulary is one. Splitting a leftover by a state
// gives the tokens that stay inside the terminal, and, for those that finish it and go on, a smaller
// leftover for each boundary. That one is split in turn by whatever terminal the parser offers next,
// so tokens end up grouped by the sequence of terminals that they hold. A token that stays is allowed however
// else it could be read, so the leftovers need not have it. Otherwise a terminal that can end anywhere, such
// as free text, would cut every token at every byte.
//
// The plain way is to walk the trie. Five short cuts keep new states cheap:
// - A state that takes any run of some class of characters (up to some length) takes those tokens
//   from a bitmap, and walks only towards tokens that have other live bytes. So too after a
//   first byte that begins many tokens, such as the space.
// - "A string but not these texts" is the split of the string, less what a walk along them finds.
// - A literal follows one path, and all literals that leave the trie at the same token share a split.
// - Counts beyond the reach of a token are clamped.
// - If a small maximum and none at all give the same split, so does every count between them.
#pragma once

#include "vocabulary/runs.h"
#include "vocabulary/token_sets.h"

namespace ost {

enum Leftover : Id {};

class Splitter {
 public:
  static constexpr Leftover kWholeTokens{0};

  struct Exit {
    Leftover leftover;
    Boundary boundary;
  };
  struct Split {
    TokenSet stay = kNoTokens;
    bool finishes = false;  // Whether any token reaches the end of the terminal.
    std::span<const Exit> exits;
  };

  Splitter(const Vocabulary& vocabulary, Lexer& lexer, TokenSets& token_sets, Meter& meter);

  // Ending the terminal before the first byte is the caller's business.
  Split split(Leftover leftover, LexerState state) { return splits_[split_id(leftover, state)]; }
  // The same, without the tokens under these nodes of the leftover's trie, which come in order.
  Split split_without(Leftover leftover, LexerState state, Ids nodes) {
    return splits_[without(leftover, split_id(leftover, state), nodes)];
  }
  // Of the whole tokens that stay in the terminal: those after which it can end within so many bytes, and of
  // the others, those inside which it could have ended.
  struct NearEnd {
    TokenSet in_time, may_leave;
  };
  NearEnd stay_near_end(LexerState state, uint32_t bytes);
  const ByteSet& first_bytes(Leftover leftover) const { return leftovers_[leftover].first_bytes; }
  // The suffixes of a leftover are the subtrees of its *heads* in a trie, each with the head's label in
  // front.
  const Trie& trie(Leftover leftover) const { return *tries_[leftovers_[leftover].trie]; }
  Ids heads(Leftover leftover) const { return leftovers_[leftover].heads; }
  Ids heads(Leftover leftover, uint8_t label) const;
  // What is left of the suffixes that go on past a node of the leftover's trie.
  Leftover below(Leftover leftover, Id node);
  std::vector<Trie::Entry> entries(Leftover leftover) const { return entries(leftovers_[leftover]); }
  size_t bytes() const;

 private:
  static constexpr Id kEmptySplit = 0;

  struct Suffixes {
    Id trie;
    Ids heads;  // In the order of their labels.
    ByteSet first_bytes;
    bool has_one_head_a_label = false;
  };
  struct Visit {
    Id node;
    LexerState state;         // After the node's label.
    Id run;                   // In a walk: the one of `runs_` that the path is still in, or kNone.
    uint32_t chars = 0;       // How many characters of that run the path has.
    LexerState base = kNone;  // In a comparison: the other state.
  };

  Id split_id(Leftover leftover, LexerState state);
  Id split_literal(Leftover leftover, LexerState state);
  Id split_between_counts(Leftover leftover, LexerState state);
  Id walk(Leftover leftover, LexerState state);
  Id finish_walk(Id trie, TokenSet stay, bool finishes);
  Id subtract(Leftover leftover, LexerState state, LexerState base);
  Id without(Leftover leftover, Id split, Ids nodes);
  Id remove_subtrees(Leftover leftover, Id split, Ids nodes);

  std::vector<Trie::Entry> entries(const Suffixes& suffixes) const;
  std::optional<Run> run_of(LexerState state, uint32_t reach);
  TokenSet run_after(Id trie, Id head, const Run& run);
  Digest loop_digest(LexerState state);
  template <class Take>
  void for_each_head(const Suffixes& suffixes, LexerState state, Take take);
  Leftover intern_leftover(Id trie, std::vector<Id>& heads);
  Id intern_split(TokenSet stay, bool finishes, std::span<const Exit> exits);

  const Vocabulary& vocabulary_;
  Lexer& lexer_;
  TokenSets& token_sets_;
  Meter& meter_;
  std::vector<const Trie*> tries_;
  std::vector<std::unique_ptr<Trie>> own_tries_;
  size_t trie_bytes_ = 0;
  Interner<Leftover> leftover_keys_;
  Interner<> split_keys_, run_keys_, removals_;
  std::vector<Suffixes> leftovers_;
  std::vector<Split> splits_;
  std::vector<Digest> loop_digests_;
  std::vector<NearEnd> near_ends_;
  Table<Run> found_runs_;
  IdMap memo_, literal_memo_, run_memo_, found_run_memo_, removal_memo_, loop_memo_, near_end_memo_,
      below_memo_;
  Pool pool_;
  // Scratch.
  std::vector<Visit> pending_;
  std::vector<Run> runs_;  // From the first byte, or from after a head.
  std::vector<TokenSet> run_tokens_;
  std::vector<Token> stay_;
  std::vector<std::pair<Boundary, Id>> finished_;  // Each with a head.
  std::vector<Id> key_;
};

}  // namespace ost
