import gc
import io
import shutil
import weakref
from pathlib import Path
from unittest import mock

import pytest
from helpers import ROOT, sample
from shared_inputs import TPU

import inspector
from inspector.api.arguments import document_of
from inspector.session.document import LoadOptions
from inspector.session.open import files_of, open_any, open_document, resolve
from inspector.verify.engine import Verifier

DUMP = str(ROOT / "sample_modules" / "tiny_lm")


def test_a_selection_has_its_files_and_notes_and_prints_nothing(capsys):
    selected = resolve(DUMP)
    last, first = files_of(selected)
    assert "after_optimizations" in last and "before_optimizations" in first
    assert selected.notes == (f"reading {last}",)
    assert open_document(selected, LoadOptions()).earliest.module.source.path == first
    assert capsys.readouterr() == ("", "")


def test_an_out_of_memory_message_is_a_result_even_from_a_pipe():
    with mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(TPU.encode()))):
        assert open_any(resolve("-"), LoadOptions()).memory == "hbm"
    with pytest.raises(inspector.HloError, match="<stdin>: it is an out-of-memory report"):
        open_document(resolve("-"), LoadOptions(), TPU.encode())


@pytest.mark.filterwarnings("ignore::inspector.HloWarning")
def test_calls_on_one_module_verify_it_once():
    module = inspector.load(sample("train_step"))
    with mock.patch.object(Verifier, "verify", autospec=True, side_effect=Verifier.verify) as verify:
        inspector.cost(module, chip="h100")
        inspector.memory(module)
        inspector.verify_module(module)
    assert verify.call_count == 1


def test_the_options_of_one_call_do_not_reach_the_next():
    module = inspector.load(sample("broken_cycle"))
    assert inspector.verify_module(module, ignore="cycle") == []
    inspector.verify_module(module).clear()
    assert [one.rule for one in inspector.verify_module(module)] == ["cycle"]


@pytest.mark.filterwarnings("ignore::inspector.HloWarning")
def test_a_dropped_module_takes_its_document_with_it():
    module = inspector.load(DUMP)
    inspector.advise(module)
    document = weakref.ref(document_of(module))
    del module
    gc.collect()
    assert document() is None


def test_an_edit_keeps_the_first_stage_and_drops_the_buffer_assignment(tmp_path):
    dump = shutil.copytree(DUMP, tmp_path / "dump")
    assignment = resolve(str(dump)).path.replace(".txt", "-buffer-assignment.txt")
    Path(assignment).write_text("allocation 0: size 8, parameter 0:\n\nTotal bytes used: 8\n")
    module = inspector.load(dump)
    edited = inspector.with_sharding(module, f"{module.entry.name}/{module.entry.parameters[0].name}", None)
    assert [one.bytes for one in document_of(module).index.reserved.allocations] == [8]
    assert document_of(edited).earliest and document_of(edited).index.reserved is None
