"""Hashes the source code that computes a result, ignoring comments, docstrings and formatting."""

import ast
import json
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from vosflow.utils.atomic_write import write_text_atomically
from vosflow.utils.hashing import hash_file, hash_values
from vosflow.utils.paths import PACKAGE_DIRECTORY, get_user_cache

# Settings enter a key by value, and the other modules cannot change a result.
_EXCLUDED_PREFIXES = tuple(
    f"vosflow.{name}"
    for name in (
        "config",
        "planning",
        "errors",
        "backends.registry",
        "utils.progress",
        "utils.events",
    )
)
_TEMPLATE_SUFFIXES = ".html", ".css", ".js"


@cache
def hash_source(*module_names: str) -> str:
    """Hash these modules and, transitively, those that they import from their own packages."""
    packages = {name.partition(".")[0] for name in module_names}
    hashes: dict[str, object] = {}
    pending = list(module_names)
    while pending:
        name = pending.pop()
        is_excluded = name.startswith(_EXCLUDED_PREFIXES) or name == "vosflow"
        if name in hashes or is_excluded or name.partition(".")[0] not in packages:
            continue
        if path := _find_source(name):
            syntax_hash, imports = _parse_module(name, path)
            hashes[name] = syntax_hash, _hash_templates(path.parent)
            pending += imports
    return hash_values(hashes)


@cache
def _hash_templates(directory: Path) -> list[str]:
    """Hash the page templates that the modules in `directory` may read."""
    files = [*directory.iterdir(), *directory.glob("assets/**/*")]
    return sorted(hash_file(file) for file in files if file.suffix in _TEMPLATE_SUFFIXES)


@cache
def _find_source(module_name: str) -> Path | None:
    """Locate a module without importing its parent packages, which may import torch."""
    package, *submodules = module_name.split(".")
    if package == "vosflow":
        stem = PACKAGE_DIRECTORY.joinpath(*submodules)
    else:
        specs = (finder.find_spec(package, None) for finder in sys.meta_path)
        spec = next(filter(None, specs), None)
        if spec is None:
            return None
        roots = spec.submodule_search_locations or [str(spec.origin).removesuffix(".py")]
        stem = Path(next(iter(roots)), *submodules)
    candidates = stem / "__init__.py", stem.with_suffix(".py")
    return next((path for path in candidates if path.is_file()), None)


@cache
def _parse_module(module_name: str, path: Path) -> tuple[str, list[str]]:
    """Return the hash of the syntax tree and the imported names, memoized on disk by content."""
    memo_name = hash_values(module_name, hash_file(path), sys.version_info[:2])
    memo_path = get_user_cache() / "syntax" / f"{memo_name}.json"
    with suppress(OSError, ValueError):
        syntax_hash, imports = json.loads(memo_path.read_bytes())
        return syntax_hash, imports
    tree, imports = ast.parse(path.read_bytes()), []
    parents = module_name.split(".") + (["__init__"] if path.stem == "__init__" else [])
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            origin = ".".join(filter(None, [*parents[: -node.level], node.module]))
            imports += [origin, *(f"{origin}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = node.body[ast.get_docstring(node) is not None :]
    syntax_hash = hash_values(ast.dump(tree))
    with suppress(OSError):
        write_text_atomically(memo_path, json.dumps([syntax_hash, imports]))
    return syntax_hash, imports
