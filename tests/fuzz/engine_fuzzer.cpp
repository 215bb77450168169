// libFuzzer target for saved tables and the matcher. An input is 32 bytes of moves, then the tables.
// Whatever they hold, nothing may crash. A mask must also agree with `accept`, and be the same
// on the JSON tier as on the general engine.
#include <cstdlib>

#include "api/matcher.h"
#include "precompute/serialize.h"

namespace {

using namespace ost;

constexpr size_t kMoves = 32;

struct NoHost final : Host {
  void checkpoint() override {}
  void resume() override {}
  bool has_company() const override { return false; }
};

// The same as VOCABULARY in engine_seeds.py.
Vocabulary make_vocabulary() {
  std::string bytes;
  std::vector<uint32_t> ends;
  for (unsigned byte = 0; byte < 256; ++byte) ends.push_back(uint32_t((bytes += char(byte)).size()));
  for (const char* token :
       {"{\"", "\":", "\",\"", "\"}", "]]", "\"a\"", "a\"", "ab", "1,1", "))", " +", "é"}) {
    ends.push_back(uint32_t((bytes += token).size()));
  }
  const Token eos = Token(ends.size());
  return {bytes, ends, {eos}, eos + 1};
}

void check(bool holds) {
  if (!holds) std::abort();
}

// `general` has the same grammar, with the JSON tier turned off.
void play(Matcher matcher, Matcher general, std::span<const uint8_t> moves) {
  NoHost host;
  std::vector<Id> row(matcher.vocabulary().mask_words()), expected(row.size());
  for (const uint8_t move : moves) {
    const size_t back = std::min<size_t>(std::max(move - 249, 0), matcher.step_count());
    matcher.rollback(back);
    general.rollback(back);
    if (move == 249) matcher.completion(host);
    if (move == 248) matcher.expected(host);
    if (move == 247) matcher.describe(host);
    if (move == 246) check(matcher.forced_bytes(host) == general.forced_bytes(host));
    if (move == 245) check(matcher.next_bytes(host) == general.next_bytes(host));
    matcher.fill(row.data(), host);
    general.fill(expected.data(), host);
    check(row == expected);
    std::vector<Token> allowed;
    for (Id id = 0; id < matcher.vocabulary().size(); ++id) {
      const Token token{id};
      if (has_bit(row.data(), token)) allowed.push_back(token);
      if (token < 256 && token % 8 != move % 8) continue;
      const bool accepted = matcher.accept(token, host);
      check(accepted == has_bit(row.data(), token));
      matcher.rollback(accepted);
    }
    if (allowed.empty()) return;
    const Token token = allowed[allowed.size() - 1 - move % allowed.size()];
    check(matcher.accept(token, host) && general.accept(token, host));
  }
}

std::shared_ptr<Engine> make_engine(bool uses_tier) {
  auto engine = std::make_shared<Engine>(make_vocabulary(), Limits{200000, 100000, 20000, 4 << 20, 64 << 20});
  engine->uses_tier = uses_tier;
  return engine;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto engine = make_engine(true), general = make_engine(false);
  if (size < kMoves) return 0;
  try {
    const std::string_view tables(reinterpret_cast<const char*>(data) + kMoves,
                                  (size - kMoves) / sizeof(Id) * sizeof(Id));
    NoHost host;
    const uint64_t work = engine->limits().compile_work;
    auto compiled = engine->compile(deserialize(tables), work, host);
    if (!compiled) return 0;
    play(Matcher(std::move(compiled)), Matcher(general->compile(deserialize(tables), work, host)),
         {data, kMoves});
  } catch (const std::invalid_argument&) {
  } catch (const std::runtime_error&) {
  }
  return 0;
}
