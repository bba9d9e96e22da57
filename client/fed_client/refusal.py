"""How a site says no."""

from fed_common.errors import disk_is_full
from fed_common.secure_sum.fixed_point import OutOfRange
from fed_common.secure_sum.terms import SignedOthers, UnsafeSum
from fed_common.wire.codes import SiteCode


class Refuse(Exception):
    """Only the code goes to the server. The detail is for the site's own log."""

    def __init__(self, code: SiteCode, detail: str = "") -> None:
        super().__init__(f"{code.value}: {detail}" if detail else code.value)
        self.code = code


def code_for(error: BaseException) -> SiteCode:
    if isinstance(error, Refuse):
        return error.code
    if isinstance(error, UnsafeSum):
        return SiteCode.SIGNED_OTHERS if isinstance(error, SignedOthers) else SiteCode.UNSAFE_SUM
    if isinstance(error, OutOfRange):
        return SiteCode.NOT_FINITE
    return SiteCode.DISK_FULL if disk_is_full(error) else SiteCode.FAULT
