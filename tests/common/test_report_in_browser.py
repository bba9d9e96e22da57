import io
from dataclasses import replace

import pytest
from PIL import Image

from fed_common.report.blocks import Case
from fed_common.report.run_folder import write_run
from fed_common.report.site_page import write_site_page
from support.browser import DESKTOP, HOSTILE, PHONE, chromium, overflows, visiting
from support.outcomes import outcome_of
from support.scoring import study_of


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A study in which every name that a user chooses tries to be markup."""
    folder, picture = tmp_path_factory.mktemp("run"), io.BytesIO()
    Image.new("L", (64, 64)).save(picture, "png")
    data = {
        "classes": ["<script>", HOSTILE, "w" * 80],
        "subgroups": {HOSTILE: {"categories": ["</svg>", HOSTILE]}},
    }
    keys = {"name": HOSTILE, "description": HOSTILE, "evidence": {"by_site": True}}
    study = study_of(3, rounds=2, data=data, **keys)
    outcome = replace(outcome_of(study, {HOSTILE: 60, "<script>": 60, "uto": 60}), synthetic=True)
    gallery = [Case(HOSTILE, "<script>", 0.7, picture.getvalue(), HOSTILE)]
    write_run(outcome, None, folder, gallery, notes=[HOSTILE])
    own = [(1, "validation", outcome.validation.values), (3, "test", outcome.test.values)]
    write_site_page(study, HOSTILE, own, None, folder / "site.html")
    return folder


@pytest.mark.parametrize(
    ("name", "width"), [("report.html", DESKTOP), ("report.html", PHONE), ("site.html", PHONE)]
)
def test_a_report_renders_offline_with_names_as_text(browser, run, name, width):
    url = (run / name).as_uri()
    with visiting(browser, url, width) as (page, errors, requests):
        assert page.locator("h1").inner_text().startswith(HOSTILE)
        assert "<script>" in page.locator("#confusion text").all_text_contents()
        assert page.locator("script, img[onerror]").count() == 0
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        assert not overflows(page)
        assert errors == []
        assert [each for each in requests if not each.startswith("data:")] == [url]


def test_on_paper_no_table_is_cut_off(browser, run):
    with visiting(browser, (run / "report.html").as_uri(), width=672) as (page, _, _):  # A4's text
        page.emulate_media(media="print")
        assert not overflows(page)
