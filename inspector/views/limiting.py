"""Cuts the lists of an answer's data to their first rows."""

from collections import Counter

# A list of objects is always one of rows. These hold rows too, unlike a shape's dimensions or the caveats.
_OTHER_ROWS = frozenset({"by_argument", "by_scope", "calls", "groups", "pairs"})
_TOTALS = "spaces"  # the peak of each memory space, of which there are few


def limited(data: dict[str, object], limit: int) -> dict[str, object]:
    """Returns the data with at most `limit` rows in each list, at any depth, and how many rows are left out."""
    omitted = Counter[str]()

    def cut(path: str, key: str, value: object) -> object:
        if not isinstance(value, dict | list | tuple):
            return value
        has_objects = not isinstance(value, dict) and bool(value) and isinstance(value[0], dict)
        kept = len(value)
        if kept > limit and (key in _OTHER_ROWS or (has_objects and key != _TOTALS)):
            omitted[path] += kept - limit
            kept = limit
        if isinstance(value, dict):
            if key in _OTHER_ROWS:  # its keys are the user's names, and say nothing of what they hold
                return dict(list(value.items())[:kept])
            return {name: cut(f"{path}.{name}", name, inner) for name, inner in value.items()}
        return [cut(path, "", row) for row in value[:kept]]

    rows = {key: cut(key, key, value) for key, value in data.items()}
    return rows | {"omitted": omitted.total(), "omitted_from": dict(omitted)}
