// libFuzzer target for saved tables and the matcher. An input is 32 bytes of moves, then the tables.
// Whatever they hold, nothing may crash. A mask must also agree with `accept`.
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

void play(Matcher matcher, std::span<const uint8_t> moves) {
  NoHost host;
  std::vector<Id> row(matcher.vocabulary().mask_words());
  for (const uint8_t move : moves) {
    if (move >= 250) matcher.rollback(std::min<size_t>(move - 249, matcher.step_count()));
    if (move == 249) matcher.completion(host);
    if (move == 247) matcher.describe(host);
    if (move == 248) matcher.expected(host);
    matcher.fill(row.data(), host);
    std::vector<Token> allowed;
    for (Id id = 0; id < matcher.vocabulary().size(); ++id) {
      const Token token{id};
      if (has_bit(row.data(), token)) allowed.push_back(token);
      if (token < 256 && token % 8 != move % 8) continue;
      const bool accepted = matcher.accept(token, host);
      if (accepted != has_bit(row.data(), token)) std::abort();
      matcher.rollback(accepted);
    }
    if (allowed.empty()) return;
    matcher.accept(allowed[allowed.size() - 1 - move % allowed.size()], host);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto engine =
      std::make_shared<Engine>(make_vocabulary(), Limits{200000, 100000, 20000, 4 << 20, 64 << 20});
  if (size < kMoves) return 0;
  try {
    const std::string_view tables(reinterpret_cast<const char*>(data) + kMoves,
                                  (size - kMoves) / sizeof(Id) * sizeof(Id));
    NoHost host;
    auto compiled = engine->compile(deserialize(tables), engine->limits().compile_work, host);
    if (compiled) play(Matcher(std::move(compiled)), {data, kMoves});
  } catch (const std::invalid_argument&) {
  } catch (const std::runtime_error&) {
  }
  return 0;
}
