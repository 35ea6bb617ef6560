"""Who may join, whom a joining machine trusts, and what each side is given."""

import ssl
from dataclasses import replace

import pytest

from wherry.api.errors import ApiError, Forbidden
from wherry.apiserver.auth.credentials import parse_tokens
from wherry.cloud.borrowers import node_in
from wherry.cloud.fencing import container_of
from wherry.cluster import layout
from wherry.cluster.certificates import new_authority
from wherry.cluster.choices import Choices, settle
from wherry.cluster.credentials import issue_credentials, revoke_credentials
from wherry.cluster.definition import components
from wherry.cluster.diagnosis import Facts, diagnose
from wherry.cluster.endpoints import Endpoint, parse_endpoint
from wherry.cluster.home import Home
from wherry.cluster.hub_client import matching, pin_of
from wherry.cluster.joined_runner import Membership, joined_runner
from wherry.cluster.roster import (
    NODE_FILES,
    Application,
    Invitation,
    Member,
    Roster,
    Terms,
    digest,
)
from wherry.cluster.settings import Settings, next_node_name, with_node
from wherry.failure import Failure

HUB, AWAY = Endpoint("192.168.1.20", 6444), Endpoint("192.168.1.30", 6445)
OPEN = Settings("wherry", {"node-1": 11}, network="10.201", listen=str(HUB), joined={"attic": 12})
TERMS = Terms("wherry", "attic", "10.201", 12)
INVITED = Roster().invited(Invitation(TERMS, digest("token"), 100, {}))


def member(endpoint=AWAY, node="attic"):
    application = Application(endpoint, digest("secret"))
    return Member(replace(TERMS, node=node), digest("token"), application, 7)


JOINED = INVITED.admitted(member(), AWAY.address)


@pytest.mark.parametrize(
    "text",
    [
        *("", "attic.lan", "::1", "1.2.3", "01.2.3.4", "1.2.3.4:", "1.2.3.4:0", "1.2.3.4:65536"),
        *("1.2.3.4\n", "1.2.3.4:٣", "0.0.0.0", "127.0.0.1", "224.0.0.1", "255.255.255.255"),
    ],
)
def test_an_endpoint_is_one_machines_address(text):
    with pytest.raises(Failure, match=r"^--listen takes"):
        parse_endpoint("--listen", text)


@pytest.mark.parametrize(
    ("roster", "token", "now", "refusal"),
    [
        pytest.param(INVITED, "other", 0, "does not know this token", id="wrong"),
        pytest.param(INVITED, "", 0, "does not know this token", id="missing"),
        pytest.param(INVITED, digest("token"), 0, "does not know", id="its hash is no token"),
        pytest.param(INVITED, "token", 100, "expired at 1970-01-01T00:01:40Z", id="expired"),
        pytest.param(JOINED, "token", 0, "has been used.*named 'attic'", id="used"),
    ],
)
def test_tokens_that_are_refused(roster, token, now, refusal):
    with pytest.raises(ApiError, match=refusal):
        roster.invitation_for(token, now)


def test_a_token_works_again_after_a_failed_join_and_not_after_one_that_succeeded():
    assert JOINED.without_member("attic").invitation_for("token", 99).terms == TERMS
    with pytest.raises(ApiError, match="does not know"):
        JOINED.without_invitation("attic").without_member("attic").invitation_for("token", 99)


def test_a_name_is_taken_while_its_token_lasts_or_its_node_stays():
    assert [INVITED.names(99), INVITED.names(100), JOINED.names(100)] == [["attic"], [], ["attic"]]
    assert [JOINED.holder_of("secret"), JOINED.holder_of("token")] == ["attic", None]
    with pytest.raises(ApiError, match="already has a node named 'attic'"):
        JOINED.invited(INVITED.invitations["attic"])


@pytest.mark.parametrize(
    ("endpoint", "caller", "refusal"),
    [
        (Endpoint("192.168.1.99", 1), AWAY.address, "sees this machine as 192.168.1.30"),
        (Endpoint("1; flush ruleset", 1), AWAY.address, "sees this machine as"),
        (Endpoint(AWAY.address, 70000), AWAY.address, "no tunnel"),
        (Endpoint("10.201.0.1", 1), "10.201.0.1", "no tunnel"),
        (AWAY, AWAY.address, "'attic' has 192.168.1.30:6445"),
    ],
)
def test_tunnels_that_are_refused(endpoint, caller, refusal):
    with pytest.raises(ApiError, match=refusal):
        JOINED.admitted(member(endpoint, "cellar"), caller)


