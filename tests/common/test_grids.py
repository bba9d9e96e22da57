import numpy as np

from fed_common.report.grids import confusion_chart


def test_the_confusion_matrix_spells_out_names_that_fit():
    figure = confusion_chart(
        ["normal", "iron deficiency", "B12 deficiency"], np.eye(3, dtype=int), ""
    )
    assert figure.svg.count(">iron deficiency<") == 2
