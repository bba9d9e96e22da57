import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fed_common.errors import FedwardError
from fed_server.dashboard import listener, serve_dashboard
from support.browser import HOSTILE, PHONE, chromium, overflows, visiting


def snapshot_after(rounds, state="running"):
    history = [
        {"round": at, "seconds": 30, "sites": ["uto"], "skipped": None, "metrics": {"f1": at / 10}}
        for at in range(1, rounds + 1)
    ]
    study = {"number": 1, "name": HOSTILE, "digest": "d" * 64, "state": state, "reason": ""}
    study |= {"step": "update", "round": rounds + 1, "rounds": 5, "history": history}
    study |= {"best_round": rounds or None, "epsilon": None}
    sites = [
        {"name": "uto", "state": "working", "reason": "", "progress": 0.4},
        {"name": "<script>", "state": "declined", "reason": HOSTILE, "progress": None},
    ]
    server = {"running": True, "address": "fl.example.org:7433", "roster_fingerprint": "ab12"}
    return server | {"dashboard": None, "studies": [study], "sites": sites}


def serving(host="127.0.0.1", token=None, snapshot=lambda: snapshot_after(2)):
    return closing(serve_dashboard(host, 0, token, snapshot))


def ask(dashboard, path, method="GET", **headers):
    with closing(HTTPConnection("127.0.0.1", urlsplit(dashboard.url).port, timeout=30)) as link:
        link.request(method, path, headers=headers)
        answer = link.getresponse()
        return answer.status, answer.read().decode()


def test_on_loopback_it_needs_no_token_and_only_reads():
    with serving() as dashboard:
        assert ask(dashboard, "/healthz") == (200, "ok\n")
        assert ask(dashboard, "/")[0] == 200
        assert ask(dashboard, "/refresh.js")[0] == 404
        assert ask(dashboard, "/", "POST")[0] == 501


def test_on_loopback_a_request_under_a_foreign_name_is_refused():
    with serving() as dashboard:
        assert ask(dashboard, "/", Host="elsewhere.example")[0] == 403
        assert ask(dashboard, "/", Host="localhost:9000")[0] == 200


@pytest.mark.parametrize(("host", "token"), [("0.0.0.0", None), ("127.0.0.1", "a token & more")])
def test_beyond_loopback_or_once_given_a_token_guards_all_but_healthz(host, token):
    with serving(host, token) as dashboard:
        for path in ("/", "/metrics", "/?token=", "/?token=wrong%C3%A9"):
            status, body = ask(dashboard, path)
            assert (status, "uto" in body) == (401, False)
        assert ask(dashboard, "/healthz")[0] == 200
        assert ask(dashboard, f"/?{urlsplit(dashboard.url).query}")[0] == 200
        assert ask(dashboard, "/metrics", Authorization=f"Bearer {dashboard.token}")[0] == 200


def test_prometheus_can_parse_the_metrics():
    with serving() as dashboard:
        families = text_string_to_metric_families(ask(dashboard, "/metrics")[1])
    ones = {family.name: [x for x in family.samples if x.value] for family in families}
    (f1,) = ones["fedward_validation"]
    assert (f1.labels, f1.value) == ({"number": "1", "study": HOSTILE, "metric": "f1"}, 0.2)
    assert [x.labels["state"] for x in ones["fedward_study_state"]] == ["running"]
    assert [x.value for x in ones["fedward_site_progress"]] == [0.4]


def test_a_server_with_no_study_or_site_says_what_to_do():
    with serving(snapshot=lambda: snapshot_after(0) | {"studies": [], "sites": []}) as dashboard:
        assert "fed-server invite" in ask(dashboard, "/")[1]


def test_healthz_fails_when_the_state_cannot_be_read():
    with serving(snapshot=lambda: 1 / 0) as dashboard:
        assert ask(dashboard, "/healthz") == (503, "See the server's log.\n")


def test_a_port_in_use_gets_a_message():
    with serving() as first, pytest.raises(FedwardError, match="cannot listen"):
        serve_dashboard("127.0.0.1", urlsplit(first.url).port, None, dict)


@pytest.mark.parametrize(("limit", "value"), [("MAX_CONNECTIONS", 2), ("REQUEST_SECONDS", 0.0)])
def test_connections_that_are_too_many_or_too_slow_are_closed(monkeypatch, limit, value):
    monkeypatch.setattr(listener, "REQUEST_SECONDS", 600)
    monkeypatch.setattr(listener, limit, value)
    with serving() as dashboard, ExitStack() as stack:
        address = "127.0.0.1", urlsplit(dashboard.url).port
        idle = [stack.enter_context(socket.create_connection(address, 30)) for _ in range(3)]
        assert idle[-1].recv(1) == b""


def test_the_page_follows_a_running_study_and_says_when_the_server_is_gone():
    states = [snapshot_after(0)]
    with (
        chromium() as browser,
        serving(token="secret", snapshot=lambda: states[-1]) as dashboard,
        visiting(browser, dashboard.url, PHONE) as (page, errors, requests),
    ):
        assert "0 of 5" in page.inner_text("main")
        states.append(snapshot_after(3))
        page.locator("#validation-f1 svg").wait_for()
        assert "3 of 5" in page.inner_text("main")
        assert "about 60 s left" in page.inner_text("main")
        assert HOSTILE in page.inner_text("#sites")
        assert page.locator("main script, img").count() == 0
        assert not overflows(page)
        assert (errors, set(requests)) == ([], {dashboard.url})
        dashboard.close()
        assert "does not answer" in page.get_by_role("alert").inner_text()
