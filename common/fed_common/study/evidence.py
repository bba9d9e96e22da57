"""The `evidence` section: how the model decides, and what the results show."""

from fed_common.study.section import Section


class Evidence(Section):
    by_site: bool = False
    """Whether every site also discloses its own scores, under its name."""
