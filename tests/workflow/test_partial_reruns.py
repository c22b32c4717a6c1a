"""Run-wide files survive partial reruns and edits, through the command line."""

import zipfile

from support.cli_runner import NO_NETWORK, run_vosflow
from support.export_runner import read_csv
from support.synthetic_data import write_davis


def test_run_wide_files_cover_the_directory_after_an_edit(tmp_path):
    dataset, run_directory = write_davis(tmp_path / "davis", "ab", 3), tmp_path / "results/default"
    run_vosflow(tmp_path, dataset, "--set", "outputs.exports=[davis]", settings=NO_NETWORK)
    edited = run_directory / "masks/a/00001.png"
    edited.write_bytes(b"edited")
    process = run_vosflow(tmp_path, dataset, "--video", "a", settings=NO_NETWORK, fails=True)
    assert "a/00001.png: vosflow did not write this file" in process.stderr
    assert edited.read_bytes() == b"edited"
    assert {row["Sequence"][0] for row in read_csv(run_directory / "scores.csv")} == {"a", "b"}
    with zipfile.ZipFile(run_directory / "exports/davis-submission.zip") as archive:
        assert {name[0] for name in archive.namelist()} == {"a", "b"}
