"""In a rush, routine tokens are made close together: Kubernetes signs all tokens anew whenever one changes."""

from collections.abc import Iterable

from joinkeeper.plan.steps import Issue, Prove, Read, Step
from joinkeeper.runtime.clusters import Clusters


class PutOff(Exception):
    """Give up the turn, and go on after the watches that are waiting to start. They may find a token to repair."""


class Batching:
    def __init__(self, clusters: Clusters) -> None:
        self._clusters = clusters
        self._put_off: Issue | None = None

    def lone_issue(self, steps: Iterable[Step]) -> Issue | None:
        """The step to take before going to the back of the queue, if any. Raises PutOff, once for each token."""
        issue = routine_issue(steps) if self._clusters.rush.is_on else None
        if issue and issue != self._put_off and self._clusters.first_lists.all_taken:
            self._put_off = issue
            raise PutOff
        return issue


def routine_issue(steps: Iterable[Step]) -> Issue | None:
    """A plan's only write, if it makes a token that replaces no dead one."""
    match [step for step in steps if not isinstance(step, Read | Prove)]:
        case [Issue(reason="Initial" | "Scheduled" | "Requested" | "SpecChanged") as issue]:
            return issue
    return None
