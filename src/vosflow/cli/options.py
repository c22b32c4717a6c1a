"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from vosflow.config.presets import PRESETS

Input = Annotated[
    str | None,
    Argument(
        metavar="[INPUT]",
        help="A dataset, a video, or a directory of frames or videos. Default: the demo.",
    ),
]
Out = Annotated[
    str | None,
    Option(metavar="DIR", help="The directory for the cache and the runs. Default: results."),
]
Split = Annotated[
    str | None, Option(metavar="NAME", help="A dataset's split. Default: val, or valid.")
]
Videos = Annotated[
    list[str] | None, Option("--video", metavar="NAME", help="Only this video. Repeatable.")
]
Name = Annotated[
    str | None, Option(metavar="RUN", help="The run's directory in --out. Default: default.")
]
Prompts = Annotated[str | None, Option(metavar="FILE", help="A prompts file.")]
Preset = Annotated[str | None, Option(metavar="NAME", help=f"One of {', '.join(PRESETS)}.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")
]
Config = Annotated[Path | None, Option(metavar="FILE", help="A YAML file of settings.")]
Masks = Annotated[
    list[str] | None,
    Option(
        "--mask",
        metavar="PATH",
        help="A mask, or a directory of masks named after frames. Repeatable.",
    ),
]
Boxes = Annotated[
    list[str] | None,
    Option(
        "--box",
        metavar="[NAME=]LEFT,TOP,RIGHT,BOTTOM[@FRAME]",
        help="A box around an object. Repeatable.",
    ),
]
Points = Annotated[
    list[str] | None,
    Option("--point", metavar="[NAME=]X,Y[@FRAME]", help="A point on an object. Repeatable."),
]
Cores = Annotated[
    int | None, Option(min=1, metavar="N", help="The number of cores to use. Default: all.")
]
UseConda = Annotated[
    bool, Option("--use-conda", help="Build the conda environments that the papers' networks need.")
]
Profile = Annotated[
    str | None, Option(metavar="NAME", help="A Snakemake profile: slurm, or a directory.")
]
