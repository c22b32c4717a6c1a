"""The annotator's server without a browser: access control, bad input and the prompts file."""

import json
import socket
from urllib.parse import urlsplit

import httpx
import numpy as np
import pytest
from pydantic import TypeAdapter
from support.annotator_fakes import (
    BLUE,
    DOT,
    FRAME_COUNT,
    HEIGHT,
    LOST_FRAME,
    RED,
    TIMEOUT_SECONDS,
    WIDTH,
    FakeWorkflow,
    create_session,
    get_center,
    get_mask,
    run_server,
    write_clip,
    write_label_mask,
)

from vosflow.annotator.edits import Edit
from vosflow.data.prompts_file import read_prompts_file
from vosflow.errors import VosflowError
from vosflow.structures import rle

EDIT_ADAPTER = TypeAdapter(Edit)
RED_POINT = {"kind": "add_point", "object": 1, "frame": "00000", "point": get_center(RED)}


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("VOSFLOW_CACHE", str(tmp_path / "user-cache"))
    clip = write_clip(tmp_path / "clip")
    return {"input": clip, "out": tmp_path / "out", "outputs": {"overlay": False}}


@pytest.fixture
def prompts_path(tmp_path):
    return tmp_path / "clip.prompts.yaml"


@pytest.fixture
def client(config):
    with (
        run_server(create_session(config)) as server,
        httpx.Client(base_url=server.url, trust_env=False, timeout=TIMEOUT_SECONDS) as http_client,
    ):
        yield http_client


def apply_edit(session, **edit):
    return session.apply_edit(EDIT_ADAPTER.validate_python(edit))


def test_other_origins_hosts_and_tokens_are_refused(client, prompts_path):
    url = urlsplit(str(client.base_url))
    assert url.hostname == "127.0.0.1"
    assert client.get("frames/0").status_code == 200
    for path in "/", "/wrong/frames/0", "/static/main.js", f"{url.path[:-2]}/session":
        assert client.get(f"http://{url.netloc}{path}").status_code == 403
    assert client.get("frames/0", headers={"Host": "other.example"}).status_code == 403
    for origin in "https://other.example", "null", "http://127.0.0.1:1":
        assert client.post("edits", json=RED_POINT, headers={"Origin": origin}).status_code == 403
    assert not prompts_path.exists()
    assert "unsafe-inline" not in client.get("").headers["Content-Security-Policy"]
    heartbeat = client.get(f"http://{url.netloc}/heartbeat?nonce=1")
    assert url.path.strip("/") not in heartbeat.text


def test_only_run_outputs_are_served(client, config):
    FakeWorkflow()(config | {"clicks": [{"points": [get_center(RED)]}]})
    assert client.get("files/tracks/clip.csv").status_code == 200
    assert client.get("files/%2e%2e/%2e%2e/clip/00000.png").status_code == 404
    assert client.get("files/masks/clip/").headers["content-type"] == "application/zip"
    assert client.get("files/%2e%2e/%2e%2e/clip/").status_code == 404


def test_invalid_requests_change_nothing(client, prompts_path):
    invalid_edits = [
        {"kind": "unknown"},
        RED_POINT | {"mask": "clip/00000.png"},
        RED_POINT | {"point": [WIDTH + 1, 0]},
        RED_POINT | {"frame": "99"},
        RED_POINT | {"object": 7},
        RED_POINT | {"exclude": True},
        {"kind": "set_box", "object": 1, "frame": "0", "box": [9, 9, 9, 20]},
        {"kind": "set_name", "object": 1, "text": " "},
        {"kind": "mark_absent", "object": 1, "frame": "0"},
        {"kind": "undo"},
    ]
    for edit in invalid_edits:
        assert client.post("edits", json=edit).status_code == 400, edit
    assert client.post("edits", content=b"{").status_code == 400
    assert client.post("run/start").status_code == 400
    assert client.get(f"frames/{FRAME_COUNT}").status_code == 404
    assert not prompts_path.exists()


def test_token_changes_if_previous_port_is_taken(config):
    with run_server(create_session(config)) as server:
        first_url = urlsplit(server.url)
    with socket.create_server(("127.0.0.1", first_url.port)):
        with run_server(create_session(config)) as server:
            assert urlsplit(server.url).path != first_url.path
        with pytest.raises(VosflowError, match="cannot listen"):
            run_server(create_session(config), first_url.port).__enter__()


