// libFuzzer target for saved tables and the matcher. An input is 32 bytes of moves, then the tables.
// Whatever they hold, nothing may crash. Without a snapshot, a mask must also agree with `accept`.
#include <cstdlib>

#include "../../backends/native/engine/grammar_file.h"
#include "../../backends/native/engine/matcher.h"

namespace {

using namespace ost;

constexpr size_t kMoves = 32;

struct NoHost final : Host {
  void on_long_work() override {}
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

void play(Matcher matcher, std::span<const uint8_t> moves, bool check) {
  NoHost host;
  std::vector<Id> row(matcher.vocabulary().words());
  for (const uint8_t move : moves) {
    if (move >= 250) matcher.rollback(std::min<size_t>(move - 249, matcher.step_count()));
    if (move == 249) matcher.completion(host);
    if (move == 248) matcher.expected(host);
    matcher.fill(row.data(), host);
    std::vector<Token> allowed;
    for (Token token = 0; token < matcher.vocabulary().size(); ++token) {
      if (has_bit(row.data(), token)) allowed.push_back(token);
      if (!check || (token < 256 && token % 8 != move % 8)) continue;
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
  if (size < kMoves + sizeof(Id)) return 0;
  std::vector<Id> words((size - kMoves) / sizeof(Id));
  std::memcpy(words.data(), data + kMoves, words.size() * sizeof(Id));
  try {
    WordReader reader(words);
    Grammar grammar = read_grammar(reader);
    std::shared_ptr<const Snapshot> snapshot;
    if (!reader.at_end()) snapshot = std::make_shared<Snapshot>(Snapshot::read(reader, engine->vocabulary()));
    Work work;
    work.begin(engine->limits().compile_work, "compile_work", nullptr);
    grammar.analyse(engine->vocabulary().alphabet(), work);
    if (!grammar.is_productive(grammar.start)) return 0;
    const auto compiled = std::make_shared<Compiled>(engine, std::move(grammar));
    compiled->set_snapshot(snapshot);
    play(Matcher(compiled), {data, kMoves}, !snapshot);
  } catch (const std::invalid_argument&) {
  } catch (const std::runtime_error&) {
  }
  return 0;
}
