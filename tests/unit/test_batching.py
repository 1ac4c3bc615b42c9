from typing import get_args

import pytest

from joinkeeper.controllers.jointoken.batching import Batching, PutOff, routine_issue
from joinkeeper.plan.steps import Bridge, Issue, Read, RotationReason
from joinkeeper.runtime.clusters import Clusters
from joinkeeper.runtime.rush import Rush
from joinkeeper.runtime.turns import Turns

SCHEDULED = Issue("abcdef", 2, "Scheduled")


def test_no_repair_is_routine():
    urgent = {reason for reason in get_args(RotationReason) if not routine_issue([Issue("abcdef", 2, reason)])}
    assert urgent == {"Lost", "Expired", "Fallback"}
    assert routine_issue([SCHEDULED, Read("store")]) == SCHEDULED
    assert routine_issue([Bridge(None, 0), SCHEDULED]) is None


async def test_only_in_a_rush_and_behind_starting_watches_is_a_token_put_off_and_only_once():
    clusters = Clusters(None)
    clusters.rush, clusters.first_lists = Rush(calm=3600), Turns(1, longest=3600)
    batching = Batching(clusters)
    assert batching.lone_issue([SCHEDULED]) is None
    clusters.rush.prolong()
    assert batching.lone_issue([SCHEDULED]) == SCHEDULED
    async with clusters.first_lists.take():
        with pytest.raises(PutOff):
            batching.lone_issue([SCHEDULED])
        assert batching.lone_issue([SCHEDULED]) == SCHEDULED
