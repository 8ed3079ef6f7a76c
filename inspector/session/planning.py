"""From a document to what predicts changes to it."""

from inspector.base.errors import HloError
from inspector.index.devices.annotations import is_first_stage
from inspector.planning.outcome import Predictor, predictor_for
from inspector.session.document import Document


def predictor_of(document: Document) -> Predictor:
    """Raises `HloError` unless the document or its dump has the module from before compiling, without errors."""
    first = document.earliest or document
    if not is_first_stage(first.module):
        raise HloError(
            f"{first.module.source.path} is compiled already, and its first stage is not beside it or has errors;"
            " give the dump folder with its before_optimizations file, or the text of jax.jit(step).lower(...)"
        )
    index = document.require_valid("A prediction") if first is document else first.index
    has_compiled = first is not document and document.module.is_scheduled and not document.verification.is_broken
    return predictor_for(index, document.chip, document.index if has_compiled else None)
