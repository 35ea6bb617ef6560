"""The dashboard's server, and its page in a real browser."""

import os
import re
import sys

import httpx
import pytest
import yaml
from playwright.sync_api import expect
from support.access import access_to, rule, thing
from support.clusters import ROOT
from support.commands import run_wherry
from support.dashboard import browser_of, dashboard, page_at

from wherry.api.kinds import DEPLOYMENTS, PODS, SECRETS
from wherry.api.objects import Key, controlled_by
from wherry.testing.manifests import apply_manifests
from wherry.testing.waiting import eventually

MARKUP = "<img src=x onerror=document.title=1>"
GOOD = {"name": "main", "image": "wherry/hello:1"}


@pytest.fixture(scope="module")
def access(control_plane):
    with access_to(control_plane) as access:
        apply_manifests(
            control_plane.client, ROOT / "examples/ingress.yaml", namespace=access.namespace
        )
        yield access


@pytest.fixture(scope="module")
def link(control_plane, access):
    with dashboard(control_plane.kubeconfig, "-n", access.namespace) as link:
        yield link


@pytest.fixture(scope="module")
def browser(chromium):
    with browser_of(chromium) as browser:
        yield browser


@pytest.fixture
def page(browser, link):
    with page_at(browser, link) as page:
        yield page


def get(url, **more):
    return httpx.get(url, trust_env=False, timeout=60, **more)


@pytest.mark.parametrize(
    ("path", "headers", "code"),
    [
        ("/TOKEN/", {}, 200),
        ("/TOKEN", {}, 303),
        ("/TOKEN/main.js", {"Host": "localhost:PORT", "Origin": "http://localhost:PORT"}, 200),
        ("/", {}, 403),
        ("//api/news", {}, 403),
        ("/TOKENx/api/news", {}, 403),
        ("/%C3%A4/", {}, 403),
        ("/TOKEN/api/news", {"Host": "example.test:PORT"}, 403),
        ("/TOKEN/api/news", {"Origin": "http://127.0.0.1:1"}, 403),
        ("/TOKEN/api/news", {"Origin": "null"}, 403),
        ("/TOKEN/..%2Fserver.py", {}, 404),
        ("/TOKEN/api/yaml?name=x", {}, 400),
        ("/TOKEN/api/yaml?apiVersion=v1&kind=Pod&namespace=default&name=..", {}, 400),
        ("/TOKEN/api/yaml?apiVersion=v9&kind=Pod&namespace=default&name=x", {}, 404),
    ],
)
def test_it_needs_the_token_and_its_own_host_and_origin(link, path, headers, code):
    root, port, token = re.fullmatch(r"(http://127\.0\.0\.1:(\d+))/(.{32})/", link).groups()
    headers = {name: value.replace("PORT", port) for name, value in headers.items()}
    reply = get(root + path.replace("TOKEN", token), headers=headers)
    assert reply.status_code == code
    assert "default-src 'none'" in reply.headers["content-security-policy"]


def test_the_browser_gets_a_link_that_works_once(control_plane, tmp_path):
    (script := tmp_path / "browser.py").write_text(
        "import pathlib, sys; pathlib.Path(sys.argv[0]).with_name('got').write_text(sys.argv[1])"
    )
    env = {**os.environ, "BROWSER": f"{sys.executable} {script} %s"}
    with dashboard(control_plane.kubeconfig, "--open", env=env) as link:
        ticket = eventually(lambda: (tmp_path / "got").exists() and (tmp_path / "got").read_text())
        assert not ticket.startswith(link.rstrip("/"))
        assert get(ticket, follow_redirects=True).url == link
        assert get(ticket).status_code == 403


def test_a_port_in_use_is_named(control_plane, link):
    port = httpx.URL(link).port
    said = run_wherry("dashboard", "--kubeconfig", control_plane.kubeconfig, "--port", port)
    assert (said.code, f"127.0.0.1:{port}: address already in use" in said.err) == (1, True)


def test_a_secrets_values_never_reach_the_page(access, link):
    secret = thing(SECRETS, "key", access.namespace, stringData={"word": "hunter2"})
    secret["metadata"]["annotations"] = {"copy": "hunter2"}
    access.admin.create(secret)
    named = {"apiVersion": "v1", "kind": "Secret", "namespace": access.namespace, "name": "key"}
    texts = [get(f"{link}api/{each}", params=named).text for each in ("yaml", "trace", "why")]
    assert "word: (hidden)" in texts[0]
    assert all("key" in text and not re.search("hunter|aHVudGVy", text) for text in texts)


