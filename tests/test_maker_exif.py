"""Exif tags in makers' containers, built from the formats' published layouts."""

import io
import shutil
import struct
import subprocess

import pytest
from PIL import Image

import sied_synth as ss
from sied_synth.frames.formats import libraw
from sied_synth.frames.formats.maker_exif import read_maker_exif
from tests.dng_files import SHORT, build_dng

MAKE, MODEL, ISO = 271, 272, 34855


def exif(tags):
    block = Image.Exif()
    block.update(tags)
    return block


def jpeg(make, model):
    file = io.BytesIO()
    Image.new("RGB", (16, 16)).save(file, "jpeg", exif=exif({MAKE: make, MODEL: model, ISO: 800}))
    return file.getvalue()


def box(kind, *contents):
    return struct.pack(">I4s", 8 + sum(map(len, contents)), kind) + b"".join(contents)


def cr3(make, model):
    first, second = (
        exif(tags).tobytes().removeprefix(b"Exif\0\0")
        for tags in ({MAKE: make, MODEL: model}, {ISO: 800})
    )
    canon = box(
        b"uuid",
        bytes.fromhex("85c0b687820f11e08111f4ce462b6a48"),
        box(b"CNCV", b"CanonCR3_001/00.09.00/00.00.00"),
        box(b"CMT1", first),
        box(b"CMT2", second),
    )
    pixels = struct.pack(">I4sQ", 1, b"mdat", 116) + bytes(100)
    return box(b"ftyp", b"crx \0\0\0\1crx isom") + box(b"moov", canon) + pixels


def raf(make, model):
    picture = jpeg(make, model)
    header = b"FUJIFILMCCD-RAW 0201FF000000" + bytes(32) + b"0100" + bytes(20)
    return (header + struct.pack(">II", 148, len(picture))).ljust(148, b"\0") + picture


def rw2(make, model):
    picture = jpeg(make, model)
    entries = struct.pack("<HHI4s", 1, 7, 4, b"0310") + struct.pack(
        "<HHII", 46, 7, len(picture), 54
    )
    signature = bytes.fromhex("88e774d8f8251d4d947a6e77822b5d6a")
    return b"IIU\0" + struct.pack("<I16sH", 24, signature, 2) + entries + bytes(4) + picture


CONTAINERS = [
    (cr3, "Canon", "Canon EOS R6", "Canon EOS R6"),
    (raf, "FUJIFILM", "X-T4", "FUJIFILM X-T4"),
    (rw2, "Panasonic", "DC-S5", "Panasonic DC-S5"),
]


@pytest.mark.parametrize(("container", "make", "model", "camera"), CONTAINERS)
def test_the_camera_is_named_by_the_embedded_block(
    tmp_path, monkeypatch, container, make, model, camera
):
    (path := tmp_path / "container").write_bytes(container(make, model))
    assert read_maker_exif(path)["Image ISOSpeedRatings"].values == [800]
    # These containers hold no pixels, so LibRaw gets a DNG under a maker's suffix.
    monkeypatch.setattr(libraw, "read_maker_exif", lambda _: read_maker_exif(path))
    frame = ss.read_frame(build_dng(tmp_path / f"a.{container.__name__}"))
    assert (frame.camera, frame.iso) == (camera, 800)


@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool")
@pytest.mark.parametrize("container", [cr3, raf, rw2])
def test_exiftool_accepts_the_containers(tmp_path, container):
    (tmp_path / "a").write_bytes(container("Maker", "Body"))
    command = ["exiftool", "-s3", "-FileType", "-Model", tmp_path / "a"]
    assert subprocess.check_output(command, text=True).split() == [
        container.__name__.upper(),
        "Body",
    ]


@pytest.mark.parametrize("container", [cr3, raf, rw2])
def test_a_damaged_block_names_no_camera(tmp_path, container):
    (tmp_path / "a").write_bytes(container("Maker", "Body")[:60])
    assert read_maker_exif(tmp_path / "a") == {}


def test_a_format_that_is_a_tiff_is_read_as_it_is(tmp_path):
    frame = ss.read_frame(build_dng(tmp_path / "a.nef", exif={ISO: (SHORT, [400])}))
    assert (frame.camera, frame.iso) == ("Maker Body", 400)