def test_external_file_changes_are_never_overwritten(config, prompts_path, tmp_path):
    write_label_mask(tmp_path / "blue.png", BLUE)
    session = create_session(config)
    apply_edit(session, **RED_POINT)
    valid_text = prompts_path.read_text() + "- {object: blue, mask: blue.png}\n"
    prompts_path.write_text(valid_text + "- {")
    with pytest.raises(VosflowError, match="not valid YAML"):
        apply_edit(session, **RED_POINT | {"frame": "1"})
    assert prompts_path.read_text() == valid_text + "- {"
    prompts_path.write_text(valid_text)
    apply_edit(session, **RED_POINT | {"frame": "1"})
    items = read_prompts_file(prompts_path).prompts
    assert [(item.id, item.mask) for item in items] == [
        (1, None),
        (1, None),
        (2, tmp_path / "blue.png"),
    ]


def test_deleted_command_line_object_stays_deleted(config, tmp_path):
    FakeWorkflow()(config | {"mask": write_label_mask(tmp_path / "mask.png", RED, BLUE)})
    apply_edit(create_session(config), kind="delete_object", object=1)
    assert create_session(config).snapshot.document.objects == {2: "2"}


@pytest.mark.parametrize("has_own_config", [True, False])
def test_run_without_prompt_record_keeps_mask_objects(config, tmp_path, has_own_config):
    mask = write_label_mask(tmp_path / "mask.png", RED, BLUE)
    FakeWorkflow()(config | {"mask": mask})
    (tmp_path / "out/default/.vosflow/prompts/clip.json").unlink()
    stored_config = {"input": str(config["input"]), "mask": str(mask), "clicks": []}
    other_config = {"input": "other.mp4", "mask": "other.png"}
    (tmp_path / "out/default/config.yaml").write_text(
        json.dumps(stored_config if has_own_config else other_config)
    )
    (tmp_path / "clip.prompts.yaml").write_text(
        "prompts: [{object: 2, frame: 3, points: [99, 70]}]"
    )
    prompts = create_session(config).snapshot.document.prompts
    assert [(prompt.object, prompt.frame, prompt.mask) for prompt in prompts] == [
        (1, 0, rle.encode(get_mask(RED))),
        (2, 0, rle.encode(get_mask(BLUE))),
        (2, 3, None),
    ]


def test_include_point_far_from_tracked_mask_replaces_it(config):
    FakeWorkflow()(config | {"clicks": [{"points": [get_center(RED)]}]})
    session = create_session(config)
    apply_edit(session, **RED_POINT | {"frame": "3", "point": get_center(BLUE, 3)})
    assert session.get_masks(3, should_predict=True) == ({1: rle.encode(get_mask(BLUE, 3))}, [])


def test_stray_fragment_does_not_make_a_distant_point_a_refinement(config):
    mask = rle.encode(get_mask(RED) | get_mask((150, 110, 153, 113)))
    FakeWorkflow()(config | {"clicks": [{"points": [get_center(RED)]}]})
    session = create_session(config)
    session.snapshot.tracks.get_masks = lambda _: {1: mask}
    apply_edit(session, **RED_POINT | {"frame": "3", "point": get_center(BLUE, 3)})
    assert session.snapshot.document.get_prompt(1, 3).mask is None


def test_swap_preview_ends_at_next_prompt(config):
    clicks = [
        {"object": "red", "points": [get_center(RED)]},
        {"object": "dot", "points": [get_center(DOT)]},
        {"object": "red", "points": [get_center(RED, 7)], "frame": 7},
    ]
    FakeWorkflow()(config | {"clicks": clicks})
    session = create_session(config)
    with pytest.raises(VosflowError, match="red has a prompt on this frame"):
        apply_edit(session, kind="add_swap", object=1, other=2, frame="7")
    apply_edit(session, kind="add_swap", object=1, other=2, frame="5")
    swapped_frames = [
        frame
        for frame in range(FRAME_COUNT)
        if session.get_masks(frame, False)[0][1] == rle.encode(get_mask(DOT, frame))
    ]
    assert swapped_frames == [5, 6]