def test_a_workload_is_shown_live_with_its_owners_traffic_trace_and_plots(
    page, control_plane, access
):
    row = page.get_by_role("row", name="site")
    expect(row.locator(".count")).to_have_text(["3", "3"])
    pretence = {"metadata": {"annotations": {"wherry.dev/simulated-usage": "memory=64Mi"}}}
    change = {"spec": {"replicas": 4, "template": pretence}}
    control_plane.client.patch(DEPLOYMENTS, Key(access.namespace, "site"), change)
    expect(row.locator(".count")).to_have_text(["4", "4"])
    expect(page.locator(".node .chip.ok", has_text="site-")).to_have_count(4)
    expect(row).to_contain_text("256 MiB")

    page.get_by_role("button", name="Traffic").click()
    path = page.locator(".path", has_text="hello.localhost/")
    expect(path.locator(".chip.ok")).to_have_count(4)

    page.get_by_role("button", name="Owners").click()
    expect(page.locator(".tree li li li", has_text="site-")).to_have_count(4)
    page.get_by_title("deployment/site").click()
    body = page.get_by_role("tabpanel")
    for tab, words in [
        ("Why", "deployment/site"),
        ("Trace", "spec.replicas: 3 → 4"),
        ("Plots", "4 of 4"),
        ("Logs", "site is simulated"),
        ("YAML", "replicas: 4"),
    ]:
        page.get_by_role("tab", name=tab).click()
        expect(body).to_contain_text(words)


def test_what_is_unwell_is_explained_and_markup_stays_text(page, control_plane, access):
    owner = access.admin.create(thing(SECRETS, "owner", access.namespace))
    spec = {"containers": [GOOD], "nodeSelector": {"disk": "gold"}}
    pod = thing(PODS, "picky", access.namespace, spec=spec)
    pod["metadata"] |= {"annotations": {"note": MARKUP}}
    pod["metadata"]["ownerReferences"] = [{**controlled_by(owner), "kind": MARKUP}]
    control_plane.client.create(PODS, pod)

    page.locator(".trouble", has_text="pod/picky").click()
    expect(page.locator(".finding")).to_contain_text("disk=gold")
    page.get_by_role("tab", name="YAML").click()
    expect(page.get_by_role("tabpanel")).to_contain_text(MARKUP)
    page.get_by_role("button", name="Owners").click()
    expect(page.locator(".kind", has_text=MARKUP)).to_be_visible()
    assert (page.locator("img").count(), page.title()) == (0, "Wherry")

    control_plane.client.delete(PODS, Key(access.namespace, "picky"))
    expect(page.locator("aside .badge")).to_have_text("Deleted")


def test_it_works_by_keyboard_and_in_light_and_dark(browser, link):
    with page_at(browser, link, color_scheme="dark") as page:

        def brightness():
            colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
            return int(re.search(r"\d+", colour)[0])

        expect(page.get_by_role("row", name="site")).to_be_visible()
        assert brightness() < 50
        page.keyboard.press("t")
        assert brightness() > 200

        page.keyboard.press("3")
        page.keyboard.press("/")
        page.keyboard.type("site")
        expect(page.locator(".path:not(.heads)")).to_have_count(1)
        opener = page.get_by_title("ingress/site")
        for _ in range(10):
            if not opener.evaluate("element => element === document.activeElement"):
                page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.get_by_role("tab", name="Why")).to_be_focused()
        page.keyboard.press("ArrowLeft")
        expect(page.get_by_role("tabpanel")).to_contain_text("kind: Ingress")
        page.keyboard.press("Escape")
        expect(page.locator("aside")).to_have_count(0)
        expect(opener).to_be_focused()


def test_a_caller_sees_only_what_they_may_and_is_told_so(browser, control_plane, access, tmp_path):
    access.account("viewer", rule("get list watch", "pods"))
    config = yaml.safe_load(control_plane.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": access.token("viewer").json()["status"]["token"]}
    (kubeconfig := tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    with dashboard(kubeconfig, "-n", access.namespace) as link, page_at(browser, link) as page:
        expect(page.locator("main")).to_contain_text("You may not list: nodes, deployments.apps")
        expect(page.locator("main")).to_contain_text(f"only into the namespace {access.namespace}")
        page.locator(".chip.ok").first.click()
        page.get_by_role("tab", name="Logs").click()
        expect(page.get_by_role("alert")).to_contain_text('cannot get resource "pods/log"')
