// Copies the Python objects of grammar/ir.py into a Grammar. Needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include "../reader/piece.h"

namespace ost {

class IrReader {
 public:
  explicit IrReader(Grammar& grammar, bool is_piece = false) : grammar_(grammar), is_piece_(is_piece) {}

  // The objects must stay alive as long as the reader does, since it remembers them by address.
  Node read(nanobind::handle root);
  void read_grammar(nanobind::handle grammar);

 private:
  struct Frame {
    PyObject* object;
    Grammar::Kind kind;
    size_t first_child;  // In `children_`. Each becomes a node, in `done_`, from `first_done` on.
    size_t first_done;
  };

  void enter(PyObject* object);
  void list_children(nanobind::handle object, Grammar::Kind kind);
  Node build(const Frame& frame);
  Node intern_leaf(nanobind::handle object, Grammar::Kind kind);
  Node intern_token_ids(nanobind::handle object);
  Node copy_converted(nanobind::handle rule, nanobind::list converted);
  Node named(Node node, nanobind::handle object);

  Grammar& grammar_;
  const bool is_piece_;
  IdMap known_;
  std::vector<Frame> frames_;
  std::vector<PyObject*> children_;
  std::vector<Node> done_;
  std::vector<Id> key_;
};

// `roots` is a sequence of nodes.
void read_piece(nanobind::handle roots, Piece& piece);

// The characters of a str, or false if it holds a lone surrogate.
bool append_chars(nanobind::handle text, std::vector<Char>& chars);

}  // namespace ost
