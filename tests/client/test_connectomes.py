import io

import numpy as np
import pytest
from scipy.io import savemat
from scipy.linalg import logm

from support.site_data import inputs_of, read, spec_of, told

REGIONS = 5
SPEC = spec_of("connectome", regions=REGIONS)
SERIES = np.random.default_rng(0).normal(size=(30, REGIONS)).round(3)
R = np.corrcoef(SERIES.T)
PAIRS = np.triu_indices(REGIONS, 1)


def text(matrix, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in matrix.tolist())


def saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


def changed(matrix, place, value):
    matrix = matrix.copy()
    matrix[place] = value
    return matrix


SAVED = {
    "afni.1D": "#10\t#11\t#12\t#13\t#17\n" + text(SERIES).replace("\n", "\t\n"),
    "spaces.txt": "  " + text(SERIES, "   "),
    "named.csv": "\ufeffScan 3\r\n\r\na,b,c,d,e\r\n" + text(SERIES, ", ").replace("\n", "\r\n"),
    "pandas.csv": ",0,1,2,3,4\n" + text(np.c_[np.arange(30), SERIES], ","),
    "numbered.csv": "1,2,3,4,5\n" + text(SERIES, ","),
    "german.csv": text(SERIES, ";").replace(".", ","),
    "turned.tsv": text(SERIES.T),
    "censored.tsv": "n/a\t" * 4 + "n/a\n" + text(SERIES),
    "series.npy": saved(lambda file: np.save(file, SERIES)),
    "series.mat": saved(lambda file: savemat(file, {"signals": SERIES, "tr": 2.0})),
    "matrix.csv": text(R, ","),
    "no-diagonal.txt": text(R - np.eye(REGIONS)),
    "lower.txt": text(np.tril(R)),
    "labelled.csv": ",a,b,c,d,e\n" + "".join(f"r,{row}\n" for row in text(R, ",").split()),
    "pandas-matrix.csv": ",0,1,2,3,4\n" + text(np.c_[np.arange(REGIONS), R], ","),
}


@pytest.mark.parametrize("name", SAVED)
def test_series_and_matrices_in_any_layout_give_the_pearson_correlations(tmp_path, name):
    found = read(SPEC, tmp_path, {f"ill/{name}": SAVED[name]})
    np.testing.assert_allclose(inputs_of(found), [R[PAIRS]], atol=1e-6)


def test_fishers_z_is_read_once_data_yaml_says_so(tmp_path):
    z = changed(np.arctanh(R - np.eye(REGIONS)), np.diag_indices(REGIONS), np.inf)
    assert "fisher-z" in told(read(SPEC, tmp_path, {"ill/z.txt": text(z)}))
    found = read(SPEC, tmp_path, {"data.yaml": "matrices: fisher-z"})
    np.testing.assert_allclose(inputs_of(found), [R[PAIRS]], atol=1e-6)


@pytest.mark.parametrize("name", ["afni.1D", "no-diagonal.txt"])
def test_log_pearson_is_the_matrix_logarithm(tmp_path, name):
    spec = spec_of("connectome", regions=REGIONS, measure="log-pearson")
    found = read(spec, tmp_path, {f"ill/{name}": SAVED[name]})
    expected = logm((R + np.eye(REGIONS)) / 2)[PAIRS]
    np.testing.assert_allclose(inputs_of(found), [expected], atol=1e-6)


@pytest.mark.parametrize(
    "matrix",
    [
        changed(SERIES, np.s_[:, 0], 0.1),
        changed(SERIES, np.s_[:, 0], np.nan),
        changed(changed(R, np.s_[0], np.nan), np.s_[:, 0], np.nan),
    ],
)
def test_a_constant_region_correlates_with_nothing_and_is_reported(tmp_path, matrix):
    found = read(SPEC, tmp_path, {"ill/a.txt": text(matrix)})
    np.testing.assert_allclose(inputs_of(found), [changed(R, 0, 0)[PAIRS]], atol=1e-6)
    assert "ill/a.txt: a region is constant" in told(found, blocking=False)


def test_every_file_that_cannot_be_used_is_listed_with_its_cause(tmp_path):
    files = {
        "atlas.txt": (text(SERIES[:, :4]), "30 rows of 4 numbers"),
        "short.txt": (text(SERIES[:4]), "4 time points"),
        "square.txt": (text(SERIES[:5]), "5 × 5 numbers, but not a symmetric"),
        "hole.txt": (text(changed(SERIES, (3, 1), np.nan)), "region 2 has a missing"),
        "cut.txt": ("1 2 3\n" + text(SERIES, " "), "row 1 has 3 cells"),
        "word.txt": ("1\tx\t3\t4\t5\n" + text(SERIES), "row 1 holds 'x'"),
        "covariance.txt": (text(R / 2), "not correlations"),
        "flat.txt": (text(SERIES * 0), "every region is constant"),
        "empty.txt": ("", "no numbers"),
        "objects.npy": (saved(lambda file: np.save(file, SERIES.astype(object))), "not one matrix"),
        "damaged.mat": (b"MATLAB", "not one matrix"),
    }
    found = read(SPEC, tmp_path, {f"ill/{name}": content for name, (content, _) in files.items()})
    assert len(found.records) == 0
    for name, (_, cause) in files.items():
        assert f"ill/{name}: {cause}" in told(found)
