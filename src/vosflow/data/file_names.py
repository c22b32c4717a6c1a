"""File names: their order, their frame numbers, and which of them are frames."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from itertools import pairwise

from vosflow.utils.surrogates import escape_file_name

_INTEGER = re.compile(r"([0-9]+)")
_DECIMAL = re.compile(
    r"((?:(?<![^_ =])-)?(?<![0-9]\.)(?<![0-9])[0-9]+(?:\.[0-9]+)?(?:e[-+][0-9]{1,3})?(?!\.?[0-9])"
    r"|[0-9]+)"
)
_FRACTION = re.compile(r"(?<=[0-9]\.)[0-9]+")
_AUXILIARY_WORD = re.compile(
    r"(?<![a-z])(masks?|labels?|seg|segmentation|gt|annotations?|overlay|thumb|thumbnail|copy)"
    r"(?![a-z])"
)
# An unpadded number this large is a date or a clock time, whose differences are not durations.
_MIN_CLOCK_NUMBER = 100_000


def get_stem(file_name: str) -> str:
    return file_name.rpartition(".")[0] or file_name


def sort_file_names(file_names: Iterable[str]) -> list[str]:
    """Sort by stem, in the order of `sort_names`."""
    return sort_names(file_names, key=get_stem)


def sort_names(names: Iterable[str], key: Callable[[str], str] = str) -> list[str]:
    """Sort, ignoring case and comparing numbers by value: t_-1, t_0.25, t_0.5, t_10."""
    stems = {name: key(name).casefold() for name in sorted(names)}
    fractions = {digits for stem in stems.values() for digits in _FRACTION.findall(stem)}
    # In shot_1.9, shot_1.10 the part after the dot is a counter: a decimal would not end in 0.
    has_counters = len(set(map(len, fractions))) > 1 and any(
        digits.endswith("0") and digits != "0" for digits in fractions
    )
    pattern = _INTEGER if has_counters else _DECIMAL

    def get_sort_key(name: str) -> list[str | Decimal]:
        parts = pattern.split(stems[name])
        return [Decimal(part) if index % 2 else part for index, part in enumerate(parts)]

    return sorted(stems, key=get_sort_key)


def find_auxiliary_files(file_names: Sequence[str], is_sequence: bool = True) -> set[str]:
    """Return the images of a directory that are not frames, such as mask.png or 0001_mask.png.

    Frames share a pattern: their stem without its numbers. A file outside the most common pattern
    is auxiliary if it has no number, or has a word such as `mask` that the pattern lacks. Without
    `is_sequence`, the files are separate videos and only such words count.
    """
    patterns = {name: _DECIMAL.sub("/", get_stem(name).casefold()) for name in file_names}
    counts = Counter(pattern for pattern in patterns.values() if "/" in pattern)
    words = {pattern: set(_AUXILIARY_WORD.findall(pattern)) for pattern in patterns.values()}
    main_pattern = max(counts, key=lambda key: (counts[key], -len(words[key])), default="")
    has_sequence = is_sequence and counts[main_pattern] > 1
    if not has_sequence and all(words.values()):
        return set()
    frame_words = words[main_pattern] if has_sequence else set()
    auxiliary = set()
    for name, pattern in patterns.items():
        # File managers number a series as img, img (1), img (2).
        is_unnumbered = "/" not in pattern and not main_pattern.startswith(pattern)
        if words[pattern] - frame_words or (has_sequence and is_unnumbered):
            auxiliary.add(name)
    return auxiliary


def parse_frame_numbers(stems: Sequence[str]) -> list[int] | None:
    """Return the counter in each of the sorted stems, or None unless exactly one integer varies."""
    rows = [_INTEGER.findall(_FRACTION.sub("", stem)) for stem in stems]
    if len(set(map(len, rows))) != 1 or not rows[0]:
        return None
    columns = [[int(digits) for digits in column] for column in zip(*rows, strict=True)]
    varying = [column for column in columns if len(set(column)) > 1] or columns[-1:]
    is_counter = len(varying) == 1 and all(a < b for a, b in pairwise(varying[0]))
    return varying[0] if is_counter else None


def compute_frame_offsets(stems: Sequence[str]) -> list[float]:
    """Return each frame's distance from the first, in frame periods.

    The smallest step between frame numbers is one period, so 0, 5, 10, 25 gives 0, 1, 2, 5.
    """
    numbers = parse_frame_numbers(stems)
    if numbers is None or len(numbers) < 2 or numbers[0] >= _MIN_CLOCK_NUMBER:
        return list(map(float, range(len(stems))))
    step = min(second - first for first, second in pairwise(numbers))
    return [(number - numbers[0]) / step for number in numbers]


def format_names(names: Iterable[str], max_count: int = 8) -> str:
    """Join the first `max_count` names, in sorted order, for a message."""
    ordered = sort_names(names)
    suffix = f" and {len(ordered) - max_count:,} more" if len(ordered) > max_count else ""
    return escape_file_name(", ".join(ordered[:max_count])) + suffix or "none"
