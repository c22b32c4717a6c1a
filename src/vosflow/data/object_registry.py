"""Assigns ids, names and classes to the objects that prompt items refer to."""

from collections.abc import Mapping, Sequence

from vosflow.data.limits import MAX_OBJECT_ID
from vosflow.data.prompts_file import PromptSpec
from vosflow.errors import VosflowError

type ItemWithOrigin = tuple[str, PromptSpec]


class ObjectRegistry:
    """One video's objects, starting with those of its mask files."""

    def __init__(self, names: Mapping[int, str], classes: Mapping[int, str]) -> None:
        self.names = dict(names)
        self.classes = dict(classes)
        self._ids = {name: object_id for object_id, name in names.items()}
        # The names and classes that items state. They replace those from mask files.
        self._declared: dict[tuple[str, int], str] = {}

    def assign_ids(self, clicks: Sequence[ItemWithOrigin], saved: Sequence[ItemWithOrigin]) -> None:
        """Set `id` and `object` on the items of the command line and of the prompts file.

        Precedence: an explicit `id`; a known name; a name that is an integer in the id range;
        the lowest unused id.
        """
        items = [*clicks, *saved]
        saved_items = [item for _, item in saved]
        mask_ids = set(self.names)
        for origin, item in items:
            if item.id is not None:
                self._register(item.id, item.object, origin)
        for origin, item in items:
            if item.id is None and item.object is not None:
                item.id = self._ids.get(item.object) or _parse_id(item.object)
                if item.id is not None and item.id not in self.names:
                    self._register(item.id, item.object, origin)

        repeats = [(click, _find_repeat(click, saved_items)) for _, click in clicks]
        reserved_ids = mask_ids | {click.id for _, click in clicks if click.id}
        reserved_ids |= {item.id for _, item in repeats if item and item.id}
        for (origin, click), (_, repeat) in zip(clicks, repeats, strict=True):
            if repeat is None:
                if click.id is None and click.object is None:
                    click.id = self._find_corrected_id(click, saved_items, reserved_ids)
                reserved_ids.add(self._allocate_id(click, origin))
        for origin, item in saved:
            self._allocate_id(item, origin)
        for click, repeat in repeats:
            click.id = repeat.id if repeat else click.id

        for origin, item in items:
            assert item.id is not None
            item.object = self.names[item.id]
            if item.class_name is not None:
                self.classes[item.id] = self._declare("class", item.id, item.class_name, origin)

    def get_id(self, name: str, origin: str) -> int:
        """Return the id of the object that has this name, or else this id."""
        object_id = self._ids.get(name) or _parse_id(name)
        if object_id is None or object_id not in self.names:
            known = ", ".join(list(self.names.values())[:8]) or "none"
            raise VosflowError(f"{origin}: no object is named {name} (the objects are {known})")
        return object_id

    def _register(self, object_id: int, name: str | None, origin: str) -> None:
        self.names.setdefault(object_id, str(object_id))
        if name is not None:
            if self._ids.setdefault(name, object_id) != object_id and _parse_id(name) is None:
                ids = f"{self._ids[name]} and {object_id}"
                raise VosflowError(f"{origin}: object {name} has two ids, {ids}")
            self._ids[name] = object_id
            if name != str(object_id):
                self.names[object_id] = self._declare("name", object_id, name, origin)

    def _declare(self, key: str, object_id: int, value: str, origin: str) -> str:
        previous = self._declared.setdefault((key, object_id), value)
        if previous != value:
            raise VosflowError(
                f"{origin}: the {key} of id {object_id} is both {previous} and {value}"
            )
        return value

    def _allocate_id(self, item: PromptSpec, origin: str) -> int:
        item.id = item.id or self._ids.get(item.object or "")
        if item.id is None:
            item.id = min(set(range(1, len(self.names) + 2)) - set(self.names))
            if item.id > MAX_OBJECT_ID:
                raise VosflowError(f"{origin}: over the limit of {MAX_OBJECT_ID} objects")
            self._register(item.id, item.object, origin)
        return item.id

    def _find_corrected_id(
        self, click: PromptSpec, saved: Sequence[PromptSpec], reserved_ids: set[int]
    ) -> int | None:
        """Return the id that an unnamed `click` has by itself, if `saved` only corrects that id.

        A saved item that names the id, or prompts it on the click's frame, is another object.
        """
        object_id = min(set(range(1, len(reserved_ids) + 2)) - reserved_ids)
        frames = {item.frame for item in saved if item.id == object_id}
        is_unnamed = self.names.get(object_id) == str(object_id)
        is_declaration = frames == {None}
        return object_id if is_declaration or (is_unnamed and click.frame not in frames) else None


def _parse_id(name: str) -> int | None:
    return int(name) if name.isdecimal() and 0 < int(name) <= MAX_OBJECT_ID else None


def _find_repeat(click: PromptSpec, saved: Sequence[PromptSpec]) -> PromptSpec | None:
    """Return the saved item that holds the box and points of an unnamed `click`."""
    if click.id is not None or click.object is not None or not click.has_clicks:
        return None
    for item in saved:
        has_geometry = click.box in (None, item.box) and set(click.points) <= set(item.points)
        if item.frame == click.frame and has_geometry:
            return item
    return None
