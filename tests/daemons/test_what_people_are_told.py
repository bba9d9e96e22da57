"""A study's name, ending and figures, as the coordinator and the sites read them."""

import json

from fed_common.study.schema import digest_of
from fed_lab.progress import Display, StudyProgress
from fed_server.dashboard.view import live_page
from support.federation import THREE


def test_both_sides_know_a_study_by_the_start_of_its_digest(federation):
    digest = digest_of(federation.study().model_dump_json())[:8]
    federation.start_server()
    federation.enrol(["uto"], policy="approve: ask")
    assert f"small (digest {digest})" in federation.coordinator("submit", federation.study_file).out
    federation.until_study("waiting", "uto: waits for")
    for table in (federation.coordinator("status"), federation.staff("uto", "status")):
        assert f"1 small {digest} " in " ".join(table.out.split())
    assert f"Digest: {digest} " in federation.staff("uto", "approve", "--yes").out


def test_a_study_that_a_site_declined_still_reads_so_when_the_others_finish(federation):
    federation.start_server()
    federation.enrol(["kut"], policy="approve: ask")
    federation.enrol(["huh"], policy="min_sites: 9")
    federation.enrol(THREE)
    federation.submit()
    federation.until_site("kut", "awaiting")
    federation.staff("kut", "decline")
    federation.finish()
    for site in ("kut", "huh"):
        federation.until(lambda site=site: federation.audit(site, "closed"))
        assert [entry["state"] for entry in federation.audit(site, "closed")] == ["declined"]
        assert federation.audit(site, "finished") == []
        (study,) = json.loads(federation.staff(site, "status", "--json").out)["studies"]
        assert study["state"] == "declined"
    assert "noised" not in federation.coordinator("status").out + federation.log("server")


def test_a_private_studys_f1_is_marked_as_noised_wherever_it_shows(federation, capsys):
    federation.begin(THREE, "privacy.epsilon=8")
    federation.finish()
    StudyProgress(Display(quiet=False), {"uto": 1})(federation.now())
    lab = capsys.readouterr().err
    for text in (lab, federation.coordinator("status").out, federation.log("server")):
        lines = [line for line in text.splitlines() if "F1" in line]
        assert lines
        assert all("(noised)" in line for line in lines)
    assert "Best validation F1 (noised)" in live_page(federation.now())
