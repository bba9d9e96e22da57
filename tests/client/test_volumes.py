import gzip
import itertools

import nibabel
import numpy as np

from support.scans import blocking, inputs_of, made, save_nifti, save_series, surveyed, warned

STEPS = np.array([2.0, 2.0, 3.0])
AFFINE = np.diag([*STEPS, 1])


def anatomy(steps=STEPS):
    """Voxels along right, front and top, of a ball that lies toward the right and the front."""
    places = [
        np.arange(-side + step, side, 2 * step) / 2
        for side, step in zip((48, 60, 54), steps, strict=True)
    ]
    x, y, z = np.meshgrid(*places, indexing="ij")
    return (1000 * np.exp(-((x - 10) ** 2 + (y - 15) ** 2 + (z - 5) ** 2) / 150)).astype(np.int16)


def test_slices_are_axial_from_the_feet_up_with_the_front_on_top_and_the_right_on_the_left(
    tmp_path,
):
    save_nifti(tmp_path / "data/a.nii", anatomy(), AFFINE)
    views = inputs_of(tmp_path)["a.nii"][:, 0]
    assert views.shape == (10, 64, 64)
    slice_, row, column = np.unravel_index(views.argmax(), views.shape)
    assert slice_ == 6  # 4.5 mm above the centre
    assert abs(row - (32 - 15 * 64 / 60)) <= 2
    assert abs(column - (32 - 10 * 64 / 60)) <= 2


def test_all_48_stored_orientations_give_the_same_input(tmp_path):
    upright = nibabel.Nifti1Image(anatomy(), AFFINE)
    ways = itertools.product(itertools.permutations(range(3)), itertools.product([1, -1], repeat=3))
    for number, (order, signs) in enumerate(ways):
        turned = upright.as_reoriented(np.array([order, signs]).T)
        nibabel.save(turned, made(tmp_path / f"data/{number}.nii"))
    inputs = inputs_of(tmp_path)
    assert len(inputs) == 48
    assert all(np.array_equal(views, inputs["0.nii"]) for views in inputs.values())


def test_the_voxel_size_does_not_change_the_anatomy_shown(tmp_path):
    save_nifti(tmp_path / "data/coarse.nii", anatomy(), AFFINE)
    save_nifti(tmp_path / "data/fine.nii", anatomy((1, 0.5, 1)), np.diag([1, 0.5, 1, 1]))
    inputs = inputs_of(tmp_path)
    assert np.abs(inputs["coarse.nii"].astype(int) - inputs["fine.nii"]).max() <= 10


def test_compression_version_name_and_time_points_do_not_matter(tmp_path):
    data = tmp_path / "data"
    save_nifti(data / "a.nii", anatomy(), AFFINE)
    save_nifti(data / "b.nii.gz", anatomy().astype(np.float32), AFFINE)
    save_nifti(data / "c.nii", anatomy(), AFFINE, nibabel.Nifti2Image)
    save_nifti(data / "d.nii.gz", np.stack([anatomy(), anatomy()[::-1]], axis=-1), AFFINE)
    (data / "E.NII").write_bytes(gzip.compress((data / "a.nii").read_bytes()))
    inputs = inputs_of(tmp_path)
    assert len(inputs) == 5
    assert all(np.array_equal(views, inputs["a.nii"]) for views in inputs.values())
    assert "the first stands for it" in warned(surveyed(tmp_path, labelled=False))["d.nii.gz"]


def test_a_dicom_series_is_ordered_by_position_and_equals_its_nifti(tmp_path):
    data, voxels = tmp_path / "data", anatomy()
    save_nifti(data / "a.nii", voxels, AFFINE)
    axial = voxels[::-1, ::-1].T
    save_series(data / "axial", axial, [(0, 0, 3 * k) for k in range(18)], PixelSpacing=[2, 2])
    sagittal = voxels[::-1, ::-1, ::-1].transpose(0, 2, 1)
    origins = [(2 * k, 0, 0) for k in range(24)]
    save_series(data / "sagittal", sagittal, origins, [0, 1, 0, 0, 0, -1], PixelSpacing=[3, 2])
    inputs = inputs_of(tmp_path)
    assert list(inputs) == ["a.nii", "axial", "sagittal"]
    assert all(np.array_equal(views, inputs["a.nii"]) for views in inputs.values())


def test_thin_volumes_give_the_slices_that_they_have(tmp_path):
    save_nifti(tmp_path / "data/three.nii", anatomy()[:, :, 8:11], AFFINE)
    save_nifti(tmp_path / "data/flat.nii", anatomy()[:, :, 9], AFFINE)
    save_nifti(tmp_path / "data/sagittal.nii", anatomy()[15:17], AFFINE)
    inputs = inputs_of(tmp_path)
    assert {n: len(v) for n, v in inputs.items()} == {
        "flat.nii": 1,
        "sagittal.nii": 2,
        "three.nii": 3,
    }
    assert "as it was acquired" in warned(surveyed(tmp_path, labelled=False))["sagittal.nii"]


def test_nan_is_black_and_spares_the_rest(tmp_path):
    voxels = anatomy().astype(np.float32)
    save_nifti(tmp_path / "data/a.nii", voxels, AFFINE)
    voxels[:2, :2] = np.where(voxels[:2, :2] == 0, np.nan, voxels[:2, :2])
    save_nifti(tmp_path / "data/b.nii", voxels, AFFINE)
    inputs = inputs_of(tmp_path)
    assert np.array_equal(inputs["a.nii"], inputs["b.nii"])


def test_cut_and_oversized_volumes_are_refused(tmp_path):
    data = tmp_path / "data"
    for name in ("cut.nii", "cut.nii.gz"):
        save_nifti(data / name, anatomy(), AFFINE)
        (data / name).write_bytes((data / name).read_bytes()[:-20])
    header = nibabel.Nifti1Header()
    header.set_data_shape((3000, 3000, 3000))
    (data / "huge.nii").write_bytes(header.binaryblock + bytes(4))
    causes = blocking(surveyed(tmp_path, labelled=False))
    assert set(causes) == {"cut.nii", "cut.nii.gz", "huge.nii"}
    assert "27,000,000,000 voxels" in causes["huge.nii"]
