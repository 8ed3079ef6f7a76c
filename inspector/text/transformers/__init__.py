"""What each rule of the grammar means. Lark calls the method of a rule's name with its children."""

from typing import Any

from inspector.ir.shape import Shape, TupleShape
from inspector.text.transformers.primitives import Children
from inspector.text.transformers.records import Records


class Meaning(Records):
    """Literals come out as tokens, lists (braces) and tuples, for `literals.py` to judge."""

    def literal_list(self, children: Children) -> Children:
        return children

    def literal_tuple(self, children: Children) -> tuple[Any, ...]:
        return tuple(children)

    def _last(self, children: Children) -> Any:
        return children[-1]

    constant = shaped_literal = _last

    def typed_literal(self, children: Children) -> tuple[Shape, Any]:
        return self._nested("array", children[0]), children[1]

    def typed_tuple(self, children: Children) -> tuple[Shape, Any]:
        return TupleShape(tuple(shape for shape, _ in children)), tuple(tree for _, tree in children)
