"""Python lines as people want to read them."""

from collections import Counter

from inspector.analysis.cache import cached
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.ir.lazy_pattern import lazy_pattern
from inspector.ir.module import Instruction
from inspector.text.metadata import source_line

_SOURCE_FILE = lazy_pattern(r'source_file="([^"\\]*+)"')
_SEPARATOR = lazy_pattern(r"[/\\]")
_PACKAGES = lazy_pattern(r"^.*[/\\](?:site|dist)-packages[/\\]")


def _endings(path: str) -> list[str]:
    """Shortest first."""
    return [path[separator.end() :] for separator in _SEPARATOR.finditer(path)][::-1] + [path]


@cached
def _ending_counts(index: ModuleIndex) -> Counter[str]:
    module = index.module
    files = {frame.file for frame, _ in module.tables.frames if frame}
    if not files:
        files = set(_SOURCE_FILE.findall(module.source.text, *module.span))
    return Counter(ending for file in files for ending in _endings(file))


def short_source(index: ModuleIndex, source: str | None) -> str:
    """`file:line` with just the folders that tell it from the module's other files, or else with its package."""
    if not source:
        return ""
    if _PACKAGES.match(source):
        return _PACKAGES.sub("", source)
    file, colon, line = source.rpartition(":")
    if not line.isdecimal():
        file, colon, line = source, "", ""
    counts = _ending_counts(index)
    return next((ending for ending in _endings(file) if counts[ending] <= 1), file) + colon + line


def short_source_of(index: ModuleIndex, inst: Instruction) -> str:
    """Empty if it has no source line."""
    frame = source_line(index.module, inst)
    return short_source(index, str(frame)) if frame else ""
