"""Every file under an input folder is used, or listed with the reason why not."""

from sied_synth.frames.discover import list_frames


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_each_file_is_used_or_has_a_reason(tmp_path):
    used = [".05/a.dng", "ISO1600/a.dng", "a.nef"]
    touch(tmp_path, *used, "a.tif", "a.xmp", "._a.nef", ".cache/b.dng", "out/low/c.dng")
    (tmp_path / "ISO1600/profile.json").write_text("{}")  # some other program's
    (tmp_path / "out/dataset.json").write_text('{"format_version": 2}')
    (tmp_path / "ISO400").symlink_to("unplugged/ISO400")
    (tmp_path / "loop").symlink_to(tmp_path)
    listing = list_frames(tmp_path, "darks")
    assert listing.paths == [tmp_path / name for name in used]
    reasons = {path.relative_to(tmp_path).as_posix(): why for path, why in listing.unused}
    expected = {
        "a.tif": "export",
        "a.xmp": "not read",
        "._a.nef": "hidden",
        ".cache": "hidden",
        "out": "sied-synth wrote",
        "ISO1600/profile.json": "not read",
        "ISO400": "leads nowhere",
        "loop": "another path",
    }
    assert reasons.keys() == expected.keys()
    assert all(expected[name] in reasons[name] for name in expected)


def test_many_unused_files_are_counted(tmp_path):
    touch(tmp_path, "a.dng", *(f"{index:02}.jpg" for index in range(40)))
    (note,) = list_frames(tmp_path, "darks").notes()
    assert "00.jpg" in note and note.endswith("04.jpg and 35 more.")
