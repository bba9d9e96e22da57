"""A pydicom plug-in that decodes the JPEG family with imagecodecs.

Of pydicom's own plug-ins for lossless JPEG, one is under the GPL and the other ends the whole
process on some damaged files.
"""

from typing import Any

import imagecodecs
from numpy.typing import NDArray
from pydicom import uid
from pydicom.pixels.decoders.base import DecodeRunner, get_decoder

_NAME = "imagecodecs"
_SYNTAXES = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)
_END_OF_IMAGE = b"\xff\xd9"


def plugin_for(syntax: str) -> str:
    """The `decoding_plugin` to ask pydicom for. It decodes the other syntaxes itself."""
    return _NAME if syntax in _SYNTAXES else ""


def is_available(syntax: str) -> bool:
    return syntax in _SYNTAXES


def decode_frame(encoded: bytes, runner: DecodeRunner) -> bytes:
    frame = _decode(encoded, runner)
    if frame.shape[:2] != (runner.rows, runner.columns):
        raise ValueError("the compressed image is not the size that the header states")
    if runner.samples_per_pixel > 1:
        runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * frame.itemsize)
    return frame.tobytes()


def _decode(encoded: bytes, runner: DecodeRunner) -> NDArray[Any]:
    # A damaged stream may claim any size. It gets only the room that the checked header allows.
    sample_bytes = max(2, runner.bits_allocated // 8)
    room: Any = bytearray(runner.rows * runner.columns * runner.samples_per_pixel * sample_bytes)
    if runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        return imagecodecs.jpegls_decode(encoded, out=room)
    if runner.transfer_syntax in uid.JPEG2000TransferSyntaxes:
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
        return imagecodecs.jpeg2k_decode(encoded, out=room)
    # libjpeg would fill what is missing with grey. A fragment may be padded after its end.
    if _END_OF_IMAGE not in encoded[-16:]:
        raise ValueError("the compressed image is cut short")
    # The same space in and out keeps the stored components, which pydicom converts by the header.
    space = "RGB" if runner.samples_per_pixel == 3 else None
    return imagecodecs.jpeg8_decode(encoded, colorspace=space, outcolorspace=space, out=room)


for _syntax in _SYNTAXES:
    if _syntax not in (uid.JPEG2000MCLossless, uid.JPEG2000MC):
        get_decoder(_syntax).add_plugin(_NAME, (__name__, decode_frame.__name__))
