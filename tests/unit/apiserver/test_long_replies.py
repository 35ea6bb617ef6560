"""A list that goes out in pieces has the same bytes as one that goes out at once."""

from types import SimpleNamespace

import pytest

from wherry.api.objects import encode
from wherry.apiserver import presentation
from wherry.apiserver.kinds.lease import LEASE
from wherry.client.turns import ITEMS_A_TURN

META = ";g=meta.k8s.io;v=v1"


@pytest.mark.parametrize("form", ["", f";as=Table{META}", f";as=PartialObjectMetadataList{META}"])
async def test_pieces_add_up_to_the_whole(form, monkeypatch):
    def reply(most_at_once):
        monkeypatch.setattr(presentation, "MOST_AT_ONCE", most_at_once)
        headers, target = {"accept": f"application/json{form}"}, SimpleNamespace(verb="list")
        call = SimpleNamespace(headers=headers, target=target, query={})
        return presentation.Presenter(call, LEASE).many(items, {"resourceVersion": "7"})

    born = {"creationTimestamp": "2000-01-01T00:00:00Z"}
    items = [encode({"metadata": {"name": str(n), **born}}) for n in range(2 * ITEMS_A_TURN + 1)]
    pieces = [piece async for piece in reply(1).pieces]
    assert len(pieces) > 3
    assert b"".join(pieces) == reply(len(items)).body
