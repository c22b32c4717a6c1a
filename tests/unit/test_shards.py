"""Shards: membership, cache keys, reuse between shards, and what is never cached."""

import os
import subprocess
import sys
import threading

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.synthetic_data import generate_scene, save_image, write_davis

from vosflow.array_inputs import store_frames, store_mask
from vosflow.data import concurrent_videos
from vosflow.errors import VosflowError
from vosflow.planning import environment, source_hash
from vosflow.planning.environment import Deployment
from vosflow.planning.garbage_collection import list_cache_entries
from vosflow.planning.shards import partition_videos
from vosflow.planning.workflow_plan import WorkflowPlan
from vosflow.storage import video_index
from vosflow.storage.shard_reader import ShardReader
from vosflow.storage.shard_writer import ShardWriter
from vosflow.structures.schemas import Tracklets
from vosflow.utils import hardware
from vosflow.utils.process import PARENT_PID_VARIABLE


@pytest.fixture
def config(tmp_path):
    return {"input": write_davis(tmp_path / "davis", "ab", length=2), "out": tmp_path / "out"}


@pytest.fixture
def sequences(config):
    [inputs] = WorkflowPlan(config, Deployment()).inputs.values()
    return list(inputs.sequences.values())


def get_keys(config):
    return {shard.stage: shard.key for shard in WorkflowPlan(config, Deployment()).shards.values()}


def find_changed_stages(first, second):
    return {
        stage for stage in ("flow", "detections", "masks", "reid") if first[stage] != second[stage]
    }


def write_shard(path, sequences, compute=None, **options):
    """Return the names of the videos that were computed."""
    writer = ShardWriter(
        path, sequences, {item.name: item.name for item in sequences}, {}, **options
    )

    def write_video(sequence, output):
        output.write_tables(Tracklets(np.arange(3000)))
        if compute:
            compute(sequence)

    writer.process(write_video)
    writer.commit()
    return [sequence.name for sequence in writer.pending]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(1, 500), min_size=1, max_size=60), st.integers(1, 3000))
