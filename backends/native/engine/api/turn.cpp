#include "api/turn.h"

#include <utility>

namespace ost {
namespace {

// A slice or a turn counts two if another thread waits for it, and takes one off if not. So a grammar can
// keep others waiting for a millisecond or two.
constexpr uint32_t kPatience = 16;
// It may add this part of `cache_bytes` to the shared lexicon, and always kSmallShare.
constexpr size_t kShares = 16, kSmallShare = 4 << 20;
// A table that doubles does so for everyone, so no more than this is blamed on one slice.
constexpr size_t kLargestGrowth = 256 << 10;

// Even the short steps of a grammar with more tables than this are worth running beside another thread's.
constexpr size_t kLargeTables = 256 << 10;

}  // namespace

void Turn::claim_lexicon() {
  for (;;) {
    std::shared_ptr<ClaimedLexicon> lexicon = grammar_.tables_            ? grammar_.tables_->lexicon
                                              : grammar_.has_own_lexicon_ ? nullptr
                                                                          : engine_.shared_;
    if (!lexicon) {
      lexicon = std::make_shared<ClaimedLexicon>(engine_.vocabulary());
      if (!grammar_.has_own_lexicon_) engine_.shared_ = lexicon;
    }
    lexicon->claim.wait(host_);
    if (lexicon->claim.is_free()) {
      lexicon->claim.take();
      lexicon_ = std::move(lexicon);
      return;
    }
    if (lexicon == engine_.shared_) engine_.retire_shared(host_);
    grammar_.drop_tables(host_);
  }
}

void Turn::take_claims_if_brief() {
  if (!std::exchange(brief_tables_, nullptr)) return;
  tables_ = grammar_.tables_;
  lexicon_ = tables_->lexicon;
  grammar_.claim_.take();
  lexicon_->claim.take();
}

void Turn::begin(uint64_t build_work) {
  grammar_.claim_.take();
  claim_lexicon();
  lexicon_->meter.begin(this);
  lexicon_->meter.allow(build_work, "compile_work");
  tables_ = grammar_.tables_ ? grammar_.tables_ : std::make_shared<Tables>(grammar_.grammar_, lexicon_);
  if (grammar_.bytes_ > kLargeTables && host_.has_company()) checkpoint();
}

void Turn::count_growth() {
  const size_t before = std::exchange(lexicon_->counted_bytes, lexicon_->bytes());
  grammar_.shared_growth_ +=
      std::min(lexicon_->counted_bytes - std::min(before, lexicon_->counted_bytes), kLargestGrowth);
  lexicon_->uncounted_work = 0;
}

void Turn::count_waiting() {
  uint32_t& slices = grammar_.slices_in_the_way_;
  slices = lexicon_->claim.is_wanted() ? slices + 2 : slices - (slices > 0);
}

void Turn::checkpoint() {
  take_claims_if_brief();
  host_.checkpoint();
  if (grammar_.has_own_lexicon_) return;
  count_growth();
  count_waiting();
  const size_t share = std::max<size_t>(engine_.limits().cache_bytes / kShares, kSmallShare);
  if (grammar_.slices_in_the_way_ > kPatience || grammar_.shared_growth_ > share) throw Crowded{};
}

void Turn::release() {
  take_claims_if_brief();
  host_.resume();
  grammar_.claim_.release();
  if (!lexicon_) return;
  count_growth();
  count_waiting();
  if (lexicon_ == engine_.shared_) engine_.shared_bytes_ = lexicon_->counted_bytes;
  lexicon_->claim.release();
}

void Turn::finish() {
  release();
  grammar_.attach_tables(std::move(tables_));
  grammar_.needed_bytes_ += needed_bytes_;
  engine_.needed_bytes_ += needed_bytes_;
  if (!grammar_.has_own_lexicon_ && lexicon_ != engine_.shared_) grammar_.evict(host_);
  engine_.trim(host_);
}

void Turn::fail() {
  release();
  if (!lexicon_) return;  // It was only waiting, and has written nothing.
  grammar_.drop_tables(host_);
  if (tables_) host_.discard(tables_, tables_->bytes());
  if (lexicon_ != engine_.shared_) host_.discard(lexicon_, lexicon_->counted_bytes);
  engine_.trim(host_);
}

}  // namespace ost
