"""The leaves of an outline where there are no scopes: operations of one kind, named for what they are."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from math import prod
from typing import TypeVar

from inspector.analysis.outline.items import Item
from inspector.analysis.outline.parts import OTHER, Draft
from inspector.base.formatting import joined, plural
from inspector.ir.custom_calls import TOUCHES_NO_DATA, Role, custom_call_target, role_of
from inspector.ir.module import Instruction
from inspector.ir.shape import ArrayShape, arrays
from inspector.ir.window import spatial_dimensions
from inspector.program.matmuls import Matmul, MatmulKind, factors
from inspector.program.op_name import Phase, parse_op_name
from inspector.text.metadata import metadata_of

Member = TypeVar("Member")
Key = TypeVar("Key", bound=Hashable)

_WIDEST_KERNEL = 32  # a wider window is an image, in the gradient of a kernel


def grouped(items: Iterable[Member], key: Callable[[Member], Key]) -> dict[Key, list[Member]]:
    groups: defaultdict[Key, list[Member]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def matmul_arrays(inst: Instruction) -> list[ArrayShape]:
    """Returns the two arrays that it multiplies, and its result."""
    firsts = (next((array for _, array in arrays(one.shape)), None) for one in (*factors(inst), inst))
    return [array for array in firsts if array]


def _image_size(matmul: Matmul) -> tuple[int, ...]:
    """The largest spatial extent of a convolution's arrays. Empty if it is no convolution, or a TPU's matmul."""
    inst = matmul.inst
    if matmul.kind is not MatmulKind.CONVOLUTION or is_matmul_in_disguise(inst):
        return ()
    sizes = (
        tuple(array.dims[axis] for axis in spatial_dimensions(labels) if axis < array.rank)
        for array, labels in zip(matmul_arrays(inst), inst.attributes.dim_labels)
    )
    return max(sizes, key=prod)


def is_matmul_in_disguise(inst: Instruction) -> bool:
    """A TPU writes each dot as a convolution, and keeps its name."""
    name = metadata_of(inst).op_name
    if name:
        return inst.opcode == "convolution" and "conv" not in parse_op_name(name).operation
    return any(array.layout.tiles for array in matmul_arrays(inst)) and all(w.size == 1 for w in inst.attributes.window)


def _noun(matmul: Matmul) -> str:
    if matmul.kind is MatmulKind.ATTENTION:
        return "fused attention"
    if matmul.kind is MatmulKind.KERNEL:
        return "Pallas kernel"
    return "convolution" if _image_size(matmul) else "matmul"


def _counted(count: int, noun: str, repeats: int) -> str:
    """The count is for one repeat."""
    return plural(-(-count // repeats), noun, "fused attention calls" if noun == "fused attention" else "")


def _einsum(matmul: Matmul) -> str:
    operation = parse_op_name(metadata_of(matmul.inst).op_name).operation
    return operation if "->" in operation else ""


def _matmul_class(matmul: Matmul) -> Hashable:
    """A matmul and its two gradients multiply the same three arrays in turn, and so fall together."""
    if matmul.kind is MatmulKind.ATTENTION:
        return matmul.kind
    if matmul.kind is MatmulKind.KERNEL:
        return matmul.flops
    if einsum := _einsum(matmul):
        return einsum
    return matmul.flops, tuple(sorted(array.elements for array in matmul_arrays(matmul.inst)))


def _convolution_text(inst: Instruction) -> str:
    """For example "3×3, 32 → 64 channels"."""
    labels = inst.attributes.dim_labels
    source, _, result = matmul_arrays(inst)
    window = "×".join(str(dimension.size) for dimension in inst.attributes.window)
    if len(inst.attributes.window) == 1:
        window = f"of width {window}"
    inputs, outputs = source.dims[labels.input.index("f")], result.dims[labels.output.index("f")]
    if 1 < inputs == inst.attributes.feature_group_count:
        return f"{window} depthwise, {inputs} channels"
    return f"{window}, {inputs} → {outputs} channels"


def _sizes_text(matmul: Matmul) -> str:
    window = [dimension.size for dimension in matmul.inst.attributes.window]
    is_forward = matmul.inst.opcode == "convolution" or role_of(matmul.inst) is Role.CONVOLUTION
    if _image_size(matmul) and is_forward and max(window, default=0) <= _WIDEST_KERNEL:
        return _convolution_text(matmul.inst)
    sizes = (joined(size for size in array.dims if size != 1) for array in matmul_arrays(matmul.inst)[:2])
    return "[{}] × [{}]".format(*sizes)


def _matmul_leaf(items: list[Item], repeats: int) -> Draft:
    first = min(items, key=lambda item: (item.phase is Phase.BACKWARD, item.order)).matmul
    assert first
    name = _counted(len(items), _noun(first), repeats)
    if first.kind in (MatmulKind.DOT, MatmulKind.CONVOLUTION):
        name += f" {_einsum(first) or _sizes_text(first)}"
    return Draft(name, items)


def _matmul_drafts(items: list[Item], repeats: int) -> Iterator[Draft]:
    """A convolutional network is told by its stages, so convolutions are grouped by the size of their images."""
    for size, alike in grouped(items, lambda item: item.matmul and _image_size(item.matmul)).items():
        classes = grouped(alike, lambda item: item.matmul and _matmul_class(item.matmul)).values()
        leaves = [_matmul_leaf(members, repeats) for members in classes]
        if size and len(leaves) > 1:
            yield Draft(
                f"{_counted(len(alike), 'convolution', repeats)} at {'×'.join(map(str, size))}", children=leaves
            )
        else:
            yield from leaves


def _kind(item: Item) -> tuple[str, str]:
    """A noun and what follows it. Both are empty for an operation that says nothing about the model."""
    if item.collective:
        axes = item.collective.axes
        return item.collective.opcode, f" over {','.join(axes)}" if axes else ""
    if item.inst.opcode == "custom-call" and role_of(item.inst) not in TOUCHES_NO_DATA:
        return f"{custom_call_target(item.inst)} call", ""
    return "", ""


def operation_drafts(items: Sequence[Item], repeats: int, in_detail: bool) -> list[Draft]:
    """`repeats` is how many alike blocks the items come from. Without detail, all but matmuls are one leaf."""
    drafts = list(_matmul_drafts([item for item in items if item.matmul], repeats))
    others = [item for item in items if not item.matmul]
    by_kind = grouped(others, _kind) if in_detail or not others else {("", ""): others}
    for (noun, rest), members in by_kind.items():
        drafts.append(Draft(_counted(len(members), noun, repeats) + rest if noun else OTHER, members))
    return drafts


def contents(items: Sequence[Item], repeats: int) -> str:
    """For example "attention and 21 matmuls", for one repeat."""
    counts = Counter(_noun(item.matmul) for item in items if item.matmul)
    if not counts:
        counts = Counter(item.collective.opcode for item in items if item.collective)
    if not counts:
        return _counted(sum(item.instructions for item in items), "instruction", repeats)
    words = ["attention"] if counts.pop("fused attention", 0) else []
    return " and ".join([*words, *(_counted(count, noun, repeats) for noun, count in counts.most_common(2))])


def matmul_sizes(items: Sequence[Item]) -> str:
    """The operands of the largest dot or convolution, such as "[8,64] × [64,32]". Empty if there is none."""
    kinds = (MatmulKind.DOT, MatmulKind.CONVOLUTION)
    matmuls = [item.matmul for item in items if item.matmul and item.matmul.kind in kinds]
    if not matmuls:
        return ""
    text = _sizes_text(max(matmuls, key=lambda matmul: matmul.flops))
    return text if len(set(map(_sizes_text, matmuls))) == 1 else f"such as {text}"
