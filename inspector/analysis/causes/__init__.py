"""Why each collective is there, in the user's terms."""

from inspector.analysis.causes.explain import cause_of, collective_at, explained
from inspector.analysis.communication.cause import Cause, CauseKind

__all__ = ["Cause", "CauseKind", "cause_of", "collective_at", "explained"]
