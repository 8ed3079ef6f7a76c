"""Holds what each release promised, in `data/promises/`: a promise may be added, but none may go."""

import pytest
from helpers import DATA
from promises import promises, signature_promises

RELEASES = sorted((DATA / "promises").glob("*.txt"))


def broken(promised, kept):
    """The promises that are not kept. A function may come to require fewer arguments, but not more."""
    required = {line.partition(":")[0]: set(line.split()) for line in kept if line.startswith("required ")}

    def is_kept(line):
        now = required.get(line.partition(":")[0])
        return line in kept or (now is not None and now <= set(line.split()))

    return [line for line in promised if not is_kept(line)]


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    return set(promises(tmp_path_factory.mktemp("inputs")))


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
@pytest.mark.filterwarnings("ignore:the dump is for a GPU:inspector.HloWarning")
def test_every_promise_of_a_release_is_kept(kept, release):
    lost = broken(release.read_text().splitlines(), kept)
    assert not lost, "\n".join(["these promises are broken:", *lost])


def test_the_first_release_is_recorded():
    assert DATA / "promises" / "1.0.txt" in RELEASES


@pytest.mark.parametrize(
    ("later", "is_compatible"),
    [
        (lambda a, b=1, *, c=2: None, True),
        (lambda a=0, b=1, c=2, d=3: None, True),
        (lambda a, b=1: None, False),
        (lambda a, c=2, b=1: None, False),
        (lambda a, *, b=1, c=2: None, False),
        (lambda a, /, b=1, *, c=2: None, False),
        (lambda a, b=5, *, c=2: None, False),
        (lambda a, b=1, *, c=2, d: None, False),
    ],
)
def test_a_signature_may_only_grow(later, is_compatible):
    promised = signature_promises("f", lambda a, b=1, *, c=2: None)
    assert (not broken(promised, set(signature_promises("f", later)))) == is_compatible
