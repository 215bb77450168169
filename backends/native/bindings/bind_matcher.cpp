// The Python face of a matcher.
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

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

// On leaving its scope, in whatever way, takes back the steps that the matcher has made since.
class Trial {
 public:
  explicit Trial(Matcher& matcher) : matcher_(matcher), start_(matcher.step_count()) {}
  Trial(const Trial&) = delete;
  ~Trial() { matcher_.rollback(matcher_.step_count() - start_); }

 private:
  Matcher& matcher_;
  size_t start_;
};

// The three calls below are described in interface/matcher.py, which has them for all other matchers.

std::vector<bool> step_batch(const std::vector<Matcher*>& matchers, const std::vector<int64_t>& token_ids,
                             nb::handle array, const std::vector<int64_t>& indices) {
  if (token_ids.size() != matchers.size() || indices.size() != matchers.size()) {
    throw std::invalid_argument("a batch needs one token and one row for each matcher");
  }
  const Bitmask bitmask(array);
  std::vector<std::pair<Token, Id*>> steps;
  for (size_t i = 0; i < matchers.size(); ++i) {
    if (!matchers[i]) throw nb::type_error("a batch holds matchers only");
    steps.emplace_back(token_ids[i] == -1 ? kNone : to_token(*matchers[i], token_ids[i]),
                       bitmask.row(indices[i], matchers[i]->vocabulary().mask_words()));
  }
  std::vector<bool> accepted(matchers.size());
  try {
    for (size_t i = 0; i < matchers.size(); ++i) {
      Call call(*matchers[i]);
      accepted[i] = steps[i].first == kNone || matchers[i]->accept(steps[i].first, call);
      matchers[i]->fill(steps[i].second, call);
    }
  } catch (...) {
    for (size_t i = 0; i < matchers.size(); ++i) {
      if (accepted[i] && steps[i].first != kNone) matchers[i]->rollback(1);
    }
    throw;
  }
  return accepted;
}

// Of a list, an array or a tensor.
std::vector<int64_t> to_indices(nb::handle numbers) {
  const bool is_array = !PyList_Check(numbers.ptr()) && nb::hasattr(numbers, "tolist");
  const nb::object list = is_array ? numbers.attr("tolist")() : nb::borrow(numbers);
  std::vector<int64_t> indices;
  for (nb::handle number : list) indices.push_back(to_index(number.ptr()));
  return indices;
}

size_t validate_tokens(Matcher& matcher, nb::handle token_ids) {
  const Trial trial(matcher);
  size_t count = 0;
  for (int64_t id : to_indices(token_ids)) {
    const Token token = to_token(matcher, id);
    Call call(matcher);
    if (!matcher.accept(token, call)) break;
    ++count;
  }
  return count;
}

// The drafts of a tree in an order that has each one straight before all those below it.
std::vector<size_t> depth_first(const std::vector<int64_t>& parents) {
  std::vector<std::vector<size_t>> children(parents.size() + 1);  // The root's come first.
  for (size_t i = 0; i < parents.size(); ++i) {
    if (parents[i] >= -1 && parents[i] < int64_t(parents.size()))
      children[size_t(parents[i] + 1)].push_back(i);
  }
  std::vector<size_t> order, pending = children[0];
  while (!pending.empty()) {
    order.push_back(pending.back());
    pending.pop_back();
    for (size_t child : children[order.back() + 1]) pending.push_back(child);
  }
  if (order.size() < parents.size()) {
    throw std::invalid_argument("each parent must be -1 or the index of another draft, with no cycle");
  }
  return order;
}

void fill_draft_bitmasks(Matcher& matcher, nb::handle array, nb::handle token_ids, nb::handle parent_ids) {
  const std::vector<int64_t> ids = to_indices(token_ids), parents = to_indices(parent_ids);
  if (ids.size() != parents.size()) throw std::invalid_argument("each draft needs one token and one parent");
  const Bitmask bitmask(array);
  const size_t words = matcher.vocabulary().mask_words();
  if (!ids.empty()) bitmask.row(int64_t(ids.size()) - 1, words);  // Throws before any row is written.
  const Trial trial(matcher);
  std::vector<bool> is_allowed(ids.size());
  std::vector<int64_t> path{-1};  // The drafts that the matcher has accepted.
  for (size_t draft : depth_first(parents)) {
    Id* row = bitmask.row(int64_t(draft), words);
    Call call(matcher);
    if (parents[draft] == -1 || is_allowed[size_t(parents[draft])]) {
      for (; path.back() != parents[draft]; path.pop_back()) matcher.rollback(1);
      is_allowed[draft] = matcher.accept(to_token(matcher, ids[draft]), call);
    }
    if (is_allowed[draft]) {
      path.push_back(int64_t(draft));
      matcher.fill(row, call);
    } else {
      std::fill_n(row, words, Id{0});
    }
  }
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
  // These two are for tests.
  module.def("force_general_engine", [](Engine& engine) { engine.uses_tier = false; });
  module.def("hand_overs", [](const CompiledGrammar& compiled) {
    return compiled.program() ? nb::cast(compiled.hand_overs) : nb::none();
  });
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
      .def("validate_tokens", validate_tokens, "token_ids"_a)
      .def("fill_draft_bitmasks", fill_draft_bitmasks, "bitmask"_a.none(), "token_ids"_a, "parents"_a)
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
      .def_static("step_rows", step_batch)
      .def("accept_bytes", [](Matcher& matcher, const nb::bytes& data) { return read(matcher, data, true); })
      .def("can_continue",
           [](Matcher& matcher, const nb::bytes& data) { return read(matcher, data, false) == data.size(); })
      .def("forced_bytes",
           [](Matcher& matcher) { return to_bytes(call_method<&Matcher::forced_bytes>(matcher)); })
      .def("completion",
           [](Matcher& matcher) { return to_bytes(call_method<&Matcher::completion>(matcher)); })
      .def("describe", call_method<&Matcher::describe>)
      .def("expected", call_method<&Matcher::expected>)
      .def("next_bytes",
           [](Matcher& matcher) {
             std::string bytes;
             call_method<&Matcher::next_bytes>(matcher).for_each([&](unsigned byte) { bytes += char(byte); });
             return to_bytes(bytes);
           })
      .def("last_tokens", [](Matcher& matcher, size_t count) {
        Call call(matcher);
        std::vector<Id> ids;
        append(ids, matcher.last_tokens(count));
        return ids;
      });
}

}  // namespace ost
