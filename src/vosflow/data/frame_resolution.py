"""Maps frame references, in prompts and in mask file names, to selected frames."""

import re
from itertools import combinations
from typing import Literal, NamedTuple

from vosflow.data.file_names import parse_frame_numbers
from vosflow.data.video_reader import VideoReader
from vosflow.errors import VosflowError
from vosflow.utils.surrogates import escape_file_name

_LEADING_ZEROS = re.compile(r"(?<![0-9])(?<![0-9]\.)0+(?=[0-9])")
_NUMBER = re.compile(r"(?P<word>[^\W\d_]*)(?P<separator>[-_ .#(]*)(?P<digits>[0-9]+)(?![0-9])")
_SEPARATOR = re.compile(r"[-_ .()]")
# A number after one of these words is a frame's; after one of the others it is not.
_FRAME_WORD = re.compile(r".*frame|f|fr|frm|t|time|img|image|slice")
_OTHER_WORD = re.compile(r".*(obj|object|instance|class|version)|id|inst|track|v|sam|rev|copy")
_UNIT = re.compile(r"(p|px|bit|fps|k|d|st|nd|rd|th|x[0-9]+)(?![a-z])")


class MaskName(NamedTuple):
    """What a mask's file name says about its frame."""

    frame_name: str | None  # the source frame, selected or not, that the name or number matches
    series: str  # the name without the frame's part, which one object's masks share
    number: int | None = None
    # exact: a frame's name, a bare number, or a number after a word such as `frame`;
    # padded: mask_005; separated: mask_5; attached: mask5.
    form: Literal["exact", "padded", "separated", "attached"] = "exact"


def resolve_frame(reference: str | None, video: VideoReader, origin: object) -> int:
    """Return the selected frame's index for a prompt's `frame`, or 0 for None.

    The reference is a frame's name, with any padding. Where names are not numbers, it may also be
    a position among the source's frames.
    """
    if reference is None:
        return 0
    if reference in video.indices_by_name:
        return video.indices_by_name[reference]
    normalized = _normalize(reference)
    matches = [index for index, name in enumerate(video.names) if _normalize(name) == normalized]
    if not matches and reference.isdecimal() and not video.names[0].isdecimal():
        matches = [i for i, number in enumerate(video.numbers) if str(number) == normalized]
    if len(matches) != 1:
        raise VosflowError(f"{origin}: {_describe_missing_frame(reference, video)}")
    return matches[0]


class MaskFrameResolver:
    """Resolves the frames of mask files from their names, for one video."""

    def __init__(self, video: VideoReader) -> None:
        self._video = video
        self.video_name = escape_file_name(video.path.name if video.files else video.path.stem)
        names = video.source_names
        self._frame_names = {_normalize(name): name for name in names} | {n: n for n in names}
        numbers = parse_frame_numbers(names) or range(len(names))
        self._names_by_number = dict(zip(numbers, names, strict=True))

    def parse_name(self, stem: str, origin: object, may_name_video: bool = True) -> MaskName:
        """Parse a mask's stem. With `may_name_video`, 003.png beside 003.mp4 names no frame."""
        stem = escape_file_name(stem)
        text, video_name = stem.casefold(), self.video_name.casefold()
        if may_name_video and text in (video_name, self._video.path.name.casefold()):
            return MaskName(None, text)
        if frame_name := self._frame_names.get(stem) or self._frame_names.get(_normalize(text)):
            return MaskName(frame_name, "")
        if embedded := self._find_embedded_name(text):
            return embedded
        pattern = rf"(?<![^\W_]){re.escape(video_name)}(?![^\W_])"
        remainder = re.sub(pattern, "", text, count=1)
        if may_name_video or _NUMBER.search(remainder):
            text = remainder
        return self._parse_number(text, origin)

    def resolve_mask_frame(self, name: MaskName, origin: object, notes: list[str]) -> int:
        """Return the index of a mask's frame: the first, if the name has no frame number."""
        first_name = self._video.names[0]
        is_weak = name.form in ("separated", "attached")
        if name.frame_name is None and name.number is None:
            return 0
        if is_weak and (name.frame_name is None or name.number == 1):
            if name.frame_name != first_name:
                notes.append(
                    f"{origin}: {name.number} is not taken for a frame number, so the mask is on "
                    f"the first frame, {first_name}"
                )
            return 0
        if name.form == "attached" and name.frame_name != first_name:
            raise VosflowError(
                f"{origin}: {name.number} may or may not be a frame number. Name the file after "
                f"its frame ({name.frame_name} or {first_name}), or give `frame` in a prompts file."
            )
        if name.frame_name not in self._video.indices_by_name:
            reference = name.frame_name or str(name.number)
            raise VosflowError(f"{origin}: {_describe_missing_frame(reference, self._video)}")
        return self._video.indices_by_name[name.frame_name]

    def _find_embedded_name(self, text: str) -> MaskName | None:
        """Find the longest frame name, other than a bare number, between two separators."""
        boundaries = [-1, *(match.start() for match in _SEPARATOR.finditer(text)), len(text)]
        for start, end in sorted(combinations(boundaries, 2), key=lambda span: span[0] - span[1]):
            part = text[start + 1 : end]
            if not part.isdecimal() and (frame_name := self._frame_names.get(_normalize(part))):
                return MaskName(frame_name, _strip_separators(text[: start + 1] + text[end:]))
        return None

    def _parse_number(self, text: str, origin: object) -> MaskName:
        candidates = []
        for match in _NUMBER.finditer(text):
            word, digits = match["word"], match["digits"]
            is_size = word == "x" and text[match.start() - 1 : match.start()].isdecimal()
            if _OTHER_WORD.fullmatch(word) or _UNIT.match(text, match.end()) or is_size:
                continue
            number = int(digits)
            series = _strip_separators(text[: match.start("digits")] + text[match.end() :])
            name = MaskName(self._names_by_number.get(number), series, number)
            if _FRAME_WORD.fullmatch(word):
                return name
            if _strip_separators(text[: match.start("digits")]):
                is_padded = len(digits) > 1 and digits[0] == "0"
                weak_form: Literal["separated", "attached"] = (
                    "separated" if match["separator"] else "attached"
                )
                name = name._replace(form="padded" if is_padded else weak_form)
            candidates.append((len(digits), name))
        strong = [item for item in candidates if item[1].form in ("exact", "padded")]
        # Of several numbers, as in cam02_00005, the frame's has the most digits.
        max_length = max((length for length, _ in strong or candidates), default=0)
        longest = [name for length, name in strong or candidates if length == max_length]
        if len({name.number for name in longest}) > 1:
            raise VosflowError(
                f"{origin}: the name has several numbers. Name the file after its frame, or give "
                "`frame` in a prompts file."
            )
        return longest[0] if longest else MaskName(None, _strip_separators(text))


def _normalize(name: str) -> str:
    return _LEADING_ZEROS.sub("", name.casefold())


def _strip_separators(text: str) -> str:
    return text.strip("-_ .()#")


def _describe_missing_frame(reference: str, video: VideoReader) -> str:
    return (
        f"no selected frame is named {reference}; they run from {video.names[0]} to "
        f"{video.names[-1]}"
    )
