"""Who gets a frontend that several objects ask for. Pure.

nft refuses a whole transaction for one key with two values, so each frontend has one winner.
"""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from wherry.api.objects import Key, dig

from .routes import Claim, Frontend, Rank, Route


class Conflict(NamedTuple):
    loser: Claim
    winner: Claim


class Claims:
    def __init__(self) -> None:
        self.routes: dict[Frontend, Route] = {}  # The winners'.
        self._frontends: dict[Hashable, set[Frontend]] = {}
        self._rivals: dict[Frontend, dict[Hashable, Claim]] = {}

    def put(self, owner: Hashable, claims: Iterable[Claim]) -> list[Frontend]:
        """In place of that owner's earlier claims. Returns the frontends whose route changed."""
        best = {each.frontend: each for each in sorted(claims, key=_precedence, reverse=True)}
        withdrawn = self._frontends.pop(owner, set()) - best.keys()
        if best:
            self._frontends[owner] = set(best)
        for frontend in withdrawn:
            del self._rivals[frontend][owner]
        for frontend, claim in best.items():
            self._rivals.setdefault(frontend, {})[owner] = claim
        return [frontend for frontend in (*withdrawn, *best) if self._settle(frontend)]

    def conflicts(self, owner: Hashable) -> list[Conflict]:
        """Over that owner's frontends, whoever has lost. The Service kube-dns is meant to lose."""
        found = []
        for frontend in self._frontends.get(owner, ()):
            winner, *losers = sorted(self._rivals[frontend].values(), key=_precedence)
            found += [
                Conflict(loser, winner)
                for loser in losers
                if (winner.rank, loser.rank) != (Rank.DNS, Rank.CLUSTER_IP)
            ]
        return found

    def _settle(self, frontend: Frontend) -> bool:
        before = self.routes.pop(frontend, None)
        if rivals := self._rivals[frontend]:
            self.routes[frontend] = min(rivals.values(), key=_precedence).route
        else:
            del self._rivals[frontend]
        return self.routes.get(frontend) != before


def _precedence(claim: Claim) -> tuple[Rank, str, Key]:
    """The same on every node, whatever the order in which it heard of them."""
    metadata = dig(claim.claimant, "metadata", {})
    key = Key(metadata.get("namespace", ""), metadata.get("name", ""))
    return claim.rank, metadata.get("creationTimestamp", ""), key
