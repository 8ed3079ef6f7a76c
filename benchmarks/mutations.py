"""One random edit to HLO text. Each function gives a changed line, or None if the line has nothing to change."""

import re

from inspector.ir.opcodes import PLAIN_OPCODES, RETIRED

NEWER_THAN_THE_ORACLE = {"exp2", "log2", "fma", "shuffle", "dot-general"}
OPCODES = [name for name in PLAIN_OPCODES if name not in RETIRED | NEWER_THAN_THE_ORACLE]
TYPES = "pred s8 s32 s64 u8 u32 u64 f16 bf16 f32 f64 c64 f8e4m3fn s4".split()
_HEAD = re.compile(r"\s*(?:ROOT )?%?([\w.-]+) = ")
_CALL = re.compile(r"(?<= )([a-z][a-z0-9-]*)\(([^()]*)\)")
_ATTRIBUTE = re.compile(
    r", (?!metadata|backend_config)[a-z_-]+=(?:\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}|\[\S*[\])]|[^\s,]+)"
)


def _replace(rng, line, pattern, new, start=0):
    end = min(at for at in (line.find(", metadata="), line.find(", backend_config="), len(line)) if at >= 0)
    found = list(re.compile(pattern).finditer(line, start, end))
    if not found:
        return None
    one = rng.choice(found)
    return line[: one.start()] + new(one[0]) + line[one.end() :]


def _other_number(rng, text):
    number = int(text)
    return str(rng.choice([0, 1, 2, 3, number + 1, abs(number - 1), number * 2, number // 2]))


def dimension(rng, line, lines):
    def change(dims):
        sizes = [size for size in dims[1:-1].split(",") if size]
        at, choice = rng.randrange(len(sizes) + 1), rng.random()
        if at == len(sizes) or choice < 0.1:
            sizes.insert(at, rng.choice("124"))
        elif choice < 0.2:
            del sizes[at]
        elif choice < 0.3:
            sizes[at] = "<=" + sizes[at]
        else:
            sizes[at] = _other_number(rng, sizes[at])
        return f"[{','.join(sizes)}]"

    return _replace(rng, line, r"(?<=[a-z0-9])\[[0-9,]*\]", change)


def element_type(rng, line, lines):
    return _replace(rng, line, r"\b(?:pred|token|[a-z]+[0-9]+\w*)(?=\[)", lambda _: rng.choice(TYPES))


def layout(rng, line, lines):
    def change(order):
        axes = order[1:].split(",")
        rng.shuffle(axes)
        return "{" + ",".join(axes)

    return _replace(rng, line, r"(?<=\])\{[0-9]+(?:,[0-9]+)+", change)


def operand(rng, line, lines):
    call, names = _CALL.search(line), [head[1] for other in lines[-25:] if (head := _HEAD.match(other))]
    if not call or not names or call[1] in ("constant", "parameter") or "[" in call[2]:
        return None
    operands = [name for name in call[2].split(", ") if name]
    at, choice = rng.randrange(len(operands) + 1), rng.random()
    if at == len(operands):
        operands.append(rng.choice(names))
    elif choice < 0.2:
        del operands[at]
    elif choice < 0.35:
        operands.reverse()
    else:
        operands[at] = rng.choice(names)
    return line[: call.start(2)] + ", ".join(operands) + line[call.end(2) :]


def attribute(rng, line, lines):
    call, choice = _CALL.search(line), rng.random()
    start = call.end() if call else 0
    if choice < 0.2:
        return _replace(rng, line, _ATTRIBUTE, lambda _: "", start)
    if choice < 0.3:
        borrowed = [found[0] for other in lines for found in _ATTRIBUTE.finditer(other)]
        return line + rng.choice(borrowed) if borrowed and call and not line.endswith(("{", ",")) else None
    if choice < 0.4:
        return _replace(rng, line, r"(?<=[{,])[0-9]+(?:,|(?=\}))", lambda text: rng.choice(["", f"0,{text}"]), start)
    if choice < 0.5:
        callees = [found[1] for other in lines if (found := re.match(r"%?([\w.-]+) .*\{$", other))]
        pattern = r"(?:(?<=to_apply=)|(?<=calls=)|(?<=body=)|(?<=condition=)|(?<=_computation=))%?[\w.-]+"
        return _replace(rng, line, pattern, lambda _: rng.choice(callees), start) if callees else None
    if choice < 0.55:
        return _replace(rng, line, r"true|false", lambda word: "true" if word == "false" else "false", start)
    return _replace(rng, line, r"(?<![A-Za-z.0-9])[0-9]+", lambda text: _other_number(rng, text), start)


def opcode(rng, line, lines):
    call = _CALL.search(line)
    nearby = [found[1] for other in lines[-25:] if (found := _CALL.search(other))]
    return call and line[: call.start(1)] + rng.choice(rng.choice([OPCODES, nearby or OPCODES])) + line[call.end(1) :]


def root(rng, line, lines):
    return line.replace("ROOT ", "") if "ROOT " in line else "" if _HEAD.match(line) else None


EDITS = [dimension] * 4 + [element_type] * 3 + [operand] * 4 + [attribute] * 6 + [opcode] * 3 + [layout, root]


def mutate(rng, text):
    """The text with one edit, and that edit as (old line, new line)."""
    lines = text.split("\n")
    for _ in range(1000):
        at = rng.randrange(len(lines))
        changed = None if lines[at].lstrip().startswith("//") else rng.choice(EDITS)(rng, lines[at], lines[:at])
        if changed is not None and changed != lines[at]:
            return "\n".join([*lines[:at], changed, *lines[at + 1 :]]), (lines[at], changed)
    return text, ("", "")
