import io

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from fed_client.data.duplicates import find_copies, shared
from fed_client.data.records import Records
from support.scans import blocking, head, save_picture, surveyed, warned


def records_of(inputs, prefix=""):
    places = np.arange(len(inputs))
    ids = [f"{prefix}{place}" for place in places]
    return Records(
        ids, places * 0, ids, places, places[:, None][:, :0], inputs, places, places * 0 + 1
    )


def views_of(pictures):
    return np.stack(pictures)[:, None]


def recoded(pixels, quality=50):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def with_lesion(pixels, contrast):
    marked = pixels.copy()
    marked[50:58, 40:48] += contrast
    return marked


def test_mirrored_resized_and_recoded_copies_share_a_group_and_similar_heads_do_not(tmp_path):
    data, original = tmp_path / "data/ill", Image.fromarray(head(0, 256))
    save_picture(data / "copy-original.png", original)
    save_picture(data / "copy-mirrored.jpg", ImageOps.mirror(original))
    save_picture(data / "copy-flipped.jpg", ImageOps.flip(original))
    save_picture(data / "copy-small.jpg", original.resize((110, 90)), quality=60)
    save_picture(data / "copy-dark.png", ImageEnhance.Brightness(original).enhance(0.6))
    for seed in range(1, 20):
        save_picture(data / f"other-{seed}.png", head(seed, 256))
    records = surveyed(tmp_path).require_clean()
    assert len(set(records.groups[:5])) == 1
    assert len(set(records.groups)) == 20


def test_copies_are_found_among_more_images_than_are_compared_at_once():
    originals = [head(seed, 48) for seed in range(1200)]
    copies = [recoded(pixels[:, ::-1], 85) for pixels in originals[:100]]
    twins = find_copies(records_of(views_of(originals + copies))).twins
    assert twins.tolist() == [*range(1200), *range(100)]


def test_many_exact_copies_of_two_versions_become_one_set():
    pictures = [head(0)] * 30 + [recoded(head(0))] * 30
    assert set(find_copies(records_of(views_of(pictures))).twins) == {0}


def test_blank_images_are_not_copies():
    pictures = [np.full((64, 64), level, np.uint8) for level in (0, 0, 200, 200, 255)]
    assert find_copies(records_of(views_of(pictures))).pairs == []


def test_one_image_under_two_labels_blocks(tmp_path):
    save_picture(tmp_path / "data/ill/a.png", head(0))
    save_picture(tmp_path / "data/well/b.jpg", head(0)[:, ::-1])
    assert "the same image as ill/a.png" in blocking(surveyed(tmp_path))["well/b.jpg"]


def test_images_that_differ_only_in_a_faint_finding_do_not_block(tmp_path):
    save_picture(tmp_path / "data/ill/a.png", with_lesion(head(0), 20))
    save_picture(tmp_path / "data/well/b.png", head(0))
    found = surveyed(tmp_path)
    assert blocking(found) == {}
    assert "almost the same image" in warned(found)["well/b.png"]


def test_shared_names_each_copy_with_its_original():
    ours = records_of(views_of([head(0), head(1), head(1), head(2)]), "a")
    theirs = records_of(views_of([head(7), head(7), recoded(head(2)[:, ::-1])]), "b")
    assert shared(ours, theirs) == [("a3", "b2")]
    assert shared(ours, theirs.take(np.arange(0))) == []


def test_rows_are_shared_only_when_equal():
    ours = records_of(np.float32([[0.5, np.nan], [0.1, 0.2]]), "a")
    theirs = records_of(np.float32([[0.1, 0.21], [0.5, np.nan]]), "b")
    assert shared(ours, theirs) == [("a0", "b1")]
