"""Converting between a text's character offsets and its UTF-8 byte offsets."""

import bisect

_STRIDE = 1024


class Offsets:
    def __init__(self, text: str, data: bytes) -> None:
        self._text = text
        self._data = data
        self._is_ascii = text.isascii()
        self._stride_starts = [0]  # the byte offset of every `_STRIDE`th character, and of the end
        if not self._is_ascii:
            for start in range(0, len(text), _STRIDE):
                self._stride_starts.append(self._stride_starts[-1] + _byte_count(text[start : start + _STRIDE]))

    def to_byte(self, char: int) -> int:
        if self._is_ascii:
            return char
        stride = char // _STRIDE
        return self._stride_starts[stride] + _byte_count(self._text[stride * _STRIDE : char])

    def to_char(self, byte: int) -> int:
        if self._is_ascii:
            return byte
        stride = bisect.bisect_right(self._stride_starts, byte, hi=len(self._stride_starts) - 1) - 1
        rest = self._data[self._stride_starts[stride] : byte]
        return stride * _STRIDE + len(rest.decode(errors="surrogatepass"))


def _byte_count(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))