def test_only_the_pinned_authority_is_trusted():
    ours, theirs = (new_authority("wherry-cluster-ca").certificate for _ in range(2))
    assert matching(ours.decode(), pin_of(ours), HUB) == ours
    for shown in theirs, theirs + ours, b"", b"ok":
        with pytest.raises(Failure, match="the token was not sent"):
            matching(shown.decode(), pin_of(ours), HUB)
    try:  # Whether a second certificate spoils the hash depends on the first one's padding.
        trusted = matching((ours + theirs).decode(), pin_of(ours), HUB)
    except Failure:
        trusted = ours
    assert len(ssl.create_default_context(cadata=trusted.decode()).get_ca_certs()) == 1


@pytest.mark.parametrize(
    ("choices", "existing", "refusal"),
    [
        (Choices(listen="10.0.0.1", offline=True), None, "--offline cluster reaches no other"),
        (Choices(listen="10.0.0.1", docker=False), None, "--listen needs containers"),
        (Choices(listen="10.0.0.1"), Settings(nodes={"hub": 11}), "needs the name 'hub'"),
        (Choices(listen="10.0.0.1"), OPEN, "know the cluster by its address: attic"),
    ],
)
def test_when_a_cluster_cannot_listen(choices, existing, refusal):
    with pytest.raises(Failure, match=refusal):
        settle("wherry", choices, existing)


@pytest.mark.parametrize("ha", [False, True])
def test_nothing_is_opened_but_on_request_and_then_only_the_hub(ha):
    def opened(settings):
        made = (layout.container(settings, each) for each in components(settings))
        return {x.name: x.published_on for x in made if x.published_on != "127.0.0.1"}

    settings = replace(OPEN, ha=ha)
    assert opened(settle("wherry", Choices(ha=ha), None)) == {}
    assert opened(settle("wherry", Choices(), settings)) == {"wherry-hub-1": HUB.address}
    assert opened(settle("wherry", Choices(listen="none"), settings)) == {}


def test_a_closed_cluster_opens_again_without_the_nodes_that_were_removed_meanwhile(tmp_path):
    again = settle("wherry", Choices(listen=HUB.address), replace(OPEN, listen=""))
    assert again == OPEN
    for settings, expected in (again, JOINED), (replace(again, joined={}), Roster()):
        issue_credentials(home := Home(tmp_path), settings)
        assert JOINED.only((home.credentials("hub") / "nodes").read_text().split()) == expected


def test_a_joined_nodes_name_and_address_are_not_given_again():
    assert with_node(OPEN, "more")["more"] == 13
    assert next_node_name(replace(OPEN, joined={"node-2": 12})) == "node-3"
    with pytest.raises(Failure, match="given to a node of another machine"):
        with_node(OPEN, "attic")


def test_a_joined_node_has_a_nodes_identities_until_they_are_revoked(tmp_path):
    def users():
        listed = (home.credentials("apiserver") / "tokens.csv").read_text()
        return {each.name: each for each in parse_tokens(listed).values()}

    def review(user):
        return {"authenticated": True, "user": {"username": user.name, "groups": user.groups}}

    issue_credentials(home := Home(tmp_path), OPEN)
    assert {each.name for each in home.credentials("attic").iterdir()} == set(NODE_FILES)
    assert not (home.credentials("hub") / "ca.key").exists()
    assert node_in(review(users()["system:node:node-1"])) == "node-1"
    with pytest.raises(Forbidden, match="images stay on its machine"):
        node_in(review(users()["system:node:attic"]))
    revoke_credentials(home, replace(OPEN, joined={}), "attic")
    assert [name for name in users() if "attic" in name] == []


def test_cloud_takes_no_container_of_its_own_engine_for_a_joined_nodes():
    runner = joined_runner(Membership(TERMS, HUB, AWAY, b"", ""), client=None)
    flags = dict(x.split("=", 1) for x in runner._container("attic").command if "=" in x)
    assert container_of({"spec": {"providerID": flags["--provider-id"]}}, "wherry") is None
    assert "--lender" not in flags


def test_status_sends_the_user_to_the_other_machine():
    facts = Facts(dict.fromkeys(components(OPEN), "running"), node_troubles={"attic": "silent"})
    (problem,) = (each for each in diagnose(OPEN, facts) if each.component == "attic")
    assert "docker logs wherry-joined-attic" in problem.remedy
