"""Invites, certificates and keys, and what a site's staff are told when one fails."""

import json
import socket
from contextlib import closing
from datetime import timedelta

import pytest
from cryptography import x509

from fed_client import enrolment
from fed_client.dial import Unreachable
from fed_client.state import open_state
from fed_common.errors import FedwardError
from fed_common.wire import messages as m
from fed_common.wire.identity import own_key, public_bytes
from fed_server import authority
from fed_server.reception import FAILED_ENROLMENTS_PER_MINUTE
from support.federation import THREE, sites_by_round

DAY = timedelta(days=1)


def refused(federation, name, *options):
    federation.start_site(name, *options)
    assert federation.exit_code(name) == 1
    return federation.log(name)


def reissue(federation, monkeypatch, since, until):
    """Give uto a certificate that is valid from and to those times, counted from now."""
    key = public_bytes(own_key(federation.folder / "uto" / "site.key"))
    with monkeypatch.context() as patch:
        patch.setattr(authority, "_CLOCK_SKEW", -since)
        pem = authority.Authority(federation.server, until).issue("uto", key)
    (federation.folder / "uto" / "site.pem").write_bytes(pem)


def test_each_bad_invite_has_its_own_message(federation):
    federation.start_server()
    replaced, good = federation.invite("uto")["uto"], federation.invite("uto")["uto"]
    expired = federation.coordinator("invite", "swa", "--days", 0).out
    assert "has expired" in federation.site("swa")["reason"]
    assert "does not know this invite" in refused(federation, "a", "--invite", replaced)
    assert "has expired" in refused(federation, "b", "--invite", expired)
    assert "is for uto, not ktt" in refused(federation, "c", "--invite", good, "--site", "ktt")
    assert "is not enrolled" in refused(federation, "a")


def test_a_site_whose_enrolment_went_unanswered_finishes_it_and_nobody_else_can(federation):
    federation.start_server()
    code = federation.invite("uto")["uto"]
    federation.cue(lost := "uto dies on hearing Certificate")
    federation.start_site("uto", "--invite", code)
    federation.exit_code("uto")
    federation.lift(lost)
    assert "has already been used" in refused(federation, "other", "--invite", code)
    federation.start_site("uto")
    federation.until_site("uto", "connected")
    federation.stop("uto")
    federation.start_site("uto", "--invite", code)  # As a service's unit file would, for good.
    federation.until(lambda: federation.log("uto").count("Connected") == 2)


def test_a_certificate_near_its_end_is_renewed_in_the_middle_of_a_study(federation, monkeypatch):
    federation.cue(training := "uto works on update 1")
    federation.begin(THREE)
    federation.until_computing(THREE, "update 1")
    federation.stop("uto")
    reissue(federation, monkeypatch, -364 * DAY, DAY)
    federation.lift(training)
    federation.start_site("uto")
    assert sites_by_round(federation.check_model()) == [sorted(THREE)] * 2
    renewed = x509.load_pem_x509_certificate((federation.folder / "uto" / "site.pem").read_bytes())
    assert not authority.is_half_spent(renewed)
    assert federation.log("server").count("Renewed") == 1


def test_the_server_renews_its_own_certificate_at_half_its_life(tmp_path):
    lasting = authority.Authority(tmp_path)
    assert lasting.tls_context() is lasting.tls_context()
    spent = authority.Authority(tmp_path, timedelta(0))
    assert spent.tls_context() is not spent.tls_context()


