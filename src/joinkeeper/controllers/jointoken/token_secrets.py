"""Which of a target's token Secrets a JoinToken watches: only its own where that will do, and otherwise all."""

from dataclasses import replace

from joinkeeper.api.base import Json
from joinkeeper.kube.errors import KubeError
from joinkeeper.kube.resources import SECRETS
from joinkeeper.runtime.clusters import Cluster, Watches
from joinkeeper.runtime.informer import Query, Syncing
from joinkeeper.tokens.issued import BRIDGED_LABEL, OWNER_LABEL, made_by_joinkeeper, owner_hash
from joinkeeper.tokens.secret import NAMESPACE, SECRET_TYPE, TokenRecord, read_record, secret_name

_PLATFORM = "platform"


def _topics(record: TokenRecord) -> tuple[str, str]:
    """A token is filed under its ID, and under its owner or the platform."""
    whose = record.labels.get(OWNER_LABEL) or record.labels.get(BRIDGED_LABEL)
    return f"id:{record.id}", f"owner:{whose}" if made_by_joinkeeper(record) else _PLATFORM


_ALL = Query(SECRETS, NAMESPACE, read_record, fields=f"type={SECRET_TYPE}", topics=_topics)


class TokenSecrets:
    """Good for one pass. Without `needs_all`, a token of somebody else's is found only after `look_for`."""

    def __init__(self, watches: Watches, cluster: Cluster, owner: str, *, needs_all: bool) -> None:
        self._watches, self._cluster, self._owner = watches, cluster, owner_hash(owner)
        own = replace(_ALL, labels=f"{OWNER_LABEL}={self._owner}")
        # JoinTokens that share a connection share a watch, but for one that was alone there first.
        alone = cluster.users == 1 and _ALL not in cluster.informers
        self._only_own = not needs_all and (alone or own in cluster.informers)
        self.cache = watches.use(cluster, own if self._only_own else _ALL, f"owner:{self._owner}")
        if not self._only_own and own in cluster.informers:
            # A watch that has yet to show our last write would pass for the loss of a token.
            known = cluster.informers[own][0].items
            if any(self.cache.current().get(key) != record for key, record in known.items()):
                watches.use(cluster, own)  # either may be the one that is behind
                raise Syncing
        self._sought: dict[str, TokenRecord | None] = {}
        self._doubt: Syncing | KubeError | None = None

    def ours(self) -> list[TokenRecord]:
        """Begins an observation. Raises Syncing or KubeError unless they are known."""
        self._sought, self._doubt = {}, None
        return self.cache.about(f"owner:{self._owner}")

    def platform(self) -> list[TokenRecord]:
        return self._watches.use(self._cluster, _ALL, _PLATFORM).about(_PLATFORM)

    def find(self, token_id: str) -> TokenRecord | None:
        self._watches.use(self._cluster, self.cache.query, f"id:{token_id}")
        return self.cache.items.get(_key(token_id)) or self._sought.get(token_id)

    def look_for(self, token_id: str) -> TokenRecord | None:
        """Like `find`, but a token that is not among our own has all watched. A repair does not wait for that."""
        if self._only_own and _key(token_id) not in self.cache.items:
            try:
                everything = self._watches.use(self._cluster, _ALL, f"id:{token_id}").current()
                self._sought[token_id] = everything.get(_key(token_id))
            except (Syncing, KubeError) as doubt:
                self._doubt = doubt
        return self.find(token_id)

    def require_complete(self) -> None:
        """Raises Syncing or KubeError if a token that `look_for` did not find may only be unseen."""
        if self._doubt:
            raise self._doubt

    def covers(self, secret: Json) -> bool:
        """Whether a Secret belongs in `cache`."""
        owner = (secret["metadata"].get("labels") or {}).get(OWNER_LABEL)
        return secret["type"] == SECRET_TYPE and (not self._only_own or owner == self._owner)


def _key(token_id: str) -> tuple[str, str]:
    return NAMESPACE, secret_name(token_id)
