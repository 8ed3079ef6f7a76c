"""Why each collective is there, in the user's terms."""

from inspector.analysis.causes.cause import Cause, CauseKind
from inspector.analysis.causes.explain import cause_of

__all__ = ["Cause", "CauseKind", "cause_of"]