def test_a_wrong_clock_another_protocol_and_too_many_tries_each_have_a_message(
    federation, monkeypatch
):
    federation.start_server()
    federation.enrol(["uto"])
    federation.stop("uto")
    with open_state(federation.folder / "uto") as state:
        identity = enrolment.Identity(state)
        identity.enrol_if_invited(None)
        with monkeypatch.context() as patch:
            patch.setattr(enrolment, "PROTOCOL", 2)
            with pytest.raises(FedwardError, match=r"another version.*\nInstall the release"):
                identity.connect()
        reissue(federation, monkeypatch, DAY, 2 * DAY)
        with pytest.raises(Unreachable, match="check the server's clock"):
            identity.connect()
        reissue(federation, monkeypatch, -2 * DAY, -DAY)
        with pytest.raises(Unreachable, match=r"ran out on .*\nCheck this machine's clock"):
            identity.connect()

        replaced, _ = federation.invite("uto")["uto"], federation.invite("uto")
        for words in ["does not know"] * FAILED_ENROLMENTS_PER_MINUTE + ["too many failed"]:
            identity.take_invite(enrolment.parse_invite(replaced))
            with pytest.raises(FedwardError, match=words):
                identity.enrol_if_invited(None)


def test_a_site_that_lost_its_key_is_invited_again_and_its_peers_must_accept_that(federation):
    federation.begin(THREE)
    federation.until_logged("uto", "is finished")
    federation.stop("uto")
    (federation.folder / "uto" / "site.key").unlink()
    assert "Restore site.key and site.pem" in refused(federation, "uto")
    assert (federation.folder / "uto" / "site.pem").exists()

    federation.submit()
    (federation.folder / "uto" / "policy.yaml").write_text("approve: ask")
    federation.start_site("uto", "--invite", federation.invite("uto")["uto"])
    federation.until_site("uto", "awaiting", "approve")  # This invite was no consent.
    federation.staff("uto", "approve", "--yes")
    federation.until_study("paused", "swa: waits for its staff to accept", "ktt: waits", number=2)
    key = json.loads(federation.staff("uto", "status", "--json").out)["key"]
    for peer in ("swa", "ktt"):
        assert "fed-client trust uto" in federation.staff(peer, "status").out
        federation.staff(peer, "trust", "uto", typed="n\n", code=1)
        assert key in federation.staff(peer, "trust", "uto", typed="y\n").out
    federation.check_model(2)
    assert "has no new key" in federation.staff("swa", "trust", "uto", code=1).err


def test_a_revoked_site_comes_back_only_with_a_new_invite_and_a_new_key(federation):
    federation.start_server()
    federation.enrol(["uto"])
    key = (federation.folder / "uto" / "site.key").read_bytes()
    federation.coordinator("revoke", "uto")
    assert federation.exit_code("uto") == 1
    code = federation.invite("uto")["uto"]
    assert refused(federation, "uto").count("has revoked") == 2
    federation.start_site("uto", "--invite", code)
    federation.until_site("uto", "connected")
    assert (federation.folder / "uto" / "site.key").read_bytes() != key
    assert [entry["site"] for entry in federation.audit("server", "revoked")] == ["uto"]


def test_a_site_keeps_trying_a_closed_port_and_its_status_says_why(federation):
    federation.start_server()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        federation.start_site(
            "uto", "--invite", federation.invite("uto")["uto"], "--address", address
        )
        federation.until_logged("uto", "keeps trying")
        assert f"Nothing listens at {address}" in federation.staff("uto", "status").out
        federation.stop("uto")
    federation.start_site("uto", "--address", federation.address)
    federation.until_site("uto", "connected")


def test_a_site_cannot_keep_the_server_busy_by_asking_how_studies_ended(federation):
    federation.start_server()
    federation.enrol(["uto"])
    federation.stop("uto")
    with open_state(federation.folder / "uto") as state:
        identity = enrolment.Identity(state)
        identity.enrol_if_invited(None)
        with closing(identity.connect()) as link:
            heard = []
            for _ in range(8):
                heard.append(message := link.receive(m.Poll, m.Ended))
                asking = m.Standing(state="connected", unfinished=["0" * 32, "1" * 32])
                link.send(asking if isinstance(message, m.Poll) else m.Done())
    assert [type(each) for each in heard] == [m.Poll, m.Ended] * 2 + [m.Poll] * 4
