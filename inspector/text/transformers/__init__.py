"""What each rule of the grammar means. Lark calls the method of a rule's name with its children."""

from dataclasses import dataclass
from typing import TypeAlias

from lark import Token

from inspector.ir.shape import Shape, TupleShape
from inspector.text.transformers.primitives import Atom, Children
from inspector.text.transformers.records import Records


class Row(str):
    """What innermost braces hold. Its values stay text until the element type is known."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Braces:
    """Braces that hold further brackets."""

    items: tuple["LiteralTree", ...]


class Elided(str):
    """`{...}`, which stands for values that the printer left out."""

    __slots__ = ()


LiteralTree: TypeAlias = Atom | Row | Braces | Elided | tuple["LiteralTree", ...]


def _literal_tree(child: Token | LiteralTree) -> LiteralTree:
    if not isinstance(child, Token):
        return child
    if child.type == "ROW":
        return Row(child.value[1:-1])
    return Elided(child.value) if child.type == "ELIDED" else Atom(child.value)


class Meaning(Records):
    """Literals come out as trees, for `literals.py` to check against a shape."""

    def literal_list(self, children: Children) -> LiteralTree:
        return Braces(tuple(map(_literal_tree, children)))

    def literal_tuple(self, children: Children) -> LiteralTree:
        return tuple(map(_literal_tree, children))

    def constant(self, children: Children) -> LiteralTree:
        return _literal_tree(children[-1])

    shaped_literal = constant

    def typed_literal(self, children: Children) -> tuple[Shape, LiteralTree]:
        return self._nested("array", children[0]), _literal_tree(children[1])

    def typed_tuple(self, children: Children) -> tuple[Shape, LiteralTree]:
        return TupleShape(tuple(shape for shape, _ in children)), tuple(tree for _, tree in children)
