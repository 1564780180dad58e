"""Settings profiles: finding, reading and checking them. docs/settings.md defines the format."""

import difflib
import os
import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from .. import devices
from ..measure import timing
from . import environment

VERSION = 1
MAX_BYTES = 2**20
_STARTING = Path(__file__).with_name("starting_profiles")
_GENERATIONS = {"gfx110": "rdna3", "gfx115": "rdna35", "gfx120": "rdna4"}
_KINDS = {
    "version": "count",
    "vae.miopen_2d": "switch",
    "vae.miopen_3d": "switch",
    "attention.min_tokens": "count",
    "attention.dense_kernel": "switch",
    **{f"environment.{name}": "variable" for name in environment.VARIABLES},
}
_SECTIONS = ("vae", "attention", "environment")


class ProfileError(ValueError):
    """A profile is missing or wrong. The message names the file and the key."""


@dataclass(frozen=True)
class Profile:
    """None stands for a value that the profile leaves out."""

    name: str
    path: str
    text: str
    miopen_2d: bool | None
    miopen_3d: bool | None
    min_tokens: int | None
    dense_kernel: bool | None
    environment: dict[str, str]

    def describe(self) -> str:
        """With the comments, which say what each value was seen to do."""
        launch = environment.launch_text(self.environment)
        return f"Profile {self.name}, from {self.path}\n\n{self.text.strip()}\n\n{launch}"


def user_folder() -> Path:
    """It need not exist yet."""
    given = os.environ.get("RDNA35_PROFILES") or "~/.rdna35/profiles"
    try:
        folder = Path(given).expanduser()
        with suppress(FileNotFoundError):
            os.listdir(folder)
    except RuntimeError:
        cause = "its home folder is unknown"
    except OSError as error:
        cause = str(error.strerror).lower()
    else:
        return folder
    raise ProfileError(f"Profiles cannot be in {given}: {cause}. Set RDNA35_PROFILES to a folder.")


def files() -> dict[str, Path]:
    """Every profile by name. The user's hides a starting one of the same name."""
    folders = [_STARTING]
    with suppress(ProfileError):  # load() reports it; a node must still list its choices
        folders.append(user_folder())
    paths = (path for folder in folders for path in folder.glob("*.toml"))
    return dict(sorted({path.stem: path for path in paths if os.path.isfile(path)}.items()))


def card_name(device: torch.device) -> str:
    """What `rdna35 tune` calls its profile, such as "amd-radeon-rx-7900-xtx"."""
    card = timing.hardware(device) if device.type == "cuda" else device.type
    return "-".join(re.findall(r"[a-z0-9]+", card.lower()))


def for_device(device: torch.device) -> Profile | None:
    """The profile tuned on this card, or else the starting one for its generation."""
    user_folder()  # if that is wrong, the tuned profile must not be passed over in silence
    name: str | None = card_name(device)
    if name not in files():
        name = _GENERATIONS.get(devices.architecture(device)[:6]) if device.type == "cuda" else None
    return load(name) if name else None


def load(name: str) -> Profile:
    folder, found = user_folder(), files()
    if name not in found:
        raise ProfileError(
            f"There is no profile {name!r}. There are: {', '.join(found)}. "
            f"Your own go in {folder}, with names that end in .toml."
        )
    return read(found[name])


def read(path: Path) -> Profile:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ProfileError("a profile may be 1 MiB at most")
        text = path.read_text(encoding="utf-8-sig")
        values = _parse(text)
    except UnicodeDecodeError:
        raise ProfileError(f"{path}: this is not UTF-8; save it with that encoding") from None
    except OSError as error:
        raise ProfileError(f"{path}: {error.strerror}") from None
    except RecursionError:
        raise ProfileError(f"{path}: its values are nested too deeply") from None
    except ValueError as error:
        raise ProfileError(f"{path}: {error}") from None
    prefix = "environment."
    return Profile(
        path.stem,
        str(path),
        text,
        values.get("vae.miopen_2d"),
        values.get("vae.miopen_3d"),
        values.get("attention.min_tokens"),
        values.get("attention.dense_kernel"),
        {key.removeprefix(prefix): str(values[key]) for key in values if key.startswith(prefix)},
    )


def _parse(text: str) -> dict[str, Any]:
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # The parser gives a position, and the line there shows the key.
        position = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(position[1]) - 1 if position else -1]
        raise ProfileError(f"not valid TOML. {error}: {line.strip()}") from None
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ProfileError(f"version {version} needs a newer rdna35-native; this reads {VERSION}")
    values = dict(_flatten(document))
    for key, value in values.items():
        _check(key, value)
    return values


def _flatten(document: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in document.items():
        if not isinstance(value, dict):
            yield name, value
        elif name in _SECTIONS:
            yield from ((f"{name}.{key}", inner) for key, inner in value.items())
        else:
            raise ProfileError(f"unknown section [{name}]. {_suggest(name, _SECTIONS)}")


def _check(key: str, value: object) -> None:
    if key not in _KINDS:
        raise ProfileError(f"unknown key {key}. {_suggest(key, _KINDS)}")
    valid, wanted = {
        "switch": (type(value) is bool, "true or false, without quotes"),
        "count": (type(value) is int and value >= 0, "a whole number from 0 up, without quotes"),
        "variable": (
            type(value) in (str, int) and environment.QUOTABLE.fullmatch(str(value)),
            'a whole number, or ASCII text in quotes that holds no ", % or !',
        ),
    }[_KINDS[key]]
    if not valid:
        raise ProfileError(f"{key} must be {wanted}, but is {value!r}")


def _suggest(name: str, known: Collection[str]) -> str:
    folded = {key.lower(): key for key in known}
    close = difflib.get_close_matches(name.lower(), folded, 1)
    return f"Did you mean {folded[close[0]]}?" if close else f"There are: {', '.join(known)}."
