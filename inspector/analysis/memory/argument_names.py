"""The user's names for a module's arguments, and the groups that they fall into."""

import re

from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.module import Instruction, Module
from inspector.text.metadata import metadata_of

_PIECE = re.compile(r"""\[(?:'[^']*+'|"[^"]*+"|[^\]])*+\]|\.?[^.\[]++""")
_KEY = re.compile(r"""\[(['"])(\w++)\1\]""")
_NAME = re.compile(r"[^\W0-9]\w*+")
_INDEX = re.compile(r"\[[0-9]++\]")
_OPTIMIZER = re.compile(r"opt(?:im(?:i[sz]er)?)?(?:_?states?)?|inner_states?")
_BUNDLE = re.compile(r"(?:\w*_)?state|carry|(?:kw)?args|self")
_FLATTENED = ("args", "kwargs", "states", "leaves")  # `nnx.jit`, for one, passes a model as a list
_PYTORCH_INPUT = "xla__device_data"  # the op_name of all of them


def is_from_pytorch(module: Module) -> bool:
    return any(metadata_of(parameter).op_name == _PYTORCH_INPUT for parameter in module.entry.parameters)


def _own_names(module: Module) -> list[str]:
    names = (metadata_of(parameter).op_name for parameter in module.entry.parameters)
    return ["" if name.startswith("jit(") or name == _PYTORCH_INPUT else name for name in names]


def lacks_argument_names(module: Module) -> bool:
    return not all(_own_names(module))


def argument_names(module: Module, earliest: Module | None) -> dict[Instruction, str]:
    """Of the entry's parameters that have one, here or else in the stage that the compiler was given."""
    names = _own_names(module)
    if earliest and len(earliest.entry.parameters) == len(names):
        names = [name or earlier for name, earlier in zip(names, _own_names(earliest))]
    return {parameter: name for parameter, name in zip(module.entry.parameters, names) if name}


@cached
def named_arguments(index: ModuleIndex) -> dict[Instruction, str]:
    """Returns the names of the arguments. The first stage is read only if the module lacks some."""
    earliest = index.earliest if lacks_argument_names(index.module) else None
    return argument_names(index.module, earliest.module if earliest else None)


def path_words(name: str) -> tuple[str, ...]:
    """Returns `params`, `mlp` and `up` for `params[0]['mlp']['up']['kernel'].value`."""
    words = [word for word in _NAME.findall(name.removesuffix(".value")) if word not in _FLATTENED]
    return tuple(words[:-1] if len(words) > 2 and words[-1] in ("kernel", "weight", "w") else words)


def dotted(name: str) -> str:
    """`params.mlp.up` for `params['mlp']['up']`."""
    return _KEY.sub(lambda key: f".{key[2]}", name)


def _depth_by_fields(pieces: list[str]) -> int:
    """Fields above a dictionary are the parts of a record, such as Optax's `mu` and `nu`."""
    first_key = next((at for at, piece in enumerate(pieces) if _KEY.fullmatch(piece)), 0)
    return max((at + 1 for at in range(first_key) if pieces[at].startswith(".")), default=1)


def _depth_by_words(pieces: list[str]) -> int:
    """What is called a state is opened, and so is the chain of an optimizer's states."""
    depth = 1
    while depth < len(pieces):
        word = dotted(pieces[depth - 1]).lstrip(".")
        if _OPTIMIZER.fullmatch(word):
            named = (at for at in range(depth, len(pieces)) if not _INDEX.fullmatch(pieces[at]))
            depth = next(named, depth) + 1
        elif _BUNDLE.fullmatch(word):
            depth += 1
        else:
            break
    return depth


def argument_group(name: str) -> str:
    """The start of the name that tells weights from each part of the optimizer's state, such as `opt_state[0].mu`."""
    pieces = _PIECE.findall(name)
    return "".join(pieces[: max(_depth_by_fields(pieces), _depth_by_words(pieces))])
