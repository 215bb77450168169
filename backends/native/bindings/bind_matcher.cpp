// The Python face of a matcher.
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "../engine/matcher.h"
#include "bitmask.h"
#include "module.h"
#include "turn.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace ost {
namespace {

constexpr size_t kRowsWorthTheGil = 16;

// Any integer type will do, numpy's and torch's too. Out of range comes out as the nearest extreme.
int64_t to_index(PyObject* number) {
  const Py_ssize_t value = PyNumber_AsSsize_t(number, nullptr);
  if (value == -1 && PyErr_Occurred()) throw nb::python_error();
  return value;
}

Token to_token(const Matcher& matcher, int64_t id) {
  if (id < 0 || id >= matcher.vocabulary().size()) {
    throw std::out_of_range("token id " + std::to_string(id) + " is outside the vocabulary of " +
                            std::to_string(matcher.vocabulary().size()));
  }
  return Token(id);
}

void fill_bitmask(Matcher& matcher, nb::handle array, nb::handle index) {
  const int64_t row_index = index.is_valid() ? to_index(index.ptr()) : 0;
  const Bitmask bitmask(array);
  Id* row = bitmask.row(row_index, matcher.vocabulary().words());
  Turn turn;
  matcher.fill(row, turn);
}

bool accept_token(Matcher& matcher, nb::handle id) {
  const Token token = to_token(matcher, to_index(id.ptr()));
  Turn turn;
  return matcher.accept(token, turn);
}

void rollback(Matcher& matcher, nb::handle number) {
  const int64_t count = to_index(number.ptr());
  Turn turn;
  if (count < 0 || size_t(count) > matcher.step_count()) {
    throw std::invalid_argument("cannot roll back " + std::to_string(count) + " of " +
                                std::to_string(matcher.step_count()) + " tokens");
  }
  matcher.rollback(size_t(count));
}

std::vector<bool> step_batch(const std::vector<Matcher*>& matchers, const std::vector<int64_t>& token_ids,
                             nb::handle array, const std::vector<int64_t>& indices) {
  if (token_ids.size() != matchers.size() || indices.size() != matchers.size()) {
    throw std::invalid_argument("a batch needs one token and one row for each matcher");
  }
  const Bitmask bitmask(array);
  std::vector<std::pair<Token, Id*>> steps;
  for (size_t i = 0; i < matchers.size(); ++i) {
    if (!matchers[i]) throw nb::type_error("a batch holds matchers only");
    steps.emplace_back(token_ids[i] < 0 ? kNone : to_token(*matchers[i], token_ids[i]),
                       bitmask.row(indices[i], matchers[i]->vocabulary().words()));
  }
  std::vector<bool> accepted(matchers.size());
  Turn turn;
  if (matchers.size() >= kRowsWorthTheGil) turn.on_long_work();
  for (size_t i = 0; i < matchers.size(); ++i) {
    accepted[i] = steps[i].first == kNone || matchers[i]->accept(steps[i].first, turn);
    if (accepted[i]) matchers[i]->fill(steps[i].second, turn);
  }
  return accepted;
}

// Calls a method of the matcher during a turn, and converts its result afterwards.
template <auto kMethod>
auto in_turn(Matcher& matcher) {
  Turn turn;
  return (matcher.*kMethod)(turn);
}

nb::bytes to_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

size_t read(Matcher& matcher, const nb::bytes& data, bool commit) {
  const std::string_view bytes(data.c_str(), data.size());
  Turn turn;
  return matcher.read(bytes, commit, turn);
}

}  // namespace

void bind_matcher(nb::module_& module) {
  nb::class_<Matcher>(module, "Matcher")
      .def(nb::init<std::shared_ptr<Compiled>>())
      .def("__init__",
           [](Matcher* self, const Matcher& other) {
             Turn turn;
             new (self) Matcher(other);
           })
      .def("fill_bitmask", fill_bitmask, "bitmask"_a.none(), "row"_a = 0)
      .def("accept_token", accept_token, "token_id"_a)
      .def("rollback", rollback, "count"_a)
      .def("reset",
           [](Matcher& matcher) {
             Turn turn;
             matcher.rollback(matcher.step_count());
           })
      .def_prop_ro("is_complete", in_turn<&Matcher::is_complete>)
      .def_prop_ro("is_terminated",
                   [](Matcher& matcher) {
                     Turn turn;
                     return matcher.is_terminated();
                   })
      .def_static("_step_batch", step_batch)
      .def("_accept_bytes", [](Matcher& matcher, const nb::bytes& data) { return read(matcher, data, true); })
      .def("_can_continue",
           [](Matcher& matcher, const nb::bytes& data) { return read(matcher, data, false) == data.size(); })
      .def("_forced_bytes",
           [](Matcher& matcher) { return to_bytes(in_turn<&Matcher::forced_bytes>(matcher)); })
      .def("_completion", [](Matcher& matcher) { return to_bytes(in_turn<&Matcher::completion>(matcher)); })
      .def("_expected", in_turn<&Matcher::expected>)
      .def("_next_bytes",
           [](Matcher& matcher) {
             std::string bytes;
             in_turn<&Matcher::next_bytes>(matcher).for_each([&](unsigned byte) { bytes += char(byte); });
             return to_bytes(bytes);
           })
      .def("_last_tokens", [](Matcher& matcher, size_t count) {
        Turn turn;
        return matcher.last_tokens(count);
      });
}

}  // namespace ost
