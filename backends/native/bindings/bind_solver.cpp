// The Python face of the solver: see ir.Solver.
#include "api/solver.h"
#include "module.h"
#include "python_host.h"
#include "read_ir.h"

namespace nb = nanobind;

namespace ost {
namespace {

class PythonSolver {
 public:
  // The work is taken from `work_left` of the readers' meter.
  explicit PythonSolver(nb::object meter) : meter(std::move(meter)) {}
  PythonSolver(const PythonSolver&) = delete;

  const nb::object meter;

  bool is_empty(nb::handle pattern) {
    return ask(pattern, [&](Node node) { return solver_.is_empty(node); });
  }

  bool matches(nb::handle pattern, nb::handle text) {
    Text chars;
    return append_chars(text, chars) && ask(pattern, [&](Node node) { return solver_.matches(node, chars); });
  }

  nb::list examples(nb::handle pattern, size_t limit) {
    nb::list texts;
    for (const Text& text : ask(pattern, [&](Node node) { return solver_.examples(node, limit); })) {
      const std::string bytes = encode_utf8(text);
      texts.append(nb::str(bytes.data(), bytes.size()));
    }
    return texts;
  }

  nb::object automaton(nb::handle pattern, size_t limit) {
    const auto states = ask(pattern, [&](Node node) { return solver_.automaton(node, limit); });
    if (!states) return nb::none();
    nb::list converted;
    for (const Solver::DfaState& state : *states) {
      nb::list edges;
      for (const auto [first, last, target] : state.edges) edges.append(nb::make_tuple(first, last, target));
      converted.append(nb::make_tuple(state.accepts, edges));
    }
    return converted;
  }

 private:
  template <class Question>
  std::invoke_result_t<Question, Node> ask(nb::handle pattern, Question question) {
    if (is_busy_) throw std::runtime_error("a solver serves one thread at a time");
    asked_.push_back(nb::borrow(pattern));
    const Node node = reader_.read(pattern);
    struct Busy {
      bool& flag;
      ~Busy() { flag = false; }
    } busy{is_busy_ = true};
    static PyObject* const kWorkLeft = PyUnicode_InternFromString("work_left");
    const int64_t work = std::max<int64_t>(0, nb::cast<int64_t>(meter.attr(kWorkLeft)));
    meter.attr(kWorkLeft) = 0;  // In case the question is past the limit.
    PythonHost host;
    solver_.meter().begin(&host);
    solver_.meter().allow(uint64_t(work), "compile_work");
    auto answer = question(node);
    host.resume();
    meter.attr(kWorkLeft) = solver_.meter().left();
    return answer;
  }

  Solver solver_;
  IrReader reader_{solver_.grammar()};
  std::vector<nb::object> asked_;
  bool is_busy_ = false;
};

}  // namespace

void bind_solver(nb::module_& module) {
  nb::class_<PythonSolver>(module, "Solver")
      .def(nb::init<nb::object>())
      .def_ro("meter", &PythonSolver::meter)
      .def("is_empty", &PythonSolver::is_empty)
      .def("matches", &PythonSolver::matches)
      .def("examples", &PythonSolver::examples)
      .def("automaton", &PythonSolver::automaton);
}

}  // namespace ost
