import gc
import sys
import threading
import weakref
from functools import partialmethod

import pytest
from helpers import module_of, sample

import inspector
from inspector.base import gc_policy
from inspector.base.gc_policy import as_ui_job, collector_for_ui, collector_paused
from inspector.render.terminal.panel_rows import Arrangement, Page
from inspector.session.document import Document
from inspector.views.topics.problems import problems_report
from widgets import launch
from widgets.app import Inspector
from widgets.rows.listing import Filter, Listing
from widgets.rows.source_rows import Look, SourceRows


@pytest.fixture(autouse=True)
def collector_on(monkeypatch):
    monkeypatch.setattr(gc_policy, "_collector", type(gc_policy._collector)())  # free of other tests' jobs
    monkeypatch.setattr(gc_policy, "_SECONDS_OF_A_LARGE_JOB", -1)
    for thread in threading.enumerate():
        if "_run_in_thread" in thread.name:
            thread.join()
    was_enabled = gc.isenabled()
    gc.unfreeze()
    gc.enable()
    yield
    if was_enabled:
        gc.enable()
    else:
        gc.disable()


def is_frozen(thing):
    return not any(tracked is thing for tracked in gc.get_objects())


@pytest.mark.parametrize("was_enabled", [True, False])
def test_quitting_while_it_loads_leaves_the_collector_as_it_was(monkeypatch, was_enabled):
    is_loading, may_go_on, loaders, seen_later = threading.Event(), threading.Event(), [], []

    def slow_read(*arguments):
        loaders.append(threading.current_thread())
        with collector_paused():
            is_loading.set()
            may_go_on.wait()
        with collector_paused():
            seen_later.append(gc.isenabled())
        raise inspector.HloError("nobody is waiting for this")

    async def quit_while_loading(pilot):
        while not is_loading.is_set():
            await pilot.pause()
        await pilot.press("q")

    monkeypatch.setattr(launch, "read_document", slow_read)
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setattr(Inspector, "run", partialmethod(Inspector.run, headless=True, auto_pilot=quit_while_loading))
    if not was_enabled:
        gc.disable()
    inspector.view(str(sample("reachability")))
    on_return = gc.isenabled()
    may_go_on.set()
    loaders[0].join()
    assert [on_return, *seen_later, gc.isenabled()] == [was_enabled] * 3
    assert not is_frozen(loaders)


def test_the_ui_collects_between_jobs_and_thaws_what_they_froze():
    gc.disable()
    with collector_for_ui():
        made = as_ui_job(lambda: [gc.isenabled()])()
        assert (made, gc.isenabled(), is_frozen(made)) == ([False], True, True)
    assert (gc.isenabled(), is_frozen(made)) == (False, False)


def test_overlapping_pauses_last_until_the_last_one_ends():
    has_paused, may_end = threading.Event(), threading.Event()

    def pause_for_longer():
        with collector_paused():
            has_paused.set()
            may_end.wait()

    other = threading.Thread(target=pause_for_longer)
    with collector_paused():
        other.start()
        has_paused.wait()
    meanwhile = gc.isenabled()
    may_end.set()
    other.join()
    assert (meanwhile, gc.isenabled()) == (False, True)


def test_the_rows_of_a_draft_do_not_keep_it_alive_until_a_collection():
    document = Document(module_of("x = f32[4] parameter(0)"))
    draft = weakref.ref(document)
    with collector_paused():
        source = SourceRows(Listing(document, document.for_chip.module.entry, Filter()), Look())
        assert "parameter" in "".join(piece.text for line in source for piece in line)
        page = Page(problems_report(document), Arrangement(), 80)
        del document, source, page
        assert draft() is None
