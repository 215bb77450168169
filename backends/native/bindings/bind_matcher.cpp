// The Python face of a matcher.
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "api/matcher.h"
#include "bitmask.h"
#include "module.h"
#include "python_host.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace ost {
namespace {

// The host for one call on a matcher, once no other thread is working on its grammar.
struct Call final : PythonHost {
  explicit Call(const Matcher& matcher) { matcher.wait(*this); }
};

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
  Id* row = bitmask.row(row_index, matcher.vocabulary().mask_words());
  Call call(matcher);
  matcher.fill(row, call);
}

bool accept_token(Matcher& matcher, nb::handle id) {
  const Token token = to_token(matcher, to_index(id.ptr()));
  Call call(matcher);
  return matcher.accept(token, call);
}

void rollback(Matcher& matcher, nb::handle number) {
  const int64_t count = to_index(number.ptr());
  Call call(matcher);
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
                       bitmask.row(indices[i], matchers[i]->vocabulary().mask_words()));
  }
  std::vector<bool> accepted(matchers.size());
  for (size_t i = 0; i < matchers.size(); ++i) {
    Call call(*matchers[i]);
    accepted[i] = steps[i].first == kNone || matchers[i]->accept(steps[i].first, call);
    if (accepted[i]) matchers[i]->fill(steps[i].second, call);
  }
  return accepted;
}

// Calls a method of the matcher that takes only a host.
template <auto kMethod>
auto call_method(Matcher& matcher) {
  Call call(matcher);
  return (matcher.*kMethod)(call);
}

nb::bytes to_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

size_t read(Matcher& matcher, const nb::bytes& data, bool commit) {
  const std::string_view bytes(data.c_str(), data.size());
  Call call(matcher);
  return matcher.read(bytes, commit, call);
}

}  // namespace

void bind_matcher(nb::module_& module) {
  nb::class_<Matcher>(module, "Matcher")
      .def(nb::init<std::shared_ptr<CompiledGrammar>>())
      .def("__init__",
           [](Matcher* self, const Matcher& other) {
             Call call(other);
             new (self) Matcher(other);
           })
      .def("fill_bitmask", fill_bitmask, "bitmask"_a.none(), "row"_a = 0)
      .def("accept_token", accept_token, "token_id"_a)
      .def("rollback", rollback, "count"_a)
      .def("reset",
           [](Matcher& matcher) {
             Call call(matcher);
             matcher.rollback(matcher.step_count());
           })
      .def_prop_ro("is_complete", call_method<&Matcher::is_complete>)
      .def_prop_ro("is_terminated",
                   [](Matcher& matcher) {
                     Call call(matcher);
                     return matcher.is_terminated();
                   })
      .def_static("_step_batch", step_batch)
      .def("_accept_bytes", [](Matcher& matcher, const nb::bytes& data) { return read(matcher, data, true); })
      .def("_can_continue",
           [](Matcher& matcher, const nb::bytes& data) { return read(matcher, data, false) == data.size(); })
      .def("_forced_bytes",
           [](Matcher& matcher) { return to_bytes(call_method<&Matcher::forced_bytes>(matcher)); })
      .def("_completion",
           [](Matcher& matcher) { return to_bytes(call_method<&Matcher::completion>(matcher)); })
      .def("_describe", call_method<&Matcher::describe>)
      .def("_expected", call_method<&Matcher::expected>)
      .def("_next_bytes",
           [](Matcher& matcher) {
             std::string bytes;
             call_method<&Matcher::next_bytes>(matcher).for_each([&](unsigned byte) { bytes += char(byte); });
             return to_bytes(bytes);
           })
      .def("_last_tokens", [](Matcher& matcher, size_t count) {
        Call call(matcher);
        std::vector<Id> ids;
        append(ids, matcher.last_tokens(count));
        return ids;
      });
}

}  // namespace ost
