"""The `prompts` stage's reuse of the masks of unchanged frames."""

from support.annotator_fakes import RED, FakeColorPredictor, get_center, get_mask, write_clip

from vosflow.config.merging import load_settings
from vosflow.planning.input_index import read_inputs
from vosflow.stages import prompts
from vosflow.storage.shard_reader import ShardReader
from vosflow.storage.shard_writer import ShardWriter
from vosflow.structures import rle
from vosflow.structures.schemas import PromptMasks


def test_only_changed_frames_are_encoded_unless_the_model_changes(tmp_path, monkeypatch):
    predictor, clip = FakeColorPredictor(), write_clip(tmp_path / "clip")
    monkeypatch.setattr(prompts, "instantiate_backend", lambda *_: predictor)

    def count_encoded_frames(frames, model_hash):
        clicks = [{"id": 1, "frame": frame, "points": get_center(RED, frame)} for frame in frames]
        settings = load_settings({"input": clip, "out": tmp_path / "out", "clicks": clicks})
        sequences, name = list(read_inputs(settings).sequences.values()), f"{frames}{model_hash}"
        shard = ShardWriter(tmp_path / f"{name}.h5", sequences, {"clip": name}, {})
        predictor.encoded_sizes.clear()
        prompts.run_prompts(shard, prompts.PromptSettings(model_hash=model_hash), None)
        shard.commit()
        masks = ShardReader(shard.path)["clip"].read_table(PromptMasks).mask
        assert masks.tolist() == [rle.encode(get_mask(RED, frame)) for frame in frames]
        return len(predictor.encoded_sizes)

    assert count_encoded_frames([0, 4], "first") == 2
    assert count_encoded_frames([0, 2, 4], "first") == 1
    assert count_encoded_frames([0, 2, 4], "second") == 3