def test_swap_is_anchored_to_the_displayed_masks(config):
    clicks = [
        {"object": str(key), "points": [get_center(item)]} for key, item in ((1, RED), (2, BLUE))
    ]
    FakeWorkflow()(config | {"clicks": clicks})
    session = create_session(config)
    for _ in range(2):  # the second is from an outdated tab
        apply_edit(session, kind="add_swap", object=1, other=2, frame="5")
    apply_edit(session, kind="add_swap", object=1, other=2, frame=str(LOST_FRAME))
    first, second = read_prompts_file(session.prompts_path).swaps
    for (x, y), rectangle in zip(first.points, (BLUE, RED), strict=True):
        assert get_mask(rectangle, 5)[int(y), int(x)]
    assert second.points[1] is None
    previews = [session.get_masks(frame, True) for frame in range(FRAME_COUNT)]
    assert previews[LOST_FRAME][0] == {1: rle.encode(get_mask(RED, LOST_FRAME))}
    FakeWorkflow()(config)
    session.refresh()
    assert [session.get_masks(frame, True) for frame in range(FRAME_COUNT)] == previews


def test_swap_without_a_tracked_mask_is_refused(config):
    session = create_session(config)
    apply_edit(session, **RED_POINT)
    apply_edit(session, kind="add_object", object=2)
    apply_edit(session, **RED_POINT | {"object": 2, "point": get_center(BLUE)})
    with pytest.raises(VosflowError, match="Neither object has a tracked mask"):
        apply_edit(session, kind="add_swap", object=1, other=2, frame="5")


def test_absence_previews_the_masks_that_a_run_removes(config):
    FakeWorkflow()(config | {"clicks": [{"points": [get_center(RED)]}]})
    session = create_session(config)

    def list_visible_frames():
        return [frame for frame in range(FRAME_COUNT) if session.get_masks(frame, True)[0]]

    apply_edit(session, kind="mark_absent", object=1, frame="3")
    assert list_visible_frames() == [0, 1, 2]
    assert session.snapshot.tracks.events == []
    assert session.snapshot.tracks.segments[1][-1].status == "absent"
    apply_edit(session, **RED_POINT | {"frame": "6", "point": get_center(RED, 6)})
    expected = [frame for frame in range(FRAME_COUNT) if frame != 3]
    assert list_visible_frames() == expected
    FakeWorkflow()(config)
    session.refresh()
    assert list_visible_frames() == expected


def generate_edit(rng):
    frame = int(rng.integers(3))
    point = get_center([RED, BLUE, DOT][rng.integers(3)], frame)
    object_id, other_id = rng.integers(1, 4, 2).tolist()
    target = {"object": object_id, "frame": str(frame)}
    text = str(rng.choice(["007", "1", "2", "null", "no", "a: b", "é"]))
    edits = [
        *[{"kind": "add_point", **target, "point": point}] * 3,
        {"kind": "add_point", **target, "point": point, "exclude": True},
        {"kind": "remove_point", **target, "point": point},
        {"kind": "set_box", **target, "box": [0, 0, *point]},
        {"kind": "erase_box", **target, "box": [0, 0, WIDTH, rng.choice([HEIGHT, 35])]},
        {"kind": "paint", **target, "points": [point], "radius": 3},
        {"kind": "clear_prompt", **target},
        {"kind": "mark_absent", **target},
        {"kind": "add_swap", **target, "other": other_id},
        *[{"kind": "add_object", "object": object_id}] * 2,
        {"kind": "delete_object", "object": object_id},
        {"kind": "set_name", "object": object_id, "text": text},
        {"kind": "set_class", "object": object_id, "text": text},
    ]
    return edits[rng.integers(len(edits))]


@pytest.mark.parametrize("seed", range(3))
def test_random_edits_round_trip_through_file_and_history(config, seed):
    if seed:  # a swap needs tracked masks
        FakeWorkflow()(
            config | {"clicks": [{"points": [get_center(item)]} for item in (RED, BLUE)]}
        )
    rng, session = np.random.default_rng(seed), create_session(config)
    documents = [session.snapshot.document]
    while len(documents) < 25:
        try:
            apply_edit(session, **generate_edit(rng))
        except VosflowError:
            assert session.snapshot.document == documents[-1]
        document = session.snapshot.document
        if document != documents[-1]:
            documents.append(document)
            reloaded = create_session(config).snapshot.document
            assert reloaded.prompts == document.prompts
            assert reloaded.objects == (document.objects or {1: "object 1"})
            if not document.get_unprompted_objects() and document.objects:
                assert reloaded == document
    for document in reversed(documents[:-1]):
        apply_edit(session, kind="undo")
        assert session.snapshot.document == document
    for document in documents[1:]:
        apply_edit(session, kind="redo")
        assert session.snapshot.document == document
