"""The baseline: stock SAM 2.1 video tracking from transformers, on a dataset in DAVIS layout."""

import argparse
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import Sam2VideoModel, Sam2VideoProcessor

from vosflow.utils.hardware import resolve_precision


def track_video(
    model: Sam2VideoModel,
    processor: Sam2VideoProcessor,
    frame_paths: list[Path],
    prompt_path: Path,
    output_directory: Path,
) -> None:
    prompt = Image.open(prompt_path)
    labels = np.asarray(prompt)
    object_ids = [int(label) for label in np.unique(labels) if label not in (0, 255)]
    session = processor.init_video_session(
        video=[Image.open(path).convert("RGB") for path in frame_paths],
        inference_device=model.device,
        dtype=model.dtype,
    )
    prompt_masks = [labels == object_id for object_id in object_ids]
    processor.add_inputs_to_inference_session(
        session, frame_idx=0, obj_ids=list(object_ids), input_masks=prompt_masks
    )
    output_directory.mkdir(parents=True, exist_ok=True)
    for result in model.propagate_in_video_iterator(session, start_frame_idx=0):
        logits = processor.post_process_masks(
            [result.pred_masks.float()], original_sizes=[labels.shape], binarize=False
        )[0][:, 0]
        max_logits, indices = (tensor.cpu().numpy() for tensor in logits.max(0))
        image = Image.fromarray(np.uint8(np.where(max_logits > 0, np.take(object_ids, indices), 0)))
        image.putpalette(prompt.getpalette())
        image.save(output_directory / f"{frame_paths[result.frame_idx].stem}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--video", action="append", help="default: the `val` split")
    parser.add_argument("--model", default="facebook/sam2.1-hiera-tiny")
    parser.add_argument("--precision", choices=["bf16", "fp32", "auto"], default="auto")
    options = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    dtype = torch.bfloat16 if resolve_precision(options.precision, device).bf16 else torch.float32
    model = Sam2VideoModel.from_pretrained(options.model).to(device, dtype)
    processor = Sam2VideoProcessor.from_pretrained(options.model)
    for video in options.video or (options.dataset / "ImageSets/2017/val.txt").read_text().split():
        frame_paths = sorted((options.dataset / "JPEGImages/480p" / video).glob("*.jpg"))
        prompt_path = options.dataset / "Annotations/480p" / video / f"{frame_paths[0].stem}.png"
        with torch.inference_mode():
            track_video(
                model, processor, frame_paths, prompt_path, options.output_directory / video
            )


if __name__ == "__main__":
    main()
