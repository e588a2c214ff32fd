"""Every stream of a compressed file is read, and no damage passes for its end."""

import bz2
import gzip
import io
import lzma
import random
import shutil
import subprocess

import pytest
import zstandard
from support import column, fim_cli

from fim import FimError
from fim._base import jsonl, streams
from fim._base.records import RECORD_LIMIT

A, B = b'{"text": "a"}\n', b'{"text": "b"}\n'
COMPRESS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": zstandard.ZstdCompressor(write_checksum=True).compress,
}
PROGRAMS = {"gz": "gzip", "bz2": "bzip2", "xz": "xz", "zst": "zstd"}
each_format = pytest.mark.parametrize("suffix", COMPRESS)


def content(tmp_path, suffix, data):
    """None where the file is refused."""
    path = tmp_path / f"c.jsonl.{suffix}"
    path.write_bytes(data)
    try:
        with streams.open_utf8(path) as stream:
            return stream.read()
    except FimError as error:
        message = str(error)
    assert f"{path} is cut off or damaged" in message
    return None


@each_format
@pytest.mark.parametrize("parts", [[b""], [b"", A], [A, b"", b"", B, b""], [A[:1], A[1:], B], [A, b""] * 700])
def test_every_stream_is_read(tmp_path, suffix, parts):
    packed = {part: COMPRESS[suffix](part) for part in set(parts)}
    assert content(tmp_path, suffix, b"".join(packed[part] for part in parts)) == b"".join(parts)


@each_format
def test_streams_longer_than_a_block(tmp_path, suffix):
    first, second = random.Random(0).randbytes(70_000).hex().encode(), b" " * (2**20 + 5)
    assert content(tmp_path, suffix, COMPRESS[suffix](first) + COMPRESS[suffix](second)) == first + second


@each_format
def test_a_mark_or_an_array_may_open_in_any_stream(tmp_path, suffix):
    data = b"\xef\xbb\xbf \n[" + A + b"]"
    (tmp_path / "c").write_bytes(b"".join(COMPRESS[suffix](bytes([byte])) for byte in data))
    assert list(jsonl.read_records(tmp_path / "c")) == [(2, {"text": "a"})]


@pytest.mark.parametrize("zeros", [1, 3, 4, 5, 8, 2**16 - 72, 2**16, 2**17 + 2, 2**17 + 4])
def test_xz_padding_is_a_multiple_of_four_bytes(tmp_path, zeros):
    a, b = lzma.compress(A), lzma.compress(B)
    assert content(tmp_path, "xz", a + bytes(zeros) + b) == (None if zeros % 4 else A + B)
    assert content(tmp_path, "xz", a + bytes(zeros)) == (None if zeros % 4 else A)


@pytest.mark.parametrize("suffix", ["gz", "bz2"])
@pytest.mark.parametrize("zeros", [1, 512, 2**17])
def test_zeros_after_a_stream_are_padding(tmp_path, suffix, zeros):
    assert content(tmp_path, suffix, COMPRESS[suffix](A) + bytes(zeros) + COMPRESS[suffix](B) + bytes(zeros)) == A + B


@each_format
@pytest.mark.parametrize("garbage", [b"x", b"\n", B, b"\0\0\0\0" + B])
def test_trailing_garbage_is_refused(tmp_path, suffix, garbage):
    assert content(tmp_path, suffix, COMPRESS[suffix](A) + garbage) is None


@each_format
def test_no_changed_byte_and_no_cut_loses_a_record(tmp_path, suffix):
    first = COMPRESS[suffix](A)
    whole = first + COMPRESS[suffix](B)
    for at in range(1, len(whole)):
        flipped = whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]
        assert content(tmp_path, suffix, flipped) in (None, A + B), at  # some bytes, such as a date, carry no data
        assert content(tmp_path, suffix, whole[:at]) == (A if at == len(first) else None), at


@pytest.mark.slow
@each_format
def test_a_changed_file_is_judged_as_by_the_formats_own_program(tmp_path, suffix):
    if not shutil.which(PROGRAMS[suffix]):
        pytest.skip(f"{PROGRAMS[suffix]} is not installed.")
    whole = COMPRESS[suffix](A) + COMPRESS[suffix](B)
    for at in range(len(whole)):
        flipped = whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]
        done = subprocess.run([PROGRAMS[suffix], "-dc"], input=flipped, capture_output=True)
        assert content(tmp_path, suffix, flipped) == (None if done.returncode or done.stderr else done.stdout), at


def test_zstd_with_skippable_frames_and_a_long_window(tmp_path):
    skippable = b"\x50\x2a\x4d\x18\x04\0\0\0note"
    long = zstandard.ZstdCompressor(compression_params=zstandard.ZstdCompressionParameters(window_log=30))
    frame = long.compressobj()
    data = skippable + frame.compress(A) + frame.flush() + skippable + zstandard.compress(B) + skippable
    assert content(tmp_path, "zst", data) == A + B


def test_a_file_that_was_unpacked_and_kept_its_name(tmp_path):
    assert content(tmp_path, "gz", A) == A


@each_format
def test_the_command_stops_at_damage_even_when_skipping(tmp_path, out, suffix):
    (tmp_path / f"empty.jsonl.{suffix}").write_bytes(COMPRESS[suffix](b""))
    path = tmp_path / f"c.jsonl.{suffix}"
    first, second = COMPRESS[suffix](A), COMPRESS[suffix](B)
    path.write_bytes(first + b"?" + second[1:])
    command = "transform", tmp_path / f"*.{suffix}", "-o", out, "--rate", 0, "--on-error", "skip"
    assert fim_cli(*command).refused(path, "damaged")
    path.write_bytes(first + second)
    assert fim_cli(*command).code == 0
    assert column(out, "text") == ["a", "b"]


@pytest.mark.slow
@each_format
def test_a_record_past_the_limit_is_refused_at_the_limit(tmp_path, out, suffix, monkeypatch):
    path = tmp_path / f"c.jsonl.{suffix}"
    path.write_bytes(COMPRESS[suffix](A + b'{"text": "') + COMPRESS[suffix](b"x" * 2**23) * 256)  # 2 GiB on a line
    inflated = []
    decompressed = streams._decompressed

    def counted(raw: io.BufferedReader, kind: str):
        inflated.append(0)
        for block in decompressed(raw, kind):
            inflated[-1] += len(block)
            yield block

    monkeypatch.setattr(streams, "_decompressed", counted)
    assert fim_cli("transform", path, "-o", out, "--workers", 1).refused("line 2", "limit of 64 MiB")
    assert RECORD_LIMIT < max(inflated) < RECORD_LIMIT + 2**22