def test_partition_keeps_order_and_bounds_batch_length(frame_counts, batch_frames):
    batches = partition_videos(frame_counts, batch_frames)
    assert [index for batch in batches for index in batch] == list(range(len(frame_counts)))
    assert len(batches) <= -(-sum(frame_counts) // batch_frames)
    assert all(
        sum(frame_counts[index] for index in batch[:-1]) <= batch_frames for batch in batches
    )


def test_library_version_is_in_the_keys_of_the_stages_that_use_it(config, monkeypatch):
    keys, get_version = get_keys(config), environment._get_installed_version
    monkeypatch.setattr(
        environment,
        "_get_installed_version",
        lambda name: "0" if name == "torch" else get_version(name),
    )
    assert find_changed_stages(keys, get_keys(config)) == {"detections", "masks", "reid"}


def test_resolved_precision_is_in_the_keys(config, monkeypatch):
    config |= {"compute.device": "cpu"}
    monkeypatch.setattr(hardware, "_read_cpu_flags", lambda: {"avx2"})
    int8_keys = get_keys(config)
    assert not find_changed_stages(int8_keys, get_keys(config | {"compute.precision": "int8"}))
    monkeypatch.setattr(hardware, "_read_cpu_flags", lambda: {"avx2", "avx512_bf16"})
    assert find_changed_stages(int8_keys, get_keys(config)) == {"detections", "masks", "reid"}


def test_source_hash_ignores_comments_and_docstrings(tmp_path, monkeypatch):
    def hash_text(text):
        (tmp_path / "sample_helper.py").write_text(text)
        for function in source_hash.hash_source, source_hash._parse_module:
            function.cache_clear()
        return source_hash.hash_source("sample_helper")

    monkeypatch.syspath_prepend(tmp_path)
    original = hash_text("def f():\n    return 1\n")
    assert (
        hash_text('"""Module."""\n# Comment.\ndef f():\n    """Function."""\n\n    return (1)\n')
        == original
    )
    assert hash_text("def f():\n    return 2\n") != original


def test_cgroup_limits_bound_memory_and_cores(tmp_path, monkeypatch):
    (tmp_path / "slice/job").mkdir(parents=True)
    files = {
        "self": "0::/slice/job",
        "slice/memory.max": "500000000",
        "slice/job/memory.max": "max",
        "slice/job/cpu.max": "50000 100000",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(hardware, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(hardware, "CGROUP_MEMBERSHIP", tmp_path / "self")
    assert (hardware.get_memory_mb(), hardware.get_cpu_count()) == (500, 1)


def test_job_command_keeps_the_users_python_path():
    code = "import sys; print(sys.path[1])"
    command = f"{Deployment().get_python_command('default')} -c '{code}'"
    output = subprocess.check_output(
        ["bash", "-uc", command], env=os.environ | {"PYTHONPATH": "/opt/user code"}, text=True
    )
    assert output == "/opt/user code\n"


def test_job_whose_parent_died_before_it_started_exits():
    code = "import time; from vosflow.utils.process import exit_with_parent; exit_with_parent(); time.sleep(60)"
    process = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {PARENT_PID_VARIABLE: "999999999"},
        capture_output=True,
        check=False,
    )
    assert (process.returncode, process.stderr) == (1, b"")


def test_videos_are_copied_from_other_shards_unless_forced(tmp_path, sequences):
    assert write_shard(tmp_path / "key/first.h5", sequences[:1]) == ["a"]
    assert write_shard(tmp_path / "key/second.h5", sequences) == ["b"]
    assert write_shard(tmp_path / "key/third.h5", sequences, force=True) == ["a", "b"]
    assert ShardReader(tmp_path / "key/second.h5")["a"].read_table(Tracklets).tracklet[-1] == 2999
    assert sorted(path.suffix for path in (tmp_path / "key").glob("*.*")) == [".h5"] * 3


def test_damaged_video_is_not_copied(tmp_path, sequences):
    write_shard(path := tmp_path / "key/first.h5", sequences)
    with h5py.File(path) as file:
        offset = file["a/tracklets/tracklet"].id.get_chunk_info(0).byte_offset
    with path.open("r+b") as file:
        file.seek(offset + 5)
        file.write(b"damage")
    assert write_shard(tmp_path / "key/second.h5", sequences) == ["a"]


def test_error_of_one_video_is_stored_passed_on_and_retried(tmp_path, sequences):
    def fail_on_a(sequence):
        if sequence.name == "a":
            raise VosflowError("unreadable")

    write_shard(path := tmp_path / "first/shard.h5", sequences, fail_on_a)
    reader = ShardReader(path)
    assert [group.error for group in reader.values()] == ["unreadable", None]
    assert write_shard(tmp_path / "next/shard.h5", sequences, upstream=[reader]) == ["b"]
    assert ShardReader(tmp_path / "next/shard.h5")["a"].error == "unreadable"
    path.unlink()
    assert write_shard(path, sequences) == ["a"]


@pytest.mark.parametrize(
    "error", [OSError("disk full"), MemoryError(), RuntimeError("CUDA out of memory")]
)
def test_io_and_memory_errors_stop_the_job_and_keep_finished_videos(tmp_path, sequences, error):
    def fail_on_b(sequence):
        if sequence.name == "b":
            raise error

    with pytest.raises((OSError, MemoryError)):
        write_shard(path := tmp_path / "key/shard.h5", sequences, fail_on_b)
    assert not path.exists()
    assert write_shard(path, sequences) == ["b"]


def test_input_replaced_during_a_job_is_never_cached(tmp_path, config, sequences):
    frame_path = config["input"] / "JPEGImages/480p/a/00001.jpg"
    original = frame_path.read_bytes()

    def replace_and_restore(sequence):
        if sequence.name == "a":
            save_image(frame_path, generate_scene(5)[0])
            frame_path.write_bytes(original)

    write_shard(path := tmp_path / "key/shard.h5", sequences, replace_and_restore)
    assert "changed during the run" in ShardReader(path)["a"].error
    [inputs] = WorkflowPlan(config, Deployment()).inputs.values()
    assert write_shard(path, list(inputs.sequences.values())) == ["a"]


def test_job_opens_only_the_shards_that_hold_its_videos(tmp_path, sequences, monkeypatch):
    first, second = sequences
    second.video = second.video.model_copy(update={"content_hash": "other frames"})
    for index in range(4):
        write_shard(tmp_path / f"key/first-{index}.h5", [first])
    write_shard(tmp_path / "key/second.h5", [second])
    opened = []

    def open_shard(path):
        opened.append(path.stem)
        return ShardReader(path)

    monkeypatch.setattr(video_index, "ShardReader", open_shard)
    (tmp_path / "key/first-3.h5").unlink()
    assert write_shard(tmp_path / "key/new.h5", [first]) == []
    assert opened == ["new", "first-3", "first-2"]


def test_finished_video_of_an_interrupted_shard_is_copied(tmp_path, sequences):
    def fail_on_b(sequence):
        if sequence.name == "b":
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        write_shard(tmp_path / "key/first.h5", sequences, fail_on_b)
    assert write_shard(tmp_path / "key/second.h5", sequences) == ["b"]


@pytest.mark.parametrize(("max_pixels", "is_concurrent"), [(10**6, True), (10**2, False)])
def test_only_small_videos_are_concurrent(sequences, monkeypatch, max_pixels, is_concurrent):
    monkeypatch.setattr(concurrent_videos, "get_thread_count", lambda: 4)
    monkeypatch.setattr(concurrent_videos, "MAX_CONCURRENT_PIXELS", max_pixels)
    barrier, threads = threading.Barrier(1 + is_concurrent, timeout=60), {}

    def record_thread(sequence):
        barrier.wait()
        threads[sequence.name] = threading.get_ident()

    concurrent_videos.process_sequences(record_thread, sequences, thread_safe=True)
    assert (threads["a"] != threads["b"]) == is_concurrent


def test_clean_lists_the_arrays_that_no_run_uses(tmp_path):
    output_directory = tmp_path / "out"
    array_directory = output_directory / "cache/arrays"
    (frames, mask), unused = (
        (
            store_frames([image, image], array_directory),
            store_mask(labels, array_directory, "mask"),
        )
        for image, labels in map(generate_scene, (0, 3))
    )
    (array_directory / "notes.npy").touch()
    plan = WorkflowPlan({"input": frames, "mask": mask, "out": output_directory}, Deployment())
    report = plan.reports["default"]
    report.cache_index.merge_into(report.run_directory)
    (report.run_directory / "config.yaml").write_text(f"mask: {mask}")
    assert {entry.path: entry.is_used for entry in list_cache_entries(output_directory)} == {
        frames: True,
        mask.parent: True,
        unused[0]: False,
        unused[1].parent: False,
    }
